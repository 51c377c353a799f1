// The numbers of a page that NumPy has no type for, and the order of its rows.
#pragma once

#include "bytes.h"

namespace headrace::carbon {

constexpr std::size_t kDecimalBytes = 16;
constexpr std::size_t kRunBytes = 4;
constexpr unsigned kMostDigits = 38;

// Signed integers of 3 bytes, the highest first.
void widen_triples(Bytes page, std::int32_t* out) noexcept;

// Integers of `width` bytes, the highest first, as Arrow's decimals. Those flagged null become 0.
Fault fixed_decimals(const std::uint8_t* page, std::size_t width, unsigned precision,
                     std::span<const bool> nulls, std::uint8_t* out) noexcept;

// The same from strings that each hold a byte of scale and then such an integer.
Fault tagged_decimals(Bytes text, const std::int32_t* bounds, unsigned precision, unsigned scale,
                      std::span<const bool> nulls, std::uint8_t* out) noexcept;

// Repeats each value by the count in its pair of `runs`, to fill `out` exactly.
Fault expand_runs(const std::uint8_t* runs, std::span<const std::int32_t> values,
                  std::span<std::int32_t> out) noexcept;

// From the row-id block of an inverted index, the place at which each row's value is stored.
Fault row_places(Bytes block, std::span<std::int32_t> places) noexcept;

}  // namespace headrace::carbon
