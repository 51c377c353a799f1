// Which part of an image is taken, and where it goes.
#pragma once

#include <array>
#include <cstdint>

namespace headrace::image {

struct Size {
  int height, width;
};

struct Box {
  int top, left, height, width;
};

// How an image gets the shape of the output.
enum class Fit { kStretch, kCenter, kRandomResized, kPad };

struct Cropping {
  Fit fit;
  std::array<double, 2> scale, ratio;
  bool flip;
  std::uint64_t key;
};

// `from` is in the stored image. The reversals come first, then the transposition, and the result
// fills `to` in the output.
struct Placement {
  Box from, to;
  bool reverse_rows, reverse_columns, transposed;
};

// `orientation` is EXIF's, from 1 to 8. The draws depend only on the key and `number`, and resumed
// runs rely on them, so they must never change.
Placement place(const Cropping& cropping, std::uint64_t number, Size stored, int orientation,
                Size out) noexcept;

}  // namespace headrace::image
