// Decodes batches of tf.train.Example and SequenceExample messages into columns.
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
  // How many values each record must have, or each step of a feature list.
  std::optional<std::size_t> count;
  bool has_default = false;
  // Where the numbers of a column with a count go. It has room for all records.
  void* dense = nullptr;

  // Other values. Strings lie in the records; with a count, an absent feature has empty ones.
  std::vector<Bytes> strings;
  std::vector<float> floats;
  std::vector<std::int64_t> integers;
  // The records that take the default.
  std::vector<std::int64_t> absent;
  // Without a count, how many values each record or step has.
  std::vector<std::int64_t> lengths;
  // Of a feature list, how many steps each record has.
  std::vector<std::int64_t> steps;
};

enum class Problem { kMalformed, kAbsent, kWrongKind, kWrongCount };

struct Fault {
  Problem problem;
  std::size_t record;
  // None if the record is malformed outside of the features that are asked for.
  std::optional<std::size_t> column;
  // The offset in the record, the kind, or the count.
  std::size_t found;
  std::size_t step = 0;
};

// Stops at the first fault. The columns' keys must differ.
// `portable` keeps to the instructions that every processor of the target has.
std::optional<Fault> parse_examples(std::span<const Bytes> records, std::span<Column> columns,
                                    bool portable = false);

// The same for the feature lists of SequenceExamples, whose context is read as an Example.
// No column has `dense`. One with a count is padded to the most steps, with zeros or empty strings,
// and without a default it must be in every record.
std::optional<Fault> parse_feature_lists(std::span<const Bytes> records, std::span<Column> columns);

// The key and kind of each entry, repeats included. Throws `Malformed`.
std::vector<std::pair<std::string_view, Kind>> list_features(Bytes record);

// The number of each field of a message, and its value without a length. Throws `Malformed`.
std::vector<std::pair<std::uint32_t, Bytes>> list_fields(Bytes message);

}  // namespace headrace::records
