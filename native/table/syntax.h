// How a line is cut into cells. This is the definition: the quick path only takes what it can
// see that this would cut the same way.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "common/number.h"

namespace headrace::table {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

constexpr bool is_blank(char c) noexcept { return c == ' ' || c == '\t'; }
constexpr bool is_line_end(char c) noexcept { return c == '\n' || c == '\r'; }

// The offset of the first '\n' or '\r' from `from` on, or the size.
std::size_t line_end(std::string_view text, std::size_t from) noexcept;

// "\r\n" counts once. A final '\r' counts, so the text must not stop inside a "\r\n".
std::size_t count_line_ends(std::string_view text) noexcept;

// Whether it is spelt as 1.234 is, whose point may as well separate thousands.
bool has_ambiguous_point(std::string_view cell) noexcept;

enum class Fault {
  kNone,
  kWidth,
  kNotANumber,
  kOverflow,
  kNotWhole,
  kQuote,
  kNul,
  kAmbiguousPoint,
  kTotals,
  kRounded
};

using Cells = std::vector<std::string_view>;

class Syntax {
 public:
  struct Options {
    // Empty for runs of blanks, and for fixed widths.
    std::string delimiter;
    std::vector<std::size_t> widths;
    std::vector<std::string> comments;
    std::vector<std::string> missing;
    number::Style style;
    // Whether a character may be several bytes.
    bool utf8 = true;
    // Whether a line of nothing but delimiters has cells.
    bool keeps_empty = false;
  };

  explicit Syntax(Options options);

  const Options& options() const noexcept { return options_; }

  // Leaves no cells for a line that is blank, a comment or bare delimiters. Cells lose their
  // padding and quotes. It stops after `most`, so that a line cannot ask for much memory.
  Fault split(std::string_view line, std::size_t most, Cells& cells) const;

  bool is_number(std::string_view cell) const;
  bool is_missing(std::string_view cell) const;
  // Whether a number on it has a point that is not ambiguous.
  bool shows_point(std::string_view line) const;

  // `cell` without blanks at either end.
  static std::string_view trim(std::string_view cell) noexcept;

 private:
  bool is_padding(char c) const noexcept;
  bool holds_no_value(std::string_view rest) const;
  bool starts_comment(std::string_view line, std::size_t cell, std::size_t at) const;
  std::size_t cell_end(std::string_view line, std::size_t from) const;
  bool ends_cell(std::string_view rest) const noexcept;
  void split_at_blanks(std::string_view line, std::size_t most, Cells& cells) const;
  Fault split_at_delimiter(std::string_view line, std::size_t most, Cells& cells) const;
  void split_by_width(std::string_view line, Cells& cells) const;

  Options options_;
  bool quotes_ = false;
  // The bytes at which a cell may end.
  std::array<bool, 256> stops_{};
  std::vector<std::pair<bool, number::Exact>> missing_numbers_;
};

}  // namespace headrace::table
