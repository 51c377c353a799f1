#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "common/column.h"
#include "table/numbered.h"
#include "table/range.h"
#include "table/rows.h"
#include "table/stack.h"
#include "table/syntax.h"

namespace nb = nanobind;
using headrace::Column;
using namespace nb::literals;
using namespace headrace::table;

// Every string of this module is `bytes` in Python, since a file's text need not be UTF-8.
template <class String>
  requires std::same_as<String, std::string> || std::same_as<String, std::string_view>
struct nb::detail::type_caster<String> {
  NB_TYPE_CASTER(String, const_name("bytes"))

  bool from_python(handle source, std::uint32_t, cleanup_list*) noexcept {
    PyObject* const object = source.ptr();
    if (!PyBytes_Check(object)) return false;
    value = String(PyBytes_AS_STRING(object), static_cast<std::size_t>(PyBytes_GET_SIZE(object)));
    return true;
  }

  static handle from_cpp(std::string_view text, rv_policy, cleanup_list*) noexcept {
    return PyBytes_FromStringAndSize(text.data(), std::ssize(text));
  }
};

namespace {

using Text = Column<const std::uint8_t>;
using Out = nb::ndarray<std::uint8_t, nb::c_contig, nb::device::cpu>;
using Strings = std::vector<std::string>;
using Version = std::tuple<std::string, std::int64_t, std::int64_t, std::uint64_t>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

std::string_view view(const Text& text) {
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

std::span<std::byte> span(const Out& out) {
  return std::as_writable_bytes(std::span(out.data(), out.size()));
}

void bind_syntax(nb::module_& m) {
  m.attr("NUMBERED_BYTES") = kNumberedBytes;

  nb::class_<Syntax>(m, "Syntax")
      .def(
          "__init__",
          [](Syntax* self, const std::string& delimiter, const std::vector<std::size_t>& widths,
             const Strings& comments, const Strings& missing, char point, bool fortran, bool utf8,
             bool keeps_empty) {
            const headrace::number::Style style{point, fortran};
            new (self) Syntax({delimiter, widths, comments, missing, style, utf8, keeps_empty});
          },
          "delimiter"_a, "widths"_a, "comments"_a, "missing"_a, "point"_a, "fortran"_a, "utf8"_a,
          "keeps_empty"_a)
      .def(
          "split",
          [](const Syntax& self, std::string_view line, std::size_t most) {
            Cells cells;
            self.split(line, most, cells);
            return cells;
          },
          "line"_a, "most"_a = kMostColumns + 1)
      .def("counts_from_zero",
           [](const Syntax& self, std::string_view line) {
             Cells cells;
             self.split(line, kMostColumns, cells);
             return counts_from_zero(self, cells);
           })
      .def("is_numbered_header", is_numbered_header)
      .def("shows_point", &Syntax::shows_point)
      .def("is_missing", &Syntax::is_missing)
      .def("is_number", &Syntax::is_number);
}

void bind_rows(nb::module_& m) {
  nb::enum_<Fault>(m, "Fault")
      .value("WIDTH", Fault::kWidth)
      .value("NOT_A_NUMBER", Fault::kNotANumber)
      .value("OVERFLOW", Fault::kOverflow)
      .value("NOT_WHOLE", Fault::kNotWhole)
      .value("QUOTE", Fault::kQuote)
      .value("NUL", Fault::kNul)
      .value("AMBIGUOUS_POINT", Fault::kAmbiguousPoint)
      .value("TOTALS", Fault::kTotals)
      .value("ROUNDED", Fault::kRounded);

  nb::class_<Layout>(m, "Layout")
      .def(
          "__init__",
          [](Layout* self, const Syntax& syntax, const char* dtype, const std::string& fill,
             std::size_t width, std::size_t trailing, const std::vector<std::uint32_t>& columns,
             bool checks_points, const Strings& totals, bool refuses_rounding, bool keeps_blank) {
            Words words(totals);
            new (self) Layout(syntax, dtype, fill, width, trailing, columns);
            self->checks_points = checks_points;
            self->totals = std::move(words);
            self->refuses_rounding = refuses_rounding;
            self->keeps_blank = keeps_blank;
          },
          "syntax"_a, "dtype"_a, "fill"_a, "width"_a, "trailing"_a, "columns"_a, "checks_points"_a,
          "totals"_a, "refuses_rounding"_a, "keeps_blank"_a)
      .def("with_even_ends", [](Layout copy) {
        copy.loose_end = false;
        return copy;
      });

  m.def(
      "parse",
      [](const Layout& layout, const Text& text, std::size_t start, const Out& out,
         std::size_t most_bad) {
        const Parsed parsed = parse(layout, view(text), start, span(out), most_bad);
        std::vector<std::tuple<Fault, std::size_t, std::size_t, std::size_t, std::size_t>> bad;
        for (const BadRow& b : parsed.bad)
          bad.emplace_back(b.fault, b.row, b.start, b.end, b.column);
        return std::tuple(parsed.rows, parsed.next, std::move(bad));
      },
      "layout"_a, "text"_a.noconvert(), "start"_a, "out"_a.noconvert(), "most_bad"_a, Unlocked());
  m.def(
      "read_range",
      [](const Layout& layout, const Version& version, std::size_t start, std::size_t stop,
         const Out& out) {
        const auto& [path, size, modified_ns, inode] = version;
        const headrace::File file{path, 0, size, modified_ns, inode};
        const RangeRead done = read_range(layout, file, start, stop, span(out));
        return std::tuple(done.rows, done.next);
      },
      "layout"_a, "version"_a, "start"_a, "stop"_a, "out"_a.noconvert(), Unlocked());
  m.def(
      "row_starts",
      [](const Layout& layout, const Text& text, std::size_t start) {
        std::vector<std::int64_t> starts;
        {
          nb::gil_scoped_release unlocked;
          starts = row_starts(layout, view(text), start);
        }
        return nb::bytes(starts.data(), starts.size() * sizeof(std::int64_t));
      },
      "layout"_a, "text"_a.noconvert(), "start"_a);
  m.def(
      "line_end", [](const Text& text, std::size_t start) { return line_end(view(text), start); },
      "text"_a.noconvert(), "start"_a);
  m.def(
      "count_line_ends", [](const Text& text) { return count_line_ends(view(text)); },
      "text"_a.noconvert());
  m.def("instruction_sets", instruction_sets);
  m.def("use_instruction_set", use_instruction_set);
  m.attr("MOST_COLUMNS") = kMostColumns;
}

void bind_stack(nb::module_& m) {
  nb::class_<DialectRules>(m, "DialectRules")
      .def(nb::init<Layout, std::size_t, Strings, std::optional<std::size_t>, bool, bool,
                    std::string, std::string, std::string, std::size_t, bool, std::size_t,
                    std::optional<std::size_t>>(),
           "layout"_a, "skip_lines"_a, "titles"_a, "header"_a.none(), "any_digits"_a, "any_words"_a,
           "comment"_a, "absent"_a, "present"_a, "empty_cells"_a, "stops_early"_a, "point_lines"_a,
           "maybe_header"_a.none())
      .def_prop_ro("row_length", [](const DialectRules& self) { return self.layout.row_items(); })
      .def(
          "read",
          [](const DialectRules& self, std::string_view text, const Out& out) {
            return read_text(self, text, span(out));
          },
          "text"_a, "out"_a.noconvert(), Unlocked());

  m.def(
      "read_files",
      [](std::string_view paths, const std::vector<const DialectRules*>& dialects, const Out& out,
         bool listed) { return read_files(paths, listed, dialects, span(out)); },
      "paths"_a, "dialects"_a, "out"_a.noconvert(), "listed"_a = false, Unlocked());
}

}  // namespace

NB_MODULE(table, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  bind_syntax(m);
  bind_rows(m);
  bind_stack(m);
}
