// TFRecord frames, Examples, feature lists and the fields of a message: the processor's instructions
// agree with the portable code, and the ways for a fixed count with the general one.
#include <cstring>
#include <algorithm>
#include <numeric>
#include <string>
#include <tuple>

#include "input.h"
#include "records/example.h"
#include "records/framing.h"
#include "records/wire.h"

namespace {

using headrace::Bytes;
using namespace headrace::records;

Scan scanned(const Buffer& data, std::uint64_t limit) {
  const Scan one = scan(data, limit, portable_crc32c), other = scan(data, limit, fastest_crc32c());
  CHECK(std::tie(one.starts, one.ends, one.damaged, one.bad_length) ==
        std::tie(other.starts, other.ends, other.damaged, other.bad_length));
  CHECK(one.ends.empty() || one.ends.back() + 4 <= std::ssize(data));
  return one;
}

// The content is framed here, as a mutant would seldom have the right checksums.
void check_frames(const Buffer& content, std::size_t place, std::size_t cut) {
  CHECK(portable_crc32c(content) == fastest_crc32c()(content));
  scanned(content, UINT64_MAX);
  Buffer framed(content.size() + kFrameBytes);
  frame(content, framed, portable_crc32c);
  const Scan whole = scanned(framed, content.size());
  CHECK(whole.ends.size() == 1 && whole.ends[0] - whole.starts[0] == std::ssize(content));
  CHECK(whole.damaged.empty() && !whole.bad_length);
  CHECK(scanned(copy_of(Bytes(framed).first(cut % framed.size())), UINT64_MAX).starts.empty());

  // Any length at all, with its checksum.
  if (content.size() >= 8) {
    Buffer inner(8 + kFrameBytes), forged = copy_of(Bytes(content).subspan(8));
    frame(Bytes(content).first(8), inner, portable_crc32c);
    forged.insert(forged.begin(), inner.begin() + kHeaderBytes, inner.end());
    scanned(copy_of(forged), UINT64_MAX);
  }

  framed[place % framed.size()] ^= 0x10;
  const Scan damaged = scanned(framed, UINT64_MAX);
  CHECK(damaged.bad_length || damaged.damaged.size() == 1);
}

struct Outcome {
  std::optional<std::tuple<Problem, std::size_t, std::size_t>> fault;
  // Strings are each followed by their size.
  std::string values;
  std::vector<std::int64_t> lengths;

  bool operator==(const Outcome&) const = default;
};

template <class T>
void append(std::string& text, const std::vector<T>& values) {
  text += std::string_view(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

// Of the record twice, since the order of keys is learnt from the first.
Outcome parsed(const Buffer& record, Column column, bool portable) {
  const Bytes records[] = {record, record};
  const std::size_t items = 2 * column.count.value_or(0);
  std::vector<float> floats(column.kind == kFloats ? items : 0);
  std::vector<std::int64_t> integers(column.kind == kIntegers ? items : 0);
  column.dense = floats.empty() ? static_cast<void*>(integers.data()) : floats.data();
  Outcome outcome;
  if (const auto fault = parse_examples(records, {&column, 1}, portable)) {
    CHECK(fault->record == 0);
    CHECK(fault->problem != Problem::kMalformed || fault->found <= record.size());
    outcome.fault = std::tuple(fault->problem, fault->record, fault->found);
    return outcome;
  }
  append(outcome.values, column.count ? floats : column.floats);
  append(outcome.values, column.count ? integers : column.integers);
  for (const Bytes text : column.strings) {
    outcome.values.append(text_of(text)).append(std::to_string(text.size()));
  }
  outcome.lengths = column.lengths;
  return outcome;
}

void check_feature(const Buffer& record, std::string_view key, Kind kind, std::size_t count) {
  Column column;
  column.key = key;
  column.kind = kind;
  const Outcome sparse = parsed(record, column, true);
  CHECK(sparse == parsed(record, column, false));
  const std::size_t found = sparse.fault ? 0 : static_cast<std::size_t>(sparse.lengths[0]);
  for (const std::size_t asked : {found, count}) {
    column.count = asked;
    column.has_default = count % 2 == 1;
    const Outcome dense = parsed(record, column, true);
    CHECK(dense == parsed(record, column, false));
    if (sparse.fault || found != 0) CHECK(dense.fault.has_value() == (sparse.fault || asked != found));
    if (!dense.fault && found != 0) CHECK(dense.values == sparse.values);
  }
}

void check_feature_list(const Buffer& record, std::string_view key, Kind kind, std::size_t count) {
  const Bytes records[] = {record, record};
  Column any, fixed;
  any.key = fixed.key = key;
  any.kind = fixed.kind = kind;
  fixed.count = count;
  fixed.has_default = true;
  const auto fault = parse_feature_lists(records, {&any, 1});
  const bool refused = parse_feature_lists(records, {&fixed, 1}).has_value();
  if (fault) {
    CHECK(refused && fault->record == 0);
    CHECK(fault->problem != Problem::kMalformed || fault->found <= record.size());
    return;
  }
  const std::size_t values = any.strings.size() + any.floats.size() + any.integers.size();
  CHECK(any.steps.size() == 2 && 2 * any.steps[0] == std::ssize(any.lengths));
  CHECK(std::reduce(any.lengths.begin(), any.lengths.end()) == static_cast<std::int64_t>(values));
  const auto fitting = std::ranges::count(any.lengths, static_cast<std::int64_t>(count));
  CHECK(refused == (fitting != std::ssize(any.lengths)));
  CHECK(refused || (fixed.steps == any.steps && fixed.integers == any.integers));
}

}  // namespace

void fuzz(Input& input) {
  const std::size_t place = input.number(2), cut = input.number(2);
  check_frames(input.content, place, cut);
  const Kind any_kind = input.one_of({kStrings, kFloats, kIntegers});
  const std::size_t count = input.byte() % 8;
  check_feature(input.content, "a", any_kind, count);
  check_feature_list(input.content, "a", any_kind, count);
  try {
    for (const auto& [number, value] : list_fields(input.content)) {
      CHECK(number != 0 && value.data() > input.content.data());
      CHECK(value.data() + value.size() <= input.content.data() + input.content.size());
    }
    const auto listed = list_features(input.content);
    if (listed.empty()) return;
    const auto [key, kind] = listed[input.byte() % listed.size()];
    check_feature(input.content, key, kind == kNoKind ? any_kind : kind, count);
  } catch (const Malformed& malformed) {
    CHECK(malformed.at >= input.content.data());
    CHECK(malformed.at <= input.content.data() + input.content.size());
  }
}
