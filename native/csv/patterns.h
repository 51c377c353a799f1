// The patterns of cells, from which a column's type is inferred without converting any.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "csv/columns.h"

namespace headrace::csv {

using Patterns = std::unordered_set<std::string>;

// For each column, its distinct cells once every digit but a leading zero is 9. A marker is "".
//
// Those that can change no type may be left out: an integer of under 16 digits once there is a
// negative one, or one with no sign if it has none either; and those and all plain floats once
// there is a float whose point cannot be a thousands separator.
std::vector<Patterns> find_patterns(std::span<const Cells* const> parts,
                                    std::span<const std::size_t> columns, const Markers& markers,
                                    bool wide);

}  // namespace headrace::csv
