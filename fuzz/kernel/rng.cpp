// Shuffles lose nothing, and do not depend on how their input is cut into blocks.
#include "rng/rng.h"

#include <numeric>

#include "input.h"

namespace {

using namespace headrace::rng;
using Numbers = std::vector<std::int64_t>;

Numbers counting(std::size_t count, std::size_t first = 0) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), static_cast<std::int64_t>(first));
  return numbers;
}

Numbers sorted(Numbers numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

void check_buffer(std::uint64_t key, std::size_t slots, std::size_t count, std::size_t cut) {
  Numbers held = counting(slots), passed = counting(count, slots), computed(slots);
  exchange(key, slots, held, Ids(passed).first(cut));
  exchange(key, slots + cut, held, Ids(passed).subspan(cut));
  held_after(key, slots + count, computed);
  CHECK(computed == held);
  passed.insert(passed.end(), held.begin(), held.end());
  scramble(key, passed);
  CHECK(sorted(passed) == counting(slots + count));
}

void check_permutation(std::uint64_t key, std::uint64_t size, std::size_t count, std::size_t cut) {
  Numbers whole = counting(count), parts = whole;
  permute(key, size, whole);
  permute(key, size, Ids(parts).first(cut));
  permute(key, size, Ids(parts).subspan(cut));
  CHECK(whole == parts);
  for (std::size_t i = 0; i < count; ++i) {
    const auto image = static_cast<std::uint64_t>(whole[i]);
    CHECK(i < size ? image < size : image == i);
  }
  whole = sorted(whole);
  CHECK(std::adjacent_find(whole.begin(), whole.end()) == whole.end());
}

}  // namespace

void fuzz(Input& input) {
  const std::uint64_t key = input.number(8);
  const std::size_t count = input.number(2) % 700, cut = input.number(2) % (count + 1);
  check_buffer(key, input.byte(), count, cut);
  const std::uint64_t size = input.number(2);
  check_permutation(key, size << 48 >> input.byte() % 64, count, cut);

  std::vector<std::uint64_t> all(count), rest(count - cut);
  draw(key, size, all);
  draw(key, size + cut, rest);
  CHECK(std::equal(rest.rbegin(), rest.rend(), all.rbegin()));
}
