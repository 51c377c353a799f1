#include "records/example.h"

#include <type_traits>
#include <unordered_map>

#include "records/wire.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace headrace::records {
namespace {

constexpr std::uint32_t kFirst = tag_of(1, kSized), kSecond = tag_of(2, kSized);

// Calls `use` with the body of each field that has this tag. Protobuf merges the repeats.
template <class Use>
[[gnu::always_inline]] inline void each_field(Bytes bytes, std::uint32_t wanted, Use use) {
  for (Message message(bytes); message.more();) {
    const std::uint32_t tag = message.accept(wanted) ? wanted : message.tag();
    if (tag == wanted) [[likely]] {
      use(message.sized());
    } else {
      message.skip(tag);
    }
  }
}

std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The last key among an entry's fields.
[[gnu::noinline]] Bytes key_in(Bytes entry) {
  Bytes key;
  each_field(entry, kFirst, [&](Bytes found) { key = found; });
  return key;
}

// Calls `use` with the key of each entry of a record's map, and fields that hold all of its values.
template <class Use>
[[gnu::always_inline]] inline void each_entry(Bytes record, std::uint32_t map, Use use) {
  each_field(record, map, [&](Bytes features) {
    each_field(features, kFirst, [&](Bytes entry) {
      Message message(entry);
      Bytes key = message.accept(kFirst) ? message.sized() : Bytes{};
      Bytes rest = message.rest();
      if (!message.enter(kSecond)) [[unlikely]] {
        key = key_in(entry);
        rest = entry;
      }
      use(text_of(key), rest);
    });
  });
}

// Calls `use` with the kind and body of each list in a Feature, or in those of an entry's fields.
template <bool kEntry, class Use>
[[gnu::always_inline]] inline void each_list(Bytes bytes, Use use) {
  if constexpr (kEntry) {
    each_field(bytes, kSecond, [&](Bytes feature) { each_list<false>(feature, use); });
  } else {
    for (Message message(bytes); message.more();) {
      const std::uint32_t tag = message.tag();
      if ((tag & 7) == kSized && tag >> 3 <= kIntegers) {
        use(static_cast<Kind>(tag >> 3), message.sized());
      } else {
        message.skip(tag);
      }
    }
  }
}

// One record's row of a dense column. Values that do not fit are only counted.
template <class T>
struct Row {
  T* out;
  std::size_t room;
  std::size_t added = 0;

  std::size_t size() const { return added; }
  void clear() { added = 0; }
  void add(T value) {
    if (added < room) out[added] = value;
    ++added;
  }
  void add_stored(Bytes bytes) {
    const std::size_t count = bytes.size() / sizeof(T);
    if (count == 1) return add(load<T>(bytes.data()));
    if (count != 0 && added + count <= room) std::memcpy(out + added, bytes.data(), bytes.size());
    added += count;
  }
};

// One record's values, at the end of a column that grows.
template <class T>
struct Tail {
  std::vector<T>& values;
  std::size_t first = values.size();

