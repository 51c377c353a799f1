#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "rng.h"
#include "common/column.h"

namespace nb = nanobind;
using headrace::Column;
using headrace::span_of;
namespace rng = headrace::rng;
using nb::literals::operator""_a;

namespace {

using Ids = Column<std::int64_t>;
using Key = std::uint64_t;

}  // namespace

NB_MODULE(rng, m) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  m.def(
      "draw",
      [](Key key, std::uint64_t first, const Column<std::uint64_t>& out) {
        rng::draw(key, first, span_of(out));
      },
      "key"_a, "first"_a, "out"_a.noconvert(), unlocked);
  m.def(
      "exchange",
      [](Key key, std::uint64_t first, const Ids& held, const Ids& incoming) {
        rng::exchange(key, first, span_of(held), span_of(incoming));
      },
      "key"_a, "first"_a, "held"_a.noconvert(), "incoming"_a.noconvert(), unlocked);
  m.def(
      "held_after",
      [](Key key, std::uint64_t consumed, const Ids& held) {
        rng::held_after(key, consumed, span_of(held));
      },
      "key"_a, "consumed"_a, "held"_a.noconvert(), unlocked);
  m.def(
      "scramble", [](Key key, const Ids& ids) { rng::scramble(key, span_of(ids)); }, "key"_a,
      "ids"_a.noconvert(), unlocked);
  m.def(
      "permute",
      [](Key key, std::uint64_t size, const Ids& ids) { rng::permute(key, size, span_of(ids)); },
      "key"_a, "size"_a, "ids"_a.noconvert(), unlocked);
}
