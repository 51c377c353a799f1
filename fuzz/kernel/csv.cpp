// Cells are those of a plain reading, byte by byte. Numbers are those of strtod and strtoll, and
// patterns those of a plain loop, on each instruction set.
#include <bit>
#include <numeric>
#include <regex>

#include "csv/patterns.h"
#include "input.h"

namespace {

using namespace headrace::csv;
using Row = std::vector<std::string>;

// Only such a pattern may be left out.
const std::regex kPlain(R"(-?(0|9{1,15})(\.[09]9*)?(e[-+][09]9*)?)");

// For text that the kernel has taken, in which every quote that opens a cell also closes it.
std::vector<Row> plain_rows(const Dialect& dialect, std::string_view text) {
  const auto is_space = [&](char c) { return dialect.spaces.find(c) != std::string::npos; };
  const auto in_line = [&](std::size_t at) {
    return at < text.size() && text[at] != '\n' && text[at] != '\r';
  };
  std::vector<Row> rows;
  for (std::size_t at = 0; at < text.size(); at += 1 + text.substr(at).starts_with("\r\n")) {
    Row row;
    bool filled = false;
    do {
      std::string& cell = row.emplace_back();
      while (in_line(at) && is_space(text[at])) ++at;
      if (dialect.quotes && in_line(at) && text[at] == '"') {
        for (++at; text.at(at) != '"' || text.substr(++at).starts_with('"'); ++at) cell += text[at];
        while (in_line(at) && is_space(text[at])) ++at;
        CHECK(!in_line(at) || text[at] == dialect.delimiter);
        filled = true;
      } else {
        while (in_line(at) && text[at] != dialect.delimiter) cell += text[at++];
        while (!cell.empty() && is_space(cell.back())) cell.pop_back();
        filled |= !cell.empty();
      }
    } while (in_line(at) && ++at);
    if (filled || (dialect.keeps_empty_rows && row.size() == dialect.width)) {
      CHECK(row.size() == dialect.width && (row.size() < 2 || row != dialect.header));
      rows.push_back(row);
    }
    if (at == text.size()) break;
  }
  return rows;
}

void check_numbers(const Cells& cells, const std::vector<Row>& rows, std::size_t column,
                   const Markers& markers, bool wide) {
  constexpr std::uint64_t kFill = 77;
  const NumberColumn columns[] = {{column, "float64", '.', kFill}, {column, "int64", '.', kFill}};
  const std::vector<Words> numbers = read_numbers(cells, columns, markers, wide);
  const Words &doubles = numbers[0], &integers = numbers[1];
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::string cell = rows[row][column];
    const bool missing = markers.has(cell);
    // Fortran's mark of an exponent counts only before a sign and two digits.
    if (const std::size_t at = cell.size() - 4; cell.size() > 4 && (cell[at] | 0x20) == 'd') {
      if (headrace::number::is_sign(cell[at + 1])) cell[at] = 'e';
    }
    char* end = nullptr;
    const double value = std::strtod(cell.c_str(), &end);
    if (doubles) {
      CHECK(missing || end == cell.c_str() + cell.size());
      CHECK(doubles[row] == (missing ? kFill : std::bit_cast<std::uint64_t>(value)));
    }
    if (integers) {
      const auto whole = static_cast<std::int64_t>(integers[row]);
      CHECK(missing ? integers[row] == kFill : static_cast<double>(whole) == value);
      const bool bare = !missing && cell.find_first_of(".eE") == cell.npos;
      CHECK(!bare || whole == std::strtoll(cell.c_str(), nullptr, 10));
    }
  }
}

std::string pattern_of(const std::string& cell) {
  using headrace::number::is_digit;
  std::string pattern = cell;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    if (is_digit(cell[i]) && (cell[i] != '0' || (i > 0 && is_digit(cell[i - 1])))) pattern[i] = '9';
  }
  return pattern;
}

}  // namespace

void fuzz(Input& input) {
  Dialect dialect;
  dialect.delimiter = input.one_of({',', ';', '\t', ' ', '.'});
  dialect.width = dialect.named = 1 + input.byte() % 5;
  if (!input.flag()) dialect.spaces = " \t";
  std::erase(dialect.spaces, dialect.delimiter);
  dialect.quotes = !input.flag();
  dialect.multiline = !input.flag();
  dialect.backslash = input.flag();
  dialect.quotes_may_be_text = input.flag();
  dialect.keeps_empty_rows = input.flag();
  if (input.flag()) dialect.comments = {"#", "//"};
  if (input.flag()) dialect.header.assign(dialect.width, "a");
  const Markers markers({"", "NA", input.flag() ? "-999" : "-"});

  const std::string_view text = text_of(input.content);
  CHECK(Cells::split(dialect, text, false).has_value() ==
        Cells::split(dialect, text, has_avx2()).has_value());
  for (const bool wide : {false, has_avx2()}) {
    const auto cells = Cells::split(dialect, text, wide);
    if (!cells) return;
    const std::vector<Row> rows = plain_rows(dialect, text);
    CHECK(cells->rows() == rows.size());
    std::vector<std::size_t> columns(dialect.width);
    std::iota(columns.begin(), columns.end(), 0);
    const Strings strings = read_strings(*cells, columns);
    const Cells* const parts[] = {&*cells};
    const auto found = find_patterns(parts, columns, markers, wide);
    const std::uint64_t* bound = strings.bounds.get();
    for (const std::size_t column : columns) {
      Patterns patterns;
      for (const Row& row : rows) {
        const char* const data = strings.text.data();
        CHECK(row[column] == std::string_view(data + bound[0], data + bound[1]));
        patterns.insert(markers.has(row[column]) ? "" : pattern_of(row[column]));
        ++bound;
      }
      for (const std::string& pattern : found[column]) CHECK(patterns.erase(pattern) == 1);
      for (const std::string& pattern : patterns) CHECK(std::regex_match(pattern, kPlain));
      check_numbers(*cells, rows, column, markers, wide);
    }
  }
}
