// Counter-based randomness: each draw is a function of a key and an index, so none is stored.
// Saved iterator states depend on these very numbers. They must never change.
#pragma once

#include <cstdint>
#include <span>

namespace headrace::rng {

using Ids = std::span<std::int64_t>;

// The 64-bit draws at `first`, `first + 1`, ...
void draw(std::uint64_t key, std::uint64_t first, std::span<std::uint64_t> out) noexcept;

// Passes `incoming`, which are the inputs from number `first` on, through a shuffle buffer.
// Each either leaves at once or trades places with one of `held`, all with equal chance.
void exchange(std::uint64_t key, std::uint64_t first, Ids held, Ids incoming) noexcept;

// Which input each slot of `held` has once `consumed` inputs have come, at least `held.size()`.
// The first inputs fill the slots in order.
void held_after(std::uint64_t key, std::uint64_t consumed, Ids held) noexcept;

// Puts `ids` in a uniformly random order.
void scramble(std::uint64_t key, Ids ids) noexcept;

// Replaces each of `ids`, which lie below `size`, by its image under a permutation of that range.
void permute(std::uint64_t key, std::uint64_t size, Ids ids) noexcept;

}  // namespace headrace::rng
