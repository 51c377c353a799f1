#include "joining.h"

#include <algorithm>

#include "thrift/compact.h"

namespace headrace::parquet {
namespace {

// Thrift's types, and then Parquet's.
constexpr unsigned kI32 = 5, kI64 = 6, kBinary = 8, kList = 9, kStruct = 12;
constexpr int kInt96 = 3, kByteArray = 6, kFixedArray = 7;
constexpr int kDataPage = 0, kDictionaryPage = 2, kDataPageV2 = 3;
constexpr int kPlain = 0, kPlainDictionary = 2, kDeltaLengths = 6, kRleDictionary = 8;
constexpr std::string_view kMagic = "PAR1";

void require(bool holds) {
  if (!holds) throw thrift::Fault{0, "it is unusual", false};
}

struct Nothing {
  struct Value {};
  static Value flag(bool) { return {}; }
  static Value integer(std::int64_t) { return {}; }
  static Value real(double) { return {}; }
  static Value binary(Bytes) { return {}; }
  static Value list() { return {}; }
  static Value fields() { return {}; }
  static void append(Value, Value) {}
  static void set(Value, std::int64_t, Value) {}
};

class Input : public thrift::Reader<Nothing> {
 public:
  explicit Input(Bytes bytes) : Reader(bytes, 0), bytes_(bytes) {}

  // `visit(id, type)` reads the field's value, or leaves it to be skipped.
  void fields(auto visit) {
    std::int64_t id = 0;
    while (const unsigned head = byte()) {
      id = head >> 4 ? id + (head >> 4) : integer(16);
      const std::size_t before = at();
      visit(id, head & 15);
      if (at() == before && (head & 15) > 2) read(head & 15, 0);
    }
  }

  std::size_t structs(unsigned type) {
    const unsigned head = byte();
    require(type == kList && (head & 15) == kStruct);
    return room(head >> 4 == 15 ? varint() : head >> 4);
  }

  std::int64_t count(unsigned type, unsigned wanted) {
    require(type == wanted);
    const std::int64_t value = integer(wanted == kI32 ? 32 : 64);
    require(value >= 0 && value < std::int64_t{1} << 31);
    return value;
  }

  Bytes encoded(unsigned type, unsigned wanted) {
    require(type == wanted);
    const std::size_t start = at();
    read(type, 0);
    return bytes_.subspan(start, at() - start);
  }

  using Reader::take;

