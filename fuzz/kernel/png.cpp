// Chunks and filters, beside the plainest reading of the PNG specification.
#include "png/png.h"

#include "input.h"

namespace {

using headrace::Bytes;
using namespace headrace::png;

std::uint32_t crc_by_bits(Bytes bytes) {
  std::uint32_t crc = ~0u;
  for (const std::uint8_t byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320u;
  }
  return ~crc;
}

// Mends the checksum of each whole chunk, and returns the data of those before the end.
Buffer seal(Buffer& file) {
  Buffer data;
  for (std::size_t at = 8; at + 12 <= file.size();) {
    std::size_t length = 0;
    for (std::size_t i = 0; i < 4; ++i) length = length << 8 | file[at + i];
    if (at + 12 + length > file.size()) break;
    const Bytes chunk = Bytes(file).subspan(at + 4, length + 4);
    const std::uint32_t crc = crc_by_bits(chunk);
    at += 12 + length;
    for (std::size_t i = 0; i < 4; ++i) file[at - 1 - i] = static_cast<std::uint8_t>(crc >> 8 * i);
    if (text_of(chunk).starts_with("IEND")) break;
    if (text_of(chunk).starts_with("IDAT")) data.insert(data.end(), chunk.begin() + 4, chunk.end());
  }
  return data;
}

void check_chunks(Buffer file) {
  Buffer out(file.size());
  join_data(file, out.data());
  const Buffer wanted = seal(file);
  const Joined joined = join_data(file, out.data());
  if (joined.fault) {
    CHECK(std::string_view(joined.fault).find("checksum") == std::string_view::npos);
  } else {
    CHECK(copy_of(Bytes(out).first(joined.size)) == wanted);
  }
}

int predicted(int filter, int left, int up, int corner) {
  const auto distance = [&](int neighbour) { return std::abs(left + up - corner - neighbour); };
  int nearest = left;
  if (distance(up) < distance(nearest)) nearest = up;
  if (distance(corner) < distance(nearest)) nearest = corner;
  const int all[] = {0, left, up, (left + up) / 2, nearest};
  return all[filter];
}

void check_filters(Bytes content, std::size_t pixel, bool wide, std::size_t width,
                   std::size_t filters) {
  const std::size_t height = content.size() / (width + 1);
  Buffer rows = copy_of(content.first(height * (width + 1))), out(height * width), wanted(out);
  bool known = true;
  for (std::size_t y = 0; y < height; ++y) {
    std::uint8_t& filter = rows[y * (width + 1)];
    filter = static_cast<std::uint8_t>(filter % filters);
    known = known && filter <= 4;
    for (std::size_t x = 0, at = y * width; known && x < width; ++x, ++at) {
      const int left = x >= pixel ? wanted[at - pixel] : 0, up = y > 0 ? wanted[at - width] : 0;
      const int corner = x >= pixel && y > 0 ? wanted[at - width - pixel] : 0;
      wanted[at] = static_cast<std::uint8_t>(rows[at + y + 1] + predicted(filter, left, up, corner));
    }
  }
  for (std::size_t i = 0; wide && i < wanted.size(); i += 2) {
    std::swap(wanted[i], wanted[i + 1]);
  }
  CHECK(unfilter(rows, width, pixel, wide, out.data()) == known);
  CHECK(!known || out == wanted);
}

}  // namespace

void fuzz(Input& input) {
  check_chunks(input.content);
  const bool wide = input.flag();
  const std::size_t pixel = (input.byte() % 4 + 1) * (wide ? 2 : 1);
  const std::size_t width = pixel * (input.byte() + 1);
  check_filters(input.content, pixel, wide, width, input.flag() ? 256 : 5);
}
