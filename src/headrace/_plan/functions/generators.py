"""The random generators that a function holds, of which each copy would repeat the others."""

from __future__ import annotations

import gc
import random
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from headrace._plan.functions.code import reached
from headrace._plan.functions.traced import is_tf_function
from headrace._plan.random_state import hashed, key_of

_MOST_OBJECTS = 200_000


def _held_by(functions: Iterable[Any]) -> Iterator[Any]:
    """At any depth, the nearest first."""
    pending = [value for fn in functions for value in reached(fn)[1]]
    seen = set()
    for value in islice(pending, _MOST_OBJECTS):
        if id(value) not in seen and not isinstance(value, type | ModuleType | FunctionType):
            seen.add(id(value))
            yield value
            bound = isinstance(value, BuiltinFunctionType)
            pending += [value.__self__] if bound else gc.get_referents(value)


def reseed(functions: Iterable[Any], salt: object) -> None:
    """For a process with its own copy of the functions. Each generator's new seed follows from its
    next draw and `salt`, so a seeded job stays repeatable."""
    for value in _held_by(functions):
        kind = type(value)
        if isinstance(value, random.Random):
            value.seed(key_of(str(salt), value.getrandbits(64)))
        elif is_tf_function(value):  # Python's generator differs between a loader's workers.
            sys.modules["tensorflow"].random.set_seed(
                key_of(str(salt), random.getrandbits(64)) >> 33
            )
        elif kind.__module__ == "torch._C" and kind.__name__ == "Generator":
            value.manual_seed(key_of(str(salt), hashed(value.get_state().numpy().tobytes())))
        elif str(kind.__module__).startswith("numpy.random"):
            bits = getattr(value, "bit_generator", getattr(value, "_bit_generator", value))
            if isinstance(bits, np.random.BitGenerator):
                bits.state = type(bits)(key_of(str(salt), int(bits.random_raw()))).state
