// The cells of an XLA text literal, which are lines such as "(1, 2): -1.5".
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace::literal {

inline constexpr std::size_t kMostLineBytes = 1 << 20;

using Sizes = std::span<const std::uint64_t>;

struct Problem {
  // What is wrong: "length", "rank", "coordinate", "range", "value", "overflow", or the sign that
  // is missing, which is "(", ")" or ":".
  std::string_view fault;
  // The part of the line that is at fault.
  std::string found;
  std::size_t axis = 0;
};

// Cells that follow one another both in the text and in C order.
struct Run {
  std::uint64_t first;
  std::uint64_t count;
};

// Parsing touches no array, so threads can parse while one of them places the results in order.
struct Cells {
  std::vector<Run> runs;
  std::unique_ptr<std::byte[]> values;
  std::size_t value_bytes = 0;
  // How many lines were good. If there is a problem, it is in the next.
  std::size_t lines = 0;
  std::optional<Problem> problem;
};

// `text` is whole lines, which end in LF, CRLF or CR.
Cells parse(std::string_view text, std::string_view type, Sizes sizes);

// Copies the values to `array`, and sets their bits in `listed`. Returns how many bits were new.
std::uint64_t place(const Cells& cells, std::span<std::byte> array,
                    std::span<std::uint64_t> listed);

// The lines of `values`, of which the first is cell number `first` in C order.
std::string print(std::span<const std::byte> values, std::string_view type, Sizes sizes,
                  std::uint64_t first);

}  // namespace headrace::literal
