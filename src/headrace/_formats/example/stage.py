"""`Dataset.parse_example`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Any

from headrace._core import nests, specs
from headrace._core.blocks import Block, Columns, Item, Rows
from headrace._core.errors import ArgumentTypeError
from headrace._core.properties import cached_property
from headrace._core.spans import Spans
from headrace._core.specs import Spec
from headrace._formats.example.columns import request_for
from headrace._formats.example.features import Feature, FixedLenFeature
from headrace._formats.example.parsing import parse_example, parse_spans
from headrace._ops.elementwise import Elementwise
from headrace._ops.parallel import TaskSizer, parallel_map, threads_for
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg
from headrace._plan.node import operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run

_TASK_BLOCKS, _TASK_SECONDS, _FIRST_RECORDS = 16, 0.02, 1 << 16


def named_features(features: Mapping[str, Any]) -> tuple[tuple[str, Feature], ...]:
    return tuple((name, feature) for name, feature, _ in request_for(features).wanted)


def parsed_spec(features: Mapping[str, Feature], batch: tuple[int | None, ...]) -> dict[str, Any]:
    """That of `parse_example` for strings of the shape `batch`, which has at most one axis."""
    parsed: dict[str, Any] = specs.spec_of(parse_example([], features))
    for name, spec in parsed.items():
        fixed = isinstance(features[name], FixedLenFeature)
        rest = spec.shape[1:] if fixed else (None, *spec.shape[2:])
        batched = spec._like((*(batch or [None]), *rest), spec.dtype)
        parsed[name] = batched if batch else specs.unbatched(batched)[1]
    return parsed


def _misfit(given: Spec) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"parse_example takes records or batches of them, not {specs.show(given)}. "
        "Pick the records with map first"
    )


@operator("parse_example")
class ParseExample(Elementwise):
    features: tuple[tuple[str, Feature], ...] = field(metadata={"by_repr": True})
    num_parallel_calls: int | None = arg(checks.parallelism, checks.AUTOTUNE, tuning=True)

    only_reads = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.spec(guess=False)

    @cached_property
    def _features(self) -> dict[str, Feature]:
        return dict(self.features)

    def spec(self, guess: bool) -> Spec:
        given = self.source.spec(guess)
        if specs.is_unseen(given):
            return specs.UNSEEN
        strings = isinstance(given, specs.TensorSpec) and given.dtype == specs.string
        if not strings or len(given.shape or ()) > 1:
            raise _misfit(given)
        return specs.UNSEEN if given.shape is None else parsed_spec(self._features, given.shape)

    def transform(self, block: Block) -> Block:
        # The shape of any other feature would depend on the rows that are parsed with it.
        fixed = all(isinstance(feature, FixedLenFeature) for _, feature in self.features)
        if fixed and len(block) > 1:
            if isinstance(block, Spans):
                return Columns(parse_spans(block, self._features), len(block))
            if set(map(type, rows := block.elements())) == {bytes}:
                return Columns(parse_example(rows, self._features), len(block))
        if any(map(nests.is_nest, rows := block.elements())):
            raise _misfit(specs.spec_of(next(filter(nests.is_nest, rows))))
        return Rows([parse_example(row, self._features) for row in rows])

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        def work(block: Block) -> Iterator[Item]:
            return self.annotate_errors(self._halved(block))

        threads = threads_for(run, self.num_parallel_calls)
        sizer = TaskSizer(_TASK_BLOCKS * run.settings.block_bytes, _TASK_SECONDS, 16)
        with Cursor(self.source, run, at) as source:
            yield from parallel_map(run, source, demand, work, threads, sizer, first=_FIRST_RECORDS)
