// The quick path's second step: the selected cells of a run of plain rows, as one list.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>

#include "common/number_simd.h"
#include "table/marks.h"
#include "table/rows.h"

namespace headrace::table {

class PlainRows {
 public:
  // A few hundred cells, in a multiple of four rows so that vectors come out even, or one long row.
  explicit PlainRows(const Layout& layout)
      : most_rows_(layout.row_items() > kCells ? 1 : kCells / layout.row_items() / 4 * 4 + 4),
        cells_(new number::Span[most_rows_ * layout.row_items()]),
        starts_(new std::size_t[most_rows_ + 1]) {}
  virtual ~PlainRows() = default;

  // Collects up to `room` rows from `start` on, and returns how many. It stops at the first line
  // that it cannot vouch for.
  virtual std::size_t collect(std::size_t start, std::size_t room) noexcept = 0;
  // Allows `collect` to start at a line that it has passed.
  virtual void rewind() noexcept = 0;

  std::size_t most_rows() const noexcept { return most_rows_; }
  // Without the spaces around them.
  const number::Span* cells() const noexcept { return cells_.get(); }
  // Of a collected row's line, or of the line after the last.
  std::size_t start_of(std::size_t row) const noexcept { return starts_[row]; }

 protected:
  static constexpr std::size_t kCells = 480;

  const std::size_t most_rows_;
  const std::unique_ptr<number::Span[]> cells_;
  const std::unique_ptr<std::size_t[]> starts_;
};

template <class Block, bool Delimited>
class MarkedRows : public PlainRows {
 public:
  MarkedRows(const Layout& layout, std::string_view text)
      : PlainRows(layout), layout_(layout), text_(text), marks_(layout, text) {}

  void rewind() noexcept override { marks_.forget(); }

  std::size_t collect(std::size_t start, std::size_t room) noexcept override {
    const std::string_view text = text_;
    const std::span<const std::uint32_t> columns = layout_.columns;
    const std::size_t width = layout_.width;
    const std::size_t trailing = layout_.trailing;
    const bool labelled = !layout_.totals.empty();
    number::Span* cell = cells_.get();
    std::size_t rows = 0;
    for (; rows < room; ++rows) {
      while (start < text.size() && is_line_end(text[start])) ++start;
      if (start < number::kMargin || start == text.size() || text[start] == kByteOrderMark[0])
        break;
      const std::uint32_t* const edges = marks_.row(start);
      if (edges == nullptr) break;
      if constexpr (Delimited) {
        // A row with nothing in its first cell may be bare delimiters.
        const number::Span first =
            unpadded(text.data(), {static_cast<std::uint32_t>(start), edges[0]});
        if (first.start == first.end || text[first.start] == '\t') break;
        if (edges[width + trailing - 1] - edges[width - 1] != trailing) break;
        if (labelled && is_totals(first)) break;
        number::Span* const row = cell;
        if (columns.empty()) {
          *cell++ = first;
          for (std::size_t i = 1; i < width; ++i) *cell++ = {edges[i - 1] + 1, edges[i]};
        }
        for (const std::size_t i : columns) {
          *cell++ = i == 0 ? first : number::Span{edges[i - 1] + 1, edges[i]};
        }
        if (marks_.padded()) {
          for (number::Span& each : std::span(row, cell)) each = unpadded(text.data(), each);
        }
      } else {
        if (labelled && is_totals({edges[0], edges[1]})) break;
        if (columns.empty()) {
          for (std::size_t i = 0; i < width; ++i) *cell++ = {edges[2 * i], edges[2 * i + 1]};
        }
        for (const std::size_t i : columns) std::memcpy(cell++, edges + 2 * i, sizeof *cell);
      }
      starts_[rows] = start;
      start = marks_.line_end() + 1;
    }
    starts_[rows] = start;
    return rows;
  }

 private:
  bool is_totals(number::Span cell) const noexcept {
    while (is_blank(text_[cell.end - 1]) && cell.end - cell.start > 1) --cell.end;
    return layout_.totals.has({text_.data() + cell.start, cell.end - cell.start});
  }

  static number::Span unpadded(const char* text, number::Span cell) noexcept {
    while (text[cell.start] == ' ' && cell.start != cell.end) ++cell.start;
    while (text[cell.end - 1] == ' ' && cell.start != cell.end) --cell.end;
    return cell;
  }

  const Layout& layout_;
  const std::string_view text_;
  Marks<Block, Delimited> marks_;
};

#if defined(__x86_64__)

template <bool Delimited>
class Avx2Rows : public MarkedRows<Avx2Block, Delimited> {
 public:
  using MarkedRows<Avx2Block, Delimited>::MarkedRows;

  // Flattened, so that all of the loop is compiled for AVX2 and no copy that others call is.
  [[HEADRACE_AVX2, gnu::flatten]] std::size_t collect(std::size_t start,
                                                      std::size_t room) noexcept override {
    return MarkedRows<Avx2Block, Delimited>::collect(start, room);
  }
};

#endif

}  // namespace headrace::table
