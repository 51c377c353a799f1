"""Datasets that petastorm wrote give the values that petastorm read."""

import hashlib
import json
from decimal import Decimal

import numpy as np
import pyarrow.parquet as pq
import pytest

from headrace._schema import stored
from headrace._schema.columns import decode_column, encode_column

CASES = ["rich", "timeseries", "nulls", "summary", "pyspark-3.2", "pyspark-4"]
CASES += ["legacy-0.4.0", "legacy-0.7.6"]


def footer(folder):
    return pq.read_metadata(folder / "dataset/_common_metadata").metadata


def check(value, expected):
    if not isinstance(expected, dict):
        assert (value.item() if isinstance(value, np.generic) else value) == expected
    elif "float" in expected:  # petastorm's NaN for a null.
        assert value is None
    elif "decimal" in expected:
        assert isinstance(value, Decimal)
        assert f"{value:f}" == expected["decimal"]
    elif "ns" in expected:
        assert value == np.datetime64(expected["ns"], "ns")
    elif "hex" in expected:
        assert value == bytes.fromhex(expected["hex"])
    else:
        assert (str(value.dtype), list(value.shape)) == (expected["dtype"], expected["shape"])
        assert value.flags.writeable
        if "mean" in expected:
            assert value.mean() == pytest.approx(expected["mean"], abs=0.5)
        else:
            assert hashlib.sha256(value.tobytes()).hexdigest() == expected["sha256"]


@pytest.mark.parametrize("case", CASES)
def test_values_are_exact_and_survive_being_written_again(shared, case):
    folder = shared / "fixtures/petastorm" / case
    expected = json.loads((folder / "expected.json").read_text())
    schema = stored.load_schema(footer(folder)[stored.SCHEMA_KEY])
    assert list(schema.fields) == [field["name"] for field in expected["fields"]]
    assert repr(stored.load_schema(stored.dump_schema(schema))) == repr(schema)
    rows = {row[expected["key"]]: row for row in expected.get("rows") or expected["sample_rows"]}
    seen = set()
    for path in (folder / "dataset").rglob("[!_.]*.parquet"):
        table = pq.ParquetFile(path).read()
        keys = table[expected["key"]].to_pylist()
        seen.update(keys)
        for name in table.column_names:
            field = schema.fields[name]
            values, failed = decode_column(field, table[name])
            again, failed_again = decode_column(field, encode_column(field, list(values)))
            assert failed == failed_again == {}
            for key, value, copy in zip(keys, values, again, strict=True):
                if key in rows:
                    check(value, rows[key][name])
                    check(copy, rows[key][name])
    assert seen >= rows.keys()


def test_indexes(shared):
    folder = shared / "fixtures/petastorm/rich"
    indexes = stored.load_indexes(footer(folder)[stored.INDEX_KEY])
    groups = json.loads((folder / "expected.json").read_text())["row_group_ids"]
    cases = json.loads((folder / "queries.json").read_text())["cases"]
    cases = [case for case in cases if case["kind"] == "SingleIndexSelector"]
    assert cases
    for case in cases:
        found = set().union(*map(indexes[case["index"]].get_row_group_indexes, case["values"]))
        assert [key for number in sorted(found) for key in groups[number]] == case["ids"]


@pytest.mark.parametrize("case", CASES[-2:])
def test_indexes_from_python_2(shared, case):
    folder = shared / "fixtures/petastorm" / case
    indexes = stored.load_indexes(footer(folder)[stored.INDEX_KEY])
    groups = json.loads((folder / "expected.json").read_text())["row_group_ids"]
    for number, keys in enumerate(groups):
        assert all(indexes["id"].get_row_group_indexes(key) == {number} for key in keys)
    assert indexes["sensor_name"].get_row_group_indexes("test_sensor") == set(range(10))
