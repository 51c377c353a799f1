#include "csv/patterns.h"

#include <array>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "common/simd.h"
#include "table/marks.h"

namespace headrace::csv {
namespace {

using Mask = std::uint64_t;

struct Baseline {
  using Block = table::BaselineBlock<simd::Block>;

  static Mask digits(const char* text) noexcept {
    return ~(number::Baseline::non_digits(text) | Mask{number::Baseline::non_digits(text + 32)} << 32);
  }

  // The low bits of `bits`, put in the places of those of `places`.
  static Mask deposit(Mask bits, Mask places) noexcept {
    Mask placed = 0;
    for (; bits != 0 && places != 0; bits >>= 1, places &= places - 1) {
      placed |= places & -places & -(bits & 1);
    }
    return placed;
  }
};

#if defined(__x86_64__)

struct Avx2 {
  using Block = table::Avx2Block;

  [[HEADRACE_AVX2]] static Mask digits(const char* text) noexcept {
    Mask mask = 0;
    for (int half = 0; half < 2; ++half) {
      const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(text) + half);
      const __m256i moved = _mm256_add_epi8(bytes, _mm256_set1_epi8(0x7f - '9'));
      const int bits = _mm256_movemask_epi8(_mm256_cmpgt_epi8(moved, _mm256_set1_epi8(0x7f - 10)));
      mask |= Mask{static_cast<std::uint32_t>(bits)} << 32 * half;
    }
    return mask;
  }

  [[HEADRACE_AVX2]] static Mask deposit(Mask bits, Mask places) noexcept {
    return _pdep_u64(bits, places);
  }
};

#endif

// A mask for each sort of cell that may be left out.
struct Sorts {
  Mask any = 0;
  Mask empty = 0;
  Mask natural = 0;
  Mask integer = 0;
  Mask floating = 0;
};

// The edges after the cells of each sort, in text that starts with a cell. Adding a bit to a run of
// digits carries it to the byte after the run, so all the cells are read at once.
template <class Isa>
Sorts sorts_in(const char* text, Mask edges) noexcept {
  const typename Isa::Block block(text);
  const Mask digits = Isa::digits(text), minus = block.any_of('-');
  const auto after_digits = [&](Mask from) { return (digits + (from & digits)) & ~digits; };
  Mask sixteen = digits;
  for (const int step : {1, 2, 4, 8}) sixteen &= sixteen >> step;
  const Mask usual = ~sixteen & ~(block.any_of('0') & digits >> 1);
  const Mask starts = edges << 1 | 1;
  const Mask natural = after_digits(starts & usual);
  const Mask integer = natural | after_digits((starts & minus) << 1 & usual);
  const Mask points = block.any_of('.') & ~edges;
  const Mask fraction = after_digits((integer & points) << 1);
  Mask floating = fraction;
  if (const Mask marks = (integer | fraction) & block.any_of('e'); marks != 0) {
    floating |= after_digits((marks << 1 & (minus | block.any_of('+'))) << 1);
  }
  return {edges, starts, natural, integer, floating};
}

// What need not be looked at in a column that has this pattern.
Sorts covered_by(std::string_view pattern) noexcept {
  if (pattern.empty()) return {.empty = 1};
  const bool negative = pattern.starts_with('-');
  const auto number = number::decimal(pattern, {});
  if (!number || pattern[0] == '+') return {};
  const std::size_t whole = number->whole.size(), fraction = number->fraction.size();
  if (whole == 0 || whole >= 16 || (whole > 1 && number->whole[0] == '0')) return {};
  if (pattern.size() == negative + whole) return {.natural = 1, .integer = negative};
  if (fraction == 0 || pattern.find_first_of("dD") != pattern.npos) return {};
  const bool may_be_thousands = fraction == 3 && whole <= 3 && number->whole[0] != '0';
  return may_be_thousands ? Sorts{} : Sorts{.natural = 1, .integer = 1, .floating = 1};
}

// 32 bytes of ones and then 32 of zeros, from which a mask of any length is loaded.
constexpr auto kLeading = [] {
  std::array<std::uint8_t, 64> bytes{};
  std::fill_n(bytes.begin(), 32, 0xff);
  return bytes;
}();

class PatternFinder {
 public:
  PatternFinder(std::size_t width, std::span<const std::size_t> columns, std::size_t rows,
                const Markers& markers)
      : markers_(markers),
        found_(width),
        covered_(width, Sorts{.any = 1}),
        skipped_(width + 1),
        left_(width),
        seen_(std::bit_ceil(std::clamp<std::size_t>(rows * columns.size() / 16, 16, 2048))),
        shift_(std::countl_zero(seen_.size()) + 1) {
    for (const std::size_t column : columns) {
      covered_[column].any = 0;
      width_ = std::max(width_, column + 1);
    }
  }

