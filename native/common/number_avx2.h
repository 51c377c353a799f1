// Reads four numbers at once, one in each 64-bit lane, with no branch that depends on their digits.
//
// A number is loaded so that it ends where the last of its 8-byte words does. Its sign and whatever
// precedes it become zeros, its exponent is shifted out, and its point is closed up.
#pragma once

#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string_view>
#include <type_traits>

#include "common/number_simd.h"

#define HEADRACE_LANES [[HEADRACE_AVX2, gnu::always_inline]] inline

namespace headrace::number::avx2 {

// Characters are held as `c ^ '0'`, so that a digit is its value.
constexpr char coded(char c) noexcept { return static_cast<char>(c ^ '0'); }

HEADRACE_LANES __m256i all(long long value) { return _mm256_set1_epi64x(value); }
HEADRACE_LANES __m256i equal(__m256i a, long long b) { return _mm256_cmpeq_epi64(a, all(b)); }
HEADRACE_LANES __m256i above_nine(__m256i x) { return _mm256_subs_epu8(x, _mm256_set1_epi8(9)); }

HEADRACE_LANES __m256i eight_digits(__m256i digits) {
  const __m256i twos = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
  const __m256i fours = _mm256_madd_epi16(twos, _mm256_set1_epi32(1 << 16 | 100));
  return _mm256_mul_epu32(fours, all(10000)) + _mm256_srli_epi64(fours, 32);
}

// By way of memory, which is quicker than extracting it.
inline std::int64_t lane_of(const __m256i& lanes, std::size_t lane) noexcept {
  using Lane [[gnu::may_alias]] = volatile std::int64_t;
  return reinterpret_cast<const Lane*>(&lanes)[lane];
}

struct Four {
  __m256i negative;  // All ones or zero.
  __m256i exponent;
  __m256i groups[3];  // Of eight digits, the most significant first.
  __m256i declined;   // Anything but zero.
};

template <int Words>
struct Window {
  __m256i words[Words];
  // The bit at which the number starts.
  __m256i start;

  HEADRACE_LANES void load(const char* text, const Span* spans, Four& four) {
    const auto before = [&](int lane, int bytes) {
      return reinterpret_cast<const __m128i*>(text + spans[lane].end - bytes);
    };
    if constexpr (Words == 1) {
      words[0] = _mm256_set_m128i(
          _mm_unpacklo_epi64(_mm_loadl_epi64(before(2, 8)), _mm_loadl_epi64(before(3, 8))),
          _mm_unpacklo_epi64(_mm_loadl_epi64(before(0, 8)), _mm_loadl_epi64(before(1, 8))));
    }
    for (int k = 0; k + 1 < Words; k += 2) {
      const int bytes = 8 * (Words - k);
      const __m256i even = _mm256_loadu2_m128i(before(2, bytes), before(0, bytes));
      const __m256i odd = _mm256_loadu2_m128i(before(3, bytes), before(1, bytes));
      words[k] = _mm256_unpacklo_epi64(even, odd);
      words[k + 1] = _mm256_unpackhi_epi64(even, odd);
    }
    for (__m256i& word : words) word ^= _mm256_set1_epi8('0');
    const __m256i both = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(spans));
    const __m256i length = _mm256_srli_epi64(both, 32) - (both & all(0xffffffff));
    start = all(64 * Words) - _mm256_slli_epi64(length, 3);
    four.declined = _mm256_srli_epi64(start, 63);
  }

  HEADRACE_LANES void take_sign(Four& four) {
    // A shift by less than 0 or more than 63 gives zero, so one word contributes.
    __m256i first = all(0);
    for (int k = 0; k < Words; ++k) first |= _mm256_srlv_epi64(words[k], start - all(64 * k));
    first &= all(0xff);
    four.negative = equal(first, coded('-'));
    start += (four.negative | equal(first, coded('+'))) & all(8);
    for (int k = 0; k < Words; ++k) {
      words[k] &= _mm256_sllv_epi64(all(-1), _mm256_subs_epu16(start, all(64 * k)));
    }
  }

