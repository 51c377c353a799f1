// Finding the records of JSON text that does not have one on each line. They are not checked.
#pragma once

#include <cstdint>
#include <vector>

#include "common/bytes.h"

namespace headrace::json {

struct Frames {
  std::vector<std::int64_t> starts, ends;
  // The line feeds before each record.
  std::vector<std::int64_t> lines;
  // Where the last record's comma or brace ends, and the line feeds before that.
  std::int64_t used = 0, used_lines = 0;
  // Whether `used` is after the array's closing bracket.
  bool closed = false;
  // Whether the next record has a line feed in a string, or closes what it did not open.
  bool broken = false;
};

// `in_array`, records end at a comma or at the closing bracket. Otherwise each ends at its brace.
Frames frame(Bytes text, bool in_array);

// The most objects and lists that are open at once.
std::int64_t depth_of(Bytes text);

}  // namespace headrace::json
