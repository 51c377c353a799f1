// Byte strings of a page, as Arrow holds them: end to end, with the bounds of each.
#pragma once

#include "bytes.h"

namespace headrace::carbon {

// Room that an output needs past its last byte, since short strings are copied in one piece.
constexpr std::size_t kSlack = 32;

// Parts `page` into `nulls.size()` strings, each after a length of 2 or 4 bytes. The null marker
// becomes an empty string with its flag set. `out` has room for all but the lengths, and the slack.
Fault split(Bytes page, std::size_t length_bytes, std::int32_t* bounds, std::span<bool> nulls,
            std::uint8_t* out) noexcept;

bool is_ascii(Bytes text) noexcept;

// Gives the entries of a dictionary, in turn, the keys that `bitmap` has: `table[key]` becomes 1
// for a null, or else 2 more than the entry's place. False if there are more keys than entries.
bool number_entries(Bytes bitmap, std::span<const bool> nulls, std::int32_t* table) noexcept;

// Writes `table[key] - 2` for each key of 3 bytes. In the table, 0 is a key that has no entry.
Fault look_up(Bytes keys, std::span<const std::int32_t> table, std::int32_t* picks) noexcept;

// The bounds of the strings that `picks` names, where -1 is a null. Returns their total size, above
// which the bounds mean nothing if it passes 31 bits, or -1 if a pick is out of range.
std::int64_t measure(std::span<const std::int32_t> bounds, std::span<const std::int32_t> picks,
                     std::int32_t* out_bounds) noexcept;

// Copies those strings. False if they lie outside `text`, or do not leave `out` its slack.
bool gather(Bytes text, std::span<const std::int32_t> bounds, std::span<const std::int32_t> picks,
            std::span<std::uint8_t> out) noexcept;

}  // namespace headrace::carbon
