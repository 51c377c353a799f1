"""Builds CarbonData pages from Python values, a row at a time, in any form the format allows."""

import gzip
import struct
from decimal import Decimal
from itertools import accumulate, groupby

import numpy as np
import pyarrow as pa

from headrace._formats.carbon.column_reader import ColumnReader
from headrace._formats.carbon.columns import CarbonType, columns_of
from headrace._formats.carbon.page import ColumnChunk

MARK = b"@NU#LL$!"
CODECS = ("snappy", "zstd", "gzip")
OFFSET = 1000
EPOCH_KEY = 1073741823
STORES = {1: 14, 2: 4, 3: 16, 4: 5, 8: 7}
SOURCES = {
    CarbonType.BOOLEAN: (3, ">b"),
    CarbonType.BYTE: (14, ">b"),
    CarbonType.SHORT: (4, ">h"),
    CarbonType.INT: (5, ">i"),
    CarbonType.LONG: (7, ">q"),
    CarbonType.TIMESTAMP: (2, ">q"),
    CarbonType.FLOAT: (6, ">f"),
    CarbonType.DOUBLE: (8, ">d"),
}


def column_of(shape):
    """From a `CarbonType`, `(CarbonType.DECIMAL, precision, scale)` or `(container, *children)`."""

    def entries(shape, name):
        kind, *rest = shape if isinstance(shape, tuple) else (shape,)
        entry = {1: int(kind), 2: name.encode(), 3: b"", 6: True}
        if kind == CarbonType.DECIMAL:
            yield entry | {9: rest[0], 8: rest[1]}
            return
        yield entry | {10: len(rest)}
        for place, child in enumerate(rest):
            yield from entries(child, f"{name}.f{place}")

    (column,) = columns_of(list(entries(shape, "c")), 0)
    return column


def compress(codec, data):
    if codec == "gzip":
        return gzip.compress(data, 1, mtime=0)
    return pa.compress(data, codec, asbytes=True)


def meta(source, store, *, role=4, scale=-1, places=0, top=b""):
    fixed = struct.pack(">BBiiBiB", source, role, scale, -1, store, places, 0)
    return b"\0\1c" + fixed + top + top + bytes(8) + b"\0\6snappy"


def bitmap(bits):
    number = sum(1 << bit for bit in bits)
    return number.to_bytes((number.bit_length() + 7) // 8, "little")


def shorts(numbers):
    return b"".join(number.to_bytes(2) for number in numbers)


def tagged(unscaled, scale):
    return bytes([scale]) + unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)


def unscaled(value, scale):
    numerator, denominator = value.as_integer_ratio()
    return numerator * 10**scale // denominator


def prefixed(strings, length_bytes):
    return [len(string).to_bytes(length_bytes) + string for string in strings]


def page(data, encoders, about=None, *, nulls=b"", row_ids=b"", runs=b"", codec="zstd", pack=None):
    """A DataChunk2 and its bytes."""
    pack = pack or compress
    data = pack(codec, data)
    header = {1: {4: codec.encode()}, 2: False, 3: len(data), 4: len(row_ids), 5: len(runs)}
    header |= {6: {1: False, 2: pack(codec, nulls)}, 8: encoders, 9: [about] if about else []}
    return header, data + row_ids + runs


def dictionary(entries, length_bytes=2, codec="zstd", pack=compress):
    """A LocalDictionaryChunk, from entries by key."""
    content = b"".join(prefixed([entries[key] for key in sorted(entries)], length_bytes))
    about = meta(15, 15, role={2: 2, 4: 8}[length_bytes])
    return {1: {1: [6], 2: [about]}, 2: pack(codec, content), 3: pack(codec, bitmap(entries))}


def chunk(*pages, local=None):
    lengths = [len(data) for _, data in pages]
    header = {1: [header for header, _ in pages], 2: [0, *accumulate(lengths)][:-1], 3: lengths}
    data = memoryview(b"".join(data for _, data in pages))
    return ColumnChunk(header | ({4: local} if local else {}), data, OFFSET)


def read(shape, rows, *chunks):
    array = ColumnReader(column_of(shape), dict(enumerate(chunks))).read(0, rows)
    array.validate(full=True)
    return array


