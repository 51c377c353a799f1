#include <nanobind/nanobind.h>

#include "common/column.h"
#include "sequences.h"

namespace nb = nanobind;
namespace sequences = headrace::sequences;
using nb::literals::operator""_a;

NB_MODULE(sequences, m) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  m.def("apportion", sequences::apportion, "weights"_a, "owed"_a.noconvert(), "picks"_a.noconvert(),
        unlocked);
  m.def("fit", sequences::fit, "lengths"_a, "length"_a, "best"_a, "places"_a.noconvert(), unlocked);
  m.def("number", sequences::number, "places"_a, "lengths"_a, "length"_a, "segments"_a.noconvert(),
        "positions"_a.noconvert(), unlocked);
}
