#include "text.h"

#include <bit>
#include <cstring>

namespace headrace::carbon {
namespace {

constexpr char kNullMark[] = "@NU#LL$!";
constexpr std::size_t kMarkBytes = sizeof kNullMark - 1;

void copy(const std::uint8_t* from, std::size_t size, std::size_t readable,
          std::uint8_t* to) noexcept {
  if (size <= kSlack && readable >= kSlack) {
    std::memcpy(to, from, kSlack);
  } else if (size) {
    std::memcpy(to, from, size);
  }
}

template <std::size_t LengthBytes>
Fault split_by(Bytes page, std::int32_t* bounds, std::span<bool> nulls,
               std::uint8_t* out) noexcept {
  const std::uint8_t* at = page.data();
  const std::uint8_t* const end = at + page.size();
  // With every length set aside first, one comparison guards both the input and the output.
  std::size_t left = page.size() - nulls.size() * LengthBytes, written = 0;
  *bounds++ = 0;
  for (bool& null : nulls) {
    const std::size_t size = big_endian<LengthBytes>(at);
    at += LengthBytes;
    if (size > left) return "a value runs past the end of the page";
    left -= size;
    std::uint64_t top = 0, mark;
    std::memcpy(&mark, kNullMark, kMarkBytes);
    const auto readable = static_cast<std::size_t>(end - at);
    if (readable >= kMarkBytes) std::memcpy(&top, at, kMarkBytes);
    const bool marked = (size == kMarkBytes) & (top == mark);
    copy(at, size, readable, out + written);
    at += size;
    written += marked ? 0 : size;
    null = marked;
    *bounds++ = static_cast<std::int32_t>(written);
  }
  return left ? "bytes are left over after the last value" : nullptr;
}

}  // namespace

Fault split(Bytes page, std::size_t length_bytes, std::int32_t* bounds, std::span<bool> nulls,
            std::uint8_t* out) noexcept {
  return (length_bytes == 2 ? split_by<2> : split_by<4>)(page, bounds, nulls, out);
}

bool is_ascii(Bytes text) noexcept {
  std::uint8_t all = 0;
  for (const std::uint8_t byte : text) all |= byte;
  return all < 0x80;
}

bool number_entries(Bytes bitmap, std::span<const bool> nulls, std::int32_t* table) noexcept {
  std::size_t entry = 0;
  for (const std::uint8_t byte : bitmap) {
    for (unsigned bits = byte; bits; bits &= bits - 1, ++entry) {
      if (entry == nulls.size()) return false;
      table[std::countr_zero(bits)] = nulls[entry] ? 1 : static_cast<std::int32_t>(entry + 2);
    }
    table += 8;
  }
  return true;
}

Fault look_up(Bytes keys, std::span<const std::int32_t> table, std::int32_t* picks) noexcept {
  for (std::size_t at = 0; at + 3 <= keys.size(); at += 3) {
    const std::uint32_t key = big_endian<3>(&keys[at]);
    if (key >= table.size() || table[key] <= 0) return "a key is not in the local dictionary";
    *picks++ = table[key] - 2;
  }
  return nullptr;
}

std::int64_t measure(std::span<const std::int32_t> bounds, std::span<const std::int32_t> picks,
                     std::int32_t* out_bounds) noexcept {
  std::int64_t total = 0;
  *out_bounds++ = 0;
  for (const std::int32_t pick : picks) {
    // A null runs from the first bound to the first bound.
    const std::size_t next = static_cast<std::uint32_t>(pick) + 1u;
    if (next >= bounds.size()) return -1;
    total += std::int64_t{bounds[next]} - bounds[next - (next > 0)];
    *out_bounds++ = static_cast<std::int32_t>(total);
  }
  return total;
}

bool gather(Bytes text, std::span<const std::int32_t> bounds, std::span<const std::int32_t> picks,
            std::span<std::uint8_t> out) noexcept {
  std::size_t written = 0;
  for (const std::int32_t pick : picks) {
    const std::size_t next = static_cast<std::uint32_t>(pick) + 1u;
    if (next >= bounds.size()) return false;
    const std::size_t start = static_cast<std::uint32_t>(bounds[next - (next > 0)]);
    const std::size_t end = static_cast<std::uint32_t>(bounds[next]);
    if (start > end || end > text.size() || written + end - start + kSlack > out.size()) {
      return false;
    }
    copy(text.data() + start, end - start, text.size() - start, out.data() + written);
    written += end - start;
  }
  return true;
}

}  // namespace headrace::carbon
