// JSON numbers, with NaN and Infinity as Python reads them. The text is padded as in strings.h.
#pragma once

#include <string_view>

#include "common/number.h"
#include "json/records.h"
#include "json/strings.h"

namespace headrace::json {

struct Number {
  Kind kind;
  std::uint64_t bits;
};

inline bool is_digit(Byte byte) noexcept { return static_cast<Byte>(byte - '0') < 10; }

inline bool starts_with(const Byte* at, std::string_view word) noexcept {
  return std::memcmp(at, word.data(), word.size()) == 0;
}

inline constexpr auto kTens = [] {
  std::array<std::int64_t, 16> powers{1};
  for (std::size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
  return powers;
}();

// Appends a run of digits to `value`, eight at a time. It wraps around after 19.
inline const Byte* read_digits(const Byte* at, std::uint64_t& value) noexcept {
  constexpr std::uint64_t kEach = 0x0101010101010101;
  while (true) {
    std::uint64_t word = load<std::uint64_t>(at) ^ '0' * kEach;
    const int count = std::countr_zero(((word + 0x76 * kEach) | word) & 0x80 * kEach) / 8;
    if (count == 0) return at;
    word <<= 64 - 8 * count;
    word = (word * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF;
    word = (word * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF;
    value = value * std::uint64_t(kTens[std::size_t(count)]) + (word * (1 + (10000ULL << 32)) >> 32);
    if (count < 8) return at + count;
    at += 8;
  }
}

inline const Byte* read_special(const Byte* at, bool negative, Number& found) noexcept {
  using number::Float64;
  const bool nan = !negative && starts_with(at, "NaN");
  found = {Kind::kFloat, Float64::with_sign(negative, nan ? Float64::kNan : Float64::kInfinity)};
  return nan ? at + 3 : starts_with(at, "Infinity") ? at + 8 : nullptr;
}

[[gnu::noinline]] inline std::uint64_t exact_float(const Byte* start, const Byte* end) {
  const std::string_view text(reinterpret_cast<const char*>(start), std::size_t(end - start));
  std::uint64_t bits = 0;
  number::parse<number::Float64>(text, {}, bits);  // It overflows to infinity, as Python does.
  return bits;
}

// Gives the end of the number, or null. An integer beyond int64 is `kOther`.
template <bool Keep>
[[gnu::always_inline]] inline const Byte* read_number(const Byte* start, Number& found) {
  constexpr std::ptrdiff_t kMostDigits = 19, kMostInPython = 640;
  const bool negative = *start == '-';
  const Byte* const first = start + negative;
  std::uint64_t digits = 0;
  const Byte* at = first + 1;
  // Labels and the whole parts of floats often have one digit.
  if (is_digit(*first) && !is_digit(*at)) {
    digits = *first - std::uint64_t{'0'};
  } else {
    at = read_digits(first, digits);
  }
  std::ptrdiff_t count = at - first;
  if (count == 0) return read_special(first, negative, found);
  if ((*first == '0') & (count > 1)) return nullptr;
  if (*at != '.' && (*at | 0x20) != 'e') {
    const bool fits = number::Integer<std::int64_t>::quick(negative, digits, 0, found.bits);
    found.kind = fits && count <= kMostDigits ? Kind::kInteger : Kind::kOther;
    return count <= kMostInPython ? at : nullptr;
  }
  std::int64_t exponent = 0;
  if (*at == '.') {
    const Byte* const fraction = at + 1;
    if ((at = read_digits(fraction, digits)) == fraction) return nullptr;
    exponent = fraction - at;
    count += at - fraction;
    // Zeros before the first other digit add nothing to `digits`.
    for (const Byte* zero = first; count > kMostDigits && (*zero == '0' || *zero == '.'); ++zero) {
      count -= *zero == '0';
    }
  }
  if ((*at | 0x20) == 'e') {
    const bool down = *++at == '-';
    at += down || *at == '+';
    if (!is_digit(*at)) return nullptr;
    std::int64_t written = 0;
    for (; is_digit(*at); ++at) written = std::min<std::int64_t>(written * 10 + *at - '0', 1LL << 48);
    exponent += down ? -written : written;
  }
  found.kind = Kind::kFloat;
  if constexpr (Keep) {
    if (count <= 15 && static_cast<std::uint64_t>(-exponent) < std::size(kTens)) {
      // Both are exact as doubles, so their quotient is correctly rounded.
      const double whole = static_cast<double>(static_cast<std::int64_t>(digits));
      const double value = whole / static_cast<double>(kTens[std::size_t(-exponent)]);
      found.bits = number::Float64::with_sign(negative, std::bit_cast<std::uint64_t>(value));
    } else if (count > kMostDigits || !number::Float64::quick(negative, digits, exponent, found.bits)) {
      found.bits = exact_float(start, at);
    }
  }
  return at;
}

}  // namespace headrace::json
