#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <limits>

#include "common/column.h"
#include "numbers.h"
#include "text.h"

namespace nb = nanobind;
namespace carbon = headrace::carbon;
using headrace::Column;
using headrace::span_of;
using nb::literals::operator""_a;

namespace {

using Bytes = Column<const std::uint8_t>;
using Indexes = Column<const std::int32_t>;

void require(bool holds) {
  if (!holds) throw nb::index_error("the sizes of the arguments do not agree");
}

const char* said(carbon::Fault fault) { return fault ? fault : ""; }

const char* split(const Bytes& page, std::size_t length_bytes, const Column<std::int32_t>& bounds,
                  const Column<bool>& nulls, const Column<std::uint8_t>& out) {
  require(length_bytes == 2 || length_bytes == 4);
  require(page.size() <= std::numeric_limits<std::int32_t>::max());
  const std::size_t lengths = nulls.size() * length_bytes;
  require(bounds.size() == nulls.size() + 1 && lengths <= page.size());
  require(out.size() >= page.size() - lengths + carbon::kSlack);
  nb::gil_scoped_release unlocked;
  return said(
      carbon::split(span_of(page), length_bytes, bounds.data(), span_of(nulls), out.data()));
}

bool is_ascii(const Bytes& text) {
  nb::gil_scoped_release unlocked;
  return carbon::is_ascii(span_of(text));
}

void number_entries(const Bytes& bitmap, const Column<const bool>& nulls,
                    const Column<std::int32_t>& table) {
  require(table.size() >= 8 * bitmap.size());
  nb::gil_scoped_release unlocked;
  require(carbon::number_entries(span_of(bitmap), span_of(nulls), table.data()));
}

const char* look_up(const Bytes& keys, const Indexes& table, const Column<std::int32_t>& picks) {
  require(keys.size() == 3 * picks.size());
  nb::gil_scoped_release unlocked;
  return said(carbon::look_up(span_of(keys), span_of(table), picks.data()));
}

std::int64_t measure(const Indexes& bounds, const Indexes& picks,
                     const Column<std::int32_t>& out_bounds) {
  require(out_bounds.size() == picks.size() + 1);
  nb::gil_scoped_release unlocked;
  const std::int64_t total = carbon::measure(span_of(bounds), span_of(picks), out_bounds.data());
  require(total >= 0);
  return total;
}

void gather(const Bytes& text, const Indexes& bounds, const Indexes& picks,
            const Column<std::uint8_t>& out) {
  nb::gil_scoped_release unlocked;
  require(carbon::gather(span_of(text), span_of(bounds), span_of(picks), span_of(out)));
}

void widen_triples(const Bytes& page, const Column<std::int32_t>& out) {
  require(page.size() == 3 * out.size());
  nb::gil_scoped_release unlocked;
  carbon::widen_triples(span_of(page), out.data());
}

const char* fixed_decimals(const Bytes& page, std::size_t width, unsigned precision,
                           const Column<const bool>& nulls, const Column<std::uint8_t>& out) {
  require(width >= 1 && width <= carbon::kDecimalBytes && precision <= carbon::kMostDigits);
  require(page.size() == nulls.size() * width);
  require(out.size() == nulls.size() * carbon::kDecimalBytes);
  nb::gil_scoped_release unlocked;
  return said(carbon::fixed_decimals(page.data(), width, precision, span_of(nulls), out.data()));
}

const char* tagged_decimals(const Bytes& text, const Indexes& bounds, unsigned precision,
                            unsigned scale, const Column<const bool>& nulls,
                            const Column<std::uint8_t>& out) {
  require(precision <= carbon::kMostDigits && bounds.size() == nulls.size() + 1);
  require(out.size() == nulls.size() * carbon::kDecimalBytes);
  nb::gil_scoped_release unlocked;
  return said(carbon::tagged_decimals(span_of(text), bounds.data(), precision, scale,
                                      span_of(nulls), out.data()));
}

const char* expand_runs(const Bytes& runs, const Indexes& values, const Column<std::int32_t>& out) {
  require(runs.size() == carbon::kRunBytes * values.size());
  nb::gil_scoped_release unlocked;
  return said(carbon::expand_runs(runs.data(), span_of(values), span_of(out)));
}

const char* row_places(const Bytes& block, const Column<std::int32_t>& places) {
  nb::gil_scoped_release unlocked;
  return said(carbon::row_places(span_of(block), span_of(places)));
}

}  // namespace

NB_MODULE(carbon, m) {
  m.attr("SLACK") = carbon::kSlack;
  m.def("split", split, "page"_a.noconvert(), "length_bytes"_a, "bounds"_a.noconvert(),
        "nulls"_a.noconvert(), "out"_a.noconvert());
  m.def("is_ascii", is_ascii, "text"_a.noconvert());
  m.def("number_entries", number_entries, "bitmap"_a.noconvert(), "nulls"_a.noconvert(),
        "table"_a.noconvert());
  m.def("look_up", look_up, "keys"_a.noconvert(), "table"_a.noconvert(), "picks"_a.noconvert());
  m.def("measure", measure, "bounds"_a.noconvert(), "picks"_a.noconvert(),
        "out_bounds"_a.noconvert());
  m.def("gather", gather, "text"_a.noconvert(), "bounds"_a.noconvert(), "picks"_a.noconvert(),
        "out"_a.noconvert());
  m.def("widen_triples", widen_triples, "page"_a.noconvert(), "out"_a.noconvert());
  m.def("fixed_decimals", fixed_decimals, "page"_a.noconvert(), "width"_a, "precision"_a,
        "nulls"_a.noconvert(), "out"_a.noconvert());
  m.def("tagged_decimals", tagged_decimals, "text"_a.noconvert(), "bounds"_a.noconvert(),
        "precision"_a, "scale"_a, "nulls"_a.noconvert(), "out"_a.noconvert());
  m.def("expand_runs", expand_runs, "runs"_a.noconvert(), "values"_a.noconvert(),
        "out"_a.noconvert());
  m.def("row_places", row_places, "block"_a.noconvert(), "places"_a.noconvert());
}
