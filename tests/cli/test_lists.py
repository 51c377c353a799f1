"""Values in lists that vary in length are converted by the same rules as any others."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

LONG = 0.123456789012
SHORT = float(np.float32(LONG))


def stored(column):
    pq.write_table(pa.table({"x": column}), "in.parquet")
    return "in.parquet"


def test_tfrecord_rounds_only_when_asked(error, output, report):
    path = stored([[LONG, 1.0], [2.0, 3.0, 4.0]])
    assert "Pass --float32" in error("convert", path, "out.tfrecord")
    output("convert", path, "out.tfrecord", "--float32")
    assert report("head", "out.tfrecord")["rows"] == [[[0.12345679, 1]], [[2, 3, 4]]]


def test_tfrecord_has_dates_as_text(output, report):
    output("convert", stored([[dt.date(2024, 2, 29)] * 2, []]), "out.tfrecord")
    assert report("head", "out.tfrecord")["rows"] == [[["2024-02-29"] * 2], [[]]]


def test_no_rows_make_no_record(output):
    output("convert", stored(pa.array([], pa.list_(pa.int64()))), "out.tfrecord")
    assert list(hr.TFRecordDataset("out.tfrecord")) == []


def test_a_table_refuses_them(error):
    assert "length varies" in error("convert", stored([[True, False], [True]]), "out.txt")


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        (lambda t: t, lambda v: v),
        (pa.list_, lambda v: [v, None]),
        (pa.large_list, lambda v: [v]),
        (lambda t: pa.list_(t, 1), lambda v: [v]),
        (lambda t: pa.struct({"a": pa.list_(t), "b": pa.int8()}), lambda v: {"a": [v], "b": 1}),
        (lambda t: pa.map_(pa.string(), t), lambda v: [("a", v)]),
    ],
)
def test_float32_at_any_depth(error, output, kind, cell):
    wide = kind(pa.float64())
    output("convert", stored(pa.array([cell(LONG), cell(None)], wide)), "out.parquet", "--float32")
    found = pq.read_table("out.parquet")["x"]
    assert (found.type, found.to_pylist()) == (kind(pa.float32()), [cell(SHORT), cell(None)])
    path = stored(pa.array([cell(1e300)], wide))
    assert "1e+300 as a float32" in error("convert", path, "out.parquet", "--float32")