  std::size_t size() const { return values.size() - first; }
  void clear() { values.resize(first); }
  void add(T value) { values.push_back(value); }
  void add_stored(Bytes bytes) {
    const std::size_t before = values.size();
    values.resize(before + bytes.size() / sizeof(T));
    if (!bytes.empty()) std::memcpy(&values[before], bytes.data(), bytes.size());
  }
};

template <class T, template <class> class Sink>
[[gnu::always_inline]] inline void read_list(Bytes list, Sink<T>& sink) {
  const auto add_integer = [&](auto value) { sink.add(static_cast<T>(value)); };
  for (Message message(list); message.more();) {
    const std::uint32_t tag = message.tag();
    if (tag >> 3 != 1) {
      message.skip(tag);
    } else if constexpr (std::is_same_v<T, Bytes>) {
      if (tag != kFirst) message.refuse();
      sink.add(message.sized());
    } else if constexpr (std::is_same_v<T, float>) {
      const Bytes stored = tag == tag_of(1, kFour) ? message.take(4) : message.sized();
      if ((tag != kFirst && tag != tag_of(1, kFour)) || stored.size() % 4 != 0) message.refuse();
      sink.add_stored(stored);
    } else if (tag == kFirst) {
      // Five tags and five lengths stand before these in their record, as `each_varint` needs.
      each_varint<PortableGather>(message.sized(), add_integer);
    } else {
      if (tag != tag_of(1, kVarint)) message.refuse();
      add_integer(message.varint());
    }
  }
}

struct Found {
  Kind kind;
  std::size_t count;
};

template <bool kEntry = true, class Sink>
Found read_feature(Bytes features, Kind wanted, Sink sink) {
  Kind last = kNoKind;
  each_list<kEntry>(features, [&](Kind kind, Bytes list) {
    // The lists are a oneof: another kind replaces what came before, and the same adds to it.
    if (kind == wanted) {
      read_list(list, sink);
    } else {
      sink.clear();
    }
    last = kind;
  });
  return {last, sink.size()};
}

template <class T>
Found read_numbers(Bytes features, std::size_t row, const Column& column, std::vector<T>& sparse) {
  if (!column.count) return read_feature(features, column.kind, Tail<T>{sparse});
  T* const out = static_cast<T*>(column.dense) + row * *column.count;
  return read_feature(features, column.kind, Row<T>{out, *column.count});
}

[[gnu::noinline]] Found read_values(Bytes features, std::size_t row, Column& column) {
  if (column.kind == kFloats) return read_numbers(features, row, column, column.floats);
  if (column.kind == kIntegers) return read_numbers(features, row, column, column.integers);
  return read_feature(features, column.kind, Tail<Bytes>{column.strings});
}

// The body of the one packed list that writers give numbers. Empty for any other form.
[[gnu::always_inline]] inline Bytes packed_in(Bytes features, Kind kind) {
  if (const std::size_t size = features.size(); size > 6 && size < 130) {
    // Three tags, each with a length of one byte that reaches the end.
    const std::uint64_t tags = kSecond | tag_of(kind, kSized) << 16 | std::uint64_t{kFirst} << 32;
    const std::uint64_t lengths = (size - 6) * 0x010001000100u + 0x000002000400u;
    const std::uint64_t found = load<std::uint32_t>(&features[0]) |
                                std::uint64_t{load<std::uint16_t>(&features[4])} << 32;
    return found == tags + lengths ? features.subspan(6) : Bytes{};
  }
  Message message(features);
  const bool plain =
      message.enter(kSecond) && message.enter(tag_of(kind, kSized)) && message.enter(kFirst);
  return plain ? message.rest() : Bytes{};
}

// The short way for dense numbers. False leaves the feature to `read_values`.
template <class Gather>
[[gnu::always_inline]] inline bool read_packed(Bytes features, std::size_t row, Column& column) {
  const Bytes packed = column.dense ? packed_in(features, column.kind) : Bytes{};
  if (packed.empty()) return false;
  const std::size_t count = *column.count;
  if (column.kind == kFloats) {
    if (packed.size() != count * sizeof(float)) return false;
    Row<float>{static_cast<float*>(column.dense) + row * count, count}.add_stored(packed);
    return true;
  }
  Row<std::int64_t> sink{static_cast<std::int64_t*>(column.dense) + row * count, count};
  if (packed.size() == 1 && packed[0] < 128) {
    sink.add(packed[0]);
  } else {
    each_varint<Gather>(packed, [&](std::uint64_t v) { sink.add(static_cast<std::int64_t>(v)); });
  }
  return sink.size() == count;
}

// Finds the column for a key. It expects the order of keys that the last record had.
class Keys {
 public:
  explicit Keys(std::span<const Column> columns) : unwanted_(columns.size()) {
    for (std::size_t i = 0; i < columns.size(); ++i) index_.emplace(columns[i].key, i);
  }

  // One past the last column for a key that is not asked for.
  std::size_t find(std::string_view key, std::size_t turn) {
    return turn < order_.size() && same(order_[turn].key, key) ? order_[turn].column
                                                                : look_up(key, turn);
  }

 private:
  struct alignas(32) Seen {
    std::string_view key;
    std::size_t column;
  };

  [[gnu::noinline]] std::size_t look_up(std::string_view key, std::size_t turn) {
    const auto found = index_.find(key);
    const std::size_t column = found == index_.end() ? unwanted_ : found->second;
    if (turn == order_.size() && turn < kRemembered) order_.emplace_back();
    if (turn < order_.size()) order_[turn] = {key, column};
    return column;
  }

  static constexpr std::size_t kRemembered = 1 << 16;

  // Keys are so short that a call of memcmp would take longer than this.
  static bool same(std::string_view one, std::string_view other) {
    if (one.size() != other.size()) return false;
    if (one.size() > 16) return one == other;
    if (one.size() >= 8) return same_ends<std::uint64_t>(one, other);
    if (one.size() >= 4) return same_ends<std::uint32_t>(one, other);
    for (std::size_t i = 0; i < one.size(); ++i) {
      if (one[i] != other[i]) return false;
    }
    return true;
  }