  void add(const Cells& cells, [[maybe_unused]] bool wide) {
    auto skip = &PatternFinder::skip_with<Baseline>;
#if defined(__x86_64__)
    if (wide) skip = &PatternFinder::skip_with_avx2;
#endif
    for (std::size_t row = 0; row < cells.rows(); ++row) {
      if (changed_) update_skipped();
      const auto [found_in, count] = (this->*skip)(cells, row);
      row = found_in;
      for (const std::size_t column : std::span(left_).first(count)) add_cell(cells, row, column);
    }
  }

  const Patterns& found(std::size_t column) const noexcept { return found_[column]; }

 private:
  // A pattern of up to 32 bytes that has been found.
  struct Seen {
    std::uint64_t column_and_size = ~std::uint64_t{0};
    std::array<std::uint64_t, 4> words{};

    bool operator==(const Seen&) const = default;
  };

  // A row, and how many of its columns have been put in `left_`.
  using Stop = std::pair<std::size_t, std::size_t>;

#if defined(__x86_64__)
  [[HEADRACE_AVX2, gnu::flatten]] Stop skip_with_avx2(const Cells& cells, std::size_t row) noexcept {
    return skip_with<Avx2>(cells, row);
  }
#endif

  // Passes over the rows that can add nothing. It calls nothing, so its constants stay in registers.
  template <class Isa>
  Stop skip_with(const Cells& cells, std::size_t row) noexcept {
    const Sorts* const skipped_from = skipped_.data();
    const std::size_t width = width_, rows = cells.rows();
    std::size_t* const first = left_.data();
    std::size_t* out = first;
    for (; row < rows && out == first; ++row) {
      const std::uint32_t* const edge = cells.edges_of(row);
      const std::uint32_t end = edge[width];
      std::uint32_t at = edge[0] + 1;
      for (std::size_t column = 0; column < width;) {
        const Mask edges = cells.edge_bits(at) & ~Mask{0} >> (63 - std::min(end - at, 63U));
        const Sorts& skipped = skipped_from[column];
        if (edges == 0) [[unlikely]] {
          if ((skipped.any & 1) == 0) *out++ = column;
          at = edge[++column] + 1;
          continue;
        }
        const Sorts are = sorts_in<Isa>(cells.text() + at, edges);
        Mask left = edges & ~(Isa::deposit(skipped.any, edges) |
                              (are.empty & Isa::deposit(skipped.empty, edges)) |
                              (are.natural & Isa::deposit(skipped.natural, edges)) |
                              (are.integer & Isa::deposit(skipped.integer, edges)) |
                              (are.floating & Isa::deposit(skipped.floating, edges)));
        for (; left != 0; left &= left - 1) *out++ = column + count(edges & ((left & -left) - 1));
        column += count(edges);
        at += static_cast<std::uint32_t>(std::bit_width(edges));
      }
    }
    return {row - 1, static_cast<std::size_t>(out - first)};
  }

  static std::size_t count(Mask mask) noexcept { return static_cast<std::size_t>(std::popcount(mask)); }

