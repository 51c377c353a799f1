#include "tar/members.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace headrace::tar {
namespace {

using std::int64_t;
using std::string_view;

constexpr int64_t kMostSize = int64_t{1} << 55, kMostExtended = 16 << 20;

string_view text_of(Bytes bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

string_view until_nul(string_view text) noexcept { return text.substr(0, text.find('\0')); }

bool all_zero(Bytes bytes) noexcept {
  return std::all_of(bytes.begin(), bytes.end(), [](std::uint8_t byte) { return byte == 0; });
}

// -1 unless it is all digits.
int64_t number_in(string_view text, int base) noexcept {
  int64_t value = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() && value <= kMostSize ? value : -1;
}

// In octal, or in GNU's base 256. Negative if it is neither.
int64_t field_of(Bytes field) noexcept {
  if (field[0] == 0x80) {
    int64_t value = 0;
    for (const std::uint8_t byte : field.subspan(1)) {
      if (value >= kMostSize >> 8) return -1;
      value = value << 8 | byte;
    }
    return value;
  }
  string_view text = until_nul(text_of(field));
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text.empty() ? 0 : number_in(text, 8);
}

// Old programs added the bytes as signed.
bool has_checksum(Bytes header) noexcept {
  int sum = 0, high = 0;
  for (const std::uint8_t byte : header) sum += byte, high += byte >> 7;
  for (const std::uint8_t byte : header.subspan(148, 8)) sum += ' ' - byte;
  const int64_t stated = field_of(header.subspan(148, 8));
  return stated == sum || stated == sum - 256 * high;
}

// What earlier headers say of the next entry.
struct Extended {
  std::optional<std::string> name;
  std::optional<int64_t> size;
  bool sparse = false;

  // Each record is "<its length> <key>=<value>\n".
  bool add_pax(string_view records) {
    while (!records.empty() && records[0] != '\0') {
      const std::size_t space = records.find(' '), equals = records.find('=');
      const auto length = static_cast<std::size_t>(number_in(records.substr(0, space), 10));
      if (length > records.size() || space >= equals || equals >= length) return false;
      if (records[length - 1] != '\n') return false;
      const string_view key = records.substr(space + 1, equals - space - 1);
      const string_view value = records.substr(equals + 1, length - equals - 2);
      if (key == "GNU.sparse.name" || (key == "path" && !(sparse && name))) name = value;
      if (key == "size") size = number_in(value, 10);
      sparse |= key.starts_with("GNU.sparse.");
      records.remove_prefix(length);
    }
    return true;
  }
};

std::string name_in(string_view header) {
  const string_view name = until_nul(header.substr(0, 100));
  // GNU's format has other fields in the place of the prefix.
  const bool posix = header.substr(257, 6) == string_view("ustar", 6);
  const string_view prefix = posix ? until_nul(header.substr(345, 155)) : "";
  return prefix.empty() ? std::string(name) : std::string(prefix).append("/").append(name);
}

// Where the key ends, if the name belongs to a sample.
std::optional<std::size_t> dot_in(string_view name) noexcept {
  const std::size_t last = name.rfind('/') + 1, dot = name.find('.', last);
  const string_view top = name.substr(0, name.find('/'));
  const bool meta = top.size() >= 4 && top.starts_with("__") && top.ends_with("__");
  return dot == string_view::npos || dot == last || meta ? std::nullopt : std::optional(dot);
}

}  // namespace

Listing list(const Read& read, int64_t size) {
  Listing found;
  const auto fail = [&](const char* fault) {
    found.fault = fault;
    found.closed = false;
    return std::move(found);
  };
  Extended extended;
  for (int64_t at = 0, first = 0;;) {
    found.needs = at + kBlock;
    if (found.needs > size) {
      found.closed = found.closed && all_zero(read(at, size - at));
      return found;
    }
    const Bytes header = read(at, kBlock);
    found.closed = first == at && all_zero(header);
    if (found.closed) {
      first = at += kBlock;
      continue;
    }
    if (!has_checksum(header)) return fail("a header does not match its checksum");
    const char type = static_cast<char>(header[156]);
    const bool extends = string_view("xXgLK").find(type) != string_view::npos;
    int64_t length = extended.size && !extends ? *extended.size : field_of(header.subspan(124, 12));
    if (length < 0) return fail("a header has no valid size");
    if (extends && length > kMostExtended) return fail("an extended header is over 16 MiB long");
    if (type >= '1' && type <= '6') length = 0;

    const int64_t data = at + kBlock;
    found.needs = at = data + (length + kBlock - 1) / kBlock * kBlock;
    if (at > size) return found;
    if (type == 'L') {
      extended.name = until_nul(text_of(read(data, length)));
    } else if ((type == 'x' || type == 'X') && !extended.add_pax(text_of(read(data, length)))) {
      return fail("a pax header is malformed");
    }
    if (extends && type != 'g') continue;
    if (!extends) {
      const bool indirect = extended.sparse || type == '1' || type == '2' || type == 'S';
      std::string name = extended.name ? *extended.name : name_in(text_of(header));
      const auto dot = dot_in(name);
      if (dot && (indirect || type == '0' || type == '\0' || type == '7')) {
        found.members.push_back({first, data, indirect ? -1 : length, std::move(name), *dot});
      }
      extended = {};
    }
    first = found.end = at;
  }
}

}  // namespace headrace::tar
