"""Drawing from several readers."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from headrace._core.errors import ArgumentError
from headrace._plan import checks
from headrace._plan.random_state import RandomState, key_of, uniform
from headrace.compat._reader.rewind import Bookmark, bookmark_of, progress_of

__all__ = ["WeightedSamplingReader"]

_DRAWS = 1024


class WeightedSamplingReader(Iterator[Any], AbstractContextManager["WeightedSamplingReader"]):
    """Picks a reader at random for each item, and ends when the picked one has none left."""

    def __init__(
        self, readers: Sequence[Any], probabilities: Iterable[float], seed: int | None = None
    ) -> None:
        self._readers = list(readers)
        weights = np.array(checks.each(checks.weight)("probabilities", probabilities))
        if len(self._readers) < 2:
            raise ArgumentError("a WeightedSamplingReader needs two readers or more")
        if len(weights) != len(self._readers) or not weights.any():
            raise ArgumentError("probabilities must have a weight for each reader, and not all 0")
        first = self._readers[0]
        for number, reader in enumerate(self._readers):
            for what, alike in (
                ("fields", set(reader.schema.fields) == set(first.schema.fields)),
                ("NGram", reader.ngram == first.ngram),
                ("batching", reader.batched_output == first.batched_output),
            ):
                if not alike:
                    raise ArgumentError(f"reader {number} differs from reader 0 in its {what}")
        self.schema, self.ngram = first.schema, first.ngram
        self.batched_output = first.batched_output
        self._in_order = [list(r.schema.fields) == list(self.schema.fields) for r in self._readers]
        sums = np.cumsum(weights)
        self._bounds, self._key = sums / sums[-1], key_of(RandomState.of(seed).seed, "readers")
        self._lock, self._drawn = threading.Lock(), 0
        self._picks: list[int] = []

    def _pick(self) -> int:
        with self._lock:
            at = self._drawn % _DRAWS
            if not (at and self._picks):
                draws = uniform(self._key, self._drawn - at, _DRAWS)
                self._picks = np.searchsorted(self._bounds, draws, "right").tolist()
            self._drawn += 1
            return self._picks[at]

    @property
    def _failures(self) -> int:
        return sum(getattr(reader, "_failures", 0) for reader in self._readers)

    def _progress(self) -> object:
        return self._drawn, [progress_of(reader) for reader in self._readers]

    def _bookmark(self) -> Bookmark | None:
        drawn, marks = self._drawn, list(filter(None, map(bookmark_of, self._readers)))

        def go_back(_: int) -> None:
            for mark in marks:
                mark(0)
            self._drawn, self._picks = drawn, []

        return go_back if len(marks) == len(self._readers) else None

    def __next__(self) -> Any:
        pick = self._pick()
        item = next(self._readers[pick])
        if self._in_order[pick] or self.ngram:
            return item
        # The adapters take fields by position, so all items need the same order.
        names = self._readers[pick].schema.fields
        return self.schema.make_namedtuple(**dict(zip(names, item, strict=True)))

    def next(self) -> Any:
        return next(self)

    @property
    def last_row_consumed(self) -> bool:
        return any(reader.last_row_consumed for reader in self._readers)

    def reset(self) -> None:
        """Starts the readers that have ended again. The others continue where they are."""
        for reader in [r for r in self._readers if r.last_row_consumed] or self._readers:
            reader.reset()

    def stop(self) -> None:
        for reader in self._readers:
            reader.stop()

    def join(self) -> None:
        for reader in self._readers:
            reader.join()

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self.join()
