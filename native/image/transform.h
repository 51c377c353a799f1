// From a JPEG file or decoded pixels to their place in a batch.
#pragma once

#include "image/jpeg.h"

namespace headrace::image {

class Transformer {
 public:
  Transformer(const Cropping& cropping, Filter filter) : cropping_(cropping), filter_(filter) {}

  // `source` holds the whole image.
  void from_pixels(const Source& source, int orientation, std::uint64_t number,
                   const Target& target) {
    const Size size{source.held.height, source.held.width};
    resizer_.run(source, place(cropping_, number, size, orientation, target.size), filter_, target);
  }

  // False if the file is not a sound JPEG of a common kind.
  bool from_jpeg(Bytes file, int channels, std::uint64_t number, const Target& target) {
    ScanReader scans;
    const JpegHeader header = read_header(file, scans);
    if (header.fault || (header.components != 1 && header.components != 3)) return false;
    const Placement placement =
        place(cropping_, number, header.size, header.orientation, target.size);
    const int decoded = channels == 1 ? header.components : channels;
    auto source = decode(file, scans, decoded, placement.from, pixels_);
    if (!source) return false;
    if (decoded != channels) make_grey(*source);
    resizer_.run(*source, placement, filter_, target);
    return true;
  }

 private:
  // As Pillow does. The file's own luma differs where a colour is out of range.
  void make_grey(Source& source) noexcept {
    const auto count = static_cast<std::size_t>(source.held.height * source.held.width);
    std::uint8_t* const pixels = pixels_.data();
    for (std::size_t i = 0; i < count; ++i) {
      const std::uint8_t* const rgb = pixels + 3 * i;
      pixels[i] =
          static_cast<std::uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
    }
    source.channels = 1;
  }

  Cropping cropping_;
  Filter filter_;
  Resizer resizer_;
  std::vector<std::uint8_t> pixels_;
};

}  // namespace headrace::image
