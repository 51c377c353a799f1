#include "json/records.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "json/numbers.h"
#include "json/strings.h"

namespace headrace::json {
namespace {

constexpr std::size_t kNoRecord = ~std::size_t{0};

struct Field {
  Field() = default;

  explicit Field(const std::string& key) {
    const auto escaped = [](char c) { return c == '"' || c == '\\' || Byte(c) < ' '; };
    if (std::none_of(key.begin(), key.end(), escaped)) written = '"' + key + "\":";
    for (std::size_t i = 0; i < std::min<std::size_t>(written.size(), 16); ++i) {
      head[i / 8] |= std::uint64_t{Byte(written[i])} << i % 8 * 8;
      mask[i / 8] |= std::uint64_t{0xFF} << i % 8 * 8;
    }
  }

  bool is_at(const Byte* at, const Byte* end) const noexcept {
    const auto low = load<std::uint64_t>(at), high = load<std::uint64_t>(at + 8);
    if ((((low ^ head[0]) & mask[0]) | ((high ^ head[1]) & mask[1])) != 0) return false;
    return written.size() - 1 < 16 ||
           (!written.empty() && end - at >= std::ssize(written) && starts_with(at, written));
  }

  // The key with its quotes and colon, unless it needs an escape, and the first 16 bytes of that.
  std::string written;
  std::uint64_t head[2] = {}, mask[2] = {};
  // The child that is expected first, and the sibling that is expected after this.
  Field *first = nullptr, *next = nullptr, *last = nullptr;
  Column* column = nullptr;
  std::size_t seen_in = kNoRecord;
  std::map<std::string, Field*, std::less<>> children;
};

// Each function gives the end of what it has read, or null to decline the record.
class Parser {
 public:
  Parser(const std::vector<Path>& paths, bool exact, Table& table, Byte* texts)
      : exact_(exact), columns_(table.columns), texts_(texts), out_(texts) {
    std::size_t most = 1;
    for (const Path& path : paths) most += path.first.size();
    fields_.reserve(most);  // They point to each other.
    fields_.emplace_back();
    for (const auto& [keys, column] : paths) {
      Field* field = &fields_[0];
      for (const std::string& key : keys) {
        Field*& child = field->children[key];
        if (child == nullptr) {
          child = &fields_.emplace_back(key);
          (field->last != nullptr ? field->last->next : field->first) = child;
          field->last = child;
        }
        field = child;
      }
      field->column = &columns_[column];
    }
  }

  std::size_t rows() const { return row_; }

  // `*end` is a control character, and `kPadding` bytes can be read from there.
  bool record(const Byte* at, const Byte* end) {
    Byte* const before = out_;
    end_ = end;
    ++record_;
    at = spaces(at);
    if (*at == '{' && (at = object(at, fields_[0], 1)) != nullptr && spaces(at) == end) {
      ++row_;
      return true;
    }
    for (Column& column : columns_) {
      const auto kind = Kind{std::exchange(column.kinds[row_], 0)};
      if (kind == Kind::kIntegers || kind == Kind::kFloats) column.numbers.resize(column.cells[row_]);
    }
    out_ = before;
    return false;
  }

