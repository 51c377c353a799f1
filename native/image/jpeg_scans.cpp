#include "image/jpeg_scans.h"

#include <algorithm>

namespace headrace::image {
namespace {

using std::size_t;

constexpr size_t kMostBlocks = 10;
// Only between units is it checked that the data has not run out.
constexpr size_t kMostUnitBytes = kMostBlocks * 64 * 4 + 16;

// The place of each coefficient in a block. Those past the end all go to the last, which is still 0.
constexpr auto kZigzag = [] {
  std::array<std::uint8_t, 64 + 256> places{};
  places.fill(63);
  size_t k = 0;
  for (int sum = 0; sum < 15; ++sum) {
    for (int i = std::max(sum - 7, 0); i <= std::min(sum, 7); ++i) {
      places[k++] = static_cast<std::uint8_t>(sum % 2 ? 8 * i + sum - i : 8 * (sum - i) + i);
    }
  }
  return places;
}();

size_t ceil_div(size_t a, size_t b) noexcept { return (a + b - 1) / b; }

// Most of the time that an image takes is spent here. It returns the sum of the steps.
template <bool kStores>
unsigned read_ac(const HuffmanTable& table, Bits& bits, std::int16_t* block) noexcept {
  const auto store = [block](unsigned k, int value) {
    if (kStores) block[kZigzag[k]] = static_cast<std::int16_t>(value);
  };
  unsigned k = 0;
  const auto read_pair = [&] {
    const HuffmanTable::Pair& pair = table.pair(bits);
    // The code is a long one, or the second coefficient would belong to the next block.
    if (k + pair.first_step >= 63 && pair.first_step != HuffmanTable::kEnd) [[unlikely]] {
      const HuffmanTable::Pair lone = table.lone(bits);
      store(k += lone.steps, lone.take(bits));
    } else {
      store(k + pair.first_step, pair.first);
      store(k += pair.steps, pair.take(bits));
    }
    return k < 63;
  };
  do {
    bits.refill();
  } while (read_pair() && read_pair());
  return k;
}

}  // namespace

void ScanReader::frame(std::uint8_t marker, Bytes segment) {
  if (marker > 0xC2 || segment[0] != 8) return;
  progressive_ = marker == 0xC2;
  height_ = size_t{segment[1]} << 8 | segment[2];
  width_ = size_t{segment[3]} << 8 | segment[4];
  for (size_t at = 6; at + 3 <= segment.size() && components_.size() < 4; at += 3) {
    const size_t factors = segment[at + 1];
    components_.push_back({segment[at], factors >> 4, factors & 15});
    most_across_ = std::max(most_across_, factors >> 4);
    most_down_ = std::max(most_down_, factors & 15);
  }
}

void ScanReader::tables(Bytes segment) noexcept {
  while (segment.size() >= 17) {
    size_t count = 0;
    for (const std::uint8_t some : segment.subspan(1, 16)) count += some;
    if (count > 256 || 17 + count > segment.size()) return;
    const bool dc = (segment[0] & 16) == 0;
    HuffmanTable& table = tables_[(dc ? 0 : 4) + (segment[0] & 3u)];
    table.set(segment.subspan(1, 16), segment.subspan(17, count), dc);
    segment = segment.subspan(17 + count);
  }
}

void ScanReader::restart_interval(Bytes segment) noexcept {
  if (segment.size() == 2) interval_ = size_t{segment[0]} << 8 | segment[1];
}

bool ScanReader::start(Bytes segment, Bytes data) {
  units_ = done_ = 0;
  unit_.clear();
  const size_t count = segment.empty() ? 0 : segment[0];
  if (count == 0 || count > components_.size() || segment.size() != 4 + 2 * count) return false;
  const Bytes band = segment.last(3);
  first_ = progressive_ ? band[0] : 0;
  last_ = progressive_ ? band[1] : 63;
  refines_ = progressive_ && band[2] >= 16;
  if (last_ > 63 || (progressive_ && last_ != 0 && (count > 1 || first_ == 0))) return false;

  for (size_t i = 0; i < count; ++i) {
    // Some writers give all components one id.
    const auto found = std::find_if(components_.begin(), components_.end(), [&](Component& each) {
      const auto taken = [&](const Member& member) { return member.component == &each; };
      return each.id == segment[1 + 2 * i] && std::none_of(unit_.begin(), unit_.end(), taken);
    });
    if (found == components_.end() || found->across * found->down == 0) return false;
    const size_t numbers = segment[2 + 2 * i];
    const Member member{&*found, &tables_[numbers >> 4 & 3], &tables_[4 + (numbers & 3)]};
    if (last_ != 0 && !member.ac->valid()) return false;
    if (first_ == 0 && !refines_ && !member.dc->valid()) return false;
    unit_.insert(unit_.end(), count == 1 ? 1 : found->across * found->down, member);
  }
  if (unit_.size() > kMostBlocks) return false;

  Component& own = *unit_[0].component;
  units_ = ceil_div(width_ * (count == 1 ? own.across : 1), 8 * most_across_) *
           ceil_div(height_ * (count == 1 ? own.down : 1), 8 * most_down_);
  if (progressive_ && last_ != 0) own.nonzero.resize(units_);
  plain_.resize(data.size() + kMostUnitBytes);
  rest_ = data;
  begin_interval();
  return true;
}

bool ScanReader::is_sequential(size_t units, size_t blocks) const noexcept {
  return !progressive_ && units_ == units && unit_.size() == blocks;
}

void ScanReader::begin_interval() noexcept {
  std::uint8_t* out = plain_.data();
  while (!rest_.empty()) {
    const auto* const found =
        static_cast<const std::uint8_t*>(std::memchr(rest_.data(), 0xFF, rest_.size()));
    const size_t size = found ? static_cast<size_t>(found - rest_.data()) : rest_.size();
    out = std::copy_n(rest_.data(), size, out);
    rest_ = rest_.subspan(size);
    while (!rest_.empty() && rest_[0] == 0xFF) rest_ = rest_.subspan(1);
    if (rest_.empty() || rest_[0] != 0) break;
    *out++ = 0xFF;
    rest_ = rest_.subspan(1);
  }
  end_ = out;
  bits_ = {plain_.data()};
  bits_.refill();
  empty_blocks_ = 0;
  for (Component& component : components_) component.dc = 0;
}

// Some cameras leave a byte or two, or fill up with one value. Where that value has taken the place
// of the last blocks too, it is a hole.
bool ScanReader::end_interval() const noexcept {
  const std::uint8_t* const unread = bits_.unread();
  if (end_ - unread <= 2) return true;
  const auto filler = [&](std::uint8_t byte) { return byte == *unread; };
  return std::all_of(unread, end_, filler) &&
         (unread - plain_.data() < 16 || !std::all_of(unread - 16, unread, filler));
}

bool ScanReader::next(Block* const* blocks) noexcept {
  if (done_ == units_) return false;
  if (interval_ != 0 && done_ != 0 && done_ % interval_ == 0) {
    if (!end_interval() || rest_.empty() || rest_[0] != 0xD0 + (done_ / interval_ - 1) % 8) {
      return false;
    }
    rest_ = rest_.subspan(1);
    begin_interval();
  }
  const bool sound = progressive_ ? next_progressive()
                     : blocks     ? next_sequential<true>(blocks)
                                  : next_sequential<false>(blocks);
  ++done_;
  return sound && bits_.unread() <= end_;
}

bool ScanReader::finish() noexcept {
  while (done_ < units_) {
    if (!next(nullptr)) return false;
  }
  // An encoder may end with one more restart marker.
  return end_interval() && std::count_if(rest_.begin(), rest_.end(), [](std::uint8_t byte) {
                             return byte != 0 && byte != 0xFF;
                           }) <= 1;
}

template <bool kStores>
bool ScanReader::next_sequential(Block* const* blocks) noexcept {
  Bits bits = bits_;
  for (const Member& member : unit_) {
    const HuffmanTable::Pair first = member.dc->lone(bits);
    const unsigned dc = member.component->dc += static_cast<unsigned>(first.take(bits));
    std::int16_t* const block = kStores ? **blocks++ : nullptr;
    const unsigned end = read_ac<kStores>(*member.ac, bits, block);
    if (first.length == 0 || end >= HuffmanTable::kBad || (end > 63 && end < HuffmanTable::kEnd)) {
      return false;
    }
    if constexpr (kStores) block[0] = static_cast<std::int16_t>(dc);
  }
  bits_ = bits;
  return true;
}

bool ScanReader::next_progressive() noexcept {
  if (last_ == 0) {
    return std::all_of(unit_.begin(), unit_.end(), [&](const Member& member) {
      const int size = refines_ ? 1 : member.dc->symbol(bits_);
      bits_.take(size & 15);
      return size >= 0;
    });
  }
  std::uint64_t& nonzero = unit_[0].component->nonzero[done_];
  unsigned k = first_;
  // In a refining scan, each coefficient that is already set has one more bit.
  const auto pass_zeros = [&](unsigned zeros) {
    for (; k <= last_; ++k) {
      if (nonzero >> k & 1) {
        bits_.take(1);
      } else if (zeros-- == 0) {
        break;
      }
    }
  };
  for (; empty_blocks_ == 0 && k <= last_; ++k) {
    const int symbol = unit_[0].ac->symbol(bits_);
    if (symbol < 0) return false;
    const unsigned zeros = static_cast<unsigned>(symbol) >> 4, size = symbol & 15;
    if (size == 0 && zeros != 15) {
      empty_blocks_ = (1u << zeros) + bits_.take(zeros);
      break;
    }
    bits_.take(size);
    if (refines_) {
      pass_zeros(zeros);
    } else {
      k += zeros;
    }
    if (size != 0 && k > last_) return false;
    if (size != 0) nonzero |= std::uint64_t{1} << k;
  }
  if (empty_blocks_ != 0) {
    --empty_blocks_;
    if (refines_ && nonzero != 0) pass_zeros(64);
  }
  return true;
}

}  // namespace headrace::image
