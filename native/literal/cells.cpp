#include "literal/cells.h"

#include <cstring>

#include "literal/values.h"

namespace headrace::literal {
namespace {

constexpr std::size_t kMostDigits = 18;
constexpr std::size_t kMostCoordinateBytes = 20 + std::string_view(", ").size();

// Reads a line as XLA writes it, with or without the blanks, and returns the start of the next.
// Returns nullptr for whatever is left to `parse_line`, which is never to say that it is wrong.
template <class T>
[[gnu::always_inline]] inline const char* scan_line(const char* at, Sizes sizes,
                                                    std::uint64_t& index,
                                                    typename T::Bits& value) noexcept {
  if (*at != '(') return nullptr;
  index = 0;
  for (std::size_t axis = 0;;) {
    const char* const start = ++at;
    std::uint64_t coordinate = 0;
    for (; at < start + kMostDigits && number::is_digit(*at); ++at) {
      coordinate = coordinate * 10 + static_cast<unsigned>(*at - '0');
    }
    if (at == start || coordinate >= sizes[axis]) return nullptr;
    index = index * sizes[axis] + coordinate;
    if (++axis == sizes.size()) break;
    if (*at != ',') return nullptr;
    if (at[1] == ' ') ++at;
  }
  if (std::memcmp(at, "): ", 3) == 0) [[likely]] {
    at += 3;
  } else if (std::memcmp(at, "):", 2) == 0) {
    at += 2;
  } else {
    return nullptr;
  }
  at = T::scan(at, value);
  if (at == nullptr) return nullptr;
  if (*at == '\n') [[likely]] return at + 1;
  return std::memcmp(at, "\r\n", 2) == 0 ? at + 2 : nullptr;
}

std::optional<Problem> parse_coordinates(std::string_view text, Sizes sizes, std::uint64_t& index) {
  const auto rank = text.empty() ? 0 : std::ranges::count(text, ',') + 1;
  if (rank != std::ssize(sizes)) return Problem{"rank", std::string(text)};
  index = 0;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const std::size_t comma = std::min(text.find(','), text.size());
    const std::string_view found = trim(text.substr(0, comma));
    text.remove_prefix(std::min(comma + 1, text.size()));

    std::string_view rest = found;
    const bool negative = number::detail::take_sign(rest);
    const std::string_view digits = number::detail::take_digits(rest);
    if (digits.empty() || !rest.empty()) {
      return Problem{"coordinate", std::string(found), axis};
    }
    std::uint64_t coordinate = sizes[axis];  // Where it overflows, it stays out of range.
    std::from_chars(digits.data(), digits.data() + digits.size(), coordinate);
    if (coordinate >= sizes[axis] || (negative && coordinate != 0)) {
      return Problem{"range", std::string(found), axis};
    }
    index = index * sizes[axis] + coordinate;
  }
  return std::nullopt;
}

// `line` is trimmed and not empty.
template <class T>
std::optional<Problem> parse_line(std::string_view line, Sizes sizes, std::uint64_t& index,
                                  typename T::Bits& value) {
  if (line[0] != '(') return Problem{"(", std::string(line)};
  const std::size_t close = line.find(')'), colon = line.find(':');
  if (close >= colon) return Problem{")", std::string(line)};
  if (!trim(line.substr(close + 1)).starts_with(':')) {
    return Problem{":", std::string(line)};
  }
  if (auto problem = parse_coordinates(trim(line.substr(1, close - 1)), sizes, index)) {
    return problem;
  }
  const std::string_view text = trim(line.substr(colon + 1));
  const Status status = T::parse(text, value);
  if (status == Status::kOk) return std::nullopt;
  return Problem{status == Status::kOverflow ? "overflow" : "value", std::string(text)};
}

std::string_view take_line(const char*& at, const char* end) noexcept {
  const char* const start = at;
  at = std::find_if(at, end, [](char c) { return c == '\n' || c == '\r'; });
  const std::string_view line(start, at);
  if (at != end && *at++ == '\r' && at != end && *at == '\n') ++at;
  return line;
}

template <class T>
Cells parse_as(std::string_view text, Sizes sizes) {
  using Bits = typename T::Bits;
  Cells cells;
  cells.value_bytes = sizeof(Bits);
  const std::size_t least_line_bytes = std::string_view("(:0\n").size() + 2 * sizes.size();
  cells.values.reset(new std::byte[(text.size() / least_line_bytes + 1) * sizeof(Bits)]);

  // `scan_line` checks no bounds, so it keeps away from both ends.
  const std::size_t reach = sizes.size() * kMostCoordinateBytes + 3 * number::kMargin;
  const std::size_t scanned = sizes.empty() || text.size() < reach + number::kMargin
                                  ? 0
                                  : text.size() - reach - number::kMargin;
  const char* const end = text.data() + text.size();
  std::byte* out = cells.values.get();
  std::uint64_t first = 0, next = 0;
  std::size_t lines = 0;
  const auto add = [&](std::uint64_t index, Bits value) {
    if (index != next) {
      if (first != next) cells.runs.push_back({first, next - first});
      first = index;
    }
    next = index + 1;
    std::memcpy(out, &value, sizeof value);
    out += sizeof value;
  };

  for (const char* at = text.data(); at != end; ++lines) {
    if (static_cast<std::size_t>(at - text.data()) - number::kMargin < scanned) [[likely]] {
      std::uint64_t index = 0;
      Bits value{};
      if (const char* const after = scan_line<T>(at, sizes, index, value)) [[likely]] {
        add(index, value);
        at = after;
        continue;
      }
    }
    const std::string_view line = take_line(at, end);
    if (line.size() > kMostLineBytes) {
      cells.problem = Problem{"length", {}};
      break;
    }
    if (trim(line).empty()) continue;
    std::uint64_t index = 0;
    Bits value{};
    if ((cells.problem = parse_line<T>(trim(line), sizes, index, value))) break;
    add(index, value);
  }
  if (first != next) cells.runs.push_back({first, next - first});
  cells.lines = lines;
  return cells;
}

template <class T>
std::string print_as(std::span<const std::byte> values, Sizes sizes, std::uint64_t first) {
  using Bits = typename T::Bits;
  std::vector<std::uint64_t> place(sizes.size());
  for (std::size_t axis = sizes.size(); axis-- > 0; first /= sizes[axis]) {
    if (sizes[axis] == 0) return {};
    place[axis] = first % sizes[axis];
  }
  std::string text;
  std::string line(sizes.size() * kMostCoordinateBytes + kMostValueBytes + 8, '(');
  // Where each coordinate starts in `line`, which is rewritten from the first that has changed.
  std::vector<char*> starts(sizes.size() + 1, line.data() + 1);
  for (std::size_t changed = 0; values.size() >= sizeof(Bits);
       values = values.subspan(sizeof(Bits))) {
    char* out = starts[changed];
    for (std::size_t axis = changed; axis < sizes.size(); ++axis) {
      starts[axis] = out;
      if (axis != 0) out = put(out, ", ");
      out = std::to_chars(out, out + kMostCoordinateBytes, place[axis]).ptr;
    }
    Bits value;
    std::memcpy(&value, values.data(), sizeof value);
    text.append(line.data(), put(T::print(put(out, "): "), value), "\n"));

    for (changed = sizes.size(); changed-- > 0 && ++place[changed] == sizes[changed];) {
      place[changed] = 0;
    }
    if (changed >= sizes.size()) break;
  }
  return text;
}

}  // namespace