 private:
  const Byte* spaces(const Byte* at) const noexcept {
    // These are branches, so that the next load need not wait for this one.
    if (*at > ' ') return at;
    if (*at == ' ' && at[1] > ' ') return at + 1;
    while (*at <= ' ' && at < end_ && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')) ++at;
    return at;
  }

  const Byte* after(const Byte* at, Byte mark) const noexcept {
    return at != nullptr && *(at = spaces(at)) == mark ? at + 1 : nullptr;
  }

  const Byte* object(const Byte* at, Field& parent, int depth) {
    if (depth > kMostDepth) return nullptr;
    Field** expected = &parent.first;
    if (*(at = spaces(at + 1)) == '}') return exact_ && *expected != nullptr ? nullptr : at + 1;
    while (true) {
      Field* field = *expected;
      if (field != nullptr && field->is_at(at, end_)) {
        at += field->written.size();
      } else {
        Byte* key_end = out_;
        if (*at != '"' || (at = after(read_string<true>(at + 1, key_end), ':')) == nullptr) return nullptr;
        const std::string_view key(reinterpret_cast<char*>(out_), std::size_t(key_end - out_));
        const auto found = parent.children.find(key);
        field = found == parent.children.end() ? nullptr : found->second;
        if (exact_ && (field == nullptr || field != *expected)) return nullptr;
        if (field != nullptr) *expected = field;
      }
      at = spaces(at);
      if (field == nullptr) {
        at = skip(at, depth);
      } else {
        if (std::exchange(field->seen_in, record_) == record_) return nullptr;
        expected = &field->next;
        if (field->last != nullptr && *at == '{') {
          at = field->column == nullptr ? object(at, *field, depth + 1) : nullptr;
        } else if (field->column != nullptr) {
          at = value(at, *field->column, depth);
        } else {
          at = exact_ ? nullptr : skip(at, depth);
        }
      }
      if (at == nullptr) return nullptr;
      if (*at != ',' && *(at = spaces(at)) != ',') break;
      at = spaces(at + 1);
    }
    return *at == '}' && !(exact_ && *expected != nullptr) ? at + 1 : nullptr;
  }

  void put(Column& column, Kind kind, std::uint64_t cell) const noexcept {
    column.cells[row_] = cell;
    column.kinds[row_] = static_cast<Byte>(kind);
  }

  void put(Column& column, Kind kind, std::uint64_t start, std::uint64_t end) const {
    if (column.ends.empty()) column.ends.resize(column.cells.size());
    column.ends[row_] = end;
    put(column, kind, start);
  }

  std::uint64_t used() const noexcept { return static_cast<std::uint64_t>(out_ - texts_); }

  [[gnu::always_inline]] const Byte* value(const Byte* at, Column& column, int depth) {
    if (column.kinds[row_] != 0) return nullptr;  // Two paths may lead to one column.
    switch (*at) {
      case '"': {
        const std::uint64_t start = used();
        at = read_string<true>(at + 1, out_);
        put(column, Kind::kText, start, used());
        return at;
      }
      case '[':
        return list(at, column, depth);
      case '{':
        return as_written(at, column, Kind::kOther, depth);
      case 't':
      case 'f':
        put(column, Kind::kBool, *at == 't');
        return word(at);
      case 'n':
        return word(at);
      default:
        Number number;
        const Byte* const end = read_number<true>(at, number);
        if (end == nullptr) return nullptr;
        if (number.kind == Kind::kOther) return as_written(at, column, Kind::kOther, depth);
        put(column, number.kind, number.bits);
        return end;
    }
  }

  static const Byte* word(const Byte* at) noexcept {
    if (starts_with(at, "true") || starts_with(at, "null")) return at + 4;
    return starts_with(at, "false") ? at + 5 : nullptr;
  }

  const Byte* as_written(const Byte* at, Column& column, Kind kind, int depth) {
    const Byte* const end = skip(at, depth);
    if (end == nullptr) return nullptr;
    const std::uint64_t start = used();
    out_ = std::copy(at, end, out_);
    put(column, kind, start, used());
    return end;
  }

  // False if float64 may not hold it.
  static bool make_float(std::uint64_t& bits) noexcept {
    const auto whole = static_cast<std::int64_t>(bits);
    bits = std::bit_cast<std::uint64_t>(static_cast<double>(whole));
    return whole >= -(1LL << 53) && whole <= 1LL << 53;
  }

  [[gnu::noinline]] const Byte* list(const Byte* const start, Column& column, int depth) {
    std::vector<std::uint64_t>& numbers = column.numbers;
    const std::size_t first = numbers.size();
    bool floats = false;
    for (const Byte* at = start; depth < kMostDepth;) {
      Number number;
      at = read_number<true>(spaces(at + 1), number);
      if (at == nullptr || number.kind == Kind::kOther) break;
      if (number.kind == Kind::kInteger) {
        if (floats && !make_float(number.bits)) break;
      } else if (!std::exchange(floats, true)) {
        if (!std::all_of(numbers.begin() + std::ptrdiff_t(first), numbers.end(), make_float)) break;
      }
      numbers.push_back(number.bits);
      if (*at == ',' || *(at = spaces(at)) == ',') continue;
      if (*at != ']') break;
      put(column, floats ? Kind::kFloats : Kind::kIntegers, first, numbers.size());
      return at + 1;
    }
    numbers.resize(first);
    return as_written(start, column, Kind::kList, depth);
  }

  const Byte* skip(const Byte* at, int depth) {
    if (*at == '"') return read_string<false>(at + 1, out_);
    if (*at == 't' || *at == 'f' || *at == 'n') return word(at);
    if (*at != '[' && *at != '{') {
      Number number;
      return read_number<false>(at, number);
    }
    if (depth >= kMostDepth) return nullptr;
    const Byte close = *at == '[' ? ']' : '}';
    if (const Byte* const end = after(at + 1, close)) return end;
    do {
      ++at;
      if (close == '}') {
        if ((at = after(at, '"')) == nullptr) return nullptr;
        if ((at = after(read_string<false>(at, out_), ':')) == nullptr) return nullptr;
      }
      if ((at = skip(spaces(at), depth + 1)) == nullptr) return nullptr;
    } while (*(at = spaces(at)) == ',');
    return *at == close ? at + 1 : nullptr;
  }

  const bool exact_;
  std::vector<Column>& columns_;
  std::vector<Field> fields_;
  Byte *const texts_, *out_;
  const Byte* end_ = nullptr;
  std::size_t record_ = 0, row_ = 0;
};

}  // namespace

Table parse(Bytes text, std::span<const std::int64_t> starts, std::span<const std::int64_t> ends,
            const std::vector<Path>& paths, bool exact, std::span<std::uint8_t> texts) {
  if (starts.size() != ends.size()) throw std::invalid_argument("starts and ends differ in length");
  std::size_t room = kTextRoom;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (starts[i] < 0 || ends[i] < starts[i] || ends[i] > std::ssize(text)) {
      throw std::out_of_range("a span leaves its buffer");
    }
    room += static_cast<std::size_t>(ends[i] - starts[i]);
  }
  if (texts.size() < room) throw std::invalid_argument("texts is too small");

