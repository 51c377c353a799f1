#include "numbers.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace headrace::carbon {
namespace {

__extension__ using Wide = __int128;

constexpr auto kPowers = [] {
  std::array<Wide, kMostDigits + 1> powers{1};
  for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

constexpr Fault kTooManyDigits = "a decimal has more digits than its column allows";

std::uint64_t word_at(const std::uint8_t* at) noexcept {
  std::uint64_t word;
  std::memcpy(&word, at, sizeof word);
  return __builtin_bswap64(word);
}

// Of 1 to 16 bytes.
Wide integer_at(const std::uint8_t* at, std::size_t size) noexcept {
  if (size > 8) {
    const std::int64_t high = static_cast<std::int64_t>(word_at(at)) >> 8 * (16 - size);
    return Wide{high} << 64 | word_at(at + size - 8);
  }
  std::int64_t value = static_cast<std::int8_t>(*at);
  for (std::size_t i = 1; i < size; ++i) value = value << 8 | at[i];
  return value;
}

bool has_digits(Wide value, unsigned digits) noexcept {
  return -kPowers[digits] < value && value < kPowers[digits];
}

Fault read_tagged(Bytes tagged, unsigned precision, unsigned scale, Wide& value) noexcept {
  if (tagged.size() < 2) return "a decimal has no digits";
  if (tagged.size() > 1 + kDecimalBytes) return kTooManyDigits;
  value = integer_at(&tagged[1], tagged.size() - 1);
  if (value == 0) return nullptr;
  if (tagged[0] > scale) {
    const unsigned excess = tagged[0] - scale;
    if (excess > kMostDigits || value % kPowers[excess]) return kTooManyDigits;
    value /= kPowers[excess];
    return has_digits(value, precision) ? nullptr : kTooManyDigits;
  }
  const unsigned missing = scale - tagged[0];
  if (missing > precision || !has_digits(value, precision - missing)) return kTooManyDigits;
  value *= kPowers[missing];
  return nullptr;
}

}  // namespace

void widen_triples(Bytes page, std::int32_t* out) noexcept {
  std::size_t at = 0;
  for (; at + 4 <= page.size(); at += 3) {
    std::uint32_t word;
    std::memcpy(&word, &page[at], sizeof word);
    *out++ = static_cast<std::int32_t>(__builtin_bswap32(word)) >> 8;
  }
  if (at + 3 == page.size()) *out = static_cast<std::int32_t>(big_endian<3>(&page[at]) << 8) >> 8;
}

Fault fixed_decimals(const std::uint8_t* page, std::size_t width, unsigned precision,
                     std::span<const bool> nulls, std::uint8_t* out) noexcept {
  for (std::size_t i = 0; i < nulls.size(); ++i) {
    const Wide value = nulls[i] ? 0 : integer_at(page + i * width, width);
    if (!has_digits(value, precision)) return kTooManyDigits;
    std::memcpy(out + i * kDecimalBytes, &value, kDecimalBytes);
  }
  return nullptr;
}

Fault tagged_decimals(Bytes text, const std::int32_t* bounds, unsigned precision, unsigned scale,
                      std::span<const bool> nulls, std::uint8_t* out) noexcept {
  for (std::size_t i = 0; i < nulls.size(); ++i) {
    const auto start = static_cast<std::size_t>(bounds[i]);
    const auto end = static_cast<std::size_t>(bounds[i + 1]);
    if (start > end || end > text.size()) return "a decimal lies outside its page";
    Wide value = 0;
    if (!nulls[i]) {
      const Fault fault = read_tagged(text.subspan(start, end - start), precision, scale, value);
      if (fault) return fault;
    }
    std::memcpy(out + i * kDecimalBytes, &value, kDecimalBytes);
  }
  return nullptr;
}

Fault expand_runs(const std::uint8_t* runs, std::span<const std::int32_t> values,
                  std::span<std::int32_t> out) noexcept {
  for (const std::int32_t value : values) {
    const std::size_t count = big_endian<2>(runs + 2);
    if (count > out.size()) return "the runs add up to more values than the page has";
    std::fill_n(out.begin(), count, value);
    out = out.subspan(count);
    runs += kRunBytes;
  }
  return out.empty() ? nullptr : "the runs add up to fewer values than the page has";
}

Fault row_places(Bytes block, std::span<std::int32_t> places) noexcept {
  constexpr Fault kMisshapen = "the row ids of the inverted index are out of shape";
  constexpr Fault kNoPermutation = "the inverted index does not name each row once";
  if (block.size() < 4 || block.size() % 2) return kMisshapen;
  const std::size_t size = big_endian<4>(block.data());
  if (size % 2 || size > block.size() - 4) return kMisshapen;
  const Bytes ids = block.subspan(4, size);
  Bytes ranges = block.subspan(4 + size);

  std::ranges::fill(places, -1);
  std::int32_t place = 0;
  for (std::size_t at = 0; at < size; at += 2) {
    const std::size_t first = big_endian<2>(&ids[at]);
    if (!ranges.empty() && big_endian<2>(ranges.data()) == at / 2) {
      ranges = ranges.subspan(2);
      at += 2;
      if (at == size) return kMisshapen;
    }
    const std::size_t last = big_endian<2>(&ids[at]);
    if (first > last || last >= places.size()) return kNoPermutation;
    for (std::size_t row = first; row <= last; ++row) {
      if (places[row] >= 0) return kNoPermutation;
      places[row] = place++;
    }
  }
  if (!ranges.empty()) return kMisshapen;
  return place == std::ssize(places) ? nullptr : kNoPermutation;
}

}  // namespace headrace::carbon
