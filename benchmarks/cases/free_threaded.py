"""A plain Python function on all cores, in the environment that `make free-threaded` builds."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import headrace as hr
from benchmarks.data import MissingInput
from benchmarks.harness import joined, race
from benchmarks.rows import Row

TOP = Path(__file__).parents[2]
PYTHON = TOP / "build" / "free-threaded" / "venv" / "bin" / "python"
ROWS, BATCH = 8000, 256


def checksum(number: int) -> int:
    """Its constants are small, since threads would contend for a larger one's reference count."""
    total = int(number)
    for step in range(2000):
        total = (31 * total + step) % 251
    return total


def compare() -> Row:
    rows = hr.Dataset.range(ROWS)
    ours = rows.map(checksum, num_parallel_calls=hr.AUTOTUNE).batch(BATCH)
    peers = {"one thread": rows.map(checksum).batch(BATCH).iterator}
    result = race(ours.iterator, peers, ROWS, "rows", content=joined, bare=None)
    assert not vars(sys)["_is_gil_enabled"](), "an import has turned the GIL on"
    work = "`map` of a plain Python function with `num_parallel_calls`, on free-threaded Python"
    return result.row("map without the GIL", work, reach=1.5, aim=1.8)


def measure() -> Iterator[Row]:
    if not PYTHON.exists():
        raise MissingInput("`make free-threaded` has not built its environment")
    yield pickle.loads(subprocess.check_output([PYTHON, "-m", __name__], cwd=TOP))


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(compare()))
