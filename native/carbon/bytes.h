#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace headrace::carbon {

using Bytes = std::span<const std::uint8_t>;

// What is wrong with a page, or null if it is sound.
using Fault = const char*;

template <std::size_t Size>
std::uint32_t big_endian(const std::uint8_t* at) noexcept {
  std::uint32_t value = 0;
  for (std::size_t i = 0; i < Size; ++i) value = value << 8 | at[i];
  return value;
}

}  // namespace headrace::carbon
