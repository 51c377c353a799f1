// JSON strings. The text ends in a control character, and `kPadding` bytes after that can be read.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "common/bytes.h"

namespace headrace::json {

using Byte = std::uint8_t;

inline constexpr std::size_t kPadding = 64;

using Vector = std::int8_t __attribute__((vector_size(16)));

// It is 16 if there is none.
inline int first_negative(Vector bytes) noexcept {
#if defined(__SSE2__)
  return std::countr_zero(static_cast<unsigned>(_mm_movemask_epi8(__m128i(bytes))) | 1u << 16);
#else
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(bytes < 0);
  return (halves[0] != 0 ? std::countr_zero(halves[0]) : 64 + std::countr_zero(halves[1])) / 8;
#endif
}

// The first quote, backslash, control or non-ASCII byte among 16.
inline int first_special(const Byte* at) noexcept {
  const auto bytes = load<Vector>(at);
  return first_negative((bytes == '"') | (bytes == '\\') | (bytes < ' '));
}

// The size of the UTF-8 character that starts with a non-ASCII byte here, or 0 if it is malformed.
inline int character_bytes(const Byte* at) noexcept {
  const auto word = load<std::uint32_t>(at);
  if ((word & 0xC0E0) == 0x80C0) return (word & 0x1E) != 0 ? 2 : 0;
  if ((word & 0xC0C0F0) == 0x8080E0) {
    const std::uint32_t top = word & 0x200F;  // These tell an overlong form and a surrogate.
    return top != 0 && top != 0x200D ? 3 : 0;
  }
  const std::uint32_t plane = (word & 7) << 2 | (word >> 12 & 3);
  return (word & 0xC0C0C0F8) == 0x808080F0 && plane - 1 < 16 ? 4 : 0;
}

inline constexpr auto kHex = [] {
  std::array<std::int8_t, 256> values{};
  values.fill(-1);
  for (std::int8_t i = 0; i < 16; ++i) {
    values[Byte("0123456789abcdef"[i])] = values[Byte("0123456789ABCDEF"[i])] = i;
  }
  return values;
}();

inline constexpr auto kEscaped = [] {
  std::array<Byte, 256> values{};
  for (int i = 0; i < 8; ++i) values[Byte("\"\\/bfnrt"[i])] = Byte("\"\\/\b\f\n\r\t"[i]);
  return values;
}();

// Negative unless this is \u and four hexadecimal digits.
inline int code_unit(const Byte* at) noexcept {
  if (at[0] != '\\' || at[1] != 'u') return -1;
  return kHex[at[2]] << 12 | kHex[at[3]] << 8 | kHex[at[4]] << 4 | kHex[at[5]];
}

inline Byte* put_character(Byte* out, int code) noexcept {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = static_cast<Byte>(more == 0 ? code : 0xFF80 >> more | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) *out++ = static_cast<Byte>(0x80 | (code >> 6 * i & 0x3F));
  return out;
}

// From after the opening quote to after the closing one, or null. With `Keep`, it appends the
// UTF-8 to `kept`, and refuses half a surrogate pair, which has none.
template <bool Keep>
const Byte* read_string(const Byte* at, Byte*& kept) noexcept {
  Byte* out = kept;
  while (true) {
    int plain = 16;
    while (true) {
      if constexpr (Keep) std::memcpy(out, at, 16);
      if ((plain = first_special(at)) < 16) break;
      at += 16;
      if constexpr (Keep) out += 16;
    }
    at += plain;
    if constexpr (Keep) out += plain;
    if (*at == '"') {
      kept = out;
      return at + 1;
    }
    if (*at < ' ') return nullptr;
    while (*at >= 0x80) {
      const int size = character_bytes(at);
      if (size == 0) return nullptr;
      if constexpr (Keep) {
        std::memcpy(out, at, 4);
        out += size;
      }
      at += size;
    }
    while (*at == '\\') {
      if (const Byte escaped = kEscaped[at[1]]) {
        if constexpr (Keep) *out++ = escaped;
        at += 2;
        continue;
      }
      int code = code_unit(at);
      if (code < 0) return nullptr;
      at += 6;
      if constexpr (Keep) {
        if (code >> 11 == 0xD800 >> 11) {
          const int low = code_unit(at);
          if (code >= 0xDC00 || low >> 10 != 0xDC00 >> 10) return nullptr;
          code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
          at += 6;
        }
        out = put_character(out, code);
      }
    }
  }
}

}  // namespace headrace::json
