// A byte range of a local file to rows, a piece at a time, so that the text stays in the cache.
#pragma once

#include <cstddef>
#include <span>

#include "common/file.h"
#include "table/rows.h"

namespace headrace::table {

struct RangeRead {
  std::size_t rows;
  // The offset in the file of what is left. It is at or past `stop` if nothing is.
  std::size_t next;
};

// Reads the lines that begin in [start, stop) until `out` is full. It leaves the rest from the
// first line that is bad, very long or unended, and all if the file has changed.
RangeRead read_range(const Layout& layout, const File& file, std::size_t start, std::size_t stop,
                     std::span<std::byte> out);

}  // namespace headrace::table
