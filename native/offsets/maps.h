// One version of a local file, mapped into memory. It holds no descriptor.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "offsets/gather.h"

namespace headrace::offsets {

class MappedFile {
 public:
  explicit MappedFile(File version) : file(std::move(version)) {}
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  // The whole file, which is mapped on the first call. It is null if that fails, or if the process
  // has many maps already. No lock is taken, so a fork may come at any time.
  const std::uint8_t* data() const noexcept {
    const std::uint8_t* const known = data_.load(std::memory_order_acquire);
    return known ? known : map();
  }

  const File file;

 private:
  const std::uint8_t* map() const noexcept;

  mutable std::atomic<const std::uint8_t*> data_ = nullptr;
};

}  // namespace headrace::offsets
