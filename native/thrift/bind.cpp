#include <nanobind/nanobind.h>

#include <memory>

#include "compact.h"

namespace nb = nanobind;
using headrace::Bytes;
namespace thrift = headrace::thrift;
using nb::literals::operator""_a;

namespace {

struct Objects {
  using Value = nb::object;

  static Value flag(bool value) { return nb::bool_(value); }
  static Value integer(std::int64_t value) { return nb::int_(value); }
  static Value real(double value) { return nb::float_(value); }
  static Value binary(Bytes value) { return nb::bytes(value.data(), value.size()); }
  static Value list() { return nb::list(); }
  static Value fields() { return nb::dict(); }
  static void append(const Value& items, const Value& item) {
    if (PyList_Append(items.ptr(), item.ptr())) throw nb::python_error();
  }
  static void set(const Value& all, std::int64_t id, const Value& value) {
    if (PyDict_SetItem(all.ptr(), integer(id).ptr(), value.ptr())) throw nb::python_error();
  }
};

nb::tuple parse(nb::handle buffer, std::size_t at) {
  Py_buffer view;
  if (PyObject_GetBuffer(buffer.ptr(), &view, PyBUF_SIMPLE)) throw nb::python_error();
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&view, PyBuffer_Release);
  const Bytes bytes(static_cast<const std::uint8_t*>(view.buf), static_cast<std::size_t>(view.len));
  if (at > bytes.size()) throw nb::index_error("the start lies past the end");
  thrift::Reader<Objects> reader(bytes, at);
  try {
    const nb::object fields = reader.read_struct();
    return nb::make_tuple(fields, reader.at(), "", false);
  } catch (const thrift::Fault& fault) {
    return nb::make_tuple(nb::dict(), fault.at, fault.what, fault.cut);
  }
}

}  // namespace

NB_MODULE(thrift, m) { m.def("parse", parse, "buffer"_a, "at"_a); }
