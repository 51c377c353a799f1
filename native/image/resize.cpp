#include "image/resize.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <type_traits>

namespace headrace::image {
namespace {

using std::size_t;

// One pixel. The compiler makes SSE2 or NEON of it.
using Pixel = float __attribute__((vector_size(16)));
// Rows that are filtered together, so that they share each weight and hide each other's latency.
constexpr size_t kRows = 4;

size_t to_size(int value) noexcept { return static_cast<size_t>(value); }

// How far from its centre a filter reaches, where an output pixel covers `step` of the input.
double reach(Filter filter, double step) noexcept {
  switch (filter) {
    case Filter::kAntialiased: return std::max(step, 1.0);
    case Filter::kBilinear: return 1;
    case Filter::kNearest: return 0.5;
    case Filter::kArea: return (step + 1) / 2;
    case Filter::kLanczos3: return 3;
    case Filter::kLanczos5: return 5;
    case Filter::kGaussian: return 1.5;
    default: return 2;
  }
}

double weight(Filter filter, double x, double radius, double step) noexcept {
  const auto sinc = [](double t) {
    return t < 1e-9 ? 1 : std::sin(t * std::numbers::pi) / (t * std::numbers::pi);
  };
  switch (filter) {
    case Filter::kAntialiased:
    case Filter::kBilinear: return radius - x;
    case Filter::kNearest: return 1;
    case Filter::kArea: return std::min({radius - x, step, 1.0});
    case Filter::kLanczos3:
    case Filter::kLanczos5: return sinc(x) * sinc(x / radius);
    case Filter::kGaussian: return x < radius ? std::exp(-2 * x * x) : 0;
    case Filter::kBicubic:
      return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
    default: return x < 1 ? (21 * x - 36) * x * x + 16 : ((36 - 7 * x) * x - 60) * x + 32;
  }
}

// Takes `length` pixels from `start` to `size`. Pixels outside that range get no weight, as if the
// image had been cropped first.
void make_taps(Taps& taps, Filter filter, int start, int length, int size, bool reversed) {
  const double step = 1.0 * length / size, radius = reach(filter, step);
  const int count = std::min(static_cast<int>(std::ceil(2 * radius)), length);
  taps.count = to_size(count);
  taps.first.resize(to_size(size));
  taps.weights.assign(to_size(size) * taps.count, 0);
  for (int i = 0; i < size; ++i) {
    double centre = (i + 0.5) * step;
    if (filter == Filter::kNearest) {  // TensorFlow breaks ties as float32 does.
      const float offset = (static_cast<float>(i) + 0.5f) * static_cast<float>(step);
      centre = std::min<double>(std::floor(offset), length - 1) + 0.5;
    }
    const int nearest = static_cast<int>(std::floor(centre - radius + 0.5));
    const int first = std::clamp(nearest, 0, length - count);
    const size_t slot = to_size(reversed ? size - 1 - i : i);
    float* const weights = &taps.weights[slot * taps.count];
    double sum = 0;
    for (int k = 0; k < count; ++k) {
      const double distance = std::abs(first + k + 0.5 - centre);
      if (distance < radius) weights[k] = static_cast<float>(weight(filter, distance, radius, step));
      sum += weights[k];
    }
    for (int k = 0; k < count; ++k) weights[k] = static_cast<float>(weights[k] / sum);
    taps.first[slot] = to_size(start + first);
  }
}

template <class Use>
auto with_type(Sample sample, Use use) {
  if (sample == Sample::kUint8) return use(std::uint8_t{});
  if (sample == Sample::kUint16) return use(std::uint16_t{});
  return use(float{});
}

double white(Sample sample) noexcept {
  return sample == Sample::kUint8 ? 255 : sample == Sample::kUint16 ? 65535 : 1;
}

template <size_t kTaps, bool kAdds, class T>
void add_rows(const T* __restrict in, size_t stride, const float* __restrict weights, size_t size,
              float* __restrict out) noexcept {
  for (size_t i = 0; i < size; ++i) {
    float sum = weights[0] * static_cast<float>(in[i]);
    for (size_t k = 1; k < kTaps; ++k) sum += weights[k] * static_cast<float>(in[k * stride + i]);
    out[i] = kAdds ? out[i] + sum : sum;
  }
}

template <class T>
void filter_down(const T* in, size_t stride, const float* weights, size_t count, size_t size,
                 float* out) noexcept {
  size_t done = count == 1 ? 1 : 2 + count % 2;
  if (done == 1) add_rows<1, false>(in, stride, weights, size, out);
  if (done == 2) add_rows<2, false>(in, stride, weights, size, out);
  if (done == 3) add_rows<3, false>(in, stride, weights, size, out);
  for (; done < count; done += 2) {
    add_rows<2, true>(in + done * stride, stride, weights + done, size, out);
  }
}

// Reads and writes four floats for each pixel, so the rows need room for three more.
void filter_across(const float* in, size_t in_stride, const Taps& taps, size_t channels, float* out,
                   size_t out_stride) noexcept {
  const float* weights = taps.weights.data();
  const size_t count = taps.count;
  for (const size_t first : taps.first) {
    Pixel sums[kRows] = {};
    const float* at = in + first * channels;
    for (size_t k = 0; k < count; ++k, at += channels, ++weights) {
      for (size_t row = 0; row < kRows; ++row) {
        Pixel pixel;
        std::memcpy(&pixel, at + row * in_stride, sizeof pixel);
        sums[row] += pixel * *weights;
      }
    }
    for (size_t row = 0; row < kRows; ++row) {
      const Pixel sum = sums[row];
      std::memcpy(out + row * out_stride, &sum, sizeof sum);
    }
    out += channels;
  }
}

void unpremultiply(float* pixels, size_t size) noexcept {
  for (size_t i = 0; i < size; i += 4) {
    const float alpha = pixels[i + 3];
    for (size_t c = 0; c < 3; ++c) pixels[i + c] = alpha > 1e-6f ? pixels[i + c] / alpha : 0;
  }
}

template <class T>
T converted(float value, float factor, float offset) noexcept {
  value = value * factor + offset;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<int>(value));
  } else {
    return value;
  }
}

