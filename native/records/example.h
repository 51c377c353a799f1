// Decodes batches of tf.train.Example messages into columns.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "common/bytes.h"

namespace headrace::records {

// The numbers of the fields of a Feature.
enum Kind : std::uint32_t { kNoKind, kStrings, kFloats, kIntegers };

// A feature that is asked for, and its values in all records.
struct Column {
  std::string_view key;
  Kind kind = kNoKind;
  // How many values each record must have. Without it, the column is sparse.
  std::optional<std::size_t> count;
  bool has_default = false;
  // Where the numbers of a column with a count go. It has room for all records.
  void* dense = nullptr;

  // Other values. Strings lie in the records; with a count, an absent feature has empty ones.
  std::vector<Bytes> strings;
  std::vector<float> floats;
  std::vector<std::int64_t> integers;
  // With a count, the records that take the default. Without, each value's record and place.
  std::vector<std::int64_t> places;
  std::size_t longest = 0;
};

enum class Problem { kMalformed, kAbsent, kWrongKind, kWrongCount };

struct Fault {
  Problem problem;
  std::size_t record;
  // None if the record is malformed outside of the features that are asked for.
  std::optional<std::size_t> column;
  // The offset in the record, the kind, or the count.
  std::size_t found;
};

// Stops at the first fault. The columns' keys must differ.
// `portable` keeps to the instructions that every processor of the target has.
std::optional<Fault> parse_examples(std::span<const Bytes> records, std::span<Column> columns,
                                    bool portable = false);

// The key and kind of each entry, repeats included. Throws `Malformed`.
std::vector<std::pair<std::string_view, Kind>> list_features(Bytes record);

}  // namespace headrace::records
