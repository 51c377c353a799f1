// Reads the scans of a JPEG, and checks that each has just the blocks of its image. JPEG has no
// checksum, but most damage makes the data too short or too long. See ITU-T T.81, annexes F and G.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "image/huffman.h"

namespace headrace::image {

using Block = std::int16_t[64];

class ScanReader {
 public:
  // Each of these takes the content of a segment.
  void frame(std::uint8_t marker, Bytes segment);
  void tables(Bytes segment) noexcept;
  void restart_interval(Bytes segment) noexcept;
  // `data` ends at the next marker other than a restart. False for a scan that is not Huffman-coded
  // with the file's own tables, or whose header a decoder will refuse.
  bool start(Bytes segment, Bytes data);

  // Whether a sequential scan has been started, with this many units (MCUs) of this many blocks.
  bool is_sequential(std::size_t units, std::size_t blocks) const noexcept;
  // Reads the next unit. A sequential scan's coefficients go to `blocks`, which are zeros, unless
  // that is null. False if the data is damaged.
  bool next(Block* const* blocks) noexcept;
  // Reads the units that are left, and the end of the data.
  bool finish() noexcept;

 private:
  struct Component {
    std::uint8_t id;
    std::size_t across, down;
    unsigned dc = 0;
    // For each block of a progressive image, the coefficients that earlier scans have set.
    std::vector<std::uint64_t> nonzero{};
  };
  struct Member {
    Component* component;
    const HuffmanTable *dc, *ac;
  };

  void begin_interval() noexcept;
  bool end_interval() const noexcept;
  template <bool kStores>
  bool next_sequential(Block* const* blocks) noexcept;
  bool next_progressive() noexcept;

  bool progressive_ = false;
  std::size_t height_ = 0, width_ = 0, most_across_ = 1, most_down_ = 1, interval_ = 0;
  std::vector<Component> components_;
  // The four DC tables come first.
  std::array<HuffmanTable, 8> tables_;

  std::vector<Member> unit_;
  std::size_t units_ = 0, done_ = 0;
  // The coefficients of a progressive scan, and how many more blocks have no new one.
  unsigned first_ = 0, last_ = 0, empty_blocks_ = 0;
  bool refines_ = false;

  // What follows the restart interval that is being read, and that without its stuffing.
  Bytes rest_;
  std::vector<std::uint8_t> plain_;
  const std::uint8_t* end_ = nullptr;
  Bits bits_;
};

}  // namespace headrace::image
