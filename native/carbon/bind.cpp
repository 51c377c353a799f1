#include <nanobind/nanobind.h>

#include "common/column.h"
#include "numbers.h"
#include "text.h"

namespace nb = nanobind;
namespace carbon = headrace::carbon;

namespace {

// Python gives a number as it is, and an array for a span.
template <class T>
struct Argument {
  using Given = T;
  static T from(Given number) { return number; }
};

template <class T>
struct Argument<std::span<T>> {
  using Given = const headrace::Column<T>&;
  static std::span<T> from(Given array) { return headrace::span_of(array); }
};

// Nothing is converted, since a kernel would write its output to the copy.
template <class Result, class... Types, class... Names>
void define(nb::module_& m, const char* name, Result (*kernel)(Types...), Names... arguments) {
  const auto call = [kernel](typename Argument<Types>::Given... given) {
    nb::gil_scoped_release unlocked;
    return kernel(Argument<Types>::from(given)...);
  };
  m.def(name, call, nb::arg(arguments).noconvert()...);
}

}  // namespace

NB_MODULE(carbon, m) {
  m.attr("SLACK") = carbon::kSlack;
  nb::exception<carbon::PageError>(m, "PageError");
  define(m, "split", carbon::split, "page", "length_bytes", "bounds", "nulls", "out");
  define(m, "is_ascii", carbon::is_ascii, "text");
  define(m, "look_up", carbon::look_up, "keys", "table", "picks");
  define(m, "measure", carbon::measure, "bounds", "picks", "out_bounds");
  define(m, "gather", carbon::gather, "text", "bounds", "picks", "out");
  define(m, "widen_triples", carbon::widen_triples, "page", "out");
  define(m, "fixed_decimals", carbon::fixed_decimals, "page", "width", "precision", "nulls", "out");
  define(m, "tagged_decimals", carbon::tagged_decimals, "text", "bounds", "precision", "scale",
         "nulls", "out");
  define(m, "expand_runs", carbon::expand_runs, "runs", "values", "out");
  define(m, "row_places", carbon::row_places, "block", "places");
}