  template <class Word>
  static bool same_ends(std::string_view one, std::string_view other) {
    const auto same_at = [&](std::size_t at) {
      return std::memcmp(one.data() + at, other.data() + at, sizeof(Word)) == 0;
    };
    return same_at(0) && same_at(one.size() - sizeof(Word));
  }

  std::size_t unwanted_;
  std::unordered_map<std::string_view, std::size_t> index_;
  std::vector<Seen> order_;
};

// Records lie anywhere in memory, and were often written by another core.
void fetch(Bytes record) noexcept {
  for (std::size_t at = 0; at < std::min<std::size_t>(record.size(), 512); at += 64) {
    __builtin_prefetch(&record[at]);
  }
}

// Calls `read` with each record's number and each column, and with the fields of the last entry of
// the record's map that has the column's key, or else with a null span. Its fault ends the work.
template <class Read>
[[gnu::always_inline]] inline std::optional<Fault> each_column(
    std::span<const Bytes> records, std::uint32_t map, std::span<Column> columns, Read read) {
  Keys keys(columns);
  std::vector<Bytes> latest(columns.size() + 1);
  for (std::size_t row = 0; row < records.size(); ++row) {
    if (row + 4 < records.size()) fetch(records[row + 4]);
    std::optional<std::size_t> current;
    try {
      std::size_t turn = 0;
      each_entry(records[row], map, [&](std::string_view key, Bytes fields) {
        latest[keys.find(key, turn++)] = fields;
      });
      for (std::size_t i = 0; i < columns.size(); ++i) {
        current = i;
        if (const auto fault = read(row, columns[i], std::exchange(latest[i], {}))) [[unlikely]] {
          return Fault{fault->problem, row, i, fault->found, fault->step};
        }
      }
    } catch (const Malformed& malformed) {
      const auto offset = static_cast<std::size_t>(malformed.at - records[row].data());
      return Fault{Problem::kMalformed, row, current, offset};
    }
  }
  return std::nullopt;
}

// Adds one record's feature to a column. The fault lacks its record and its column.
std::optional<Fault> add_feature(Bytes features, std::size_t row, Column& column) {
  const auto [kind, count] = read_values(features, row, column);
  if (kind != column.kind && kind != kNoKind) return Fault{Problem::kWrongKind, 0, {}, kind};
  if (!column.count) {
    column.lengths.push_back(static_cast<std::int64_t>(count));
  } else if (kind == kNoKind) {
    if (!column.has_default) return Fault{Problem::kAbsent, 0, {}, 0};
    column.absent.push_back(static_cast<std::int64_t>(row));
    if (column.kind == kStrings) column.strings.resize(column.strings.size() + *column.count);
  } else if (count != *column.count) {
    return Fault{Problem::kWrongCount, 0, {}, count};
  }
  return std::nullopt;
}

template <class Gather>
std::optional<Fault> parse(std::span<const Bytes> records, std::span<Column> columns) {
  return each_column(records, kFirst, columns, [](std::size_t row, Column& column, Bytes features) {
    return read_packed<Gather>(features, row, column) ? std::nullopt
                                                      : add_feature(features, row, column);
  });
}

// Writers give a step of a few numbers one packed list, after two tags and two one-byte lengths.
template <class T>
[[gnu::always_inline]] inline Found read_step(Bytes feature, Kind kind, std::vector<T>& values) {
  if constexpr (!std::is_same_v<T, Bytes>) {
    const auto size = static_cast<std::uint32_t>(feature.size());
    const std::uint32_t plain =
        tag_of(kind, kSized) | (size - 2) << 8 | kFirst << 16 | (size - 4) << 24;
    if (feature.size() > 4 && feature.size() < 130 && load<std::uint32_t>(&feature[0]) == plain) {
      const std::size_t before = values.size();
      Message packed(feature.subspan(4));
      if constexpr (std::is_same_v<T, float>) {
        while (packed.more()) values.push_back(load<float>(packed.take(4).data()));
      } else {
        while (packed.more()) values.push_back(static_cast<T>(packed.varint()));
      }
      return {kind, values.size() - before};
    }
  }
  return read_feature<false>(feature, kind, Tail<T>{values});
}

// Adds one record's steps to a column. The fault lacks its record and its column.
template <class T>
std::optional<Fault> read_steps(Bytes entry, Column& column, std::vector<T>& values) {
  std::optional<Fault> fault;
  std::size_t step = 0;
  each_field(entry, kSecond, [&](Bytes list) {
    each_field(list, kFirst, [&](Bytes feature) {
      if (fault) return;
      const auto [kind, count] = read_step(feature, column.kind, values);
      if (kind != column.kind && kind != kNoKind) {
        fault = Fault{Problem::kWrongKind, 0, {}, kind, step};
      } else if (!column.count) {
        column.lengths.push_back(static_cast<std::int64_t>(count));
      } else if (count != *column.count) {
        fault = Fault{Problem::kWrongCount, 0, {}, count, step};
      }
      ++step;
    });
  });
  column.steps.push_back(static_cast<std::int64_t>(step));
  return fault;
}

// The first records tell about how much room all need when padded, so that values are seldom moved.
constexpr std::size_t kSampled = 16;

void make_room(Column& column, std::size_t records) {
  const auto grow = [&](auto& values) {
    values.reserve(std::min<std::size_t>(values.size() * records / kSampled * 2, 1 << 22));
  };
  grow(column.floats);
  grow(column.integers);
  grow(column.strings);
}

// Moves each record's values to a row of their own, from the last on.
template <class T>
void pad(std::vector<T>& values, const Column& column) {
  if (values.empty()) return;
  const auto size_of = [&](auto steps) { return static_cast<std::size_t>(steps) * *column.count; };
  const std::size_t width = size_of(std::ranges::max(column.steps));
  std::size_t end = values.size();
  values.resize(column.steps.size() * width);
  for (std::size_t row = column.steps.size(); row-- > 0;) {
    const std::size_t size = size_of(column.steps[row]);
    T* const out = values.data() + row * width;
    end -= size;
    std::memmove(out, values.data() + end, size * sizeof(T));
    std::fill(out + size, out + width, T{});
  }
}

std::optional<Fault> read_steps(Bytes fields, Column& column) {
  const bool required = column.count && !column.has_default;
  if (required && !fields.data()) return Fault{Problem::kAbsent, 0, {}, 0};
  if (column.kind == kFloats) return read_steps(fields, column, column.floats);
  if (column.kind == kIntegers) return read_steps(fields, column, column.integers);
  return read_steps(fields, column, column.strings);
}

#if defined(__x86_64__)
struct PextGather {
  [[gnu::target("bmi2")]] static std::uint64_t low_sevens(std::uint64_t v) noexcept {
    return _pext_u64(v, 0x7F7F7F7F7F7F7F7Fu);
  }
};

[[gnu::target("bmi,bmi2"), gnu::flatten]] std::optional<Fault> parse_with_pext(
    std::span<const Bytes> records, std::span<Column> columns) {
  return parse<PextGather>(records, columns);
}

// AMD's processors before Zen 3 have the instruction, but as slow microcode.
bool has_fast_pext() noexcept {
  return __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
         !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
}
#endif

}  // namespace

