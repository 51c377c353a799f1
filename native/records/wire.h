// The wire format of protocol buffers.
#pragma once

#include <algorithm>
#include <cstddef>

#include "common/bytes.h"

namespace headrace::records {

enum Wire : std::uint32_t { kVarint, kEight, kSized, kGroupStart, kGroupEnd, kFour };

constexpr std::uint32_t tag_of(std::uint32_t field, Wire wire) { return field << 3 | wire; }

inline constexpr std::size_t kMostVarintBytes = 10;

// Thrown where the bytes are no message.
struct Malformed {
  const std::uint8_t* at;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void malformed(const std::uint8_t* at) {
  throw Malformed{at};
}

// Reads a message's fields in turn. After `tag`, one of the other methods takes the value.
class Message {
 public:
  explicit Message(Bytes bytes) noexcept : at_(bytes.data()), end_(at_ + bytes.size()) {}

  bool more() const noexcept { return at_ != end_; }
  [[noreturn]] void refuse() const { malformed(at_); }

  Bytes rest() const noexcept { return {at_, end_}; }

  // Takes the next tag if it is this one, which fits in a byte.
  bool accept(std::uint32_t wanted) noexcept {
    if (!more() || *at_ != wanted) return false;
    ++at_;
    return true;
  }

  // Goes into the next field if it has this tag and is the last.
  [[gnu::always_inline]] bool enter(std::uint32_t wanted) {
    if (!accept(wanted)) return false;
    const std::uint64_t size = varint();
    return size == rest().size();
  }

  std::uint32_t tag() {
    const std::uint64_t value = varint();
    if (value < 8 || value > UINT32_MAX) refuse();
    return static_cast<std::uint32_t>(value);
  }

  [[gnu::always_inline]] std::uint64_t varint() {
    if (more() && *at_ < 128) [[likely]] return *at_++;
    if (end_ - at_ >= 2 && at_[1] < 128) {
      at_ += 2;
      return (at_[-2] & 127u) | std::uint64_t{at_[-1]} << 7;
    }
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && more(); shift += 7) {
      const std::uint64_t byte = *at_++;
      value |= (byte & 127) << shift;
      if (byte < 128) return value;
    }
    refuse();
  }

  Bytes take(std::uint64_t size) {
    if (size > static_cast<std::size_t>(end_ - at_)) refuse();
    at_ += size;
    return {at_ - size, at_};
  }

  Bytes sized() { return take(varint()); }

  void skip(std::uint32_t first) { at_ = behind(*this, first); }

 private:
  // Takes a copy, so that the caller's pointers stay in registers.
  [[gnu::noinline]] static const std::uint8_t* behind(Message rest, std::uint32_t first) {
    std::size_t groups = 0;
    for (std::uint32_t next = first;; next = rest.tag()) {
      switch (next & 7) {
        case kVarint: rest.varint(); break;
        case kEight: rest.take(8); break;
        case kSized: rest.sized(); break;
        case kFour: rest.take(4); break;
        case kGroupStart: ++groups; break;
        case kGroupEnd: if (groups-- == 0) rest.refuse(); break;
        default: rest.refuse();
      }
      if (groups == 0) return rest.at_;
    }
  }

  const std::uint8_t* at_;
  const std::uint8_t* end_;
};

struct PortableGather {
  // The low seven bits of each byte, side by side.
  static std::uint64_t low_sevens(std::uint64_t v) noexcept {
    v = (v & 0x007F007F007F007Fu) | (v & 0x7F007F007F007F00u) >> 1;
    v = (v & 0x00003FFF00003FFFu) | (v & 0x3FFF00003FFF0000u) >> 2;
    return (v & 0x000000000FFFFFFFu) | (v >> 32) << 28;
  }
};

// Calls `use` with each of the varints that fill `packed`, and does not branch on their sizes.
// The 7 bytes before `packed` must be readable: words are loaded so as to end within it.
template <class Gather, class Use>
[[gnu::always_inline]] inline void each_varint(Bytes packed, Use use) {
  const std::uint8_t* at = packed.data();
  const std::uint8_t* const end = at + packed.size();
  while (at != end) {
    const std::uint8_t* const base = at;
    const std::size_t size = std::min<std::size_t>(static_cast<std::size_t>(end - at), 64);
    std::uint64_t stops = 0;  // Bit i: byte i is the last of its varint.
    const auto stops_in = [](const std::uint8_t* word) {
      return (~load<std::uint64_t>(word) & 0x8080808080808080u) * 0x0002040810204081u >> 56;
    };
    std::size_t done = 0;
    for (; size - done > 8; done += 8) stops |= stops_in(base + done) << done;
    stops |= stops_in(base + size - 8) >> (8 - (size - done)) << done;
    if (stops == 0) malformed(at);

    for (; stops != 0; stops &= stops - 1) {
      const std::uint8_t* const next = base + std::countr_zero(stops) + 1;
      const std::ptrdiff_t bytes = next - at;
      if (bytes <= 8) [[likely]] {
        use(Gather::low_sevens(load<std::uint64_t>(next - 8) >> (64 - 8 * bytes)));
      } else {
        use(Message({at, next}).varint());
      }
      at = next;
    }
  }
}

// Returns the end of what it wrote, which is at most `kMostVarintBytes`.
inline std::uint8_t* put_varint(std::uint64_t value, std::uint8_t* out) noexcept {
  for (; value >= 128; value >>= 7) *out++ = static_cast<std::uint8_t>(value | 128);
  *out++ = static_cast<std::uint8_t>(value);
  return out;
}

}  // namespace headrace::records
