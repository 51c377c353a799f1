// What the targets share. An input is 16 bytes that choose the options, and then the content.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#define CHECK(...)                                                                 \
  do {                                                                             \
    if (!(__VA_ARGS__)) {                                                          \
      std::fprintf(stderr, "%s:%d: false: %s\n", __FILE__, __LINE__, #__VA_ARGS__); \
      std::abort();                                                                \
    }                                                                              \
  } while (false)

using Buffer = std::vector<std::uint8_t>;

// In memory of its own, so that the sanitizer sees a step over either end.
inline Buffer copy_of(std::span<const std::uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }

inline std::string_view text_of(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Input {
 public:
  static constexpr std::size_t kOptionBytes = 16;

  explicit Input(std::span<const std::uint8_t> all) : content(copy_of(all.subspan(kOptionBytes))) {
    std::copy_n(all.begin(), kOptionBytes, options_.begin());
  }

  std::size_t byte() { return options_.at(next_++); }
  bool flag() { return byte() % 2 == 1; }

  std::uint64_t number(int bytes) {
    std::uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) value |= std::uint64_t{byte()} << 8 * i;
    return value;
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[byte() % choices.size()];
  }

  const Buffer content;

 private:
  std::array<std::uint8_t, kOptionBytes> options_{};
  std::size_t next_ = 0;
};

// Each target defines it.
void fuzz(Input& input);

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size >= Input::kOptionBytes) {
    Input input({data, size});
    fuzz(input);
  }
  return 0;
}
