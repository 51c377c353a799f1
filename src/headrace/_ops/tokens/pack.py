"""`pack`: rows of one length, from documents of many.

A position is `[[input, tokens], items, mark]`: start at that place of the input, leave out that
many tokens of the first document, and drop that many items. The counts hold only while the mark
does.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from headrace._core import specs
from headrace._core.arrays import Array
from headrace._core.blocks import Columns, Failure
from headrace._core.errors import ArgumentError, ArgumentTypeError, SpecError
from headrace._core.properties import cached_property
from headrace._core.ragged import splits_of
from headrace._core.spans import Lists
from headrace._core.specs import Spec, TensorSpec
from headrace._kernel import sequences as kernel
from headrace._ops.shard import Resizing
from headrace._ops.tokens.documents import ADDED, Documents, by_name, not_an_array
from headrace._plan import checks
from headrace._plan.cursor import Cursor, dropping, replaying, tagged
from headrace._plan.describe import crc_of, describe
from headrace._plan.fields import arg
from headrace._plan.node import INFINITE, UNKNOWN, operator
from headrace._plan.protocol import ALL, After, Chunks, Demand, LazyPosition, Position
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._plan.walks import walk

WINDOW_ROWS = 128
"""The tokens of this many rows are packed into bins together. Stored positions depend on it."""
_LONGEST = 1 << 26
_TOKENS_AHEAD = 1 << 17

Held: TypeAlias = list[dict[str, Lists]]


def _length(name: str, value: Any) -> int:
    if (length := checks.positive(name, value)) > _LONGEST:
        raise ArgumentError(f"{name} must be at most {_LONGEST:,}, not {length:,}")
    return length


def _padding(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _padding(f"{name}[{key!r}]", each) for key, each in value.items()}
    if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
        raise ArgumentTypeError(f"{name} must be a number or a dict of numbers, not {value!r}")
    return value.item() if isinstance(value, np.generic) else value


@operator("pack")
class Pack(Resizing):
    length: int = arg(_length, changeable=True)
    strategy: str = arg(checks.one_of("concat", "first_fit", "best_fit"), "concat")
    pad_value: Any = arg(_padding, 0)
    overlong: str = arg(checks.one_of("error", "split", "truncate", "drop"), "error")
    drop_remainder: bool = arg(checks.flag, False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.spec(guess=False)

    def spec(self, guess: bool) -> Spec:
        if specs.is_unseen(given := self.source.spec(guess)):
            return given
        dtypes = {}
        for key, leaf in by_name(given).items():
            if specs.is_unseen(leaf):
                return leaf
            row = isinstance(leaf, TensorSpec) and (leaf.shape is None or len(leaf.shape) == 1)
            if not row or leaf.dtype.hasobject:
                raise not_an_array(key)
            dtypes[key] = leaf.dtype
        self.padding(dtypes)
        dtypes |= dict.fromkeys(ADDED, np.dtype(np.int32))
        return {key: TensorSpec((self.length,), dtype) for key, dtype in dtypes.items()}

    def padding(self, dtypes: dict[str, Any]) -> dict[str, Any]:
        given = self.pad_value
        given = given if isinstance(given, dict) else dict.fromkeys(dtypes, given)
        for key, value in given.items():
            if key not in dtypes:
                raise SpecError(f"pad_value names {key!r}, but the elements have {list(dtypes)}")
            if dtypes[key].kind in "iub" and np.array(value).astype(dtypes[key]) != value:
                raise SpecError(f"the pad_value {value} does not fit {key!r}, of {dtypes[key]}")
        return dict.fromkeys(dtypes, 0) | given

    def cardinality(self) -> int:
        endless = self.source.cardinality() == INFINITE and self.overlong != "drop"
        return INFINITE if endless else UNKNOWN

    def traits(self) -> Traits:
        return Traits(compares=True, allows_changes=True, may_drop_all=self.overlong == "drop")

    @cached_property
    def _mark(self) -> str:
        mixtures = [describe(node, True) for node in walk(self) if node.traits().names]
        return crc_of(repr([mixtures, self.strategy != "concat" and self.length]))[:4]

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        (upstream, skipped), given, mark = at or ((None, 0), 0, None)
        if mark != self._mark:
            skipped = given = 0
        cuts = self.overlong == "split" or (self.strategy, self.overlong) == ("concat", "error")
        documents = Documents(self.source, ALL if cuts else self.length, self.overlong)
        with Cursor(self.stand_in(documents), run, upstream) as source:
            packer = _Packer(self, source, documents)
            rows = packer.concat(skipped, demand) if self.strategy == "concat" else packer.bins()
            for item, after in dropping(rows, given, demand) if given else rows:
                yield item, partial(_marked, after, self._mark)


def _marked(after: After, mark: str, rows: int) -> Position:
    return [*after(rows), mark]


def _between(documents: LazyPosition, tokens: int = 0) -> LazyPosition:
    return lambda: [documents(), tokens]


def _lengths(fields: dict[str, Lists]) -> Array:
    return next(iter(fields.values())).lengths()


class _Packer:
    def __init__(self, node: Pack, source: Cursor, documents: Documents) -> None:
        self._node, self._source, self._length = node, source, node.length
        self._dtypes = documents.dtypes
        self._documents, self._tokens = 1, node.length
        """How many have been read, after a start that asks for few."""

    def _ready(self, tokens: int) -> int:
        """Asks for about as many documents as have this many tokens. Once many have been read it
        asks for more, since each request has a cost of its own."""
        tokens = max(tokens, min(self._tokens // 8, _TOKENS_AHEAD))
        return self._source.ready(min(max(tokens * self._documents // self._tokens, 1), tokens))

    def _take(self, count: int) -> tuple[dict[str, Lists], int]:
        """These documents, and the number of their tokens."""
        block: Any = self._source.take(count)[0]
        tokens = int(_lengths(block.fields).sum())
        self._documents, self._tokens = self._documents + count, self._tokens + tokens
        return block.fields, tokens

    @cached_property
    def _padding(self) -> dict[str, Any]:
        try:
            return self._node.padding(self._dtypes)
        except SpecError as error:
            raise self._node.annotate_error(error) from None

    def _rows(self, held: Held, places: Array, lengths: Array, rows: int) -> dict[str, Array]:
        """Flat arrays, of which the documents' places and then the padding are written."""
        size, end = rows * self._length, int(lengths.sum())
        made = {key: np.empty(size, dtype) for key, dtype in self._dtypes.items()}
        for key, array in made.items():
            array[end if self._node.strategy == "concat" else 0 :] = self._padding[key]
            done = 0
            for fields in held:
                fields[key].copy_to(array, places[done : (done := done + len(fields[key]))])
        segments, positions = np.empty(size, np.int32), np.empty(size, np.int32)
        kernel.number(places, lengths, self._length, segments, positions)
        return made | dict(zip(ADDED, (segments, positions), strict=True))

    def _block(self, flat: dict[str, Array], rows: int) -> Columns:
        size = rows * self._length
        return Columns({key: a[:size].reshape(rows, -1) for key, a in flat.items()}, rows)

    def concat(self, skipped: int, demand: Demand) -> Chunks:
        source, length = self._source, self._length
        start, failures = _between(source.position(), skipped), 0
        held: Held = []
        reads: list[tuple[After, int]] = []
        """For each of `held`, its positions and the tokens that its first document lacks."""
        tokens = 0
        while True:
            missing = min(demand.want * length, _LONGEST) - tokens
            count = self._ready(missing) if missing > 0 else source.held
            if count and not source.failed and missing > 0:
                positions, (fields, size) = source.positions(), self._take(count)
                if skipped := min(skipped, int(_lengths(fields)[0])):
                    fields, size = _without_start(fields, skipped), size - skipped
                if size:
                    held.append(fields)
                    reads.append((positions, skipped))
                tokens, skipped = tokens + size, 0
            elif tokens >= length:
                ends = splits_of(lengths := np.concatenate(list(map(_lengths, held))))
                rows, rest = divmod(tokens, length)
                flat = self._rows(held, ends[:-1], lengths, rows + bool(rest))
                firsts = [0, *accumulate(len(_lengths(fields)) for fields in held[:-1])]
                after = partial(_after_rows, ends, firsts, reads, length)
                # What is left is shorter than a row, so no row ends in it and it needs no
                # positions.
                splits = np.append(0, ends[ends > tokens - rest] - (tokens - rest))
                left = {k: flat[k][tokens - rest : tokens].copy() for k in self._dtypes}
                held = [{k: Lists(a, splits[:-1], splits[1:]) for k, a in left.items()}][:rest]
                start, failures, reads, tokens = partial(after, rows), 0, reads[-1:][:rest], rest
                yield self._block(flat, rows), tagged(after, 0)
            elif count:
                yield source.take(1)[0], replaying(start, failures)
                failures += 1
            else:
                break
        if tokens and not self._node.drop_remainder:
            lengths = np.concatenate(list(map(_lengths, held)))
            last = self._block(self._rows(held, splits_of(lengths)[:-1], lengths, 1), 1)
            yield last, replaying(_between(source.position()), -1)

    def bins(self) -> Chunks:
        source, length, ended = self._source, self._length, False
        while not ended:
            start, failures, missing = _between(source.position()), 0, WINDOW_ROWS * length
            held: Held = []
            while missing > 0 and not (ended := not (count := self._ready(missing))):
                if source.failed:
                    failure = source.take(1)[0]
                    assert isinstance(failure, Failure)
                    yield failure, replaying(start, failures)
                    failures += 1
                    continue
                block: Any = source.peek(min(count, missing))
                count = int(np.cumsum(_lengths(block.fields)).searchsorted(missing)) + 1
                fields, size = self._take(min(count, len(block)))
                held += [_split(fields, length)] if size else []
                missing -= size
            if held:
                places = np.empty_like(lengths := np.concatenate(list(map(_lengths, held))))
                rows = kernel.fit(lengths, length, self._node.strategy == "best_fit", places)
                made = self._block(self._rows(held, places, lengths, rows), rows)
                held.clear()
                following = _between(source.position())
                yield made, partial(_in_window, start, failures, rows, following)


