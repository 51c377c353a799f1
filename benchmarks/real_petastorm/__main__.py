"""Shows that the real petastorm reads what `write_dataset` writes: `make petastorm`."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import headrace as hr
from benchmarks.real_petastorm import real_petastorm
from headrace._schema import spark
from headrace._storage.folder import Folder
from headrace._storage.staging import Staging

Row = dict[str, Any]
Field = hr.UnischemaField
Image = hr.CompressedImageCodec

INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
NUMBERS: tuple[Any, ...] = (np.bool_, *INTEGERS, np.float16, np.float32, np.float64)
IMAGES = {"png": (np.uint8, np.uint16), "tiff": (np.uint8,), "bmp": (np.uint8,)}
JPEG_ERROR = 6
SCHEMA = hr.Unischema(
    "Everything",
    [
        Field("id", np.int64, ()),
        Field("site", np.str_, (), hr.ScalarCodec(spark.TYPES["StringType"]())),
        Field("shard", np.int32, (), hr.ScalarCodec()),
        Field("flag", np.bool_, ()),
        *(Field(f"scalar_{np.dtype(kind)}", kind, ()) for kind in NUMBERS),
        Field("widened", np.uint8, (), hr.ScalarCodec(spark.TYPES["ShortType"]())),
        Field("text", np.str_, ()),
        Field("blob", np.bytes_, ()),
        Field("price", Decimal, (), hr.ScalarCodec(spark.DecimalType(10, 2))),
        Field("ratio", Decimal, ()),
        Field("day", np.datetime64, (), hr.ScalarCodec(spark.TYPES["DateType"]())),
        Field("moment", np.datetime64, ()),
        Field("maybe_text", np.str_, (), nullable=True),
        Field("maybe_number", np.int32, (), nullable=True),
        Field("maybe_array", np.float32, (None,), hr.NdarrayCodec(), nullable=True),
        *(Field(f"array_{np.dtype(kind)}", kind, (2, 3), hr.NdarrayCodec()) for kind in NUMBERS),
        Field("zipped", np.float64, (None, 2), hr.CompressedNdarrayCodec()),
        Field("words", np.str_, (None,), hr.NdarrayCodec()),
        *(
            Field(f"{form}_{np.dtype(kind)}_{len(shape)}", kind, shape, Image(form))
            for form, kinds in IMAGES.items()
            for kind in kinds
            for shape in [(5, 7), (5, 7, 3)]
        ),
        Field("webp", np.uint8, (5, 7, 3), Image("webp")),
        Field("jpeg", np.uint8, (16, 16, 3), Image("jpeg", 95)),
    ],
)


def make_row(number: int) -> Row:
    rng = np.random.default_rng(number)

    def draw(kind: Any, shape: tuple[int, ...]) -> Any:
        if kind in INTEGERS:
            limits = np.iinfo(kind)
            return rng.integers(limits.min, limits.max, shape, kind, endpoint=True)[()]
        return (rng.normal(size=shape) > 0 if kind is np.bool_ else rng.normal(size=shape)).astype(
            kind
        )[()]

    odd = number % 2 == 1
    row: Row = {
        "id": np.int64(number),
        "site": ("north", "south side", "é")[number % 3],
        "shard": np.int32((2, 10)[number // 3 % 2]),
        "text": f"naïve {number}",
        "blob": b"\xff\x00%d" % number,
        "price": Decimal(number) / 4,
        "ratio": Decimal(number) / 1024,
        "day": np.datetime64("2020-02-28") + number,
        "moment": np.datetime64("2020-02-28T01:02:03.000004") + number,
        "maybe_text": "there" if odd else None,
        "maybe_number": np.int32(number) if odd else None,
        "maybe_array": draw(np.float32, (number % 3,)) if odd else None,
        "zipped": draw(np.float64, (number % 4, 2)),
        "words": np.array(["a", "bé" * number]),
        "jpeg": np.full((16, 16, 3), (200, 5 * number % 256, 20), np.uint8),
    }
    rest = (field for name, field in SCHEMA.fields.items() if name not in row)
    return row | {field.name: draw(field.numpy_dtype, field.shape) for field in rest}


def compare(read: list[Row], written: list[Row]) -> None:
    np.testing.assert_equal([row["id"] for row in read], [row["id"] for row in written])
    for got, row in zip(read, written, strict=True):
        np.testing.assert_equal(list(got), list(SCHEMA.fields))
        for name, value in row.items():
            where = f"row {row['id']}, field {name}"
            if name == "jpeg":
                np.testing.assert_allclose(got[name], value, atol=JPEG_ERROR, err_msg=where)
            else:
                np.testing.assert_array_equal(got[name], value, where, strict=True)


def cases(top: Path) -> Iterator[tuple[str, Path, list[Row]]]:
    """What was done, where, and the rows that should be there, in order."""
    rows = list(map(make_row, range(36)))
    old, new = rows[:24], rows[24:]

    def write(path: Path, rows: list[Row], **options: Any) -> None:
        hr.write_dataset(path, rows, SCHEMA, row_group_rows=5, **options)

    for compression in ("snappy", "zstd", "gzip", "brotli", "lz4", "none"):
        write(top / compression, old, compression=compression)
        yield f"every codec and type, {compression}", top / compression, old

    for by in ([], ["site"], ["site", "shard"], ["flag"], ["day"]):

        def stored(rows: list[Row], by: list[str] = by) -> list[Row]:
            return sorted(rows, key=lambda row: [str(row[name]) for name in by])

        path = top / "-".join(["by", *by])
        write(path, old, partition_by=by)
        yield f"partition_by={by}", path, stored(old)
        for how in ("in one exchange", "in steps, as on a store"):
            with patch.object(Staging, "exchange", Staging.exchange if "one" in how else _never):
                if "steps" in how:
                    # The files arrive, but the write ends before it can commit or remove them.
                    with _dying_after(Folder.move_in):
                        write(path, new, mode="append")
                    yield "  after an append that was cut short", path, stored(old)
                write(path, new, mode="append")
                yield f"  appended {how}", path, stored(rows)
                write(path, old, mode="overwrite", partition_by=by)
                yield f"  overwritten {how}", path, stored(old)


def _never(*_: object) -> bool:
    return False


@contextmanager
def _dying_after(step: Callable[..., None]) -> Iterator[None]:
    def die(*args: Any) -> None:
        step(*args)
        raise KeyboardInterrupt

    with (
        suppress(KeyboardInterrupt),
        patch.object(Folder, step.__name__, die),
        patch.object(Folder, "remove"),
    ):
        yield


def main() -> None:
    with tempfile.TemporaryDirectory() as top, real_petastorm() as petastorm:
        for what, path, rows in cases(Path(top)):
            compare(petastorm("rows", path.as_uri()), rows)
            print(f"{what}: {len(rows)} rows of {len(SCHEMA.fields)} fields are equal")


if __name__ == "__main__":
    main()
