"""JSON records, each of which must give what `json.loads` does, or fail where that fails."""

import json
import struct
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

import headrace as hr
from fuzz.mutation import EDGES, changed_bytes

_KEYS = ["a", "b", "c", "b.c", "", 'q"\\', "é", "a key of more than sixteen bytes"]
_COLUMNS = [None, None, ["a"], ["c", "b.c", "b.a"], ["b", "b.c"], _KEYS]
_LETTERS = 'abc  "\\/\n\t\0\x7féß€\ud7ff\uffff😀\U0010ffff'
_SPELLINGS = [
    *("-0", "-0.0", "1E5", "1e+400", "-1e-400", "4.9e-324", "2.2250738585072011e-308", "0e999"),
    *("NaN", "Infinity", "-Infinity", "9007199254740993", "9007199254740993.0", "1" + "0" * 30),
    *("0.000000000000000000000012345678901234567", '"\\ud800"', '"\\uD83D\\uDE00\\/"'),
]
_WRONG = [
    "01",
    "1.",
    ".5",
    "+1",
    "1e",
    "-",
    "-NaN",
    "nan",
    "tru",
    "[1,]",
    '"\\x"',
    '"\\u12"',
    "{,}",
]


def _text(chance: Random, text: str) -> str:
    return json.dumps(text, ensure_ascii=chance.random() < 0.3)


def _number(chance: Random) -> str:
    (any_float,) = struct.unpack("d", chance.randbytes(8))
    whole = chance.randrange(10 ** chance.randrange(1, 21)) * chance.choice([1, -1])
    small = round(chance.gauss(0, 100), chance.randrange(18))
    return json.dumps(chance.choice([any_float, whole, small, chance.choice(EDGES), 1]))


def _value(chance: Random, shape: Random, depth: int) -> str:
    """Most lines of a file have the keys and types that `shape` draws."""
    space = chance.choice(["", "", " ", " ", " \t\r"])
    kind = shape.randrange(8) if depth else 7
    if chance.random() < 0.03:
        return chance.choice(_WRONG if chance.random() < 0.2 else _SPELLINGS)
    if depth > 3 or (depth and chance.random() < 0.05):
        kind = chance.randrange(4)
    if kind < 2:
        return _number(chance)
    if kind == 2:
        return chance.choice(["true", "false", "null"])
    if kind < 5:
        return _text(chance, "".join(chance.choices(_LETTERS, k=chance.randrange(40))))
    if kind == 5:
        return f"[{space}{f',{space}'.join(_number(chance) for _ in range(chance.randrange(4)))}]"
    if kind == 6:
        return f"[{','.join(_value(chance, chance, depth + 1) for _ in range(shape.randrange(3)))}]"
    keys = shape.sample(_KEYS, shape.randrange(5))
    keys += chance.choices(_KEYS, k=chance.random() < 0.05)
    parts = (f"{_text(chance, key)}:{space}{_value(chance, shape, depth + 1)}" for key in keys)
    return f"{{{space}{f'{space},{space}'.join(parts)}}}"


def _same(found: Any, wanted: Any) -> bool:
    if type(wanted) is dict:
        keys = type(found) is dict and list(found) == list(wanted)
        return keys and all(_same(found[key], wanted[key]) for key in wanted)
    if type(wanted) is list and isinstance(found, np.ndarray):
        floats = float in map(type, wanted)
        exact = all(type(item) is float or item == float(item) for item in wanted) or not floats
        numbers = np.array(wanted, np.float64 if floats else np.int64)
        return exact and (found.dtype, found.tobytes()) == (numbers.dtype, numbers.tobytes())
    if type(wanted) is list:
        small = wanted and all(
            type(v) is float or (type(v) is int and abs(v) < 2**53) for v in wanted
        )
        return not small and repr(found) == repr(wanted)
    if type(wanted) in (bool, float) or (type(wanted) is int and -(2**63) <= wanted < 2**63):
        return type(found) is np.dtype(type(wanted)).type and repr(found.item()) == repr(wanted)
    return type(found) is type(wanted) and found == wanted


def _wanted(line: bytes, columns: list[str] | None) -> Any:
    try:
        record = json.loads(line.decode("utf-8-sig"))
    except ValueError:
        return None
    if type(record) is not dict or not columns:
        return record if type(record) is dict else None

    def at(value: Any, keys: list[str]) -> Any:
        return (
            (at(value.get(keys[0]), keys[1:]) if type(value) is dict else None) if keys else value
        )

    return {k: at(record, k.split(".")) if record.get(k) is None else record[k] for k in columns}


class Fuzzer:
    def attempt(self, chance: Random) -> None:
        shape, columns = chance.random(), chance.choice(_COLUMNS)
        count = chance.choice([1, 2, 200])
        lines = [_value(chance, Random(shape), 0).encode() for _ in range(count)]
        lines = [changed_bytes(chance, line) if chance.random() < 0.2 else line for line in lines]
        # The first line keeps damage from changing how the file is laid out.
        text = b"\n".join([_value(Random(1), Random(shape), 0).encode(), *lines])
        Path("mutant.jsonl").write_bytes(text)
        errors = []
        with iter(hr.JsonDataset("mutant.jsonl", columns=columns)) as rows:
            for number, line in enumerate(text.split(b"\n"), 1):
                if not line.strip():
                    continue
                try:
                    found = next(rows)
                except hr.FormatError as error:
                    errors.append(error)
                    found = None
                assert found is not None or str(errors[-1]).startswith(f"mutant.jsonl:{number}: ")
                assert _same(found, _wanted(line, columns)), (line, columns, found)
            assert next(rows, None) is None
        if errors:
            raise errors[0]