class Builder:
    """Makes each choice at random. `tamper` may change any part before it is compressed."""

    def __init__(self, random, tamper=bytes):
        self.random, self.tamper = random, tamper
        self.codec = random.choice(CODECS)
        self.old = random.random() < 0.5  # Nested strings then have lengths of 2 bytes.

    def chunks(self, column, pages, nested=False):
        """By index, for a list of values for each page."""
        tail = [15] if (nested or column.children) and not self.old else []
        if column.kind == CarbonType.STRUCT:
            width = len(column.children)
            made = [self._page(shorts([width] * len(p)), [6, *tail], meta(15, 15)) for p in pages]
            found = {column.index: chunk(*made)}
            for place, child in enumerate(column.children):
                parts = [[_field(row, place) for row in rows] for rows in pages]
                found |= self.chunks(child, parts, True)
            return found
        if column.children:
            pages = [[[None] if row is None else row for row in rows] for rows in pages]
            made = [self._page(_extents(rows), [6, *tail], meta(15, 15)) for rows in pages]
            elements = [[element for row in rows for element in row] for rows in pages]
            return {column.index: chunk(*made)} | self.chunks(column.children[0], elements, True)
        if column.kind in SOURCES or (column.kind == CarbonType.DECIMAL and not nested):
            return {column.index: chunk(*(self._numbers(column, p, tail, nested) for p in pages))}
        if column.kind == CarbonType.DATE and not nested:
            keys = [[(1 if v is None else v + EPOCH_KEY).to_bytes(4) for v in p] for p in pages]
            return {column.index: chunk(*(self._arranged(slots, [0, 2]) for slots in keys))}
        return {column.index: self._strings(column, pages, tail, nested)}

    def _pack(self, codec, data):
        return compress(codec, self.tamper(data))

    def _page(self, data, encoders, about, **parts):
        about = about and self.tamper(about)
        parts = {name: self.tamper(part) for name, part in parts.items()}
        return page(data, encoders, about, codec=self.codec, pack=self._pack, **parts)

    def _arranged(self, slots, encoders, about=None, nulls=b"", nested=False):
        row_ids = runs = b""
        if not nested and self.random.random() < 0.5:
            order = sorted(range(len(slots)), key=slots.__getitem__)
            slots, encoders = [slots[row] for row in order], [*encoders, 3]
            row_ids = self._row_ids(order)
        if not nested and self.random.random() < 0.5:
            groups = [(slot, len(list(same))) for slot, same in groupby(slots)]
            slots, counts = [slot for slot, _ in groups], [count for _, count in groups]
            starts = accumulate([0, *counts])
            runs = b"".join(map(shorts, zip(starts, counts, strict=False)))
        return self._page(b"".join(slots), encoders, about, nulls=nulls, row_ids=row_ids, runs=runs)

    def _row_ids(self, order):
        entries, ranges = [], []
        for _, pairs in groupby(enumerate(order), lambda pair: pair[1] - pair[0]):
            rows = [row for _, row in pairs]
            if len(rows) > 1 and self.random.random() < 0.8:
                ranges.append(len(entries))
                rows = [rows[0], rows[-1]]
            entries += rows
        return (2 * len(entries)).to_bytes(4) + shorts(entries + ranges)

    def _numbers(self, column, values, tail, nested):
        present = [value for value in values if value is not None]
        encoder, about, slots, width = self._encoded(column, present)
        slots = iter(slots)
        filled = [self.random.randbytes(width) if v is None else next(slots) for v in values]
        nulls = bitmap(row for row, value in enumerate(values) if value is None)
        return self._arranged(filled, [encoder, *tail], about, nulls, nested)

    def _encoded(self, column, values):
        delta = self.random.random() < 0.5
        encoder, places = (8 if delta else self.random.choice([6, 7])), 0
        if column.kind == CarbonType.DECIMAL:
            numbers = [unscaled(value, column.scale) for value in values]
            if column.precision > 18:
                width = next(w for w in range(17) if 2 ** (8 * w - 1) >= 10**column.precision)
                slots = [number.to_bytes(width, signed=True) for number in numbers]
                return 6, meta(10, 10, scale=column.scale), slots, width
            source, most = 10, max(numbers, default=0)
            (top,) = prefixed([tagged(most, column.scale)], 2)
        else:
            source, form = SOURCES[column.kind]
            numbers, top = values, struct.pack(form, max(values, default=0))
            most = max(values, default=0)
        if column.kind in (CarbonType.FLOAT, CarbonType.DOUBLE):
            real = np.dtype(form).type
            places = self.random.choice([0, 2, 5])
            if not all(_scales(value, places, real) for value in values):
                slots = [struct.pack("<" + form[1], value) for value in values]
                return 6, meta(source, source), slots, struct.calcsize(form)
            numbers = [round(value * 10**places) for value in values]
            most = int(real(10**places) * real(most))
            if places or self.random.random() < 0.5:
                encoder = 13 if delta else 11
        if delta:
            numbers = [(most - number + 2**63) % 2**64 - 2**63 for number in numbers]
        bits = max((max(number, ~number).bit_length() for number in map(int, numbers)), default=0)
        width = self.random.choice([width for width in STORES if 8 * width > bits])
        order = "big" if width == 3 else "little"
        slots = [int(number).to_bytes(width, order, signed=True) for number in numbers]
        about = meta(source, STORES[width], scale=column.scale, places=places, top=top)
        return encoder, about, slots, width

    def _strings(self, column, pages, tail, nested):
        pages = [[self._bytes(column, value) for value in values] for values in pages]
        encoders = [6, *tail] if nested else [] if column.kind == CarbonType.STRING else [14]
        about = meta(15, 15, role=7) if nested else None
        local = None
        if self.random.random() < 0.5:
            pages = [prefixed(p, 4 if {14, 15} & set(encoders) else 2) for p in pages]
        else:
            distinct = sorted({string for strings in pages for string in strings})
            keys = self.random.sample(range(2, 70000), len(distinct))
            keys = dict(zip(distinct, keys, strict=True))
            if MARK in keys and self.random.random() < 0.7:
                keys[MARK] = 1
            listed = self.random.random() < 0.5
            entries = {key: string for string, key in keys.items() if key != 1 or listed}
            local = dictionary(entries, self.random.choice([2, 4]), self.codec, self._pack)
            pages = [[keys[string].to_bytes(3) for string in strings] for strings in pages]
        return chunk(*(self._arranged(p, encoders, about, b"", nested) for p in pages), local=local)

    def _bytes(self, column, value):
        if column.kind in (CarbonType.STRING, CarbonType.VARCHAR):
            return MARK if value is None else value.encode()
        if value is None:
            return self.random.choice([b"", MARK])
        if column.kind == CarbonType.DECIMAL:
            whole = value == int(value) and self.random.random() < 0.5
            scale = 0 if whole else column.scale
            return tagged(unscaled(value, scale), scale)
        return (
            ((value + EPOCH_KEY) ^ 1 << 31).to_bytes(4) if column.kind == CarbonType.DATE else value
        )


