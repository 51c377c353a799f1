#include <fcntl.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <unordered_map>

#include "common/column.h"
#include "tar/members.h"

namespace nb = nanobind;
namespace tar = headrace::tar;
using headrace::Bytes;
using nb::literals::operator""_a;
using std::int64_t;

namespace {

nb::object text(std::string_view bytes) {
  const auto size = static_cast<Py_ssize_t>(bytes.size());
  nb::object made = nb::steal(PyUnicode_DecodeUTF8(bytes.data(), size, "surrogateescape"));
  if (!made.is_valid()) throw nb::python_error();
  return made;
}

nb::tuple described(const tar::Listing& listing) {
  std::vector<int64_t> table;
  std::unordered_map<std::string, int64_t> known;
  nb::list keys, extensions;
  const tar::Member* before = nullptr;
  for (const tar::Member& member : listing.members) {
    if (before == nullptr || before->key() != member.key()) keys.append(text(member.key()));
    before = &member;
    std::string extension = member.name.substr(member.dot + 1);
    for (char& c : extension) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c;
    const auto [entry, added] = known.try_emplace(extension, known.size());
    if (added) extensions.append(text(extension));
    table.insert(table.end(), {member.header, member.data, member.size,
                               static_cast<int64_t>(keys.size()) - 1, entry->second});
  }
  const nb::bytes packed(table.empty() ? "" : reinterpret_cast<const char*>(table.data()),
                         table.size() * sizeof(int64_t));
  return nb::make_tuple(packed, keys, extensions, listing.end, listing.needs, listing.closed,
                        listing.fault ? listing.fault : "");
}

tar::Listing list_buffer(Bytes data) {
  const nb::gil_scoped_release unlocked;
  const auto read = [&](int64_t start, int64_t count) {
    return data.subspan(static_cast<std::size_t>(start), static_cast<std::size_t>(count));
  };
  return tar::list(read, static_cast<int64_t>(data.size()));
}

// An `errno`, or 0 if the file has become shorter.
struct ReadError {
  int number;
};

tar::Listing list_file(const char* path, int64_t size) {
  const nb::gil_scoped_release unlocked;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw ReadError{errno};
  const std::unique_ptr<int, void (*)(int*)> closer(&descriptor, [](int* own) { close(*own); });
  // One call usually brings a label's header, the label and the next header.
  constexpr int64_t kAhead = 4096;
  std::vector<std::uint8_t> window;
  int64_t from = 0;
  const auto read = [&](int64_t start, int64_t count) {
    if (start + count > from + std::ssize(window)) {
      from = start;
      window.resize(static_cast<std::size_t>(std::min(std::max(count, kAhead), size - start)));
      const ssize_t got = pread(descriptor, window.data(), window.size(), start);
      if (got != std::ssize(window)) throw ReadError{got < 0 ? errno : 0};
    }
    return Bytes(window).subspan(static_cast<std::size_t>(start - from),
                                 static_cast<std::size_t>(count));
  };
  return tar::list(read, size);
}

}  // namespace

NB_MODULE(tar, m) {
  m.def("list_buffer", [](Bytes data) { return described(list_buffer(data)); }, "data"_a);
  m.def(
      "list_file",
      [](const nb::bytes& path, int64_t size) -> nb::object {
        try {
          return described(list_file(path.c_str(), size));
        } catch (const ReadError& error) {
          return nb::int_(error.number);
        }
      },
      "path"_a, "size"_a);
}
