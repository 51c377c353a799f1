// The parts of a CarbonData page, in buffers of the least size that the bindings accept.
#include <cstring>
#include <memory>
#include <string>

#include "carbon/numbers.h"
#include "carbon/text.h"
#include "input.h"

namespace {

using namespace headrace::carbon;
using Indexes = std::vector<std::int32_t>;
__extension__ using Wide = __int128;

struct Flags : std::span<bool> {
  explicit Flags(std::size_t count) : std::span<bool>(new bool[count](), count), held(data()) {}
  std::unique_ptr<bool[]> held;
};

Indexes indexes_in(Bytes bytes, std::size_t most) {
  Indexes indexes(std::min(bytes.size() / 4, most));
  for (std::size_t i = 0; i < indexes.size(); ++i) std::memcpy(&indexes[i], &bytes[4 * i], 4);
  return indexes;
}

void check_digits(const Buffer& decimals, unsigned precision) {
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
  Indexes bounds(count + 1);
  const Flags nulls(count);
  Buffer text(page.size() - count * width + kSlack);
  if (split(page, width, bounds.data(), nulls, text.data())) return;
  text = copy_of(Bytes(text).first(static_cast<std::size_t>(bounds.back())));
  const auto string = [&](std::size_t i) {
    return std::string(text.begin() + bounds[i], text.begin() + bounds[i + 1]);
  };
  std::string stored, reversed;
  Indexes picks{-1};
  for (std::size_t i = 0; i < count; ++i) {
    const std::string value = nulls[i] ? "@NU#LL$!" + string(i) : string(i);
    for (std::size_t k = width; k-- > 0;) stored += static_cast<char>(value.size() >> 8 * k);
    stored += value;
    reversed += string(count - 1 - i);
    picks.push_back(static_cast<std::int32_t>(count - 1 - i));
  }
  CHECK(stored == text_of(page));

  Indexes out_bounds(picks.size() + 1);
  Buffer out(text.size() + kSlack), decimals(count * kDecimalBytes);
  CHECK(measure(bounds, picks, out_bounds.data()) == std::ssize(text));
  CHECK(gather(text, bounds, picks, out) && text_of(out).starts_with(reversed));
  const auto precision = static_cast<unsigned>(input.byte() % (kMostDigits + 1));
  const auto scale = static_cast<unsigned>(input.byte());
  if (!tagged_decimals(text, bounds.data(), precision, scale, nulls, decimals.data())) {
    check_digits(decimals, precision);
  }
}

// With bounds and picks that `split` would never give.
void check_any_bounds(Bytes page, std::size_t count, Input& input) {
  const Indexes bounds = indexes_in(page, count + 1);
  if (bounds.empty()) return;
  const Indexes picks = indexes_in(page.subspan(4 * bounds.size()), 16);
  Indexes out_bounds(picks.size() + 1);
  Buffer out(input.byte()), decimals((bounds.size() - 1) * kDecimalBytes);
  const std::int64_t total = measure(bounds, picks, out_bounds.data());
  CHECK(!gather(page, bounds, picks, out) || (total >= 0 && total <= std::ssize(out)));
  tagged_decimals(page, bounds.data(), kMostDigits, 0, Flags(bounds.size() - 1), decimals.data());
}

void check_numbers(Bytes page, std::size_t, Input& input) {
  const std::size_t width = input.byte() % kDecimalBytes + 1, count = page.size() / width;
  const auto precision = static_cast<unsigned>(input.byte() % (kMostDigits + 1));
  const Buffer whole = copy_of(page.first(count * width));
  Buffer out(count * kDecimalBytes);
  if (!fixed_decimals(whole.data(), width, precision, Flags(count), out.data())) {
    check_digits(out, precision);
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t k = 0; k < kDecimalBytes; ++k) {
        const int wanted = k < width ? whole[(i + 1) * width - 1 - k] : 255 * (whole[i * width] >> 7);
        CHECK(out[i * kDecimalBytes + k] == wanted);
      }
    }
  }
  Indexes wide(page.size() / 3);
  widen_triples(copy_of(page.first(3 * wide.size())), wide.data());
  for (std::size_t i = 0; i < wide.size(); ++i) {
    const std::uint8_t* const at = &page[3 * i];
    CHECK(wide[i] == static_cast<std::int8_t>(at[0]) * 65536 + at[1] * 256 + at[2]);
  }
  CHECK(is_ascii(page) == std::all_of(page.begin(), page.end(), [](int c) { return c < 128; }));
}

void check_dictionary(Bytes page, std::size_t count, Input& input) {
  const Buffer bitmap = copy_of(page.first(std::min(input.byte(), page.size())));
  const Flags nulls(count);
  if (count != 0) nulls[input.byte() % count] = true;
  Indexes table(8 * bitmap.size()), picks((page.size() - bitmap.size()) / 3);
  if (!number_entries(bitmap, nulls, table.data())) return;
  if (look_up(copy_of(page.last(3 * picks.size())), table, picks.data())) return;
  for (const std::int32_t pick : picks) {
    const auto entry = static_cast<std::size_t>(pick);
    CHECK(pick == -1 || (entry < count && !nulls[entry]));
  }
}

void check_runs(Bytes page, std::size_t count, Input&) {
  Indexes values(page.size() / kRunBytes), out(count, -1), wanted;
  for (std::size_t i = 0; i < values.size() && wanted.size() <= count; ++i) {
    values[i] = static_cast<std::int32_t>(i);
    wanted.insert(wanted.end(), big_endian<2>(&page[i * kRunBytes + 2]), values[i]);
  }
  const Fault fault = expand_runs(copy_of(page.first(kRunBytes * values.size())).data(), values, out);
  CHECK(fault ? wanted.size() != count : out == wanted);
}

void check_places(Bytes page, std::size_t count, Input&) {
  Indexes places(count);
  if (row_places(page, places)) return;
  std::sort(places.begin(), places.end());
  for (std::size_t i = 0; i < count; ++i) CHECK(places[i] == static_cast<std::int32_t>(i));
}

}  // namespace

void fuzz(Input& input) {
  const auto check = input.one_of(
      {check_strings, check_any_bounds, check_numbers, check_dictionary, check_runs, check_places});
  check(input.content, input.byte(), input);
}
