#include <nanobind/nanobind.h>

#include "common/column.h"
#include "generators.h"
#include "rng.h"

namespace nb = nanobind;
namespace rng = headrace::rng;
using nb::literals::operator""_a;

NB_MODULE(rng, m) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  m.def("draw", rng::draw, "key"_a, "first"_a, "out"_a.noconvert(), unlocked);
  m.def("exchange", rng::exchange, "key"_a, "first"_a, "held"_a.noconvert(),
        "incoming"_a.noconvert(), unlocked);
  m.def("held_after", rng::held_after, "key"_a, "consumed"_a, "held"_a.noconvert(), unlocked);
  m.def("scramble", rng::scramble, "key"_a, "ids"_a.noconvert(), unlocked);
  m.def("permute", rng::permute, "key"_a, "size"_a, "ids"_a.noconvert(), unlocked);
  m.def("with_generator", rng::with_generator, "fn"_a, "key"_a, "make"_a);
}
