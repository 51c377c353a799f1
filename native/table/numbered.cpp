#include "table/numbered.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "common/simd.h"
#include "table/marks.h"
#include "table/rows.h"

namespace headrace::table {
namespace {

constexpr std::size_t kSureColumns = 3;
constexpr std::size_t kIndexRows = 16;

bool is_integer(std::string_view cell) noexcept {
  number::detail::take_sign(cell);
  return !cell.empty() && std::ranges::all_of(cell, number::is_digit);
}

// The start of the first line from `at` on that may have an integer, or the size. To cut every line
// into cells would take longer than to read the table.
template <class Block>
std::size_t find_suspect(std::string_view text, std::size_t at, bool first_cell_too) noexcept {
  std::array<char, simd::kBlockBytes> tail;
  std::uint64_t carry = first_cell_too;
  for (std::size_t base = at; base <= text.size(); base += simd::kBlockBytes) {
    const std::size_t left = text.size() - base;
    const char* bytes = text.data() + base;
    if (left < simd::kBlockBytes) {
      tail.fill('\n');
      std::copy_n(bytes, left, tail.data());
      bytes = tail.data();
    }
    const Block block(bytes);
    const std::uint64_t ends = block.any_of(',', '\n', '\r');
    const std::uint64_t before = first_cell_too ? ends : block.any_of(',');
    // A bit added at the start of a cell runs on to its first point, or else to its end.
    const std::uint64_t inside = ~(ends | block.any_of('.'));
    const std::uint64_t sum = inside + (before << 1 | carry);
    carry = before >> 63 | (sum < inside);
    for (std::uint64_t found = sum & ends; found != 0; found &= found - 1) {
      const std::size_t end = base + static_cast<std::size_t>(std::countr_zero(found));
      if (end == at || end > text.size()) continue;
      const char last = text[end - 1];
      if (last == ',' || last >= 'A' || is_line_end(last)) continue;
      return std::max(text.find_last_of("\r\n", end - 1) + 1, at);
    }
  }
  return text.size();
}

#if defined(__x86_64__)
[[HEADRACE_AVX2, gnu::flatten]] std::size_t find_with_avx2(std::string_view text, std::size_t at,
                                                           bool first_cell_too) noexcept {
  return find_suspect<Avx2Block>(text, at, first_cell_too);
}
#endif

std::size_t next_suspect(std::string_view text, std::size_t at, bool first_cell_too) noexcept {
#if defined(__x86_64__)
  if (uses_avx2()) return find_with_avx2(text, at, first_cell_too);
#endif
  return find_suspect<BaselineBlock<simd::Block>>(text, at, first_cell_too);
}

// Whether the first column of these rows is 0, 1, 2 and so on.
bool has_index(const Syntax& syntax, std::string_view text, Cells& cells) {
  std::size_t rows = 0;
  for (std::size_t at = 0, end = 0; at < text.size() && rows < kIndexRows; at = end + 1) {
    end = line_end(text, at);
    syntax.split(text.substr(at, end - at), 2, cells);
    if (!cells.empty() && cells[0] != std::to_string(rows++)) return false;
  }
  return rows > 1;
}

// Whether these columns have a number, and none that is written as an integer.
bool only_floats(const Syntax& syntax, std::string_view text,
                 const std::vector<std::size_t>& columns, Cells& cells) {
  bool some = false;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    if (some) at = next_suspect(text, at, columns[0] == 0);
    end = line_end(text, at);
    syntax.split(text.substr(at, end - at), kMostColumns, cells);
    for (const std::size_t column : columns) {
      if (column >= cells.size()) break;
      if (is_integer(cells[column])) return false;
      some = some || syntax.is_number(cells[column]);
    }
  }
  return some;
}

}  // namespace

bool counts_from_zero(const Syntax& syntax, const Cells& cells) {
  if (cells.size() > 1 && syntax.options().delimiter != ",") return false;
  std::size_t count = 0;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    // Only the index has no name, so a later gap is a missing value.
    if (i != 0 && count < kSureColumns && (cells[i].empty() || cells[i] == "NA")) return false;
    if (cells[i] == std::to_string(count)) {
      ++count;
    } else if (syntax.is_number(cells[i])) {
      return false;
    }
  }
  return count != 0;
}

std::optional<bool> is_numbered_header(const Syntax& syntax, std::string_view text) {
  Cells cells;
  const std::size_t end = line_end(text, 0);
  syntax.split(text.substr(0, end), kMostColumns, cells);
  if (!counts_from_zero(syntax, cells)) return false;
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (is_integer(cells[i])) columns.push_back(i);
  }
  const bool unnamed_index = cells[0].empty();
  text.remove_prefix(end);
  text = text.substr(0, line_end(text, kNumberedBytes));
  if (unnamed_index && has_index(syntax, text, cells)) return true;
  const bool floats = only_floats(syntax, text, columns, cells);
  if (floats && columns.size() >= kSureColumns) return true;
  if (floats || unnamed_index) return std::nullopt;
  return false;
}

}  // namespace headrace::table
