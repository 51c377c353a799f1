"""What `import headrace` costs, and what is left for the first use of a name."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.harness import ROUNDS, best
from benchmarks.rows import Row, duration

NUMPY = "import numpy"
OURS = {
    "import headrace": "`import headrace`, which loads each name when it is first used",
    "from headrace import read_table": "The same, up to `read_table` and with NumPy",
    "from headrace import Dataset": "The same, up to `Dataset`, which loads every stage and reader",
}


def seconds(statement: str) -> float:
    """In a fresh interpreter, whose own start is not counted."""
    script = f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
    return float(subprocess.check_output([sys.executable, "-c", script]))


def measure() -> Iterator[Row]:
    # Twice the rounds, as these are short and the first may compile.
    times = best([{line: seconds(line) for line in (NUMPY, *OURS)} for _ in range(2 * ROUNDS)])
    beside = f"{duration(times[NUMPY])} for `{NUMPY}`"
    for line, work in OURS.items():
        reach = 1.5 if line == "import headrace" else None
        yield Row(work, duration(times[line]), beside, times[line] / times[NUMPY], reach)
