// An index gives the sums of its lengths unless it is damaged, and any ranges are read or refused.
#include <sys/stat.h>

#include <cstring>
#include <stdexcept>
#include <string>

#include "input.h"
#include "offsets/gather.h"
#include "offsets/guard.h"
#include "offsets/index.h"
#include "offsets/rows.h"

namespace {

using namespace headrace::offsets;
using Numbers = std::vector<std::int64_t>;

constexpr std::int64_t kFileBytes = 3000;

std::uint8_t byte_at(std::int64_t offset) { return static_cast<std::uint8_t>(offset % 251); }

// Two that lie end to end. They have no name, so a crash leaves nothing behind.
const std::vector<File>& files() {
  static const std::vector<File> all = [] {
    std::vector<File> made;
    for (const std::int64_t base : {std::int64_t{0}, kFileBytes}) {
      std::FILE* const file = std::tmpfile();
      for (std::int64_t at = 0; at < kFileBytes; ++at) std::fputc(byte_at(base + at), file);
      struct stat now {};
      CHECK(std::fflush(file) == 0 && fstat(fileno(file), &now) == 0);
      made.push_back({"/dev/fd/" + std::to_string(fileno(file)), base, kFileBytes,
                      now.st_mtim.tv_sec * 1'000'000'000 + now.st_mtim.tv_nsec, now.st_ino});
    }
    return made;
  }();
  return all;
}

void check_gather(const Numbers& starts, const Numbers& ends) {
  Numbers places;
  std::int64_t size = 0;
  bool sound = true;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const std::int64_t most = starts[i] < kFileBytes ? kFileBytes : 2 * kFileBytes;
    const bool inside = 0 <= starts[i] && starts[i] <= ends[i] && ends[i] <= most;
    sound = sound && inside;
    places.push_back(size);
    size += inside ? ends[i] - starts[i] : 64;
  }
  Buffer out(static_cast<std::size_t>(size));
  try {
    CHECK(!gather(files(), starts, ends, places, out));
  } catch (const std::out_of_range&) {
    CHECK(!sound);
    return;
  }
  CHECK(sound);
  const std::uint8_t* found = out.data();
  for (std::size_t i = 0; i < starts.size(); ++i) {
    for (std::int64_t at = starts[i]; at < ends[i]; ++at) CHECK(*found++ == byte_at(at));
  }
}

// The content gives the layout. Any that is accepted lies in its file, and is read as it says.
void check_rows(const Buffer& content, bool widen) {
  if (content.size() < 6) return;
  const std::int64_t parts = content[0] % 4 + 1, bytes = (content[1] % 40 + 1) << widen;
  const std::int64_t rows = content[2] % 32 + 1, chunk_rows = content[3] % 32 + 1;
  const std::int64_t stride = content[4] == 255 ? INT64_MAX : content[4] + 1;
  Numbers starts, numbers;
  for (std::int64_t at = 0; at < ((rows - 1) / chunk_rows + 1) * parts; ++at) {
    starts.push_back(content[static_cast<std::size_t>(at + 5) % content.size()] * 12 - 1);
  }
  Rows all(parts, bytes, widen);
  try {
    for (const File& file : files()) {
      all.add({std::make_shared<MappedFile>(file), file.base ? rows : 0, rows, stride, chunk_rows,
               starts});
    }
  } catch (const std::out_of_range&) {
    return;
  }
  for (const std::uint8_t byte : std::span(content).first(std::min(content.size(), {64}))) {
    numbers.push_back(byte % (2 * rows));
  }
  Buffer expected;
  for (std::int64_t part = 0; part < parts; ++part) {
    for (const std::int64_t number : numbers) {
      const std::int64_t row = number % rows, base = number / rows * kFileBytes;
      const auto chunk = static_cast<std::size_t>(row / chunk_rows * parts + part);
      for (std::int64_t at = 0; at < bytes; ++at) {
        expected.push_back(byte_at(base + starts[chunk] + row % chunk_rows * stride + at));
        if (widen && at % 2) expected.insert(expected.end(), 2, 0);
      }
    }
  }
  CHECK(install_guard());
  for (const bool use_maps : {false, true}) {
    Buffer out(expected.size());
    CHECK(!all.gather(numbers, out, use_maps) && out == expected);
  }
}

}  // namespace

void fuzz(Input& input) {
  for (const bool widen : {false, true}) check_rows(input.content, widen);
  const auto width = input.one_of<std::size_t>({1, 2, 4, 8});
  const std::size_t step = input.byte() + 1, count = input.byte() % 64;
  const std::uint64_t key = input.number(8);
  const std::size_t each = (kChecksumAt - kLengthsAt) / width;
  Buffer groups = input.content;
  const std::size_t total = groups.size() / kGroupBytes * each;
  seal(groups, key);

  Numbers numbers(total == 0 ? 0 : count), starts(numbers), ends(numbers);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = static_cast<std::int64_t>(i * step % total);
  }
  CHECK(locate(groups, width, key, numbers, starts, ends));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::size_t number = i * step % total;
    const std::uint8_t* const group = &groups[number / each * kGroupBytes];
    std::uint64_t end = 0, length = 0;
    std::memcpy(&end, group, sizeof end);
    for (std::size_t k = 0; k <= number % each; ++k, end += length) {
      std::memcpy(&length, group + kLengthsAt + k * width, width);
    }
    CHECK(ends[i] == static_cast<std::int64_t>(end));
    CHECK(starts[i] == static_cast<std::int64_t>(end - length));
  }
  check_gather(starts, ends);

  Numbers start(1), end(1);
  for (const std::int64_t outside : {std::int64_t{-1}, static_cast<std::int64_t>(total)}) {
    CHECK(!locate(groups, width, key, Numbers{outside}, start, end));
  }
  if (total != 0) {
    groups[input.byte() % kGroupBytes] ^= 4;
    CHECK(!locate(groups, width, key, Numbers{0}, start, end));
  }
}
