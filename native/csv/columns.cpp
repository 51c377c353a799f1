#include "csv/columns.h"

#include <bit>
#include <cstring>
#include <stdexcept>

#include "common/bytes.h"
#include "common/number_avx2.h"

namespace headrace::csv {
namespace {

void require_within(const Cells& cells, std::span<const std::size_t> columns) {
  if (std::ranges::any_of(columns, [&](std::size_t at) { return at >= cells.width(); })) {
    throw std::out_of_range("the rows have no such column");
  }
}

std::uint64_t word_at(const char* at) noexcept {
  return load<std::uint64_t>(reinterpret_cast<const std::uint8_t*>(at));
}

// For a number that `scan` has read: whether its exponent is marked by D. Python decides on those,
// since 3D2 is a code. Of a number's characters, only D has bit 6 set and bit 0 clear.
bool has_fortran_mark(const char* text, Span span) noexcept {
  const std::uint64_t tail = word_at(text + span.end - 8) >> 8 * (8 - std::min(span.end - span.start, 8U));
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

using Sixteen [[gnu::vector_size(16)]] = std::uint8_t;

Sixteen sixteen_at(const void* at) noexcept {
  Sixteen bytes;
  std::memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

// 32 bytes of ones and then 32 of zeros, from which a mask of any length is loaded.
constexpr auto kLeading = [] {
  std::array<std::uint8_t, 64> bytes{};
  std::fill_n(bytes.begin(), 32, 0xff);
  return bytes;
}();

class PatternFinder {
 public:
  PatternFinder(std::size_t columns, std::size_t cells, const Markers& markers)
      : found(columns),
        markers_(markers),
        seen_(std::bit_ceil(std::clamp<std::size_t>(cells / 8, 64, 4096))),
        shift_(std::countl_zero(seen_.size()) + 1) {}

  void add(const Cells& cells, std::size_t column, std::span<const Span> spans) {
    std::uint32_t longest = 0;
    for (const Span span : spans) longest = std::max(longest, span.end - span.start);
    if (markers_.have_digits()) {
      for (const Span span : spans) {
        add_one<2>(cells, column, markers_.has(cells.view(span)) ? Span{span.start, span.start} : span);
      }
    } else if (longest <= 16) {
      for (const Span span : spans) add_one<1>(cells, column, span);
    } else {
      for (const Span span : spans) add_one<2>(cells, column, span);
    }
  }

  std::vector<std::unordered_set<std::string>> found;

 private:
  // A pattern of up to 32 bytes that is known to be in `found`.
  struct Seen {
    std::uint64_t column_and_size = ~std::uint64_t{0};
    std::array<std::uint64_t, 4> words{};
  };

  template <std::size_t Vectors>
  [[gnu::always_inline]] void add_one(const Cells& cells, std::size_t column, Span span) {
    const std::uint32_t size = span.end - span.start;
    if (Vectors == 2 && size > 32) return insert(column, cells.view(span));
    const char* const text = cells.text() + span.start;
    std::array<std::uint64_t, 2 * Vectors> words;
    for (std::size_t at = 0; at < 16 * Vectors; at += 16) {
      // The byte before a cell is never a digit.
      const Sixteen bytes = sixteen_at(text + at), before = sixteen_at(text + at - 1);
      const auto nines = (bytes - '0' < 10) & ((before - '0' < 10) | (bytes != '0'));
      const Sixteen pattern = (nines ? Sixteen{} + '9' : bytes) & sixteen_at(&kLeading[32 - size + at]);
      std::memcpy(&words[at / 8], &pattern, sizeof pattern);
    }
    const std::uint64_t tag = std::uint64_t{column} << 8 | size;
    std::uint64_t hash = tag;
    for (std::size_t i = 0; i < words.size(); ++i) hash += std::rotl(words[i], static_cast<int>(5 * i));
    Seen& seen = seen_[hash * 0x9e3779b97f4a7c15 >> shift_];
    std::uint64_t differs = seen.column_and_size ^ tag;
    for (std::size_t i = 0; i < words.size(); ++i) differs |= seen.words[i] ^ words[i];
    if (differs == 0) [[likely]]
      return;
    seen = {tag};
    std::ranges::copy(words, seen.words.begin());
    insert(column, cells.view(span));
  }

  [[gnu::noinline]] void insert(std::size_t column, std::string_view cell) {
    std::string pattern(markers_.has(cell) ? "" : cell);
    bool after_digit = false;
    for (char& c : pattern) {
      const bool digit = number::is_digit(c);
      if (digit && (after_digit || c != '0')) c = '9';
      after_digit = digit;
    }
    found[column].insert(std::move(pattern));
  }

  const Markers& markers_;
  std::vector<Seen> seen_;
  const int shift_;
};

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

std::vector<std::size_t> read_numbers(const Cells& cells, std::span<const NumberColumn> columns,
                                      const Markers& markers, std::span<void* const> outs, bool wide) {
  std::vector<std::size_t> positions, unread;
  for (const NumberColumn& column : columns) positions.push_back(column.position);
  require_within(cells, positions);
  cells.each_tile(positions, [&](std::size_t i, std::size_t row, std::span<const Span> spans) {
    void* const out = static_cast<char*>(outs[i]) + row * columns[i].item_bytes;
    if (columns[i].read(cells, spans, markers, out, wide)) return true;
    unread.push_back(i);
    return false;
  });
  std::ranges::sort(unread);
  return unread;
}

Strings read_strings(const Cells& cells, std::span<const std::size_t> columns,
                     std::span<std::int64_t> bounds) {
  require_within(cells, columns);
  if (bounds.size() != columns.size() * cells.rows() + 1) throw std::invalid_argument("bounds");
  std::vector<Span> all(bounds.size() - 1);
  Strings strings;
  cells.each_tile(columns, [&](std::size_t i, std::size_t row, std::span<const Span> spans) {
    std::ranges::copy(spans, &all[i * cells.rows() + row]);
    for (const Span span : spans) strings.size += span.end - span.start;
    return true;
  });
  // Whole vectors are copied, which the margin of the text and these spare bytes allow.
  strings.data.reset(new char[strings.size + sizeof(Sixteen)]);
  char* const data = strings.data.get();
  std::size_t done = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::string_view cell = cells.view(all[i]);
    if (cell.size() <= sizeof(Sixteen)) {
      std::memcpy(data + done, cell.data(), sizeof(Sixteen));
    } else {
      std::memcpy(data + done, cell.data(), cell.size());
    }
    bounds[i] = static_cast<std::int64_t>(done);
    done += cell.size();
  }
  bounds.back() = static_cast<std::int64_t>(done);
  std::uint8_t bits = 0;
  for (std::size_t at = 0; at < done; ++at) bits |= static_cast<std::uint8_t>(data[at]);
  strings.ascii = bits < 0x80;
  return strings;
}

std::vector<std::unordered_set<std::string>> find_patterns(std::span<const Cells* const> parts,
                                                           std::span<const std::size_t> columns,
                                                           const Markers& markers) {
  std::size_t rows = 0;
  for (const Cells* const cells : parts) rows += cells->rows();
  PatternFinder finder(columns.size(), rows * columns.size(), markers);
  for (const Cells* const cells : parts) {
    require_within(*cells, columns);
    cells->each_tile(columns, [&](std::size_t i, std::size_t, std::span<const Span> spans) {
      finder.add(*cells, i, spans);
      return true;
    });
  }
  return std::move(finder.found);
}

}  // namespace headrace::csv
