// The numbers of a page that NumPy has no type for, and the order of its rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "bytes.h"

namespace headrace::carbon {

constexpr std::size_t kDecimalBytes = 16;
constexpr std::size_t kRunBytes = 4;
constexpr unsigned kMostDigits = 38;

__extension__ using Wide = __int128;

constexpr auto kPowers = [] {
  std::array<Wide, kMostDigits + 1> powers{1};
  for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

inline std::uint64_t word_at(const std::uint8_t* at) noexcept {
  std::uint64_t word;
  std::memcpy(&word, at, sizeof word);
  return __builtin_bswap64(word);
}

// Of 1 to 16 bytes.
inline Wide integer_at(const std::uint8_t* at, std::size_t size) noexcept {
  if (size > 8) {
    const std::int64_t high = static_cast<std::int64_t>(word_at(at)) >> 8 * (16 - size);
    return Wide{high} << 64 | word_at(at + size - 8);
  }
  std::int64_t value = static_cast<std::int8_t>(*at);
  for (std::size_t i = 1; i < size; ++i) value = value << 8 | at[i];
  return value;
}

inline void check_digits(bool fit) {
  if (!fit) throw PageError("a decimal has more digits than its column allows");
}

// `value`, which may have up to this many digits.
inline Wide limited(Wide value, unsigned digits) {
  check_digits(-kPowers[digits] < value && value < kPowers[digits]);
  return value;
}

inline Wide read_tagged(Bytes tagged, unsigned precision, unsigned scale) {
  if (tagged.size() < 2) throw PageError("a decimal has no digits");
  check_digits(tagged.size() <= 1 + kDecimalBytes);
  const Wide value = integer_at(&tagged[1], tagged.size() - 1);
  if (value == 0) return 0;
  if (tagged[0] > scale) {
    const unsigned excess = tagged[0] - scale;
    check_digits(excess <= kMostDigits && value % kPowers[excess] == 0);
    return limited(value / kPowers[excess], precision);
  }
  const unsigned missing = scale - tagged[0];
  check_digits(missing <= precision);
  return limited(value, precision - missing) * kPowers[missing];
}

// Signed integers of 3 bytes, the highest first.
inline void widen_triples(Bytes page, std::span<std::int32_t> out) {
  require(page.size() == 3 * out.size());
  if (out.empty()) return;
  for (std::size_t i = 0; i + 1 < out.size(); ++i) {
    std::uint32_t word;
    std::memcpy(&word, &page[3 * i], sizeof word);
    out[i] = static_cast<std::int32_t>(__builtin_bswap32(word)) >> 8;
  }
  out.back() = static_cast<std::int32_t>(big_endian<3>(page.last(3).data()) << 8) >> 8;
}

// Integers of `width` bytes, the highest first, as Arrow's decimals. Those flagged null become 0.
inline void fixed_decimals(Bytes page, std::size_t width, unsigned precision,
                           std::span<const bool> nulls, std::span<std::uint8_t> out) {
  require(width >= 1 && width <= kDecimalBytes && precision <= kMostDigits);
  require(page.size() == nulls.size() * width && out.size() == nulls.size() * kDecimalBytes);
  for (std::size_t i = 0; i < nulls.size(); ++i) {
    const Wide value = nulls[i] ? 0 : limited(integer_at(&page[i * width], width), precision);
    std::memcpy(&out[i * kDecimalBytes], &value, kDecimalBytes);
  }
}

// The same from strings that each hold a byte of scale and then such an integer.
inline void tagged_decimals(Bytes text, Indexes bounds, unsigned precision, unsigned scale,
                            std::span<const bool> nulls, std::span<std::uint8_t> out) {
  require(precision <= kMostDigits && bounds.size() == nulls.size() + 1);
  require(out.size() == nulls.size() * kDecimalBytes);
  for (std::size_t i = 0; i < nulls.size(); ++i) {
    const auto start = static_cast<std::size_t>(bounds[i]);
    const auto end = static_cast<std::size_t>(bounds[i + 1]);
    if (start > end || end > text.size()) throw PageError("a decimal lies outside its page");
    const Bytes tagged = text.subspan(start, end - start);
    const Wide value = nulls[i] ? 0 : read_tagged(tagged, precision, scale);
    std::memcpy(&out[i * kDecimalBytes], &value, kDecimalBytes);
  }
}

// Repeats each value by the count in its pair of `runs`, to fill `out` exactly.
inline void expand_runs(Bytes runs, Indexes values, std::span<std::int32_t> out) {
  require(runs.size() == kRunBytes * values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t count = big_endian<2>(&runs[kRunBytes * i + 2]);
    if (count > out.size()) throw PageError("the runs add up to more values than the page has");
    std::fill_n(out.begin(), count, std::int32_t{values[i]});
    out = out.subspan(count);
  }
  if (!out.empty()) throw PageError("the runs add up to fewer values than the page has");
}

// From the row-id block of an inverted index, the place at which each row's value is stored.
inline void row_places(Bytes block, std::span<std::int32_t> places) {
  constexpr auto kMisshapen = "the row ids of the inverted index are out of shape";
  constexpr auto kNoPermutation = "the inverted index does not name each row once";
  if (block.size() < 4 || block.size() % 2) throw PageError(kMisshapen);
  const std::size_t size = big_endian<4>(block.data());
  if (size % 2 || size > block.size() - 4) throw PageError(kMisshapen);
  const Bytes ids = block.subspan(4, size);
  Bytes ranges = block.subspan(4 + size);

  std::ranges::fill(places, -1);
  std::int32_t place = 0;
  for (std::size_t at = 0; at < size; at += 2) {
    const std::size_t first = big_endian<2>(&ids[at]);
    if (!ranges.empty() && big_endian<2>(ranges.data()) == at / 2) {
      ranges = ranges.subspan(2);
      at += 2;
      if (at == size) throw PageError(kMisshapen);
    }
    const std::size_t last = big_endian<2>(&ids[at]);
    if (first > last || last >= places.size()) throw PageError(kNoPermutation);
    for (std::size_t row = first; row <= last; ++row) {
      if (places[row] >= 0) throw PageError(kNoPermutation);
      places[row] = place++;
    }
  }
  if (!ranges.empty()) throw PageError(kMisshapen);
  if (place != std::ssize(places)) throw PageError(kNoPermutation);
}

}  // namespace headrace::carbon
