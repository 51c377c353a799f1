// What `joined` makes of a file has the same columns, and can be joined again.
#include "input.h"
#include "parquet/joining.h"
#include "thrift/compact.h"

using headrace::Bytes;
namespace parquet = headrace::parquet;

void fuzz(Input& input) {
  const Bytes file = input.content;
  constexpr std::int64_t kMostBytes = 1 << 24;
  std::string once;
  try {
    if (parquet::footer_of(file).rows > kMostBytes) return;
    once = parquet::joined(std::array{file}, kMostBytes);
  } catch (const headrace::thrift::Fault&) {
    return;
  }
  const Buffer own(once.begin(), once.end());
  const parquet::Footer before = parquet::footer_of(file), after = parquet::footer_of(own);
  CHECK(after.rows == before.rows + 1 && after.layout == before.layout);
  CHECK(parquet::joined(std::array{Bytes(own)}, kMostBytes).size() >= once.size());
}
