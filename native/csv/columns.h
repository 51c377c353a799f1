// What is made of the cells of some columns: numbers or strings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "csv/cells.h"

namespace headrace::csv {

// The texts that mark a missing value.
class Markers {
 public:
  explicit Markers(std::vector<std::string> texts);

  bool has(std::string_view cell) const noexcept {
    return (sizes_ >> cell.size() % 64 & 1) != 0 && std::ranges::find(texts_, cell) != texts_.end();
  }

  // Whether one has a digit, and so might be read as a number or share its pattern with one.
  bool have_digits() const noexcept { return have_digits_; }

 private:
  std::vector<std::string> texts_;
  std::uint64_t sizes_ = 0;
  bool have_digits_ = false;
};

// How the cells of one column become numbers.
class NumberColumn {
 public:
  // `dtype` is NumPy's name. `fill` has the bits of a missing value, if the column may have one.
  NumberColumn(std::size_t position, std::string_view dtype, char point,
               std::optional<std::uint64_t> fill);

  // Returns false, with `out` half written, at a cell that is neither a plain number that fits
  // nor a marker that is filled.
  bool read(const Cells& cells, std::span<const Span> spans, const Markers& markers, void* out,
            bool wide) const {
    return (this->*read_)(cells, spans, markers, out, wide);
  }

  std::size_t position;
  std::size_t item_bytes = 0;

 private:
  template <class T>
  bool read_as(const Cells&, std::span<const Span>, const Markers&, void*, bool) const;

  char point_;
  std::optional<std::uint64_t> fill_;
  decltype(&NumberColumn::read) read_ = nullptr;
};

using Words = std::unique_ptr<std::uint64_t[]>;

// The numbers of each column, or null for one that could not be read.
std::vector<Words> read_numbers(const Cells& cells, std::span<const NumberColumn> columns,
                                const Markers& markers, bool wide);

// Cells end to end.
struct Strings {
  std::string text;
  // Where each starts, and where the last ends.
  std::size_t count = 0;
  Words bounds;
  bool ascii = true;
};

// The cells of these columns, column after column.
Strings read_strings(const Cells& cells, std::span<const std::size_t> columns);

}  // namespace headrace::csv
