import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace._dataset.base import dataset_of
from headrace._formats.columnar import decoding
from headrace._plan.indices import Strides
from headrace._plan.selecting import select
from headrace._schema.codecs import CompressedNdarrayCodec
from headrace._schema.field import UnischemaField
from headrace._schema.stored import SCHEMA_KEY, dump_schema
from headrace._schema.unischema import Unischema
from headrace.testing import assert_resumes

SCHEMA = Unischema(
    "Rows",
    [
        UnischemaField("id", np.int32, ()),
        UnischemaField("x", np.uint8, (1000,), CompressedNdarrayCodec(), True),
        UnischemaField("k", np.str_, ()),
    ],
)


def cell(n):
    np.savez_compressed(file := io.BytesIO(), arr=np.full(1000, n, np.uint8))
    return file.getvalue()


@pytest.fixture
def table(write):
    def table(**cells):
        x = [cells.get(f"row{n}", cell(n)) for n in range(12)]
        write({"id": range(12), "x": x}, "t/k=1/a.parquet", row_group_size=5)
        pq.write_metadata(pa.schema({}, {SCHEMA_KEY: dump_schema(SCHEMA)}), "t/_common_metadata")
        return "t"

    return table


@pytest.fixture
def decoded(monkeypatch):
    """How many arrays each call has decoded."""
    counts, decode = [], decoding.decode_column

    def counting(field, cells):
        counts.extend([len(cells)] * (field.name == "x"))
        return decode(field, cells)

    monkeypatch.setattr(decoding, "decode_column", counting)
    return counts


def test_a_bad_cell_costs_only_its_row(table):
    dataset = hr.ParquetDataset(table(row7=b"junk"))
    with pytest.raises(hr.FormatError, match=r"^t/k=1/a\.parquet: row 7: field 'x'"):
        list(dataset)
    (batch,) = dataset.ignore_errors().batch(20)
    assert batch["id"].tolist() == batch["x"][:, 0].tolist() == [n for n in range(12) if n != 7]
    assert (batch["id"].dtype, batch["k"][0]) == (np.int32, "1")
    assert_resumes(dataset)


def test_only_rows_that_pass_are_decoded_a_block_at_a_time(table, decoded):
    with tuned(block_bytes=2500):
        assert len(list(hr.ParquetDataset(table(row7=b"junk"), filters=[("id", "!=", 7)]))) == 11
    assert (sum(decoded), max(decoded)) == (11, 2)


def test_a_worker_decodes_only_its_own_rows(table, decoded):
    dataset = hr.ParquetDataset(table(row3=None)).shuffle_splits(1).shuffle(5, 1)
    rows = list(dataset_of(select(dataset._node, Strides(3, 1, 1))))
    assert sum(decoded) == 4
    np.testing.assert_equal(rows, list(dataset.iterator(epoch=0))[1::3])


def test_a_null_array_is_none_or_filled(table):
    assert list(hr.ParquetDataset(table(row3=None)))[3]["x"] is None
    (batch,) = hr.ParquetDataset("t", fill_value={"x": 99}).batch(12)
    assert (batch["x"].dtype, batch["x"][2:5, -1].tolist()) == (np.uint8, [2, 99, 4])


def test_files_must_agree_with_the_schema(table, write):
    table()
    with pytest.raises(hr.FormatError, match="only one of the two"):
        list(hr.ParquetDataset(["t", write({"id": [1]}, "other/a")]))
    write({"x": [cell(1)]}, "t/k=2/a")
    with pytest.raises(hr.FormatError, match="k=2/a: it has no column 'id'"):
        list(hr.ParquetDataset("t"))
    Path("t/_common_metadata").write_text("no")
    with pytest.raises(hr.FormatError, match="_common_metadata: this is not"):
        list(hr.ParquetDataset("t"))
