#include "offsets/index.h"

#include <unistd.h>

#include <cerrno>
#include <stdexcept>

#include "common/bytes.h"

namespace headrace::offsets {
namespace {

constexpr std::size_t kLookAhead = 16;

std::uint64_t mixed(std::uint64_t bits) noexcept {
  bits *= 0x9E3779B97F4A7C15;
  return bits ^ (bits >> 29);
}

std::uint32_t checksum(const std::uint8_t* group, std::uint64_t key, std::size_t place) noexcept {
  std::uint64_t bits = mixed(key + place);
  for (std::size_t at = 0; at + 8 <= kChecksumAt; at += 8) {
    bits = mixed(bits ^ load<std::uint64_t>(group + at));
  }
  bits = mixed(bits ^ load<std::uint32_t>(group + kChecksumAt - 4));
  return static_cast<std::uint32_t>(mixed(bits) >> 32);
}

struct InMemory {
  std::span<const std::uint8_t> groups;

  void expect(std::size_t place) const noexcept {
    if (place < groups.size() / kGroupBytes) __builtin_prefetch(&groups[place * kGroupBytes]);
  }
  const std::uint8_t* at(std::size_t place) const noexcept {
    return place < groups.size() / kGroupBytes ? &groups[place * kGroupBytes] : nullptr;
  }
};

struct InFile {
  Stored stored;
  std::uint8_t group[kGroupBytes] = {};

  void expect(std::size_t) const noexcept {}
  const std::uint8_t* at(std::size_t place) noexcept {
    const auto [descriptor, start, groups] = stored;
    if (place >= groups) return nullptr;
    const auto offset = static_cast<off_t>(start + place * kGroupBytes);
    ssize_t got = 0;
    do {
      got = pread(descriptor, group, kGroupBytes, offset);
    } while (got < 0 && errno == EINTR);
    return got == kGroupBytes ? group : nullptr;
  }
};

template <class Length, class Source>
bool locate_as(Source groups, std::uint64_t key, std::span<const std::int64_t> numbers,
               std::span<std::int64_t> starts, std::span<std::int64_t> ends) noexcept {
  constexpr std::size_t kRecords = (kChecksumAt - kLengthsAt) / sizeof(Length);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (i + kLookAhead < numbers.size()) {
      groups.expect(static_cast<std::size_t>(numbers[i + kLookAhead]) / kRecords);
    }
    const auto number = static_cast<std::size_t>(numbers[i]);
    const std::size_t place = number / kRecords, within = number % kRecords;
    const std::uint8_t* const group = groups.at(place);
    if (!group) return false;
    if (checksum(group, key, place) != load<std::uint32_t>(group + kChecksumAt)) return false;
    const std::uint8_t* const lengths = group + kLengthsAt;
    auto start = load<std::uint64_t>(group);
    for (std::size_t k = 0; k < within; ++k) start += load<Length>(lengths + k * sizeof(Length));
    starts[i] = static_cast<std::int64_t>(start);
    ends[i] = static_cast<std::int64_t>(start + load<Length>(lengths + within * sizeof(Length)));
  }
  return true;
}

}  // namespace

void seal(std::span<std::uint8_t> groups, std::uint64_t key) noexcept {
  for (std::size_t place = 0; place < groups.size() / kGroupBytes; ++place) {
    std::uint8_t* const group = &groups[place * kGroupBytes];
    const std::uint32_t sum = checksum(group, key, place);
    std::memcpy(group + kChecksumAt, &sum, sizeof sum);
  }
}

bool locate(Groups groups, std::size_t width, std::uint64_t key,
            std::span<const std::int64_t> numbers, std::span<std::int64_t> starts,
            std::span<std::int64_t> ends) {
  if (starts.size() != numbers.size() || ends.size() != numbers.size()) {
    throw std::invalid_argument("the arrays must have one length");
  }
  const auto in = [&](auto source) {
    switch (width) {
      case 1: return locate_as<std::uint8_t>(source, key, numbers, starts, ends);
      case 2: return locate_as<std::uint16_t>(source, key, numbers, starts, ends);
      case 4: return locate_as<std::uint32_t>(source, key, numbers, starts, ends);
      case 8: return locate_as<std::uint64_t>(source, key, numbers, starts, ends);
      default: return false;
    }
  };
  const auto* const stored = std::get_if<Stored>(&groups);
  return stored ? in(InFile{*stored}) : in(InMemory{std::get<Bytes>(groups)});
}

}  // namespace headrace::offsets
