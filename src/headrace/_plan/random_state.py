"""A random stage's seed, and its count of epochs."""

from __future__ import annotations

import hashlib
import os
import random
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._kernel import rng as kernel
from headrace._plan import checks

Places = tuple[tuple[int, int], ...]
"""The count and index of each rank, shard or partition that some rows have been through."""


class _Nesting(threading.local):
    call: object = None


nesting = _Nesting()
"""`call` identifies the call that this thread is in of a function such as `flat_map`'s."""

_counting = threading.RLock()


def _forget_holder() -> None:
    global _counting
    _counting = threading.RLock()


# Not a hook before and one after: a fork that waits for this import would run only the second.
os.register_at_fork(after_in_child=_forget_holder)


def counting() -> threading.RLock:
    """To be held while epochs are counted."""
    return _counting


@dataclass(eq=False)
class Pass:
    takes: frozenset[int] = frozenset()
    """The counts of its `take` stages. It counts as complete only for a later pass with the
    same."""
    out_of_step: bool = False
    """Whether it may have another epoch than the passes over the other shares."""
    broken_off: bool = False
    bridge: Callable[[], bool] | None = None
    """Tells whether a bridge that counts the passes, perhaps in other processes, broke one off."""

    def is_whole(self) -> bool:
        return not (self.broken_off or (self.bridge and self.bridge()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Pass, (self.takes, self.out_of_step, not self.is_whole())


Epoch = dict[Places, Pass]
"""The passes that have had one epoch, by the part that each reads. A process may read several."""


@dataclass(eq=False)
class RandomState:
    """The one part of a plan that changes: iterators count on it, and loading a state sets it."""

    seed: int
    drawn: bool
    """Whether the user gave no seed."""
    varies: bool
    """Whether each epoch and each repeat has new draws."""
    epoch: int = field(default=0, metadata={"tuning": True})
    """The epoch of the next iterator."""

    latest: Epoch | None = field(default=None, init=False)
    per_element = False
    """Whether a function made it for one element's dataset, rather than finding it ready."""
    seeds_others = False
    """Whether the datasets that its stage's function makes have turned out to be random."""

    def __post_init__(self) -> None:
        self.per_element = nesting.call is not None

    @staticmethod
    def of(seed: int | None, varies: bool = True) -> RandomState:
        if seed is None:
            # Six bytes, so that any JSON reader holds it exactly.
            return RandomState(_drawn() % 2**48, True, varies)
        return RandomState(checks.whole("seed", seed), False, varies)

    def __str__(self) -> str:
        return f"seed={None if self.drawn else self.seed}" + ", fixed" * (not self.varies)


def _drawn() -> int:
    """As in tf.data, it follows from the global seed of TensorFlow or Keras, if one is set."""
    if nesting.call is None:
        context = sys.modules.get("tensorflow.python.eager.context")
        if getattr(context, "_context", None) and context and context.global_seed() is not None:
            return key_of(context.global_seed(), context.internal_operation_seed())
        keras = sys.modules.get("keras.src.utils.rng_utils")
        if getattr(keras, "get_random_seed", lambda: None)() is not None:
            return random.getrandbits(64)  # `set_random_seed` seeds this module too.
    return int.from_bytes(os.urandom(8))


Seeds = Mapping[RandomState, tuple[int, int]]
"""The seed and epoch of each random stage."""
Salts = Mapping[RandomState, tuple[int | str, ...]]
"""What sets a stage's draws apart from those of others with its seed."""


def hashed(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def key_of(*parts: int | str) -> int:
    return hashed(" ".join(map(str, parts)).encode())


def random_bits(key: int, first: int, count: int) -> Array:
    bits = np.empty(count, np.uint64)
    kernel.draw(key, first, bits)
    return bits


def uniform(key: int, first: int, count: int) -> Array:
    """Floats in [0, 1)."""
    return (random_bits(key, first, count) >> np.uint64(11)) * 2.0**-53
