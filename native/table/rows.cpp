#include "table/rows.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <stdexcept>
#include <utility>

#include "common/number_avx2.h"
#include "table/row_reader.h"

namespace headrace::table {
namespace {

enum class Way { kScalar, kPortable, kVector, kAvx2 };

constexpr std::string_view kWayNames[] = {"scalar", "portable",
#if defined(__x86_64__)
                                          "sse2", "avx2"};
#else
                                          "vector"};
#endif

Way fastest_way() noexcept {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return Way::kAvx2;
#endif
  return Way::kVector;
}

std::atomic<Way> chosen_way{fastest_way()};

template <bool Delimited>
std::unique_ptr<PlainRows> plain_rows(Way way, const Layout& layout, std::string_view text) {
#if defined(__x86_64__)
  if (way == Way::kAvx2) return std::make_unique<Avx2Rows<Delimited>>(layout, text);
#endif
  if (way == Way::kVector)
    return std::make_unique<MarkedRows<BaselineBlock<simd::Block>, Delimited>>(layout, text);
  return std::make_unique<MarkedRows<BaselineBlock<simd::PortableBlock>, Delimited>>(layout, text);
}

template <class T>
number::ScanAll<T> scanner(Way way) {
#if defined(__x86_64__)
  if (way == Way::kAvx2) return number::avx2::scan_all<T>;
#endif
  if (way == Way::kVector) return number::scan_all<number::Baseline, T>;
  return number::scan_all<number::Portable, T>;
}

template <class T>
Parsed parse_as(const Layout& layout, std::string_view text, std::size_t start,
                std::span<std::byte> out, std::size_t most_bad) {
  RowReader<T> reader(layout, text, start, out, most_bad);
  const Way way = chosen_way;
  if (layout.never_quick || layout.keeps_blank || way == Way::kScalar)
    return reader.read_by_syntax();
#if defined(__x86_64__)
  if (way == Way::kAvx2) {
    reader.read_by_stencils(Minus::kInPlace);
    reader.read_by_stencils(Minus::kInserted);
  }
#endif
  const bool delimited = !layout.syntax.options().delimiter.empty();
  const auto plain = (delimited ? plain_rows<true> : plain_rows<false>)(way, layout, text);
  return reader.read_quickly(*plain, scanner<T>(way));
}

struct Dtype {
  std::string_view name;
  std::size_t bytes;
  decltype(&parse) read;
};

template <class T>
constexpr Dtype entry(std::string_view name) {
  return {name, sizeof(typename T::Bits), parse_as<T>};
}

constexpr Dtype kDtypes[] = {
    entry<number::Float32>("float32"),
    entry<number::Float64>("float64"),
    entry<number::Float16>("float16"),
    entry<number::Bfloat16>("bfloat16"),
    entry<number::Integer<std::int8_t>>("int8"),
    entry<number::Integer<std::int16_t>>("int16"),
    entry<number::Integer<std::int32_t>>("int32"),
    entry<number::Integer<std::int64_t>>("int64"),
    entry<number::Integer<std::uint8_t>>("uint8"),
    entry<number::Integer<std::uint16_t>>("uint16"),
    entry<number::Integer<std::uint32_t>>("uint32"),
    entry<number::Integer<std::uint64_t>>("uint64"),
};

}  // namespace

Layout::Layout(Syntax line_syntax, std::string_view dtype_name, std::string fill_bytes,
               std::size_t cell_count, std::size_t trailing_count,
               std::vector<std::uint32_t> selected)
    : syntax(std::move(line_syntax)),
      dtype(
          static_cast<std::size_t>(std::ranges::find(kDtypes, dtype_name, &Dtype::name) - kDtypes)),
      fill(std::move(fill_bytes)),
      width(cell_count),
      trailing(trailing_count),
      columns(std::move(selected)) {
  const Syntax::Options& options = syntax.options();
  if (dtype == std::size(kDtypes) || fill.size() != kDtypes[dtype].bytes || width == 0 ||
      width > kMostColumns || trailing > kMostColumns - width ||
      (trailing != 0 && options.delimiter.empty()) ||
      std::ranges::any_of(columns, [&](std::size_t column) { return column >= width; })) {
    throw std::invalid_argument("the parts of this layout do not fit together");
  }
  for (const std::string& marker : options.comments) {
    if (markers.find(marker[0]) == std::string::npos) markers += marker[0];
  }
  const std::string taken = " \t" + options.delimiter;
  loose_end = options.delimiter == "\t";
  never_quick = !options.widths.empty() || options.delimiter.size() > 1 ||
                markers.find_first_of(taken) != std::string::npos;
}

Fault Layout::split(std::string_view line, Cells& cells) const {
  const Fault fault = syntax.split(line, kMostColumns + 1, cells);
  if (cells.empty()) {
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (keeps_blank && Syntax::trim(line).empty()) cells.push_back(line.substr(0, 0));
  } else if (syntax.options().keeps_empty && cells.size() > 1 && cells.size() != width + trailing &&
             std::ranges::all_of(cells, &std::string_view::empty)) {
    cells.clear();
  }
  return fault;
}

std::size_t Layout::line_from(std::string_view text, std::size_t at) const noexcept {
  if (at >= text.size()) return text.size();
  if (keeps_blank) return at + (at != 0 && text.substr(at - 1, 2) == "\r\n");
  while (at < text.size() && is_line_end(text[at])) ++at;
  return at;
}

Parsed parse(const Layout& layout, std::string_view text, std::size_t start,
             std::span<std::byte> out, std::size_t most_bad) {
  if (text.size() > kMostTextBytes || start > text.size()) {
    throw std::invalid_argument("the text is too long, or the start is outside it");
  }
  return kDtypes[layout.dtype].read(layout, text, start, out, most_bad);
}

std::vector<std::int64_t> row_starts(const Layout& layout, std::string_view text,
                                     std::size_t start) {
  const std::string special = layout.markers + layout.syntax.options().delimiter;
  std::vector<std::int64_t> starts;
  Cells cells;
  for (start = layout.line_from(text, start); start < text.size();) {
    const std::size_t end = line_end(text, start);
    const char first = text[start];
    bool row = (number::is_digit(first) || number::is_sign(first)) &&
               special.find(first) == std::string::npos;
    if (!row) {
      layout.split(text.substr(start, end - start), cells);
      row = !cells.empty();
    }
    if (row) starts.push_back(static_cast<std::int64_t>(start));
    start = layout.line_from(text, end + 1);
  }
  return starts;
}

std::vector<std::string> instruction_sets() {
  return {kWayNames, kWayNames + static_cast<int>(fastest_way()) + 1};
}

void use_instruction_set(std::string_view name) {
  const auto way = static_cast<Way>(std::ranges::find(kWayNames, name) - kWayNames);
  if (way > fastest_way()) throw std::invalid_argument("this CPU has no such instruction set");
  chosen_way = way;
}

bool uses_avx2() noexcept { return chosen_way == Way::kAvx2; }

}  // namespace headrace::table
