"""Tables that CarbonData's own SDK wrote, which are read where they lie beside the checkout."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.cases.carbon import speed
from benchmarks.data import MissingInput
from benchmarks.rows import Row

FOLDER = Path(__file__).parents[3] / "shared" / "fixtures" / "carbon"
# All three are compressed with zstd, and are too small to time one read of.
TABLES = ("multi_page", "local_dict_on", "array_embeddings")
READS = 50


def measure() -> Iterator[Row]:
    for name in TABLES:
        if not (folder := FOLDER / name).is_dir():
            raise MissingInput(f"there is no {folder}")
        rows = pq.read_table(folder / "expected.parquet")
        yield speed(name, f"the SDK's `{name}`", folder, rows, "zstd", READS)
