// For the bindings only: the kernels themselves include no Python header.
#pragma once

#include <nanobind/ndarray.h>

#include <span>

namespace headrace {

template <class T>
using Column = nanobind::ndarray<T, nanobind::ndim<1>, nanobind::c_contig, nanobind::device::cpu>;

template <class T>
std::span<T> span_of(const Column<T>& column) {
  return {column.data(), column.size()};
}

}  // namespace headrace
