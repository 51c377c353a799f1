"""What `import headrace` costs, and what is left for the first use of a name."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.harness import ROUNDS, best
from benchmarks.rows import Row, duration

NUMPY = "import numpy"
DATASET = "from headrace import Dataset"
BATCH = f"{DATASET}; next(iter(Dataset.from_tensor_slices([1, 2, 3]).shuffle(3).map(abs).batch(2)))"
OURS = {
    "import headrace": "`import headrace`, which loads each name when it is first used",
    "from headrace import read_table": "The same, up to `read_table` and with NumPy",
    DATASET: "The same, up to `Dataset`, which loads each stage when it is first used",
    BATCH: "The same, up to the first batch of `shuffle`, `map` and `batch`",
}
GOALS = {"import headrace": (1.5, None), DATASET: (2, 1.5)}


def seconds(statement: str) -> float:
    """In a fresh interpreter, whose own start is not counted."""
    script = f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
    return float(subprocess.check_output([sys.executable, "-c", script]))


def measure() -> Iterator[Row]:
    # Twice the rounds, as these are short and the first may compile.
    times = best([{line: seconds(line) for line in (NUMPY, *OURS)} for _ in range(2 * ROUNDS)])
    beside = f"{duration(times[NUMPY])} for `{NUMPY}`"
    for line, work in OURS.items():
        reach, aim = GOALS.get(line, (None, None))
        yield Row(work, duration(times[line]), beside, times[line] / times[NUMPY], reach, aim)
