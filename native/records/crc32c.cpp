#include "records/crc32c.h"

#include <array>
#include <cstddef>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define HEADRACE_CRC [[gnu::target("sse4.2")]]
#elif defined(__aarch64__) && defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define HEADRACE_CRC
#elif defined(__aarch64__) && defined(__linux__) && !defined(__clang__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define HEADRACE_CRC [[gnu::target("+crc")]]
#endif

namespace headrace::records {
namespace {

// A state is a polynomial over GF(2), whose highest bit stands for 1 and whose lowest for x^31.
constexpr std::uint32_t times_x(std::uint32_t state) {
  return (state >> 1) ^ (state & 1 ? 0x82F63B78u : 0u);
}

// What `Zeros` zero bytes make of each of a state's four bytes. The whole is the sum of its parts.
template <std::size_t Zeros>
constexpr auto kShifted = [] {
  std::array<std::array<std::uint32_t, 256>, 4> table{};
  std::uint32_t power = 0x80000000u;
  for (std::size_t bit = 0; bit < 8 * Zeros; ++bit) power = times_x(power);
  for (std::size_t bit = 32; bit-- > 0; power = times_x(power)) {
    for (std::size_t byte = 0; byte < 256; ++byte) {
      if ((byte >> (bit % 8)) & 1) table[bit / 8][byte] ^= power;
    }
  }
  return table;
}();

template <std::size_t Zeros>
std::uint32_t shifted(std::uint64_t state) noexcept {
  const auto& table = kShifted<Zeros>;
  return table[0][state & 255] ^ table[1][(state >> 8) & 255] ^ table[2][(state >> 16) & 255] ^
         table[3][(state >> 24) & 255];
}

#ifdef HEADRACE_CRC

#if defined(__x86_64__)
HEADRACE_CRC inline std::uint64_t add_word(std::uint64_t state, std::uint64_t word) noexcept {
  return _mm_crc32_u64(state, word);
}
bool has_instruction() noexcept { return __builtin_cpu_supports("sse4.2"); }
#else
HEADRACE_CRC inline std::uint64_t add_word(std::uint64_t state, std::uint64_t word) noexcept {
  return __crc32cd(static_cast<std::uint32_t>(state), word);
}
bool has_instruction() noexcept {
#ifdef __ARM_FEATURE_CRC32
  return true;
#else
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#endif
}
#endif

HEADRACE_CRC std::uint32_t instruction_crc32c(Bytes data) noexcept {
  const std::uint8_t* at = data.data();
  std::size_t left = data.size();
  if (left < 8) return portable_crc32c(data);
  // The odd bytes come first, behind zeros that fill a word: a loop over them would be
  // mispredicted for every record. kStart[n] is the state that 8 - n zeros turn into all ones.
  static constexpr auto kStart = [] {
    std::array<std::uint32_t, 9> states{};
    std::uint32_t state = ~0u;
    for (std::size_t count = 8; count > 0; --count) {
      states[count] = state;
      for (int bit = 0; bit < 8; ++bit) state = (state << 1) ^ (state >> 31 ? 0x05EC76F1u : 0u);
    }
    return states;
  }();
  const std::size_t odd = (left - 1) % 8 + 1;
  std::uint64_t state = add_word(kStart[odd], load<std::uint64_t>(at) << (64 - 8 * odd));
  at += odd;
  left -= odd;

  // The instruction takes three cycles, and another can start in each.
  constexpr std::size_t kLane = 256;
  for (; left >= 3 * kLane; at += 3 * kLane, left -= 3 * kLane) {
    std::uint64_t first = 0, second = 0, third = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kLane; i += 8) {
      first = add_word(first, load<std::uint64_t>(at + i));
      second = add_word(second, load<std::uint64_t>(at + kLane + i));
      third = add_word(third, load<std::uint64_t>(at + 2 * kLane + i));
    }
    state = shifted<kLane>(shifted<kLane>(shifted<kLane>(state) ^ first) ^ second) ^ third;
  }
  for (; left >= 64; at += 64, left -= 64) {
    for (std::size_t i = 0; i < 64; i += 8) state = add_word(state, load<std::uint64_t>(at + i));
  }
  for (; left != 0; at += 8, left -= 8) state = add_word(state, load<std::uint64_t>(at));
  return ~static_cast<std::uint32_t>(state);
}

#endif

}  // namespace

std::uint32_t portable_crc32c(Bytes data) noexcept {
  std::uint32_t state = ~0u;
  for (; data.size() >= 8; data = data.subspan(8)) {
    const std::uint64_t word = load<std::uint64_t>(data.data()) ^ state;
    state = shifted<8>(word) ^ shifted<4>(word >> 32);
  }
  for (const std::uint8_t byte : data) state = (state >> 8) ^ kShifted<1>[0][(state ^ byte) & 255];
  return ~state;
}

Checksum fastest_crc32c() noexcept {
#ifdef HEADRACE_CRC
  if (has_instruction()) return instruction_crc32c;
#endif
  return portable_crc32c;
}

}  // namespace headrace::records
