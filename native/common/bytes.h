// Bytes, and the little-endian numbers in them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>

namespace headrace {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::uint8_t>;

template <class T>
T load(const std::uint8_t* at) noexcept {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

}  // namespace headrace
