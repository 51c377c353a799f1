"""Making sure that the stages which every DataLoader worker runs in full give all the same rows."""

from __future__ import annotations

import json
import os
import pickle
import random
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from types import CodeType, FrameType
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import worker as torch_worker

from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError
from headrace._plan.checksums import add_to_checksum
from headrace._plan.cursor import unrepeatable
from headrace._plan.functions.code import function_of
from headrace._plan.indices import EVERY
from headrace._plan.node import Node
from headrace._plan.sampling import first_elements
from headrace._plan.selecting import KeepRows, select
from headrace._plan.walks import walk

_ROWS = 128
_SECONDS = 1.0
_PATIENCE = 30

Sums = list[list[int | None]]
"""For each stage, a checksum of each of its first rows."""


def deciding(last: Node) -> list[Node]:
    """The last stages at which the user's code decides which rows there are."""
    found: list[Node] = []
    below: set[Node] = set()
    for node in reversed(walk(last)):
        traits = node.traits()
        # `on_error` is only told of the rows that are dropped.
        calls = node.functions() and not traits.elementwise and "on_error" not in node.arguments()
        looks = traits.compares and _runs_functions_in_full(node)
        if node not in below and (calls or looks):
            found.append(node)
            below.update(walk(node))
    return found


def _runs_functions_in_full(node: Node) -> bool:
    dealt = (stage for stage in walk(select(node, EVERY)) if isinstance(stage, KeepRows))
    return any(part.functions() for stage in dealt for part in walk(stage))


def tried(stages: list[Node]) -> Sums | None:
    """None if they vary. This is done in a copy of the process, so that the counters and the
    generators here stay as they are."""
    read, write = os.pipe()
    if child := os.fork():
        os.close(write)
        with open(read, "rb") as pipe:
            answer = pipe.read()
        sums: Sums | None = json.loads(answer) if os.waitpid(child, 0)[1] == 0 else None
        return sums
    try:
        signal.alarm(_PATIENCE)  # One worker is always right, so a trial need not finish.
        with open(write, "w") as out:
            json.dump(_steady_sums(stages), out)
        os._exit(0)
    finally:
        os._exit(1)


def _steady_sums(stages: list[Node]) -> Sums | None:
    """None if a stage draws from the global generators, which PyTorch seeds for each worker, or
    gives other rows a second time. One that cannot repeat its output is refused when it is run."""
    before, found = _global_generators(), []
    for stage in stages:
        rows = 0 if unrepeatable(stage) else _ROWS
        found.append(_sums(stage, rows, time.monotonic() + _SECONDS))
        if before != _global_generators() or found[-1] != _sums(stage, len(found[-1]), np.inf):
            return None
    return found


def require_same(stages: list[Node], first: Sums, own: Sums | None) -> None:
    for stage, theirs, ours in zip(stages, first, own or first, strict=True):
        if any(one != other for one, other in zip(theirs, ours, strict=False)):
            raise ArgumentError(
                f"{stage.where()}, gives other rows in each DataLoader "
                "worker, so some would be lost and others repeated. Let it give all the rows in "
                "one order, since to_torch deals them out, or use at most one worker"
            )


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


def _sums(stage: Node, rows: int, deadline: float) -> list[int | None]:
    sums: list[int | None] = []
    with closing(first_elements(stage)) as elements:
        for element in islice(elements, rows):
            sums.append(None if isinstance(element, Failure) else add_to_checksum(element, 0)[0])
            if time.monotonic() > deadline:
                break
    return sums


class _WorkerInfo:
    """Within those stages, that of an only worker. Code that splits itself among the workers would
    have its rows dealt out a second time."""

    def __init__(self, real: Any) -> None:
        self._real = real
        self.own: set[CodeType] = set()
        """The code of the functions that get only this worker's rows."""

    def __getattr__(self, name: str) -> Any:
        real, frame = self._real, sys._getframe()
        alone = {"id": 0, "num_workers": 1, "seed": real.seed - real.id}
        return alone[name] if name in alone and self._in_full(frame) else getattr(real, name)

    def _in_full(self, frame: FrameType | None) -> bool:
        while frame and frame.f_code not in self.own:
            if frame.f_globals.get("__name__", "").startswith("headrace._ops."):
                return True
            frame = frame.f_back
        return False


def hide_other_workers(own: Iterable[Any]) -> None:
    if not isinstance(info := torch_worker._worker_info, _WorkerInfo):
        info = torch_worker._worker_info = _WorkerInfo(info)
    info.own.update(function.__code__ for fn in own if (function := function_of(fn)))
