"""NumPy files and token shards. What is read must be what NumPy reads."""

import gzip
import io
import re
import zipfile
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np

import headrace as hr
from fuzz.mutation import changed_bytes, changed_number

_FIELDS = [("id", ">i2"), ("text", "U2"), ("box", [("at", "f4", 2)])]
_ARRAYS = [
    np.arange(12, dtype="u2"),
    np.arange(12, dtype=">i8").reshape(3, 2, 2),
    np.arange(12.0).reshape(3, 4).copy("F"),
    np.array(["a", "bc", ""]),
    np.ones(3, _FIELDS),
]
_WORDS = b"|O |S0 <U0 |V3 |b1 <f16 <M8 >m8[s] (2,)i4 i4,i4 T True False () [] {} -1".split()
_MOST_ROWS = 64


def _changed_header(chance: Random, data: bytes) -> bytes:
    """One of its words or numbers, with the length kept true."""
    end = data.index(b"\n") + 1
    old = chance.choice(list(re.finditer(rb"\b\d+\b|[<>|]\w+|True|False", data[10:end])))
    number = old[0].isdigit()
    new = b"%d" % changed_number(chance, int(old[0])) if number else chance.choice(_WORDS)
    text = old.string[: old.start()] + new + old.string[old.end() :]
    return data[:8] + len(text).to_bytes(2, "little") + text + data[end:]


def _zipped(chance: Random, members: list[bytes]) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number, member in enumerate(members):
            method = chance.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
            archive.writestr(zipfile.ZipInfo(f"x{number}.npy"), member, method)
    return file.getvalue()


class Fuzzer:
    def __init__(self) -> None:
        self._seeds = []
        for array in _ARRAYS:
            np.save(file := io.BytesIO(), array)
            self._seeds.append(file.getvalue())

    def attempt(self, chance: Random) -> None:
        data, inside = chance.choice(self._seeds), chance.random() < 0.7
        if inside:
            data = chance.choice([changed_bytes, _changed_header])(chance, data)
        way = chance.choice(["plain", "plain", "gzip", "zip"])
        stored = gzip.compress(data, mtime=0) if way == "gzip" else data
        if way == "zip":
            stored = _zipped(chance, [data] * chance.randint(1, 2))
        Path("mutant").write_bytes(stored if inside else changed_bytes(chance, stored))
        if tokens := chance.random() < 0.2:
            dtype, stride = chance.choice([None, "u2", "i8"]), chance.randint(1, 9)
            dataset = hr.TokenDataset("mutant", 3, dtype=dtype, stride=stride)
        else:
            dataset = hr.NpyDataset("mutant")
        rows = list(
            islice(dataset.global_shuffle() if chance.random() < 0.5 else dataset, _MOST_ROWS)
        )
        if inside and not tokens and 0 < len(rows) < _MOST_ROWS:
            expected = np.load(io.BytesIO(data))
            if expected.dtype.kind in "iuf":
                found = np.array([row["x0"] if way == "zip" else row for row in rows])
                assert sorted(map(repr, found.tolist())) == sorted(map(repr, expected.tolist()))
