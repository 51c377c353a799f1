// The orders that `mix` and `pack` give their elements.
#pragma once

#include <cstdint>
#include <span>

namespace headrace::sequences {

using Counts = std::span<const int64_t>;

// Picks sources by Tijdeman's rule, under which none is ever a whole element from its share.
// `owed` has what each source is behind, in units of which an element has the sum of the weights.
// That sum is below 2**56.
void apportion(Counts weights, std::span<int64_t> owed, std::span<int64_t> picks);

// Packs documents of 1 to `length` tokens into rows, the longest first, and gives the count of rows.
// `places` gets each one's offset in all the rows. The rows are in the order of their longest
// documents, and the documents of a row keep theirs.
int64_t fit(Counts lengths, int64_t length, bool best, std::span<int64_t> places);

// Writes the ids of documents whose places ascend within each row. One that passes the end of a row
// is a new segment in the next. The rest is 0.
void number(Counts places, Counts lengths, int64_t length, std::span<int32_t> segments,
            std::span<int32_t> positions);

}  // namespace headrace::sequences
