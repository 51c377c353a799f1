// Reads runs of plain rows quickly, and any other line by its syntax.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/number_simd.h"
#include "table/plain_rows.h"
#include "table/rows.h"
#include "table/stencil.h"

namespace headrace::table {

template <class T>
class RowReader {
 public:
  using Bits = typename T::Bits;

  RowReader(const Layout& layout, std::string_view text, std::size_t start,
            std::span<std::byte> out, std::size_t most_bad)
      : layout_(layout),
        style_(layout.syntax.options().style),
        text_(text),
        out_(reinterpret_cast<Bits*>(out.data())),
        room_(out.size() / layout.row_bytes()),
        most_bad_(most_bad) {
    parsed_.next = layout.line_from(text, start);
    std::memcpy(&fill_, layout.fill.data(), sizeof fill_);
    for (const std::string& missing : layout.syntax.options().missing) {
      for (const number::Style style : {style_, number::Style{}}) {
        Bits value{};
        const auto decimal = number::decimal(missing, style);
        if (decimal && number::convert<T>(*decimal, value) == number::Status::kOk) {
          maybe_missing_.push_back(value);
        }
      }
    }
  }

  Parsed read_by_syntax() {
    while (parsed_.next < text_.size() && read_line()) {
    }
    return std::move(parsed_);
  }

  Parsed read_quickly(PlainRows& plain, number::ScanAll<T> scan_all) {
    const std::unique_ptr<std::uint32_t[]> declined(
        new std::uint32_t[plain.most_rows() * layout_.row_items()]);
    for (bool more = parsed_.bad.empty() || parsed_.bad.size() < most_bad_; more;) {
      while (read_run(plain, scan_all, declined.get())) {
      }
      more = parsed_.next < text_.size() && read_line();
    }
    return std::move(parsed_);
  }

#if defined(__x86_64__)
  // Reads on for as long as stencils pay, which may be no row.
  void read_by_stencils(Minus minus) {
    if (!maybe_missing_.empty() || layout_.checks_points || !Stencil::suits(layout_)) return;
    if (!parsed_.bad.empty() && parsed_.bad.size() >= most_bad_) return;
    Stencil stencil(layout_, minus);
    // After a good run, an odd row or a comment does not end it.
    for (int tries = 1; tries > 0; --tries) {
      const std::size_t start = parsed_.next;
      const std::size_t size = line_end(text_.substr(start, Stencil::kMostBytes), 0);
      if (size == Stencil::kMostBytes || kRowsThatPay * size >= text_.size() - start) return;
      const std::size_t rows = parsed_.rows;
      if (!read_line()) return;
      if (parsed_.rows == rows || parsed_.next < number::kMargin) {
        tries += parsed_.rows != rows;
      } else if (stencil.learn(text_.substr(start, parsed_.next - start), cells_)) {
        read_like(stencil);
        if (parsed_.rows - rows >= kRowsThatPay) tries = 4;
      }
    }
  }
#endif

 private:
#if defined(__x86_64__)
  static constexpr std::size_t kRowsThatPay = 32;

  void read_like(Stencil& stencil) {
    const std::size_t items = layout_.row_items();
    const std::unique_ptr<std::uint32_t[]> declined(new std::uint32_t[stencil.spans().size()]);
    for (std::size_t rows = stencil.most_rows(); rows == stencil.most_rows();) {
      const auto start = static_cast<std::uint32_t>(parsed_.next);
      rows = stencil.count(text_.substr(start), room_ - parsed_.rows);
      const auto cells = stencil.spans().first(rows * items);
      Bits* const out = out_ + parsed_.rows * items;
      const std::uint32_t* const end = number::avx2::scan_alike<T>(
          text_.data() + start, cells, stencil.fraction(), out, declined.get());
      for (const std::uint32_t* odd = declined.get(); odd != end && *odd < rows * items; ++odd) {
        const number::Span cell{start + cells[*odd].start, start + cells[*odd].end};
        if (!read_odd_cell(cell, out[*odd])) rows = *odd / items;
      }
      parsed_.rows += rows;
      parsed_.next += stencil.start_of(rows);
    }
    parsed_.next = layout_.line_from(text_, parsed_.next);
  }
#endif

  // Returns whether the next line may be plain too.
  bool read_run(PlainRows& plain, number::ScanAll<T> scan_all, std::uint32_t* declined) {
    const std::size_t items = layout_.row_items();
    const std::size_t found =
        plain.collect(parsed_.next, std::min(plain.most_rows(), room_ - parsed_.rows));
    const std::span<const number::Span> cells(plain.cells(), found * items);
    Bits* const out = out_ + parsed_.rows * items;

    std::size_t good = cells.size();
    const std::uint32_t* const end = scan_all(text_.data(), cells, style_.point, out, declined);
    for (; declined != end && good == cells.size(); ++declined) {
      if (!read_odd_cell(cells[*declined], out[*declined])) good = *declined;
    }
    // A value that equals a declared one may only have been rounded to it, so its text decides.
    for (const Bits value : maybe_missing_) {
      for (std::size_t i = 0; i < good; ++i) {
        if (out[i] == value) read_cell(text_of(cells[i]), out[i]);
      }
    }

    if (layout_.checks_points && has_points(parsed_.next, plain.start_of(found))) {
      for (std::size_t i = 0; i < good; ++i) {
        if (has_ambiguous_point(text_of(cells[i]))) good = i;
      }
    }

    if (layout_.refuses_rounding) good = first_rounded(cells.first(good), out);

    const std::size_t rows = good / items;
    if (rows != found) plain.rewind();
    parsed_.rows += rows;
    parsed_.next = plain.start_of(rows);
    return rows == plain.most_rows();
  }

