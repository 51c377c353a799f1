#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <numeric>

#include "common/column.h"
#include "records/example.h"
#include "records/framing.h"
#include "records/wire.h"

namespace nb = nanobind;
using headrace::Bytes;
using namespace headrace::records;

namespace {

// Less work than this is over before another thread could take the GIL.
constexpr std::size_t kWorthUnlocking = 1 << 14;

template <class Work>
auto unlocked(std::size_t bytes, Work work) {
  std::optional<nb::gil_scoped_release> released;
  if (bytes >= kWorthUnlocking) released.emplace();
  return work();
}

Bytes bytes_of(nb::handle object) {
  if (!PyBytes_Check(object.ptr())) throw nb::type_error("bytes are needed");
  return {reinterpret_cast<const std::uint8_t*>(PyBytes_AS_STRING(object.ptr())),
          static_cast<std::size_t>(PyBytes_GET_SIZE(object.ptr()))};
}

Checksum checksum(bool portable) { return portable ? portable_crc32c : fastest_crc32c(); }

template <class T>
nb::object array_of(std::vector<T>&& values) {
  values.reserve(1);  // NumPy takes a null pointer as a request for memory.
  auto kept = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(kept.get(),
                          [](void* held) noexcept { delete static_cast<std::vector<T>*>(held); });
  std::vector<T>& owned = *kept.release();
  return nb::ndarray<nb::numpy, T, nb::ndim<1>>(owned.data(), {owned.size()}, owner).cast();
}

nb::tuple scan_records(Bytes data, std::uint64_t limit, bool portable) {
  Scan found = unlocked(data.size(), [&] { return scan(data, limit, checksum(portable)); });
  return nb::make_tuple(array_of(std::move(found.starts)), array_of(std::move(found.ends)),
                        found.damaged, found.bad_length);
}

nb::object frame_record(const nb::bytes& record, bool portable) {
  const Bytes data = bytes_of(record);
  const std::size_t size = data.size() + kFrameBytes;
  nb::object framed = nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  if (!framed.is_valid()) throw nb::python_error();
  auto* const out = reinterpret_cast<std::uint8_t*>(PyBytes_AS_STRING(framed.ptr()));
  unlocked(size, [&] { frame(data, {out, size}, checksum(portable)); });
  return framed;
}

template <class T>
void* room_in(nb::handle out, std::size_t rows, std::size_t count) {
  const auto array = nb::cast<nb::ndarray<T, nb::c_contig, nb::device::cpu>>(out, false);
  if (array.size() != rows * count) throw nb::value_error("out does not fit");
  return array.data();
}

Column column_for(const nb::tuple& asked, nb::handle out, std::size_t rows) {
  Column column;
  const Bytes key = bytes_of(asked[0]);
  column.key = {reinterpret_cast<const char*>(key.data()), key.size()};
  column.kind = static_cast<Kind>(nb::cast<std::uint32_t>(asked[1]));
  column.count = nb::cast<std::optional<std::size_t>>(asked[2]);
  column.has_default = nb::cast<bool>(asked[3]);
  if (!out.is_valid() || !column.count) return column;
  if (column.kind == kFloats) column.dense = room_in<float>(out, rows, *column.count);
  if (column.kind == kIntegers) column.dense = room_in<std::int64_t>(out, rows, *column.count);
  return column;
}

nb::object values_of(Column& column) {
  if (column.kind == kStrings) {
    nb::list strings;
    for (const Bytes text : column.strings) strings.append(nb::bytes(text.data(), text.size()));
    return strings;
  }
  return column.kind == kFloats ? array_of(std::move(column.floats))
                                : array_of(std::move(column.integers));
}

// `find` gives the records, and is called without the GIL.
template <class Find>
nb::object parse_found(std::size_t count, std::size_t bytes, Find find, const nb::tuple& features,
                       const std::optional<nb::list>& outs, bool portable) {
  if (outs && outs->size() != features.size()) throw nb::value_error("each feature needs an out");
  std::vector<Column> columns;
  columns.reserve(features.size());
  for (const nb::handle asked : features) {
    const nb::object out = outs ? nb::object((*outs)[columns.size()]) : nb::object();
    columns.push_back(column_for(nb::cast<nb::tuple>(asked), out, count));
  }

  nb::list parsed;
  const auto fault = unlocked(bytes, [&] {
    const std::vector<Bytes> records = find();
    return outs ? parse_examples(records, columns, portable)
                : parse_feature_lists(records, columns);
  });
  if (fault) {
    const auto& [problem, record, column, found, step] = *fault;
    return nb::make_tuple(parsed,
                          nb::make_tuple(static_cast<int>(problem), record, column, found, step));
  }
  for (Column& column : columns) {
    if (outs && column.count && column.kind != kStrings && column.absent.empty()) {
      parsed.append(nb::none());
    } else {
      auto& told = outs && column.count ? column.absent : column.lengths;
      const nb::object steps = outs ? nb::none() : array_of(std::move(column.steps));
      parsed.append(nb::make_tuple(values_of(column), array_of(std::move(told)), steps));
    }
  }
  return nb::make_tuple(parsed, nb::none());
}

// The lists must be the caller's own, since their items are used while the GIL is dropped.
nb::object parse(const nb::list& batch, const nb::tuple& features,
                 const std::optional<nb::list>& outs, bool portable) {
  std::vector<Bytes> records;
  records.reserve(batch.size());
  std::size_t bytes = 0;
  for (const nb::handle record : batch) {
    if (!PyBytes_Check(record.ptr())) return nb::none();
    bytes += records.emplace_back(bytes_of(record)).size();
  }
  const auto find = [&] { return std::move(records); };
  return parse_found(records.size(), bytes, find, features, outs, portable);
}

nb::object parse_spans(Bytes buffer, std::span<const std::int64_t> starts,
                       std::span<const std::int64_t> ends, const nb::tuple& features,
                       const nb::list& outs) {
  if (starts.size() != ends.size()) throw nb::value_error("starts and ends must have one length");
  const auto find = [&] {
    std::vector<Bytes> records(starts.size());
    for (std::size_t i = 0; i < starts.size(); ++i) {
      if (starts[i] < 0 || ends[i] < starts[i] || ends[i] > std::ssize(buffer)) {
        throw std::out_of_range("a span leaves its buffer");
      }
      records[i] = {buffer.data() + starts[i], buffer.data() + ends[i]};
    }
    return records;
  };
  return parse_found(starts.size(), buffer.size(), find, features, outs, false);
}

// Each value's row and place in it, from the rows' lengths.
nb::object places(std::span<const std::int64_t> lengths) {
  std::vector<std::int64_t> found;
  unlocked(8 * lengths.size(), [&] {
    found.reserve(2 * static_cast<std::size_t>(std::reduce(lengths.begin(), lengths.end())));
    for (std::int64_t row = 0; const std::int64_t length : lengths) {
      for (std::int64_t i = 0; i < length; ++i) {
        found.push_back(row);
        found.push_back(i);
      }
      ++row;
    }
  });
  return array_of(std::move(found));
}

nb::object fields_in(Bytes message) {
  try {
    nb::list listed;
    for (const auto& [number, value] : list_fields(message)) {
      const std::ptrdiff_t start = value.data() - message.data();
      listed.append(nb::make_tuple(number, start, start + std::ssize(value)));
    }
    return listed;
  } catch (const Malformed& malformed) {
    return nb::int_(malformed.at - message.data());
  }
}

nb::object unpack_varints(Bytes packed) {
  std::vector<std::int64_t> values;
  try {
    for (Message message(packed); message.more();) {
      values.push_back(static_cast<std::int64_t>(message.varint()));
    }
  } catch (const Malformed&) {
    return nb::none();
  }
  return array_of(std::move(values));
}

nb::object features_in(const nb::bytes& record) {
  try {
    nb::list listed;
    for (const auto& [key, kind] : list_features(bytes_of(record))) {
      listed.append(nb::make_tuple(nb::bytes(key.data(), key.size()), static_cast<int>(kind)));
    }
    return listed;
  } catch (const Malformed& malformed) {
    return nb::int_(malformed.at - bytes_of(record).data());
  }
}

nb::bytes pack_varints(std::span<const std::int64_t> values) {
  std::vector<std::uint8_t> packed(values.size() * kMostVarintBytes);
  std::uint8_t* end = packed.data();
  for (const std::int64_t value : values) end = put_varint(static_cast<std::uint64_t>(value), end);
  return nb::bytes(packed.data(), static_cast<std::size_t>(end - packed.data()));
}

}  // namespace

NB_MODULE(records, m) {
  // Idle daemon threads keep objects alive at exit, which is no leak.
  nb::set_leak_warnings(false);
  m.def("scan", &scan_records, nb::arg("data").noconvert(), nb::arg("limit"),
        nb::arg("portable") = false);
  m.def("frame", &frame_record, nb::arg("record"), nb::arg("portable") = false);
  m.def("parse", &parse, nb::arg("batch"), nb::arg("features"), nb::arg("outs").none(),
        nb::arg("portable") = false);
  m.def("parse_spans", &parse_spans, nb::arg("buffer").noconvert(), nb::arg("starts"),
        nb::arg("ends"), nb::arg("features"), nb::arg("outs"));
  m.def("features_in", &features_in, nb::arg("record"));
  m.def("places", &places, nb::arg("lengths").noconvert());
  m.def("fields_in", &fields_in, nb::arg("message").noconvert());
  m.def("unpack_varints", &unpack_varints, nb::arg("packed").noconvert());
  m.def("pack_varints", &pack_varints, nb::arg("values").noconvert());
}
