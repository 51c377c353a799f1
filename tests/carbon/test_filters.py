"""A filtered read equals filtering a full read, which uses no statistics."""

import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from carbon.tables import FROM_THE_SDK, SAMPLES, data_file, delete
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace._formats.carbon.catalog import CarbonCatalog
from headrace._formats.columnar.filters import Filters

COMPARISONS = {
    "=": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}


def literal(cell):
    if pa.types.is_date(cell.type):
        return np.datetime64(cell.value, "D")
    return np.datetime64(cell.value, "ms") if pa.types.is_timestamp(cell.type) else cell.as_py()


def check(table, tries):
    catalog, choose = CarbonCatalog(table), random.Random(0).choice
    whole = catalog.whole(None, None)

    def agree(filters, mask):
        found = catalog.whole(["id"], Filters.of(filters))["id"]
        assert found.equals(whole["id"].filter(mask)), (table, filters)

    for name in whole.column_names[:60]:
        column = whole[name]
        if pa.types.is_nested(column.type):
            continue
        agree([(name, "in", [None])], column.is_null())
        agree(pc.field(name).is_null(), column.is_null())
        # The ends of each page are where a wrong bound shows.
        ends = [end for page in column.chunks for end in pc.min_max(page).values()]
        cases = [("=", end) for end in ends]
        cases += [(choose([*COMPARISONS]), choose([choose(ends), choose(column)])) for _ in tries]
        for operator, cell in cases:
            if cell.is_valid:
                agree([(name, operator, literal(cell))], COMPARISONS[operator](column, cell))
        if (cell := choose(ends)).is_valid:
            agree(pc.field(name) >= cell, pc.greater_equal(column, cell))


def test_samples():
    for table in FROM_THE_SDK:
        check(table, range(4))


@pytest.mark.slow
def test_all_that_the_sdk_wrote(shared):
    for table in (shared / "fixtures/carbon").glob("*/"):
        check(table, range(3))


CELLS = {
    pa.bool_(): st.booleans(),
    pa.int8(): st.integers(-128, 127),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.string(): st.text(max_size=3) | st.just("é" * 150),
    pa.binary(): st.binary(min_size=1, max_size=3),
    pa.date32(): st.integers(-99_999, 99_999),
    pa.timestamp("ms"): st.integers(-(2**40), 2**40),
    pa.decimal128(7, 2): st.integers(-999, 999).map(lambda n: Decimal(n) / 100),
    pa.decimal128(30, 0): st.integers(-(10**25), 10**25).map(Decimal),
}


@settings(max_examples=12)
@given(st.data())
def test_written_tables(tmp_path_factory, data):
    columns = {
        f"c{n}": pa.array(data.draw(st.lists(st.none() | cells, min_size=9, max_size=9)), kind)
        for n, (kind, cells) in enumerate(CELLS.items())
    }
    table = tmp_path_factory.mktemp("filters") / "t"
    hr.write_carbon(table, pa.table({"id": range(9), **columns}), blocklet_rows=3)
    delete(data_file(table), {(1, 0): data.draw(st.sets(st.integers(0, 2)))})
    check(table, range(2))


def test_the_sdks_statistics_rule_out_blocklets():
    table = SAMPLES / "primitives_zstd"
    catalog, whole = CarbonCatalog(table), hr.read_carbon(table)
    ruled_out = {
        str(column.type)
        for name, column in zip(whole.column_names, whole.columns, strict=True)
        if not catalog.may_match(
            catalog.groups[0], Filters.of((name, ">", literal(pc.max(column))))
        )
    }
    assert ruled_out >= {"bool", "int16", "int32", "int64", "date32[day]", "timestamp[ms]"}


def test_statistics_that_cannot_be_true_bound_nothing(tmp_path):
    table = pa.table({"id": pa.array([1234, 5678], pa.int16())})
    for number, wrong in enumerate([2**40, -(2**40), 7]):
        hr.write_carbon(tmp_path / str(number), table)
        file = data_file(tmp_path / str(number))
        file.write_bytes(
            file.read_bytes().replace((5678).to_bytes(8), wrong.to_bytes(8, signed=True))
        )
        for filters in [pc.field("id") > 1000, [("id", ">", 1000)]]:
            assert hr.read_carbon(file, filters=filters) == table
