"""One stream from several: `choose_from_datasets` and `sample_from_datasets`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np

from headrace._core import specs
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item, in_order_of, joined
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec
from headrace._ops.gathering import Agreement
from headrace._ops.indexed import Random
from headrace._ops.zip import Zip
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg, link
from headrace._plan.indices import Share
from headrace._plan.node import INFINITE, UNKNOWN, Node, abstract, kept_if_known, operator
from headrace._plan.protocol import After, Chunk, Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.seeding import run_of_input
from headrace._plan.traits import Traits
from headrace._plan.walks import is_endless, walk

_MOST_PICKS = 8192


@abstract
class Merging(Node):
    """Takes each row from the input that a stream of picks names."""

    datasets: tuple[Node, ...] = link()
    stop_on_empty_dataset: bool = arg(checks.flag)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.datasets:
            raise ArgumentError("datasets must hold at least one dataset")
        self.spec(guess=False)

    @kept_if_known
    def spec(self, guess: bool) -> Spec:
        cover = specs.covering if guess else specs.widened
        return reduce(cover, (dataset.spec(guess) for dataset in self.datasets))

    def choices(self) -> Node:
        raise NotImplementedError

    def picks(self, choices: Block, ended: Sequence[int]) -> Array:
        raise NotImplementedError

    def never_picked(self) -> list[int]:
        return []

    def require_rows(self, pick: int) -> None:
        """Called when an input has ended."""

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        chosen, starts, ended = at or (None, [None] * len(self.datasets), self.never_picked())
        with ExitStack() as stack:
            choices = stack.enter_context(Cursor(self.choices(), run, chosen))
            runs = (run_of_input(self, n, run) for n in range(len(starts)))
            each = zip(self.datasets, runs, starts, strict=True)
            inputs = [stack.enter_context(Cursor(*arguments)) for arguments in each]
            yield from Merger(self, choices, inputs, ended, Agreement(self)).chunks(demand)


class Merger:
    def __init__(
        self,
        node: Merging,
        choices: Cursor,
        inputs: list[Cursor],
        ended: list[int],
        agreement: Agreement | None,
    ) -> None:
        self._node, self._choices, self._inputs, self._ended = node, choices, inputs, tuple(ended)
        self._agreement = agreement
        self._positions = [source.position() for source in inputs]
        """Kept up to date, so that a chunk costs little for the inputs that have no row in it."""

    def chunks(self, demand: Demand, room: Callable[[], int] = lambda: _MOST_PICKS) -> Chunks:
        """`room` tells how many rows may come next, which is 0 to end it."""
        choices, inputs, ahead = self._choices, self._inputs, 1
        while len(self._ended) < len(inputs) and (count := choices.ready(demand.want)):
            if choices.failed:
                yield choices.take(1)[0], self._here()
                continue
            if not (count := min(count, max(demand.want, ahead), demand.most, room())):
                return
            picks = self._node.picks(choices.peek(count), self._ended)
            # A pick of an input that has ended is used up, and gives no row.
            places = (
                np.flatnonzero(~np.isin(picks, self._ended)) if self._ended else np.arange(count)
            )
            if not len(places):
                choices.take(count)
                ahead *= 2
                continue
            picks = picks[places]
            if served := self._servable(picks, demand):
                ahead = 2 * served
                yield self._merged(picks[:served], places[:served])
                continue
            choices.take(int(places[0]) + 1)
            if not 0 <= (pick := int(picks[0])) < len(inputs):
                error = SpecError(f"the choice {pick} is not an index of {len(inputs)} datasets")
                yield Failure(self._node.annotate_error(error)), self._here()
            elif inputs[pick].held:
                yield self._take(pick, 1), self._here()
            elif self._node.stop_on_empty_dataset:
                return
            else:
                self._node.require_rows(pick)
                self._ended += (pick,)

    def _servable(self, picks: Array, demand: Demand) -> int:
        """How many of the picks have good rows. Only an input that is asked for reads on."""
        length = len(picks)
        for pick, count in Counter(picks.tolist()).items():
            source = self._inputs[pick] if 0 <= pick < len(self._inputs) else None
            if source and source.held >= count and not source.failed:
                continue
            places = np.flatnonzero(picks[:length] == pick)
            if not len(places):
                break
            rows = 0
            if source:
                if asked := int(places.searchsorted(demand.want)):
                    source.ready(asked, demand.most)
                rows = 0 if source.failed else source.held
            if rows < len(places):
                length = int(places[rows])
        return length

    def _merged(self, picks: Array, places: Array) -> Chunk:
        chosen, resting, ended = self._choices.positions(), self._positions.copy(), self._ended
        self._choices.take(int(places[-1]) + 1)
        counts, blocks, moving = np.bincount(picks), [], {}
        for pick in np.flatnonzero(counts).tolist():
            moving[pick] = self._inputs[pick].positions()
            if isinstance(item := self._take(pick, int(counts[pick])), Block):
                if self._agreement:
                    self._agreement.check(pick, item)
                blocks.append(item)
        block = joined(blocks)
        if len(blocks) > 1:
            block = in_order_of(picks, block)

        def after(rows: int) -> Position:
            used = np.bincount(picks[:rows], minlength=len(resting)).tolist()
            starts = [moving[at](n) if n else resting[at]() for at, n in enumerate(used)]
            return [chosen(int(places[rows - 1]) + 1), starts, ended]

        return block, after

    def _take(self, pick: int, count: int) -> Item:
        item, _ = self._inputs[pick].take(count)
        self._positions[pick] = self._inputs[pick].position()
        return item

    def _here(self) -> After:
        chosen, positions, ended = self._choices.position(), self._positions.copy(), self._ended
        return lambda _: [chosen(), [at() for at in positions], ended]


@operator("choose_from_datasets")
class Choose(Merging):
    choice_dataset: Node = link(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        spec = self.choice_dataset.spec(guess=False)
        if not specs.is_unseen(spec) and not (
            isinstance(spec, specs.TensorSpec) and spec.dtype.kind in "iu" and not spec.shape
        ):
            raise ArgumentError(f"choice_dataset must hold integers, not {specs.show(spec)}")

    def cardinality(self) -> int:
        return INFINITE if all(node.cardinality() == INFINITE for node in self.inputs) else UNKNOWN

    def choices(self) -> Node:
        return self.choice_dataset

    def picks(self, choices: Block, ended: Sequence[int]) -> Array:
        picks = choices.columns()
        if not (isinstance(picks, np.ndarray) and picks.ndim == 1 and picks.dtype.kind in "iu"):
            found = specs.show(specs.spec_of(choices.elements()[0]))
            raise self.annotate_error(SpecError(f"choice_dataset must hold integers, not {found}"))
        return picks.astype(np.int64, copy=False)


def _weights(name: str, value: Any) -> Any:
    return value if isinstance(value, Node) else checks.each(checks.weight)(name, value)


@operator("sample_from_datasets")
class Sample(Merging):
    weights: Node | tuple[float, ...] = link(check=_weights, kw_only=True)
    random_state: RandomState = link(kw_only=True)
    part: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.weights, tuple) and len(self.weights) != len(self.datasets):
            raise ArgumentError(
                f"weights has {len(self.weights)} values for {len(self.datasets)} datasets"
            )

    @cached_property
    def _weight_array(self) -> Array:
        return np.array(self.weights)

    def traits(self) -> Traits:
        return Traits(
            reorders=self.random_state.varies, exact_partitions=True, endless_if=self._endless_if
        )

    def _endless_if(self, endless: Sequence[bool]) -> bool:
        if isinstance(self.weights, Node):
            return all(endless)
        return (all if self.stop_on_empty_dataset else any)(compress(endless, self.weights))

    def partition(self, share: Share) -> Node | None:
        if self.stop_on_empty_dataset or isinstance(self.weights, Node):
            return None
        share = share._replace(alignment=1)
        parts = tuple(filter(None, (node.partition(share) for node in self.datasets)))
        if len(parts) < len(self.datasets):
            return None
        return self.altered(datasets=parts, part=(*self.part, share.total, share.number))

    def cardinality(self) -> int:
        if isinstance(self.weights, Node):
            return UNKNOWN
        pairs = zip(self.datasets, self.weights, strict=True)
        sizes = [node.cardinality() for node, weight in pairs if weight]
        endless = all if self.stop_on_empty_dataset else any
        if len(sizes) <= 1:
            return sum(sizes)
        return INFINITE if endless(size == INFINITE for size in sizes) else UNKNOWN

    def require_rows(self, pick: int) -> None:
        """A repeated input ends only if it is empty, and a mixture would go on without it."""
        part = self.datasets[pick]
        if is_endless(part) and (self.part or any(node.traits().part for node in walk(part))):
            raise self.annotate_error(
                ArgumentError(
                    f"dataset {pick} has no rows in this partition, so the weights would not "
                    "hold. It has fewer files than there are partitions: give each dataset "
                    "shard(count, index) in place of partition, before it is repeated"
                )
            )

    def never_picked(self) -> list[int]:
        if isinstance(self.weights, Node):
            return []
        return [at for at, weight in enumerate(self.weights) if not weight]

    def choices(self) -> Node:
        draws = Random(self.random_state, floats=True, part=self.part)
        return Zip((draws, self.weights), (0, 1)) if isinstance(self.weights, Node) else draws

    def picks(self, choices: Block, ended: Sequence[int]) -> Array:
        if isinstance(self.weights, tuple):
            weights = self._weight_array.copy()
            weights[list(ended)] = 0
            sums = np.cumsum(weights)
            picks: Array = (sums / sums[-1]).searchsorted(choices.columns(), side="right")
            return picks
        draws, rows = choices.columns()
        weights = np.asarray(rows, np.float64)
        if weights.shape[1:] != (len(self.datasets),) or not (
            np.isfinite(weights).all() and (weights >= 0).all() and weights.any(axis=1).all()
        ):
            message = (
                f"each row of weights needs {len(self.datasets)} numbers of 0 or more, not all 0"
            )
            raise self.annotate_error(SpecError(message))
        sums = np.cumsum(weights, axis=1)
        return np.asarray((sums / sums[:, -1:] <= draws[:, None]).sum(axis=1))
