// The parts of a CarbonData page, in buffers of the least size that the kernels accept.
#include <cstring>
#include <memory>
#include <string>

#include "carbon/numbers.h"
#include "carbon/text.h"
#include "input.h"

namespace {

using namespace headrace::carbon;
using Numbers = std::vector<std::int32_t>;

template <class Error = PageError>
bool passes(auto&& call) {
  try {
    call();
    return true;
  } catch (const Error&) {
    return false;
  }
}

struct Flags : std::span<bool> {
  explicit Flags(std::size_t count) : std::span<bool>(new bool[count](), count), held(data()) {}
  std::unique_ptr<bool[]> held;
};

Numbers indexes_in(Bytes bytes, std::size_t most) {
  Numbers indexes(std::min(bytes.size() / 4, most));
  for (std::size_t i = 0; i < indexes.size(); ++i) std::memcpy(&indexes[i], &bytes[4 * i], 4);
  return indexes;
}

void check_precision(const Buffer& decimals, unsigned precision) {
  for (std::size_t at = 0; at < decimals.size(); at += kDecimalBytes) {
    Wide value;
    std::memcpy(&value, &decimals[at], sizeof value);
    for (unsigned digit = 0; digit < precision; ++digit) value /= 10;
    CHECK(value == 0);
  }
}

void check_strings(Bytes page, std::size_t count, Input& input) {
  const auto width = input.one_of<std::size_t>({2, 4});
  if (count * width > page.size()) return;
  Numbers bounds(count + 1);
  const Flags nulls(count);
  Buffer text(page.size() - count * width + kSlack);
  if (!passes([&] { split(page, width, bounds, nulls, text); })) return;
  text = copy_of(Bytes(text).first(static_cast<std::size_t>(bounds.back())));
  const auto string = [&](std::size_t i) {
    return std::string(text.begin() + bounds[i], text.begin() + bounds[i + 1]);
  };
  std::string stored, reversed;
  Numbers picks{-1};
  for (std::size_t i = 0; i < count; ++i) {
    const std::string value = nulls[i] ? "@NU#LL$!" + string(i) : string(i);
    for (std::size_t k = width; k-- > 0;) stored += static_cast<char>(value.size() >> 8 * k);
    stored += value;
    reversed += string(count - 1 - i);
    picks.push_back(static_cast<std::int32_t>(count - 1 - i));
  }
  CHECK(stored == text_of(page));

  Numbers out_bounds(picks.size() + 1);
  Buffer out(text.size() + kSlack), decimals(count * kDecimalBytes);
  CHECK(measure(bounds, picks, out_bounds) == std::ssize(text));
  gather(text, bounds, picks, out);
  CHECK(text_of(out).starts_with(reversed));
  const auto precision = static_cast<unsigned>(input.byte() % (kMostDigits + 1));
  const auto scale = static_cast<unsigned>(input.byte());
  if (passes([&] { tagged_decimals(text, bounds, precision, scale, nulls, decimals); })) {
    check_precision(decimals, precision);
  }
}

// With bounds and picks that `split` would never give.
void check_any_bounds(Bytes page, std::size_t count, Input& input) {
  const Numbers bounds = indexes_in(page, count + 1);
  if (bounds.empty()) return;
  const Numbers picks = indexes_in(page.subspan(4 * bounds.size()), 16);
  Numbers out_bounds(picks.size() + 1);
  Buffer out(input.byte()), decimals((bounds.size() - 1) * kDecimalBytes);
  std::int64_t total = -1;
  passes<std::out_of_range>([&] { total = measure(bounds, picks, out_bounds); });
  if (passes<std::out_of_range>([&] { gather(page, bounds, picks, out); })) {
    CHECK(total >= 0 && total <= std::ssize(out));
  }
  const Flags nulls(bounds.size() - 1);
  passes([&] { tagged_decimals(page, bounds, kMostDigits, 0, nulls, decimals); });
}

void check_numbers(Bytes page, std::size_t, Input& input) {
  const std::size_t width = input.byte() % kDecimalBytes + 1, count = page.size() / width;
  const auto precision = static_cast<unsigned>(input.byte() % (kMostDigits + 1));
  const Buffer whole = copy_of(page.first(count * width));
  Buffer out(count * kDecimalBytes);
  if (passes([&] { fixed_decimals(whole, width, precision, Flags(count), out); })) {
    check_precision(out, precision);
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t k = 0; k < kDecimalBytes; ++k) {
        const int wanted = k < width ? whole[(i + 1) * width - 1 - k] : 255 * (whole[i * width] >> 7);
        CHECK(out[i * kDecimalBytes + k] == wanted);
      }
    }
  }
  Numbers wide(page.size() / 3);
  widen_triples(copy_of(page.first(3 * wide.size())), wide);
  for (std::size_t i = 0; i < wide.size(); ++i) {
    const std::uint8_t* const at = &page[3 * i];
    CHECK(wide[i] == static_cast<std::int8_t>(at[0]) * 65536 + at[1] * 256 + at[2]);
  }
  CHECK(is_ascii(page) == std::all_of(page.begin(), page.end(), [](int c) { return c < 128; }));
}

void check_dictionary(Bytes page, std::size_t count, Input&) {
  const Numbers table = indexes_in(page, count);
  Numbers picks((page.size() - 4 * table.size()) / 3);
  const Buffer keys = copy_of(page.last(3 * picks.size()));
  if (!passes([&] { look_up(keys, table, picks); })) return;
  for (std::size_t i = 0; i < picks.size(); ++i) {
    CHECK(picks[i] >= -1 && picks[i] + 2 == table.at(big_endian<3>(&keys[3 * i])));
  }
}

void check_runs(Bytes page, std::size_t count, Input&) {
  Numbers values(page.size() / kRunBytes), out(count, -1), wanted;
  for (std::size_t i = 0; i < values.size() && wanted.size() <= count; ++i) {
    values[i] = static_cast<std::int32_t>(i);
    wanted.insert(wanted.end(), big_endian<2>(&page[i * kRunBytes + 2]), values[i]);
  }
  const Buffer runs = copy_of(page.first(kRunBytes * values.size()));
  CHECK(passes([&] { expand_runs(runs, values, out); }) ? out == wanted : wanted.size() != count);
}

void check_places(Bytes page, std::size_t count, Input&) {
  Numbers places(count);
  if (!passes([&] { row_places(page, places); })) return;
  std::sort(places.begin(), places.end());
  for (std::size_t i = 0; i < count; ++i) CHECK(places[i] == static_cast<std::int32_t>(i));
}

}  // namespace

void fuzz(Input& input) {
  const auto check = input.one_of(
      {check_strings, check_any_bounds, check_numbers, check_dictionary, check_runs, check_places});
  check(input.content, input.byte(), input);
}
