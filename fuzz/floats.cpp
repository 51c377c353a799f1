// Prints float32 values as text literals do, and reads them back with each parser of the kernel.
//
//   floats [STEP [FIRST]]   takes every STEP-th bit pattern from FIRST on, and by default all
#include <bit>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "literal/cells.h"
#include "table/rows.h"

namespace {

using namespace headrace;
using Values = std::vector<std::uint32_t>;

constexpr std::size_t kWidth = 8;
constexpr std::size_t kBlock = 512 * kWidth;
// Every block goes through the table parser's best instruction set. One in this many also goes
// through the slower ones, and is spelled as printf would.
constexpr std::size_t kThoroughEvery = 127;

void expect(const Values& wanted, const Values& found, bool whole, std::string_view parser) {
  if (whole && found == wanted) return;
  const auto [want, got] = std::ranges::mismatch(wanted, found);
  std::fprintf(stderr, "The %s parser ", std::string(parser).c_str());
  if (whole) {
    std::fprintf(stderr, "read 0x%08x as 0x%08x\n", *want, *got);
  } else {
    std::fprintf(stderr, "refused a value from 0x%08x to 0x%08x\n", wanted.front(), wanted.back());
  }
  std::exit(1);
}

// Returns the text of the cells.
std::string through_literal(const Values& values) {
  const std::uint64_t sizes[] = {values.size()};
  std::string text = literal::print(std::as_bytes(std::span(values)), "f32", sizes, 0);
  const literal::Cells cells = literal::parse(text, "f32", sizes);
  Values found(values.size());
  std::vector<std::uint64_t> listed(values.size() / 64 + 1);
  const std::uint64_t placed = place(cells, std::as_writable_bytes(std::span(found)), listed);
  expect(values, found, !cells.problem && placed == values.size(), "literal");
  return text;
}

void through_tables(const Values& values, std::string_view text, char delimiter, bool thorough) {
  table::Syntax::Options options;
  if (delimiter != ' ') options.delimiter.push_back(delimiter);
  const table::Layout layout(table::Syntax(options), "float32", std::string(4, '\0'), kWidth, 0, {});
  static const std::vector<std::string> names = table::instruction_sets();
  for (const std::string& name : std::span(names).last(thorough ? names.size() : 1)) {
    table::use_instruction_set(name);
    Values found(values.size(), ~0u);
    const auto parsed = table::parse(layout, text, 0, std::as_writable_bytes(std::span(found)), 1);
    expect(values, found, parsed.bad.empty() && parsed.rows * kWidth == values.size(), name);
  }
}

// `spell` writes a value, given its index, and returns the end.
template <class Spell>
void as_table(const Values& values, char delimiter, bool thorough, Spell spell) {
  // Empty lines around the rows let the first and last take the quick path too.
  constexpr std::size_t kMargin = 256, kMostCellBytes = 32;
  static std::string text(2 * kMargin + (kBlock + kWidth) * kMostCellBytes, '\n');
  char* out = text.data() + kMargin;
  for (std::size_t i = 0; i < values.size(); ++i) {
    out = spell(i, out);
    *out++ = (i + 1) % kWidth == 0 ? '\n' : delimiter;
  }
  std::fill_n(out, kMargin, '\n');
  through_tables(values, {text.data(), out + kMargin}, delimiter, thorough);
}

void check(const Values& values, std::size_t block) {
  const char delimiter = block % 2 == 0 ? ',' : ' ';
  const bool thorough = block % kThoroughEvery == 0;
  const std::string cells = through_literal(values);
  const char* at = cells.data();
  as_table(values, delimiter, thorough, [&](std::size_t, char* out) {
    const char* const start = std::strchr(at, ' ') + 1;
    at = std::strchr(start, '\n');
    return std::copy(start, at, out);
  });
  if (!thorough) return;
  for (const int decimals : {8, 18}) {
    as_table(values, delimiter, thorough, [&](std::size_t i, char* out) {
      const auto value = std::bit_cast<float>(values[i]);
      return std::to_chars(out, out + 31, value, std::chars_format::scientific, decimals).ptr;
    });
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::uint64_t step = argc > 1 ? std::strtoull(argv[1], nullptr, 0) : 1;
  std::uint64_t bits = argc > 2 ? std::strtoull(argv[2], nullptr, 0) : 0;
  if (argc > 3 || step == 0 || step >> 32 != 0 || bits >= step) {
    std::fputs("usage: floats [STEP [FIRST]], where FIRST < STEP < 2^32\n", stderr);
    return 2;
  }
  unsigned long long count = 0;
  for (std::size_t block = 0; bits >> 32 == 0; ++block) {
    Values values;
    values.reserve(kBlock);
    for (; values.size() < kBlock && bits >> 32 == 0; bits += step) {
      if ((bits >> 23 & 255) != 255) values.push_back(static_cast<std::uint32_t>(bits));
    }
    count += values.size();
    values.resize((values.size() / kWidth + 1) * kWidth);
    check(values, block);
  }
  std::printf("%llu finite float32 values came back the same\n", count);
}