  // Only the form that printf writes: a mark, a sign and two digits.
  HEADRACE_LANES void take_exponent(Four& four) {
    const __m256i tail = _mm256_srli_epi64(words[Words - 1], 32);
    const __m256i marked = equal(tail & all(0xde), coded('d'));
    four.exponent = all(0);
    if (_mm256_testz_si256(marked, marked)) return;
    const __m256i sign = tail & all(0xff00);
    const __m256i down = equal(sign, coded('-') << 8);
    const __m256i digits = _mm256_srli_epi64(tail, 16);
    four.declined |= marked & (~(down | equal(sign, coded('+') << 8)) | above_nine(digits));
    four.exponent = ((_mm256_maddubs_epi16(digits, all(1 << 8 | 10)) & marked) ^ down) - down;
    const __m256i shift = marked & all(32);
    for (int k = Words - 1; k >= 0; --k) {
      words[k] = _mm256_sllv_epi64(words[k], shift);
      if (k > 0) words[k] |= _mm256_srlv_epi64(words[k - 1], all(64) - shift);
    }
    start += shift;
  }

  // In the words from `First` on. A second point stays, to be declined as no digit.
  template <int First>
  HEADRACE_LANES void take_point(char point, Four& four) {
    __m256i no_point = all(-1);
    __m256i moved_bytes = all(0);
    for (int k = Words - 1; k >= First; --k) {
      const __m256i points =
          _mm256_cmpeq_epi8(words[k], _mm256_set1_epi8(coded(point))) & _mm256_set1_epi8(-0x80);
      const __m256i none_here = equal(points, 0);
      const __m256i moved = ~no_point | (~none_here & (points ^ _mm256_sub_epi64(points, all(1))));
      __m256i shifted = _mm256_slli_epi64(words[k], 8);
      if (k > First) shifted |= _mm256_srli_epi64(words[k - 1], 56);
      words[k] = _mm256_blendv_epi8(words[k], shifted, moved);
      moved_bytes = _mm256_sub_epi8(moved_bytes, moved);
      no_point &= none_here;
    }
    four.exponent += ~no_point & (_mm256_sad_epu8(moved_bytes, all(0)) - all(8 * (Words - First)));
    start += ~no_point & all(8);
  }

  template <int First>
  HEADRACE_LANES void take_digits(Four& four) const {
    __m256i most = words[First];
    for (int k = First; k < Words; ++k) {
      most = _mm256_max_epu8(most, words[k]);
      four.groups[k - First] = eight_digits(words[k]);
    }
    const __m256i no_digit = start & all(64 * Words);
    four.declined |= above_nine(most) | no_digit;
    if constexpr (First == 1) four.declined |= words[0];
  }
};

inline constexpr long long kHalf = 1 << 28;
inline constexpr long long kDoubt = 8;

// Which doubles are too near the middle of two float32 to say how their exact values would round.
HEADRACE_LANES __m256i near_half(__m256i bits) {
  return _mm256_cmpgt_epi64(all(2 * kDoubt + 1), (bits + all(kHalf + kDoubt)) & all(2 * kHalf - 1));
}

