#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <tuple>
#include <vector>

#include "common/column.h"
#include "image/transform.h"

namespace nb = nanobind;
using headrace::Bytes;
using nb::literals::operator""_a;
using namespace headrace::image;

namespace {

using Batch = nb::ndarray<nb::ndim<4>, nb::c_contig, nb::device::cpu>;
using Pixels = nb::ndarray<nb::ro, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

struct Options {
  Cropping cropping;
  Filter filter;
  bool planar;
  std::array<double, 4> factor, offset;
};

void require(bool holds) {
  if (!holds) throw nb::index_error("the sizes of the arguments do not agree");
}

Sample sample_of(nb::dlpack::dtype dtype) {
  if (dtype == nb::dtype<std::uint8_t>()) return Sample::kUint8;
  if (dtype == nb::dtype<std::uint16_t>()) return Sample::kUint16;
  if (dtype == nb::dtype<float>()) return Sample::kFloat32;
  throw nb::type_error("samples must be uint8, uint16 or float32");
}

int side(std::size_t size) {
  require(size >= 1 && size <= kMostPixels);
  return static_cast<int>(size);
}

std::size_t channels_of(const Options& options, const Batch& out) {
  return out.shape(options.planar ? 1 : 3);
}

Target target_of(const Options& options, const Batch& out, std::size_t row) {
  const std::size_t axis = options.planar ? 2 : 1;
  return {static_cast<std::uint8_t*>(out.data()) + row * (out.nbytes() / out.shape(0)),
          sample_of(out.dtype()),
          {side(out.shape(axis)), side(out.shape(axis + 1))},
          options.planar,
          options.factor,
          options.offset};
}

std::vector<std::size_t> from_jpegs(const Options& options, const std::vector<Bytes>& files,
                                    std::span<const std::int64_t> numbers, const Batch& out) {
  const std::size_t channels = channels_of(options, out);
  require(files.size() == numbers.size() && files.size() == out.shape(0));
  require(channels == 1 || channels == 3 || channels == 4);
  Transformer transformer(options.cropping, options.filter);
  std::vector<std::size_t> left;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (!transformer.from_jpeg(files[i], side(channels), static_cast<std::uint64_t>(numbers[i]),
                               target_of(options, out, i))) {
      left.push_back(i);
    }
  }
  return left;
}

void from_pixels(const Options& options, const Pixels& pixels, bool premultiplied,
                 std::uint64_t number, const Batch& out) {
  const std::size_t channels = pixels.shape(2);
  require(out.shape(0) == 1 && channels == channels_of(options, out) && channels <= 4);
  require(channels == 4 || !premultiplied);
  const Box whole{0, 0, side(pixels.shape(0)), side(pixels.shape(1))};
  const Source source{pixels.data(), sample_of(pixels.dtype()), side(channels), whole, premultiplied};
  Transformer(options.cropping, options.filter)
      .from_pixels(source, 1, number, target_of(options, out, 0));
}

bool decode_whole(Bytes file, const nb::ndarray<std::uint8_t, nb::ndim<3>, nb::c_contig>& out) {
  const Box whole{0, 0, side(out.shape(0)), side(out.shape(1))};
  require(out.shape(2) == 1 || out.shape(2) == 3);
  std::vector<std::uint8_t> pixels;
  ScanReader scans;
  if (read_header(file, scans).fault) return false;
  const auto source = decode(file, scans, side(out.shape(2)), whole, pixels);
  if (!source || source->held.width != whole.width) return false;
  std::memcpy(out.data(), pixels.data(), out.size());
  return true;
}

auto jpeg_header(Bytes file, bool verifies) {
  ScanReader scans;
  const JpegHeader header = verifies ? verify(file) : read_header(file, scans);
  return std::tuple(header.size.height, header.size.width, header.components, header.orientation,
                    header.fault ? header.fault : "");
}

}  // namespace

NB_MODULE(image, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  m.attr("MOST_PIXELS") = kMostPixels;
  m.attr("JPEG_LIBRARY") = jpeg_library();
  nb::class_<Options>(m, "Options")
      .def(
          "__init__",
          [](Options* self, int fit, std::array<double, 2> scale, std::array<double, 2> ratio,
             bool flip, std::uint64_t key, int filter, bool planar, std::array<double, 4> factor,
             std::array<double, 4> offset) {
            new (self) Options{{static_cast<Fit>(fit), scale, ratio, flip, key},
                               static_cast<Filter>(filter),
                               planar,
                               factor,
                               offset};
          },
          "fit"_a, "scale"_a, "ratio"_a, "flip"_a, "key"_a, "filter"_a, "planar"_a, "factor"_a,
          "offset"_a);
  m.def(
      "from_jpegs",
      [](const Options& options, const std::vector<headrace::Column<const std::uint8_t>>& files,
         std::span<const std::int64_t> numbers, const Batch& out) {
        std::vector<Bytes> spans;
        for (const auto& file : files) spans.push_back(headrace::span_of(file));
        return from_jpegs(options, spans, numbers, out);
      },
      "options"_a, "files"_a, "numbers"_a, "out"_a.noconvert(), unlocked);
  m.def("from_pixels", from_pixels, "options"_a, "pixels"_a, "premultiplied"_a, "number"_a,
        "out"_a.noconvert(), unlocked);
  m.def("decode_jpeg", decode_whole, "file"_a, "out"_a.noconvert(), unlocked);
  m.def("jpeg_header", jpeg_header, "file"_a, "verify"_a, unlocked);
}
