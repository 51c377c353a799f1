#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "common/column.h"
#include "literal/cells.h"

namespace nb = nanobind;
using headrace::Column;
using headrace::span_of;
using namespace nb::literals;
using namespace headrace::literal;

namespace {

nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

}  // namespace

NB_MODULE(literal, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  m.attr("MOST_LINE_BYTES") = kMostLineBytes;

  nb::class_<Problem>(m, "Problem")
      .def_ro("fault", &Problem::fault)
      .def_ro("axis", &Problem::axis)
      .def_prop_ro("found", [](const Problem& self) { return bytes_of(self.found); });

  nb::class_<Cells>(m, "Cells")
      .def_ro("lines", &Cells::lines)
      .def_ro("problem", &Cells::problem)
      .def(
          "place",
          [](const Cells& self, const Column<std::uint8_t>& array,
             const Column<std::uint64_t>& listed) {
            nb::gil_scoped_release unlocked;
            return place(self, std::as_writable_bytes(span_of(array)), span_of(listed));
          },
          "array"_a.noconvert(), "listed"_a.noconvert());

  m.def(
      "parse",
      [](const Column<const std::uint8_t>& text, std::string_view type,
         const std::vector<std::uint64_t>& sizes) {
        nb::gil_scoped_release unlocked;
        return parse({reinterpret_cast<const char*>(text.data()), text.size()}, type, sizes);
      },
      "text"_a.noconvert(), "type"_a, "sizes"_a);

  m.def(
      "print",
      [](const Column<const std::uint8_t>& values, std::string_view type,
         const std::vector<std::uint64_t>& sizes, std::uint64_t first) {
        return bytes_of([&] {
          nb::gil_scoped_release unlocked;
          return print(std::as_bytes(span_of(values)), type, sizes, first);
        }());
      },
      "values"_a.noconvert(), "type"_a, "sizes"_a, "first"_a);
}
