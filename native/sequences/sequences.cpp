#include "sequences.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace headrace::sequences {
namespace {

void require(bool holds) {
  if (!holds) throw std::invalid_argument("the arrays do not fit together");
}

}  // namespace

void apportion(Counts weights, std::span<int64_t> owed, std::span<int64_t> picks) {
  const int64_t whole = std::reduce(weights.begin(), weights.end());
  require(owed.size() == weights.size() && whole > 0);
  const int64_t sources = std::ranges::count_if(weights, [](int64_t w) { return w > 0; });
  const int64_t margin = whole / std::max<int64_t>(2 * sources - 2, 1);
  for (int64_t& pick : picks) {
    size_t chosen = 0;
    double soonest = std::numeric_limits<double>::infinity();
    for (size_t at = 0; at < weights.size(); ++at) {
      owed[at] += weights[at];
      if (!weights[at] || owed[at] < margin) continue;
      // One division of integers, so that every processor rounds alike.
      const double due = double(whole - margin - owed[at]) / double(weights[at]);
      if (due < soonest) soonest = due, chosen = at;
    }
    owed[chosen] -= whole;
    pick = int64_t(chosen);
  }
}

int64_t fit(Counts lengths, int64_t length, bool best, std::span<int64_t> places) {
  require(places.size() == lengths.size());
  std::vector<size_t> order(lengths.size()), opener(lengths.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return lengths[a] > lengths[b]; });

  struct Row {
    int64_t room;
    size_t opener;
  };
  std::vector<Row> open;
  for (const size_t document : order) {
    const int64_t size = lengths[document];
    require(0 < size && size <= length);
    size_t chosen = open.size();
    for (size_t at = 0; at < open.size(); ++at) {
      if (open[at].room < size) continue;
      if (chosen == open.size() || open[at].room < open[chosen].room) chosen = at;
      if (!best) break;
    }
    if (chosen == open.size()) open.push_back({length, document});
    opener[document] = open[chosen].opener;
    if (!(open[chosen].room -= size)) open.erase(open.begin() + std::ptrdiff_t(chosen));
  }

  int64_t rows = 0;
  std::vector<int64_t> next(lengths.size());
  for (size_t at = 0; at < next.size(); ++at) {
    if (opener[at] == at) next[at] = rows++ * length;
  }
  for (size_t at = 0; at < next.size(); ++at) {
    places[at] = next[opener[at]];
    next[opener[at]] += lengths[at];
  }
  return rows;
}

void number(Counts places, Counts lengths, int64_t length, std::span<int32_t> segments,
            std::span<int32_t> positions) {
  const auto size = int64_t(segments.size());
  require(places.size() == lengths.size() && positions.size() == segments.size());
  require(0 < length && length <= std::numeric_limits<int32_t>::max() && size % length == 0);
  struct Row {
    int32_t segments;
    int64_t filled;
  };
  std::vector<Row> rows(size_t(size / length));
  for (size_t at = 0; at < places.size(); ++at) {
    int64_t place = places[at], left = lengths[at];
    require(place >= 0 && left >= 0 && left <= size - place);
    while (left) {
      Row& row = rows[size_t(place / length)];
      const int64_t count = std::min(left, length - place % length);
      std::fill_n(segments.data() + place, count, ++row.segments);
      std::iota(positions.data() + place, positions.data() + place + count, 0);
      row.filled = place % length + count;
      place += count, left -= count;
    }
  }
  for (int64_t first = 0; const Row& row : rows) {
    std::fill_n(segments.data() + first + row.filled, length - row.filled, 0);
    std::fill_n(positions.data() + first + row.filled, length - row.filled, 0);
    first += length;
  }
}

}  // namespace headrace::sequences
