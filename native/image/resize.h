// Resizes, turns, normalises and lays out an image in one pass.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "image/geometry.h"

namespace headrace::image {

// The integers span their whole range, and a float goes from 0 to 1.
enum class Sample { kUint8, kUint16, kFloat32 };

// `kAntialiased` is Pillow's BILINEAR, and like it rounds an integer image to its own levels. The
// others are the methods of `tf.image.resize`, which do neither. From `kBicubic` on they may leave
// the range of the samples, and so need a float target.
enum class Filter {
  kAntialiased,
  kBilinear,
  kNearest,
  kBicubic,
  kArea,
  kLanczos3,
  kLanczos5,
  kGaussian,
  kMitchellCubic
};

// The part `held` of an image with 1 to 4 channels.
struct Source {
  const void* data;
  Sample sample;
  int channels;
  Box held;
  // Whether the colours have been multiplied by the fourth channel, which is then undone.
  bool premultiplied = false;
};

struct Target {
  void* data;
  Sample sample;
  Size size;
  bool planar;
  // For floats: a value from 0 to 1 becomes `value * factor + offset`.
  std::array<double, 4> factor, offset;
};

// For each pixel along one axis of the output, `count` weights of consecutive pixels of the input.
struct Taps {
  std::size_t count = 0;
  std::vector<std::size_t> first;
  std::vector<float> weights;
};

// Keeps its buffers from one image to the next.
class Resizer {
 public:
  // `held` must cover `placement.from`. `baseline` forbids wider instructions, for comparing them.
  void run(const Source& source, const Placement& placement, Filter filter, const Target& target,
           bool baseline = false);

 private:
  void run_baseline(const Source&, const Placement&, bool rounds, const Target&);
  void run_avx2(const Source&, const Placement&, bool rounds, const Target&);

  Taps rows_, columns_;
  std::vector<float> tall_, resized_, factors_, offsets_;
};

}  // namespace headrace::image
