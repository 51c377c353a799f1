#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <tuple>
#include <utility>

#include "csv/columns.h"

namespace nb = nanobind;
namespace csv = headrace::csv;
using csv::Cells;

namespace {

using Positions = std::vector<std::size_t>;
using Texts = std::vector<nb::bytes>;

// Less work than this takes less time than the GIL may take to come back.
constexpr std::size_t kFewCells = 2048, kFewBytes = 8 * kFewCells;

template <class Work>
auto unlocked_if(bool large, Work work) {
  std::optional<nb::gil_scoped_release> released;
  if (large) released.emplace();
  return work();
}

std::string_view view_of(const nb::bytes& text) { return {text.c_str(), text.size()}; }

template <class T>
std::vector<T> all_of(const Texts& texts) {
  std::vector<T> all;
  all.reserve(texts.size());
  for (const nb::bytes& text : texts) all.emplace_back(view_of(text));
  return all;
}

// The memory of an array. This is several times quicker to get than an nb::ndarray.
class Writable {
 public:
  Writable(nb::handle array, std::size_t count, std::size_t item_bytes) {
    if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_WRITABLE) != 0) throw nb::python_error();
    if (std::cmp_not_equal(view_.len, count * item_bytes) ||
        reinterpret_cast<std::uintptr_t>(view_.buf) % item_bytes != 0) {
      PyBuffer_Release(&view_);
      throw nb::value_error("an array has the wrong size or alignment");
    }
  }
  Writable(const Writable&) = delete;
  ~Writable() { PyBuffer_Release(&view_); }

  void* data() const noexcept { return view_.buf; }

 private:
  Py_buffer view_;
};

struct Numbers {
  std::vector<csv::NumberColumn> columns;
  csv::Markers markers;
};

using NumberOptions = std::tuple<std::size_t, std::string, char, std::optional<std::uint64_t>>;

void make_numbers(Numbers* self, const std::vector<NumberOptions>& given, const Texts& markers) {
  std::vector<csv::NumberColumn> columns;
  for (const auto& [at, dtype, point, fill] : given) columns.emplace_back(at, dtype, point, fill);
  new (self) Numbers{std::move(columns), csv::Markers(all_of<std::string>(markers))};
}

Positions read_numbers(const Numbers& numbers, const Cells& cells, nb::tuple arrays, bool wide) {
  if (arrays.size() != numbers.columns.size()) throw nb::value_error("each column needs an array");
  std::deque<Writable> held;
  std::vector<void*> outs;
  for (const csv::NumberColumn& column : numbers.columns) {
    outs.push_back(held.emplace_back(arrays[outs.size()], cells.rows(), column.item_bytes).data());
  }
  return unlocked_if(cells.rows() * outs.size() > kFewCells, [&] {
    return csv::read_numbers(cells, numbers.columns, numbers.markers, outs, wide && csv::has_avx2());
  });
}

nb::tuple read_strings(const Cells& cells, const Positions& columns, nb::handle array) {
  const std::size_t count = cells.rows() * columns.size() + 1;
  const Writable bounds(array, count, sizeof(std::int64_t));
  const csv::Strings strings = unlocked_if(count > kFewCells, [&] {
    return csv::read_strings(cells, columns, {static_cast<std::int64_t*>(bounds.data()), count});
  });
  return nb::make_tuple(nb::bytes(strings.data.get(), strings.size), strings.ascii);
}

nb::list find_patterns(nb::tuple given, const Positions& columns, const Texts& texts) {
  std::vector<const Cells*> parts;
  for (const nb::handle part : given) parts.push_back(&nb::cast<const Cells&>(part));
  const csv::Markers markers(all_of<std::string>(texts));
  const bool large = parts.size() != 1 || parts[0]->rows() * columns.size() > kFewCells;
  nb::list sets;
  for (const auto& found : unlocked_if(large, [&] { return csv::find_patterns(parts, columns, markers); })) {
    nb::set patterns;
    for (const std::string& pattern : found) patterns.add(nb::bytes(pattern.data(), pattern.size()));
    sets.append(patterns);
  }
  return sets;
}

void make_dialect(csv::Dialect* self, char delimiter, const nb::bytes& spaces, bool quotes,
                  bool backslash, bool multiline, bool quotes_may_be_text, const Texts& comments,
                  std::size_t width, std::size_t named, const Texts& header, bool keeps_empty_rows) {
  new (self) csv::Dialect{delimiter, std::string(view_of(spaces)), quotes, backslash, multiline,
                          quotes_may_be_text, all_of<std::string>(comments), width, named,
                          all_of<std::string>(header), keeps_empty_rows};
}

std::optional<Cells> split(const csv::Dialect& dialect, const nb::bytes& given, bool wide) {
  const std::string_view text = view_of(given);
  return unlocked_if(text.size() > kFewBytes,
                     [&] { return Cells::split(dialect, text, wide && csv::has_avx2()); });
}

}  // namespace

NB_MODULE(csv, m) {
  using namespace nb::literals;
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  nb::class_<Cells>(m, "Cells")
      .def("__init__",
           [](Cells* self, const Texts& cells, std::size_t width) {
             new (self) Cells(all_of<std::string_view>(cells), width);
           })
      .def_prop_ro("rows", &Cells::rows)
      .def("strings", &read_strings, "columns"_a, "bounds"_a);
  nb::class_<csv::Dialect>(m, "Dialect")
      .def("__init__", &make_dialect, "delimiter"_a, "spaces"_a, "quotes"_a, "backslash"_a,
           "multiline"_a, "quotes_may_be_text"_a, "comments"_a, "width"_a, "named"_a, "header"_a,
           "keeps_empty_rows"_a)
      .def("split", &split, "text"_a, "wide"_a = true);
  nb::class_<Numbers>(m, "Numbers")
      .def("__init__", &make_numbers, "columns"_a, "markers"_a)
      .def("read", &read_numbers, "cells"_a, "arrays"_a, "wide"_a = true);
  m.def("find_patterns", &find_patterns, "parts"_a, "columns"_a, "markers"_a);
}
