"""The datasets that petastorm wrote, and how values compare with those that it read."""

import hashlib
import json
from datetime import date
from decimal import Decimal

import numpy as np

ROW_CASES = [
    "rich",
    "timeseries",
    "nulls",
    "summary",
    "pyspark-3.2",
    "pyspark-4",
    "legacy-0.4.0",
    "legacy-0.7.6",
]
CASES = [*ROW_CASES, "plain"]


class Case:
    """`expected` is its expected.json, with the right values where petastorm's are a defect."""

    def __init__(self, shared, name):
        self.folder = shared / "fixtures" / "petastorm" / name
        self.dataset = self.folder / "dataset"
        self.url = self.dataset.as_uri()
        self.expected = self.json("expected.json")
        self.key = self.expected["key"]
        self.fields = [field["name"] for field in self.expected["fields"]]
        rows = self.expected.get("rows") or self.expected["sample_rows"]
        self.ids = self.expected.get("ids") or [row[self.key] for row in rows]
        self.rows = {row[self.key]: row for row in rows}
        for row in rows:
            if name == "nulls" and row["n_float"] == {"float": "nan"}:
                row["n_float"] = None
            if name == "summary" and row["site"] == "x%2Fy%3Az":
                row["site"] = "x/y:z"

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def check(self, rows):
        """All the rows, as dicts, in the order of an unshuffled read."""
        assert [int(row[self.key]) for row in rows] == self.ids
        for row in rows:
            assert list(row) == self.fields
            self.check_row(row)

    def check_row(self, row):
        """It may have only some fields, with the key among them."""
        key = int(row[self.key])
        for name, value in row.items() if key in self.rows else ():
            expected = self.rows[key][name]
            assert matches(value, expected), f"{name} of {key} is {value!r}, not {expected!r}"
            if isinstance(expected, dict) and "mean" in expected and self._has_arrays():
                with np.load(self.folder / "expected.npz") as arrays:
                    assert np.abs(value - arrays[f"{name}.{key}"].astype(float)).mean() < 2

    def _has_arrays(self):
        return (self.folder / "expected.npz").exists()


def matches(value, expected):
    """Text may be `str` or `bytes`."""
    if expected is None or value is None:
        return value is expected
    if isinstance(expected, list):
        return len(value) == len(expected) and all(map(matches, value, expected))
    if isinstance(expected, str):
        return value == (expected.encode() if isinstance(value, bytes) else expected)
    if not isinstance(expected, dict):
        plain = value.item() if isinstance(value, np.generic) else value
        return type(plain) is type(expected) and plain == expected
    if "float" in expected:
        return repr(float(value)) == expected["float"]
    if "decimal" in expected:
        return isinstance(value, Decimal) and format(value, "f") == expected["decimal"]
    if "ns" in expected:
        moment = np.datetime64(value) if isinstance(value, date) else value
        return int(moment.astype("M8[ns]").astype(np.int64)) == expected["ns"]
    if "hex" in expected:
        return isinstance(value, bytes) and bytes.hex(value) == expected["hex"]
    if (str(value.dtype), list(value.shape)) != (expected["dtype"], expected["shape"]):
        return False
    if "mean" in expected:
        return abs(value.mean() - expected["mean"]) < 1
    return hashlib.sha256(value.tobytes()).hexdigest() == expected["sha256"]
