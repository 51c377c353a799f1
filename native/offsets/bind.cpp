#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "common/column.h"
#include "offsets/gather.h"
#include "offsets/index.h"

namespace nb = nanobind;
using headrace::Column;
using headrace::span_of;
namespace offsets = headrace::offsets;
using nb::literals::operator""_a;

namespace {

using Given = Column<const std::int64_t>;
using Found = Column<std::int64_t>;

struct Files {
  std::vector<offsets::File> all;
};

void require_alike(std::size_t one, std::size_t two, std::size_t three) {
  if (one != two || one != three) throw nb::value_error("the arrays must have one length");
}

using Version = std::tuple<nb::bytes, std::int64_t, std::int64_t, std::uint64_t>;

std::optional<int> read_into(const Version& version, std::int64_t start,
                             std::span<std::uint8_t> out) {
  const auto& [path, size, modified_ns, inode] = version;
  const offsets::File file{{path.c_str(), path.size()}, 0, size, modified_ns, inode};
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
  m.def(
      "seal",
      [](const Column<std::uint8_t>& groups, std::uint64_t key) {
        offsets::seal(span_of(groups), key);
      },
      "groups"_a.noconvert(), "key"_a, unlocked);
  m.def(
      "locate",
      [](const Column<const std::uint8_t>& groups, std::size_t width, std::uint64_t key,
         const Given& numbers, const Found& starts, const Found& ends) {
        require_alike(numbers.size(), starts.size(), ends.size());
        return offsets::locate(span_of(groups), width, key, span_of(numbers), span_of(starts),
                               span_of(ends));
      },
      "groups"_a.noconvert(), "width"_a, "key"_a, "numbers"_a, "starts"_a.noconvert(),
      "ends"_a.noconvert(), unlocked);
  m.def("read", &read_bytes, "version"_a, "start"_a, "count"_a);
  m.def(
      "read_into",
      [](const Version& version, std::int64_t start, const Column<std::uint8_t>& out) {
        return read_into(version, start, span_of(out));
      },
      "version"_a, "start"_a, "out"_a.noconvert());
  m.def(
      "locate_stored",
      [](int descriptor, std::size_t start, std::size_t groups, std::size_t width,
         std::uint64_t key, const Given& numbers, const Found& starts, const Found& ends) {
        require_alike(numbers.size(), starts.size(), ends.size());
        return offsets::locate(offsets::Stored{descriptor, start, groups}, width, key,
                               span_of(numbers), span_of(starts), span_of(ends));
      },
      "descriptor"_a, "start"_a, "groups"_a, "width"_a, "key"_a, "numbers"_a,
      "starts"_a.noconvert(), "ends"_a.noconvert(), unlocked);
  nb::class_<Files>(m, "Files")
      .def(nb::init<>())
      .def(
          "add",
          [](Files& self, const nb::bytes& path, std::int64_t base, std::int64_t size,
             std::int64_t modified_ns, std::uint64_t inode) {
            self.all.push_back({{path.c_str(), path.size()}, base, size, modified_ns, inode});
          },
          "path"_a, "base"_a, "size"_a, "modified_ns"_a, "inode"_a)
      .def(
          "gather",
          [](const Files& self, const Given& starts, const Given& ends, const Given& places,
             const Column<std::uint8_t>& out) -> std::optional<std::pair<std::size_t, int>> {
            require_alike(starts.size(), ends.size(), places.size());
            const auto trouble = offsets::gather(self.all, span_of(starts), span_of(ends),
                                                 span_of(places), span_of(out));
            if (!trouble) return std::nullopt;
            return std::pair(trouble->file, trouble->error);
          },
          "starts"_a, "ends"_a, "places"_a, "out"_a.noconvert(), unlocked);
}
