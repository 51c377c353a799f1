"""Gathering elements by a key: `group_by_window` and `bucket_by_sequence_length`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.blocks import Failure, Item, Rows
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.specs import Spec
from headrace._ops.bases import Replaying
from headrace._ops.calls import ROWS_AT_ONCE, call
from headrace._ops.memory import Stored
from headrace._ops.padding import Padding, plain, plain_shapes
from headrace._ops.shard import partitioned
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg
from headrace._plan.handle import wrap
from headrace._plan.indices import Share
from headrace._plan.infer import inferred
from headrace._plan.node import Node, abstract, operator
from headrace._plan.protocol import Demand
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits


@dataclass(slots=True)
class _Grouper:
    """The groups of one pass. Each is given once it is full, and the rest by ascending key."""

    node: Node
    key: Callable[[Any], Any]
    capacity: Callable[[Any], int]
    make: Callable[[Any, list[Any]], Any]
    smallest: int = 1
    """No group is full with fewer rows."""
    _groups: dict[Any, tuple[int, list[Any]]] = field(default_factory=dict)
    """For each key, the size of a full group and the rows so far."""

    def rows_needed(self) -> int:
        """How many rows must come before any group can be full."""
        if self.smallest == 1:
            return 1
        return min([self.smallest, *(size - len(rows) for size, rows in self._groups.values())])

    def add(self, row: Any) -> Item | None:
        try:
            key = self.key(row)
            if key not in self._groups:
                self._groups[key] = (self.capacity(key), [])
        except Exception as error:
            return Failure(self.node.annotate_error(error))
        capacity, rows = self._groups[key]
        rows.append(row)
        return self._emptied(key) if len(rows) == capacity else None

    def leftovers(self) -> Iterator[Item]:
        return map(self._emptied, nests.keys_in_order(self._groups))

    def _emptied(self, key: Any) -> Item:
        try:
            return Rows([self.make(key, self._groups.pop(key)[1])])
        except SpecError as error:
            return Failure(self.node.annotate_error(error))


@abstract
class Grouping(Replaying):
    def grouper(self) -> _Grouper:
        raise NotImplementedError

    def drops(self) -> bool:
        return False

    def partition(self, share: Share) -> Node | None:
        return None if self.drops() else partitioned(self, share._replace(alignment=1))

    def items(self, run: Run, demand: Demand) -> Generator[Item, None, None]:
        groups = self.grouper()
        with Cursor(self.source, run) as source:
            while chunk := source.pull(groups.rows_needed(), limit=ROWS_AT_ONCE):
                item = chunk[0]
                if isinstance(item, Failure):
                    yield item
                    continue
                for row in values.all_detached(item.owned().elements()):
                    if (made := groups.add(row)) is not None:
                        yield made
        if not self.drops():
            yield from groups.leftovers()


def _integer(name: str, value: Any) -> int:
    if isinstance(value, bool | np.bool_):
        return int(value)
    return checks.whole(f"the result of {name}", value)


@operator("group_by_window")
class Groups(Grouping):
    """Gives `(key, dataset)`, for a `flat_map` of the user's `reduce_func`."""

    key_func: Callable[..., Any] = arg(checks.function)
    window_size: int | None = arg(checks.optional(checks.positive), None)
    window_size_func: Callable[..., Any] | None = arg(checks.optional(checks.function), None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.window_size is None) == (self.window_size_func is None):
            raise ArgumentError("give exactly one of window_size and window_size_func")

    def spec(self, guess: bool) -> Spec:
        if not guess:
            return specs.UNSEEN
        key = inferred(self, self.source, self._key)
        return key, specs.DatasetSpec(self.source.spec(guess))

    def grouper(self) -> _Grouper:
        return _Grouper(self, self._key, self._capacity, self._window)

    def _key(self, element: Any) -> Any:
        key = call(self.key_func, element)
        return key if isinstance(key, bytes | str) else np.int64(_integer("key_func", key))

    def _capacity(self, key: Any) -> int:
        size = self.window_size if self.window_size_func is None else self.window_size_func(key)
        return checks.positive("the result of window_size_func", size)

    def _window(self, key: Any, rows: list[Any]) -> Any:
        return key, wrap(Stored(Rows(rows, shared=True), origin=self.origin))