// Float32::quick, but from up to 24 digits, whose sum adds two more roundings to the doubt.
// Returns what is declined.
template <int Groups>
HEADRACE_LANES __m256i store_float32(const Four& four, std::uint32_t* out) {
  __m256d digits = _mm256_setzero_pd();
  for (int k = 0; k < Groups; ++k) {
    const __m256d big = _mm256_set1_pd(0x1p52);
    const __m256d group = _mm256_or_pd(_mm256_castsi256_pd(four.groups[k]), big) - big;
    digits = k == 0 ? group : digits * 1e8 + group;
  }
  // Not a gather, which some processors run very slowly.
  const auto scale_of = [&](std::size_t lane) {
    return kScales[static_cast<std::size_t>(lane_of(four.exponent, lane) + kMostScale) %
                   (2 * kMostScale)];
  };
  const __m256d scale = _mm256_setr_pd(scale_of(0), scale_of(1), scale_of(2), scale_of(3));
  const __m256i no_scale = (four.exponent + all(kMostScale)) & all(-2 * kMostScale);
  const __m256i bits = _mm256_castpd_si256(digits * scale);

  const __m256i raised = bits + all(kHalf + kDoubt);
  const __m256i zero = equal(bits, 0);
  const __m256i magnitude = ~zero & (_mm256_srli_epi64(raised, 29) - all((1023LL - 127) << 23));
  const __m256i declined = four.declined | no_scale | near_half(bits) |
                           _mm256_cmpgt_epi64(magnitude, all(Float32::kInfinity - 1)) |
                           (~zero & _mm256_cmpgt_epi64(all(Float32::kLeastNormal), magnitude));
  const __m256i values = magnitude | _mm256_slli_epi64(four.negative, 31);
  const __m256i packed =
      _mm256_permutevar8x32_epi32(values, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm256_castsi256_si128(packed));
  return declined;
}

// Makes the first group all of the digits, declined from 10^19 on.
template <int Groups>
HEADRACE_LANES void join(Four& four) {
  const __m256i step = all(100'000'000);
  __m256i digits = four.groups[0];
  if constexpr (Groups > 1) digits = _mm256_mul_epu32(digits, step) + four.groups[1];
  if constexpr (Groups > 2) {
    four.declined |= _mm256_cmpgt_epi64(four.groups[0], all(999));
    const __m256i high = _mm256_mul_epu32(_mm256_srli_epi64(digits, 32), step);
    const __m256i low = _mm256_mul_epu32(digits, step) + four.groups[2];
    digits = _mm256_add_epi64(_mm256_slli_epi64(high, 32), low);
  }
  four.groups[0] = digits;
}

// Whole numbers and powers of ten that a double holds give a correctly rounded quotient. Returns
// false, with nothing stored, unless all four numbers are such.
HEADRACE_LANES bool store_float64(const Four& four, std::uint64_t* out) {
  static constexpr double kTens[16] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const __m256i places = all(0) - four.exponent;
  const __m256i other = four.declined | (places & all(-16)) | (four.groups[0] & all(-(1LL << 52)));
  if (!_mm256_testz_si256(other, other)) return false;
  const __m256d big = _mm256_set1_pd(0x1p52);
  const __m256d digits = _mm256_or_pd(_mm256_castsi256_pd(four.groups[0]), big) - big;
  const auto ten = [&](std::size_t lane) { return kTens[-lane_of(four.exponent, lane)]; };
  const __m256i bits = _mm256_castpd_si256(digits / _mm256_setr_pd(ten(0), ten(1), ten(2), ten(3)));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), bits | _mm256_slli_epi64(four.negative, 63));
  return true;
}

// As `store_float64`, for four plain integers below 2^63.
HEADRACE_LANES bool store_int64(const Four& four, std::uint64_t* out) {
  const __m256i other = four.declined | four.exponent | _mm256_srli_epi64(four.groups[0], 63);
  if (!_mm256_testz_si256(other, other)) return false;
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out),
                      (four.groups[0] ^ four.negative) - four.negative);
  return true;
}

// For any T but Float32, the groups have been joined.
template <class T, int Groups>
HEADRACE_LANES std::uint32_t* store(const Four& four, std::size_t at, typename T::Bits* out,
                                    std::uint32_t* declined) {
  if constexpr (std::is_same_v<T, Float32>) {
    const __m256i left = store_float32<Groups>(four, out + at);
    if (_mm256_testz_si256(left, left)) [[likely]]
      return declined;
    for (std::size_t lane = 0; lane < 4; ++lane) {
      if (left[lane] != 0) *declined++ = static_cast<std::uint32_t>(at + lane);
    }
  } else {
    // Longer floats would go either way at random.
    if constexpr (std::is_same_v<T, Float64> && Groups < 3) {
      if (store_float64(four, out + at)) return declined;
    } else if constexpr (std::is_same_v<T, Integer<std::int64_t>>) {
      if (store_int64(four, out + at)) return declined;
    }
    for (std::size_t lane = 0; lane < 4; ++lane) {
      const auto digits = static_cast<std::uint64_t>(lane_of(four.groups[0], lane));
      const bool negative = lane_of(four.negative, lane) & 1;
      if (!T::quick(negative, digits, lane_of(four.exponent, lane), out[at + lane]) ||
          lane_of(four.declined, lane) != 0) [[unlikely]] {
        *declined++ = static_cast<std::uint32_t>(at + lane);
      }
    }
  }
  return declined;
}