def _field(row, place):
    return None if row is None else row[place]


def _extents(rows):
    starts = accumulate([0, *map(len, rows)])
    pairs = zip(rows, starts, strict=False)
    return b"".join(struct.pack(">ii", len(row), start if row else 0) for row, start in pairs)


def _scales(value, places, real):
    if not abs(value) < 1e9 or str(value) == "-0.0":
        return False
    return float(real(round(value * 10**places) / 10**places)) == value


def random_shape(random, depth):
    if depth and random.random() < 0.8:
        kind = random.choice([CarbonType.ARRAY, CarbonType.STRUCT, CarbonType.MAP])
        inner = [random_shape(random, depth - 1) for _ in range(random.randint(1, 3))]
        if kind == CarbonType.MAP:
            return kind, (CarbonType.STRUCT, random_shape(random, 0), inner[0])
        return (kind, *inner) if kind == CarbonType.STRUCT else (kind, inner[0])
    if random.random() < 0.25:
        precision = random.randint(1, 38)
        return CarbonType.DECIMAL, precision, random.randint(0, precision)
    return random.choice(
        [*SOURCES, CarbonType.STRING, CarbonType.VARCHAR, CarbonType.BINARY, CarbonType.DATE]
    )


def random_values(random, column, count):
    """With repeats. Structs are tuples, dates are days, and what would read as null is None."""
    null_share, tame = random.choice([0, 0.3, 0.3, 0.9]), random.random() < 0.6

    def value(column, nullable=True):
        if nullable and random.random() < null_share:
            return None
        if column.kind == CarbonType.STRUCT:
            row = tuple(map(value, column.children))
            return None if all(field is None for field in row) else row
        if column.kind == CarbonType.MAP:
            key, item = column.children[0].children
            return [(value(key, False), value(item)) for _ in range(random.randrange(3))]
        if column.kind == CarbonType.ARRAY:
            row = [value(column.children[0]) for _ in range(random.randrange(4))]
            return None if row == [None] else row
        return _scalar(random, column, tame)

    pool = [value(column) for _ in range(random.randint(1, count + 1))]
    return [random.choice(pool) for _ in range(count)]


def _scalar(random, column, tame):
    def whole(least, most):
        if tame:
            return random.randint(max(least, -100), min(most, 100))
        return random.choice([least, most, random.randint(least, most) >> random.randrange(64)])

    match column.kind:
        case CarbonType.BOOLEAN:
            return random.random() < 0.5
        case CarbonType.DATE:
            return whole(2 - EPOCH_KEY, EPOCH_KEY + 1)
        case CarbonType.DECIMAL:
            most = 10**column.precision - 1
            return Decimal(f"{whole(-most, most)}e-{column.scale}")
        case CarbonType.FLOAT | CarbonType.DOUBLE:
            wild = random.choice([random.gauss(0, 1e6), float("inf"), -0.0])
            number = random.randint(-(10**4), 10**4) / random.choice([1, 1, 1, 100])
            return float(np.dtype(SOURCES[column.kind][1]).type(number if tame else wild))
        case CarbonType.STRING | CarbonType.VARCHAR:
            letters = "ab" if tame else "aé日😀\0"
            return "".join(random.choices(letters, k=random.choice([0, 1, 8, 31, 32, 33, 300])))
        case CarbonType.BINARY:
            return random.randbytes(random.choice([1, 8, 32, 33, 300]))
    bits = 8 * struct.calcsize(SOURCES[column.kind][1])
    return whole(-(1 << bits - 1), (1 << bits - 1) - 1)
