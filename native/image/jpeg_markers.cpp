#include <cstring>

#include "image/jpeg.h"

namespace headrace::image {
namespace {

using std::size_t;

// Each scan takes a pass over the image, however few bytes it has. Encoders write about ten.
constexpr int kMostScans = 256;
constexpr std::uint8_t kTables = 0xC4, kEnd = 0xD9, kScan = 0xDA, kRestarts = 0xDD, kExif = 0xE1;

size_t number_at(Bytes bytes, size_t at, size_t size, bool big_endian = true) noexcept {
  size_t value = 0;
  for (size_t i = 0; i < size && at + size <= bytes.size(); ++i) {
    value = value << 8 | bytes[big_endian ? at + i : at + size - 1 - i];
  }
  return value;
}

// The offset of the next marker's second byte, other than a restart's, or the size if none is left.
size_t next_marker(Bytes file, size_t at) noexcept {
  while (at + 1 < file.size()) {
    const void* const found = std::memchr(&file[at], 0xFF, file.size() - at - 1);
    if (found == nullptr) break;
    at = static_cast<size_t>(static_cast<const std::uint8_t*>(found) - file.data()) + 1;
    if (file[at] > 1 && file[at] != 0xFF && (file[at] & 0xF8) != 0xD0) return at;
  }
  return file.size();
}

int orientation_in(Bytes tiff) noexcept {
  const auto number = [&](size_t at, size_t size) {
    return number_at(tiff, at, size, tiff[0] == 'M');
  };
  const size_t directory = number(4, 4), entries = number(directory, 2);
  for (size_t i = 0, at = directory + 2; i < entries && at < tiff.size(); ++i, at += 12) {
    if (number(at, 2) != 0x112) continue;
    const size_t value = number(at + 8, number(at + 2, 2) == 4 ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

bool is_frame(std::uint8_t marker) noexcept {
  return (marker & 0xF0) == 0xC0 && marker != kTables && marker != 0xC8 && marker != 0xCC;
}

const char* walk(Bytes file, JpegHeader& header, ScanReader& reader, bool verifies) {
  constexpr const char* kCut = "the JPEG is cut short or damaged";
  constexpr const char* kDamaged = "the JPEG is damaged: its segments are not in order";
  if (number_at(file, 0, 3) != 0xFFD8FF) return "this is not a JPEG";
  bool has_exif = false;
  int scans = 0;
  for (size_t at = next_marker(file, 2); at < file.size();) {
    const std::uint8_t marker = file[at];
    if (marker == kEnd) return scans == 0 ? kDamaged : nullptr;
    const size_t length = number_at(file, at + 1, 2), end = at + 1 + length;
    if (at + 3 > file.size() || end > file.size()) return kCut;
    if (marker < 0xC0 || marker == 0xD8 || length < 2) return kDamaged;
    const Bytes segment = file.subspan(at + 3, length - 2);
    const bool reads = verifies || scans == 0;
    at = next_marker(file, end);
    if (is_frame(marker)) {
      if (header.components != 0 || segment.size() < 9 || segment[5] == 0) return kDamaged;
      header.size = {static_cast<int>(number_at(segment, 1, 2)),
                     static_cast<int>(number_at(segment, 3, 2))};
      header.components = segment[5];
      const std::int64_t pixels = std::int64_t{header.size.height} * header.size.width;
      if (pixels == 0) return "the JPEG's header gives it no pixels";
      if (pixels > kMostPixels) return "the JPEG has too many pixels";
      reader.frame(marker, segment);
    } else if (marker == kScan) {
      if (header.components == 0) return kDamaged;
      if (++scans > kMostScans) return "the JPEG has more scans than the limit of 256";
      if (at == file.size()) return kCut;
      const bool started = reads && reader.start(segment, file.subspan(end, at - end));
      if (verifies && started && !reader.finish()) {
        return "the JPEG is damaged: its data does not fit the size of the image";
      }
    } else if (marker == kExif && !has_exif && segment.size() > 6 &&
               std::memcmp(segment.data(), "Exif\0", 6) == 0) {
      has_exif = true;
      header.orientation = orientation_in(segment.subspan(6));
    } else if (reads && marker == kTables) {
      reader.tables(segment);
    } else if (reads && marker == kRestarts) {
      reader.restart_interval(segment);
    }
  }
  return kCut;
}

}  // namespace

JpegHeader read_header(Bytes file, ScanReader& scans) {
  JpegHeader header;
  header.fault = walk(file, header, scans, false);
  return header;
}

JpegHeader verify(Bytes file) {
  JpegHeader header;
  ScanReader scans;
  header.fault = walk(file, header, scans, true);
  return header;
}

}  // namespace headrace::image
