// The offsets of records, in groups of one cache line. A lookup touches and checks only its own.
// A group has its first offset (8 bytes), the lengths of its records (52) and a checksum (4).
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <variant>

namespace headrace::offsets {

inline constexpr std::size_t kGroupBytes = 64;
inline constexpr std::size_t kLengthsAt = 8;
inline constexpr std::size_t kChecksumAt = 60;

// Writes the checksum of each group, which also covers `key` and the group's place.
void seal(std::span<std::uint8_t> groups, std::uint64_t key) noexcept;

// A descriptor, where the groups start in its file, and their number. It takes a read for each
// lookup, since a mapping would end the process if the file were cut.
using Stored = std::tuple<int, std::size_t, std::size_t>;
using Groups = std::variant<std::span<const std::uint8_t>, Stored>;

// Finds where each of `numbers` starts and ends. `width` is the bytes of a length: 1, 2, 4 or 8.
// Returns false if a group is damaged or missing.
bool locate(Groups groups, std::size_t width, std::uint64_t key,
            std::span<const std::int64_t> numbers, std::span<std::int64_t> starts,
            std::span<std::int64_t> ends);

}  // namespace headrace::offsets
