#include "image/geometry.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace headrace::image {
namespace {

// SplitMix64.
class Draws {
 public:
  Draws(std::uint64_t key, std::uint64_t number) noexcept : state_(mix(key + mix(number))) {}

  double between(double low, double high) noexcept {
    state_ += 0x9E3779B97F4A7C15;
    return low + (high - low) * static_cast<double>(mix(state_) >> 11) * 0x1p-53;
  }

  int up_to(int most) noexcept { return static_cast<int>(between(0, most + 1.0)); }

 private:
  static std::uint64_t mix(std::uint64_t bits) noexcept {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

  std::uint64_t state_;
};

Box centred(Size within, double height, double width) noexcept {
  const auto side = [](double size, int most) {
    return static_cast<int>(std::clamp<double>(size, 1, most));
  };
  const Size size{side(height, within.height), side(width, within.width)};
  return {(within.height - size.height) / 2, (within.width - size.width) / 2, size.height,
          size.width};
}

// The rule of torchvision's RandomResizedCrop.
Box random_box(const Cropping& cropping, Size image, Draws& draws) noexcept {
  const auto [narrowest, widest] = cropping.ratio;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        draws.between(cropping.scale[0], cropping.scale[1]) * image.height * image.width;
    const double ratio = std::exp(draws.between(std::log(narrowest), std::log(widest)));
    const double height = std::rint(std::sqrt(area / ratio));
    const double width = std::rint(std::sqrt(area * ratio));
    if (height >= 1 && height <= image.height && width >= 1 && width <= image.width) {
      const Size size{static_cast<int>(height), static_cast<int>(width)};
      const int top = draws.up_to(image.height - size.height);
      return {top, draws.up_to(image.width - size.width), size.height, size.width};
    }
  }
  return centred(image, std::rint(image.width / narrowest), std::rint(image.height * widest));
}

// As `tf.image.resize_with_pad`, whose sizes come from float32.
Box padded(Size image, Size out) noexcept {
  const auto real = [](int size) { return static_cast<float>(size); };
  const float ratio =
      std::max(real(image.width) / real(out.width), real(image.height) / real(out.height));
  const auto fitted = [&](int size, int room) {
    const float exact = real(size) / ratio;
    const int length = std::clamp(static_cast<int>(exact), 1, room);
    return std::pair(std::clamp(static_cast<int>((real(room) - exact) / 2), 0, room - length),
                     length);
  };
  const auto [top, height] = fitted(image.height, out.height);
  const auto [left, width] = fitted(image.width, out.width);
  return {top, left, height, width};
}

}  // namespace

Placement place(const Cropping& cropping, std::uint64_t number, Size stored, int orientation,
                Size out) noexcept {
  const bool transposed = orientation >= 5;
  const Size shown = transposed ? Size{stored.width, stored.height} : stored;
  Draws draws(cropping.key, number);
  const bool flipped = draws.between(0, 1) < 0.5 && cropping.flip;

  Box from{0, 0, shown.height, shown.width}, to{0, 0, out.height, out.width};
  if (cropping.fit == Fit::kCenter) {
    from = centred(shown, 1.0 * shown.width * out.height / out.width,
                   1.0 * shown.height * out.width / out.height);
  } else if (cropping.fit == Fit::kRandomResized) {
    from = random_box(cropping, shown, draws);
  } else if (cropping.fit == Fit::kPad) {
    to = padded(shown, out);
  }

  if (transposed) from = {from.left, from.top, from.width, from.height};
  bool rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  bool columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  if (rows) from.top = stored.height - from.top - from.height;
  if (columns) from.left = stored.width - from.left - from.width;
  (transposed ? rows : columns) ^= flipped;
  return {from, to, rows, columns, transposed};
}

}  // namespace headrace::image
