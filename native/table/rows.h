// Lines of text to rows of numbers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "table/syntax.h"

namespace headrace::table {

inline constexpr std::size_t kMostColumns = std::size_t{1} << 22;
// Offsets into a text are kept in 32 bits.
inline constexpr std::size_t kMostTextBytes = std::size_t{1} << 31;

// Words that a cell may be. Three bytes and its size clear nearly every cell that is none of them.
class Words {
 public:
  Words() = default;
  explicit Words(std::vector<std::string> words) : words_(std::move(words)) {
    for (const std::string& word : words_) {
      firsts_[byte(word.at(0))] |= bit(word);
      lasts_[byte(word.back())] |= bit(word);
    }
  }

  bool empty() const noexcept { return words_.empty(); }
  bool has(std::string_view cell) const noexcept {
    return !cell.empty() && (firsts_[byte(cell[0])] & lasts_[byte(cell.back())] & bit(cell)) != 0 &&
           std::ranges::find(words_, cell) != words_.end();
  }

 private:
  static std::size_t byte(char c) noexcept { return static_cast<unsigned char>(c); }
  static std::uint32_t bit(std::string_view word) noexcept {
    return std::uint32_t{1} << (word.size() + byte(word[word.size() / 2])) % 32;
  }

  std::vector<std::string> words_;
  std::array<std::uint32_t, 256> firsts_{};
  std::array<std::uint32_t, 256> lasts_{};
};

// What every row of a table must be, and which of its cells go where.
struct Layout {
  // Throws std::invalid_argument if the parts do not fit together.
  Layout(Syntax line_syntax, std::string_view dtype_name, std::string fill_bytes,
         std::size_t cell_count, std::size_t trailing_count, std::vector<std::uint32_t> selected);

  std::size_t row_items() const noexcept { return columns.empty() ? width : columns.size(); }
  std::size_t column_of(std::size_t item) const noexcept {
    return columns.empty() ? item : columns[item];
  }
  std::size_t row_bytes() const noexcept { return row_items() * fill.size(); }
  // As `Syntax::split`, but an empty line has cells only if it is to be read as a row.
  Fault split(std::string_view line, Cells& cells) const;
  // The first line from `at` on that may be a row. `at` may be in the middle of a "\r\n".
  std::size_t line_from(std::string_view text, std::size_t at) const noexcept;

  Syntax syntax;
  std::size_t dtype;
  // One value of the dtype, for cells that are declared missing.
  std::string fill;
  std::size_t width;
  // The empty cells that follow the `width` others on every row.
  std::size_t trailing;
  // Empty for all of them.
  std::vector<std::uint32_t> columns;
  // The first bytes of the comment markers.
  std::string markers;
  // Whether every line is left to `Syntax::split`.
  bool never_quick;
  // Whether any number of empty cells may follow the last, as unseen tabs do.
  bool loose_end;
  // Whether a cell with an ambiguous point is a fault.
  bool checks_points = false;
  // A row is bad if the first cell that it fills is one of these.
  Words totals;
  // Whether it is a fault if float32 changes a cell that has no exponent by 1 or more.
  bool refuses_rounding = false;
  // Whether a blank line is a row, whose only cell is empty.
  bool keeps_blank = false;
};

struct BadRow {
  Fault fault;
  // The good rows before it.
  std::size_t row;
  // Its line, without the line end.
  std::size_t start;
  std::size_t end;
  // The cell at fault, where one is.
  std::size_t column;
};

struct Parsed {
  std::size_t rows = 0;
  // Where to go on from: the size of the text, unless `out` or `bad` filled up.
  std::size_t next = 0;
  std::vector<BadRow> bad;
};

// Reads lines from `start` until the text ends, a row finds `out` full, or `most_bad` are bad.
Parsed parse(const Layout& layout, std::string_view text, std::size_t start,
             std::span<std::byte> out, std::size_t most_bad);

// Where each line from `start` on begins that `parse` takes for a row, good or bad.
std::vector<std::int64_t> row_starts(const Layout& layout, std::string_view text,
                                     std::size_t start);

// The ways to parse that this CPU has, slowest first. All give the same results.
std::vector<std::string> instruction_sets();
// For tests. The fastest is used until this is called.
void use_instruction_set(std::string_view name);
bool uses_avx2() noexcept;

}  // namespace headrace::table
