#include "offsets/rows.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "offsets/guard.h"

namespace headrace::offsets {
namespace {

constexpr std::int64_t kMostRowBytes = std::int64_t{1} << 40;
constexpr std::size_t kLineBytes = 64;
// Rows are asked for this far ahead of the copy, so that their cache misses overlap.
constexpr std::size_t kLinesAhead = 48, kLinesOfARow = 8;

void widen(const std::uint8_t* __restrict from, std::size_t bytes, std::uint8_t* __restrict to) {
  for (std::size_t at = 0; at < bytes / 2; ++at) {
    std::uint16_t narrow;
    std::memcpy(&narrow, from + 2 * at, 2);
    const std::int32_t wide = narrow;
    std::memcpy(to + 4 * at, &wide, 4);
  }
}

struct Copies {
  std::span<const std::uint8_t* const> from;
  std::uint8_t* to;
  std::size_t bytes;
  bool widen;
};

template <class Move>
void copy_each(const Copies& copies, Move move) {
  const auto [from, to, bytes, widens] = copies;
  const std::size_t fetched = std::min(bytes, kLinesOfARow * kLineBytes);
  const std::size_t ahead = kLinesAhead / (fetched / kLineBytes + 1);
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (i + ahead < from.size()) {
      const std::uint8_t* const next = from[i + ahead];
      for (std::size_t at = 0; at < fetched; at += kLineBytes) __builtin_prefetch(next + at);
      __builtin_prefetch(next + bytes - 1);
    }
    move(from[i], to + (i * bytes << widens));
  }
}

void copy_all(const void* argument) {
  const auto& copies = *static_cast<const Copies*>(argument);
  const std::size_t bytes = copies.bytes;
  if (copies.widen) {
    copy_each(copies, [=](auto* from, auto* to) { widen(from, bytes, to); });
  } else if (bytes == 4) {
    copy_each(copies, [](auto* from, auto* to) { std::memcpy(to, from, 4); });
  } else if (bytes == 8) {
    copy_each(copies, [](auto* from, auto* to) { std::memcpy(to, from, 8); });
  } else {
    copy_each(copies, [=](auto* from, auto* to) { std::memcpy(to, from, bytes); });
  }
}

// Asks the disk for all the rows at once, where the copy would wait for one page after another.
void request_pages(const Copies& copies) {
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  for (const std::uint8_t* const from : copies.from) {
    const auto start = reinterpret_cast<std::uintptr_t>(from);
    madvise(reinterpret_cast<void*>(start - start % page), start % page + copies.bytes,
            MADV_WILLNEED);
  }
}

// By this thread so far, in units of 512 bytes.
long read_from_disk() {
  rusage usage{};
#if defined(RUSAGE_THREAD)
  getrusage(RUSAGE_THREAD, &usage);
#endif
  return usage.ru_inblock;
}

}  // namespace

Rows::Rows(std::int64_t parts, std::int64_t part_bytes, bool widen)
    : parts_(parts), part_bytes_(part_bytes), widen_(widen) {
  if (parts < 1 || part_bytes < 1 || parts > kMostRowBytes / part_bytes ||
      (widen && part_bytes % 2)) {
    throw std::out_of_range("a row cannot have this size");
  }
}

void Rows::add(Segment segment) {
  const auto& [source, first, rows, stride, chunk_rows, starts] = segment;
  const std::int64_t end = segments_.empty() ? 0 : firsts_.back() + segments_.back().rows;
  if (first < end || rows < 1 || rows > INT64_MAX - first || stride < 1 || chunk_rows < 1) {
    throw std::out_of_range("the rows do not follow those before");
  }
  if (std::ssize(starts) % parts_ || std::ssize(starts) / parts_ != (rows - 1) / chunk_rows + 1) {
    throw std::out_of_range("each part of each chunk needs a start");
  }
  const std::int64_t room = source->file.size - part_bytes_;
  for (const std::int64_t start : starts) {
    if (start < 0 || start > room || chunk_rows - 1 > (room - start) / stride) {
      throw std::out_of_range("a row leaves its file");
    }
  }
  const std::int64_t base = files_.empty() ? 0 : files_.back().base + files_.back().size + 1;
  files_.emplace_back(source->file).base = base;
  firsts_.push_back(first);
  segments_.push_back(std::move(segment));
}

