#include "table/range.h"

#include <algorithm>
#include <memory>
#include <string_view>

namespace headrace::table {
namespace {

constexpr std::size_t kPieceBytes = 192 << 10;
// This much is read beyond the range, for its last line.
constexpr std::size_t kSlackBytes = 4 << 10;

}  // namespace

RangeRead read_range(const Layout& layout, const File& file, std::size_t start, std::size_t stop,
                     std::span<std::byte> out) {
  const OpenFile opened(file);
  const std::unique_ptr<char[]> buffer(new char[kPieceBytes]);
  RangeRead done{0, start};
  for (bool more = true; more && done.next < stop;) {
    // A line begins at `next` only if the byte before it ends one.
    const std::size_t offset = done.next - (done.next != 0);
    const ssize_t got =
        pread(opened.descriptor, buffer.get(), std::min(kPieceBytes, stop + kSlackBytes - offset),
              static_cast<off_t>(offset));
    if (got <= 0) break;
    std::string_view text(buffer.get(), static_cast<std::size_t>(got));
    const std::size_t first = done.next == 0 ? 0 : line_end(text, 0) + 1;
    if (stop - offset <= text.size()) text = text.substr(0, line_end(text, stop - 1 - offset) + 1);
    text = text.substr(0, text.find_last_of("\r\n") + 1);
    if (first >= text.size()) break;

    const Parsed parsed = parse(layout, text, first, out.subspan(done.rows * layout.row_bytes()), 1);
    more = parsed.bad.empty() && parsed.next == text.size();
    done.rows += parsed.bad.empty() ? parsed.rows : parsed.bad[0].row;
    done.next = offset + (parsed.bad.empty() ? parsed.next : parsed.bad[0].start);
  }
  return opened.unchanged() ? done : RangeRead{0, start};
}

}  // namespace headrace::table
