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

// A function that takes spans is bound as it is. The caster holds the array until the call ends.
template <class T>
struct nanobind::detail::type_caster<std::span<T>> {
  make_caster<headrace::Column<T>> column;
  NB_TYPE_CASTER(std::span<T>, make_caster<headrace::Column<T>>::Name)

  bool from_python(handle source, auto flags, cleanup_list* cleanup) noexcept {
    if (!column.from_python(source, flags, cleanup)) return false;
    value = headrace::span_of(column.value);
    return true;
  }
};
