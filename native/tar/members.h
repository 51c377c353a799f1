// The headers of a tar file, in the V7, ustar, GNU and pax formats, as members of WebDataset samples.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/bytes.h"

namespace headrace::tar {

inline constexpr std::int64_t kBlock = 512;

struct Member {
  // Where its first header is, which may be one that holds its long name.
  std::int64_t header;
  std::int64_t data;
  // -1 for a link or a sparse file, whose bytes are not here as they are.
  std::int64_t size;
  std::string name;
  // The first dot of the last part of the name, at which the key ends.
  std::size_t dot;

  std::string_view key() const noexcept { return std::string_view(name).substr(0, dot); }
};

struct Listing {
  // Without folders, hidden files, files with no extension, and `__meta__` entries.
  std::vector<Member> members;
  // Where the last entry that is whole ends, and the size that would bring the next header or entry.
  std::int64_t end = 0, needs = 0;
  // Whether only zeros follow `end`, and at least a block of them.
  bool closed = false;
  // What is wrong with the entry after `end`, or null if there is none or it is only cut.
  const char* fault = nullptr;
};

// Gives `count` bytes from `start`, which are valid until the next call.
using Read = std::function<Bytes(std::int64_t start, std::int64_t count)>;

// Reads headers only. It continues after blocks of zeros, so archives may have been joined.
Listing list(const Read& read, std::int64_t size);

}  // namespace headrace::tar
