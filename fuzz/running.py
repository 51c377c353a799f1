"""Runs a Python fuzzer. Each mutant must soon give a result or a `HeadraceError`."""

import faulthandler
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from random import Random
from typing import NoReturn, Protocol

import headrace as hr

_CPU_SECONDS = 3
_WALL_SECONDS = 120
_MOST_BYTES = 4 << 30
"""Of writable address space, much of which allocators and threads reserve and never touch."""
_MOST_RESIDENT_KIB = 1 << 20


class Fuzzer(Protocol):
    """Making one writes its seeds to the current folder, which is empty."""

    def attempt(self, chance: Random) -> None:
        """Makes one mutant, from `chance` alone, and reads it."""


class Hang(BaseException):
    pass


def _hang(*_: object) -> NoReturn:
    raise Hang(f"it took over {_CPU_SECONDS} s of CPU time")


def _peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@contextmanager
def _limited() -> Iterator[None]:
    # For a deadlock, or a loop in compiled code, which no signal interrupts.
    faulthandler.dump_traceback_later(_WALL_SECONDS, exit=True)
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    most = max(_peak_kib(), _MOST_RESIDENT_KIB)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()
        if _peak_kib() > most:
            raise MemoryError(f"the process grew to {_peak_kib() >> 10} MiB")


def _kind(error: BaseException) -> tuple[object, ...]:
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if frame.filename.startswith(hr.__path__[0])] or frames
    return type(error), ours[-1].filename, ours[-1].lineno


def run(name: str, make: Callable[[], Fuzzer], numbers: range, seconds: int) -> bool:
    faulthandler.enable()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, _hang)
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, before[1]))
    runs, refused, found = 0, 0, set()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        fuzzer, end = make(), time.monotonic() + seconds
        for number in numbers:
            runs += 1
            try:
                with _limited():
                    fuzzer.attempt(Random(number))
            except hr.HeadraceError:
                refused += 1
            except (Exception, Hang) as error:
                if _kind(error) not in found:
                    found.add(_kind(error))
                    print(f"Again: python -m fuzz {name} --first {number} --runs 1", flush=True)
                    traceback.print_exception(error, limit=-4, file=sys.stdout)
            if time.monotonic() > end:
                break
    resource.setrlimit(resource.RLIMIT_DATA, before)
    print(f"{name}: {runs:,} runs, {refused:,} refused, {len(found)} findings", flush=True)
    return not found