Cells parse(std::string_view text, std::string_view type, Sizes sizes) {
  return with_type(type, [&]<class T>(T) { return parse_as<T>(text, sizes); });
}

std::uint64_t place(const Cells& cells, std::span<std::byte> array,
                    std::span<std::uint64_t> listed) {
  const std::uint64_t room = std::min(array.size() / cells.value_bytes, listed.size() * 64);
  const std::byte* values = cells.values.get();
  std::uint64_t fresh = 0;
  for (const auto [first, count] : cells.runs) {
    if (first >= room || count > room - first) throw std::out_of_range("a cell leaves the array");
    std::memcpy(&array[first * cells.value_bytes], values, count * cells.value_bytes);
    values += count * cells.value_bytes;
    for (std::uint64_t at = first, end = first + count; at < end;) {
      const std::uint64_t bits = std::min(64 - at % 64, end - at);
      const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bits) << at % 64;
      fresh += static_cast<std::uint64_t>(std::popcount(mask & ~listed[at / 64]));
      listed[at / 64] |= mask;
      at += bits;
    }
  }
  return fresh;
}

std::string print(std::span<const std::byte> values, std::string_view type, Sizes sizes,
                  std::uint64_t first) {
  return with_type(type, [&]<class T>(T) { return print_as<T>(values, sizes, first); });
}

}  // namespace headrace::literal