 private:
  Bytes bytes_;
};

void put(std::string& out, Bytes bytes) {
  out.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void put_varint(std::string& out, std::uint64_t value) {
  for (; value >= 128; value >>= 7) out += static_cast<char>(value | 128);
  out += static_cast<char>(value);
}

// In the long form, which does not depend on the field before.
void put_field(std::string& out, std::int64_t id, unsigned type, Bytes encoded = {}) {
  out += static_cast<char>(type);
  put_varint(out, 2 * static_cast<std::uint64_t>(id));
  if (!encoded.empty()) put(out, encoded);
}

void put_count(std::string& out, std::int64_t id, unsigned type, std::int64_t value) {
  put_field(out, id, type);
  put_varint(out, 2 * static_cast<std::uint64_t>(value));
}

void put_structs(std::string& out, std::int64_t id, std::size_t count) {
  put_field(out, id, kList);
  out += static_cast<char>(0xf0 | kStruct);
  put_varint(out, count);
}

Chunk read_chunk(Input& in) {
  Chunk chunk;
  std::int64_t dictionary = 0;
  in.fields([&](std::int64_t outer, unsigned outer_type) {
    require(outer >= 2 && outer <= 7);  // The others name another file, or a cipher.
    if (outer != 3) return;
    require(outer_type == kStruct);
    in.fields([&](std::int64_t id, unsigned type) {
      if (id == 1) chunk.type = in.count(type, kI32);
      if (id == 2) chunk.encodings = in.encoded(type, kList);
      if (id == 3) chunk.path = in.encoded(type, kList);
      if (id == 4) chunk.codec = in.count(type, kI32);
      if (id == 5) chunk.values = in.count(type, kI64);
      if (id == 6) chunk.decoded = in.count(type, kI64);
      if (id == 7) chunk.stored = in.count(type, kI64);
      if (id == 9) chunk.start = in.count(type, kI64);
      if (id == 11) dictionary = in.count(type, kI64);
    });
  });
  if (dictionary > 0) chunk.start = std::min(chunk.start, dictionary);
  require(std::min({chunk.type, chunk.codec, chunk.values, chunk.decoded, chunk.stored}) >= 0);
  require(chunk.start >= 0 && !chunk.encodings.empty() && !chunk.path.empty());
  require(chunk.type != kInt96);  // Those are read twice, to see that no digit is lost.
  return chunk;
}

void read_group(Input& in, Footer& footer) {
  in.fields([&](std::int64_t id, unsigned type) {
    if (id == 3) footer.rows = in.count(type, kI64);
    if (id != 1) return;
    for (std::size_t left = in.structs(type); left; --left) footer.chunks.push_back(read_chunk(in));
  });
}

struct Page {
  std::int64_t type = -1, decoded = -1, stored = -1, values = -1, encoding = -1;
};

Page read_page(Input& in) {
  Page page;
  in.fields([&](std::int64_t outer, unsigned outer_type) {
    if (outer == 1) page.type = in.count(outer_type, kI32);
    if (outer == 2) page.decoded = in.count(outer_type, kI32);
    if (outer == 3) page.stored = in.count(outer_type, kI32);
    if (outer != 5 && outer != 7 && outer != 8) return;
    require(outer_type == kStruct && outer == 5 + page.type);
    in.fields([&](std::int64_t id, unsigned type) {
      if (id == 1) page.values = in.count(type, kI32);
      if (id == (page.type == kDataPageV2 ? 4 : 2)) page.encoding = in.count(type, kI32);
    });
  });
  require(std::min({page.type, page.decoded, page.stored, page.values, page.encoding}) >= 0);
  in.take(static_cast<std::uint64_t>(page.stored));
  return page;
}

// About the most bytes that the values can take. The pages must have just as many as the footer
// says, or the rest would pass for those of the next file.
double checked_size(const Chunk& chunk, Bytes pages) {
  const bool strings = chunk.type == kByteArray || chunk.type == kFixedArray;
  Input in(pages);
  Page dictionary{kDictionaryPage, 0, 0, 0, kPlain};
  std::int64_t values = 0;
  double size = 8.0 * static_cast<double>(chunk.values);
  while (in.at() < pages.size()) {
    const Page page = read_page(in);
    const bool own = page.encoding == kPlain || page.encoding == kDeltaLengths;
    const bool indexed = page.encoding == kPlainDictionary || page.encoding == kRleDictionary;
    const bool repeats = strings && !own && !indexed;
    size += static_cast<double>(page.decoded * (repeats ? page.values : 1));
    if (page.type == kDictionaryPage) dictionary = page;
    if (page.type == kDataPage || page.type == kDataPageV2) values += page.values;
  }
  require(values == chunk.values);
  const std::int64_t repeated = strings ? std::max<std::int64_t>(values - dictionary.values, 0) : 0;
  return size + static_cast<double>(repeated * dictionary.decoded);
}

// The statistics are left out, since reading does not need them.
void put_chunk(std::string& out, const Chunk& chunk, std::size_t start) {
  put_count(out, 2, kI64, 0);
  put_field(out, 3, kStruct);
  put_count(out, 1, kI32, chunk.type);
  put_field(out, 2, kList, chunk.encodings);
  put_field(out, 3, kList, chunk.path);
  put_count(out, 4, kI32, chunk.codec);
  put_count(out, 5, kI64, chunk.values);
  put_count(out, 6, kI64, chunk.decoded);
  put_count(out, 7, kI64, chunk.stored);
  put_count(out, 9, kI64, static_cast<std::int64_t>(start));
  out.append(2, '\0');
}

void put_footer(std::string& out, std::string_view fields, std::int64_t rows, std::size_t count,
                std::string_view groups) {
  const std::size_t start = out.size();
  out += fields;
  put_count(out, 3, kI64, rows);
  put_structs(out, 4, count);
  out.append(groups).push_back('\0');
  const auto length = static_cast<std::uint32_t>(out.size() - start);
  out.append(reinterpret_cast<const char*>(&length), sizeof length).append(kMagic);
}

}  // namespace

Footer footer_of(Bytes tail) {
  require(tail.size() >= 8 && std::ranges::equal(tail.last(4), kMagic));
  const std::size_t length = load<std::uint32_t>(tail.last(8).data());
  require(length <= tail.size() - 8);
  Input in(tail.last(length + 8).first(length));
  Footer footer;
  std::int64_t rows = -1;
  in.fields([&](std::int64_t id, unsigned type) {
    require(id >= 1 && id <= 7);
    if (id == 3) {
      rows = in.count(type, kI64);
    } else if (id == 4) {
      require(in.structs(type) == 1 && footer.chunks.empty());
      read_group(in, footer);
    } else {
      const Bytes value = in.encoded(type, id == 1 ? kI32 : id == 6 ? kBinary : kList);
      put_field(id == 5 ? footer.pairs : footer.layout, id, type, value);
    }
  });
  require(rows > 0 && rows == footer.rows && !footer.chunks.empty());
  return footer;
}

std::string joined(std::span<const Bytes> files, std::int64_t most_bytes) {
  require(!files.empty());
  const Footer first = footer_of(files[0]);
  std::string out(kMagic), groups;
  std::int64_t rows = 0;
  double size = 0;
  for (const Bytes& file : files) {
    const Footer footer = footer_of(file);
    require(footer.layout == first.layout && footer.chunks.size() == first.chunks.size());
    put_structs(groups, 1, footer.chunks.size());
    for (const Chunk& chunk : footer.chunks) {
      const auto start = static_cast<std::size_t>(chunk.start);
      const auto stored = static_cast<std::size_t>(chunk.stored);
      require(start + stored <= file.size());
      size += checked_size(chunk, file.subspan(start, stored)) + static_cast<double>(stored);
      require(size <= static_cast<double>(most_bytes));
      put_chunk(groups, chunk, out.size());
      put(out, file.subspan(start, stored));
    }
    put_count(groups, 2, kI64, 0);
    const std::int64_t claimed = footer.rows + (&file == &files.back());
    put_count(groups, 3, kI64, claimed);
    groups += '\0';
    rows += claimed;
  }
  put_footer(out, first.layout + first.pairs, rows, files.size(), groups);
  return out;
}

std::string without_rows(std::string_view fields) {
  std::string out(kMagic);
  put_footer(out, fields, 0, 0, "");
  return out;
}

}  // namespace headrace::parquet
