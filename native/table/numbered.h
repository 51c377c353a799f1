// Whether a first line such as 0,1,2 is a row, or the names that pandas gives to unnamed columns.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "table/syntax.h"

namespace headrace::table {

// The lines that begin within this many bytes below the first decide.
inline constexpr std::size_t kNumberedBytes = std::size_t{1} << 20;

// Whether the numbers among `cells` are 0, 1, 2 and so on, as pandas would write them.
bool counts_from_zero(const Syntax& syntax, const Cells& cells);

// `text` starts with the line. Nothing if it may be either.
std::optional<bool> is_numbered_header(const Syntax& syntax, std::string_view text);

}  // namespace headrace::table
