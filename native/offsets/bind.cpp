#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "common/column.h"
#include "offsets/gather.h"
#include "offsets/guard.h"
#include "offsets/index.h"
#include "offsets/rows.h"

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

// The arrays of one file share its map.
struct SharedMap {
  std::shared_ptr<const offsets::MappedFile> source;
};

std::optional<std::pair<std::size_t, int>> as_pair(std::optional<offsets::Trouble> trouble) {
  if (!trouble) return std::nullopt;
  return std::pair(trouble->file, trouble->error);
}

void require_alike(std::size_t one, std::size_t two, std::size_t three) {
  if (one != two || one != three) throw nb::value_error("the arrays must have one length");
}

using Version = std::tuple<nb::bytes, std::int64_t, std::int64_t, std::uint64_t>;

offsets::File file_of(const Version& version) {
  const auto& [path, size, modified_ns, inode] = version;
  return {{path.c_str(), path.size()}, 0, size, modified_ns, inode};
}

std::optional<int> read_into(const Version& version, std::int64_t start,
                             std::span<std::uint8_t> out) {
  const offsets::File file = file_of(version);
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
             const Column<std::uint8_t>& out) {
            require_alike(starts.size(), ends.size(), places.size());
            return as_pair(offsets::gather(self.all, span_of(starts), span_of(ends),
                                           span_of(places), span_of(out)));
          },
          "starts"_a, "ends"_a, "places"_a, "out"_a.noconvert(), unlocked);
  nb::class_<SharedMap>(m, "MappedFile")
      .def(
          "__init__",
          [](SharedMap* self, const Version& version) {
            new (self) SharedMap{std::make_shared<offsets::MappedFile>(file_of(version))};
          },
          "version"_a);
  nb::class_<offsets::Rows>(m, "Rows")
      .def(nb::init<std::int64_t, std::int64_t, bool>(), "parts"_a, "part_bytes"_a, "widen"_a)
      .def(
          "add",
          [](offsets::Rows& self, const SharedMap& file, std::int64_t first, std::int64_t rows,
             std::int64_t stride, std::int64_t chunk_rows, const Given& starts) {
            const auto given = span_of(starts);
            self.add({file.source, first, rows, stride, chunk_rows, {given.begin(), given.end()}});
          },
          "file"_a, "first"_a, "rows"_a, "stride"_a, "chunk_rows"_a, "starts"_a)
      .def(
          "gather",
          [](const offsets::Rows& self, const Given& numbers, const Column<std::uint8_t>& out,
             bool use_maps) {
            // The GIL keeps two threads from installing it at once.
            use_maps = use_maps && offsets::install_guard();
            const nb::gil_scoped_release released;
            return as_pair(self.gather(span_of(numbers), span_of(out), use_maps));
          },
          "numbers"_a, "out"_a.noconvert(), "use_maps"_a);
}
