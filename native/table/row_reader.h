// Reads runs of plain rows quickly, and any other line by its syntax.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "common/number_simd.h"
#include "table/plain_rows.h"
#include "table/rows.h"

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
    parsed_.next = start;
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
    do {
      while (read_run(plain, scan_all, declined.get())) {
      }
    } while (parsed_.next < text_.size() && read_line());
    return std::move(parsed_);
  }

 private:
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

    if (layout_.doubts_points && has_points(parsed_.next, plain.start_of(found))) {
      for (std::size_t i = 0; i < good; ++i) {
        if (has_doubtful_point(text_of(cells[i]))) good = i;
      }
    }

    const std::size_t rows = good / items;
    if (rows != found) plain.rewind();
    parsed_.rows += rows;
    parsed_.next = plain.start_of(rows);
    return rows == plain.most_rows();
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

  std::size_t column_of(std::size_t item) const noexcept {
    return layout_.columns.empty() ? item : layout_.columns[item];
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
    if (layout_.doubts_points && has_doubtful_point(cell)) return Fault::kDoubtfulPoint;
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
    Fault fault = layout_.syntax.split(text_.substr(start, end - start), kMostColumns + 1, cells_);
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
        column = column_of(i);
        fault = read_cell(cells_[column], out_[parsed_.rows * items + i]);
      }
      if (fault == Fault::kNone) {
        ++parsed_.rows;
      } else {
        parsed_.bad.push_back({fault, parsed_.rows, start, end, column});
      }
    }
    parsed_.next = end;
    while (parsed_.next < text_.size() && is_line_end(text_[parsed_.next])) ++parsed_.next;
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
