"""What a state knows of its plan beyond the first stages and the readers' files.

The first release wrote none of this, so each part is compared only where a state has it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np

from headrace._core import nests
from headrace._plan.describe import crc_of, text_of
from headrace._plan.functions import UserFunction
from headrace._plan.node import Node
from headrace._plan.ranks import ranked
from headrace._plan.walks import walk

_GROUPS = 128
_DIGITS = 4
_FUNCTIONS = 40


def group_size(stages: int) -> int:
    return max(-(-stages // _GROUPS), 1)


def stage_digests(stages: list[str], size: int) -> str:
    """A few digits for each group of `size` stages, which find the stage that differs."""
    groups = (stages[at : at + size] for at in range(0, len(stages), size))
    return "".join(crc_of("\n".join(group))[:_DIGITS] for group in groups)


def first_difference(digests: str, stages: list[str], size: int) -> int:
    pairs = zip(digests, stage_digests(stages, size), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))) // _DIGITS * size


def _functions(last: Node) -> Iterator[tuple[Node, UserFunction]]:
    """Those after `for_rank` are left out, since each rank may give them its own arguments."""
    for node in walk(ranked(last) or last):
        for field in fields(node):
            fn = getattr(node, field.name)
            if isinstance(fn, UserFunction) and not field.metadata.get("tuning"):
                yield node, fn


def bound_arguments(last: Node) -> list[tuple[Node, dict[str, str]]]:
    """For each function, a digest of each argument that `partial` or a default gives it."""
    return [
        (node, dict(_digests(fn.arguments.settled() if fn.arguments else {})))
        for node, fn in islice(_functions(last), _FUNCTIONS)
    ]


def _digests(arguments: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in arguments.items():
        with suppress(TypeError, RecursionError):  # Its keys have no order, or it holds itself.
            yield name, crc_of(_text(value))


def _text(value: Any) -> str:
    if isinstance(value, set | frozenset):
        return str(sorted(map(_text, value)))
    if isinstance(value, partial):
        return text_of((value.func, value.args, value.keywords), exact=True)
    if is_dataclass(value) and vars(type(value)).get("__hash__"):  # It is frozen.
        return str([_text(getattr(value, field.name)) for field in fields(value)])
    return repr(value) if isinstance(value, os.PathLike | Enum) else text_of(value, exact=True)


def _is_file(cell: Any) -> bool:
    return isinstance(cell, bytes | os.PathLike) and os.path.isfile(cell)


def listed_paths(last: Node) -> list[str]:
    """The files that sources in memory name, as in `from_tensor_slices(paths).interleave(...)`."""
    leaves = (leaf for node in walk(last) for leaf in nests.leaves(getattr(node, "tensors", None)))
    columns = (leaf.ravel() if isinstance(leaf, np.ndarray) else [leaf] for leaf in leaves)
    return [
        os.fsdecode(cell)
        for cells in columns
        # A column whose last file is still to come lists outputs.
        if len(cells) and _is_file(cells[0]) and _is_file(cells[-1])
        for cell in cells
        if isinstance(cell, bytes | os.PathLike)
    ]


def earlier_forms(stages: list[str]) -> Iterator[list[str]]:
    """The same plan as it may have been written before a change that our errors ask for, which
    keeps a position's meaning: maps moved after `for_rank`, a seed for `shard` or `split`, or
    float64 for a table."""
    wide = re.compile(r"(TableFormat\(.*?)(?:, dtype=float64|dtype=float64(?:, )?)")
    yield [wide.sub(r"\1", stage) for stage in stages]
    rank = next((at for at, stage in enumerate(stages) if stage.startswith("for_rank(")), None)
    if rank is not None:
        stop = rank + 1
        while stop < len(stages) and stages[stop].startswith("map("):
            stop += 1
            maps, rest = stages[rank + 1 : stop], stages[stop:]
            for at in range(rank, 0, -1):
                yield [*stages[:at], *maps, *stages[at : rank + 1], *rest]
                if not stages[at - 1].startswith(("take(", "skip(", "repeat(", "map(")):
                    break
    cuts = [at for at, stage in enumerate(stages) if stage.startswith(("shard(", "split("))]
    seeded = [at for at in range(max(cuts, default=0)) if at not in cuts and "seed=" in stages[at]]
    for chosen in [seeded, *([at] for at in seeded)]:
        yield [
            re.sub(r"seed=-?\d+", "seed=None", stage) if at in chosen else stage
            for at, stage in enumerate(stages)
        ]
