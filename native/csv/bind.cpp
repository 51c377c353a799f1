#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <tuple>
#include <utility>

#include "csv/columns.h"
#include "csv/patterns.h"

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

// An array that takes over the memory.
template <class T>
nb::object array_of(csv::Words words, std::size_t count) {
  const auto free = [](void* p) noexcept { delete[] static_cast<std::uint64_t*>(p); };
  const nb::capsule owner(words.get(), free);
  return nb::cast(nb::ndarray<nb::numpy, T>(words.release(), {count}, owner));
}

nb::tuple tuple_of(csv::Strings strings) {
  return nb::make_tuple(nb::bytes(strings.text.data(), strings.text.size()),
                        array_of<std::int64_t>(std::move(strings.bounds), strings.count + 1));
}

using NumberOptions = std::tuple<std::size_t, std::string, char, std::optional<std::uint64_t>>;

class Columns {
 public:
  struct Values {
    std::vector<csv::Words> numbers;
    std::vector<csv::Strings> texts;
  };

  Columns(const std::vector<NumberOptions>& numbers, Positions texts, const Texts& markers)
      : texts_(std::move(texts)), markers_(all_of<std::string>(markers)) {
    for (const auto& [at, dtype, point, fill] : numbers) numbers_.emplace_back(at, dtype, point, fill);
  }

  nb::list read(const Cells& cells, bool wide) const {
    const bool large = cells.rows() * cells.width() > kFewCells;
    return list_of(unlocked_if(large, [&] { return values_of(cells, wide); }), cells.rows());
  }

  // One call, since a thread may wait long for the GIL after each.
  nb::object split_and_read(const csv::Dialect& dialect, const nb::bytes& given) const {
    const std::string_view text = view_of(given);
    std::optional<Cells> cells;
    Values values = unlocked_if(text.size() > kFewBytes, [&] {
      cells = Cells::split(dialect, text, csv::has_avx2());
      return cells ? values_of(*cells, true) : Values{};
    });
    if (!cells) return nb::none();
    const nb::list list = list_of(std::move(values), cells->rows());
    return nb::make_tuple(std::move(*cells), list);
  }

 private:
  Values values_of(const Cells& cells, bool wide) const {
    Values values{csv::read_numbers(cells, numbers_, markers_, wide && csv::has_avx2()), {}};
    for (const std::size_t& at : texts_) values.texts.push_back(csv::read_strings(cells, {&at, 1}));
    return values;
  }

  nb::list list_of(Values values, std::size_t rows) const {
    nb::list list;
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      csv::Words& words = values.numbers[i];
      const std::size_t bytes = rows * numbers_[i].item_bytes;
      list.append(words ? array_of<std::uint8_t>(std::move(words), bytes) : nb::none());
    }
    for (csv::Strings& strings : values.texts) {
      list.append(strings.ascii ? nb::object(tuple_of(std::move(strings))) : nb::none());
    }
    return list;
  }

  std::vector<csv::NumberColumn> numbers_;
  Positions texts_;
  csv::Markers markers_;
};

nb::tuple read_strings(const Cells& cells, const Positions& columns) {
  const bool large = cells.rows() * columns.size() > kFewCells;
  return tuple_of(unlocked_if(large, [&] { return csv::read_strings(cells, columns); }));
}

nb::list find_patterns(nb::tuple given, const Positions& columns, const Texts& texts,
                       bool wide) {
  std::vector<const Cells*> parts;
  for (const nb::handle part : given) parts.push_back(&nb::cast<const Cells&>(part));
  const csv::Markers markers(all_of<std::string>(texts));
  const bool large = parts.size() != 1 || parts[0]->rows() * columns.size() > kFewCells;
  const auto find = [&] {
    return csv::find_patterns(parts, columns, markers, wide && csv::has_avx2());
  };
  nb::list sets;
  for (const csv::Patterns& found : unlocked_if(large, find)) {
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
           },
           "cells"_a, "width"_a)
      .def_prop_ro("rows", &Cells::rows)
      .def("strings", &read_strings, "columns"_a);
  nb::class_<csv::Dialect>(m, "Dialect")
      .def("__init__", &make_dialect, "delimiter"_a, "spaces"_a, "quotes"_a, "backslash"_a,
           "multiline"_a, "quotes_may_be_text"_a, "comments"_a, "width"_a, "named"_a, "header"_a,
           "keeps_empty_rows"_a)
      .def("split", &split, "text"_a, "wide"_a = true);
  nb::class_<Columns>(m, "Columns")
      .def(nb::init<const std::vector<NumberOptions>&, Positions, const Texts&>(), "numbers"_a,
           "texts"_a, "markers"_a)
      .def("read", &Columns::read, "cells"_a, "wide"_a = true)
      .def("split_and_read", &Columns::split_and_read, "dialect"_a, "text"_a);
  m.def("find_patterns", &find_patterns, "parts"_a, "columns"_a, "markers"_a, "wide"_a = true);
}
