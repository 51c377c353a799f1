// The quick path's first step: where the cells of a text are, and where its plain lines end.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <string_view>

#include "common/number_simd.h"
#include "common/simd.h"
#include "table/rows.h"

namespace headrace::table {

template <class Base>
struct BaselineBlock : Base {
  using Base::Base;

  template <class... Chars>
  std::uint64_t any_of(Chars... wanted) const noexcept {
    return (this->equals(static_cast<std::uint8_t>(wanted)) | ...);
  }
};

#if defined(__x86_64__)

class Avx2Block {
 public:
  explicit Avx2Block(const void* bytes) noexcept : bytes_(static_cast<const __m256i*>(bytes)) {}

  template <class... Chars>
  [[HEADRACE_AVX2]] std::uint64_t any_of(Chars... wanted) const noexcept {
    const __m256i first = _mm256_loadu_si256(bytes_);
    const __m256i second = _mm256_loadu_si256(bytes_ + 1);
    const int low =
        _mm256_movemask_epi8((_mm256_cmpeq_epi8(first, _mm256_set1_epi8(wanted)) | ...));
    const int high =
        _mm256_movemask_epi8((_mm256_cmpeq_epi8(second, _mm256_set1_epi8(wanted)) | ...));
    return static_cast<std::uint32_t>(low) | std::uint64_t{static_cast<std::uint32_t>(high)} << 32;
  }

 private:
  const __m256i* bytes_;
};

#endif

// These write the offsets of a mask's bits, and some junk behind them: a loop of the exact length
// would be mispredicted. They return the end of the real ones.
inline std::uint32_t* write_few(std::uint64_t mask, std::uint32_t base,
                                std::uint32_t* out) noexcept {
  std::uint32_t* const end = out + std::popcount(mask);
  do {
    for (int i = 0; i < 2; ++i) {
      // The top bit keeps compilers from branching on zero, and volatile from filling a vector.
      *static_cast<volatile std::uint32_t*>(out++) =
          base + static_cast<std::uint32_t>(std::countr_zero(mask | std::uint64_t{1} << 63));
      mask &= mask - 1;
    }
  } while (mask != 0);
  return end;
}

alignas(32) inline constexpr auto kBitOffsets = [] {
  std::array<std::array<std::uint32_t, 8>, 256> offsets{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    for (std::uint32_t bit = 0, count = 0; bit < 8; ++bit) {
      if (byte >> bit & 1) offsets[byte][count++] = bit;
    }
  }
  return offsets;
}();

// The baseline x86-64 has no instruction for this.
inline constexpr auto kBitCounts = [] {
  std::array<std::uint8_t, 256> counts{};
  for (unsigned byte = 0; byte < 256; ++byte)
    counts[byte] = static_cast<std::uint8_t>(std::popcount(byte));
  return counts;
}();

inline std::uint32_t* write_many(std::uint64_t mask, std::uint32_t base,
                                 std::uint32_t* out) noexcept {
  using Eight [[gnu::vector_size(32)]] = std::uint32_t;
  Eight bases = Eight{} + base;
  for (int i = 0; i < 8; ++i, mask >>= 8, bases += 8) {
    Eight offsets;
    std::memcpy(&offsets, &kBitOffsets[mask & 0xff], sizeof offsets);
    offsets += bases;
    std::memcpy(out, &offsets, sizeof offsets);
    out += kBitCounts[mask & 0xff];
  }
  return out;
}

// A row's edges are, with `Delimited`, the end of each cell, and without it the start and the end.
// The last bytes of the text, where a number would have no margin, are left out.
template <class Block, bool Delimited>
class Marks {
 public:
  Marks(const Layout& layout, std::string_view text)
      : text_(text),
        markers_(layout.markers),
        delimiter_(layout.syntax.options().delimiter[0]),
        row_edges_(Delimited ? layout.width + layout.trailing : 2 * layout.width),
        edges_(new std::uint32_t[row_edges_ + kAhead + kSlack]) {
    forget();
  }