inline constexpr std::size_t kRun = 128;

// `count` is a multiple of four, and at most kRun. Indices count from `first`.
template <class T, int Words>
[[HEADRACE_AVX2, gnu::noinline]] std::uint32_t* read_run(const char* text, const Span* spans,
                                                         std::size_t first, std::size_t count,
                                                         char point, typename T::Bits* out,
                                                         std::uint32_t* declined) noexcept {
  constexpr int kFirst = Words == 4;
  // Three short loops, since a processor overlaps more of their turns than of one long loop's.
  Window<Words> windows[kRun / 4];
  Four fours[kRun / 4];
  for (std::size_t i = 0; i < count / 4; ++i) {
    Window<Words> window;
    Four four;
    window.load(text, spans + first + 4 * i, four);
    window.take_sign(four);
    window.take_exponent(four);
    windows[i] = window;
    fours[i].negative = four.negative;
    fours[i].exponent = four.exponent;
    fours[i].declined = four.declined;
  }
  for (std::size_t i = 0; i < count / 4; ++i) {
    Window<Words> window = windows[i];
    window.template take_point<kFirst>(point, fours[i]);
    window.template take_digits<kFirst>(fours[i]);
    if constexpr (!std::is_same_v<T, Float32>) join<Words - kFirst>(fours[i]);
  }
  for (std::size_t i = 0; i < count / 4; ++i) {
    declined = store<T, Words - kFirst>(fours[i], first + 4 * i, out, declined);
  }
  return declined;
}

// Stores `digits * scale`, where each is below 2^52 and the product is NaN, zero or a normal
// float32. `negative` has the signs in its top bits. Returns the top bits of what is declined.
HEADRACE_LANES __m256d store_scaled(__m256i digits, __m256d scale, __m128i negative,
                                    std::uint32_t* out) {
  const __m256d big = _mm256_set1_pd(0x1p52);
  const __m256d value = (_mm256_or_pd(_mm256_castsi256_pd(digits), big) - big) * scale;
  const __m128i magnitude = _mm_castps_si128(_mm256_cvtpd_ps(value));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out),
                   magnitude | (negative & _mm_set1_epi32(INT32_MIN)));
  return _mm256_or_pd(_mm256_castsi256_pd(near_half(_mm256_castpd_si256(value))),
                      _mm256_cmp_pd(value, value, _CMP_UNORD_Q));
}

HEADRACE_LANES std::uint32_t* decline(int lanes, std::size_t at, std::uint32_t* declined) {
  for (auto left = static_cast<unsigned>(lanes); left != 0; left &= left - 1) [[unlikely]] {
    *declined++ = static_cast<std::uint32_t>(at) + _tzcnt_u32(left);
  }
  return declined;
}

