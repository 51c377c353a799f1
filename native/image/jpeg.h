// JPEG files: their structure, a check of their coded data, and decoding a part of one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/bytes.h"
#include "image/jpeg_scans.h"
#include "image/resize.h"

namespace headrace::image {

inline constexpr std::int64_t kMostPixels = std::int64_t{1} << 28;

struct JpegHeader {
  Size size{0, 0};
  int components = 0;
  int orientation = 1;
  // Null if the file is sound, as far as it was examined.
  const char* fault = nullptr;
};

// Follows the markers to the end of the image, so it finds a cut. It starts `scans` at the first.
JpegHeader read_header(Bytes file, ScanReader& scans);

// Also reads every scan, for a file that Pillow is to decode, which reports no damage there.
JpegHeader verify(Bytes file);

// The library that `decode` uses, or "" if it was built without one and always fails.
std::string jpeg_library();

// At least the part `wanted`, in `pixels`, with 1, 3 or 4 channels. Nothing if the file is CMYK,
// or if there is any doubt about any part of it. `scans` is as `read_header` left it.
// The library could also shrink the image, but line art then differs from Pillow's by 3 to 9 in 255.
std::optional<Source> decode(Bytes file, ScanReader& scans, int channels, Box wanted,
                             std::vector<std::uint8_t>& pixels);

}  // namespace headrace::image
