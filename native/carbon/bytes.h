#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>

namespace headrace::carbon {

using Bytes = std::span<const std::uint8_t>;
using Indexes = std::span<const std::int32_t>;

// A page cannot be decoded.
struct PageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// For what the caller has got wrong, and not the page.
inline void require(bool holds) {
  if (!holds) throw std::out_of_range("the sizes of the arguments do not agree");
}

template <std::size_t Size>
std::uint32_t big_endian(const std::uint8_t* at) noexcept {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < Size; ++i) value = value << 8 | at[i];
  return value;
}

}  // namespace headrace::carbon
