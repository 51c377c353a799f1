// A record's cells do not depend on its neighbours, and framing does not depend on where text ends.
#include <string>

#include "input.h"
#include "json/framing.h"
#include "json/records.h"
#include "json/texts.h"

namespace {

using namespace headrace::json;
using Offsets = std::vector<std::int64_t>;

struct Parsed {
  Buffer texts;
  Table table;

  std::string cell(std::size_t number, std::size_t row) const {
    const Column& column = table.columns[number];
    const auto kind = Kind{column.kinds.at(row)};
    std::string found = std::to_string(column.kinds[row]) + ":";
    if (kind == Kind::kNull) return found;
    if (kind < Kind::kIntegers) return found + std::to_string(column.cells[row]);
    for (std::uint64_t at = column.cells[row]; at < column.ends.at(row); ++at) {
      found += std::to_string(kind < Kind::kText ? column.numbers.at(at) : texts.at(at)) + ",";
    }
    return found;
  }
};

Parsed parsed(const Buffer& text, const Offsets& starts, const Offsets& ends,
              const std::vector<Path>& paths, bool exact) {
  std::size_t room = kTextRoom;
  for (std::size_t i = 0; i < starts.size(); ++i) room += std::size_t(ends[i] - starts[i]);
  Parsed result{Buffer(room), {}};
  result.table = parse(text, starts, ends, paths, exact, result.texts);
  return result;
}

void check_records(const Buffer& text, bool exact) {
  std::vector<Path> paths = {{{"a"}, 0}, {{"b", "c"}, 1}, {{"b", "d"}, 2}};
  if (!exact) paths.push_back({{"b.c"}, 1});
  Offsets starts = {0}, ends;
  for (std::int64_t at = 0; at < std::ssize(text); ++at) {
    if (text[std::size_t(at)] != '\n') continue;
    ends.push_back(at);
    starts.push_back(at + 1);
  }
  ends.push_back(std::ssize(text));
  const Parsed all = parsed(text, starts, ends, paths, exact);
  std::size_t row = 0;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Buffer line(text.begin() + starts[i], text.begin() + ends[i]);
    const Parsed one = parsed(line, {0}, {std::ssize(line)}, paths, exact);
    const bool declined = std::ranges::binary_search(all.table.declined, std::int64_t(i));
    CHECK(declined == !one.table.declined.empty());
    if (declined) continue;
    for (std::size_t column = 0; column < 3; ++column) CHECK(all.cell(column, row) == one.cell(column, 0));
    CHECK(parsed(line, {0}, {std::ssize(line)}, {}, false).table.declined.empty());
    CHECK(depth_of(line) <= kMostDepth);
    ++row;
  }
}

void check_framing(const Buffer& text, bool in_array, std::size_t cut) {
  const Frames whole = frame(text, in_array);
  const Frames part = frame(copy_of(std::span(text).first(cut % (text.size() + 1))), in_array);
  CHECK(whole.used <= std::ssize(text) && part.ends.size() <= whole.ends.size());
  CHECK(std::equal(part.starts.begin(), part.starts.end(), whole.starts.begin()));
  CHECK(std::equal(part.ends.begin(), part.ends.end(), whole.ends.begin()));
}

}  // namespace

void fuzz(Input& input) {
  check_records(input.content, input.flag());
  std::vector<std::uint32_t> characters(size_of(input.content).characters);
  decode(input.content, std::span(characters));
  const bool in_array = input.flag();
  check_framing(input.content, in_array, input.number(2));
}
