"""Worker processes for `map(processes=True)`.

They are plain subprocesses, not `multiprocessing`'s, so the user's script is not imported again
and needs no `if __name__ == "__main__"`.
"""

from __future__ import annotations

import fcntl
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle

from headrace._core.blocks import Block, Columns, Failure, Item
from headrace._core.errors import ArgumentTypeError, WorkerError
from headrace._ops.calls import Mapper
from headrace._plan.functions import given
from headrace._plan.functions.generators import reseed
from headrace._plan.protocol import ALL, Demand
from headrace._storage.reads import Reads, record_read

_GLOBAL_GENERATORS = {"random": "random", "numpy.random": "random", "torch": "default_generator"}
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from headrace._ops.workers import serve; serve(*map(int, sys.argv[2:]))"
)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # Pickle calls an exception's class with its `args`, which many classes do not take.
        plain = isinstance(value, Exception) and type(value).__reduce__ is BaseException.__reduce__
        if plain and type(value).__module__ != "builtins":
            return _exception, (type(value), value.args), value.__dict__
        if type(value) is Failure:
            return Failure, (portable(value.error),)
        return super().reducer_override(value)


def _exception(cls: type[Exception], args: tuple[Any, ...]) -> Exception:
    error = cls.__new__(cls)
    error.args = args
    return error


def dumps(value: Any) -> memoryview:
    buffer = io.BytesIO()
    _Pickler(buffer, protocol=pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getbuffer()


_passes = count()


def packed(mapper: Mapper) -> bytes:
    try:
        return bytes(dumps((mapper, next(_passes))))
    except Exception as error:
        raise ArgumentTypeError(
            f"with processes=True the function must be picklable, and this one is not: {error}"
        ) from error


_lifelines: weakref.WeakSet[Connection] = weakref.WeakSet()
"""Pipes that carry nothing. Each closes when this process ends, however it does."""


def _let_go() -> None:
    for lifeline in list(_lifelines):
        lifeline.close()


os.register_at_fork(after_in_child=_let_go)


class _Worker:
    def __init__(self, number: int) -> None:
        self.link, theirs = Pipe()
        held, self._lifeline = Pipe(duplex=False)
        _lifelines.add(self._lifeline)
        self.mapper = b""
        with theirs, held:
            path, pipes = json.dumps(list(map(str, sys.path))), [theirs.fileno(), held.fileno()]
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, path, *map(str, pipes), str(number)],
                stdin=subprocess.DEVNULL,
                pass_fds=pipes,
                process_group=0,  # Ctrl-C is for the parent, which then ends its workers.
            )

    def items(self, mapper: bytes, block: Block) -> list[Item]:
        try:
            self.link.send_bytes(b"" if mapper is self.mapper else mapper)
            self.mapper = mapper
            self.link.send_bytes(dumps(block))
            # A child of the worker may hold its end of the link open.
            while not self.link.poll(0.25):
                if self.process.poll() is not None:
                    raise EOFError
            reply = self.link.recv_bytes()
        except (EOFError, OSError):
            raise self._death() from None
        answer: tuple[list[Item], list[str]] | Exception = pickle.loads(reply)
        if isinstance(answer, Exception):
            raise answer
        for path in answer[1]:
            record_read(path)
        return answer[0]

    def kill(self) -> None:
        """With any processes that the function started."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # It is ending already.
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()

    def _death(self) -> WorkerError:
        try:
            code = self.process.wait(1)
        except subprocess.TimeoutExpired:
            return WorkerError("a worker process closed its connection")
        how = (
            f"was killed by signal {-code} ({signal.strsignal(-code)})"
            if code < 0
            else f"exited with status {code}"
        )
        return WorkerError(
            f"a worker process {how}. It may have run out of memory or crashed in native code: "
            "try fewer num_parallel_calls, or processes=False to see where"
        )


class Workers:
    """Starts a process for each thread that calls `items` at once."""

    def __init__(self) -> None:
        self._parent = os.getpid()
        self._lock = threading.RLock()
        self._all: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False

    def items(self, mapper: bytes, block: Block) -> Iterator[Item]:
        if block.regular:
            block = Columns(block.columns(), len(block))
        while len(block):
            worker = self._borrow()
            items = worker.items(mapper, block)
            self._idle.append(worker)
            block = block.cut(sum(map(len, items)), len(block))
            yield from items

    def _borrow(self) -> _Worker:
        with self._lock:
            if self._closed:
                raise WorkerError("the iterator was closed")
            if self._idle:
                return self._idle.pop()
            self._all.append(_Worker(len(self._all)))
            return self._all[-1]

    def close(self) -> None:
        if os.getpid() != self._parent:
            return
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.kill()
        for worker in self._all:
            worker.process.wait()
        # The links close as they are dropped, once no thread waits on them.
        self._all, self._idle = [], []


def _end_with_parent(lifeline: int) -> None:
    """Has the system signal this process group when the pipe closes. A watching thread would
    never run beside a function that holds the GIL."""
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    else:
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        os.read(lifeline, 1)
        sys.exit()  # It had closed already.


def serve(descriptor: int, lifeline: int, number: int) -> None:
    """The main loop of a worker process."""
    _end_with_parent(lifeline)
    link = Connection(descriptor)
    pickled, mapper = b"", None
    while True:
        try:
            if news := link.recv_bytes():
                pickled, mapper = news, None
            block = link.recv_bytes()
        except (EOFError, OSError):
            return
        try:
            mapper, reads = mapper or _loaded(pickled, number), Reads()
            items = reads.during(partial(_answer, mapper, pickle.loads(block)))
            reply = dumps((items, list(reads.digests)))
        except Exception as error:
            reply = dumps(portable(error))
        sys.stdout.flush()
        try:
            link.send_bytes(reply)
        except OSError:
            return


def _loaded(pickled: bytes, worker: int) -> Mapper:
    """Reseeds the function's generators, which would otherwise be equal in every worker and
    pass."""
    loaded: tuple[Mapper, int] = pickle.loads(pickled)
    mapper, number = loaded
    holders = [given(mapper.fn)]
    for module, name in _GLOBAL_GENERATORS.items():
        holders.append(getattr(sys.modules.get(module), name, None))
    reseed(holders, (number, worker))
    return mapper


def _answer(mapper: Mapper, block: Block) -> list[Item]:
    """Maps as many rows as fill a few blocks. The parent asks again for the rest."""
    items: list[Item] = []
    size = 0
    for item in mapper.items(block, Demand(ALL)):
        items.append(item)
        size += item.nbytes
        if size > 4 * mapper.block_bytes:
            break
    return items


def portable(error: Exception) -> Exception:
    if frames := "".join(traceback.format_tb(error.__traceback__)).rstrip():
        error.add_note(f"In a worker process:\n{frames}")
    try:
        dumps(error)
    except Exception:
        bare = _exception(type(error), (str(error),))
        bare.__notes__ = error.__notes__
        return bare
    return error