// As `read_run`, for cells such as %.4f writes, with `fraction` digits after the point. It declines
// any other.
template <class T>
[[HEADRACE_AVX2, gnu::noinline]] std::uint32_t* read_fixed(const char* text, const Span* spans,
                                                           std::size_t first, std::size_t count,
                                                           char point, std::size_t fraction,
                                                           typename T::Bits* out,
                                                           std::uint32_t* declined) noexcept {
  // Each cell ends where one half of a vector does. These are the distances from its end.
  const __m256i back = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1));
  const __m256i point_at = _mm256_set1_epi8(static_cast<char>(fraction + 1));
  const __m256i is_point = _mm256_cmpeq_epi8(back, point_at);
  const __m256i zeros = _mm256_blendv_epi8(_mm256_set1_epi8('0'), _mm256_set1_epi8(point), is_point);
  const __m256i most = ~is_point & _mm256_set1_epi8(9);
  // The digits before the point move up by one, and the first place gets a zero.
  const __m256i closed = _mm256_add_epi8(_mm256_sub_epi8(_mm256_set1_epi8(16), back),
                                         _mm256_cmpgt_epi8(back, point_at) | is_point);
  const __m256d scale = _mm256_set1_pd(kScales[kMostScale - fraction]);
  const auto places = static_cast<long long>(fraction);
  for (std::size_t at = first; at < first + count; at += 4) {
    const __m256i both = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(spans + at));
    const __m256i length = _mm256_srli_epi64(both, 32) - (both & all(0xffffffff));
    __m256i fours[2], minus[2], wrong[2];
    for (std::size_t k = 0; k < 2; ++k) {
      const auto cell = [&](std::size_t lane) {
        return reinterpret_cast<const __m128i*>(text + spans[at + lane].end - 16);
      };
      const __m256i bytes = _mm256_loadu2_m128i(cell(k + 2), cell(k));
      const __m256i size = _mm256_shuffle_epi8(length, _mm256_set1_epi8(static_cast<char>(8 * k)));
      minus[k] = _mm256_cmpeq_epi8(back, size) & _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('-'));
      const __m256i digits = ~(_mm256_cmpgt_epi8(back, size) | minus[k]) & (bytes ^ zeros);
      wrong[k] = _mm256_subs_epu8(digits, most);
      const __m256i twos = _mm256_maddubs_epi16(_mm256_shuffle_epi8(digits, closed),
                                                _mm256_set1_epi16(1 << 8 | 10));
      fours[k] = _mm256_madd_epi16(twos, _mm256_set1_epi32(1 << 16 | 100));
    }
    const __m256i eights = _mm256_madd_epi16(_mm256_packus_epi32(fours[0], fours[1]),
                                             _mm256_set1_epi32(1 << 16 | 10000));
    const __m256i digits = _mm256_mul_epu32(eights, all(100'000'000)) + _mm256_srli_epi64(eights, 32);
    const __m256i negative = ~equal(
        _mm256_unpacklo_epi64(minus[0], minus[1]) | _mm256_unpackhi_epi64(minus[0], minus[1]), 0);
    // A cell must have a digit before its point, and fit.
    const __m256i left = _mm256_unpacklo_epi64(wrong[0], wrong[1]) |
                         _mm256_unpackhi_epi64(wrong[0], wrong[1]) |
                         _mm256_cmpgt_epi64(all(places + 2), length) |
                         _mm256_cmpgt_epi64(length, all(16));
    if constexpr (std::is_same_v<T, Float32>) {
      const __m256i signs =
          _mm256_permutevar8x32_epi32(negative, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0));
      const __m256d doubt = store_scaled(digits, scale, _mm256_castsi256_si128(signs), out + at);
      const int lanes = _mm256_movemask_pd(_mm256_or_pd(doubt, _mm256_castsi256_pd(~equal(left, 0))));
      declined = decline(lanes, at, declined);
    } else {
      declined = store<T, 1>({negative, all(-places), {digits}, left}, at, out, declined);
    }
  }
  return declined;
}

// The digits after the point of the first of these cells, if the others have theirs there too.
inline std::size_t shared_fraction(const char* text, std::span<const Span> spans,
                                   char point) noexcept {
  std::size_t fraction = 0;
  while (fraction < 14 && is_digit(text[spans[0].end - fraction - 1])) ++fraction;
  const auto has_point = [&](Span span) { return text[span.end - fraction - 1] == point; };
  return std::ranges::all_of(spans, has_point) ? fraction : 0;
}

