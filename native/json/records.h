// JSON objects to columns. Whatever is malformed or unusual is declined, and left to a library.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/bytes.h"

namespace headrace::json {

// How deeply a record's objects and lists may nest, counting the record.
inline constexpr int kMostDepth = 128;

// The first four lie in `cells`, the next two in `numbers`, and the rest in `texts`. `kList` is
// any other list and `kOther` an object or a huge integer, both as they were written.
enum class Kind : std::uint8_t {
  kNull, kBool, kInteger, kFloat, kIntegers, kFloats, kText, kList, kOther
};

struct Column {
  std::vector<std::uint8_t> kinds;
  // The bits of a value, or where it starts.
  std::vector<std::uint64_t> cells;
  // It is empty if no cell has a start.
  std::vector<std::uint64_t> ends;
  std::vector<std::uint64_t> numbers;
  // The kinds that occur.
  std::vector<int> seen;
};

struct Table {
  // They have a row for each record that was not declined.
  std::vector<Column> columns;
  std::vector<std::int64_t> declined;
};

// The keys that lead to a value, and the number of its column.
using Path = std::pair<std::vector<std::string>, std::size_t>;

// How many bytes `texts` needs beyond those of the records.
inline constexpr std::size_t kTextRoom = 64;

// With `exact`, a record must have these paths and no others, in this order. Otherwise other keys
// are only checked, and a missing value is null.
Table parse(Bytes text, std::span<const std::int64_t> starts, std::span<const std::int64_t> ends,
            const std::vector<Path>& paths, bool exact, std::span<std::uint8_t> texts);

}  // namespace headrace::json