@operator("bucket_by_sequence_length")
class Buckets(Grouping):
    element_length_func: Callable[..., Any] = arg(checks.function)
    bucket_boundaries: tuple[int, ...] = arg(checks.each(checks.whole))
    bucket_batch_sizes: tuple[int, ...] = arg(checks.each(checks.positive))
    padded_shapes: Any = arg(plain_shapes, None)
    padding_values: Any = arg(plain, None)
    pad_to_bucket_boundary: bool = arg(checks.flag, False)
    no_padding: bool = arg(checks.flag, False)
    drop_remainder: bool = arg(checks.flag, False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.bucket_batch_sizes) != len(self.bucket_boundaries) + 1:
            raise ArgumentError("bucket_batch_sizes needs one more size than bucket_boundaries has")
        if any(low >= high for low, high in pairwise(self.bucket_boundaries)):
            raise ArgumentError(f"bucket_boundaries must ascend, unlike {self.bucket_boundaries}")
        self.spec(guess=False)

    def drops(self) -> bool:
        return self.drop_remainder

    def spec(self, guess: bool) -> Spec:
        if self.no_padding:
            return specs.batched(self.source.spec(guess), None)
        return Padding(self.padded_shapes, self.padding_values).spec(self.source, None, guess)

    def traits(self) -> Traits:
        return Traits(Resume.REPLAY, batches=True)

    def grouper(self) -> _Grouper:
        shapes, axes, sizes = self.padded_shapes, None, self.bucket_batch_sizes
        if self.pad_to_bucket_boundary and not self.no_padding and shapes is None:
            declared = self.source.spec(guess=False)
            if all(getattr(leaf, "shape", None) is not None for leaf in nests.leaves(declared)):
                shapes = nests.map_leaves(lambda leaf: list(leaf.shape), declared)
            else:
                axes = _OpenAxes()
        key, make = partial(self._bucket, axes), partial(self._batch, shapes, axes)
        return _Grouper(self, key, sizes.__getitem__, make, min(*sizes, ROWS_AT_ONCE))

    def _bucket(self, axes: _OpenAxes | None, element: Any) -> int:
        length = _integer("element_length_func", call(self.element_length_func, element))
        bucket = bisect_right(self.bucket_boundaries, length)
        if self.pad_to_bucket_boundary and bucket == len(self.bucket_boundaries):
            raise SpecError(
                f"an element has the length {length}, but with pad_to_bucket_boundary all must be "
                f"shorter than the last of bucket_boundaries {list(self.bucket_boundaries)}"
            )
        if axes:
            axes.note(element, length)
        return bucket

    def _batch(self, shapes: Any, axes: _OpenAxes | None, bucket: int, rows: list[Any]) -> Any:
        if self.no_padding:
            return values.stack(rows)
        longest = self.bucket_boundaries[bucket] - 1 if self.pad_to_bucket_boundary else None
        padding = Padding(axes.shapes() if axes else shapes, self.padding_values, longest)
        return padding.batch(rows, self.source)


class _OpenAxes:
    """Tells which axes to pad where no spec does: those that have varied so far in this pass,
    and those that have always been as long as the element."""

    def __init__(self) -> None:
        self._steady: Any = None
        self._length: int | None = None
        """That of every element so far, or None once they have differed."""

    def note(self, element: Any, length: int) -> None:
        shapes = nests.map_leaves(lambda leaf: list(getattr(leaf, "shape", ())), element)
        if self._steady is None:
            self._steady, self._length = shapes, length
        self._steady = nests.combine(_shared_sizes, [self._steady, shapes])
        if length != self._length:
            self._length = None

    def shapes(self) -> Any:
        return nests.map_leaves(
            lambda shape: [None if size == self._length else size for size in shape], self._steady
        )


def _shared_sizes(shapes: Sequence[Any], path: str) -> list[int | None]:
    one, other = shapes
    if len(one) != len(other):
        raise SpecError(f"{nests.field_name(path)} has the ranks {len(one)} and {len(other)}")
    return [a if a == b else None for a, b in zip(one, other, strict=True)]
