"""Gathering elements by a key: `group_by_window` and `bucket_by_sequence_length`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from headrace._core import nests, specs, values
from headrace._core.blocks import Failure, Item, Rows
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.specs import Spec
from headrace._ops.calls import ROWS_AT_ONCE, call
from headrace._ops.memory import Stored
from headrace._ops.padding import Padding, dtypes_seen, is_fixed, plain, plain_shapes, rounded_up
from headrace._ops.shard import partitioned
from headrace._ops.waiting import UNKNOWN_REREADS, Input, Place, Trail, Trails, changed_input
from headrace._plan import checks
from headrace._plan.cursor import dropping, unrepeatable
from headrace._plan.fields import arg
from headrace._plan.handle import wrap
from headrace._plan.indices import Share
from headrace._plan.infer import inferred
from headrace._plan.node import Node, Stage, abstract, operator
from headrace._plan.protocol import After, Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.stored.packed import unpacked
from headrace._plan.traits import Resume, Traits


@dataclass(slots=True)
class _Grouper:
    """The groups of one pass. Each is given once it is full, and the rest by ascending key."""

    node: Grouping
    key: Callable[[Any], Any]
    capacity: Callable[[Any], int]
    make: Callable[[Any, list[Any]], Any]
    smallest: int = 1
    """No group is full with fewer rows."""
    learned: Callable[[], Any] = lambda: None
    """What later groups need to know of the rows so far, as plain values."""
    _groups: dict[Any, tuple[int, list[Any], Trail]] = field(default_factory=dict)
    """For each key, the size of a full group, the rows so far, and their places in the input."""
    _trails: Trails = field(init=False)
    _given: int = 0

    def chunks(self, run: Run, at: Position) -> Chunks:
        self._trails = Trails(self.node.source, run.position_bytes)
        refusal = unrepeatable(self.node)

        def after(following: Place) -> After:
            self._given += 1
            return refusal or self._trails.after(self._given, following, self.learned())

        with Input(self.node.source, run) as source:
            if at:
                self._restore(source, at)
            else:
                source.start(0, None)
            while pulled := source.pull(self._rows_needed()):
                item, first, positions = pulled
                if isinstance(item, Failure):
                    yield item, after((first + 1, positions, 1))
                    continue
                for n, row in enumerate(values.all_detached(item.owned().elements())):
                    if (made := self._add(row, (first + n, positions, n))) is not None:
                        yield made, after((first + n + 1, positions, n + 1))
            end = source.following()
        for key in () if self.node.drops() else nests.keys_in_order(self._groups):
            yield self._emptied(key), after(end)

    def _restore(self, source: Input, at: Position) -> None:
        self._given = at[-1]
        for row, place, waited in source.again(at):
            made = self._add(values.detached(row), place, opens=waited)
            if isinstance(made, Failure):
                if waited:
                    raise changed_input() from made.release()
            elif made is not None:
                raise changed_input()

    def _rows_needed(self) -> int:
        """How many rows must come before any group can be full."""
        if self.smallest == 1:
            return 1
        return min([self.smallest, *(size - len(rows) for size, rows, _ in self._groups.values())])

    def _add(self, row: Any, place: Place, opens: bool = True) -> Item | None:
        try:
            key = self.key(row)
            if key not in self._groups:
                if not opens:
                    return None
                self._groups[key] = (self.capacity(key), [], self._trails.open())
        except Exception as error:
            return Failure(self.node.annotate_error(error))
        capacity, rows, trail = self._groups[key]
        rows.append(row)
        trail.places.append(place)
        return self._emptied(key) if len(rows) == capacity else None

    def _emptied(self, key: Any) -> Item:
        _, rows, trail = self._groups.pop(key)
        self._trails.close(trail, self._given + 1)
        try:
            return Rows([self.make(key, rows)])
        except SpecError as error:
            return Failure(self.node.annotate_error(error))


@abstract
class Grouping(Stage):
    """Resumes by reading again the rows that waited. See `waiting.py`."""

    def grouper(self, learned: Any) -> _Grouper:
        raise NotImplementedError

    def drops(self) -> bool:
        return False

    def traits(self) -> Traits:
        return Traits(Resume.REPLAY, rereads=UNKNOWN_REREADS, saves_values=True)

    def partition(self, share: Share) -> Node | None:
        return None if self.drops() else partitioned(self, share._replace(alignment=1))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if isinstance(at, list):
            *_, learned, _ = at
            return self.grouper(learned and unpacked(learned)).chunks(run, at)
        chunks = self.grouper(None).chunks(run, None)
        return dropping(chunks, at, demand) if at else chunks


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

    def grouper(self, learned: Any) -> _Grouper:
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
    max_tokens: int | None = arg(checks.optional(checks.positive), None)
    """Rows that would take a full batch past this are refused. `within_tokens` picks the sizes."""
    pad_to_multiple_of: int | None = arg(checks.optional(checks.positive), None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.bucket_batch_sizes) != len(self.bucket_boundaries) + 1:
            raise ArgumentError("bucket_batch_sizes needs one more size than bucket_boundaries has")
        if any(low >= high for low, high in pairwise(self.bucket_boundaries)):
            raise ArgumentError(f"bucket_boundaries must ascend, unlike {self.bucket_boundaries}")
        if self.no_padding and self.pad_to_multiple_of:
            raise ArgumentError("no_padding pads nothing, so leave out pad_to_multiple_of")
        if self.max_tokens and is_fixed(self.padded_shapes):
            raise ArgumentError(
                "max_tokens cannot bound batches whose padded_shapes fixes every size. "
                "Give None there for the length"
            )
        self.spec(guess=False)

    def drops(self) -> bool:
        return self.drop_remainder

    def spec(self, guess: bool) -> Spec:
        if self.no_padding:
            return specs.batched(self.source.spec(guess), None)
        padding = Padding(self.padded_shapes, self.padding_values, self.pad_to_multiple_of)
        return padding.spec(self.source, None, guess)

    def traits(self) -> Traits:
        return super().traits()._replace(batches=True)

    def grouper(self, learned: Any) -> _Grouper:
        dtypes, steady = learned or ({}, None)
        seen = dtypes_seen(self.source)
        seen.update({path: empty.dtype for path, empty in dtypes.items()} | seen)
        shapes, axes, sizes = self.padded_shapes, None, self.bucket_batch_sizes
        if self.pad_to_bucket_boundary and not self.no_padding and shapes is None:
            declared = self.source.spec(guess=False)
            if all(getattr(leaf, "shape", None) is not None for leaf in nests.leaves(declared)):
                shapes = nests.map_leaves(lambda leaf: list(leaf.shape), declared)
            else:
                axes = _OpenAxes(*steady or (None, None))
        key, make = partial(self._bucket, axes), partial(self._batch, shapes, axes)
        smallest = min(*sizes, ROWS_AT_ONCE)
        return _Grouper(self, key, sizes.__getitem__, make, smallest, partial(_learned, seen, axes))

    def _bucket(self, axes: _OpenAxes | None, element: Any) -> int:
        length = _integer("element_length_func", call(self.element_length_func, element))
        bucket = bisect_right(self.bucket_boundaries, length)
        if self.pad_to_bucket_boundary and bucket == len(self.bucket_boundaries):
            raise SpecError(
                f"an element has the length {length}, but with pad_to_bucket_boundary all must be "
                f"shorter than the last of bucket_boundaries {list(self.bucket_boundaries)}"
            )
        rows = self.bucket_batch_sizes[bucket]
        if self.max_tokens and rows * self._padded(length) > self.max_tokens:
            raise SpecError(
                f"an element has the length {length}, and a batch of {rows} such would have "
                f"{rows * self._padded(length)} tokens, but max_tokens is {self.max_tokens}. "
                "Cut or filter the long elements first"
            )
        if axes:
            axes.note(element, length)
        return bucket

    def _padded(self, length: int) -> int:
        return rounded_up(length, self.pad_to_multiple_of)

    def _batch(self, shapes: Any, axes: _OpenAxes | None, bucket: int, rows: list[Any]) -> Any:
        if self.no_padding:
            return values.stack(rows)
        longest = self.bucket_boundaries[bucket] - 1 if self.pad_to_bucket_boundary else None
        shapes = axes.shapes() if axes else shapes
        padding = Padding(shapes, self.padding_values, self.pad_to_multiple_of, longest)
        return padding.batch(rows, self)


def _learned(dtypes: dict[str, Any], axes: _OpenAxes | None) -> Any:
    """An empty array stands for each dtype, which a batch of empty lists would lack."""
    return {path: np.empty(0, dtype) for path, dtype in dtypes.items()}, axes and axes.learned()


def within_tokens(node: Buckets, rows_multiple: int) -> Buckets:
    """With the largest batch sizes that `max_tokens` allows, up to those that it has.

    The last bucket has no longest row, so it is divided at each doubling of the length."""
    assert node.max_tokens
    tokens, step = node.max_tokens, node.pad_to_multiple_of or 1
    boundaries, most = list(node.bucket_boundaries), list(node.bucket_batch_sizes)
    longest = tokens // rows_multiple // step * step
    fixed = node.pad_to_bucket_boundary and not node.no_padding
    needed = rounded_up(max([2, *boundaries]) - 1 if fixed else 1, step)
    if needed > longest:
        raise ArgumentError(
            f"max_tokens must be {needed * rows_multiple} or more, for {rows_multiple} rows that "
            f"are padded to {needed}, not {tokens}"
        )
    if min(most) < rows_multiple:
        raise ArgumentError(
            f"bucket_batch_sizes must be batch_size_multiple={rows_multiple} or more, "
            f"unlike {min(most)}"
        )
    while not node.pad_to_bucket_boundary and (edge := 2 * max([2, *boundaries]) - 2) < longest:
        boundaries.append(edge + 1)
        most.append(most[-1])
    lengths = [min(rounded_up(max(edge - 1, 1), step), longest) for edge in boundaries]
    sizes = [min(tokens // n, size) for n, size in zip([*lengths, longest], most, strict=True)]
    return replace(
        node,
        bucket_boundaries=tuple(boundaries),
        bucket_batch_sizes=tuple(size - size % rows_multiple for size in sizes),
    )


class _OpenAxes:
    """Tells which axes to pad where no spec does: those that have varied so far in this pass,
    and those that have always been as long as the element."""

    def __init__(self, steady: Any, length: int | None) -> None:
        self._steady = steady
        self._length = length
        """That of every element so far, or None once they have differed."""

    def learned(self) -> tuple[Any, int | None]:
        return self._steady, self._length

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
