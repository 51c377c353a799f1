#include <nanobind/nanobind.h>

#include <memory>

#include "compact.h"

namespace nb = nanobind;
namespace thrift = headrace::thrift;
using nb::literals::operator""_a;

namespace {

struct Objects {
  using Value = nb::object;

  static Value made(PyObject* object) {
    if (!object) throw nb::python_error();
    return nb::steal(object);
  }
  static Value flag(bool value) { return nb::bool_(value); }
  static Value integer(std::int64_t value) { return made(PyLong_FromLongLong(value)); }
  static Value real(double value) { return made(PyFloat_FromDouble(value)); }
  static Value binary(thrift::Bytes value) { return nb::bytes(value.data(), value.size()); }
  static Value list() { return made(PyList_New(0)); }
  static Value fields() { return made(PyDict_New()); }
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
  const thrift::Bytes bytes(static_cast<const std::uint8_t*>(view.buf),
                            static_cast<std::size_t>(view.len));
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
