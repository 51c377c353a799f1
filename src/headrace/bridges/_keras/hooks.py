"""What `to_keras` gives, and the two functions of Keras that are wrapped so that it is accepted.

No public input type will do. Keras tells none of them which epoch `fit` is in. A `PyDataset` cannot
end at an unknown length, and a generator has one epoch. For a `tf.data.Dataset`, a `DataLoader` or
an adapter of unknown length, Keras cuts every epoch to the length of the first. Wrapping `fit`
itself comes too late, since `model.fit(ds.to_keras())` looks it up before this module is imported.

So `EpochIterator.__init__` is taught one more type, and `CallbackList.on_train_begin` adds the
callback that tells it the epoch. Other inputs pass through both unchanged. Should Keras stop
calling the first, it refuses a `KerasDataset` as unknown. Without the second, `Epochs` raises.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any

from keras.callbacks import CallbackList
from keras.src.trainers.epoch_iterator import EpochIterator

from headrace._core.errors import ArgumentError
from headrace._dataset import Dataset
from headrace.bridges._fit import map_with_paths
from headrace.bridges._keras.adapter import Adapter, require_batch
from headrace.bridges._keras.callback import FollowFit
from headrace.bridges._keras.epochs import Epochs


class KerasDataset:
    """What `to_keras` gives."""

    def __init__(self, dataset: Any) -> None:
        map_with_paths(require_batch, dataset._node.spec(guess=False))
        self._dataset: Dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self._dataset)

    def __repr__(self) -> str:
        return f"<for Keras: {self._dataset!r}>"


_latest: ContextVar[weakref.ref[Epochs] | None] = ContextVar("latest", default=None)
"""Those of this thread's newest `EpochIterator`. `fit` makes it just before it begins."""
_keras_init = EpochIterator.__init__
_keras_on_train_begin = CallbackList.on_train_begin


@wraps(_keras_init)
def _init(self: Any, x: Any, *others: Any, **options: Any) -> None:
    _latest.set(None)
    if not isinstance(x, KerasDataset):
        _keras_init(self, x, *others, **options)
        return
    for name in ("y", "sample_weight"):
        if options.get(name) is not None:
            raise ArgumentError(
                f"{name}= has no use with to_keras(), whose batches are x, (x, y) or "
                "(x, y, sample_weight)"
            )
    _keras_init(self, Adapter(x._dataset, options.get("class_weight")), *others, **options)
    # Only `fit` passes class_weight, and it always does.
    epochs = Epochs(self, in_fit="class_weight" in options)
    self._enumerate_iterator = epochs
    # Keras 3.12 gives this warning at the end of any epoch of unknown length.
    self._interrupted_warning = lambda: None
    _latest.set(weakref.ref(epochs))


@wraps(_keras_on_train_begin)
def _on_train_begin(self: Any, *args: Any, **options: Any) -> None:
    epochs = latest() if (latest := _latest.get()) else None
    _latest.set(None)
    # A user's own CallbackList may have served an earlier fit.
    self.callbacks = [each for each in self.callbacks if not isinstance(each, FollowFit)]
    _keras_on_train_begin(self, *args, **options)
    if epochs:
        self.callbacks.insert(0, FollowFit(epochs, self.model, self.callbacks))


EpochIterator.__init__ = _init
CallbackList.on_train_begin = _on_train_begin
