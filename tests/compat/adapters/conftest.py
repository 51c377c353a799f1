import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace.compat import petastorm
from headrace.compat.petastorm import spark_types

F = hr.UnischemaField
SCHEMA = hr.Unischema(
    "Rows",
    [
        F("id", np.int64, ()),
        F("flag", np.bool_, ()),
        F("u16", np.uint16, ()),
        F("u32", np.uint32, ()),
        F("u64", np.uint64, ()),
        F("text", np.str_, ()),
        F("price", Decimal, (), hr.ScalarCodec(spark_types.DecimalType(8, 2))),
        F("when", np.datetime64, (), hr.ScalarCodec(spark_types.TimestampType())),
        F("image", np.uint16, (2, 3), hr.CompressedImageCodec()),
        F("ragged", np.float32, (None,), hr.NdarrayCodec()),
        F("words", np.str_, (2,), hr.NdarrayCodec()),
        F("maybe", np.int32, (), nullable=True),
    ],
)


def row(n):
    return {
        "id": n,
        "flag": n % 2 == 1,
        "u16": 65535 - n,
        "u32": 2**32 - 1 - n,
        "u64": n,
        "text": f"é{n}",
        "price": Decimal(n) + Decimal("0.50"),
        "when": np.datetime64(n, "s"),
        "image": np.full((2, 3), 1000 * n, np.uint16),
        "ragged": np.arange(n % 3, dtype=np.float32),
        "words": np.array(["a", "b" * n]),
        "maybe": None if n == 3 else n,
    }


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """40 rows in two row groups, as a petastorm dataset and as plain Parquet."""
    folder = tmp_path_factory.mktemp("adapters")
    hr.write_dataset(folder / "rows", map(row, range(20)), SCHEMA)
    hr.write_dataset(folder / "rows", map(row, range(20, 40)), SCHEMA, mode="append")
    plain = {
        "id": range(40),
        "u16": pa.array(range(40), pa.uint16()),
        "text": [f"é{n}" for n in range(40)],
        "price": [Decimal(n) + Decimal("0.50") for n in range(40)],
        "day": [dt.date(1970, 1, 1) + dt.timedelta(n) for n in range(40)],
        "pair": [[n, -n] for n in range(40)],
        "maybe": [None if n == 23 else n for n in range(40)],
    }
    (folder / "plain").mkdir()
    pq.write_table(pa.table(plain), folder / "plain" / "a.parquet", row_group_size=20)
    return folder


def opener(make, url):
    opened = []

    def open_reader(fields, **options):
        opened.append(make(url, schema_fields=fields, shuffle_row_groups=False, **options))
        return opened[-1]

    yield open_reader
    for reader in opened:
        reader.stop()


@pytest.fixture
def rows(folder):
    yield from opener(petastorm.make_reader, (folder / "rows").as_uri())


@pytest.fixture
def batches(folder):
    yield from opener(petastorm.make_batch_reader, (folder / "plain").as_uri())
