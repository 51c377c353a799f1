#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "common/bytes.h"
#include "common/column.h"
#include "literal/cells.h"

namespace nb = nanobind;
using headrace::Bytes;
using namespace nb::literals;
using namespace headrace::literal;

namespace {

nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

std::uint64_t place_in(const Cells& cells, std::span<std::uint8_t> array,
                       std::span<std::uint64_t> listed) {
  return place(cells, std::as_writable_bytes(array), listed);
}

Cells parse_text(Bytes text, std::string_view type, const std::vector<std::uint64_t>& sizes) {
  return parse({reinterpret_cast<const char*>(text.data()), text.size()}, type, sizes);
}

nb::bytes print_values(Bytes values, std::string_view type, const std::vector<std::uint64_t>& sizes,
                       std::uint64_t first) {
  return bytes_of([&] {
    nb::gil_scoped_release unlocked;
    return print(std::as_bytes(values), type, sizes, first);
  }());
}

}  // namespace

NB_MODULE(literal, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  m.attr("MOST_LINE_BYTES") = kMostLineBytes;

  nb::class_<Problem>(m, "Problem")
      .def_ro("fault", &Problem::fault)
      .def_ro("axis", &Problem::axis)
      .def_prop_ro("found", [](const Problem& self) { return bytes_of(self.found); });

  nb::class_<Cells>(m, "Cells")
      .def_ro("lines", &Cells::lines)
      .def_ro("problem", &Cells::problem)
      .def("place", place_in, "array"_a.noconvert(), "listed"_a.noconvert(), unlocked);

  m.def("parse", parse_text, "text"_a.noconvert(), "type"_a, "sizes"_a, unlocked);
  m.def("print", print_values, "values"_a.noconvert(), "type"_a, "sizes"_a, "first"_a);
}
