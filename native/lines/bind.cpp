#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <vector>

#include "common/column.h"
#include "common/objects.h"
#include "lines/lines.h"

namespace nb = nanobind;
using headrace::Column;
using headrace::make_each;
using headrace::span_of;

namespace {

constexpr std::int64_t kWorthUnlocking = 1 << 19;

// `memcpy` branches on the size, which for lines is mispredicted. These overlapping moves do not.
void copy_line(char* to, const char* from, std::size_t size) noexcept {
  constexpr std::size_t kMove = 16, kMost = 96;
  if (size < kMove || size > kMost) {
    std::memcpy(to, from, size);
    return;
  }
  for (std::size_t at = 0; at < kMost; at += kMove) {
    const std::size_t start = std::min(at, size - kMove);
    std::memcpy(to + start, from + start, kMove);
  }
}

PyObject* new_bytes(const char* from, Py_ssize_t size) {
  PyObject* const made = PyBytes_FromStringAndSize(nullptr, size);
  if (made != nullptr) copy_line(PyBytes_AS_STRING(made), from, static_cast<std::size_t>(size));
  return made;
}

PyObject* new_empty_bytes(const char*, Py_ssize_t size) {
  return PyBytes_FromStringAndSize(nullptr, size);
}

// Long strings, such as images, are copied without the GIL.
void make_bytes(const Column<const std::uint8_t>& buffer, const Column<const std::int64_t>& starts,
                const Column<const std::int64_t>& ends, nb::handle out) {
  constexpr std::int64_t kLong = 8 << 10;
  const auto first = span_of(starts), last = span_of(ends);
  std::int64_t total = 0;
  if (!first.empty() && first.size() == last.size() && last[0] - first[0] >= kLong) {
    for (std::size_t i = 0; i < first.size(); ++i) total += last[i] - first[i];
  }
  if (total < kWorthUnlocking) {
    make_each<new_bytes>(buffer, starts, ends, out);
    return;
  }
  make_each<new_empty_bytes>(buffer, starts, ends, out);
  std::vector<char*> places;
  for (const nb::handle made : out) places.push_back(PyBytes_AS_STRING(made.ptr()));
  const nb::gil_scoped_release unlocked;
  for (std::size_t i = 0; i < places.size(); ++i) {
    std::memcpy(places[i], buffer.data() + first[i], static_cast<std::size_t>(last[i] - first[i]));
  }
}

PyObject* new_text(const char* from, Py_ssize_t size) {
  return PyUnicode_DecodeUTF8(from, size, nullptr);
}

void copy_spans(const Column<const std::uint8_t>& buffer, const Column<const std::int64_t>& starts,
                const Column<const std::int64_t>& ends, const Column<std::uint8_t>& out,
                const Column<const std::int64_t>& places, std::size_t unit) {
  if (starts.size() != places.size() || ends.size() != places.size()) {
    throw nb::value_error("starts, ends and places must have one length");
  }
  if (unit == 0) return;
  const auto size = static_cast<std::int64_t>(buffer.size() / unit);
  const auto room = static_cast<std::int64_t>(out.size() / unit);
  const auto first = span_of(starts), last = span_of(ends), to = span_of(places);
  // A batch is copied sooner than a thread could get the GIL back.
  std::optional<nb::gil_scoped_release> unlocked;
  if (std::min(size, room) * static_cast<std::int64_t>(unit) >= kWorthUnlocking) unlocked.emplace();
  for (std::size_t i = 0; i < to.size(); ++i) {
    const std::int64_t start = first[i], end = last[i], place = to[i];
    if (start < 0 || end < start || end > size || place < 0 || end - start > room - place) {
      throw std::out_of_range("a span leaves its buffer");
    }
    if (start == end) continue;
    copy_line(reinterpret_cast<char*>(out.data()) + static_cast<std::size_t>(place) * unit,
              reinterpret_cast<const char*>(buffer.data()) + static_cast<std::size_t>(start) * unit,
              static_cast<std::size_t>(end - start) * unit);
  }
}

}  // namespace

NB_MODULE(lines, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  m.def(
      "count_lines",
      [](const Column<const std::uint8_t>& text) {
        // Keeps the GIL, since a block is counted sooner than a thread could get that back.
        return headrace::lines::count_lines(span_of(text));
      },
      nb::arg("text").noconvert());
  m.def(
      "find_lines",
      [](const Column<const std::uint8_t>& text, const Column<std::int64_t>& starts,
         const Column<std::int64_t>& ends) {
        nb::gil_scoped_release unlocked;
        return headrace::lines::find_lines(span_of(text), span_of(starts), span_of(ends));
      },
      // Without noconvert, a wrong dtype would send the output to a temporary copy.
      nb::arg("text").noconvert(), nb::arg("starts").noconvert(), nb::arg("ends").noconvert());
  m.def("make_bytes", &make_bytes, nb::arg("buffer").noconvert(), nb::arg("starts"),
        nb::arg("ends"), nb::arg("out"));
  m.def("make_texts", &make_each<new_text>, nb::arg("buffer").noconvert(), nb::arg("starts"),
        nb::arg("ends"), nb::arg("out"));
  m.def("copy_spans", &copy_spans, nb::arg("buffer").noconvert(), nb::arg("starts"),
        nb::arg("ends"), nb::arg("out").noconvert(), nb::arg("places"), nb::arg("unit"));
}