// `across` and `plane` are the strides of a pixel and a channel. The first two loops are vectorised.
template <class T>
void store(const float* __restrict row, size_t width, size_t channels,
           const float* __restrict factors, const float* __restrict offsets, T* __restrict out,
           size_t across, size_t plane) noexcept {
  if (across == channels && (plane == 1 || channels == 1)) {
    for (size_t i = 0; i < width * channels; ++i) {
      out[i] = converted<T>(row[i], factors[i], offsets[i]);
    }
    return;
  }
  for (size_t c = 0; c < channels; ++c, ++row, out += plane) {
    const float factor = factors[c], offset = offsets[c];
    if (across == 1 && channels == 3) {
      for (size_t x = 0; x < width; ++x) out[x] = converted<T>(row[3 * x], factor, offset);
    } else {
      for (size_t x = 0; x < width; ++x) {
        out[x * across] = converted<T>(row[x * channels], factor, offset);
      }
    }
  }
}

}  // namespace

void Resizer::run(const Source& source, const Placement& placement, Filter filter,
                  const Target& target, [[maybe_unused]] bool baseline) {
  const auto& [from, to, reverse_rows, reverse_columns, transposed] = placement;
  const int height = transposed ? to.width : to.height, width = transposed ? to.height : to.width;
  make_taps(rows_, filter, from.top - source.held.top, from.height, height, reverse_rows);
  make_taps(columns_, filter, from.left - source.held.left, from.width, width, reverse_columns);

  const size_t channels = to_size(source.channels);
  const bool floats = target.sample == Sample::kFloat32;
  factors_.resize(to_size(width) * channels);
  offsets_.resize(factors_.size());
  for (size_t c = 0; c < channels; ++c) {
    const double factor = (floats ? target.factor[c] : white(target.sample)) / white(source.sample);
    for (size_t i = c; i < factors_.size(); i += channels) {
      factors_[i] = static_cast<float>(factor);
      offsets_[i] = floats ? static_cast<float>(target.offset[c]) : 0.5f;
    }
  }
  if (to.height != target.size.height || to.width != target.size.width) {
    const size_t bytes = with_type(target.sample, [](auto sample) { return sizeof sample; });
    std::memset(target.data, 0,
                to_size(target.size.height) * to_size(target.size.width) * channels * bytes);
  }

  const bool rounds = filter == Filter::kAntialiased && floats && source.sample != Sample::kFloat32;
#if defined(__x86_64__)
  if (!baseline && __builtin_cpu_supports("avx2")) {
    return run_avx2(source, placement, rounds, target);
  }
#endif
  run_baseline(source, placement, rounds, target);
}

void Resizer::run_baseline(const Source& source, const Placement& placement, bool rounds,
                           const Target& target) {
  const size_t channels = to_size(source.channels), stride = to_size(source.held.width) * channels;
  const size_t height = rows_.first.size(), width = columns_.first.size();
  const auto [least, most] = std::minmax(columns_.first.front(), columns_.first.back());
  const size_t start = least * channels, used = (most - least + columns_.count) * channels;
  const size_t tall_stride = stride + 3, resized_stride = width * channels + 3;
  tall_.assign(kRows * tall_stride, 0);
  resized_.resize(kRows * resized_stride);

  size_t across = target.planar ? 1 : channels, down = to_size(target.size.width) * across;
  const size_t plane = target.planar ? to_size(target.size.height) * down : 1;
  const size_t corner = to_size(placement.to.top) * down + to_size(placement.to.left) * across;
  if (placement.transposed) std::swap(across, down);

  for (size_t top = 0; top < height; top += kRows) {
    const size_t count = std::min(kRows, height - top);
    with_type(source.sample, [&]<class T>(T) {
      for (size_t y = top; y < top + count; ++y) {
        filter_down(static_cast<const T*>(source.data) + rows_.first[y] * stride + start, stride,
                    &rows_.weights[y * rows_.count], rows_.count, used,
                    &tall_[(y - top) * tall_stride + start]);
      }
    });
    filter_across(tall_.data(), tall_stride, columns_, channels, resized_.data(), resized_stride);
    if (rounds) {
      for (float& value : resized_) value = static_cast<float>(static_cast<int>(value + 0.5f));
    }
    with_type(target.sample, [&]<class T>(T) {
      for (size_t y = top; y < top + count; ++y) {
        float* const row = &resized_[(y - top) * resized_stride];
        if (source.premultiplied) unpremultiply(row, width * channels);
        store(row, width, channels, factors_.data(), offsets_.data(),
              static_cast<T*>(target.data) + corner + y * down, across, plane);
      }
    });
  }
}

#if defined(__x86_64__)
// The same code, compiled again. It has no fused multiply-add, so every machine rounds alike.
[[gnu::target("avx2"), gnu::flatten]] void Resizer::run_avx2(const Source& source,
                                                             const Placement& placement,
                                                             bool rounds, const Target& target) {
  run_baseline(source, placement, rounds, target);
}
#endif

}  // namespace headrace::image
