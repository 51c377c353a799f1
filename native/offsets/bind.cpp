#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "common/column.h"
#include "offsets/gather.h"
#include "offsets/index.h"

namespace nb = nanobind;
namespace offsets = headrace::offsets;
using nb::literals::operator""_a;

namespace {

using Files = std::vector<offsets::File>;
using Version = std::tuple<nb::bytes, std::int64_t, std::int64_t, std::uint64_t>;

offsets::File file_of(const Version& version, std::int64_t base) {
  const auto& [path, size, modified_ns, inode] = version;
  return {{path.c_str(), path.size()}, base, size, modified_ns, inode};
}

void add(Files& files, const Version& version, std::int64_t base) {
  files.push_back(file_of(version, base));
}

std::optional<int> read_into(const Version& version, std::int64_t start,
                             std::span<std::uint8_t> out) {
  const offsets::File file = file_of(version, 0);
  const nb::gil_scoped_release unlocked;
  return offsets::read(file, start, out);
}

nb::object read_bytes(const Version& version, std::int64_t start, Py_ssize_t count) {
  nb::object data = nb::steal(PyBytes_FromStringAndSize(nullptr, count));
  if (!data.is_valid()) throw nb::python_error();
  auto* const out = reinterpret_cast<std::uint8_t*>(PyBytes_AS_STRING(data.ptr()));
  const auto error = read_into(version, start, {out, static_cast<std::size_t>(count)});
  return error ? nb::int_(*error) : data;
}

}  // namespace

NB_MODULE(offsets, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  m.def("seal", offsets::seal, "groups"_a.noconvert(), "key"_a, unlocked);
  m.def("locate", offsets::locate, "groups"_a.noconvert(), "width"_a, "key"_a, "numbers"_a,
        "starts"_a.noconvert(), "ends"_a.noconvert(), unlocked);
  m.def("read", read_bytes, "version"_a, "start"_a, "count"_a);
  m.def("read_into", read_into, "version"_a, "start"_a, "out"_a.noconvert());
  nb::class_<Files>(m, "Files")
      .def(nb::init<>())
      .def("add", add, "version"_a, "base"_a)
      .def("gather", offsets::gather, "starts"_a, "ends"_a, "places"_a, "out"_a.noconvert(),
           unlocked);
}
