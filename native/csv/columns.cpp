#include "csv/columns.h"

#include <cstring>
#include <stdexcept>

#include "common/bytes.h"
#include "common/number_avx2.h"

namespace headrace::csv {
namespace {

// For a number that `scan` has read: whether its exponent is marked by D. Python decides on those,
// since 3D2 is a code. Of a number's characters, only D has bit 6 set and bit 0 clear.
bool has_fortran_mark(const char* text, Span span) noexcept {
  const auto word = load<std::uint64_t>(reinterpret_cast<const std::uint8_t*>(text + span.end - 8));
  const std::uint64_t tail = word >> 8 * (8 - std::min(span.end - span.start, 8U));
  return (tail & ~(tail << 6) & 0x4040404040404040) != 0;
}

template <class T>
bool read_quickly(const char* text, Span span, char point, typename T::Bits& out) noexcept {
  return number::scan<number::Baseline, T>(text + span.start, point, out) == text + span.end &&
         !has_fortran_mark(text, span);
}

// The spellings of Windows and Fortran, which `parse` also takes, are left to Python.
template <class T>
bool read_slowly(std::string_view cell, char point, typename T::Bits& out) {
  return cell.find_first_of("dD#(") == cell.npos &&
         number::parse<T>(cell, {point}, out) == number::Status::kOk;
}

}  // namespace

Markers::Markers(std::vector<std::string> texts) : texts_(std::move(texts)) {
  for (const std::string& text : texts_) {
    sizes_ |= std::uint64_t{1} << text.size() % 64;
    have_digits_ |= std::ranges::any_of(text, number::is_digit);
  }
}

template <class T>
bool NumberColumn::read_as(const Cells& cells, std::span<const Span> spans, const Markers& markers,
                           void* place, [[maybe_unused]] bool wide) const {
  auto* const out = static_cast<typename T::Bits*>(place);
  const auto read_one = [&](std::size_t i) {
    const std::string_view cell = cells.view(spans[i]);
    if (markers.has(cell)) {
      out[i] = static_cast<typename T::Bits>(fill_.value_or(0));
      return fill_.has_value();
    }
    return read_quickly<T>(cells.text(), spans[i], point_, out[i]) ||
           read_slowly<T>(cell, point_, out[i]);
  };
  std::array<std::uint32_t, Cells::kTileRows> left;
  std::uint32_t* end = left.data();
#if defined(__x86_64__)
  if (wide) end = number::avx2::scan_all<T>(cells.text(), spans, point_, out, end);
#else
  wide = false;
#endif
  for (std::uint32_t i = 0; !wide && i < spans.size(); ++i) {
    if (!read_quickly<T>(cells.text(), spans[i], point_, out[i])) *end++ = i;
  }
  for (std::size_t i = 0; markers.have_digits() && i < spans.size(); ++i) {
    if (markers.has(cells.view(spans[i])) && !read_one(i)) return false;
  }
  return std::all_of(left.data(), end, read_one);
}

NumberColumn::NumberColumn(std::size_t at, std::string_view dtype, char point,
                           std::optional<std::uint64_t> fill)
    : position(at), point_(point), fill_(fill) {
  const auto offer = [&]<class T>(std::string_view name, T) {
    if (name != dtype) return;
    item_bytes = sizeof(typename T::Bits);
    read_ = &NumberColumn::read_as<T>;
  };
  offer("float64", number::Float64{});
  offer("float32", number::Float32{});
  offer("int64", number::Integer<std::int64_t>{});
  offer("int32", number::Integer<std::int32_t>{});
  offer("int16", number::Integer<std::int16_t>{});
  offer("int8", number::Integer<std::int8_t>{});
  offer("uint64", number::Integer<std::uint64_t>{});
  offer("uint32", number::Integer<std::uint32_t>{});
  offer("uint16", number::Integer<std::uint16_t>{});
  offer("uint8", number::Integer<std::uint8_t>{});
  if (read_ == nullptr) throw std::invalid_argument("no such dtype");
}

std::vector<Words> read_numbers(const Cells& cells, std::span<const NumberColumn> columns,
                                const Markers& markers, bool wide) {
  std::vector<std::size_t> positions;
  std::vector<Words> numbers;
  for (const NumberColumn& column : columns) {
    positions.push_back(column.position);
    numbers.emplace_back(new std::uint64_t[cells.rows() * column.item_bytes / 8 + 1]);
  }
  cells.each_tile(positions, [&](std::size_t i, std::size_t row, std::span<const Span> spans) {
    void* const out = reinterpret_cast<char*>(numbers[i].get()) + row * columns[i].item_bytes;
    if (!columns[i].read(cells, spans, markers, out, wide)) numbers[i].reset();
    return numbers[i] != nullptr;
  });
  return numbers;
}

Strings read_strings(const Cells& cells, std::span<const std::size_t> columns) {
  std::vector<Span> all(columns.size() * cells.rows());
  std::size_t size = 0;
  cells.each_tile(columns, [&](std::size_t i, std::size_t row, std::span<const Span> spans) {
    std::ranges::copy(spans, &all[i * cells.rows() + row]);
    for (const Span span : spans) size += span.end - span.start;
    return true;
  });
  // Whole vectors are copied, which the margin of the cells and these spare bytes allow.
  constexpr std::size_t kVector = 16;
  Strings strings{std::string(size + kVector, '\0'), all.size(),
                  Words(new std::uint64_t[all.size() + 1])};
  char* const text = strings.text.data();
  std::uint64_t* bound = strings.bounds.get();
  std::size_t done = *bound = 0;
  for (const Span span : all) {
    const std::string_view cell = cells.view(span);
    if (cell.size() <= kVector) {
      std::memcpy(text + done, cell.data(), kVector);
    } else {
      std::memcpy(text + done, cell.data(), cell.size());
    }
    *++bound = done += cell.size();
  }
  strings.text.resize(size);
  std::uint8_t bits = 0;
  for (const char c : strings.text) bits |= static_cast<std::uint8_t>(c);
  strings.ascii = bits < 0x80;
  return strings;
}

}  // namespace headrace::csv
