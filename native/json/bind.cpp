#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "common/column.h"
#include "json/framing.h"
#include "json/records.h"

namespace nb = nanobind;
namespace json = headrace::json;
using headrace::Bytes;

namespace {

using Offsets = std::span<const std::int64_t>;

// An array that takes over the vector's memory.
template <class As, class T>
nb::object array_of(std::vector<T>& values) {
  if (values.empty()) values.reserve(1);
  auto* const kept = new std::vector<T>(std::move(values));
  const nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return nb::cast(nb::ndarray<nb::numpy, As, nb::ndim<1>>(kept->data(), {kept->size()}, owner));
}

template <class Work>
auto unlocked(Work work) {
  nb::gil_scoped_release released;
  return work();
}

nb::tuple parse(Bytes text, Offsets starts, Offsets ends, const std::vector<json::Path>& paths,
                bool exact, std::span<std::uint8_t> texts) {
  json::Table table = unlocked([&] { return json::parse(text, starts, ends, paths, exact, texts); });
  const auto words = [](auto& values) {
    return values.empty() ? nb::none() : array_of<std::int64_t>(values);
  };
  nb::list columns;
  for (json::Column& column : table.columns) {
    columns.append(nb::make_tuple(column.seen, array_of<std::uint8_t>(column.kinds),
                                  words(column.cells), words(column.ends), words(column.numbers)));
  }
  return nb::make_tuple(columns, table.declined);
}

nb::tuple frame(Bytes text, bool in_array) {
  json::Frames found = unlocked([&] { return json::frame(text, in_array); });
  return nb::make_tuple(array_of<std::int64_t>(found.starts), array_of<std::int64_t>(found.ends),
                        array_of<std::int64_t>(found.lines), found.used, found.used_lines,
                        found.closed, found.broken);
}

}  // namespace

NB_MODULE(json, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  m.attr("MOST_DEPTH") = json::kMostDepth;
  m.attr("TEXT_ROOM") = json::kTextRoom;
  m.def("parse", &parse, nb::arg("text").noconvert(), nb::arg("starts"), nb::arg("ends"),
        nb::arg("paths"), nb::arg("exact"), nb::arg("texts").noconvert());
  m.def("frame", &frame, nb::arg("text").noconvert(), nb::arg("in_array"));
  m.def("depth_of", &json::depth_of, nb::arg("text").noconvert());
}
