import numpy as np
import pytest
from carbon.tables import FROM_THE_SDK, SAMPLES, exactly, expected
from stored.elements import plain

import headrace as hr


def check(table):
    found, wanted = hr.read_carbon(table), expected(table)
    found.validate(full=True)
    assert found.schema == wanted.schema, table
    assert exactly(found) == exactly(wanted), table
    if (table / "_common_metadata").exists():
        return
    ours, theirs = hr.CarbonDataset(table), hr.ParquetDataset(table / "expected.parquet")
    assert len(ours) == len(wanted)
    assert ours.element_spec == theirs.element_spec
    step = 1 + len(wanted) // 1000
    assert plain(ours.shard(step, 0)) == plain(theirs.shard(step, 0)), table


@pytest.mark.parametrize("table", FROM_THE_SDK, ids=lambda table: table.name)
def test_samples(table):
    check(table)


def test_all_that_the_sdk_wrote(shared):
    tables = sorted((shared / "fixtures/carbon").glob("*/"))
    assert len(tables) >= 44
    for table in tables:
        check(table)


def test_a_unischema_decodes_the_cells(shared):
    table = shared / "fixtures/carbon/pycarbon_unischema"
    rows = {int(row["id"]): row for row in hr.CarbonDataset(table)}
    assert list(rows) == expected(table)["id"].to_pylist()
    with np.load(table / "expected_decoded.npz") as arrays:
        assert len(arrays) > len(rows)
        for key, array in arrays.items():
            name, id = key.rsplit(".", 1)
            np.testing.assert_array_equal(rows[int(id)][name], array, strict=True)


def test_columns_come_in_the_order_asked_for():
    table = SAMPLES / "nested"
    found = hr.read_carbon(table, columns=["attrs", "id"])
    assert found.equals(expected(table).select(["attrs", "id"]))
    with pytest.raises(hr.ArgumentError, match="no column 'nope'"):
        hr.read_carbon(table, columns=["nope"])


def test_no_rows_keep_the_schema():
    table = SAMPLES / "nested"
    assert hr.read_carbon(table, filters=[("id", "<", -1)]).equals(expected(table)[:0])
