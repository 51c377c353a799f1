// A local file in one version, which each read is checked against.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <string>

namespace headrace {

inline std::int64_t modified_ns_of(const struct stat& status) noexcept {
#if defined(__APPLE__)
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  return modified.tv_sec * 1'000'000'000 + modified.tv_nsec;
}

struct File {
  std::string path;
  // Where it starts, in the space that several files share.
  std::int64_t base;
  std::int64_t size;
  std::int64_t modified_ns;
  std::uint64_t inode;

  bool matches(const struct stat& now) const noexcept {
    return now.st_size == size && now.st_ino == inode && modified_ns_of(now) == modified_ns;
  }
};

struct Descriptor {
  explicit Descriptor(const char* path) : descriptor(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (descriptor >= 0) close(descriptor);
  }

  // Negative if the file could not be opened.
  const int descriptor;
};

struct OpenFile : Descriptor {
  explicit OpenFile(const File& version) : Descriptor(version.path.c_str()), file(version) {}

  // To be asked after the reads, so that a write during them is seen too.
  bool unchanged() const noexcept {
    struct stat now {};
    return fstat(descriptor, &now) == 0 && file.matches(now);
  }

  const File& file;
};

}  // namespace headrace
