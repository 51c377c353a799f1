// The quick path reads cells as the plain one does, and what is printed is read back the same.
#include <cstring>
#include <string>

#include "input.h"
#include "literal/cells.h"

namespace {

using namespace headrace::literal;

struct Array {
  std::vector<std::byte> values;
  std::vector<std::uint64_t> listed;
  std::uint64_t count = 0;

  bool operator==(const Array&) const = default;
};

Array placed(const Cells& cells, std::size_t size) {
  Array array{std::vector<std::byte>(size * cells.value_bytes),
              std::vector<std::uint64_t>((size + 63) / 64)};
  array.count = place(cells, array.values, array.listed);
  CHECK(array.count <= size && array.count <= cells.lines);
  return array;
}

// A line that starts with a blank never takes the quick path.
std::string indented(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(' && (i == 0 || text[i - 1] == '\n' || text[i - 1] == '\r')) result += ' ';
    result += text[i];
  }
  return result;
}

void check_printing(const std::vector<std::byte>& values, std::size_t size, std::string_view type,
                    Sizes sizes) {
  const Cells cells = parse(print(values, type, sizes, 0), type, sizes);
  CHECK(!cells.problem && cells.lines == size && placed(cells, size).values == values);
}

}  // namespace

void fuzz(Input& input) {
  const std::string_view type = input.one_of({"f32", "f64", "f16", "bf16", "c64", "c128", "s8", "s16",
                                              "s32", "s64", "u8", "u16", "u32", "u64", "pred"});
  std::vector<std::uint64_t> sizes(input.byte() % 4);
  std::size_t size = 1;
  for (std::uint64_t& axis : sizes) size *= axis = input.byte() % (sizes.size() < 3 ? 13 : 5);
  const std::string_view text = text_of(input.content);

  const Cells quick = parse(text, type, sizes), plain = parse(indented(text), type, sizes);
  CHECK(quick.lines == plain.lines && quick.problem.has_value() == plain.problem.has_value());
  CHECK(!quick.problem || quick.problem->fault == plain.problem->fault);
  Array array = placed(quick, size);
  CHECK(array == placed(plain, size));

  // Any bits are a value, but for those of a predicate.
  if (input.flag() && type != "pred") {
    std::copy_n(std::as_bytes(std::span(text)).begin(), std::min(text.size(), array.values.size()),
                array.values.begin());
  }
  check_printing(array.values, size, type, sizes);
}
