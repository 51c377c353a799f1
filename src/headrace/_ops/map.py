"""`map` and `random_map`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from headrace._core import specs
from headrace._core.blocks import Block, Failure, Item, Rows
from headrace._core.specs import Spec
from headrace._kernel import rng as kernel
from headrace._ops.calls import ROWS_AT_ONCE, Mapper
from headrace._ops.drawing import Drawing
from headrace._ops.elementwise import Elementwise
from headrace._ops.memory import reads_json
from headrace._ops.parallel import TaskSizer, parallel_map, placed, threads_for
from headrace._plan import checks
from headrace._plan.cursor import Cursor, unrepeatable
from headrace._plan.fields import arg, link
from headrace._plan.functions import Traced, for_any_row, trace
from headrace._plan.infer import inferred
from headrace._plan.node import Node, Stage, operator
from headrace._plan.protocol import ALL, Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.sampling import sampled_run
from headrace._plan.traits import Resume, Traits

# Long enough to hide the hand-over to a thread, or to a process.
_TASK_SECONDS = 0.004
_PROCESS_SECONDS = 0.02
_FIRST_STACK = 32


@operator("map")
class Map(Elementwise):
    map_func: Callable[..., Any] = arg(checks.function)
    num_parallel_calls: int | None = arg(checks.parallelism, None, tuning=True)
    deterministic: bool | None = arg(checks.optional(checks.flag), None, tuning=True)
    output_signature: Spec = arg(checks.optional(specs.check_spec), None)
    vectorized: bool = arg(checks.flag, False)
    processes: bool = arg(checks.flag, False, tuning=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self) is Map and not self.vectorized:
            trace(self.map_func)

    @property
    def _parallel(self) -> bool:
        return self.processes or self.num_parallel_calls not in (None, 1)

    def is_plain(self) -> bool:
        """Whether it only calls its function on one row after another."""
        special = self._parallel or self.vectorized or self.output_signature is not None
        return type(self) is Map and not special and not reads_json(self.source)

    def spec(self, guess: bool) -> Spec:
        if self.output_signature is not None:
            return self.output_signature
        fn, as_given = self.map_func, type(self) is Map and not self.vectorized
        if isinstance(fn, Traced) and as_given and specs.is_known(made := fn.ready().output_spec()):
            return made
        return inferred(self, self._reading(), self._try) if guess else specs.UNSEEN

    def _try(self, element: Any) -> Any:
        mapper = self._mapper(sampled_run(self))
        (item,) = mapper.items(Rows([element]), Demand())
        if isinstance(item, Failure):
            raise item.release()
        return item.elements()[0]

    def traits(self) -> Traits:
        if self._parallel and self.deterministic is False:
            return super().traits()._replace(resume=Resume.NEVER, reorders=True)
        return super().traits()

    def _reading(self) -> Node:
        return self.source

    def _mapper(self, run: Run) -> Mapper:
        fn, size = self.map_func, run.settings.block_bytes
        return Mapper(fn, self.output_signature, self.vectorized, size, reads_json(self.source))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return (self._in_parallel if self._parallel else self._in_sequence)(run, at, demand)

    def _in_sequence(self, run: Run, at: Position, demand: Demand) -> Chunks:
        mapper = self._mapper(run)
        # A vectorized function's rows may be much larger than its input, so it starts with few.
        first = _FIRST_STACK if self.vectorized else ROWS_AT_ONCE
        sizer = TaskSizer(run.settings.block_bytes, math.inf, first)
        with Cursor(self._reading(), run, at) as source:
            while chunk := source.pull(demand.want, demand.most, sizer.rows):
                item, after = chunk
                if isinstance(item, Failure):
                    yield chunk
                    continue
                for chunk in placed(self.annotate_errors(mapper.items(item, demand)), after):
                    if self.vectorized:
                        sizer.note(len(chunk[0]), chunk[0].nbytes)
                    yield chunk

    def _in_parallel(self, run: Run, at: Position, demand: Demand) -> Chunks:
        mapper = self._mapper(run)
        threads = threads_for(run, self.num_parallel_calls or checks.AUTOTUNE)
        seconds = _PROCESS_SECONDS if self.processes else _TASK_SECONDS
        sizer = TaskSizer(run.settings.block_bytes, math.inf if self.vectorized else seconds)
        refusal = self.traits().resume is Resume.NEVER and unrepeatable(self)
        with Cursor(self._reading(), run, at) as source, ExitStack() as stack:
            items: Callable[[Block], Iterator[Item]] = partial(mapper.items, demand=Demand(ALL))
            if self.processes:
                from headrace._ops.workers import Workers, packed

                workers = stack.enter_context(run.keep(self.original, Workers))
                items = partial(workers.items, packed(mapper))

            def work(block: Block) -> Iterable[Item]:
                return self.annotate_errors(items(block))

            chunks = parallel_map(run, source, demand, work, threads, sizer, ordered=not refusal)
            stack.callback(chunks.close)
            for item, after in chunks:
                yield item, refusal or after


def _generator(key: int, number: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64([key, number]))


@dataclass(frozen=True, slots=True)
class _RandomMapper(Mapper):
    """Its rows are pairs of a number and an element."""

    key: int = 0

    def _ready(self, row: Any) -> Callable[..., Any]:
        return kernel.with_generator(for_any_row(self.fn, row), self.key, _generator)


@operator("random_map")
class RandomMap(Drawing, Map):
    random_state: RandomState = link(kw_only=True)
    part: tuple[int, ...] = ()

    def hoisted(self) -> Stage:
        return self._numbered(_NumberedMap)

    def _mapper(self, run: Run) -> Mapper:
        size, key = run.settings.block_bytes, self._key_for(run, "random_map")
        keeps_lists = reads_json(self.source)
        return _RandomMapper(self.map_func, self.output_signature, False, size, keeps_lists, key)


class _NumberedMap(RandomMap):
    """Its rows come with their numbers, so each keeps its draw when others are left out."""

    def _reading(self) -> Node:
        return self.source
