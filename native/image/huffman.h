// The Huffman codes of JPEG. See ITU-T T.81, annexes C and F.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "common/bytes.h"

namespace headrace::image {

// Bits from memory that has had its stuffing removed, and that may be read well past its end.
struct Bits {
  const std::uint8_t* next = nullptr;
  // The next `held` bits are at the top.
  std::uint64_t word = 0;
  unsigned held = 0;

  // Brings `held` to at least 56, without a branch.
  void refill() noexcept {
    word |= __builtin_bswap64(load<std::uint64_t>(next)) >> held;
    next += (63 - held) >> 3;
    held |= 56;
  }

  void drop(unsigned count) noexcept {
    word <<= count & 63;
    held -= count;
  }

  unsigned take(unsigned count) noexcept {
    refill();
    const auto bits = static_cast<unsigned>(word >> 48) >> (16 - count);
    drop(count);
    return bits;
  }

  // The first byte of which no bit has been taken.
  const std::uint8_t* unread() const noexcept { return next - held / 8; }
};

class HuffmanTable {
 public:
  static constexpr unsigned kFastBits = 11;
  // The steps that stand for the end of a block and for a bad code.
  static constexpr std::uint8_t kEnd = 128, kBad = 255;

  // One or two coefficients of a sequential scan. A step is the distance from the one before. The
  // first one's value is known, and the second's is in the last bits, under `mask`. A lone one is
  // the second, and the first is then a 0 in the same place. It has at most 28 bits.
  struct Pair {
    std::uint8_t length, first_step, steps;
    std::int16_t first;
    std::uint16_t mask;

    // Takes both, and gives the value of the second.
    int take(Bits& bits) const noexcept {
      const int second = value_of(static_cast<unsigned>(bits.word >> ((64 - length) & 63)), mask);
      bits.drop(length);
      return second;
    }
  };

  // `counts` has the number of codes of each length from 1 to 16.
  void set(Bytes counts, Bytes symbols, bool dc) noexcept {
    dc_ = dc;
    valid_ = false;
    std::copy(symbols.begin(), symbols.end(), symbols_.begin());
    codes_.fill({0, 0});
    unsigned code = 0, index = 0;
    for (unsigned length = 1; length <= 16; ++length, code *= 2) {
      bases_[length] = index - code;
      if (code + counts[length - 1] > 1u << length) return;
      for (const unsigned end = code + counts[length - 1]; code < end; ++code, ++index) {
        if (length > kFastBits) continue;
        const Code found{static_cast<std::uint8_t>(length), symbols_[index]};
        std::fill_n(&codes_[code << (kFastBits - length)], 1 << (kFastBits - length), found);
      }
      limits_[length] = code;
    }
    valid_ = true;
    if (!dc) set_pairs();
  }

  bool valid() const noexcept { return valid_; }

  // Takes one code. A bad one is -1.
  int symbol(Bits& bits) const noexcept {
    const Code code = next(bits);
    bits.drop(code.length);
    return code.length == 0 ? -1 : code.symbol;
  }

  Pair lone(Bits& bits) const noexcept { return lone(next(bits)); }

  // For AC. `first_step` is `kBad` where the next code is longer than `kFastBits`.
  const Pair& pair(const Bits& bits) const noexcept { return pairs_[bits.word >> (64 - kFastBits)]; }

 private:
  struct Code {
    std::uint8_t length, symbol;
  };

  static int value_of(unsigned bits, unsigned mask) noexcept {
    const unsigned raw = bits & mask;
    const unsigned negative = static_cast<unsigned>(static_cast<int>(2 * raw - mask) >> 31);
    return static_cast<int>(raw - (mask & negative));
  }

  Code next(Bits& bits) const noexcept {
    bits.refill();
    if (const Code code = codes_[bits.word >> (64 - kFastBits)]; code.length != 0) return code;
    for (std::uint8_t length = kFastBits + 1; length <= 16; ++length) {
      const auto code = static_cast<unsigned>(bits.word >> (64 - length));
      if (code < limits_[length]) return {length, symbols_[(bases_[length] + code) & 255]};
    }
    return {0, 0};
  }

  Pair lone(Code code) const noexcept {
    const unsigned zeros = code.symbol >> 4, size = code.symbol & 15;
    if (code.length == 0 || size > 12 || (dc_ && zeros != 0)) return {0, kBad, kBad, 0, 0};
    const auto step = static_cast<std::uint8_t>(size == 0 && zeros != 15 ? kEnd : zeros + 1);
    return {static_cast<std::uint8_t>(code.length + size), step, step, 0,
            static_cast<std::uint16_t>((1u << size) - 1)};
  }

  // Each turn fills the entries that start with the same codes.
  void set_pairs() noexcept {
    for (unsigned index = 0, known; index < pairs_.size(); index += 1u << (kFastBits - known)) {
      Pair pair = lone(codes_[index]);
      known = pair.length == 0 ? kFastBits : codes_[index].length;
      if (pair.length != 0 && pair.length < kFastBits && pair.steps != kEnd) {
        const Code code = codes_[index << pair.length & (codes_.size() - 1)];
        known = code.length == 0 ? kFastBits : pair.length + code.length;
        if (const Pair second = lone(code); second.length != 0 && known <= kFastBits) {
          const int first = value_of(index >> (kFastBits - pair.length), pair.mask);
          pair = {static_cast<std::uint8_t>(pair.length + second.length), pair.steps,
                  static_cast<std::uint8_t>(pair.steps + second.steps),
                  static_cast<std::int16_t>(first), second.mask};
        }
        known = std::min(known, kFastBits);
      }
      std::fill_n(&pairs_[index], 1 << (kFastBits - known), pair);
    }
  }

  std::array<Code, 1 << kFastBits> codes_;
  std::array<Pair, 1 << kFastBits> pairs_;
  std::array<unsigned, 17> limits_, bases_;
  std::array<std::uint8_t, 256> symbols_;
  bool dc_ = false, valid_ = false;
};

}  // namespace headrace::image
