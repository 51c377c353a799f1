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

class Stencil {
 public:
  static constexpr std::size_t kMostBytes = 4096;

  // Whether a digit or a sign may be changed for another, with no effect on how a line is cut.
  static bool suits(const Layout& layout) {
    const std::string special = layout.markers + layout.syntax.options().delimiter;
    return special.find_first_of("0123456789+- ") == std::string::npos;
  }

  // `row` is a good one with its line ends, and `cells` are views of it. Returns whether all that
  // are selected are spelt alike.
  bool learn(const Layout& layout, std::string_view row, const Cells& cells) {
    // A digit may decide whether a marker starts a comment, as in 1.#INF.
    if (row.size() > kMostBytes || row.find_first_of(layout.markers) != std::string_view::npos)
      return false;
    const std::size_t items = layout.row_items();
    const Syntax::Options& options = layout.syntax.options();
    const auto is_open = [&](std::size_t at) {  // Whether a minus may come and go here.
      return (row[at] == ' ' || row[at] == '-') && number::is_digit(row[at + 1]) &&
             (at == 0 || row[at - 1] == ' ' || row.substr(at - 1, 1) == options.delimiter);
    };
    size_ = row.size();
    spans_.clear();
    for (std::size_t i = 0; i < items; ++i) {
      const std::string_view cell = cells[layout.columns.empty() ? i : layout.columns[i]];
      const std::size_t fraction = number::avx2::fraction_of(cell, options.style.point);
      if (fraction == 0 || (i != 0 && fraction != fraction_)) return false;
      fraction_ = fraction;
      auto start = static_cast<std::uint32_t>(cell.data() - row.data());
      const auto end = static_cast<std::uint32_t>(start + cell.size());
      if (start != 0 && is_open(start - 1)) --start;
      spans_.push_back({start, end});
    }
    // A multiple of four rows, so that vectors come out even.
    most_rows_ = kCells / items / 4 * 4 + 4;
    spans_.resize(most_rows_ * items);
    for (std::size_t i = items; i < spans_.size(); ++i) {
      const auto step = static_cast<std::uint32_t>(size_);
      spans_[i] = {spans_[i - items].start + step, spans_[i - items].end + step};
    }

    parts_.assign((size_ + kWidth - 1) / kWidth, Part{});
    for (std::size_t at = 0; at < parts_.size() * kWidth; ++at) {
      Part& part = parts_[at / kWidth];
      const auto allow = [&](char least, int more, char other) {
        part.least[at % kWidth] = least;
        part.more[at % kWidth] = static_cast<char>(more);
        part.other[at % kWidth] = other;
      };
      if (at >= size_) {
        allow(0, 255, 0);
      } else if (number::is_digit(row[at])) {
        allow('0', 9, '0');
      } else if (at + 1 < size_ && is_open(at)) {
        allow(' ', 0, '-');
      } else if (at != 0 && number::is_sign(row[at]) && number::is_exponent_mark(row[at - 1])) {
        allow('+', 0, '-');
      } else {
        allow(row[at], 0, row[at]);
      }
    }
    return true;
  }

  // How many rows from the start of `text` fit, up to `room`. It leaves a margin at the end.
  [[HEADRACE_AVX2]] std::size_t count(std::string_view text, std::size_t room) const noexcept {
    const std::size_t readable = text.size() - std::min(text.size(), number::kMargin);
    const std::size_t most = std::min({room, most_rows_, readable / size_});
    for (std::size_t rows = 0; rows < most; ++rows) {
      const char* at = text.data() + rows * size_;
      __m256i wrong = _mm256_setzero_si256();
      for (const Part& part : parts_) {
        const __m256i bytes = load(at);
        const __m256i above = _mm256_sub_epi8(bytes, load(part.least.data()));
        wrong |= _mm256_subs_epu8(above, load(part.more.data())) &
                 ~_mm256_cmpeq_epi8(bytes, load(part.other.data()));
        at += kWidth;
      }
      if (!_mm256_testz_si256(wrong, wrong)) return rows;
    }
    return most;
  }

  std::size_t size() const noexcept { return size_; }
  std::size_t most_rows() const noexcept { return most_rows_; }
  std::size_t fraction() const noexcept { return fraction_; }
  // Of the selected cells of `most_rows`, from the start of the first.
  std::span<const number::Span> spans() const noexcept { return spans_; }

 private:
  static constexpr std::size_t kWidth = 32;
  static constexpr std::size_t kCells = 128;

  // A byte fits if it is `least`, up to `more` above that, or `other`.
  struct alignas(kWidth) Part {
    std::array<char, kWidth> least, more, other;
  };

  [[HEADRACE_AVX2]] static __m256i load(const char* bytes) noexcept {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
  }

  std::size_t size_ = 0;
  std::size_t most_rows_ = 0;
  std::size_t fraction_ = 0;
  std::vector<number::Span> spans_;
  std::vector<Part> parts_;
};

}  // namespace headrace::table

#endif
