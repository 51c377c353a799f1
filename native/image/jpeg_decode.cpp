#include "image/jpeg.h"

#ifdef HEADRACE_LIBJPEG

#include <algorithm>
#include <csetjmp>
#include <cstdio>

// It needs <cstdio> before it.
#include <jpeglib.h>

namespace headrace::image {
namespace {

struct Decompressor {
  jpeg_decompress_struct state{};
  jpeg_error_mgr errors{};
  std::jmp_buf failed;
  ScanReader* scans = nullptr;
  // Of the units in a row: the next one, and those that are wanted.
  JDIMENSION column = 0, first_column = 0, end_column = 0;

  ~Decompressor() { jpeg_destroy_decompress(&state); }
};

[[noreturn]] void give_up(j_common_ptr state) {
  std::longjmp(static_cast<Decompressor*>(state->client_data)->failed, 1);
}

// The start of `jpeg_entropy_decoder` in jpegint.h, which not every system installs.
struct EntropyDecoder {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};
constexpr bool kKnowsEntropyDecoder = LIBJPEG_TURBO_VERSION_NUMBER < 4000000;

boolean decode_unit(j_decompress_ptr state, JBLOCKROW* blocks) {
  Decompressor& own = *static_cast<Decompressor*>(state->client_data);
  const bool wanted = own.column >= own.first_column && own.column < own.end_column;
  if (++own.column == state->MCUs_per_row) own.column = 0;
  if (!own.scans->next(wanted ? blocks : nullptr)) give_up(reinterpret_cast<j_common_ptr>(state));
  return TRUE;
}

// Most of the library's time goes into Huffman codes, which must all be read, even for a crop. Ours
// takes its place where there is one scan, since it is faster and finds more damage.
bool use_own_huffman(Decompressor& own, JDIMENSION left, JDIMENSION width) {
  jpeg_decompress_struct& state = own.state;
  const std::size_t units = std::size_t{state.MCUs_per_row} * state.MCU_rows_in_scan;
  if (!kKnowsEntropyDecoder || jpeg_has_multiple_scans(&state) ||
      !own.scans->is_sequential(units, static_cast<std::size_t>(state.blocks_in_MCU))) {
    return false;
  }
  const int across = state.comps_in_scan == 1 ? 1 : state.max_h_samp_factor;
  const auto unit_width = static_cast<JDIMENSION>(across * DCTSIZE);
  own.first_column = left / unit_width;
  own.end_column = (left + width + unit_width - 1) / unit_width;
  reinterpret_cast<EntropyDecoder*>(state.entropy)->decode_mcu = decode_unit;
  return true;
}

// The library jumps out of this, so it must hold nothing that has a destructor.
[[gnu::noinline]] void read_part(Decompressor& own, Bytes file, Box wanted,
                                 std::vector<std::uint8_t>& pixels, Source& source) {
  jpeg_decompress_struct& state = own.state;
  jpeg_create_decompress(&state);
  jpeg_mem_src(&state, file.data(), file.size());
  jpeg_read_header(&state, TRUE);
  const int channels = source.channels;
  state.out_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_EXT_RGBA;
  jpeg_start_decompress(&state);

  const auto at = [](int pixel) { return static_cast<JDIMENSION>(std::max(pixel, 0)); };
  const JDIMENSION top = at(wanted.top), bottom = at(wanted.top + wanted.height);
  const JDIMENSION right = at(wanted.left + wanted.width);
  if (bottom > state.output_height || right > state.output_width) {
    give_up(reinterpret_cast<j_common_ptr>(&state));
  }
  // The colours at the edge of a crop are interpolated from those beside it.
  constexpr int kMargin = 4;
  JDIMENSION left = at(wanted.left - kMargin);
  JDIMENSION width = std::min(right + kMargin, state.output_width) - left;
  jpeg_crop_scanline(&state, &left, &width);
  const bool own_huffman = use_own_huffman(own, left, width);
  const std::size_t stride = std::size_t{width} * static_cast<std::size_t>(channels);
  pixels.resize(std::max(pixels.size(), stride * (bottom - top + 1)));

  jpeg_skip_scanlines(&state, top);
  while (state.output_scanline < bottom) {
    JSAMPROW rows[16];
    const JDIMENSION count = std::min<JDIMENSION>(16, bottom - state.output_scanline);
    for (JDIMENSION i = 0; i < count; ++i) {
      rows[i] = pixels.data() + (state.output_scanline - top + i) * stride;
    }
    jpeg_read_scanlines(&state, rows, count);
  }
  // Damage within the crop often shows only at the end of the data.
  if (own_huffman) {
    if (!own.scans->finish()) give_up(reinterpret_cast<j_common_ptr>(&state));
  } else {
    if (bottom < state.output_height) {
      // Skipping to the very end would decode nothing, so the last row is read.
      jpeg_skip_scanlines(&state, state.output_height - bottom - 1);
      JSAMPROW spare = pixels.data() + (bottom - top) * stride;
      jpeg_read_scanlines(&state, &spare, 1);
    }
    jpeg_finish_decompress(&state);
  }
  source.data = pixels.data();
  source.held = {static_cast<int>(top), static_cast<int>(left), static_cast<int>(bottom - top),
                 static_cast<int>(width)};
}

bool completes(Decompressor& own, Bytes file, Box wanted, std::vector<std::uint8_t>& pixels,
               Source& source) {
  if (setjmp(own.failed) != 0) return false;
  read_part(own, file, wanted, pixels, source);
  return true;
}

}  // namespace

std::string jpeg_library() {
  constexpr int kNumber = LIBJPEG_TURBO_VERSION_NUMBER;
  return "libjpeg-turbo " + std::to_string(kNumber / 1000000) + "." +
         std::to_string(kNumber / 1000 % 1000) + "." + std::to_string(kNumber % 1000);
}

std::optional<Source> decode(Bytes file, ScanReader& scans, int channels, Box wanted,
                             std::vector<std::uint8_t>& pixels) {
  Decompressor own;
  own.scans = &scans;
  own.state.err = jpeg_std_error(&own.errors);
  own.state.client_data = &own;
  own.errors.error_exit = give_up;
  own.errors.emit_message = [](j_common_ptr state, int level) {
    if (level < 0) give_up(state);
  };
  Source source{nullptr, Sample::kUint8, channels, {}};
  if (!completes(own, file, wanted, pixels, source)) return std::nullopt;
  return source;
}

}  // namespace headrace::image

#else

namespace headrace::image {

std::string jpeg_library() { return ""; }

std::optional<Source> decode(Bytes, ScanReader&, int, Box, std::vector<std::uint8_t>&) {
  return std::nullopt;
}

}  // namespace headrace::image

#endif