  Table table;
  for (const Path& path : paths) {
    if (path.second >= paths.size()) throw std::out_of_range("a column has no path");
    table.columns.resize(std::max(table.columns.size(), path.second + 1));
  }
  for (Column& column : table.columns) {
    column.kinds.resize(starts.size());
    column.cells.resize(starts.size());
  }
  Parser parser(paths, exact, table, texts.data());
  std::vector<Byte> padded;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Byte *start = text.data() + starts[i], *end = text.data() + ends[i];
    if (std::ssize(text) - ends[i] < std::ptrdiff_t{kPadding} || *end >= ' ') {
      padded.reserve(std::size_t(end - start) + kPadding);
      padded.assign(start, end);
      padded.resize(padded.size() + kPadding);
      start = padded.data();
      end = start + padded.size() - kPadding;
    }
    if (!parser.record(start, end)) table.declined.push_back(static_cast<std::int64_t>(i));
  }
  for (Column& column : table.columns) {
    column.kinds.resize(parser.rows());
    column.cells.resize(parser.rows());
    column.ends.resize(std::min(column.ends.size(), parser.rows()));
    Byte least = 0xFF, most = 0;
    for (const Byte kind : column.kinds) least = std::min(least, kind), most = std::max(most, kind);
    for (Byte kind = least; kind <= most; ++kind) {
      if (std::memchr(column.kinds.data(), kind, parser.rows())) column.seen.push_back(kind);
    }
  }
  return table;
}

}  // namespace headrace::json
