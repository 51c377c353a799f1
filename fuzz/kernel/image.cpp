// The resize beside a plain one in doubles, and our Huffman decoder beside the library's.
#include <cmath>

#include "image/transform.h"
#include "input.h"

namespace {

using namespace headrace::image;

std::size_t count_of(Size size, int channels) {
  return static_cast<std::size_t>(size.height * size.width * channels);
}

// The weight of input `at` for output `i`, before it is divided by their sum.
double triangle(int at, int i, int from, int to) {
  const double step = 1.0 * from / to;
  return std::max(1 - std::abs(at + 0.5 - (i + 0.5) * step) / std::max(step, 1.0), 0.0);
}

void check_values(const Source& source, const Placement& place, Size size, const Buffer& out) {
  const auto& [from, to, reverse_rows, reverse_columns, transposed] = place;
  const int height = transposed ? to.width : to.height, width = transposed ? to.height : to.width;
  const auto* const pixels = static_cast<const std::uint8_t*>(source.data);
  for (int y = 0; y < to.height; ++y) {
    for (int x = 0; x < to.width; ++x) {
      int row = transposed ? x : y, column = transposed ? y : x;
      if (reverse_rows) row = height - 1 - row;
      if (reverse_columns) column = width - 1 - column;
      double sum = 0, weights = 0;
      for (int r = 0; r < from.height; ++r) {
        const double down = triangle(r, row, from.height, height);
        for (int c = 0; down > 0 && c < from.width; ++c) {
          const double weight = down * triangle(c, column, from.width, width);
          sum += weight * pixels[((from.top + r) * source.held.width + from.left + c) * source.channels];
          weights += weight;
        }
      }
      const auto at = static_cast<std::size_t>((to.top + y) * size.width + to.left + x);
      CHECK(std::abs(out[at * static_cast<std::size_t>(source.channels)] - sum / weights) < 0.501);
    }
  }
}

void check_resize(Input& input, const Cropping& cropping, Size size) {
  const int channels = static_cast<int>(input.byte() % 4) + 1;
  const Size stored{static_cast<int>(input.byte() % 40) + 1, static_cast<int>(input.byte() % 40) + 1};
  Buffer pixels = input.content;
  pixels.resize(count_of(stored, channels));
  pixels = copy_of(pixels);
  const Source source{pixels.data(), Sample::kUint8, channels, {0, 0, stored.height, stored.width}};
  const Placement where = place(cropping, 0, stored, static_cast<int>(input.byte() % 8) + 1, size);
  const auto& [top, left, height, width] = where.from;
  CHECK(top >= 0 && left >= 0 && height > 0 && width > 0);
  CHECK(top + height <= stored.height && left + width <= stored.width);

  Resizer resizer;
  Buffer out(count_of(size, channels));
  resizer.run(source, where, Filter::kAntialiased, {out.data(), Sample::kUint8, size, false, {}, {}});
  check_values(source, where, size, out);

  const auto filter = static_cast<Filter>(input.byte() % 9);
  std::vector<float> floats[2] = {std::vector<float>(out.size()), std::vector<float>(out.size())};
  const bool planar = input.flag();
  for (const bool baseline : {false, true}) {
    const Target target{floats[baseline].data(), Sample::kFloat32, size, planar, {1, 1, 1, 1}, {}};
    resizer.run(source, where, filter, target, baseline);
  }
  CHECK(floats[0] == floats[1]);
  CHECK(std::all_of(floats[0].begin(), floats[0].end(), [](float x) { return std::abs(x) < 4; }));
}

void check_jpeg(const Buffer& file, const Cropping& cropping, Size size) {
  ScanReader scans, unstarted;
  const JpegHeader header = read_header(file, scans);
  if (header.fault || count_of(header.size, 1) > 1 << 16) return;
  const bool sound = verify(file).fault == nullptr;
  const Box whole{0, 0, header.size.height, header.size.width};
  Buffer ours, theirs, out(count_of(size, 3));
  const bool decodes = decode(file, scans, 3, whole, ours).has_value();
  if (decodes && sound && decode(file, unstarted, 3, whole, theirs)) CHECK(ours == theirs);
  // Whether a file is an error must not depend on the crop.
  const Target target{out.data(), Sample::kUint8, size, false, {}, {}};
  const bool crops = Transformer(cropping, Filter::kAntialiased).from_jpeg(file, 3, 0, target);
  CHECK(sound || crops == decodes);
}

}  // namespace

void fuzz(Input& input) {
  const auto fit = static_cast<Fit>(input.byte() % 4);
  const double ratio = std::exp2(static_cast<double>(input.byte() % 16) - 8);
  const Cropping cropping{fit, {0.01, 1}, {ratio, 2 * ratio}, input.flag(), input.byte()};
  const Size size{static_cast<int>(input.byte() % 24) + 1, static_cast<int>(input.byte() % 24) + 1};
  if (input.flag()) {
    check_jpeg(input.content, cropping, size);
  } else {
    check_resize(input, cropping, size);
  }
}
