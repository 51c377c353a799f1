#include "csv/cells.h"

#include <bit>
#include <cstring>
#include <stdexcept>

#include "common/simd.h"
#include "table/marks.h"

namespace headrace::csv {
namespace {

constexpr std::size_t kMostBytes = std::size_t{1} << 31;

// Room for the most that there can be would make malloc give its pages back after each block.
constexpr std::size_t usual_edges(std::size_t bytes) noexcept { return bytes / 4; }
constexpr std::size_t kSpareEdges = 2 * simd::kBlockBytes;

constexpr bool is_line_end(char c) noexcept { return c == '\n' || c == '\r'; }

// The bits from `first` up to `stop`, of which only `stop` may be 64.
constexpr std::uint64_t bits_between(std::uint32_t first, std::uint32_t stop) noexcept {
  return ~std::uint64_t{0} << first & (stop < 64 ? (std::uint64_t{1} << stop) - 1 : ~std::uint64_t{0});
}

}  // namespace

bool has_avx2() noexcept {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

class Splitter {
 public:
  Splitter(const Dialect& dialect, std::string_view text)
      : dialect_(dialect),
        cells_(text.size() + 1, usual_edges(text.size()) + kSpareEdges, dialect.width),
        text_(cells_.text_.get()),
        end_(static_cast<std::uint32_t>(Cells::kMargin + text.size())) {
    text.copy(text_ + Cells::kMargin, text.size());
    text_[end_] = '\0';
    if (!text.empty() && !is_line_end(text.back())) text_[end_++] = '\n';
    for (const char c : dialect.spaces) cells_.kinds_[static_cast<std::uint8_t>(c)] = Cells::kSpace;
    if (dialect.quotes) cells_.kinds_['"'] = Cells::kQuote;
    const auto mark = [&](char c) { rare_start_[static_cast<std::uint8_t>(c)] = true; };
    for (const char c : {dialect.delimiter, ' ', '\t', '\x1a', '\xef'}) mark(c);
    if (dialect.header.size() > 1) {
      for (const char c : {dialect.header[0].c_str()[0], '"'}) mark(c);
    }
    for (const std::string& comment : dialect.comments) mark(comment[0]);
  }

  std::optional<Cells> split(bool wide) {
    if (!find_edges(wide) || (quoted_line_end_ && !may_join_lines()) || !find_rows()) return {};
    for (const Span cell : escaped_) unescape(cell);
    if (has_bad_row()) return {};
    return std::move(cells_);
  }

 private:
  bool find_edges([[maybe_unused]] bool wide) {
#if defined(__x86_64__)
    if (wide) return find_edges_with_avx2();
#endif
    return find_edges_with<table::BaselineBlock<simd::Block>>();
  }

#if defined(__x86_64__)
  [[HEADRACE_AVX2, gnu::flatten]] bool find_edges_with_avx2() {
    return find_edges_with<table::Avx2Block>();
  }
#endif

  template <class Block>
  bool find_edges_with() {
    const char* const text = text_;
    const char delimiter = dialect_.delimiter;
    // Where the dialect has no such byte, a line end stands in, and is masked below.
    const char quote = dialect_.quotes ? '"' : '\n';
    const char space = dialect_.spaces.empty() ? '\n' : dialect_.spaces.front();
    const char tab = dialect_.spaces.empty() ? '\n' : dialect_.spaces.back();
    std::uint32_t* edge = cells_.edges_.get() + 1;
    const std::uint32_t* full = edge + usual_edges(end_ - Cells::kMargin);
    std::uint64_t* bits = &cells_.edge_bits_[Cells::kMargin / 64];
    std::size_t lines = 0;
    for (std::uint32_t at = Cells::kMargin, end = end_; at < end; at += simd::kBlockBytes) {
      const Block block(text + at);
      std::uint64_t line_ends = block.any_of('\n', '\r');
      std::uint64_t edges = line_ends | block.any_of(delimiter);
      if ((block.any_of(quote, space, tab) & ~line_ends) != 0 || open_ != 0) [[unlikely]] {
        // A blank at either end of the block may be beside an edge of another.
        const std::uint64_t beside = edges << 1 | edges >> 1 | 1 | std::uint64_t{1} << 63;
        for (auto blanks = block.any_of(space, tab) & ~line_ends & beside;
             blanks != 0 && !cells_.wrapped_; blanks &= blanks - 1) {
          const char* const blank = text + at + std::countr_zero(blanks);
          cells_.wrapped_ = is_edge(blank[-1]) || is_edge(blank[1]);
        }
        const auto quoted = quoted_bytes(block.any_of(quote) & ~line_ends, at);
        if (!quoted) return false;
        if (dialect_.backslash && (block.any_of('\\') & *quoted) != 0) return false;
        quoted_line_end_ |= (line_ends & *quoted) != 0;
        quoted_delimiter_ |= (edges & ~line_ends & *quoted) != 0;
        line_ends &= ~*quoted;
        edges &= ~*quoted;
      }
      lines += static_cast<std::size_t>(std::popcount(line_ends));
      *bits++ = edges;
      if (edge > full) [[unlikely]]
        full = make_room(edge);
      edge = table::write_many(edges, at, edge);
    }
    edge_count_ = static_cast<std::size_t>(edge - cells_.edges_.get());
    line_ends_ = lines;
    return open_ == 0;
  }

  // Moves the edges to where one fits for each byte, and returns the end of that.
  const std::uint32_t* make_room(std::uint32_t*& edge) {
    std::unique_ptr<std::uint32_t[]> room(new std::uint32_t[end_ + kSpareEdges]);
    edge = std::copy(cells_.edges_.get(), edge, room.get());
    cells_.edges_ = std::move(room);
    return &cells_.edges_[end_];
  }

  bool is_edge(char c) const noexcept { return c == dialect_.delimiter || is_line_end(c); }

  // Whether there is only padding from `at` to the next edge in the direction of `step`.
  bool is_beside_edge(std::uint32_t at, int step) const noexcept {
    do {
      at += static_cast<std::uint32_t>(step);
    } while (is_space(text_[at]));
    return is_edge(text_[at]);
  }

  // The bytes of the block at `base` that are in quotes. Nothing if a quote closes amid a cell.
  std::optional<std::uint64_t> quoted_bytes(std::uint64_t quotes, std::uint32_t base) {
    std::uint64_t quoted = 0;
    std::uint32_t first = 0;
    for (; quotes != 0; quotes &= quotes - 1) {
      const auto bit = static_cast<std::uint32_t>(std::countr_zero(quotes));
      const std::uint32_t at = base + bit;
      if (open_ == 0) {
        // A quote amid a cell, as in 5", is plain text.
        if (!is_beside_edge(at, -1)) continue;
        open_ = at;
        first = bit;
        cells_.wrapped_ = true;
      } else if (at == doubled_) {
        continue;
      } else if (text_[at + 1] == '"') {
        doubled_ = at + 1;
      } else {
        if (!is_beside_edge(at, 1)) return {};
        if (doubled_ > open_) escaped_.push_back({open_ + 1, at + 1});
        quoted |= bits_between(first, bit);
        open_ = 0;
      }
    }
    return open_ == 0 ? quoted : quoted | bits_between(first, 64);
  }

  bool may_join_lines() const noexcept {
    return dialect_.multiline && !(dialect_.quotes_may_be_text && quoted_delimiter_);
  }

  // Each row must end in a line end. If all line ends are so used, none is amid a row.
  bool find_rows() {
    const std::uint32_t* const edges = cells_.edges_.get();
    const std::size_t width = dialect_.width;
    const bool keeps_blank_lines = dialect_.keeps_empty_rows && width == 1;
    cells_.firsts_.reserve(std::min(line_ends_, edge_count_ / width));
    std::size_t lines = 0;
    for (std::size_t first = 0; first + 1 < edge_count_; ++lines) {
      const std::uint32_t start = edges[first] + 1;
      if (is_line_end(text_[start])) {
        if (keeps_blank_lines && !(text_[start] == '\n' && text_[start - 1] == '\r')) {
          cells_.firsts_.push_back(static_cast<std::uint32_t>(first));
        }
        ++first;
        continue;
      }
      const std::size_t last = first + width;
      if (last >= edge_count_ || !is_line_end(text_[edges[last]])) return false;
      const bool rare = rare_start_[static_cast<std::uint8_t>(text_[start])];
      const Start kind = rare ? start_of(cells_.view({start, edges[last]})) : Start::kCell;
      if (kind == Start::kOther) return false;
      if (kind == Start::kCell || dialect_.keeps_empty_rows) {
        if (rare) may_be_header_.push_back(cells_.rows());
        cells_.firsts_.push_back(static_cast<std::uint32_t>(first));
      }
      first = last;
    }
    return lines == line_ends_;
  }

  // The last is what may be a comment, a byte-order mark or an end-of-file mark.
  enum class Start { kCell, kEmptyRow, kOther };

  Start start_of(std::string_view row) const noexcept {
    if (row.starts_with("\xef\xbb\xbf")) return Start::kOther;
    while (!row.empty() && is_space(row[0])) row.remove_prefix(1);
    for (const std::string& comment : dialect_.comments) {
      if (row.starts_with(comment)) return Start::kOther;
    }
    while (!row.empty() && (is_space(row[0]) || row[0] == dialect_.delimiter)) row.remove_prefix(1);
    return row.empty() ? Start::kEmptyRow : row[0] == '\x1a' ? Start::kOther : Start::kCell;
  }

  bool is_space(char c) const noexcept {
    return cells_.kinds_[static_cast<std::uint8_t>(c)] == Cells::kSpace;
  }

  // The cell ends in its closing quote. That moves up with the content, and blanks follow it.
  void unescape(Span cell) noexcept {
    char* out = text_ + cell.start;
    for (std::uint32_t at = cell.start; at < cell.end; at += 1 + (out[-1] == '"')) *out++ = text_[at];
    std::fill(out, text_ + cell.end, ' ');
  }

  // A row is bad if it repeats the header, or has a cell beyond the named columns.
  bool has_bad_row() const {
    for (std::size_t column = dialect_.named; column < dialect_.width; ++column) {
      for (std::size_t row = 0; row < cells_.rows(); ++row) {
        if (!cells_.view(cells_.cell(row, column)).empty()) return true;
      }
    }
    const std::vector<std::string>& header = dialect_.header;
    return header.size() > 1 && std::ranges::any_of(may_be_header_, [&](std::size_t row) {
             std::size_t at = 0;
             while (at < header.size() && cells_.view(cells_.cell(row, at)) == header[at]) ++at;
             return at == header.size();
           });
  }

  const Dialect& dialect_;
  Cells cells_;
  char* const text_;
  std::uint32_t end_;
  std::array<bool, 256> rare_start_{};
  std::size_t edge_count_ = 0;
  std::size_t line_ends_ = 0;
  // The quote that is open, if any, and the second of the last two that stood for one.
  std::uint32_t open_ = 0;
  std::uint32_t doubled_ = 0;
  std::vector<Span> escaped_;
  std::vector<std::size_t> may_be_header_;
  bool quoted_line_end_ = false;
  bool quoted_delimiter_ = false;
};

Cells::Cells(std::size_t bytes, std::size_t most_edges, std::size_t width) : width_(width) {
  if (width == 0 || bytes >= kMostBytes) throw std::invalid_argument("no columns, or too much text");
  text_.reset(new char[bytes + 2 * kMargin]);
  std::fill_n(&text_[0], kMargin, '\n');
  std::fill_n(&text_[kMargin + bytes], kMargin, '\0');
  edges_.reset(new std::uint32_t[most_edges + 1]);
  edges_[0] = kMargin - 1;
  edge_bits_.resize((bytes + 2 * kMargin) / 64);
}

static std::size_t bytes_of(std::span<const std::string_view> cells) noexcept {
  std::size_t bytes = cells.size();
  for (const std::string_view cell : cells) bytes += cell.size();
  return bytes;
}

Cells::Cells(std::span<const std::string_view> cells, std::size_t width)
    : Cells(bytes_of(cells), cells.size(), width) {
  if (cells.size() % width != 0) throw std::invalid_argument("the last row is short");
  char* end = &text_[kMargin];
  for (std::uint32_t i = 0; i < cells.size(); ++i) {
    if (i % width == 0) firsts_.push_back(i);
    end = std::ranges::copy(cells[i], end).out;
    const std::uint32_t edge = edges_[i + 1] = static_cast<std::uint32_t>(end - text());
    edge_bits_[edge / 64] |= std::uint64_t{1} << edge % 64;
    *end++ = '\n';
  }
}

void Cells::require_columns(std::span<const std::size_t> columns) const {
  if (std::ranges::any_of(columns, [&](std::size_t at) { return at >= width_; })) {
    throw std::out_of_range("the rows have no such column");
  }
}

std::optional<Cells> Cells::split(const Dialect& dialect, std::string_view text, bool wide) {
  if (dialect.header.size() > dialect.width) throw std::invalid_argument("the header is too wide");
  return Splitter(dialect, text).split(wide);
}

}  // namespace headrace::csv
