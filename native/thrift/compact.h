// Thrift's compact protocol, with no schema. `Maker` turns what is read into values.
#pragma once

#include "common/bytes.h"

namespace headrace::thrift {

struct Fault {
  std::size_t at;
  const char* what;
  bool cut;  // More bytes might have mended it.
};

template <class Maker>
class Reader {
  using Value = typename Maker::Value;
  static constexpr int kMostDepth = 32;
  // A value takes one byte in the file, and a hundred in memory.
  static constexpr std::size_t kMostValues = 1 << 24;

 public:
  Reader(Bytes bytes, std::size_t at) : bytes_(bytes), at_(at) {}

  std::size_t at() const { return at_; }

  Value read_struct(int depth = 0) {
    Value fields = Maker::fields();
    std::int64_t id = 0;
    while (const unsigned head = byte()) {
      id = head >> 4 ? id + (head >> 4) : integer(16);
      const unsigned type = head & 15;
      Maker::set(fields, id, type == 1 || type == 2 ? Maker::flag(type == 1) : read(type, depth));
    }
    return fields;
  }

 protected:
  Value read(unsigned type, int depth) {
    if (++values_ > kMostValues) fail("it has too many values");
    if (depth > kMostDepth) fail("it is nested too deeply");
    switch (type) {
      case 1:
      case 2: return Maker::flag(byte() == 1);
      case 3: return Maker::integer(static_cast<std::int8_t>(byte()));
      case 4: return Maker::integer(integer(16));
      case 5: return Maker::integer(integer(32));
      case 6: return Maker::integer(integer(64));
      case 7: return Maker::real(load<double>(take(sizeof(double)).data()));
      case 8: return Maker::binary(take(varint()));
      case 9:
      case 10: return read_list(depth + 1);
      case 11: return read_map(depth + 1);
      case 12: return read_struct(depth + 1);
      default: fail("a value has no known type");
    }
  }

  Value read_list(int depth) {
    const unsigned head = byte();
    const std::size_t count = room(head >> 4 == 15 ? varint() : head >> 4);
    Value items = Maker::list();
    for (std::size_t i = 0; i < count; ++i) Maker::append(items, read(head & 15, depth));
    return items;
  }

  // As a list of keys and values in turn.
  Value read_map(int depth) {
    const std::size_t count = room(varint());
    const unsigned types = count ? byte() : 0;
    Value items = Maker::list();
    for (std::size_t i = 0; i < count; ++i) {
      Maker::append(items, read(types >> 4, depth));
      Maker::append(items, read(types & 15, depth));
    }
    return items;
  }

  std::int64_t integer(int bits) {
    const std::uint64_t zigzag = varint();
    if (bits < 64 && zigzag >> bits) fail("a number is too large for its type");
    return static_cast<std::int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1)));
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint64_t next = byte();
      if (shift == 63 && next > 1) break;
      value |= (next & 127) << shift;
      if (next < 128) return value;
    }
    fail("a number has over 64 bits");
  }

  std::uint8_t byte() { return take(1)[0]; }

  Bytes take(std::uint64_t count) {
    const Bytes taken = bytes_.subspan(at_, room(count));
    at_ += taken.size();
    return taken;
  }

  std::size_t room(std::uint64_t count) const {
    if (count > bytes_.size() - at_) throw Fault{at_, "it ends too soon", true};
    return static_cast<std::size_t>(count);
  }

  [[noreturn]] void fail(const char* what) const { throw Fault{at_, what, false}; }

 private:
  Bytes bytes_;
  std::size_t at_;
  std::size_t values_ = 0;
};

}  // namespace headrace::thrift
