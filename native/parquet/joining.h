// Many Parquet files of one row group as one file, which pyarrow then reads in one call.
// This decodes no value. Anything unusual throws `thrift::Fault`, and is left to pyarrow.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/bytes.h"

namespace headrace::parquet {

struct Chunk {
  std::int64_t type = -1, codec = -1, values = -1, decoded = -1, stored = -1, start = -1;
  Bytes encodings, path;
};

struct Footer {
  // As encoded fields: the version, schema, writer and sort orders, and then the key-value pairs.
  std::string layout, pairs;
  std::int64_t rows = -1;
  std::vector<Chunk> chunks;
};

// `tail` is any end of the file that holds the whole footer.
Footer footer_of(Bytes tail);

// All have the layout of the first, whose pairs the result takes. It throws if the values might
// take more than `most_bytes` in memory.
//
// The result claims one row more than it has. A damaged list column may have more rows than its
// file says. A reader that stopped at the right count would take them for those of the next file.
std::string joined(std::span<const Bytes> files, std::int64_t most_bytes);

// A file whose footer has these encoded fields.
std::string without_rows(std::string_view fields);

}  // namespace headrace::parquet
