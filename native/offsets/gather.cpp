#include "offsets/gather.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <numeric>
#include <stdexcept>

namespace headrace::offsets {
namespace {

// IOV_MAX, on Linux and macOS.
constexpr std::size_t kMostParts = 1024;

struct Range {
  std::int64_t start;
  iovec to;

  std::int64_t end() const noexcept { return start + static_cast<std::int64_t>(to.iov_len); }
};

// Shuffled ranges lie evenly, so one pass into buckets does nearly all of the sorting.
std::vector<Range> sorted(Offsets starts, Offsets ends, Offsets places,
                          std::span<std::uint8_t> out) {
  const auto room = static_cast<std::int64_t>(out.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (starts[i] < 0 || ends[i] < starts[i] || places[i] < 0 ||
        ends[i] - starts[i] > room - places[i]) {
      throw std::out_of_range("a range leaves its buffer");
    }
  }
  const auto [low, high] = std::ranges::minmax(starts);
  const auto shift = std::bit_width(static_cast<std::size_t>(high - low) / starts.size());
  const auto bucket = [&, least = low](std::int64_t start) {
    return static_cast<std::size_t>(start - least) >> shift;
  };
  std::vector<std::size_t> next(bucket(high) + 2);
  for (const std::int64_t start : starts) ++next[bucket(start) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Range> ranges(starts.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    ranges[next[bucket(starts[i])]++] = {
        starts[i], {out.data() + places[i], static_cast<std::size_t>(ends[i] - starts[i])}};
  }
  Range* first = ranges.data();
  for (const std::size_t end : next) {
    Range* const last = ranges.data() + end;
    if (last - first > 1) std::ranges::sort(first, last, {}, &Range::start);
    first = last;
  }
  return ranges;
}

class Opened : OpenFile {
 public:
  using OpenFile::OpenFile;

  void forgo_readahead() const noexcept {
#if defined(POSIX_FADV_RANDOM)
    if (descriptor >= 0) posix_fadvise(descriptor, 0, 0, POSIX_FADV_RANDOM);
#endif
  }

  // An error is an `errno`, or 0 if the file has changed.
  std::optional<int> read(std::span<const Range> ranges) const {
    if (descriptor < 0) return errno;
    iovec parts[kMostParts];
    for (std::size_t i = 0; i < ranges.size();) {
      const std::int64_t start = ranges[i].start;
      std::size_t count = 0;
      do {
        parts[count++] = ranges[i++].to;
      } while (i < ranges.size() && count < kMostParts && ranges[i].start == ranges[i - 1].end());
      if (const auto error = fill({parts, count}, start - file.base)) return error;
    }
    return unchanged() ? std::nullopt : std::optional(0);
  }

 private:
  std::optional<int> fill(std::span<iovec> parts, std::int64_t offset) const {
    while (!parts.empty()) {
      const ssize_t got =
          parts.size() == 1
              ? pread(descriptor, parts[0].iov_base, parts[0].iov_len, offset)
              : preadv(descriptor, parts.data(), static_cast<int>(parts.size()), offset);
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) return errno;
      offset += got;
      auto left = static_cast<std::size_t>(got);
      for (; !parts.empty() && parts[0].iov_len <= left; parts = parts.subspan(1)) {
        left -= parts[0].iov_len;
      }
      if (parts.empty()) break;
      if (got == 0) return 0;
      parts[0] = {static_cast<std::uint8_t*>(parts[0].iov_base) + left, parts[0].iov_len - left};
    }
    return std::nullopt;
  }
};

}  // namespace

std::optional<File> find(std::string path) {
  struct stat now;
  if (stat(path.c_str(), &now) != 0 || !S_ISREG(now.st_mode)) return std::nullopt;
  return File{std::move(path), 0, now.st_size, modified_ns_of(now), now.st_ino};
}

std::optional<int> read(const File& file, std::int64_t start, std::span<std::uint8_t> out) {
  const Range range{file.base + start, {out.data(), out.size()}};
  return Opened(file).read({&range, 1});
}

std::optional<Trouble> gather(const std::vector<File>& files, Offsets starts, Offsets ends,
                              Offsets places, std::span<std::uint8_t> out) {
  if (ends.size() != starts.size() || places.size() != starts.size()) {
    throw std::invalid_argument("the arrays must have one length");
  }
  if (starts.empty()) return std::nullopt;
  const std::vector<Range> ranges = sorted(starts, ends, places, out);
  for (auto first = ranges.begin(); first != ranges.end();) {
    auto file = std::ranges::upper_bound(files, first->start, {}, &File::base);
    if (file == files.begin()) throw std::out_of_range("a range lies before every file");
    --file;
    const std::int64_t end = file->base + file->size;
    const auto last = std::find_if(first, ranges.end(), [&](Range r) { return r.end() > end; });
    if (last == first) throw std::out_of_range("a range leaves its file");
    const Opened opened(*file);
    opened.forgo_readahead();
    if (const auto error = opened.read({first, last})) {
      return Trouble{static_cast<std::size_t>(file - files.begin()), *error};
    }
    first = last;
  }
  return std::nullopt;
}

}  // namespace headrace::offsets
