// Rows of one size, whose offsets in local files follow from their numbers.
#pragma once

#include <atomic>
#include <memory>

#include "offsets/maps.h"

namespace headrace::offsets {

// The rows of one file. A row is stored in one or more parts of one size, and the parts with one
// number lie `stride` bytes apart for `chunk_rows` rows.
struct Segment {
  std::shared_ptr<const MappedFile> source;
  // The number of its first row, and how many it has.
  std::int64_t first, rows;
  std::int64_t stride, chunk_rows;
  // Where each part of each chunk starts.
  std::vector<std::int64_t> starts;
};

class Rows {
 public:
  // With `widen`, the values are uint16 and are given as int32.
  Rows(std::int64_t parts, std::int64_t part_bytes, bool widen);

  // Segments must ascend. Throws std::out_of_range if a row would leave the file.
  void add(Segment segment);

  // Fills `out` with the first part of each row, then the second of each, and so on. A `Trouble`
  // has the number of a segment. `use_maps` is for scattered rows, and needs `install_guard`.
  // Throws std::out_of_range if a row is in no segment, or `out` has another size.
  std::optional<Trouble> gather(Offsets numbers, std::span<std::uint8_t> out, bool use_maps) const;

 private:
  std::size_t segment_of(std::int64_t number) const;
  std::int64_t offset(const Segment& segment, std::int64_t number, std::int64_t part) const;
  bool copy_mapped(Offsets numbers, std::uint8_t* out) const;
  std::optional<Trouble> read(Offsets numbers, std::span<std::uint8_t> out) const;

  const std::int64_t parts_, part_bytes_;
  const bool widen_;
  // These have an entry for each segment.
  std::vector<Segment> segments_;
  std::vector<std::int64_t> firsts_;
  std::vector<File> files_;
  // Whether the last gather had to wait for the disk.
  mutable std::atomic<bool> cold_ = false;
};

}  // namespace headrace::offsets
