// A mixture keeps to its shares, and packed documents never overlap.
#include "sequences/sequences.h"

#include <algorithm>
#include <numeric>

#include "input.h"

namespace {

using namespace headrace::sequences;
using Numbers = std::vector<std::int64_t>;

void check_mixture(Numbers weights) {
  weights.resize(std::min<std::size_t>(weights.size(), 20));
  const std::int64_t whole = std::reduce(weights.begin(), weights.end());
  Numbers owed(weights.size()), pick(1);
  for (int step = 0; whole && step < 500; ++step) {
    apportion(weights, owed, pick);
    CHECK(std::ranges::all_of(owed, [&](std::int64_t each) { return std::abs(each) < whole; }));
  }
}

void check_rows(Numbers lengths, std::int64_t length, bool best) {
  for (std::int64_t& each : lengths) each = 1 + each % length;
  Numbers places(lengths.size());
  const auto size = std::size_t(fit(lengths, length, best, places) * length);
  std::vector<std::int32_t> segments(size, -1), positions(size, -1);
  number(places, lengths, length, segments, positions);
  for (std::size_t at = 0; at < places.size(); ++at) {
    CHECK(positions[std::size_t(places[at] + lengths[at] - 1)] == lengths[at] - 1);
  }
  const auto padding = std::ranges::count(segments, 0);
  CHECK(padding + std::reduce(lengths.begin(), lengths.end()) == std::int64_t(size));
}

}  // namespace

void fuzz(Input& input) {
  const Numbers numbers(input.content.begin(), input.content.end());
  check_mixture(numbers);
  const auto length = std::int64_t(1 + input.byte());
  check_rows(numbers, length, input.flag());
}
