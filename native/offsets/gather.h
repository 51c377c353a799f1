// Ranges of local files: one, or many small ones in the order in which they lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/file.h"

namespace headrace::offsets {

using headrace::File;

// The index of a file, and its error as `read` gives it.
using Trouble = std::pair<std::size_t, int>;
using Offsets = std::span<const std::int64_t>;

// Fills `out` from `start` in the file. An error is an `errno`, or 0 if the file has changed.
std::optional<int> read(const File& file, std::int64_t start, std::span<std::uint8_t> out);

// The file as it is now, if it is a regular one. Its base is 0.
std::optional<File> find(std::string path);

// Copies `[starts[i], ends[i])` to `out[places[i]]`. `files` ascend. Ranges that touch take one
// call, and no byte between ranges is read. One file is open at a time.
// Throws std::out_of_range if a range leaves its file or `out`.
std::optional<Trouble> gather(const std::vector<File>& files, Offsets starts, Offsets ends,
                              Offsets places, std::span<std::uint8_t> out);

}  // namespace headrace::offsets