  // The edges of the line that starts here and is not empty, if it has a row's number of cells and
  // no rare byte. They are valid until the next call, which must be for a later line.
  const std::uint32_t* row(std::size_t start) noexcept {
    while (*stop_ < start) ++stop_;
    while (*edge_ < start) ++edge_;
    if (*stop_ == kEnd) [[unlikely]]
      refill(start);
    const std::uint32_t* const edges = edge_;
    if (static_cast<std::size_t>(edges_end_ - edges) < row_edges_) return nullptr;
    const std::uint32_t stop = *stop_;
    const std::uint32_t last = edges[row_edges_ - 1];
    if (Delimited ? last != stop
                  : last > stop || edges[row_edges_] <= stop || !is_line_end(text_[stop])) {
      return nullptr;
    }
    edge_ += row_edges_;
    ++stop_;
    return edges;
  }

  // The end of the line that `row` has just given.
  std::size_t line_end() const noexcept { return stop_[-1]; }

  // Whether any row so far may have had a space beside a delimiter.
  bool padded() const noexcept { return padded_; }

  // Allows a call for an earlier line.
  void forget() noexcept {
    edge_ = edges_end_ = edges_.get();
    stop_ = stops_.data();
    *edge_ = *stop_ = kEnd;
    scanned_ = 0;
  }

 private:
  // Few enough that the text is still in the first-level cache when its numbers are read.
  static constexpr std::size_t kAhead = 1024;
  static constexpr std::size_t kSlack = 2 * simd::kBlockBytes;
  static constexpr std::uint32_t kEnd = std::numeric_limits<std::uint32_t>::max();

  void refill(std::size_t start) noexcept {
    if (scanned_ <= start) {
      scanned_ = start;
      after_gap_ = after_line_end_ = 1;
    }
    if (edge_ != edges_.get()) edges_end_ = std::copy(edge_, edges_end_, edges_.get());
    edge_ = edges_.get();
    stop_ = stops_.data();
    scan();
  }

  void scan() noexcept {
    const char* const text = text_.data();
    const std::size_t limit =
        text_.size() - std::min(text_.size(), simd::kBlockBytes + number::kMargin);
    const std::uint32_t* const enough_edges = edges_.get() + row_edges_ + kAhead;
    const std::uint32_t* const enough_stops = stops_.data() + kAhead;
    const char marker = markers_.empty() ? '\0' : markers_[0];
    const std::string_view other_markers = markers_.substr(!markers_.empty());
    const char delimiter = delimiter_;
    std::uint32_t* edge = edges_end_;
    std::uint32_t* stop = stop_;
    std::uint64_t after_gap = after_gap_;
    std::uint64_t after_line_end = after_line_end_;
    std::uint64_t spaces = 0;
    std::size_t at = scanned_;
    for (; at < limit && edge < enough_edges && stop < enough_stops; at += simd::kBlockBytes) {
      const Block block(text + at);
      const std::uint64_t line_ends = block.any_of('\n', '\r');
      std::uint64_t stops = line_ends & ~(line_ends << 1 | after_line_end);
      after_line_end = line_ends >> 63;
      std::uint64_t edges = 0;
      if constexpr (Delimited) {
        edges = stops | block.any_of(delimiter);
        spaces |= block.any_of(' ');
      } else {
        const std::uint64_t gaps = line_ends | block.any_of(' ', '\t');
        edges = gaps ^ (gaps << 1 | after_gap);
        after_gap = gaps >> 63;
      }
      stops |= Delimited ? block.any_of('\0', '"', marker) : block.any_of('\0', marker);
      for (const char c : other_markers) stops |= block.any_of(c);
      const auto base = static_cast<std::uint32_t>(at);
      edge = write_many(edges, base, edge);
      stop = write_few(stops, base, stop);
    }
    *edge = *stop = kEnd;
    edges_end_ = edge;
    scanned_ = at;
    padded_ |= spaces != 0;
    after_gap_ = after_gap;
    after_line_end_ = after_line_end;
  }

  const std::string_view text_;
  const std::string_view markers_;
  const char delimiter_;
  const std::size_t row_edges_;
  // Both lists end in kEnd. A stop is the first of a run of line ends, or a rare byte: a NUL, a
  // quote that counts, or what may start a comment.
  const std::unique_ptr<std::uint32_t[]> edges_;
  std::array<std::uint32_t, kAhead + kSlack> stops_;
  std::uint32_t* edge_;
  std::uint32_t* edges_end_;
  std::uint32_t* stop_;
  std::size_t scanned_ = 0;
  bool padded_ = false;
  std::uint64_t after_gap_ = 1;
  std::uint64_t after_line_end_ = 1;
};

}  // namespace headrace::table
