// Rows that printf or Fortran wrote with one format, such as %14.6e. They differ only in digits and
// signs, so they are compared with one that the syntax has read, and no cell has to be looked for.
#pragma once

#if defined(__x86_64__)

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/number_avx2.h"
#include "table/rows.h"

namespace headrace::table {

// A minus takes the place of a space, as with %14.6e, or moves the rest of its row, as with %.6e.
enum class Minus { kInPlace, kInserted };

class Stencil {
 public:
  static constexpr std::size_t kMostBytes = 4096;

  Stencil(const Layout& layout, Minus minus)
      : layout_(layout),
        minus_(minus),
        items_(layout.row_items()),
        // A multiple of four rows, so that vectors come out even.
        most_rows_(kCells / items_ / 4 * 4 + 4) {}

  // Whether a digit or a sign may be changed for another, with no effect on how a line is cut.
  static bool suits(const Layout& layout) {
    const std::string special = layout.markers + layout.syntax.options().delimiter;
    return special.find_first_of("0123456789+- ") == std::string::npos;
  }

  // `row` is a good one with its line ends, and `cells` are views of it. Returns whether all that
  // are selected are spelt alike.
  bool learn(std::string_view row, const Cells& cells) {
    // A digit may decide whether a marker starts a comment, as in 1.#INF.
    if (row.size() > kMostBytes || row.find_first_of(layout_.markers) != std::string_view::npos)
      return false;
    const char point = layout_.syntax.options().style.point;
    fraction_ = number::avx2::fraction_of(cells[layout_.column_of(0)], point);
    for (std::size_t i = 0; i < items_; ++i) {
      const std::size_t fraction = number::avx2::fraction_of(cells[layout_.column_of(i)], point);
      if (fraction == 0 || fraction != fraction_) return false;
    }
    parts_.clear();
    spans_.resize(most_rows_ * items_);
    starts_.resize(most_rows_ + 1);
    return minus_ == Minus::kInPlace ? learn_row(row, cells) : learn_cells(row, cells);
  }

  // How many rows from the start of `text` fit, up to `room`. It leaves a margin at the end.
  std::size_t count(std::string_view text, std::size_t room) noexcept {
    text.remove_suffix(std::min(text.size(), number::kMargin));
    room = std::min(room, most_rows_);
    return minus_ == Minus::kInPlace ? count_rows(text, room) : follow_cells(text, room);
  }

  std::size_t most_rows() const noexcept { return most_rows_; }
  std::size_t fraction() const noexcept { return fraction_; }
  // These count from the start of the first row that `count` found.
  std::size_t start_of(std::size_t row) const noexcept { return starts_[row]; }
  std::span<const number::Span> spans() const noexcept { return spans_; }

 private:
  static constexpr std::size_t kWidth = 32;
  static constexpr std::size_t kCells = 128;

  // A byte fits if it is `least`, up to `more` above that, or `other`.
  struct alignas(kWidth) Part {
    std::array<char, kWidth> least, more, other;
    // Only where a part is a cell with what follows it, less its minus.
    std::uint32_t size, cell_size;

    void allow(std::size_t at, char from, int above, char also) noexcept {
      least[at] = from;
      more[at] = static_cast<char>(above);
      other[at] = also;
    }

    [[HEADRACE_AVX2]] __m256i misfits(const char* text) const noexcept {
      const __m256i bytes = load(text);
      return _mm256_subs_epu8(_mm256_sub_epi8(bytes, load(least.data())), load(more.data())) &
             ~_mm256_cmpeq_epi8(bytes, load(other.data()));
    }
  };

  [[HEADRACE_AVX2]] static __m256i load(const char* bytes) noexcept {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
  }

  static std::uint32_t offset(std::string_view row, std::string_view cell) noexcept {
    return static_cast<std::uint32_t>(cell.data() - row.data());
  }

  // Whether a minus may come and go here.
  bool is_open(std::string_view row, std::size_t at) const noexcept {
    return minus_ == Minus::kInPlace && (row[at] == ' ' || row[at] == '-') && at + 1 < row.size() &&
           number::is_digit(row[at + 1]) &&
           (at == 0 || row[at - 1] == ' ' ||
            row.substr(at - 1, 1) == layout_.syntax.options().delimiter);
  }

