#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "common/column.h"
#include "lines/lines.h"

namespace nb = nanobind;
using headrace::Column;
using headrace::span_of;

namespace {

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

PyObject* new_text(const char* from, Py_ssize_t size) {
  return PyUnicode_DecodeUTF8(from, size, nullptr);
}

// Keeps the GIL, since all that it does is make Python objects.
template <PyObject* (*Make)(const char*, Py_ssize_t)>
void make_each(const Column<const std::uint8_t>& buffer, const Column<const std::int64_t>& starts,
               const Column<const std::int64_t>& ends, nb::handle out) {
  Py_buffer view;  // nb::ndarray cannot describe an array of objects.
  const int wanted = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE;
  if (PyObject_GetBuffer(out.ptr(), &view, wanted) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&view, PyBuffer_Release);
  if (view.ndim != 1 || std::strcmp(view.format, "O") != 0) {
    throw nb::type_error("out must be a 1-D object array");
  }
  const std::span slots(static_cast<PyObject**>(view.buf), static_cast<std::size_t>(view.shape[0]));
  if (starts.size() != slots.size() || ends.size() != slots.size()) {
    throw nb::value_error("starts, ends and out must have one length");
  }
  const char* const text = reinterpret_cast<const char*>(buffer.data());
  const auto size = static_cast<std::int64_t>(buffer.size());
  const auto first = span_of(starts), last = span_of(ends);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const std::int64_t start = first[i], end = last[i];
    if (start < 0 || end < start || end > size) throw nb::index_error("a span leaves its buffer");
    PyObject* const made = Make(text + start, end - start);
    if (made == nullptr) throw nb::python_error();
    Py_XDECREF(std::exchange(slots[i], made));
  }
}

// Keeps the GIL, since a batch is copied sooner than a thread could get that back.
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
  for (std::size_t i = 0; i < to.size(); ++i) {
    const std::int64_t start = first[i], end = last[i], place = to[i];
    if (start < 0 || end < start || end > size || place < 0 || end - start > room - place) {
      throw nb::index_error("a span leaves its buffer");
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
  m.def("make_bytes", &make_each<new_bytes>, nb::arg("buffer").noconvert(), nb::arg("starts"),
        nb::arg("ends"), nb::arg("out"));
  m.def("make_texts", &make_each<new_text>, nb::arg("buffer").noconvert(), nb::arg("starts"),
        nb::arg("ends"), nb::arg("out"));
  m.def("copy_spans", &copy_spans, nb::arg("buffer").noconvert(), nb::arg("starts"),
        nb::arg("ends"), nb::arg("out").noconvert(), nb::arg("places"), nb::arg("unit"));
}
