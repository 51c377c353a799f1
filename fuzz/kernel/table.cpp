// Every instruction set reads a table as the scalar one does, and that reads numbers as libc does.
#include <bit>
#include <cmath>
#include <string>
#include <tuple>

#include "input.h"
#include "table/numbered.h"
#include "table/rows.h"
#include "table/stack.h"

namespace {

using namespace headrace;
using namespace headrace::table;
using Texts = std::vector<std::string>;

struct Read {
  Buffer values;
  std::size_t rows = 0;
  std::vector<std::tuple<Fault, std::size_t, std::size_t, std::size_t, std::size_t>> bad;

  bool operator==(const Read&) const = default;
};

Layout layout_from(Input& input) {
  Syntax::Options options;
  options.delimiter = input.one_of({"", ",", "\t", ";", " ", "|", "::", "\xc2\xa6"});
  const auto [dtype, bytes] = input.one_of<std::pair<const char*, std::size_t>>(
      {{"float32", 4}, {"float64", 8}, {"float16", 2}, {"bfloat16", 2}, {"int8", 1}, {"int16", 2},
       {"int32", 4}, {"int64", 8}, {"uint8", 1}, {"uint16", 2}, {"uint32", 4}, {"uint64", 8}});
  const std::size_t width = std::max<std::size_t>(input.byte(), 1);
  const bool comma = input.flag() && options.delimiter != ",";
  const std::size_t flags = input.byte();
  options.style = {comma ? ',' : '.', (flags & 1) != 0};
  options.keeps_empty = (flags & 8) != 0;
  options.comments = input.one_of<Texts>({{"#"}, {}, {"%", "//"}, {"#", ";", "--"}});
  options.missing = input.one_of<Texts>({{}, {"", "NA"}, {"-999", "0.1", "#N/A"}, {"nan", "-", "0"}});
  const std::size_t trailing = input.byte() % 3 * !options.delimiter.empty();
  std::vector<std::uint32_t> columns;
  for (std::size_t picks = input.byte(); picks != 0; picks /= 8) {
    columns.push_back(static_cast<std::uint32_t>(picks % 8 % width));
  }
  if (const std::size_t fixed = input.byte(); fixed >= 240 && options.delimiter.empty()) {
    options.widths.assign(width, fixed - 239);
  }
  Layout layout(Syntax(options), dtype, std::string(bytes, '\x7f'), width, trailing, columns);
  layout.checks_points = (flags & 2) != 0;
  if (flags & 4) layout.totals = Words({"Total", "NA", "Sum:"});
  layout.refuses_rounding = (flags & 16) != 0 && std::string_view(dtype) == "float32";
  layout.keeps_blank = (flags & 32) != 0 && width == 1;
  return layout;
}

Read read_all(const Layout& layout, std::string_view text, std::size_t room, std::size_t most_bad) {
  Read read;
  Buffer out(room * layout.row_bytes());
  for (std::size_t at = 0; at < text.size();) {
    const Parsed parsed = parse(layout, text, at, std::as_writable_bytes(std::span(out)), most_bad);
    CHECK(at < parsed.next && parsed.next <= text.size());
    CHECK(parsed.rows <= room && parsed.bad.size() <= most_bad);
    for (const BadRow& bad : parsed.bad) {
      read.bad.emplace_back(bad.fault, read.rows + bad.row, bad.start, bad.end, bad.column);
    }
    read.values.insert(read.values.end(), out.data(), out.data() + parsed.rows * layout.row_bytes());
    read.rows += parsed.rows;
    at = parsed.next;
  }
  return read;
}

template <class F, class Native>
void check_number(std::string_view cell, Native wanted) {
  typename F::Bits bits{};
  const number::Status status = number::parse<F>(cell, {}, bits);
  CHECK(status == (std::isinf(wanted) ? number::Status::kOverflow : number::Status::kOk));
  CHECK(std::isinf(wanted) || bits == std::bit_cast<typename F::Bits>(wanted));
}

void check_first_numbers(const Syntax& syntax, std::string_view text) {
  Cells cells;
  syntax.split(text.substr(0, line_end(text, 0)), 8, cells);
  for (const std::string_view cell : cells) {
    if (!number::decimal(cell, {}) || cell.find_first_of("dD") != cell.npos) continue;
    check_number<number::Float32>(cell, std::strtof(std::string(cell).c_str(), nullptr));
    check_number<number::Float64>(cell, std::strtod(std::string(cell).c_str(), nullptr));
  }
}

// What dialect rules accept is the end of the table, with no bad row in it.
void check_dialect(const Layout& layout, std::string_view text, const Read& wanted, Input& input) {
  const std::size_t skip_lines = input.byte() % 3;
  const Texts titles = input.one_of<Texts>({{}, {"x y z"}, {"run 12", "x,y,z"}});
  const bool loose = input.flag();
  DialectRules like{layout, skip_lines, titles, {}, loose, loose, "", "", "",
                    layout.trailing, false};
  const std::size_t lines = input.byte();
  like.point_lines = lines % 4;
  like.maybe_header = lines / 4 % 3;
  Buffer out(wanted.values.size());
  if (const auto rows = read_text(like, text, std::as_writable_bytes(std::span(out)))) {
    CHECK(*rows <= wanted.rows);
    CHECK(text_of(wanted.values).ends_with(text_of(out).substr(0, *rows * layout.row_bytes())));
  }
}

}  // namespace

void fuzz(Input& input) {
  const Layout layout = layout_from(input);
  const std::string_view text = text_of(input.content);
  const std::size_t room = 256 - input.byte(), most_bad = 256 - input.byte();
  use_instruction_set("scalar");
  const Read wanted = read_all(layout, text, 256, 256);
  CHECK(row_starts(layout, text, 0).size() == wanted.rows + wanted.bad.size());
  for (const std::string& name : instruction_sets()) {
    if (name == "scalar") continue;
    use_instruction_set(name);
    CHECK(read_all(layout, text, room, most_bad) == wanted);
  }
  check_first_numbers(layout.syntax, text);
  check_dialect(layout, text, wanted, input);
  is_numbered_header(layout.syntax, text);

  std::size_t ends = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    ends += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
  }
  CHECK(count_line_ends(text) == ends);
}