// As `scan_all`.
template <class T>
[[HEADRACE_AVX2]] std::uint32_t* scan_all(const char* text, std::span<const Span> spans, char point,
                                          typename T::Bits* out, std::uint32_t* declined) noexcept {
  const std::size_t whole = spans.size() / 4 * 4;
  bool fixed = true;
  for (std::size_t first = 0; first < whole; first += kRun) {
    const std::size_t count = std::min(kRun, whole - first);
    // Rounded numbers lose a last zero now and then, which a few cells would not show.
    const auto sample = spans.subspan(first, first == 0 ? std::min<std::size_t>(count, 32) : 4);
    if (const std::size_t fraction = fixed ? shared_fraction(text, sample, point) : 0) {
      std::uint32_t* const end =
          read_fixed<T>(text, spans.data(), first, count, point, fraction, out, declined);
      if ((fixed = end - declined <= 8)) {
        declined = end;
        continue;
      }
    }
    std::uint32_t longest = 0;
    for (const Span& span : spans.subspan(first, count)) {
      longest = std::max(longest, span.end - span.start);
    }
    const auto read = longest <= 8    ? read_run<T, 1>
                      : longest <= 16 ? read_run<T, 2>
                                      : read_run<T, 4>;
    declined = read(text, spans.data(), first, count, point, out, declined);
  }
  for (std::size_t i = whole; i < spans.size(); ++i) *declined++ = static_cast<std::uint32_t>(i);
  return declined;
}

// The digits after the point of a cell such as -1.25e+03, which fits in 16 bytes but for its sign.
// 0 for any other.
inline std::size_t fraction_of(std::string_view cell, char point) noexcept {
  if (!cell.empty() && is_sign(cell[0])) cell.remove_prefix(1);
  if (cell.size() < 7 || cell.size() > 16) return 0;
  const std::size_t fraction = cell.size() - 6;
  const std::string_view end = cell.substr(2 + fraction);
  const bool fits = is_digit(cell[0]) && cell[1] == point &&
                    std::ranges::all_of(cell.substr(2, fraction), is_digit) &&
                    is_exponent_mark(end[0]) && is_sign(end[1]) && is_digit(end[2]) &&
                    is_digit(end[3]);
  return fits ? fraction : 0;
}

// The scales of the exponents e+00 to e+99, and from 128 on of e-00 to e-99, for one `fraction`.
// They are NaN where the value might not be a normal float32.
inline constexpr auto kPrintedScales = [] {
  std::array<std::array<double, 256>, 11> scales{};
  for (std::size_t fraction = 0; fraction < scales.size(); ++fraction) {
    for (int i = 0; i < 256; ++i) {
      const int exponent = i < 128 ? i : 128 - i;
      const int scale = exponent - static_cast<int>(fraction);
      scales[fraction][static_cast<std::size_t>(i)] =
          exponent > 37 || scale < -37 ? std::numeric_limits<double>::quiet_NaN()
                                       : kScales[static_cast<std::size_t>(scale + kMostScale)];
    }
  }
  return scales;
}();

