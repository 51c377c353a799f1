#include "lines/lines.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "common/simd.h"

namespace headrace::lines {
namespace {

// Calls `found` with each newline for as long as the lines are long, where `memchr` is the faster.
// Returns how far it came.
template <class Found>
std::size_t long_lines(std::span<const std::uint8_t> text, std::size_t most, Found found) noexcept {
  constexpr std::size_t kLong = 512, kTried = 8;
  std::size_t at = 0;
  for (std::size_t count = 0; count < most && count < at / kLong + kTried && at < text.size(); ++count) {
    const void* const newline = std::memchr(&text[at], '\n', text.size() - at);
    if (newline == nullptr) return text.size();
    at = static_cast<std::size_t>(static_cast<const std::uint8_t*>(newline) - text.data());
    found(at++);
  }
  return at;
}

// Returns how many it wrote, and may write one more place than that.
std::size_t find_newlines(std::span<const std::uint8_t> text,
                          std::span<std::int64_t> places) noexcept {
  // A branch for each newline would be mispredicted once a line. So a block's first few are
  // written whether they exist or not.
  constexpr std::size_t kUsual = 3;
  std::size_t count = 0;
  const auto note = [&](std::size_t at) { places[count++] = static_cast<std::int64_t>(at); };
  for (std::size_t at = long_lines(text, places.size(), note); at < text.size(); at += simd::kBlockBytes) {
    const std::size_t left = text.size() - at;
    const simd::Block block =
        left >= simd::kBlockBytes ? simd::Block(&text[at]) : simd::partial_block(&text[at], left);
    std::uint64_t newlines = block.equals('\n');
    const auto add = [&] {
      const int bit = std::countr_zero(newlines | std::uint64_t{1} << 63);
      places[count] = static_cast<std::int64_t>(at) + bit;
      count += newlines != 0;
      newlines &= newlines - 1;
    };
    if (places.size() - count >= kUsual) {
      for (std::size_t i = 0; i < kUsual; ++i) add();
    }
    while (newlines != 0) {
      if (count == places.size()) return count;
      add();
    }
  }
  return count;
}

}  // namespace

std::size_t count_lines(std::span<const std::uint8_t> text) noexcept {
  std::size_t count = !text.empty() && text.back() != '\n';
  text = text.subspan(long_lines(text, text.size(), [&](std::size_t) { ++count; }));
  // Compilers turn a sum of bytes into vector code. It beats masks, as SSE2 has no popcount.
  constexpr std::size_t kRun = 240;
  for (; text.size() >= kRun; text = text.subspan(kRun)) {
    std::uint8_t in_run = 0;
    for (std::size_t i = 0; i < kRun; ++i) in_run += text[i] == '\n';
    count += in_run;
  }
  return count + static_cast<std::size_t>(std::ranges::count(text, '\n'));
}

std::size_t find_lines(std::span<const std::uint8_t> text, std::span<std::int64_t> starts,
                       std::span<std::int64_t> ends) noexcept {
  const std::size_t room = std::min(starts.size(), ends.size());
  std::size_t count = find_newlines(text, ends.first(room));
  std::int64_t start = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::int64_t newline = ends[i];
    starts[i] = start;
    ends[i] -= newline != 0 && text[static_cast<std::size_t>(newline - 1)] == '\r';
    start = newline + 1;
  }
  if (start < std::ssize(text) && count < room) {
    starts[count] = start;
    ends[count++] = std::ssize(text);
  }
  return count;
}

}  // namespace headrace::lines