  Part& add_part(std::string_view row, std::size_t start, std::size_t end) {
    Part& part = parts_.emplace_back();
    part.more.fill(static_cast<char>(255));
    for (std::size_t at = start; at < end; ++at) {
      if (number::is_digit(row[at])) {
        part.allow(at - start, '0', 9, '0');
      } else if (is_open(row, at)) {
        part.allow(at - start, ' ', 0, '-');
      } else if (at != 0 && number::is_sign(row[at]) && number::is_exponent_mark(row[at - 1])) {
        part.allow(at - start, '+', 0, '-');
      } else {
        part.allow(at - start, row[at], 0, row[at]);
      }
    }
    return part;
  }

  bool learn_row(std::string_view row, const Cells& cells) {
    longest_ = static_cast<std::uint32_t>(row.size());
    for (std::size_t at = 0; at < row.size(); at += kWidth) {
      add_part(row, at, std::min(at + kWidth, row.size()));
    }
    for (std::size_t i = 0; i < items_; ++i) {
      const std::string_view cell = cells[layout_.column_of(i)];
      const std::uint32_t start = offset(row, cell);
      spans_[i] = {start - (start != 0 && is_open(row, start - 1)),
                   static_cast<std::uint32_t>(start + cell.size())};
    }
    for (std::size_t i = items_; i < spans_.size(); ++i) {
      spans_[i] = {spans_[i - items_].start + longest_, spans_[i - items_].end + longest_};
    }
    for (std::uint32_t i = 0; i < starts_.size(); ++i) starts_[i] = i * longest_;
    return true;
  }

  bool learn_cells(std::string_view row, const Cells& cells) {
    longest_ = 0;
    for (std::size_t i = 0; i < layout_.width; ++i) {
      const std::string_view cell = cells[i].substr(cells[i].starts_with('-'));
      if (cell.empty() || !number::is_digit(cell[0])) return false;
      const std::uint32_t start = offset(row, cell);
      const std::size_t end = i + 1 < layout_.width ? offset(row, cells[i + 1]) : row.size();
      if (end - start > kWidth) return false;
      Part& part = add_part(row, start, end);
      part.size = static_cast<std::uint32_t>(end - start);
      part.cell_size = static_cast<std::uint32_t>(cell.size());
      longest_ += part.size + 1;
    }
    row_spans_.resize(layout_.width);
    return offset(row, cells[0]) == 0;
  }

  [[HEADRACE_AVX2]] std::size_t count_rows(std::string_view text, std::size_t room) const noexcept {
    const std::size_t most = std::min(room, text.size() / longest_);
    for (std::size_t rows = 0; rows < most; ++rows) {
      const char* at = text.data() + rows * longest_;
      __m256i wrong = _mm256_setzero_si256();
      for (const Part& part : parts_) {
        wrong |= part.misfits(at);
        at += kWidth;
      }
      if (!_mm256_testz_si256(wrong, wrong)) return rows;
    }
    return most;
  }

  [[HEADRACE_AVX2]] std::size_t follow_cells(std::string_view text, std::size_t room) noexcept {
    const std::span<const std::uint32_t> columns = layout_.columns;
    number::Span* selected = spans_.data();
    std::size_t rows = 0;
    for (std::uint32_t at = 0; rows < room && at + longest_ <= text.size(); starts_[++rows] = at) {
      number::Span* span = columns.empty() ? selected : row_spans_.data();
      __m256i wrong = _mm256_setzero_si256();
      for (const Part& part : parts_) {
        span->start = at;
        at += text[at] == '-';
        wrong |= part.misfits(text.data() + at);
        span++->end = at + part.cell_size;
        at += part.size;
      }
      if (!_mm256_testz_si256(wrong, wrong)) break;
      for (std::size_t i = 0; i < columns.size(); ++i) selected[i] = row_spans_[columns[i]];
      selected += items_;
    }
    return rows;
  }

  const Layout& layout_;
  const Minus minus_;
  const std::size_t items_;
  const std::size_t most_rows_;
  // The size of a row in which every cell has a minus.
  std::uint32_t longest_ = 0;
  std::size_t fraction_ = 0;
  std::vector<Part> parts_;
  std::vector<number::Span> spans_;
  std::vector<number::Span> row_spans_;
  std::vector<std::uint32_t> starts_;
};

}  // namespace headrace::table

#endif
