"""Sound inputs for the targets in kernel/: the options, in the order that each reads them, and
then the content."""

import io
import struct
import tarfile
from collections.abc import Callable, Iterator
from itertools import product
from random import Random
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from carbon_pages import MARK, prefixed, shorts, tagged
from PIL import Image

import headrace as hr
from headrace._formats.carbon.writing import thrift as out

Seeds = Iterator[bytes]

_SPELLINGS = ["%d", "%.3f", "%g", "%.8e", "%.18e", "%+.17g", "%8.2f"]
_ODD = [
    *("nan", "-inf", "1.#IND00", "#N/A", "#DIV/0!", '"1"', "1D5", "6.07-277", "-999", "NA", ""),
    *("16777217", "1e39", "1e-45", "9223372036854775808", "0.1000000000000000000000001", "#c"),
]


def _seed(content: bytes, *options: int) -> bytes:
    return bytes(options).ljust(16, b"\0") + content


def _table() -> Seeds:
    chance = Random(0)
    for (at, delimiter), dtype in product(enumerate(" ,\t; |"), range(12)):
        width, spelling = (
            chance.choice([1, 3, 9]),
            chance.choice(_SPELLINGS if dtype < 4 else ["%d"]),
        )
        cells = [spelling % chance.uniform(-127 * (dtype < 8), 127) for _ in range(54)]
        cells[chance.randrange(54)] = chance.choice(_ODD)
        rows = [delimiter.join(cells[n : n + width]) for n in range(0, 54, width)]
        text = chance.choice(["\n", "\r\n"]).join(["\ufeff# top" + " " * 40, *rows, "#" * 110])
        yield _seed(text.encode(), at, dtype, width, 0, dtype % 8, 0, chance.randrange(4))
    for (at, delimiter), digits, sign in product(enumerate(" ,"), (2, 7, 10), " -"):  # Stencils.
        cells = [f"{chance.uniform(-99, 99):{sign}.{digits}e}" for _ in range(96)]
        rows = [delimiter.join(cells[n : n + 2]) for n in range(0, 96, 2)]
        yield _seed("\n".join(rows).encode(), at, digits % 2, 2)
    for cell in _ODD:
        yield _seed(f"{cell},2\n".encode(), 1, 0, 2)
    yield _seed(b"x y z\n" + b"  1  2  3\n" * 20, 0, 0, 3, 0, 0, 0, 0, 0, 0, 242, 0, 0, 0, 1)
    yield _seed(b"run 7\nx,y,z\n" + b"1,2,3\n" * 40, 1, 0, 3, *[0] * 10, 2, 1)


def _csv() -> Seeds:
    chance = Random(0)
    texts = ["a", " b ", '"c"', ' "d,\n" ', '"e""f"', 'g"', "2024-03-14", "x" * 40, *_ODD]
    for (at, delimiter), width, spelling in product(enumerate(",;\t"), (1, 3, 5), _SPELLINGS):
        rows = [[spelling % chance.uniform(-999, 999) for _ in range(width)] for _ in range(12)]
        for row in rows:
            row[1:2] = chance.choices(texts, k=width > 1)
        text = chance.choice(["\n", "\r\n", "\r"]).join(map(delimiter.join, rows))
        yield _seed(text.encode(), at, width - 1)


def _lines() -> Seeds:
    for end in (b"\n", b"\r\n", b"\r"):
        yield _seed(end.join(b"x" * (n * n % 90) for n in range(20)), 0, 0, 10)


def _literal() -> Seeds:
    reals = ["-1.5", "3e-07", "0x1.8p3", "nan(0x1)", "-inf", "65504", "0.1234567890123456789"]
    kinds = [reals] * 4 + [[f"({real}, 2)" for real in reals]] * 2 + [["0", "127", "1e1"]] * 8
    for number, values in enumerate([*kinds, ["true", "false", "1"]]):
        lines = [f"({n // 6}, {n % 6}): {values[n % len(values)]}\n" for n in range(30)]
        yield _seed("".join(lines).encode(), number, 2, 5, 6, number % 2)
        yield _seed(f"(): {values[0]}\r\n".encode(), number)


def _sized(tag: int, body: bytes) -> bytes:
    return bytes([tag, len(body)]) + body


def _records() -> Seeds:
    for count in (1, 3, 40):
        numbers = np.arange(count)
        features = {
            "a": (-7) ** (numbers % 22),
            "floats": numbers / 2,
            "some strings": [b"ab"] * count,
        }
        for feature in range(3):
            yield _seed(hr.encode_example(features), 0, 0, 0, 0, 2, count, feature)
        for values in features.values():
            # The Feature of an Example's one entry, as each step of the feature list "a".
            step = hr.encode_example({"a": values[:1]}).partition(b"\n\1a\x12")[2]
            entry = b"\n\1a" + _sized(0x12, (b"\n" + step) * min(count, 5))
            for kind in range(3):
                yield _seed(_sized(0x12, _sized(0x0A, entry)), 0, 0, 0, 0, kind, 1)
    yield _seed(struct.pack("<Q", 800) + bytes(804))