// Each 64-bit lane of `parts` is four of 16 bits: the last eight digits in two, the three before
// them, and the index of the exponent. The top byte of each of `signs` is what precedes the digits.
template <class T>
HEADRACE_LANES std::uint32_t* store_alike(const __m256i& parts, __m128i signs, std::size_t fraction,
                                          std::size_t at, typename T::Bits* out,
                                          std::uint32_t* declined) {
  const __m256i halves = _mm256_madd_epi16(parts, all(0x0000'0001'0001'2710));
  const __m256i digits = _mm256_mul_epu32(_mm256_srli_epi64(halves, 32), all(100'000'000)) +
                         (halves & all(0xffffffff));
  const __m128i negative = _mm_cmpeq_epi8(signs, _mm_set1_epi8('-'));
  if constexpr (std::is_same_v<T, Float32>) {
    const auto scale_of = [&](std::size_t lane) {
      const auto* const bytes = reinterpret_cast<const volatile std::uint8_t*>(&parts);
      return kPrintedScales[fraction][bytes[8 * lane + 6]];
    };
    const __m256d scale = _mm256_setr_pd(scale_of(0), scale_of(1), scale_of(2), scale_of(3));
    return decline(_mm256_movemask_pd(store_scaled(digits, scale, negative, out + at)), at, declined);
  } else {
    const __m256i index = _mm256_srli_epi64(parts, 48);
    const __m256i down = _mm256_cmpgt_epi64(index, all(127));
    const Four four{_mm256_cvtepi32_epi64(_mm_srai_epi32(negative, 31)),
                    ((index & all(127)) ^ down) - down - all(static_cast<long long>(fraction)),
                    {digits},
                    all(0)};
    return store<T, 1>(four, at, out, declined);
  }
}

// As `scan_all`, for cells that are known to have this `fraction_of`.
template <class T>
[[HEADRACE_AVX2, gnu::noinline]] std::uint32_t* scan_alike(const char* text,
                                                           std::span<const Span> spans,
                                                           std::size_t fraction,
                                                           typename T::Bits* out,
                                                           std::uint32_t* declined) noexcept {
  // To the last eight digits; then a zero, the three before them, the exponent and its sign.
  const int first = 10 - static_cast<int>(fraction);
  const auto digit = [&](int back) {
    return static_cast<char>(11 - back > first + 1 ? 11 - back : 11 - back > first ? first : -1);
  };
  const __m256i order = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(digit(7), digit(6), digit(5), digit(4), digit(3), digit(2), digit(1), digit(0),
                    -1, digit(10), digit(9), digit(8), 14, 15, 13, -1));
  // This leaves the value of a digit, and of a sign 4 for a minus and 0 for a plus.
  const __m256i values = _mm256_set_epi64x(0x0004'0f0f'0f0f'0f0f, 0x0f0f'0f0f'0f0f'0f0f,
                                           0x0004'0f0f'0f0f'0f0f, 0x0f0f'0f0f'0f0f'0f0f);
  const __m256i tens = _mm256_set_epi64x(0x0020'010a'010a'010a, 0x010a'010a'010a'010a,
                                         0x0020'010a'010a'010a, 0x010a'010a'010a'010a);
  const __m256i hundreds = _mm256_set_epi64x(0x0001'0001'0001'0064, 0x0001'0064'0001'0064,
                                             0x0001'0001'0001'0064, 0x0001'0064'0001'0064);
  const std::size_t whole = spans.size() / 4 * 4;
  for (std::size_t start = 0; start < whole; start += kRun) {
    const std::size_t count = std::min(kRun, whole - start) / 4;
    // Of each cell: its last eight digits, and then those before them with its exponent's index.
    __m256i parts[kRun / 4];
    __m128i signs[kRun / 4];
    for (std::size_t i = 0; i < count; ++i) {
      const char* ends[4];
      for (std::size_t lane = 0; lane < 4; ++lane) ends[lane] = text + spans[start + 4 * i + lane].end;
      __m256i fours[2];
      for (std::size_t k = 0; k < 2; ++k) {
        const __m256i cells =
            _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(ends[k + 2] - 16),
                                reinterpret_cast<const __m128i*>(ends[k] - 16));
        const __m256i digits = _mm256_shuffle_epi8(cells, order) & values;
        fours[k] = _mm256_madd_epi16(_mm256_maddubs_epi16(digits, tens), hundreds);
      }
      parts[i] = _mm256_packus_epi32(fours[0], fours[1]);
      const auto sign_of = [&](std::size_t lane) {
        std::int32_t bytes;
        std::memcpy(&bytes, ends[lane] - fraction - 10, sizeof bytes);
        return bytes;
      };
      signs[i] = _mm_setr_epi32(sign_of(0), sign_of(1), sign_of(2), sign_of(3));
    }
    for (std::size_t i = 0; i < count; ++i) {
      declined = store_alike<T>(parts[i], signs[i], fraction, start + 4 * i, out, declined);
    }
  }
  for (std::size_t i = whole; i < spans.size(); ++i) *declined++ = static_cast<std::uint32_t>(i);
  return declined;
}

}  // namespace headrace::number::avx2

#undef HEADRACE_LANES

#endif
