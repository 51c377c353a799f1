#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "common/column.h"
#include "table/numbered.h"
#include "table/rows.h"
#include "table/stack.h"
#include "table/syntax.h"

namespace nb = nanobind;
using headrace::Column;
using namespace nb::literals;
using namespace headrace::table;

namespace {

using Text = Column<const std::uint8_t>;
using Out = nb::ndarray<std::uint8_t, nb::c_contig, nb::device::cpu>;

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::string_view view(const Text& text) {
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

std::span<std::byte> span(const Out& out) {
  return std::as_writable_bytes(std::span(out.data(), out.size()));
}

std::vector<std::string> strings(const std::vector<nb::bytes>& all) {
  std::vector<std::string> copies;
  copies.reserve(all.size());
  for (const nb::bytes& bytes : all) copies.emplace_back(view(bytes));
  return copies;
}

void bind_syntax(nb::module_& m) {
  nb::enum_<FirstLine>(m, "FirstLine")
      .value("ROW", FirstLine::kRow)
      .value("HEADER", FirstLine::kHeader)
      .value("UNCLEAR", FirstLine::kUnclear);
  m.attr("NUMBERED_BYTES") = kNumberedBytes;

  nb::class_<Syntax>(m, "Syntax")
      .def(
          "__init__",
          [](Syntax* self, const nb::bytes& delimiter, std::vector<std::size_t> widths,
             const std::vector<nb::bytes>& comments, const std::vector<nb::bytes>& missing,
             char point, bool fortran, bool utf8, bool keeps_empty) {
            new (self) Syntax({std::string(view(delimiter)),
                               std::move(widths),
                               strings(comments),
                               strings(missing),
                               {point, fortran},
                               utf8,
                               keeps_empty});
          },
          "delimiter"_a, "widths"_a, "comments"_a, "missing"_a, "point"_a, "fortran"_a, "utf8"_a,
          "keeps_empty"_a)
      .def(
          "split",
          [](const Syntax& self, const nb::bytes& line, std::size_t most) {
            Cells cells;
            self.split(view(line), most, cells);
            nb::list list;
            for (const std::string_view cell : cells)
              list.append(nb::bytes(cell.data(), cell.size()));
            return list;
          },
          "line"_a, "most"_a = kMostColumns + 1)
      .def("shows_point",
           [](const Syntax& self, const nb::bytes& line) {
             Cells cells;
             return self.shows_point(view(line), cells);
           })
      .def("counts_from_zero",
           [](const Syntax& self, const nb::bytes& line) {
             Cells cells;
             self.split(view(line), kMostColumns, cells);
             return counts_from_zero(self, cells);
           })
      .def("judge_first_line",
           [](const Syntax& self, const nb::bytes& text) {
             return judge_first_line(self, view(text));
           })
      .def("is_missing",
           [](const Syntax& self, const nb::bytes& cell) { return self.is_missing(view(cell)); })
      .def("is_number",
           [](const Syntax& self, const nb::bytes& cell) { return self.is_number(view(cell)); });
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
          [](Layout* self, const Syntax& syntax, std::string_view dtype, const nb::bytes& fill,
             std::size_t width, std::size_t trailing, std::vector<std::uint32_t> columns,
             bool checks_points, const std::vector<nb::bytes>& totals, bool refuses_rounding,
             bool keeps_blank) {
            Words words(strings(totals));
            new (self)
                Layout(syntax, dtype, std::string(view(fill)), width, trailing, std::move(columns));
            self->checks_points = checks_points;
            self->totals = std::move(words);
            self->refuses_rounding = refuses_rounding;
            self->keeps_blank = keeps_blank;
          },
          "syntax"_a, "dtype"_a, "fill"_a, "width"_a, "trailing"_a, "columns"_a,
          "checks_points"_a = false, "totals"_a = nb::tuple(), "refuses_rounding"_a = false,
          "keeps_blank"_a = false);

  m.def(
      "parse",
      [](const Layout& layout, const Text& text, std::size_t start, const Out& out,
         std::size_t most_bad) {
        nb::gil_scoped_release unlocked;
        const Parsed parsed = parse(layout, view(text), start, span(out), most_bad);
        std::vector<std::tuple<Fault, std::size_t, std::size_t, std::size_t, std::size_t>> bad;
        for (const BadRow& b : parsed.bad)
          bad.emplace_back(b.fault, b.row, b.start, b.end, b.column);
        return std::tuple(parsed.rows, parsed.next, std::move(bad));
      },
      "layout"_a, "text"_a.noconvert(), "start"_a, "out"_a.noconvert(), "most_bad"_a);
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
      .def(
          "__init__",
          [](DialectRules* self, const Layout& layout, std::size_t skip_lines,
             const std::vector<nb::bytes>& titles, std::optional<std::size_t> header,
             bool any_digits, bool any_words, const nb::bytes& comment, const nb::bytes& absent,
             const nb::bytes& present, std::size_t empty_cells, bool stops_early,
             std::size_t point_lines, std::optional<std::size_t> maybe_header) {
            new (self) DialectRules{layout,
                                skip_lines,
                                strings(titles),
                                header,
                                any_digits,
                                any_words,
                                std::string(view(comment)),
                                std::string(view(absent)),
                                std::string(view(present)),
                                empty_cells,
                                stops_early,
                                point_lines,
                                maybe_header};
            // Uneven ends could have led to another width.
            self->layout.loose_end = false;
          },
          "layout"_a, "skip_lines"_a, "titles"_a, "header"_a.none(), "any_digits"_a, "any_words"_a,
          "comment"_a, "absent"_a, "present"_a, "empty_cells"_a, "stops_early"_a, "point_lines"_a,
          "maybe_header"_a.none())
      .def_prop_ro("row_length", [](const DialectRules& self) { return self.layout.row_items(); })
      .def(
          "read",
          [](const DialectRules& self, const nb::bytes& text, const Out& out) {
            const std::string_view content = view(text);
            nb::gil_scoped_release unlocked;
            return read_text(self, content, span(out));
          },
          "text"_a, "out"_a.noconvert());

  m.def(
      "read_files",
      [](const std::vector<nb::bytes>& paths, const nb::tuple& dialects, const Out& out) {
        const std::vector<std::string> names = strings(paths);
        std::vector<const DialectRules*> likes;
        for (const nb::handle like : dialects) {
          likes.push_back(&nb::cast<const DialectRules&>(like));
        }
        nb::gil_scoped_release unlocked;
        return read_files(names, likes, span(out));
      },
      "paths"_a, "dialects"_a, "out"_a.noconvert());
}

}  // namespace

NB_MODULE(table, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  bind_syntax(m);
  bind_rows(m);
  bind_stack(m);
}
