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

struct OpenFile {
  explicit OpenFile(const File& version)
      : file(version), descriptor(open(version.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }

  // To be asked after the reads, so that a write during them is seen too.
  bool unchanged() const noexcept {
    struct stat now {};
    return fstat(descriptor, &now) == 0 && file.matches(now);
  }

  const File& file;
  // Negative if it could not be opened.
  const int descriptor;
};

}  // namespace headrace