std::optional<Fault> parse_examples(std::span<const Bytes> records, std::span<Column> columns,
                                    [[maybe_unused]] bool portable) {
#if defined(__x86_64__)
  if (!portable && has_fast_pext()) return parse_with_pext(records, columns);
#endif
  return parse<PortableGather>(records, columns);
}

std::optional<Fault> parse_feature_lists(std::span<const Bytes> records,
                                         std::span<Column> columns) {
  const auto read = [&](std::size_t row, Column& column, Bytes fields) {
    if (row == kSampled) make_room(column, records.size());
    return read_steps(fields, column);
  };
  if (const auto fault = each_column(records, kSecond, columns, read)) return fault;
  for (Column& column : columns) {
    if (!column.count) continue;
    pad(column.floats, column);
    pad(column.integers, column);
    pad(column.strings, column);
  }
  return std::nullopt;
}

std::vector<std::pair<std::string_view, Kind>> list_features(Bytes record) {
  std::vector<std::pair<std::string_view, Kind>> listed;
  each_entry(record, kFirst, [&](std::string_view key, Bytes features) {
    listed.emplace_back(key, kNoKind);
    each_list<true>(features, [&](Kind kind, Bytes) { listed.back().second = kind; });
  });
  return listed;
}

std::vector<std::pair<std::uint32_t, Bytes>> list_fields(Bytes bytes) {
  std::vector<std::pair<std::uint32_t, Bytes>> fields;
  for (Message message(bytes); message.more();) {
    const std::uint32_t tag = message.tag();
    const std::uint8_t* const start = message.rest().data();
    if ((tag & 7) == kSized) {
      fields.emplace_back(tag >> 3, message.sized());
    } else {
      message.skip(tag);
      fields.emplace_back(tag >> 3, Bytes(start, message.rest().data()));
    }
  }
  return fields;
}

}  // namespace headrace::records
