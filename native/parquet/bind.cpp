#include <nanobind/nanobind.h>

#include "joining.h"
#include "thrift/compact.h"

namespace nb = nanobind;
namespace parquet = headrace::parquet;
using headrace::Bytes;
using headrace::thrift::Fault;
using nb::literals::operator""_a;

namespace {

Bytes span_of(const nb::bytes& bytes) {
  return {static_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

// Keeps the GIL, since it takes less time than getting that back would.
nb::object outline(const nb::bytes& tail) try {
  const parquet::Footer footer = parquet::footer_of(span_of(tail));
  return nb::make_tuple(bytes_of(footer.layout), bytes_of(footer.pairs), footer.chunks.size(),
                        footer.rows);
} catch (const Fault&) {
  return nb::none();
}

nb::object joined(const nb::tuple& contents, std::int64_t most_bytes) try {
  std::vector<Bytes> files;
  for (const nb::handle each : contents) files.push_back(span_of(nb::cast<nb::bytes>(each)));
  std::string file;
  {
    const nb::gil_scoped_release unlocked;
    file = parquet::joined(files, most_bytes);
  }
  return bytes_of(file);
} catch (const Fault&) {
  return nb::none();
}

nb::bytes without_rows(const nb::bytes& fields) {
  return bytes_of(parquet::without_rows({fields.c_str(), fields.size()}));
}

}  // namespace

NB_MODULE(parquet, m) {
  m.def("outline", outline, "tail"_a);
  m.def("joined", joined, "contents"_a, "most_bytes"_a);
  m.def("without_rows", without_rows, "fields"_a);
}
