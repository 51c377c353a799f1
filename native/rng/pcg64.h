// What NumPy's `PCG64([key, number])` starts from. NumPy promises that this never changes.
#pragma once

#include <array>
#include <cstdint>

namespace headrace::rng {

__extension__ using Wide = unsigned __int128;

using Pool = std::array<std::uint32_t, 4>;

struct Pcg64 {
  Wide state, increment;
};

// Each call hashes with the next power of the multiplier.
struct Hasher {
  std::uint32_t factor, multiplier;

  constexpr std::uint32_t operator()(std::uint32_t value) noexcept {
    value ^= factor;
    factor *= multiplier;
    value *= factor;
    return value ^ (value >> 16);
  }
};

// The `pool` of `SeedSequence([key, number])`.
inline Pool pool_of(std::uint64_t key, std::uint64_t number) noexcept {
  // A number takes only the 32-bit words that it needs, and zeros fill the rest.
  const Wide entropy = key | Wide{number} << (key >> 32 ? 64 : 32);
  Hasher hash{0x43b0d7e5, 0x931e8875};
  Pool pool;
  for (unsigned at = 0; at < 4; ++at) {
    pool[at] = hash(static_cast<std::uint32_t>(entropy >> 32 * at));
  }
  for (unsigned from = 0; from < 4; ++from) {
    for (unsigned to = 0; to < 4; ++to) {
      if (to == from) continue;
      const std::uint32_t mixed = 0xca01f9ddu * pool[to] - 0x4973f715u * hash(pool[from]);
      pool[to] = mixed ^ (mixed >> 16);
    }
  }
  return pool;
}

inline Pcg64 seeded(const Pool& pool) noexcept {
  Hasher hash{0x8b51f9dd, 0x58f38ded};
  std::array<Wide, 4> words;
  for (unsigned at = 0; at < 4; ++at) {
    const std::uint64_t low = hash(pool[2 * at % 4]), high = hash(pool[2 * at % 4 + 1]);
    words[at] = high << 32 | low;
  }
  constexpr Wide multiplier = Wide{0x2360ed051fc65da4} << 64 | 0x4385df649fccf645;
  const Wide start = words[0] << 64 | words[1], increment = (words[2] << 64 | words[3]) << 1 | 1;
  return {(increment + start) * multiplier + increment, increment};
}

}  // namespace headrace::rng
