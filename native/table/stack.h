// Many small local files to one array, with no Python between them.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/rows.h"

namespace headrace::table {

// What the top of one file was found to be, and what shows that another's is the same.
struct DialectRules {
  Layout layout;
  std::size_t skip_lines;
  // The lines above the data, other than comments and empty ones.
  std::vector<std::string> titles;
  // Which of them names the columns, and so must be the same to the letter.
  std::optional<std::size_t> header;
  // Whether one run of digits in a title is as good as another.
  bool any_digits;
  // Whether one word in a title is as good as another.
  bool any_words;
  // A comment that must be among them, as the last: it names the columns.
  std::string comment;
  // Bytes that no row may have, and bytes that the first or last cell of the first row must.
  std::string absent;
  std::string present;
  // How many empty cells end the first row.
  std::size_t empty_cells;
  // Whether what follows the wanted rows is left unread.
  bool stops_early;
  // If not 0, one of this many lines from the first row on must show a point.
  std::size_t point_lines = 0;
  // Which line, of the titles and the first row, is a header if `is_numbered_header` says so.
  std::optional<std::size_t> maybe_header = std::nullopt;
};

// How many rows the file at `at` put into `out`. Nothing if it is not like this, or has a bad row.
std::optional<std::size_t> read_text(const DialectRules& like, std::string_view text,
                                     std::span<std::byte> out, std::size_t at = 0);

// Fills one equal share of `out` for each path, which ends in a NUL. Returns the indices of those
// that it left: files that are not regular, are large, match no dialect, or do not exactly fill
// their share. `listed` says that a listing has shown that none is a pipe.
std::vector<std::size_t> read_files(std::string_view paths, bool listed,
                                    std::span<const DialectRules* const> dialects,
                                    std::span<std::byte> out);

}  // namespace headrace::table
