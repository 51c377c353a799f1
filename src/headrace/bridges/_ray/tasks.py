"""`to_ray`: a read task for each part of a plan."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import chdir, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import ray
from ray.data.block import BlockMetadata

from headrace._core.blocks import Block, Failure
from headrace._core.errors import ArgumentError, FileChangedError, SpecError
from headrace._core.settings import Settings
from headrace._formats.listing import Listing
from headrace._formats.ranges import sizes_of
from headrace._formats.source import FileSource
from headrace._ops.memory import Slices
from headrace._ops.nested import Nesting
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import named_run, next_run, run_of
from headrace._plan.handle import Handle
from headrace._plan.node import Node
from headrace._plan.random_state import key_of
from headrace._plan.run import Run
from headrace._plan.walks import held_bytes, walk
from headrace._storage.paths import FileList
from headrace.bridges._ray.cutting import obstacle, part_of, require_own_draws, require_readable
from headrace.bridges._ray.shipping import for_tasks, in_fixed_order
from headrace.bridges._ray.tables import table_of

_TASK_BYTES = 128 << 20
_TABLE_BYTES = 4 << 20
_FIRST_ROWS = 1024


@dataclass(frozen=True)
class _Job:
    """What all tasks share, which Ray's object store holds once."""

    node: Node
    count: int
    seeds: list[tuple[int, int]]
    """The seed and epoch of each of the plan's random stages."""
    folder: str
    matched: dict[Any, list[str]]
    """What the patterns matched, so that no task lists them again or finds other files."""
    sizes: dict[str, int]
    listed_sizes: dict[str, int]
    """Of the files of `list_files` and of class folders."""

    def tables(self, index: int) -> Iterator[Any]:
        # Relative paths may lie in the data or in a function, where no rewriting would find them.
        with chdir(self.folder) if os.path.isdir(self.folder) else nullcontext():
            for reader, paths in self.matched.items():
                reader.known["found"] = FileList(paths, set())
            self._require_same_files(index)
            if part := part_of(self.node, self.count, index):
                with self._run(index).scope() as run, Cursor(part, run) as source:
                    yield from _tables(source)

    def _run(self, index: int) -> Run:
        seeds = dict(zip(self.node.random_states, self.seeds, strict=True))
        if self.count == 1:
            return run_of(self.node, seeds, settings=Settings(), replicated=True)
        run = run_of(self.node, seeds, replicated=True, validators=(require_own_draws,))
        seeds, salts = dict(run.seeds), dict(run.salts)
        # Or the stages inside a flat_map would draw the same in every task.
        inner = {n.inner_random_state for n in walk(self.node) if isinstance(n, Nesting)}
        for random_state in inner:
            seed, epoch = seeds[random_state]
            seeds[random_state] = key_of(seed, index), epoch
            if index:
                salts[random_state] = (*salts.get(random_state, ()), "task", index)
        # Ray gives a task one core.
        return replace(run, seeds=seeds, salts=salts, settings=Settings(threads=1))

    def _require_same_files(self, index: int) -> None:
        """Each task works out its own bounds from the readers' sizes, so all must see the same.

        A list of paths is cut by position, so there the tasks share the checking.
        """
        then = self.sizes | dict(islice(self.listed_sizes.items(), index, None, self.count))
        now = _sizes([*_files(self.node, listed=False), *then])
        if changed := now.items() ^ then.items():
            raise FileChangedError(
                f"{min(changed)[0]}: this worker does not see the file as it was when to_ray was "
                "called. Every machine needs the same files at the same path, unchanged"
            )


def _files(last: Node, *, listed: bool) -> list[str]:
    nodes = (node for node in walk(last) if isinstance(node, Listing) == listed)
    return [path for node in nodes for path in node.files()]


def _sizes(paths: list[str]) -> dict[str, int]:
    paths = list(dict.fromkeys(paths))
    return dict(zip(paths, sizes_of(paths), strict=True))


def _tables(source: Cursor) -> Iterator[Any]:
    """Where they are cut depends on the rows alone, so that a retried task cuts them alike."""
    rows, layout = 0, None
    while source.ready(max(rows, 1)):
        if not rows:
            first = 1 if source.failed else source.peek(1).nbytes
            rows = max(min(_TABLE_BYTES // max(first, 1), _FIRST_ROWS), 1)
        blocks: list[Block] = []
        lacking = rows
        while lacking and (chunk := source.pull(lacking, limit=lacking)):
            if isinstance(item := chunk[0], Failure):
                raise item.release()
            blocks.append(item)
            lacking -= len(item)
        table = table_of(blocks)
        layout = layout or table.column_names
        if set(table.column_names) != set(layout):
            raise SpecError(
                f"some elements have the columns {layout} and others {table.column_names}, "
                "but all rows of a Ray dataset need the same"
            )
        yield table
        rows = max(min(rows * _TABLE_BYTES // max(table.nbytes, 1), rows * 16, 1 << 20), 1)


def _read(job: Any, index: int) -> Iterator[Any]:
    yield from ray.get(job).tables(index)


class Headrace(ray.data.Datasource):  # type: ignore[misc]
    """Ray shows this name in its plans."""

    def __init__(self, job: _Job) -> None:
        super().__init__()
        self._job, self._count = ray.put(job), job.count

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        # With no count of rows, since Ray would take it on trust and some might fail.
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        tasks = (partial(_read, self._job, index) for index in range(self._count))
        return [ray.data.ReadTask(task, unknown) for task in tasks]


def _default_count(node: Node, file_bytes: int) -> int:
    """Whole rounds of the cluster's cores, with no more than `_TASK_BYTES` for each task."""
    size = file_bytes + sum(held_bytes(n) for n in walk(node) if isinstance(n, Slices))
    cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
    count = cores * max(-(-size // (_TASK_BYTES * cores)), 1)
    return count if (rows := node.cardinality()) < 0 else max(min(count, rows), 1)


def to_ray(dataset: Handle, partitions: int | None, epoch: int | None) -> Any:
    count = checks.optional(checks.positive)("partitions", partitions)
    epoch = checks.optional(checks.at_least(0))("epoch", epoch)
    node = in_fixed_order(dataset._node)
    require_readable(node)
    if count != 1 and (stage := obstacle(node)):
        cause = f"{stage.where()}, would give other rows if the data were cut into partitions"
        if count:
            raise ArgumentError(f"{cause}. Do that step in Ray, or pass partitions=1")
        warnings.warn(
            f"{cause}, so one task reads it all. Do that step in Ray, or pass partitions=1",
            stacklevel=3,
        )
        count = 1
    if not ray.is_initialized():
        raise ArgumentError("to_ray needs a running Ray. Call ray.init first")
    sizes, listed_sizes = (_sizes(_files(node, listed=listed)) for listed in (False, True))
    count = count or _default_count(node, sum((sizes | listed_sizes).values()))
    seeds = list((next_run(node) if epoch is None else named_run(node, epoch)).seeds.values())
    node = for_tasks(node, count)
    matched: dict[Any, list[str]] = {
        n: list(n.files()) for n in walk(node) if isinstance(n, FileSource) and not n.inputs
    }
    job = _Job(node, count, seeds, os.getcwd(), matched, sizes, listed_sizes)
    made = ray.data.read_datasource(Headrace(job), override_num_blocks=count)
    made.context.execution_options.preserve_order = True
    return made
