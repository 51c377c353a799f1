// For the bindings only: making a Python object of each span of a buffer.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <memory>
#include <utility>

#include "common/column.h"

namespace headrace {

namespace nb = nanobind;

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

}  // namespace headrace
