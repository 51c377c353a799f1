"""CarbonData tables with one file changed. A data file is taken apart and put together again, so
that a change gets past the lengths, offsets, compression and checksums around it."""

import json
import shutil
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import pyarrow as pa
from carbon.tables import FROM_THE_SDK, data_file, delete
from carbon_pages import CODECS, compress

import headrace as hr
from fuzz.mutation import JSON_VALUES, change_tree, changed_bytes
from headrace._formats.carbon import codecs
from headrace._formats.carbon.page import codec_of
from headrace._formats.carbon.writing import thrift as out
from headrace._formats.columnar import thrift

_THRIFT_VALUES = [True, 0, 1, -1, 2**31 - 1, b"", b"\xff", b"gzip", [], [0], [b""], {}, [{}]]
_NAMES = ["", "..", "a/b", "\0", "x" * 5000, "\u0663", "Success", "Marked for Delete"]


def _encoded(value: Any) -> out.Value:
    """Unlike our writer, it takes any ids and sizes."""
    if isinstance(value, dict):
        parts = ((out.i64(id)[1], *_encoded(part)) for id, part in value.items())
        return out.STRUCT, b"".join(bytes([kind]) + id + data for id, kind, data in parts) + b"\0"
    if isinstance(value, list):
        items = list(map(_encoded, value))
        return out.items(out.BOOL if not items or items[0][0] <= 2 else items[0][0], items)
    if type(value) is int:
        return out.i64(min(max(value, -(2**63)), 2**63 - 1))
    return out.flag(value) if type(value) is bool else out.binary(value)


def _changed_content(chance: Random, codec: str, data: bytes) -> bytes:
    plain = codecs.decompress(codec, data, codecs.size_of(codec, data)).tobytes()
    return compress(codec, changed_bytes(chance, plain))


def _change_page(chance: Random, chunk: thrift.Struct, body: bytes) -> bytes:
    number = chance.randrange(len(chunk[1]))
    page, start, size = chunk[1][number], chunk[2][number], chunk[3][number]
    codec, stored = codec_of(page, 0), body[start : start + size]
    runs = size - page.get(5, 0)
    parts = {3: stored[: page[3]], 4: stored[page[3] : runs], 5: stored[runs:]}
    packed = [(parts, 3)] * 3 + [(page[6], 2)] + [(chunk[4], id) for id in (2, 3) if 4 in chunk]
    plain = [(parts, id) for id in parts if parts[id]] + [(page[9], 0) for _ in page.get(9, ())] * 2
    if chance.random() < 0.6 or not plain:
        holder, id = chance.choice(packed)
        holder[id] = _changed_content(chance, codec, holder[id])
    else:
        holder, id = chance.choice(plain)
        holder[id] = changed_bytes(chance, holder[id])
    page |= {id: len(part) for id, part in parts.items()}
    stored = b"".join(parts.values())
    chunk[3][number] = len(stored)
    chunk[2][number + 1 :] = [at + len(stored) - size for at in chunk[2][number + 1 :]]
    return body[:start] + stored + body[start + size :]


def _changed_data_file(chance: Random, data: bytes) -> bytes:
    header, footer = thrift.parse(data)[0], thrift.parse(data, int.from_bytes(data[-8:]))[0]
    part = chance.choice(["header", "footer", "chunk", "chunk", "page", "page", "page"])
    chosen = chance.choice([at for blocklet in footer[4] for at in blocklet[2]])
    if part == "header":
        change_tree(chance, header, _THRIFT_VALUES)
    file = _encoded(header)[1]
    for blocklet in footer[4]:
        starts, lengths = blocklet[2], blocklet[3]
        for index, (start, stop) in enumerate(
            zip(starts[:], [*starts[1:], blocklet[5]], strict=True)
        ):
            top, body = data[start : start + lengths[index]], data[start + lengths[index] : stop]
            if start == chosen:
                chunk = thrift.parse(top)[0]
                if part == "chunk":
                    change_tree(chance, chunk, _THRIFT_VALUES)
                elif part == "page":
                    body = _change_page(chance, chunk, body)
                top = _encoded(chunk)[1]
            starts[index], lengths[index] = len(file), len(top)
            file += top + body
        blocklet[5] = len(file)
    if part == "footer":
        change_tree(chance, footer, _THRIFT_VALUES)
    return file + _encoded(footer)[1] + len(file).to_bytes(8)


def _changed(chance: Random, path: Path, data: bytes) -> bytes:
    if chance.random() < 0.1:
        return changed_bytes(chance, data)
    if path.suffix == ".carbondata":
        return _changed_data_file(chance, data)
    if data.startswith((b"{", b"[")):
        tree = [json.loads(data)]
        change_tree(chance, tree, JSON_VALUES, lambda chance, _: chance.choice(_NAMES))
        return "".join(map(json.dumps, tree)).encode()
    structs, at = [], 0
    while at < len(data):
        struct, at = thrift.parse(data, at)
        structs.append(struct)
    change_tree(chance, structs, _THRIFT_VALUES)
    return b"".join(_encoded(struct)[1] for struct in structs)


def _write_tables() -> None:
    numbers = np.arange(24)
    kinds = ("bool", "int16", "int64", "float32", "float64", "M8[ms]", "M8[D]")
    columns = {
        f"c{at}": pa.array(numbers.astype(kind), mask=numbers == 5) for at, kind in enumerate(kinds)
    }
    columns |= {
        "text": ["é" * (n % 3) for n in numbers],
        "blob": [bytes(n + 1) for n in numbers],
        "cost": pa.array([Decimal(int(n)) / 4 for n in numbers], pa.decimal128(30, 2)),
        "lists": [list(range(n % 4)) for n in numbers],
    }
    for codec in CODECS:
        hr.write_carbon(codec, pa.table(columns), compression=codec, blocklet_rows=16)
    delete(data_file("gzip"), {(0, 0): [1, 2], (1, 0): [0]})


class Fuzzer:
    def __init__(self) -> None:
        _write_tables()
        # They have encodings and side files that our writer does not make.
        for table in FROM_THE_SDK:
            skipped = shutil.ignore_patterns("*.parquet")
            shutil.copytree(table, table.name, ignore=skipped, copy_function=shutil.copyfile)
        self._tables = {
            table: hr.read_carbon(table).slice(1, 1) for table in sorted(Path().iterdir())
        }

    def attempt(self, chance: Random) -> None:
        table, sample = chance.choice(list(self._tables.items()))
        files = sorted(path for path in table.rglob("*") if path.is_file())
        path = chance.choice(files) if chance.random() < 0.3 else data_file(table)
        data = path.read_bytes()
        path.write_bytes(_changed(chance, path, data))
        try:
            self._read(chance, table, sample)
        finally:
            path.write_bytes(data)

    def _read(self, chance: Random, table: Path, sample: Any) -> None:
        filters = None
        column = chance.choice(sample.column_names)
        value = sample[column][0]
        if chance.random() < 0.4 and value.is_valid and not pa.types.is_nested(value.type):
            filters = [(column, chance.choice(["=", "<", ">="]), value.as_py())]
        hr.read_carbon(table, filters=filters).validate(full=True)
        if chance.random() < 0.3:
            list(hr.CarbonDataset(table, columns=[column], filters=filters).take(40))
