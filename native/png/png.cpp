#include "png.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

namespace headrace::png {
namespace {

using std::size_t;
using std::uint32_t;
using std::uint8_t;

constexpr auto kCrc = [] {
  std::array<std::array<uint32_t, 256>, 16> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320u : 0);
    table[0][byte] = crc;
  }
  for (size_t k = 1; k < 16; ++k)
    for (size_t byte = 0; byte < 256; ++byte)
      table[k][byte] = (table[k - 1][byte] >> 8) ^ table[0][table[k - 1][byte] & 255];
  return table;
}();

uint32_t crc32(const uint8_t* data, size_t size) noexcept {
  uint32_t crc = ~0u;
  for (; size >= 16; data += 16, size -= 16) {
    uint32_t next = 0;
    for (size_t i = 4; i < 16; ++i) next ^= kCrc[15 - i][data[i]];
    for (size_t i = 0; i < 4; ++i) next ^= kCrc[15 - i][data[i] ^ ((crc >> 8 * i) & 255)];
    crc = next;
  }
  for (; size; ++data, --size) crc = (crc >> 8) ^ kCrc[0][(crc ^ *data) & 255];
  return ~crc;
}

uint32_t big_endian(const uint8_t* at) noexcept {
  return uint32_t{at[0]} << 24 | uint32_t{at[1]} << 16 | uint32_t{at[2]} << 8 | at[3];
}

// The neighbour nearest to left + up - corner, written so that it needs no branch.
int paeth(int left, int up, int corner) noexcept {
  const int bound = 3 * corner - left - up;
  const int low = std::min(left, up), high = std::max(left, up);
  const int unless_high = high <= bound ? low : corner;
  return bound <= low ? high : unless_high;
}

// `above` is null for the first row. The neighbours to the left stay in registers.
template <size_t kPixel, class Predict>
void undo(const uint8_t* in, const uint8_t* above, size_t size, uint8_t* out,
          Predict predict) noexcept {
  int left[kPixel] = {}, corner[kPixel] = {};
  for (size_t at = 0; at < size; at += kPixel) {
    for (size_t i = 0; i < kPixel; ++i) {
      const int up = above ? above[at + i] : 0;
      left[i] = (in[at + i] + predict(left[i], up, corner[i])) & 255;
      corner[i] = up;
      out[at + i] = static_cast<uint8_t>(left[i]);
    }
  }
}

template <size_t kPixel>
bool unfilter_rows(Bytes rows, size_t size, uint8_t* out) noexcept {
  const uint8_t* above = nullptr;
  for (size_t at = 0; at < rows.size(); at += size + 1, above = out, out += size) {
    const uint8_t* in = rows.data() + at + 1;
    const uint8_t filter = rows[at];
    if (filter == 0 || (filter == 2 && !above)) {
      std::memcpy(out, in, size);
    } else if (filter == 1) {
      undo<kPixel>(in, nullptr, size, out, [](int left, int, int) { return left; });
    } else if (filter == 2) {
      for (size_t i = 0; i < size; ++i) out[i] = static_cast<uint8_t>(in[i] + above[i]);
    } else if (filter == 3) {
      undo<kPixel>(in, above, size, out, [](int left, int up, int) { return (left + up) >> 1; });
    } else if (filter == 4) {
      undo<kPixel>(in, above, size, out, [](int a, int b, int c) { return paeth(a, b, c); });
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

Joined join_data(Bytes file, uint8_t* out) noexcept {
  constexpr size_t kSignature = 8, kFrame = 12;
  size_t size = 0;
  for (size_t at = kSignature;;) {
    if (file.size() < at + kFrame) return {0, "the PNG is cut short"};
    const uint8_t* name = file.data() + at + 4;
    const size_t length = big_endian(name - 4);
    if (length > file.size() - at - kFrame) return {0, "the PNG is cut short"};
    const auto is = [name](const char* text) { return std::memcmp(name, text, 4) == 0; };
    if (crc32(name, length + 4) != big_endian(name + 4 + length))
      return {0, "the PNG is damaged: a checksum is wrong"};
    if (is("IEND")) return {size, nullptr};
    if (is("IDAT")) {
      std::memcpy(out + size, name + 4, length);
      size += length;
    } else if (!(name[0] & 0x20) && !is("PLTE") && at != kSignature) {
      return {0, "the PNG has an unknown chunk that is needed to read it"};
    }
    at += kFrame + length;
  }
}

bool unfilter(Bytes rows, size_t row_bytes, size_t pixel_bytes, bool wide, uint8_t* out) noexcept {
  const auto run = pixel_bytes == 1   ? unfilter_rows<1>
                   : pixel_bytes == 2 ? unfilter_rows<2>
                   : pixel_bytes == 3 ? unfilter_rows<3>
                   : pixel_bytes == 4 ? unfilter_rows<4>
                   : pixel_bytes == 6 ? unfilter_rows<6>
                                      : unfilter_rows<8>;
  if (!run(rows, row_bytes, out)) return false;
  if (wide) {
    const size_t size = rows.size() / (row_bytes + 1) * row_bytes;
    for (size_t i = 0; i < size; i += 2) std::swap(out[i], out[i + 1]);
  }
  return true;
}

}  // namespace headrace::png
