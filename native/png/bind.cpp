#include <nanobind/nanobind.h>

#include <vector>

#include "common/column.h"
#include "png.h"

namespace nb = nanobind;
using headrace::Bytes;
namespace png = headrace::png;
using nb::literals::operator""_a;

namespace {

void require(bool holds) {
  if (!holds) throw nb::index_error("the sizes of the arguments do not agree");
}

const char* join_data(Bytes files, std::span<const std::int64_t> starts,
                      std::span<const std::int64_t> ends, std::span<std::uint8_t> out,
                      std::span<std::int64_t> out_ends) {
  require(starts.size() == ends.size() && starts.size() == out_ends.size());
  nb::gil_scoped_release unlocked;
  std::size_t size = 0;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const auto start = static_cast<std::size_t>(starts[i]), end = static_cast<std::size_t>(ends[i]);
    require(start <= end && end <= files.size() && end - start <= out.size() - size);
    const auto joined = png::join_data(files.subspan(start, end - start), out.data() + size);
    if (joined.fault) return joined.fault;
    size += joined.size;
    out_ends[i] = static_cast<std::int64_t>(size);
  }
  return "";
}

bool unfilter(const nb::list& images, std::size_t row_bytes, std::size_t pixel_bytes, bool wide,
              std::span<std::uint8_t> out) {
  require(pixel_bytes >= 1 && pixel_bytes <= (wide ? 8 : 4) && (!wide || pixel_bytes % 2 == 0));
  require(row_bytes > 0 && row_bytes <= out.size() && row_bytes % pixel_bytes == 0);
  std::vector<Bytes> all;
  std::size_t rows = 0;
  for (const nb::handle image : images) {
    const auto bytes = nb::cast<nb::bytes>(image);
    require(bytes.size() % (row_bytes + 1) == 0);
    all.emplace_back(static_cast<const std::uint8_t*>(bytes.data()), bytes.size());
    rows += bytes.size() / (row_bytes + 1);
  }
  require(rows * row_bytes == out.size());
  nb::gil_scoped_release unlocked;
  std::uint8_t* at = out.data();
  for (const Bytes image : all) {
    if (!png::unfilter(image, row_bytes, pixel_bytes, wide, at)) return false;
    at += image.size() / (row_bytes + 1) * row_bytes;
  }
  return true;
}

}  // namespace

NB_MODULE(png, m) {
  m.def("join_data", join_data, "files"_a.noconvert(), "starts"_a.noconvert(), "ends"_a.noconvert(),
        "out"_a.noconvert(), "out_ends"_a.noconvert());
  m.def("unfilter", unfilter, "images"_a, "row_bytes"_a, "pixel_bytes"_a, "wide"_a,
        "out"_a.noconvert());
}
