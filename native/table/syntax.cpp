#include "table/syntax.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "common/simd.h"

namespace headrace::table {
namespace {

constexpr std::size_t kJudgedCells = 256;

constexpr std::string_view kCommonErrors[] = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                              "#NAME?", "#NUM!",   "#NULL!"};
constexpr std::size_t kLongestError = 16;

// What a spreadsheet writes in place of a value, in any language: #DIV/0!, #WERT!, #NAME?, #N/D.
bool is_spreadsheet_error(std::string_view cell) noexcept {
  if (cell.starts_with("#N/A ") || cell == "#NV" || cell == "#NB") return true;
  const auto odd = [](char c) { return is_blank(c) || (c >= 'a' && c <= 'z'); };
  return cell.size() >= 4 && cell.size() <= kLongestError && cell[0] == '#' && cell[1] != '#' &&
         (cell.starts_with("#N/") || cell.back() == '!' || cell.back() == '?') &&
         std::ranges::none_of(cell, odd);
}

constexpr bool continues_character(char c) noexcept { return (c & 0xc0) == 0x80; }

simd::Block block_at(std::string_view text, std::size_t at) noexcept {
  const std::size_t left = text.size() - at;
  return left >= simd::kBlockBytes ? simd::Block(text.data() + at)
                                   : simd::partial_block(text.data() + at, left);
}

}  // namespace

std::size_t line_end(std::string_view text, std::size_t from) noexcept {
  for (; from < text.size(); from += simd::kBlockBytes) {
    const simd::Block block = block_at(text, from);
    if (const std::uint64_t ends = block.equals('\n') | block.equals('\r')) {
      return from + static_cast<std::size_t>(std::countr_zero(ends));
    }
  }
  return text.size();
}

std::size_t count_line_ends(std::string_view text) noexcept {
  std::size_t count = 0;
  std::uint64_t carry = 0;
  for (std::size_t at = 0; at < text.size(); at += simd::kBlockBytes) {
    const simd::Block block = block_at(text, at);
    const std::uint64_t returns = block.equals('\r');
    const std::uint64_t feeds = block.equals('\n') & ~(returns << 1 | carry);
    count += static_cast<std::size_t>(std::popcount(returns | feeds));
    carry = returns >> 63;
  }
  return count;
}

Syntax::Syntax(Options options) : options_(std::move(options)) {
  const std::string& delimiter = options_.delimiter;
  const auto stop_at = [&](char c) { stops_[static_cast<unsigned char>(c)] = true; };
  if (delimiter.empty()) {
    stop_at(' ');
    stop_at('\t');
  } else {
    stop_at(delimiter[0]);
    quotes_ = std::all_of(delimiter.begin() + 1, delimiter.end(), continues_character);
  }
  for (const std::string& marker : options_.comments) stop_at(marker.at(0));
  for (const std::string& text : options_.missing) {
    // The option may have been typed with a point, whatever the file uses.
    auto value = number::decimal(text, options_.style);
    if (!value) value = number::decimal(text, {});
    if (value) missing_numbers_.emplace_back(value->negative, value->exact());
  }
}

std::string_view Syntax::trim(std::string_view cell) noexcept {
  while (!cell.empty() && is_blank(cell.front())) cell.remove_prefix(1);
  while (!cell.empty() && is_blank(cell.back())) cell.remove_suffix(1);
  return cell;
}

bool Syntax::is_number(std::string_view cell) const {
  number::Float32::Bits ignored;
  return number::parse<number::Float32>(cell, options_.style, ignored) !=
         number::Status::kNotANumber;
}

bool Syntax::is_missing(std::string_view cell) const {
  if (std::ranges::find(options_.missing, cell) != options_.missing.end()) return true;
  if (missing_numbers_.empty()) return false;
  const auto value = number::decimal(cell, options_.style);
  return value && std::ranges::count(missing_numbers_, std::pair(value->negative, value->exact()));
}

Fault Syntax::split(std::string_view line, std::size_t most, Cells& cells) const {
  cells.clear();
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  Fault fault = Fault::kNone;
  if (!options_.widths.empty()) {
    split_by_width(line, cells);
  } else if (options_.delimiter.empty()) {
    split_at_blanks(line, most, cells);
  } else {
    fault = split_at_delimiter(line, most, cells);
  }
  if (cells.empty()) return fault;
  const auto used =
      static_cast<std::size_t>(cells.back().data() - line.data()) + cells.back().size();
  return line.substr(0, used).find('\0') == std::string_view::npos ? fault : Fault::kNul;
}

bool Syntax::is_padding(char c) const noexcept {
  return is_blank(c) && !options_.delimiter.starts_with(c);
}

bool Syntax::ends_cell(std::string_view rest) const noexcept {
  if (rest.empty()) return true;
  return options_.delimiter.empty() ? is_blank(rest[0]) : rest.starts_with(options_.delimiter);
}

bool has_ambiguous_point(std::string_view cell) noexcept {
  if (!cell.empty() && number::is_sign(cell[0])) cell.remove_prefix(1);
  if (cell.size() < 5 || cell.size() > 7 || cell[0] == '0') return false;
  const std::size_t point = cell.size() - 4;
  return cell[point] == '.' && std::ranges::all_of(cell.substr(0, point), number::is_digit) &&
         std::ranges::all_of(cell.substr(point + 1), number::is_digit);
}

bool Syntax::shows_point(std::string_view line) const {
  if (line.find('.') == std::string_view::npos) return false;
  Cells cells;
  split(line, kJudgedCells, cells);
  return std::ranges::any_of(cells, [&](std::string_view cell) {
    return cell.find('.') != std::string_view::npos && !has_ambiguous_point(cell) &&
           is_number(cell);
  });
}

