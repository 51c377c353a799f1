#include "offsets/maps.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace headrace::offsets {
namespace {

// Linux allows a process 65,530 by default, and the allocator and other libraries need some.
constexpr int kMostMaps = 1 << 14;
std::atomic<int> maps = 0;

void unmap(const std::uint8_t* data, std::int64_t size) noexcept {
  munmap(const_cast<std::uint8_t*>(data), static_cast<std::size_t>(size));
}

}  // namespace

MappedFile::~MappedFile() {
  if (const std::uint8_t* const known = data_.load()) {
    unmap(known, file.size);
    --maps;
  }
}

const std::uint8_t* MappedFile::map() const noexcept {
  if (maps >= kMostMaps) return nullptr;
  const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return nullptr;
  const auto size = static_cast<std::size_t>(file.size);
  struct stat now {};
  void* const made = fstat(descriptor, &now) == 0 && file.matches(now)
                         ? mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0)
                         : MAP_FAILED;
  close(descriptor);
  if (made == MAP_FAILED) return nullptr;
  // Otherwise each row that is not in memory would bring a hundred pages around it.
  madvise(made, size, MADV_RANDOM);
  const auto* const ours = static_cast<const std::uint8_t*>(made);
  const std::uint8_t* theirs = nullptr;
  if (data_.compare_exchange_strong(theirs, ours)) {
    ++maps;
    return ours;
  }
  unmap(ours, file.size);
  return theirs;
}

}  // namespace headrace::offsets
