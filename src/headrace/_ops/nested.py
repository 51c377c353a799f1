"""Datasets made from elements: `flat_map`, and the parts that `interleave` shares with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from headrace._core import specs
from headrace._core.blocks import Failure
from headrace._core.specs import Spec
from headrace._ops.calls import call
from headrace._ops.shard import partitioned
from headrace._plan import checks
from headrace._plan.cursor import Cursor, fixed
from headrace._plan.fields import arg, link, state
from headrace._plan.handle import Handle, node_of, wrap
from headrace._plan.indices import Share
from headrace._plan.infer import inferred
from headrace._plan.node import Node, Stage, abstract, operator
from headrace._plan.protocol import After, Cancelled, Chunks, Demand, LazyPosition, Position
from headrace._plan.random_state import RandomState, nesting
from headrace._plan.run import Run
from headrace._plan.seeding import aligned, paired, salts_of
from headrace._plan.traits import Traits
from headrace._plan.walks import walk

_FAILED = "failed"
"""The position in an input whose dataset could not be made, once that has been reported."""


class NotOpened(Failure):
    """Stands for a whole input, where another failure stands for one row of it."""

    __slots__ = ()


@abstract
class Nesting(Stage):
    map_func: Callable[..., Any] = arg(checks.function)
    inner_random_state: RandomState = link(
        kw_only=True, default_factory=lambda: RandomState.of(None, False)
    )
    """Seeds the random stages of the inner datasets."""
    part: tuple[int, ...] = field(kw_only=True, default=())
    """The index of each share that this runs on, so that the shares' inner draws differ."""
    _seeds: list[list[set[int]]] = state(list)

    def traits(self) -> Traits:
        return Traits(row_local=True, may_drop_all=self.source.kind != "group_by_window")

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share._replace(alignment=1), part=(*self.part, share.number))

    def spec(self, guess: bool) -> Spec:
        if not guess:
            return specs.UNSEEN
        return inferred(self, self.source, lambda element: wrap(self.inner(element))).element_spec

    def inner(self, element: Any) -> Node:
        outer, nesting.call = nesting.call, object()
        try:
            made = call(self.map_func, element)
            if specs.from_tensorflow(made) and hasattr(made, "element_spec"):
                made = Handle._public.from_tensorflow(made)  # type: ignore[attr-defined]
            return node_of("the function's result", made)
        finally:
            nesting.call = outer

    def first_inner(self, run: Run, count: int) -> list[Node]:
        """The datasets made of the first `count` elements of the first epoch, if a dry run can."""
        made: list[Node] = []
        with suppress(Exception), Cursor(self.source, replace(run.pinned(), dry=True)) as source:
            for _ in range(count):
                if (chunk := source.pull(1, count, 1)) and not isinstance(chunk[0], Failure):
                    made.append(self.inner(chunk[0].owned().elements()[0]))
        return made

    def _repeats(self, run: Run, seed: int) -> bool:
        """Whether the function gives every element this seed, rather than one of its own."""
        return all(seed in seeds for seeds in self.original._first_seeds(run))

    def _first_seeds(self, run: Run) -> list[set[int]]:
        if not self._seeds:
            first = self.first_inner(run, 2)
            self._seeds.append([{each.seed for each in node.random_states} for node in first])
        return self._seeds[0]

    def run_for(self, run: Run, inner: Node, number: int) -> Run:
        """The run of element `number`'s dataset, with salts that give its `random_map`s their own
        draws."""
        outer = (*run.salts.get(self.inner_random_state, ()), *self.part * any(self.part))
        salts = dict(salts_of(inner))
        for node in walk(inner):
            if isinstance(node, Nesting):
                random_state, salt = node.inner_random_state, (*outer, *[number] * (number > 0))
            elif not node.traits().draws_per_row:
                continue
            elif (random_state := node.random_states[-1]).drawn or not random_state.per_element:
                salt = outer  # `Run.inside` tells the elements apart.
            elif (outer or number) and self._repeats(run, random_state.seed):
                salt = (*outer, number)
            else:
                continue
            if salt:
                salts[random_state] = (*salts.get(random_state, ()), "inside", *salt)
        seeds = run.inside(self.inner_random_state, inner.random_states, number)
        return replace(run, seeds=aligned(paired(inner), seeds), salts=salts)


@dataclass(slots=True, eq=False)
class InnerDataset:
    """The dataset for one element, made only when it is first read, by the thread that reads it."""

    _owner: Nesting
    _element: Any
    number: int
    before: LazyPosition
    after: LazyPosition

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if at == _FAILED:
            return
        owner, element, self._element = self._owner, self._element, None
        if isinstance(element, Failure):
            failure = NotOpened(element.release())
        else:
            try:
                inner = owner.inner(element)
            except Exception as error:
                failure = NotOpened(owner.annotate_error(error))
            else:
                for validate in run.validators:
                    validate(inner)
                if inner.random_states:
                    run = owner.run_for(run, inner, self.number)
                yield from inner.chunks(run, at, demand)
                return
        yield failure, fixed(_FAILED)


def inner_datasets(owner: Nesting, outer: Cursor, number: int) -> Iterator[InnerDataset]:
    while count := outer.ready(1):
        marks = outer.positions()
        item, _ = outer.take(min(count, 256))
        elements = [item] if isinstance(item, Failure) else item.owned().elements()
        for at, element in enumerate(elements):
            yield InnerDataset(owner, element, number, partial(marks, at), partial(marks, at + 1))
            number += 1


@contextmanager
def inner_run(run: Run) -> Iterator[Run]:
    """An inner dataset is read once, so it keeps nothing for a later pass."""
    with run.reporting_drops() as reporting:
        yield replace(reporting, kept=None)


@operator("flat_map")
class FlatMap(Nesting):
    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, number, within = at or (None, 0, None)
        with inner_run(run) as inside, Cursor(self.source, run, upstream) as outer:
            for opening in inner_datasets(self, outer, number):
                if any(run.stops):
                    raise Cancelled
                with closing(opening.chunks(inside, within, demand)) as chunks:
                    for item, after in chunks:
                        yield item, _position(opening.before, opening.number, after)
                within = None


def _position(before: LazyPosition, number: int, after: After) -> After:
    return lambda rows: [before(), number, after(rows)]