// Whether `rest` starts with a spreadsheet's error, or its #### for a value that did not fit.
bool Syntax::holds_no_value(std::string_view rest) const {
  const bool blanks = options_.delimiter.empty();
  const std::size_t end =
      std::min(blanks ? rest.find_first_of(" \t") : rest.find(options_.delimiter), rest.size());
  const std::string_view cell = trim(rest.substr(0, end));
  const std::string_view next =
      trim(rest.substr(std::min(end + options_.delimiter.size(), rest.size())));
  const bool number_next =
      !next.empty() && (number::is_digit(next[0]) || number::is_sign(next[0]));
  if (std::ranges::count(kCommonErrors, cell) != 0) return true;
  // Between blanks, "#NOTE! ..." is more likely a comment.
  if (is_spreadsheet_error(cell)) return !blanks || next.empty() || number_next || next[0] == '#';
  return !blanks && number_next && cell.size() >= 4 &&
         cell.find_first_not_of('#') == std::string_view::npos;
}

// A marker is part of the cell in 1.#IND, in #N/A, and in a text that is declared missing.
bool Syntax::starts_comment(std::string_view line, std::size_t cell, std::size_t at) const {
  const std::string_view here = line.substr(at);
  const auto marks = [&](const std::string& marker) { return here.starts_with(marker); };
  if (std::ranges::none_of(options_.comments, marks)) return false;

  const std::string_view rest = line.substr(cell);
  const auto is_cell = [&](std::string_view text) {
    if (text.size() <= at - cell || !rest.starts_with(text)) return false;
    std::string_view after = rest.substr(text.size());
    while (!ends_cell(after) && is_padding(after[0])) after.remove_prefix(1);
    return ends_cell(after);
  };
  if (rest[0] == '#' && (at == cell || rest.starts_with("####")) && holds_no_value(rest)) {
    // Within a run of hashes every one is spared, but not a comment that follows the run.
    if (rest.substr(0, at - cell).find_first_not_of('#') == std::string_view::npos) return false;
  }
  if (std::ranges::any_of(options_.missing, is_cell)) return false;

  // With few decimals Windows wrote 1.#J or 1.#IO, which must fail rather than read as 1.
  std::string_view before = line.substr(cell, at - cell);
  if (before.size() == 3 && number::is_sign(before[0])) before.remove_prefix(1);
  const bool after_one =
      before.size() == 2 && before[0] == '1' && before[1] == options_.style.point;
  return !(after_one && here[0] == '#' && here.size() > 1 && here[1] > ' ');
}

std::size_t Syntax::cell_end(std::string_view line, std::size_t from) const {
  for (std::size_t at = from; at < line.size(); ++at) {
    if (stops_[static_cast<unsigned char>(line[at])] &&
        (ends_cell(line.substr(at)) || starts_comment(line, from, at))) {
      return at;
    }
  }
  return line.size();
}

void Syntax::split_at_blanks(std::string_view line, std::size_t most, Cells& cells) const {
  for (std::size_t at = 0; cells.size() < most;) {
    while (at < line.size() && is_blank(line[at])) ++at;
    const std::size_t end = cell_end(line, at);
    if (end != at) cells.push_back(line.substr(at, end - at));
    if (end == line.size() || !is_blank(line[end])) return;
    at = end;
  }
}

Fault Syntax::split_at_delimiter(std::string_view line, std::size_t most, Cells& cells) const {
  bool bare = true;
  for (std::size_t at = 0; cells.size() < most; at += options_.delimiter.size()) {
    while (at < line.size() && is_padding(line[at])) ++at;
    const std::size_t start = at;
    if (quotes_ && line.substr(at).starts_with('"')) {
      at = line.find('"', at + 1);
      while (at != std::string_view::npos && line.substr(at + 1).starts_with('"')) {
        at = line.find('"', at + 2);
      }
      if (at == std::string_view::npos) {
        cells.push_back(line.substr(start));
        return Fault::kQuote;
      }
      const std::size_t close = at;
      at = cell_end(line, close + 1);
      const bool whole = trim(line.substr(close + 1, at - close - 1)).empty();
      cells.push_back(
          trim(whole ? line.substr(start + 1, close - start - 1) : line.substr(start, at - start)));
      // A lone "" is how a table of one column writes an empty cell.
      if (start == 0 && at == line.size()) bare = false;
    } else {
      at = cell_end(line, at);
      cells.push_back(trim(line.substr(start, at - start)));
    }
    bare = bare && cells.back().empty();
    if (!line.substr(at).starts_with(options_.delimiter)) {
      if (bare && !(options_.keeps_empty && cells.size() > 1)) cells.clear();
      break;
    }
  }
  return Fault::kNone;
}

void Syntax::split_by_width(std::string_view line, Cells& cells) const {
  std::size_t used = 0;
  while ((used = cell_end(line, used)) < line.size() && is_blank(line[used])) ++used;
  line = line.substr(0, used);
  if (trim(line).empty()) return;
  // Editors strip the blanks that stand for empty cells at the end of a line.
  const bool may_be_empty = is_missing("");
  for (const std::size_t width : options_.widths) {
    if (line.empty() && !may_be_empty) return;
    std::size_t end = 0;
    for (std::size_t taken = 0; taken < width && end < line.size(); ++taken) {
      ++end;
      while (options_.utf8 && end < line.size() && continues_character(line[end])) ++end;
    }
    cells.push_back(trim(line.substr(0, end)));
    line.remove_prefix(end);
  }
  if (!trim(line).empty()) cells.push_back(trim(line));
}

}  // namespace headrace::table
