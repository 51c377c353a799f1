"""Which epoch each pass is, agreed between a process and its DataLoader workers.

A DataLoader tells a dataset nothing when a pass begins: each worker only calls `iter` on its own
copy. So the count is kept in a nameless file that all of them have open.
"""

from __future__ import annotations

import fcntl
import json
import multiprocessing
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import Any

from torch.utils.data import get_worker_info

Seeds = list[list[int]]
"""The seed and epoch of each random stage."""

Start = tuple[Seeds, Any, bool]
"""Those of a pass, the position that `resume` left for it or None, and whether its epoch was
counted after a pass that was broken off."""

_OPEN_PASSES = 16


class Epochs:
    def __init__(self, seeds: Seeds, fixed: int | None = None, inherited: Any = None) -> None:
        self._last: dict[str, Any] = {"seeds": seeds, "fixed": fixed, "doubt": False}
        """As this process last saw it, which is what a new process starts from."""
        self._passes = 0
        if inherited is None:
            with tempfile.TemporaryFile() as file:
                self._file = os.dup(file.fileno())
        else:
            self._file = inherited.detach()
        weakref.finalize(self, os.close, self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        """Any copy but that for a new process counts on its own."""
        with self._record() as record:
            shared = DupFd(self._file) if get_spawning_popen() else None
            return Epochs, (record["seeds"], record["fixed"], shared)

    @contextmanager
    def _record(self) -> Iterator[dict[str, Any]]:
        """Ranks that were started with this dataset share the file, and have a record each."""
        parent = multiprocessing.parent_process()
        owner = str(parent.pid if parent and get_worker_info() else os.getpid())
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            stored = os.pread(self._file, os.fstat(self._file).st_size, 0)
            records = json.loads(stored.partition(b"\n")[0] or "{}")
            new: dict[str, Any] = deepcopy(self._last) | {"open": [], "unfinished": []}
            record = records.setdefault(owner, new)
            yield record
            self._last = {key: record[key] for key in self._last}
            os.pwrite(self._file, json.dumps(records).encode() + b"\n", 0)
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)

    def note(self, **values: Any) -> None:
        """Sets the `fixed` epoch, the `doubt`, the next pass's `resumed` start, or an answer."""
        with self._record() as record:
            record.update(values)

    def advance_to(self, epoch: int, unfix: bool) -> None:
        """For a trainer's count, which all ranks share, but which may lag behind a loaded state."""
        with self._record() as record:
            fixed = record["fixed"] if unfix else None
            seeds = [[s, max(epoch, own) if fixed is None else fixed] for s, own in record["seeds"]]
            record.update(seeds=seeds, doubt=False, unfinished=[])
            if unfix:
                record["fixed"] = None

    def follow(self, seeds: Seeds) -> None:
        """Makes the next pass the one after that with these draws."""
        self.note(seeds=_after(seeds), doubt=False, unfinished=[])

    def finish(self) -> None:
        """This process has given its part of the latest pass."""
        worker = get_worker_info()
        with self._record() as record:
            record["unfinished"] = [w for w in record["unfinished"] if worker and w != worker.id]

    def broken_off(self) -> bool:
        with self._record() as record:
            return bool(record["doubt"] or record["unfinished"])

    def agreed(self, question: str, decide: Callable[[], Any]) -> Any:
        """The answer of the first worker to ask, for which the others wait. It is plain JSON."""
        with self._record() as record:
            if question not in record:
                record[question] = decide()
            return record[question]

    def is_resumed(self) -> bool:
        """Whether the pass that is beginning has a position from `resume`."""
        with self._record() as record:
            return "resumed" in record or any(begun["start"][1] for begun in record["open"])

    def begin(self) -> Start:
        """The first worker to begin a pass counts it, and leaves its start for the others."""
        worker = get_worker_info()
        with self._record() as record:
            if worker is None:
                return _counted(record, 1)
            self._passes += 1
            # The workers of one loader have consecutive seeds, and are numbered consecutively.
            key = [worker.seed - worker.id, worker.num_workers, self._passes]
            number = multiprocessing.current_process()._identity[-1] - worker.id
            for begun in reversed(record["open"]):
                if begun["key"] == key and worker.id in begun["awaited"] and _live(begun, number):
                    break
            else:
                begun = {"key": key, "number": number, "pid": os.getpid()}
                begun["start"] = _counted(record, worker.num_workers)
                begun["awaited"] = list(range(worker.num_workers))
                record["open"].append(begun)
            begun["awaited"].remove(worker.id)
            record["open"] = [each for each in record["open"] if each["awaited"]][-_OPEN_PASSES:]
            seeds, rest, doubt = begun["start"]
            return seeds, rest, doubt


def _after(seeds: Seeds) -> Seeds:
    return [[seed, epoch + 1] for seed, epoch in seeds]


def _counted(record: dict[str, Any], workers: int) -> Start:
    seeds, rest = record.pop("resumed", (record["seeds"], None))
    if rest is None and record["fixed"] is not None:
        return [[seed, record["fixed"]] for seed, _ in seeds], None, False
    doubt = rest is None and (record["doubt"] or bool(record["unfinished"]))
    record.update(seeds=_after(seeds), doubt=doubt, unfinished=[] if rest else [*range(workers)])
    return seeds, rest, doubt


def _live(begun: dict[str, Any], number: int) -> bool:
    """False for an older pass with the same seed, whose workers were ended before all began."""
    if begun["number"] == number:
        return True
    try:
        os.kill(begun["pid"], 0)  # Another thread may have started a process in between.
    except OSError:
        return False
    return True
