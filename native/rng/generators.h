// For the bindings only: the `numpy.random.Generator` that `random_map` gives with each row.
#pragma once

#include <nanobind/nanobind.h>

namespace headrace::rng {

namespace nb = nanobind;

// A function of a row's number and the row, which calls `fn` on the row and on the generator that
// `make(key, number)` gives. That must be `Generator(PCG64([key, number]))`.
//
// Making one takes as long as fifty calls of a small function. So each thread keeps its last, and
// seeds that again if nothing else refers to it or to any part of it.
nb::object with_generator(nb::handle fn, nb::int_ key, nb::handle make);

}  // namespace headrace::rng