  // Whether it is a finite float32 of 2^24 or more, where the values are 2 or more apart.
  static bool is_coarse(Bits value) noexcept {
    if constexpr (std::is_same_v<T, number::Float32>) {
      constexpr auto kLeast = std::bit_cast<std::uint32_t>(0x1p24f);
      return (value & 0x7fffffff) - kLeast < static_cast<std::uint32_t>(T::kInfinity) - kLeast;
    }
    return false;
  }

  std::size_t first_rounded(std::span<const number::Span> cells, const Bits* out) const {
    // This loop has no branch, so that it is compiled to vectors. Most tables need no more.
    unsigned coarse = 0;
    for (std::size_t i = 0; i < cells.size(); ++i) coarse |= is_coarse(out[i]);
    for (std::size_t i = 0; coarse != 0 && i < cells.size(); ++i) {
      if (!is_coarse(out[i]) || number::is_exponent_mark(text_[cells[i].end - 4])) continue;
      // A cell that reads as the fill may be a missing one, which no rounding has touched.
      const std::string_view cell = text_of(cells[i]);
      if (is_rounded(cell, out[i]) && !layout_.syntax.is_missing(cell)) return i;
    }
    return cells.size();
  }

  // Whether `cell` has no exponent, and differs from the coarse or infinite `value` by 1 or more.
  bool is_rounded(std::string_view cell, Bits value) const {
    number::detail::take_sign(cell);
    const std::string_view digits = number::detail::take_digits(cell);
    cell.remove_prefix(cell.starts_with(style_.point));
    const std::string_view fraction = number::detail::take_digits(cell);
    if (!cell.empty()) return false;
    if (!is_coarse(value)) return true;
    number::Wide whole = 0;
    for (const char c : digits) whole = whole * 10 + static_cast<unsigned>(c - '0');
    const auto bits = static_cast<std::uint32_t>(value);
    const auto kept = number::Wide{(bits & 0x7fffff) | 0x800000} << ((bits >> 23 & 0xff) - 150);
    return whole != kept && (whole + 1 != kept || fraction.find_first_not_of('0') == fraction.npos);
  }

  bool has_points(std::size_t start, std::size_t end) const noexcept {
    return text_.substr(start, end - start).find('.') != std::string_view::npos;
  }

  std::string_view text_of(number::Span cell) const noexcept {
    return Syntax::trim(text_.substr(cell.start, cell.end - cell.start));
  }

  bool read_odd_cell(number::Span cell, Bits& out) const {
    const std::string_view text = text_of(cell);
    return number::scan<number::Baseline, T>(text.data(), style_.point, out) ==
               text.data() + text.size() ||
           read_cell(text, out) == Fault::kNone;
  }

  Fault read_cell(std::string_view cell, Bits& out) const {
    const number::Status status = number::parse<T>(cell, style_, out);
    const bool finite = status == number::Status::kOk && number::is_digit(cell.back()) &&
                        cell.find('#') == std::string_view::npos;
    if (!(finite && std::ranges::count(maybe_missing_, out) == 0) &&
        layout_.syntax.is_missing(cell)) {
      out = fill_;
      return Fault::kNone;
    }
    if (layout_.checks_points && has_ambiguous_point(cell)) return Fault::kAmbiguousPoint;
    if (layout_.refuses_rounding && status != number::Status::kNotANumber) {
      const bool over = status == number::Status::kOverflow;
      if ((over || is_coarse(out)) && is_rounded(cell, over ? Bits{} : out)) return Fault::kRounded;
    }
    switch (status) {
      case number::Status::kOk:
        return Fault::kNone;
      case number::Status::kOverflow:
        return Fault::kOverflow;
      case number::Status::kNotWhole:
        return Fault::kNotWhole;
      default:
        return Fault::kNotANumber;
    }
  }

  bool has_width() const noexcept {
    const std::size_t width = layout_.width;
    const bool counted = layout_.loose_end ? cells_.size() >= width && cells_.size() <= kMostColumns
                                           : cells_.size() == width + layout_.trailing;
    return counted &&
           std::ranges::all_of(std::span(cells_).subspan(width), &std::string_view::empty);
  }

  // Returns whether to go on.
  bool read_line() {
    const std::size_t start = parsed_.next;
    const std::size_t end = line_end(text_, start);
    Fault fault = layout_.split(text_.substr(start, end - start), cells_);
    std::size_t column = 0;
    if (!cells_.empty()) {
      if (parsed_.rows == room_) return false;
      if (fault == Fault::kNone && !has_width()) fault = Fault::kWidth;
      if (fault == Fault::kNone && !layout_.totals.empty()) {
        while (column + 1 < cells_.size() && cells_[column].empty()) ++column;
        if (layout_.totals.has(cells_[column])) fault = Fault::kTotals;
      }
      const std::size_t items = layout_.row_items();
      for (std::size_t i = 0; i < items && fault == Fault::kNone; ++i) {
        column = layout_.column_of(i);
        fault = read_cell(cells_[column], out_[parsed_.rows * items + i]);
      }
      if (fault == Fault::kNone) {
        ++parsed_.rows;
      } else {
        parsed_.bad.push_back({fault, parsed_.rows, start, end, column});
      }
    }
    parsed_.next = layout_.line_from(text_, end + 1);
    return parsed_.bad.size() < most_bad_;
  }

  const Layout& layout_;
  const number::Style style_;
  const std::string_view text_;
  Bits* const out_;
  const std::size_t room_;
  const std::size_t most_bad_;
  Bits fill_{};
  std::vector<Bits> maybe_missing_;
  Cells cells_;
  Parsed parsed_;
};

}  // namespace headrace::table
