// Valid UTF-8 to characters of one width. Other bytes give wrong characters, but do no harm.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "json/strings.h"

namespace headrace::json {

struct TextSize {
  std::size_t characters;
  // The largest character of the narrowest of Python's four kinds of `str` that holds them all.
  std::uint32_t largest;
};

inline TextSize size_of(Bytes text) noexcept {
  // Compilers turn these loops into vector code.
  Byte top = 0;
  std::size_t characters = 0;
  for (const Byte byte : text) top = std::max(top, byte);
  if (top < 0x80) return {text.size(), 0x7F};
  const auto starts = [](Byte byte) { return static_cast<std::int8_t>(byte) >= -0x40; };
  constexpr std::size_t kRun = 240;
  for (; text.size() >= kRun; text = text.subspan(kRun)) {
    Byte in_run = 0;
    for (std::size_t i = 0; i < kRun; ++i) in_run += starts(text[i]);
    characters += in_run;
  }
  characters += static_cast<std::size_t>(std::ranges::count_if(text, starts));
  return {characters, top < 0xC4 ? 0xFFu : top < 0xF0 ? 0xFFFFu : 0x10FFFFu};
}

template <class Character>
void decode(Bytes text, std::span<Character> characters) noexcept {
  const Byte *at = text.data(), *const end = at + text.size();
  Character *out = characters.data(), *const last = out + characters.size();
  while (out < last && at < end) {
    if (*at < 0x80 && last - out >= 16 && end - at >= 16) {
      const auto bytes = load<std::array<Byte, 16>>(at);
      for (std::size_t i = 0; i < 16; ++i) out[i] = bytes[i];
      // The branch lets the next load start before this one has been looked at.
      if (const int plain = first_negative(load<Vector>(at)); plain < 16) {
        at += plain;
        out += plain;
      } else {
        at += 16;
        out += 16;
      }
      continue;
    }
    std::uint32_t code = *at;
    const std::ptrdiff_t left = end - at;
    if (code < 0xC0) {
      at += 1;
    } else if (code < 0xE0 && left >= 2) {
      code = (code & 0x1F) << 6 | (at[1] & 0x3F);
      at += 2;
    } else if (code < 0xF0 && left >= 3) {
      code = (code & 0x0F) << 12 | (at[1] & 0x3Fu) << 6 | (at[2] & 0x3F);
      at += 3;
    } else if (left >= 4) {
      code = (code & 7) << 18 | (at[1] & 0x3Fu) << 12 | (at[2] & 0x3Fu) << 6 | (at[3] & 0x3F);
      at += 4;
    }
    *out++ = static_cast<Character>(std::min(code, 0x10FFFFu));
  }
  std::fill(out, last, Character{'?'});
}

}  // namespace headrace::json