def _png() -> Seeds:
    for number, mode in enumerate(["L", "I;16", "RGB", "P"]):
        file = io.BytesIO()
        Image.linear_gradient("L").resize((9, 7)).convert(mode).save(file, "PNG")
        yield _seed(file.getvalue(), number, 2)


def _image() -> Seeds:
    pixels = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    image = Image.fromarray(pixels).resize((35, 27))
    yield _seed(image.tobytes(), 2, 8, 1, 0, 9, 13, 0, 2, 26, 34)
    kinds: list[dict[str, Any]] = [{"subsampling": n, "optimize": True} for n in range(3)]
    kinds += [{"progressive": True}, {"restart_marker_blocks": 2}, {"quality": 100}]
    for options in kinds:
        for mode in "L", "RGB":
            image.convert(mode).save(file := io.BytesIO(), "JPEG", **options)
            yield _seed(file.getvalue(), 2, 8, 1, 0, 1, 1, 1)


def _tar() -> Seeds:
    for format in tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as shard:
            for name in "a.jpg", "é" * 30 + "/" + "b" * 60 + ".cls":
                (member := tarfile.TarInfo(name)).size = 3
                shard.addfile(member, io.BytesIO(b"abc"))
        yield _seed(file.getvalue()[:3584], 0, 6)


def _thrift() -> Seeds:
    inner = out.record({1: out.flag(True), 2: out.i64(-(2**63)), 9: out.texts({"key": "value"})})
    lists = out.items(out.STRUCT, [inner] * 2), out.items(out.I32, map(out.i32, range(20)))
    yield _seed(out.record({1: inner, 2: lists[0], 4: lists[1]})[1], 9)


def _parquet() -> Seeds:
    table = pa.table({"id": [1, None, 3], "text": ["a", "a", "b"], "list": [[1], [], [2, 3]]})
    for version in "1.0", "2.0":
        pq.write_table(table, file := io.BytesIO(), data_page_version=version, store_schema=False)
        yield _seed(file.getvalue())


def _carbon() -> Seeds:
    strings = [tagged(-12345, 2), MARK, tagged(10**30, 4), tagged(0, 0)]
    for number, width in enumerate([2, 4]):
        yield _seed(b"".join(prefixed(strings, width)), 0, 4, number, 38, 3)
    yield _seed(struct.pack("<7i", 0, 4, 9, 12, 2, -1, 0), 1, 3, 80)
    yield _seed(b"".join(n.to_bytes(9, signed=True) for n in (0, -1, 10**19)), 2, 0, 8, 20)
    keys = b"".join(key.to_bytes(3) for key in (1, 2, 3, 2))
    yield _seed(struct.pack("<4i", 0, 1, 2, 3) + keys, 3, 4)
    yield _seed(shorts([0, 3, 0, 4]), 4, 7)
    yield _seed((8).to_bytes(4) + shorts([5, 0, 3, 4, 1]), 5, 6)


def _offsets() -> Seeds:
    for number, kind in enumerate(["u1", "<u2", "<u4", "<u8"]):
        lengths = np.full(52, 9, kind).tobytes()[:52]
        groups = [struct.pack("<Q", first) + lengths + bytes(4) for first in (0, 700, 3000)]
        yield _seed(b"".join(groups), number, number * 6, 60)


def _sequences() -> Seeds:
    yield _seed(bytes(range(3, 90, 7)), 40, 1)


def _rng() -> Seeds:
    yield _seed(b"", *range(8), 0, 2, 70, 0, 30, 0, 2, 48)


def _json() -> Seeds:
    text = (
        rb'{"a": "\u00e9\ud83d\ude00\n", "b": {"c": [1, 2.5e-3], "d": [{"e": null}]}, "b.c": NaN}'
    )
    yield _seed(text + '\n{"a": -12, "b": {"c": "é€", "d": true}}\n'.encode(), 0)
    yield _seed(b"[%b,\n%b]" % (text, text), 1, 1)


SEEDS: dict[str, Callable[[], Seeds]] = {
    make.__name__[1:]: make
    for make in (
        _table,
        _csv,
        _lines,
        _literal,
        _records,
        _png,
        _image,
        _tar,
        _thrift,
        _parquet,
        _carbon,
        _offsets,
        _rng,
        _sequences,
        _json,
    )
}