def _after_rows(
    ends: Array, firsts: list[int], reads: list[tuple[After, int]], length: int, rows: int
) -> Position:
    """`firsts` has the number of the first document of each read."""
    document = int(ends.searchsorted(rows * length)) - 1
    read = bisect_right(firsts, document) - 1
    (positions, skipped), number = reads[read], document - firsts[read]
    if ends[document + 1] == rows * length:
        return [positions(number + 1), 0]
    return [positions(number), rows * length - int(ends[document]) + skipped * (not number)]


def _in_window(
    start: LazyPosition, before: int, count: int, following: LazyPosition, rows: int
) -> Position:
    return [following(), 0] if rows == count else [start(), before + rows]


def _without_start(fields: dict[str, Lists], tokens: int) -> dict[str, Lists]:
    return {
        key: Lists(lists.buffer, np.append(lists.starts[0] + tokens, lists.starts[1:]), lists.ends)
        for key, lists in fields.items()
    }


def _split(fields: dict[str, Lists], length: int) -> dict[str, Lists]:
    """Into pieces of 1 to `length` tokens."""
    pieces = -(-_lengths(fields) // length)
    owners = np.repeat(np.arange(len(pieces)), pieces)
    offsets = (np.arange(len(owners)) - splits_of(pieces)[owners]) * length

    def split(lists: Lists) -> Lists:
        starts = lists.starts[owners] + offsets
        return Lists(lists.buffer, starts, np.minimum(starts + length, lists.ends[owners]))

    return {key: split(lists) for key, lists in fields.items()}
