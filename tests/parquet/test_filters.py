import operator
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from math import inf, nan

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import headrace as hr

COLUMNS = {
    "i": (pa.int8(), [-128, -1, 0, 5, 127]),
    "u": (pa.uint32(), [0, 7, 2**31, 2**32 - 1]),
    "w": (pa.uint64(), [0, 2**63, 2**64 - 2, 2**64 - 1]),
    "f": (pa.float64(), [nan, -inf, 0.0, 0.1, inf]),
    "s": (pa.string(), ["", "a", "z" * 5000, "z" * 5001, "é"]),
    "c": (pa.dictionary(pa.int8(), pa.string()), ["a", "b"]),
    "b": (pa.bool_(), [False, True]),
    "d": (pa.decimal128(30, 2), list(map(Decimal, ["-1.50", "0.00", "1.28", "1E+25"]))),
    "day": (pa.date32(), [date(1, 1, 1), date(1969, 12, 31), date(2020, 1, 1)]),
    "t": (pa.timestamp("s", "UTC"), [datetime(y, 1, 1, tzinfo=UTC) for y in (1900, 2000, 3000)]),
}
BETWEEN = {"i": [0.5, 1000, -inf], "u": [-1], "w": [-1, 2**70], "d": [1, Decimal("1.275")]}
OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
OPERATORS |= {">": operator.gt, ">=": operator.ge}


def passes(row, column, op, given):
    cell = row[column]
    if op in OPERATORS:
        return cell is not None and OPERATORS[op](cell, given)
    return any(cell == v or (cell != cell and v != v) for v in given) == (op == "in")


def ids(files, filters):
    return [row["id"] for row in hr.ParquetDataset(files, columns=["id"], filters=filters)]


def test_a_filtered_read_equals_filtering_a_full_read(write):
    rng = random.Random(0)
    cells = {name: rng.choices([*values, None], k=40) for name, (_, values) in COLUMNS.items()}
    table = pa.table({name: pa.array(cells[name], COLUMNS[name][0]) for name in cells})
    table = table.append_column("id", pa.array(range(40)))
    rows = []
    for part, (folder, key) in enumerate(
        [("1", 1), ("2", 2), ("__HIVE_DEFAULT_PARTITION__", None)]
    ):
        write(table[part * 14 :][:14], f"t/k={folder}/a.parquet", row_group_size=part + 2)
        rows += (row | {"k": key} for row in table[part * 14 :][:14].to_pylist())

    def condition():
        column, op = rng.choice([*COLUMNS, "k"]), rng.choice([*OPERATORS, "in", "not in"])
        values = [1, 2] if column == "k" else COLUMNS[column][1] + BETWEEN.get(column, [])
        given = rng.choice(values) if op in OPERATORS else rng.choices([*values, None], k=2)
        return column, op, given

    for _ in range(250):
        filters = [
            [condition() for _ in range(rng.choice([1, 1, 2]))]
            for _ in range(rng.choice([1, 1, 2]))
        ]
        kept = [r["id"] for r in rows if any(all(passes(r, *c) for c in cs) for cs in filters)]
        assert ids("t", filters) == kept, filters


@pytest.mark.parametrize(
    "filters",
    [
        [("x", "!=", 1.0)],
        [("x", "not in", [1.0])],
        [("x", "in", [None, nan])],
        [("y", "in", [0.1])],
        [("y", "=", 0.1)],
        pc.field("x").is_null() | (pc.field("id") + 1 > 3),
        pc.field("st", "a") == 2,
    ],
    ids=str,
)
def test_filters_mean_what_they_do_in_pyarrow(write, filters):
    y = pa.array([0.1, 0.2, 0.3, 0.4], pa.float32())
    st = [{"a": n} for n in range(4)]
    table = pa.table({"id": range(4), "x": [1.0, None, nan, 2.0], "y": y, "st": st})
    expected = table.filter(pq.filters_to_expression(filters))["id"].to_pylist()
    assert ids(write(table, row_group_size=2), filters) == expected


@pytest.mark.parametrize(
    ("filters", "groups"),
    [
        ([("id", ">=", 25)], 2),
        ([("text", "in", ("03", "04"))], 1),
        ([("day", "<", "1970-01-11")], 1),
        ([("price", ">", 29.5)], 1),
        ([("k", "=", 1), ("id", "<", 25)], 1),
        ((pc.field("k") == 1) & (pc.field("id") < 25), 1),
        (pc.field("text") == "03", 1),
    ],
    ids=str,
)
def test_folders_and_statistics_rule_out_groups(write, filters, groups):
    for k in range(2):
        n = range(20 * k, 20 * k + 20)
        columns = {"id": n, "text": [f"{i:02}" for i in n], "day": pa.array(n, pa.date32())}
        write(columns | {"price": list(map(Decimal, n))}, f"t/k={k}/a", row_group_size=10)
    dataset = hr.ParquetDataset("t", filters=filters)
    assert len(dataset._node._splits()) == groups
    assert dataset.cardinality() == hr.UNKNOWN_CARDINALITY
    assert list(dataset)
    assert len(hr.ParquetDataset("t", filters=[("k", "=", 1)])) == 20
    assert len(hr.ParquetDataset("t", filters=pc.field("k") > 0)) == 20


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([("nope", "=", 1)], "no column 'nope'"),
        ([("id", "~", 1)], "must use one of"),
        ([("id", "=", None)], "compares with None"),
        ([("id", "in", "ab")], "needs a list"),
        ([("id", "=", "one")], "cannot compare its int64 with 'one'"),
        ("id > 1", "filters must be"),
        (pc.field("nope") > 1, "does not fit"),
    ],
    ids=str,
)
def test_a_bad_filter_is_refused(write, filters, message):
    with pytest.raises(hr.HeadraceError, match=message):
        ids(write({"id": [1]}), filters)


@pytest.mark.parametrize("field", [pc.field("st", 0), pc.field(0)], ids=str)
def test_a_field_that_is_given_by_its_position_is_refused(write, field):
    with pytest.raises(hr.ArgumentError, match="by its name"):
        ids(write(pa.table({"id": [1], "st": [{"a": 1}]})), field == 1)
