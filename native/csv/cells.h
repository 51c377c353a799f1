// Splitting CSV text into cells. What is not a run of good rows is left to the grammar in Python.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/bytes.h"
#include "common/number_simd.h"

namespace headrace::csv {

using number::Span;

// Whether the processor has AVX2. Each function that takes `wide` gives the same without it.
bool has_avx2() noexcept;

struct Dialect {
  char delimiter = ',';
  // The blanks that are dropped around a cell.
  std::string spaces;
  bool quotes = true;
  bool backslash = false;
  bool multiline = true;
  // Whether a quote that joins lines may be plain text, as between tabs.
  bool quotes_may_be_text = false;
  std::vector<std::string> comments;
  // The cells of a row, and how many of those have a name. The others must be empty.
  std::size_t width = 1;
  std::size_t named = 1;
  std::vector<std::string> header;
  bool keeps_empty_rows = false;
};

// Rows of equally many cells. It does not change once it is made, so threads may share it.
class Cells {
 public:
  // Few enough rows that their text stays in the first-level cache while each column is read.
  static constexpr std::size_t kTileRows = 128;
  static constexpr std::uint32_t kWindow = 57;

  // Cells that were split elsewhere, row after row.
  Cells(std::span<const std::string_view> cells, std::size_t width);

  // Nothing if the text has a bad row, a comment, a byte-order mark or an escape by backslash.
  static std::optional<Cells> split(const Dialect& dialect, std::string_view text, bool wide);

  std::size_t rows() const noexcept { return firsts_.size(); }
  std::size_t width() const noexcept { return width_; }

  // Spans count from here, and have number::kMargin readable bytes on both sides.
  const char* text() const noexcept { return text_.get(); }
  std::string_view view(Span span) const noexcept {
    return {text() + span.start, span.end - span.start};
  }

  // The offsets of the edge before a row, and of the edge after each of its cells.
  const std::uint32_t* edges_of(std::size_t row) const noexcept { return &edges_[firsts_[row]]; }

  // A bit for each of the kWindow bytes from `at` on, which is set at an edge.
  std::uint64_t edge_bits(std::uint32_t at) const noexcept {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(edge_bits_.data());
    return load<std::uint64_t>(bytes + at / 8) >> at % 8 & ((std::uint64_t{1} << kWindow) - 1);
  }

  Span cell(std::size_t row, std::size_t column) const noexcept {
    const std::uint32_t* const edge = edges_of(row) + column;
    return content({edge[0] + 1, edge[1]});
  }

  void require_columns(std::span<const std::size_t> columns) const;

  // Calls `visit(i, first_row, spans)` for the cells of each `columns[i]`, a tile at a time. A
  // column for which it returns false gets no more calls.
  template <class Visit>
  [[gnu::always_inline]] void each_tile(std::span<const std::size_t> columns, Visit visit) const {
    require_columns(columns);
    std::vector<char> wanted(columns.size(), true);
    std::array<Span, kTileRows> spans;
    for (std::size_t row = 0; row < rows(); row += kTileRows) {
      const std::span tile(spans.data(), std::min(kTileRows, rows() - row));
      for (std::size_t i = 0; i < columns.size(); ++i) {
        if (!wanted[i]) continue;
        const std::uint32_t* const edges = edges_.get() + columns[i];
        const std::uint32_t* first = firsts_.data() + row;
        for (Span& span : tile) {
          // Both edges are one word, whose low half is that before the cell.
          const auto* const both = reinterpret_cast<const std::uint8_t*>(edges + *first++);
          span = std::bit_cast<Span>(load<std::uint64_t>(both) + 1);
        }
        if (wrapped_) {
          for (Span& span : tile) span = content(span);
        }
        wanted[i] = visit(i, row, std::span<const Span>(tile));
      }
    }
  }

 private:
  friend class Splitter;

  static constexpr std::uint32_t kMargin = 128;
  static constexpr std::uint8_t kSpace = 1, kQuote = 2;

  Cells(std::size_t bytes, std::size_t most_edges, std::size_t width);

  std::uint8_t kind_at(std::uint32_t at) const noexcept {
    return kinds_[static_cast<std::uint8_t>(text_[at])];
  }

  // Without its padding and its quotes.
  Span content(Span span) const noexcept {
    if ((kind_at(span.start) | kind_at(span.end - 1)) == 0) [[likely]]
      return span;
    while (span.start < span.end && kind_at(span.start) == kSpace) ++span.start;
    if (kind_at(span.start) == kQuote) {
      while (text_[--span.end] != '"') {
      }
      return {span.start + 1, span.end};
    }
    while (span.start < span.end && kind_at(span.end - 1) == kSpace) --span.end;
    return span;
  }

  std::size_t width_;
  std::unique_ptr<char[]> text_;
  // The offsets of the delimiters and line ends. A cell lies between two that follow each other.
  std::unique_ptr<std::uint32_t[]> edges_;
  std::vector<std::uint64_t> edge_bits_;
  // For each row, the index of the edge before it.
  std::vector<std::uint32_t> firsts_;
  // Whether any cell may have padding or quotes.
  bool wrapped_ = false;
  std::array<std::uint8_t, 256> kinds_{};
};

}  // namespace headrace::csv
