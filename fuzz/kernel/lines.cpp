// The vector code finds the lines that a search for each '\n' does.
#include "lines/lines.h"

#include <utility>

#include "common/simd.h"
#include "input.h"

void fuzz(Input& input) {
  using namespace headrace;
  const std::string_view text = text_of(input.content);
  std::vector<std::pair<std::size_t, std::size_t>> wanted;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    wanted.emplace_back(start, end - (start < end && end < text.size() && text[end - 1] == '\r'));
    start = end + 1;
  }
  CHECK(lines::count_lines(input.content) == wanted.size());

  const std::size_t room = wanted.size() - std::min(wanted.size(), input.byte()) + input.flag();
  std::vector<std::int64_t> starts(room), ends(room);
  const std::size_t found = lines::find_lines(input.content, starts, ends);
  CHECK(found == std::min(room, wanted.size()));
  for (std::size_t i = 0; i < found; ++i) {
    CHECK(std::cmp_equal(starts[i], wanted[i].first) && std::cmp_equal(ends[i], wanted[i].second));
  }

  if (text.size() >= simd::kBlockBytes) {
    const auto byte = static_cast<std::uint8_t>(input.byte());
    CHECK(simd::Block(text.data()).equals(byte) == simd::PortableBlock(text.data()).equals(byte));
  }
}