  void update_skipped() noexcept {
    for (std::size_t column = covered_.size(); column-- > 0;) {
      const Sorts &own = covered_[column], &next = skipped_[column + 1];
      // A number may be a marker, which matters until the column has one.
      const Mask numbers = markers_.have_digits() ? own.empty : 1;
      skipped_[column] = {next.any << 1 | own.any, next.empty << 1 | own.empty,
                          next.natural << 1 | (own.natural & numbers),
                          next.integer << 1 | (own.integer & numbers),
                          next.floating << 1 | (own.floating & numbers)};
    }
    changed_ = false;
  }

  void add_cell(const Cells& cells, std::size_t row, std::size_t column) {
    using Sixteen [[gnu::vector_size(16)]] = std::uint8_t;
    const auto sixteen_at = [](const void* at) {
      return load<Sixteen>(static_cast<const std::uint8_t*>(at));
    };
    std::string_view cell = cells.view(cells.cell(row, column));
    if (markers_.has(cell)) cell.remove_suffix(cell.size());
    if (cell.size() > 32) return insert(column, cell);
    Seen own{column << 8 | cell.size()};
    for (std::size_t at = 0; at < 32; at += 16) {
      // The byte before a cell is never a digit.
      const Sixteen bytes = sixteen_at(cell.data() + at), before = sixteen_at(cell.data() + at - 1);
      const auto nines = (bytes - '0' < 10) & ((before - '0' < 10) | (bytes != '0'));
      const Sixteen pattern =
          (nines ? Sixteen{} + '9' : bytes) & sixteen_at(&kLeading[32 - cell.size() + at]);
      std::memcpy(&own.words[at / 8], &pattern, sizeof pattern);
    }
    std::uint64_t hash = own.column_and_size;
    for (const std::uint64_t word : own.words) hash = std::rotl(hash, 5) + word;
    Seen& seen = seen_[hash * 0x9e3779b97f4a7c15 >> shift_];
    if (seen == own) return;
    seen = own;
    insert(column, cell);
  }

  void insert(std::size_t column, std::string_view cell) {
    std::string pattern(cell);
    bool after_digit = false;
    for (char& c : pattern) {
      const bool digit = number::is_digit(c);
      if (digit && (after_digit || c != '0')) c = '9';
      after_digit = digit;
    }
    const Sorts more = covered_by(pattern);
    for (const auto sort : {&Sorts::empty, &Sorts::natural, &Sorts::integer, &Sorts::floating}) {
      changed_ |= more.*sort > covered_[column].*sort;
      covered_[column].*sort |= more.*sort;
    }
    found_[column].insert(std::move(pattern));
  }

  const Markers& markers_;
  std::vector<Patterns> found_;
  // For each column: the sorts that it need not show again, and those of the 64 columns from it on.
  std::vector<Sorts> covered_;
  std::vector<Sorts> skipped_;
  std::vector<std::size_t> left_;
  // The columns after the last that is wanted are not looked at.
  std::size_t width_ = 0;
  bool changed_ = true;
  std::vector<Seen> seen_;
  const int shift_;
};

}  // namespace

std::vector<Patterns> find_patterns(std::span<const Cells* const> parts,
                                    std::span<const std::size_t> columns, const Markers& markers,
                                    bool wide) {
  if (parts.empty()) return std::vector<Patterns>(columns.size());
  std::size_t rows = 0;
  for (const Cells* const cells : parts) {
    if (cells->width() != parts[0]->width()) throw std::invalid_argument("the widths differ");
    rows += cells->rows();
  }
  parts[0]->require_columns(columns);
  PatternFinder finder(parts[0]->width(), columns, rows, markers);
  for (const Cells* const cells : parts) finder.add(*cells, wide);
  std::vector<Patterns> found;
  for (const std::size_t column : columns) found.push_back(finder.found(column));
  return found;
}

}  // namespace headrace::csv
