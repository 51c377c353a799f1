#include "rng.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

namespace headrace::rng {
namespace {

__extension__ using Wide = unsigned __int128;

// The constants of SplitMix64. Keys are hashes, so two keys' sequences do not meet in practice.
std::uint64_t at(std::uint64_t key, std::uint64_t index) noexcept {
  std::uint64_t bits = key + (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// Biased by at most bound / 2^64.
std::size_t below(std::uint64_t key, std::uint64_t index, std::size_t bound) noexcept {
  return static_cast<std::size_t>((Wide{at(key, index)} * bound) >> 64);
}

}  // namespace

void draw(std::uint64_t key, std::uint64_t first, std::span<std::uint64_t> out) noexcept {
  for (auto& bits : out) bits = at(key, first++);
}

void exchange(std::uint64_t key, std::uint64_t first, Ids held, Ids incoming) noexcept {
  for (auto& id : incoming) {
    const std::size_t slot = below(key, first++, held.size() + 1);
    if (slot < held.size()) std::swap(held[slot], id);
  }
}

void held_after(std::uint64_t key, std::uint64_t consumed, Ids held) noexcept {
  std::ranges::fill(held, -1);
  // Going backwards, the first input to pick a slot is the one that it still holds.
  std::size_t open = held.size();
  for (std::uint64_t input = consumed; open != 0 && input > held.size();) {
    const std::size_t slot = below(key, --input, held.size() + 1);
    if (slot < held.size() && held[slot] < 0) {
      held[slot] = static_cast<std::int64_t>(input);
      --open;
    }
  }
  for (std::size_t slot = 0; slot < held.size(); ++slot) {
    if (held[slot] < 0) held[slot] = static_cast<std::int64_t>(slot);
  }
}

void scramble(std::uint64_t key, Ids ids) noexcept {
  for (std::size_t left = ids.size(); left > 1; --left) {
    std::swap(ids[left - 1], ids[below(key, left, left)]);
  }
}

// A Feistel network over the next power of two, repeated until the result is in range.
void permute(std::uint64_t key, std::uint64_t size, Ids ids) noexcept {
  // With fewer bits than this, a network is far from uniform.
  const int bits = std::max(static_cast<int>(std::bit_width(size - 1)), 6);
  const int low_bits = bits / 2;
  const std::uint64_t low_mask = (std::uint64_t{1} << low_bits) - 1;
  const std::uint64_t high_mask = (std::uint64_t{1} << (bits - low_bits)) - 1;
  // One id's rounds each wait for the last, so many ids take each round together.
  constexpr std::size_t kLanes = 256;
  std::uint64_t low[kLanes], high[kLanes];
  std::size_t places[kLanes], open = 0;
  for (std::size_t next = 0; next < ids.size() || open != 0;) {
    for (; next < ids.size() && open < kLanes; ++next) {
      // The cycle of one that is out of range might never come back into it.
      if (static_cast<std::uint64_t>(ids[next]) < size) places[open++] = next;
    }
    for (std::size_t i = 0; i < open; ++i) {
      const auto value = static_cast<std::uint64_t>(ids[places[i]]);
      low[i] = value & low_mask;
      high[i] = value >> low_bits;
    }
    for (std::uint64_t round = 0; round < 8; round += 2) {
      for (std::size_t i = 0; i < open; ++i) high[i] ^= at(key, low[i] << 3 | round) & high_mask;
      for (std::size_t i = 0; i < open; ++i) {
        low[i] ^= at(key, high[i] << 3 | (round + 1)) & low_mask;
      }
    }
    std::size_t left = 0;
    for (std::size_t i = 0; i < open; ++i) {
      const std::uint64_t value = high[i] << low_bits | low[i];
      ids[places[i]] = static_cast<std::int64_t>(value);
      places[left] = places[i];
      left += value >= size;
    }
    open = left;
  }
}

}  // namespace headrace::rng
