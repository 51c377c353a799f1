// Opens and reads files into one buffer, and does nothing with them.
#include <fcntl.h>
#include <unistd.h>

long read_all(const char** paths, long count) {
  char buffer[1 << 17];
  long bytes = 0;
  for (long i = 0; i < count; ++i) {
    const int file = open(paths[i], O_RDONLY);
    bytes += read(file, buffer, sizeof buffer);
    close(file);
  }
  return bytes;
}
