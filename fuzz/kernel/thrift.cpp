// A struct depends on its own bytes alone, has no more values than bytes, and if cut is said to be.
#include <optional>

#include "input.h"
#include "thrift/compact.h"

namespace {

using headrace::Bytes;
using namespace headrace::thrift;

struct Digests {
  struct Value {
    std::uint64_t digest;
    std::size_t count = 1;

    bool operator==(const Value&) const = default;
  };

  static Value flag(bool value) { return {value}; }
  static Value integer(std::int64_t value) { return {static_cast<std::uint64_t>(value)}; }
  static Value real(double value) { return {std::bit_cast<std::uint64_t>(value)}; }
  static Value binary(Bytes value) { return {std::hash<std::string_view>()(text_of(value))}; }
  static Value list() { return {2}; }
  static Value fields() { return {3}; }
  static void append(Value& items, Value item) {
    items = {items.digest * 31 + item.digest, items.count + item.count};
  }
  static void set(Value& all, std::int64_t id, Value value) {
    append(all, {value.digest ^ static_cast<std::uint64_t>(id), value.count});
  }
};

struct Outcome {
  std::optional<Digests::Value> value;
  std::size_t end;
  bool cut;
};

Outcome read(Bytes bytes) {
  const Buffer own = copy_of(bytes);
  Reader<Digests> reader(own, 0);
  try {
    const Digests::Value value = reader.read_struct();
    return {value, reader.at(), false};
  } catch (const Fault& fault) {
    return {std::nullopt, fault.at, fault.cut};
  }
}

}  // namespace

void fuzz(Input& input) {
  const Bytes bytes = input.content;
  const Outcome whole = read(bytes);
  CHECK(whole.end <= bytes.size());
  if (!whole.value) return;
  CHECK(whole.value->count <= whole.end);
  CHECK(read(bytes.first(whole.end)).value == whole.value);
  CHECK(read(bytes.first(input.number(2) % whole.end)).cut);
}
