// The least that reading lines in random order can cost: one pread for each, and nothing else.
#include <stdint.h>
#include <unistd.h>

int read_lines(int file, const int64_t* starts, const int64_t* lengths, int64_t count, char* out) {
  for (int64_t i = 0; i < count; ++i) {
    if (pread(file, out, (size_t)lengths[i], starts[i]) != lengths[i]) return -1;
    out += lengths[i];
  }
  return 0;
}
