"""Learning how many elements TensorFlow has taken from a pass, whatever was read ahead.

A call into Python for each element would cost thirty times as much as the element. So an op adds
to a number in NumPy's memory, which is read when the pass is closed.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
import tensorflow as tf

from headrace.bridges.tensorflow._errors import BridgedDataset
from headrace.bridges.tensorflow._ops import local_cpu
from headrace.bridges.tensorflow._passes import Callback, generated, watched
from headrace.bridges.tensorflow._stages import mapped, plain


class Passes(Protocol):
    def settler(self) -> Callable[[int], None]:
        """Called after a pass's first element. What it gives gets the count at the pass's end."""


_sources: WeakValueDictionary[int, Passes] = WeakValueDictionary()


@Callback
def _open(key: Any) -> Any:
    passes = _sources.get(int(key))
    settle = passes.settler() if passes else None
    return watched(0, lambda count: settle and count and settle(count))


@plain
def counted(dataset: Any, passes: Passes) -> Any:
    """The same elements. An error counts as one, since `zip` keeps its inputs in step."""
    _sources[key := secrets.randbits(63)] = passes

    def add_one(count: Any) -> Any:
        return tf.raw_ops.InplaceAdd(x=count, i=np.zeros(1, np.int32), v=np.ones(1, np.int64))

    with tf.device(local_cpu()):
        steps = generated(np.int64(key), _open, add_one)
        elements = mapped(tf.data.Dataset.zip(dataset, steps), lambda element, _: element)
        # A `batch` straight after a map would be fused with it, and read ahead on threads.
        return BridgedDataset(tf.data.Dataset.zip(elements))
