// The two steps of reading a PNG file that lie either side of inflating it.
#pragma once

#include "common/bytes.h"

namespace headrace::png {

struct Joined {
  std::size_t size;
  const char* fault;  // Null if the file is sound.
};

// Checks every chunk of `file`, and copies the image data to `out`, which is no shorter than it.
Joined join_data(Bytes file, std::uint8_t* out) noexcept;

// Undoes the filters of whole rows, each a filter's number and `row_bytes` bytes. A pixel has 1, 2,
// 3, 4, 6 or 8 bytes. `wide` samples have 16 bits, and are given in this machine's byte order.
// False if a filter is unknown.
bool unfilter(Bytes rows, std::size_t row_bytes, std::size_t pixel_bytes, bool wide,
              std::uint8_t* out) noexcept;

}  // namespace headrace::png
