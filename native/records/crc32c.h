// CRC32C, the checksum with the Castagnoli polynomial.
#pragma once

#include "common/bytes.h"

namespace headrace::records {

using Checksum = std::uint32_t (*)(Bytes) noexcept;

std::uint32_t portable_crc32c(Bytes data) noexcept;

// The processor's instruction if it has one, and `portable_crc32c` otherwise.
Checksum fastest_crc32c() noexcept;

}  // namespace headrace::records