inline std::size_t Rows::segment_of(std::int64_t number) const {
  // Shuffled numbers would mispredict every branch of the usual binary search.
  std::size_t low = 0;
  for (std::size_t left = firsts_.size(); left > 1; left -= left / 2) {
    low += firsts_[low + left / 2] <= number ? left / 2 : 0;
  }
  if (firsts_.empty() || number < firsts_[low] || number - firsts_[low] >= segments_[low].rows) {
    throw std::out_of_range("a row is in no file");
  }
  return low;
}

inline std::int64_t Rows::offset(const Segment& segment, std::int64_t number,
                                 std::int64_t part) const {
  const std::int64_t row = number - segment.first;
  const std::int64_t chunk = row < segment.chunk_rows ? 0 : row / segment.chunk_rows;
  return segment.starts[static_cast<std::size_t>(chunk * parts_ + part)] +
         (row - chunk * segment.chunk_rows) * segment.stride;
}

// False if a file has no map, or is not what it was.
bool Rows::copy_mapped(Offsets numbers, std::uint8_t* out) const {
  const auto from = std::make_unique_for_overwrite<const std::uint8_t*[]>(numbers.size());
  Copies copies{{from.get(), numbers.size()}, out, static_cast<std::size_t>(part_bytes_), widen_};
  std::vector<const std::uint8_t*> maps(segments_.size());
  const long before = read_from_disk();
  for (std::int64_t part = 0; part < parts_; ++part) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const std::size_t at = segment_of(numbers[i]);
      if (!maps[at] && !(maps[at] = segments_[at].source->data())) return false;
      from[i] = maps[at] + offset(segments_[at], numbers[i], part);
    }
    if (cold_) request_pages(copies);
    if (!guarded(copy_all, &copies)) return false;
    copies.to += numbers.size() * copies.bytes << widen_;
  }
  // The requests pay once a page must be read for about one row in a hundred.
  cold_ = (read_from_disk() - before) * 12 > std::ssize(numbers) * parts_;
  // A file that was cut reads as zeros up to the end of its last page.
  for (std::size_t at = 0; at < maps.size(); ++at) {
    struct stat now {};
    const File& file = files_[at];
    if (maps[at] && (stat(file.path.c_str(), &now) != 0 || !file.matches(now))) return false;
  }
  return true;
}

std::optional<Trouble> Rows::read(Offsets numbers, std::span<std::uint8_t> out) const {
  std::vector<std::int64_t> starts, ends, places;
  std::int64_t place = 0;
  for (std::int64_t part = 0; part < parts_; ++part) {
    for (const std::int64_t number : numbers) {
      const std::size_t at = segment_of(number);
      const std::int64_t start = files_[at].base + offset(segments_[at], number, part);
      if (ends.empty() || ends.back() != start) {
        starts.push_back(start);
        ends.push_back(start);
        places.push_back(place);
      }
      ends.back() += part_bytes_;
      place += part_bytes_;
    }
  }
  if (!widen_) return offsets::gather(files_, starts, ends, places, out);
  std::vector<std::uint8_t> narrow(out.size() / 2);
  const auto trouble = offsets::gather(files_, starts, ends, places, narrow);
  widen(narrow.data(), narrow.size(), out.data());
  return trouble;
}

std::optional<Trouble> Rows::gather(Offsets numbers, std::span<std::uint8_t> out,
                                    bool use_maps) const {
  const auto row_bytes = static_cast<std::size_t>(parts_ * part_bytes_) << widen_;
  if (out.size() % row_bytes || out.size() / row_bytes != numbers.size()) {
    throw std::out_of_range("the buffer does not fit the rows");
  }
  // Where the maps fail, system calls read the rows, or tell which file is at fault.
  return use_maps && copy_mapped(numbers, out.data()) ? std::nullopt : read(numbers, out);
}

}  // namespace headrace::offsets
