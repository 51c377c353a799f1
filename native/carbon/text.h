// Byte strings of a page, as Arrow holds them: end to end, with the bounds of each.
#pragma once

#include <cstring>

#include "bytes.h"

namespace headrace::carbon {

// Room that an output needs past its last byte, since short strings are copied in one piece.
constexpr std::size_t kSlack = 32;
constexpr char kNullMark[] = "@NU#LL$!";
constexpr std::size_t kMarkBytes = sizeof kNullMark - 1;

inline void copy_string(const std::uint8_t* from, std::size_t size, std::size_t readable,
                        std::uint8_t* to) noexcept {
  if (size <= kSlack && readable >= kSlack) {
    std::memcpy(to, from, kSlack);
  } else if (size) {
    std::memcpy(to, from, size);
  }
}

template <std::size_t LengthBytes>
void split_by(Bytes page, std::int32_t* bounds, std::span<bool> nulls, std::uint8_t* out) {
  const std::uint8_t* at = page.data();
  const std::uint8_t* const end = at + page.size();
  // With every length set aside first, one comparison guards both the input and the output.
  std::size_t left = page.size() - nulls.size() * LengthBytes, written = 0;
  *bounds++ = 0;
  for (bool& null : nulls) {
    const std::size_t size = big_endian<LengthBytes>(at);
    at += LengthBytes;
    if (size > left) throw PageError("a value runs past the end of the page");
    left -= size;
    std::uint64_t top = 0, mark;
    std::memcpy(&mark, kNullMark, kMarkBytes);
    const auto readable = static_cast<std::size_t>(end - at);
    if (readable >= kMarkBytes) std::memcpy(&top, at, kMarkBytes);
    const bool marked = (size == kMarkBytes) & (top == mark);
    copy_string(at, size, readable, out + written);
    at += size;
    written += marked ? 0 : size;
    null = marked;
    *bounds++ = static_cast<std::int32_t>(written);
  }
  if (left) throw PageError("bytes are left over after the last value");
}

// Parts `page` into `nulls.size()` strings, each after a length of 2 or 4 bytes. The null marker
// becomes an empty string with its flag set. `out` has room for all but the lengths, and the slack.
inline void split(Bytes page, std::size_t length_bytes, std::span<std::int32_t> bounds,
                  std::span<bool> nulls, std::span<std::uint8_t> out) {
  require((length_bytes == 2 || length_bytes == 4) && page.size() <= INT32_MAX);
  const std::size_t lengths = nulls.size() * length_bytes;
  require(bounds.size() == nulls.size() + 1 && lengths <= page.size());
  require(out.size() >= page.size() - lengths + kSlack);
  (length_bytes == 2 ? split_by<2> : split_by<4>)(page, bounds.data(), nulls, out.data());
}

inline bool is_ascii(Bytes text) {
  std::uint8_t all = 0;
#pragma GCC unroll 4  // So short a loop runs at half the speed if it is badly aligned.
  for (const std::uint8_t byte : text) all |= byte;
  return all < 0x80;
}

// Writes `table[key] - 2` for each key of 3 bytes. In the table, 0 is a key that has no entry.
inline void look_up(Bytes keys, Indexes table, std::span<std::int32_t> picks) {
  require(keys.size() == 3 * picks.size());
  for (std::size_t i = 0; i < picks.size(); ++i) {
    const std::uint32_t key = big_endian<3>(&keys[3 * i]);
    const bool known = key < table.size() && table[key] > 0;
    if (!known) throw PageError("a key is not in the local dictionary");
    picks[i] = table[key] - 2;
  }
}

// The bounds of the strings that `picks` names, where -1 is a null. Returns their total size. If
// that passes 31 bits, the bounds mean nothing.
inline std::int64_t measure(Indexes bounds, Indexes picks, std::span<std::int32_t> out_bounds) {
  require(out_bounds.size() == picks.size() + 1);
  std::int64_t total = out_bounds[0] = 0;
  for (std::size_t i = 0; i < picks.size(); ++i) {
    // A null runs from the first bound to the first bound.
    const std::size_t next = static_cast<std::uint32_t>(picks[i]) + 1u;
    require(next < bounds.size());
    total += std::int64_t{bounds[next]} - bounds[next - (next > 0)];
    out_bounds[i + 1] = static_cast<std::int32_t>(total);
  }
  require(total >= 0);
  return total;
}

// Copies those strings, which must leave `out` its slack.
inline void gather(Bytes text, Indexes bounds, Indexes picks, std::span<std::uint8_t> out) {
  std::size_t written = 0;
  for (const std::int32_t pick : picks) {
    const std::size_t next = static_cast<std::uint32_t>(pick) + 1u;
    require(next < bounds.size());
    const std::size_t start = static_cast<std::uint32_t>(bounds[next - (next > 0)]);
    const std::size_t end = static_cast<std::uint32_t>(bounds[next]);
    require(start <= end && end <= text.size() && written + end - start + kSlack <= out.size());
    copy_string(text.data() + start, end - start, text.size() - start, out.data() + written);
    written += end - start;
  }
}

}  // namespace headrace::carbon
