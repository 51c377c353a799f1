#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <algorithm>

#include "common/column.h"
#include "offsets/gather.h"
#include "offsets/guard.h"
#include "offsets/index.h"
#include "offsets/rows.h"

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

nb::object new_bytes(Py_ssize_t count) {
  nb::object data = nb::steal(PyBytes_FromStringAndSize(nullptr, count));
  if (!data.is_valid()) throw nb::python_error();
  return data;
}

std::span<std::uint8_t> room_in(nb::handle bytes) {
  return {reinterpret_cast<std::uint8_t*>(PyBytes_AS_STRING(bytes.ptr())),
          static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

nb::object read_bytes(const Version& version, std::int64_t start, Py_ssize_t count) {
  nb::object data = new_bytes(count);
  const auto error = read_into(version, start, room_in(data));
  return error ? nb::int_(*error) : data;
}

// None for each file that cannot be read, or is larger than `most_bytes`.
nb::list read_files(const nb::list& paths, std::int64_t most_bytes) {
  std::vector<std::optional<offsets::File>> files(paths.size());
  std::vector<std::string> names;
  for (const nb::handle path : paths) names.emplace_back(nb::cast<nb::bytes>(path).c_str());
  {
    const nb::gil_scoped_release unlocked;
    std::ranges::transform(names, files.begin(), offsets::find);
  }
  std::vector<nb::object> contents;
  std::vector<std::span<std::uint8_t>> rooms;
  for (auto& file : files) {
    if (file && file->size > most_bytes) file.reset();
    const Py_ssize_t size = file ? file->size : 0;
    rooms.push_back(room_in(contents.emplace_back(new_bytes(size))));
  }
  {
    const nb::gil_scoped_release unlocked;
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (files[i] && offsets::read(*files[i], 0, rooms[i])) files[i].reset();
    }
  }
  nb::list found;
  for (std::size_t i = 0; i < files.size(); ++i) found.append(files[i] ? nb::handle(contents[i]) : nb::none());
  return found;
}

// The arrays of one file share its map.
struct SharedMap {
  explicit SharedMap(const Version& version)
      : source(std::make_shared<offsets::MappedFile>(file_of(version, 0))) {}

  std::shared_ptr<const offsets::MappedFile> source;
};

void add_rows(offsets::Rows& rows, const SharedMap& file, std::int64_t first, std::int64_t count,
              std::int64_t stride, std::int64_t chunk_rows, offsets::Offsets starts) {
  rows.add({file.source, first, count, stride, chunk_rows, {starts.begin(), starts.end()}});
}

std::optional<offsets::Trouble> gather_rows(const offsets::Rows& rows, offsets::Offsets numbers,
                                            std::span<std::uint8_t> out, bool use_maps) {
  // Not without the GIL: a fork waits for a thread that runs Python, and so finds the lock free.
  use_maps = use_maps && offsets::install_guard();
  const nb::gil_scoped_release unlocked;
  return rows.gather(numbers, out, use_maps);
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
  m.def("read_files", read_files, "paths"_a, "most_bytes"_a);
  nb::class_<Files>(m, "Files")
      .def(nb::init<>())
      .def("add", add, "version"_a, "base"_a)
      .def("gather", offsets::gather, "starts"_a, "ends"_a, "places"_a, "out"_a.noconvert(),
           unlocked);
  nb::class_<SharedMap>(m, "MappedFile").def(nb::init<const Version&>(), "version"_a);
  nb::class_<offsets::Rows>(m, "Rows")
      .def(nb::init<std::int64_t, std::int64_t, bool>(), "parts"_a, "part_bytes"_a, "widen"_a)
      .def("add", add_rows, "file"_a, "first"_a, "rows"_a, "stride"_a, "chunk_rows"_a, "starts"_a)
      .def("gather", gather_rows, "numbers"_a, "out"_a.noconvert(), "use_maps"_a);
}
