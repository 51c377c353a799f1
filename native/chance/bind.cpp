#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "chance.h"
#include "common/column.h"

namespace nb = nanobind;
using headrace::Column;
using headrace::span_of;
namespace chance = headrace::chance;
using nb::literals::operator""_a;

namespace {

using Ids = Column<std::int64_t>;
using Key = std::uint64_t;

}  // namespace

NB_MODULE(chance, m) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  m.def(
      "draw",
      [](Key key, std::uint64_t first, const Column<std::uint64_t>& out) {
        chance::draw(key, first, span_of(out));
      },
      "key"_a, "first"_a, "out"_a.noconvert(), unlocked);
  m.def(
      "exchange",
      [](Key key, std::uint64_t first, const Ids& held, const Ids& incoming) {
        chance::exchange(key, first, span_of(held), span_of(incoming));
      },
      "key"_a, "first"_a, "held"_a.noconvert(), "incoming"_a.noconvert(), unlocked);
  m.def(
      "held_after",
      [](Key key, std::uint64_t consumed, const Ids& held) {
        chance::held_after(key, consumed, span_of(held));
      },
      "key"_a, "consumed"_a, "held"_a.noconvert(), unlocked);
  m.def(
      "scramble", [](Key key, const Ids& ids) { chance::scramble(key, span_of(ids)); }, "key"_a,
      "ids"_a.noconvert(), unlocked);
  m.def(
      "permute",
      [](Key key, std::uint64_t size, const Ids& ids) { chance::permute(key, size, span_of(ids)); },
      "key"_a, "size"_a, "ids"_a.noconvert(), unlocked);
}
