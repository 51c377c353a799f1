"""JSON Lines of documents and of numbers, in batches."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import Race, race, reading
from benchmarks.rows import Row

DOCUMENTS, RECORDS = 32_000, 600_000
NUMBERS: dict[str, type] = {
    **dict.fromkeys(["id", "user", "count", "label"], int),
    **dict.fromkeys(["x", "y", "z", "score"], float),
}

Batch = dict[str, NDArray[Any]]
Types = dict[str, type]


def write_documents(path: Path) -> None:
    """Texts of about 3 kB in paragraphs. Every other one has curly quotes and accents."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(rng.choice(letters, size)) for size in rng.integers(2, 9, 20_000)]
    plain = np.array(words + ['"so"'] * 60 + ["end.\n"] * 400, object)
    wide = np.array([*plain, *["it\u2019s", "caf\xe9"] * 100], object)
    with path.open("w", encoding="utf-8") as file:
        for n, size in enumerate(rng.lognormal(5.8, 0.9, DOCUMENTS).astype(int)):
            text = " ".join(rng.choice(wide if n % 2 else plain, size))
            meta = {"url": f"https://example.org/{words[n % 999]}/{n}", "score": rng.random()}
            print(json.dumps({"id": n, "text": text, "meta": meta}, ensure_ascii=False), file=file)


def write_numbers(path: Path) -> None:
    rng = np.random.default_rng(0)
    integers = rng.integers(0, [10**6, 100, 2], (RECORDS, 3)).tolist()
    floats = rng.normal(0, [1, 100, 10, 1], (RECORDS, 4)).round(6).tolist()
    with path.open("w") as file:
        for n, (whole, real) in enumerate(zip(integers, floats, strict=True)):
            print(json.dumps(dict(zip(NUMBERS, [n, *whole, *real], strict=True))), file=file)


def as_array(column: Any) -> NDArray[Any]:
    polars = isinstance(column, pl.Series)
    array: NDArray[Any] = column.to_numpy() if polars else column.to_numpy(zero_copy_only=False)
    return array


def sliced(tables: Iterator[Any], types: Types, size: int) -> Iterator[Batch]:
    """From Arrow or Polars. The last batch of each table is short, which saves the peers a copy."""
    for table in tables:
        for at in range(0, len(table), step := size if str in types.values() else len(table)):
            part = table.slice(at, step)
            arrays = {key: as_array(part[key]) for key in types}
            for start in range(0, len(part), size):
                yield {key: array[start : start + size] for key, array in arrays.items()}


def with_pyarrow(path: Path, types: Types, size: int, whole: bool) -> Iterator[Batch]:
    kinds = {int: pa.int64(), float: pa.float64(), str: pa.string()}
    schema = pa.schema({key: kinds[kind] for key, kind in types.items()})
    options = pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    if whole:
        return sliced(pa.json.read_json(path, parse_options=options).to_batches(), types, size)
    return sliced(pa.json.open_json(path, parse_options=options), types, size)


def with_duckdb(path: Path, types: Types, size: int) -> Iterator[Batch]:
    kinds = {int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}
    columns = {key: kinds[kind] for key, kind in types.items()}
    with duckdb.connect() as connection:
        rows = connection.read_json(str(path), columns=columns, format="newline_delimited")
        yield from sliced(rows.to_arrow_reader(16 * size), types, size)


def with_polars(path: Path, types: Types, size: int, whole: bool) -> Iterator[Batch]:
    rows = pl.scan_ndjson(path, schema=pl.Schema(types))
    return sliced(iter([rows.collect()] if whole else rows.collect_batches()), types, size)


def stacked(rows: list[Any], types: Types, getter: Callable[[str], Any]) -> Batch:
    return {
        key: np.fromiter(map(getter(key), rows), object if kind is str else kind, len(rows))
        for key, kind in types.items()
    }


def with_msgspec(path: Path, types: Types, size: int) -> Iterator[Batch]:
    decoder = msgspec.json.Decoder(msgspec.defstruct("Record", list(types.items()), gc=False))
    with path.open("rb") as file:
        while text := file.read(1 << 18) + file.readline():
            rows = decoder.decode_lines(text)
            for at in range(0, len(rows), size):
                yield stacked(rows[at : at + size], types, attrgetter)


def with_orjson(path: Path, types: Types, size: int) -> Iterator[Batch]:
    with path.open("rb", 1 << 20) as file:
        while rows := list(map(orjson.loads, islice(file, size))):
            yield stacked(rows, types, itemgetter)


def beside_peers(path: Path, types: Types, size: int, columns: list[str] | None) -> Race:
    def content(batches: list[Batch]) -> NDArray[Any]:
        return np.column_stack([np.concatenate([b[key] for b in batches]) for key in types])

    given = path, types, size
    peers = {
        "pyarrow": partial(with_pyarrow, *given, False),
        "pyarrow, whole file": partial(with_pyarrow, *given, True),
        "DuckDB": partial(with_duckdb, *given),
        "Polars": partial(with_polars, *given, False),
        "Polars, whole file": partial(with_polars, *given, True),
        "msgspec": partial(with_msgspec, *given),
        "orjson": partial(with_orjson, *given),
    }
    return race(
        lambda: hr.JsonDataset(path, columns=columns).batch(size),
        peers,
        path.stat().st_size / 1e6,
        "MB",
        content=content,
        bare=reading(path),
    )


def measure() -> Iterator[Row]:
    documents = generated("documents.jsonl", write_documents)
    work = '`JsonDataset(..., columns=["text"]).batch(256)`: documents of 3 kB, as `str`'
    found = beside_peers(documents, {"text": str}, 256, ["text"])
    yield found.row("JSON documents", work, reach=1.3, aim=2.5)
    work = "`JsonDataset(...).batch(4096)`: 4 integers and 4 floats a row"
    found = beside_peers(generated("numbers.jsonl", write_numbers), NUMBERS, 4096, None)
    yield found.row("JSON numbers", work, reach=2.5, aim=5)
