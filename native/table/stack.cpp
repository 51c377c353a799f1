#include "table/stack.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "common/file.h"
#include "common/number_simd.h"
#include "common/simd.h"
#include "table/numbered.h"

namespace headrace::table {
namespace {

constexpr std::size_t kMostFileBytes = std::size_t{16} << 20;
// Empty lines on both sides of a file let its first and last rows take the quick path too.
constexpr std::size_t kBefore = 64;
constexpr std::size_t kAfter = 2 * simd::kBlockBytes + number::kMargin;

// Reads the file into `bytes`, where its content starts at kBefore.
std::optional<std::string_view> load(const char* path, bool listed, std::vector<char>& bytes) {
  // Opening a pipe only to close it would end its writer.
  struct stat status;
  if (!listed && (stat(path, &status) != 0 || !S_ISREG(status.st_mode))) return std::nullopt;
  const Descriptor file(path);
  if (fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  auto size = static_cast<std::size_t>(status.st_size);
  if (size > kMostFileBytes) return std::nullopt;
  if (bytes.size() < kBefore + size + kAfter) bytes.resize(kBefore + size + kAfter, '\n');
  char* const content = bytes.data() + kBefore;
  // One byte more shows a file that has grown.
  if (read(file.descriptor, content, size + 1) != status.st_size) return std::nullopt;

  if (size != 0 && content[size - 1] == '\x1a') --size;
  std::memset(content + size, '\n', kAfter);
  return std::string_view(bytes.data(), kBefore + size + kAfter);
}

std::string_view take_line(std::string_view text, std::size_t& at) noexcept {
  const std::size_t end = line_end(text, at);
  std::string_view line = text.substr(at, end - at);
  at = std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size());
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

constexpr std::string_view kSeparators = " \t,;|";

// The length of what starts `text` and makes any cell that holds it plain text, or 0.
std::size_t word_size(std::string_view text, const Syntax& syntax) {
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  const auto in_word = [&](char c) {
    return is_letter(c) || number::is_digit(c) || c == '_' || c == '-' || c == '.';
  };
  const std::string_view word = text.substr(0, text.find_first_of(kSeparators));
  if (word.empty() || !is_letter(word[0]) || !std::ranges::all_of(word, in_word)) return 0;
  if (word == "NA" || word == "null" || word == "NULL" || word == "None") return 0;
  // After a decimal comma, "e5" would end a number.
  const bool number = syntax.is_number(word) || syntax.is_number(std::string("1").append(word));
  return number ? 0 : word.size();
}

bool same_title(const DialectRules& like, std::string_view a, std::string_view b) {
  if (a == b || !like.any_digits) return a == b;
  for (bool fresh = true; !a.empty() && !b.empty();) {
    if (std::exchange(fresh, false) && like.any_words) {
      const std::size_t in_a = word_size(a, like.layout.syntax);
      const std::size_t in_b = word_size(b, like.layout.syntax);
      if ((in_a == 0) != (in_b == 0)) return false;
      a.remove_prefix(in_a);
      b.remove_prefix(in_b);
    } else if (number::is_digit(a[0]) && number::is_digit(b[0])) {
      number::detail::take_digits(a);
      number::detail::take_digits(b);
    } else if (a[0] == b[0]) {
      fresh = kSeparators.find(a[0]) != std::string_view::npos;
      a.remove_prefix(1);
      b.remove_prefix(1);
    } else {
      return false;
    }
  }
  return a.empty() && b.empty();
}

// The offset of the first row, if the top of the file is like this.
std::optional<std::size_t> first_row(const DialectRules& like, std::string_view text,
                                     std::size_t at) {
  Cells cells;
  for (std::size_t i = 0; i < like.skip_lines && at < text.size(); ++i) take_line(text, at);
  std::string_view comment;
  for (std::size_t titles = 0; at < text.size();) {
    const std::size_t start = at;
    const std::string_view line = take_line(text, at);
    if (like.layout.syntax.split(line, kMostColumns, cells) == Fault::kNul) break;
    if (titles == like.maybe_header && counts_from_zero(like.layout.syntax, cells)) {
      const bool was_header = titles < like.titles.size();
      if (is_numbered_header(like.layout.syntax, text.substr(start)) != was_header) break;
    }
    if (cells.empty()) {
      if (!Syntax::trim(line).empty()) comment = line;
    } else if (titles < like.titles.size()) {
      const std::string& title = like.titles[titles];
      if (titles++ == like.header ? line != title : !same_title(like, line, title)) break;
    } else {
      const auto filled =
          std::find_if(cells.rbegin(), cells.rend(), [](auto c) { return !c.empty(); });
      if (static_cast<std::size_t>(filled - cells.rbegin()) != like.empty_cells) break;
      // A gap may be an index without a name, or a tab that only aligns.
      if (cells[0].empty() || std::any_of(filled, cells.rend(), [](auto c) { return c.empty(); })) {
        break;
      }
      if (!like.comment.empty() && comment != like.comment) break;
      const auto has = [&](char c) {
        return cells[0].find(c) != std::string_view::npos ||
               cells.back().find(c) != std::string_view::npos;
      };
      if (!std::ranges::all_of(like.present, has)) break;
      return start;
    }
  }
  return std::nullopt;
}

bool lacks_all(std::string_view text, std::string_view bytes) noexcept {
  return std::ranges::none_of(bytes,
                              [&](char c) { return text.find(c) != std::string_view::npos; });
}

bool shows_point(const DialectRules& like, std::string_view text, std::size_t at) {
  for (std::size_t i = 0; i < like.point_lines && at < text.size(); ++i) {
    if (like.layout.syntax.shows_point(take_line(text, at))) return true;
  }
  return false;
}

}  // namespace

std::optional<std::size_t> read_text(const DialectRules& like, std::string_view text,
                                     std::span<std::byte> out, std::size_t at) {
  if (out.size() % like.layout.row_bytes() != 0) return std::nullopt;
  const std::optional<std::size_t> start = first_row(like, text, at);
  if (!start) return std::nullopt;
  if (like.point_lines != 0 && !shows_point(like, text, *start)) return std::nullopt;
  const Parsed parsed = parse(like.layout, text, *start, out, 1);
  if (!parsed.bad.empty() || (parsed.next != text.size() && !like.stops_early) ||
      !lacks_all(text.substr(*start, parsed.next - *start), like.absent)) {
    return std::nullopt;
  }
  return parsed.rows;
}

std::vector<std::size_t> read_files(std::string_view paths, bool listed,
                                    std::span<const DialectRules* const> dialects,
                                    std::span<std::byte> out) {
  std::vector<std::size_t> left;
  std::vector<char> bytes;
  const auto count = static_cast<std::size_t>(std::ranges::count(paths, '\0'));
  for (std::size_t i = 0; i < count; ++i, paths.remove_prefix(paths.find('\0') + 1)) {
    const std::size_t share = out.size() / count;
    const std::optional<std::string_view> text = load(paths.data(), listed, bytes);
    const auto reads = [&](const DialectRules* like) {
      const auto rows = read_text(*like, *text, out.subspan(i * share, share), kBefore);
      return rows && *rows * like->layout.row_bytes() == share;
    };
    if (!text || std::ranges::none_of(dialects, reads)) left.push_back(i);
  }
  return left;
}

}  // namespace headrace::table
