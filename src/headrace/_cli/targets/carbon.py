"""A CarbonData table, which is a folder."""

from __future__ import annotations

from itertools import chain

from headrace._cli.targets.job import Job
from headrace._cli.targets.parquet import tables_of
from headrace._sources.writing import write_carbon


def write(job: Job) -> None:
    import pyarrow as pa

    tables = tables_of(job)
    first = next(tables)
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    reader = pa.RecordBatchReader.from_batches(first.schema, batches)
    write_carbon(job.path, reader, mode="overwrite")
