#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "common/column.h"
#include "common/objects.h"
#include "json/framing.h"
#include "json/records.h"
#include "json/texts.h"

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

// Python's own decoder must check the text, and copies it again whenever it meets a wider character.
PyObject* new_text(const char* from, Py_ssize_t bytes) {
  const Bytes text(reinterpret_cast<const std::uint8_t*>(from), static_cast<std::size_t>(bytes));
  const auto [count, largest] = json::size_of(text);
  PyObject* const made = PyUnicode_New(static_cast<Py_ssize_t>(count), largest);
  if (made == nullptr || count == 0) return made;
  if (largest == 0x7F) {
    std::memcpy(PyUnicode_1BYTE_DATA(made), from, count);
  } else if (largest == 0xFF) {
    json::decode(text, std::span(PyUnicode_1BYTE_DATA(made), count));
  } else if (largest == 0xFFFF) {
    json::decode(text, std::span(PyUnicode_2BYTE_DATA(made), count));
  } else {
    json::decode(text, std::span(PyUnicode_4BYTE_DATA(made), count));
  }
  return made;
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
  m.def("make_texts", &headrace::make_each<new_text>, nb::arg("buffer").noconvert(),
        nb::arg("starts"), nb::arg("ends"), nb::arg("out"));
  m.def("depth_of", &json::depth_of, nb::arg("text").noconvert());
}
