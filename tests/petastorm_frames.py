"""A small Unischema dataset, and ways to read it."""

from decimal import Decimal

import numpy as np

import headrace as hr
from headrace.compat import petastorm as ps

SCHEMA = ps.Unischema(
    "Frames",
    [
        ps.UnischemaField("id", np.int64, (), ps.ScalarCodec(ps.LongType())),
        ps.UnischemaField("zone", np.str_, (), ps.ScalarCodec(ps.StringType())),
        ps.UnischemaField("t", np.int32, ()),
        ps.UnischemaField("price", Decimal, (), ps.ScalarCodec(ps.DecimalType(8, 2))),
        ps.UnischemaField("note", np.str_, (), None, True),
        ps.UnischemaField("image", np.uint8, (4, 5, 3), ps.CompressedImageCodec("png")),
        ps.UnischemaField("tags", np.int16, (None,), ps.NdarrayCodec()),
    ],
)
TIMES = np.cumsum(np.random.default_rng(3).choice([0, 0, 1, 1, 1, 4], 60)).tolist()
IDS = list(range(60))


def row(n):
    return {
        "id": n,
        "zone": "ab"[n // 30],
        "t": TIMES[n],
        "price": Decimal(n) / 4,
        "note": None if n % 3 else f"n{n}",
        "image": np.full((4, 5, 3), n, np.uint8),
        "tags": np.arange(n, n + n % 3, dtype=np.int16),
    }


def write(folder, ids=IDS, **options):
    """Six groups of ten rows, in two partitions."""
    hr.write_dataset(
        folder, map(row, ids), SCHEMA, partition_by="zone", row_group_rows=10, **options
    )
    return folder.as_uri()


def read(url, *arguments, **options):
    with ps.make_reader(url, *arguments, **{"shuffle_row_groups": False, **options}) as reader:
        return list(reader)


def ids(url, *arguments, **options):
    return [int(found.id) for found in read(url, *arguments, **options)]
