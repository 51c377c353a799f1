import struct
from random import Random

import numpy as np
import pytest
from carbon_pages import (
    CODECS,
    OFFSET,
    Builder,
    chunk,
    column_of,
    compress,
    dictionary,
    meta,
    page,
    prefixed,
    random_shape,
    random_values,
    read,
    shorts,
    tagged,
)
from compressors import zstd

from headrace._formats.carbon import page as limits
from headrace._formats.carbon.column_reader import ColumnReader
from headrace._formats.carbon.columns import CarbonType
from headrace._formats.carbon.page import ColumnChunk
from headrace._formats.columnar.thrift import Damage

BYTES = meta(15, 15)
INTS = meta(5, 14)
LIST = (CarbonType.ARRAY, CarbonType.INT)


def extents(*numbers):
    return chunk(page(struct.pack(f">{len(numbers)}i", *numbers), [6], BYTES))


def nested(*strings):
    return chunk(page(b"".join(prefixed(strings, 2)), [6], BYTES))


def inverted(size, *numbers):
    return chunk(page(b"abc", [7, 3], INTS, row_ids=size.to_bytes(4) + shorts(numbers)))


def as_given(data, codec):
    return chunk(
        page(data, [], codec=codec, pack=lambda codec, part: part or compress(codec, part))
    )


def fields(count):
    return chunk(page(shorts([count]), [6], BYTES))


def unsized_zstd(data):
    return zstd.compress(data, options={zstd.CompressionParameter.content_size_flag: 0})


REFUSED = {
    "expected 3 values of 1 bytes": (CarbonType.INT, 3, chunk(page(b"ab", [7], INTS))),
    "does not fit int8": (CarbonType.BYTE, 1, chunk(page(b"\x80\0", [7], meta(14, 4)))),
    "does not fit int32": (
        CarbonType.INT,
        1,
        chunk(page(b"\xff", [8], meta(5, 14, top=b"\x7f\xff\xff\xff"))),
    ),
    "does not fit a boolean": (CarbonType.BOOLEAN, 1, chunk(page(b"\2", [6], meta(3, 14)))),
    "decimal of 2 digits": (
        (CarbonType.DECIMAL, 2, 0),
        1,
        chunk(page(b"d", [7], meta(10, 14, scale=0))),
    ),
    "scale 1 are not": (
        (CarbonType.DECIMAL, 2, 0),
        1,
        chunk(page(b"\1", [7], meta(10, 14, scale=1))),
    ),
    "more digits": (
        (CarbonType.DECIMAL, 19, 0),
        1,
        chunk(page((10**19).to_bytes(9), [6], meta(10, 10, scale=0))),
    ),
    "more digits than": (
        (CarbonType.ARRAY, (CarbonType.DECIMAL, 3, 1)),
        1,
        extents(1, 0),
        nested(tagged(100, 0)),
    ),
    "digits than its": (
        (CarbonType.ARRAY, (CarbonType.DECIMAL, 3, 1)),
        1,
        extents(1, 0),
        nested(tagged(1, 2)),
    ),
    "-1 decimal places": (CarbonType.DOUBLE, 1, chunk(page(b"a", [11], meta(8, 14, places=-1)))),
    "way to store int32": (CarbonType.INT, 1, chunk(page(b"\0\1a", []))),
    "way to store string": (CarbonType.STRING, 1, chunk(page(b"a", [7], INTS))),
    "bitmap goes past": (CarbonType.INT, 1, chunk(page(b"a", [7], INTS, nulls=b"\2"))),
    "bitmap has 9 bytes": (CarbonType.INT, 1, chunk(page(b"a", [7], INTS, nulls=bytes(9)))),
    "runs past the end": (CarbonType.STRING, 1, chunk(page(b"\0\3ab", []))),
    "left over": (CarbonType.STRING, 1, chunk(page(b"\0\1ab", []))),
    "cannot hold 3 values": (CarbonType.STRING, 3, chunk(page(b"\0\1ab", []))),
    # Together the two would be UTF-8.
    "text is not UTF-8": (CarbonType.STRING, 2, chunk(page(b"\0\1\xc3\0\1\xa9", []))),
    "dictionary before here: the text is not UTF-8": (
        CarbonType.STRING,
        1,
        chunk(page(b"\0\0\2", []), local=dictionary({2: b"\xff"})),
    ),
    "key is not in": (
        CarbonType.STRING,
        1,
        chunk(page(b"\0\0\2", []), local=dictionary({3: b"a"})),
    ),
    "not in the local": (
        CarbonType.STRING,
        1,
        chunk(page(b"\xff\0\0", []), local=dictionary({3: b""})),
    ),
    "date is out of range": (CarbonType.DATE, 1, chunk(page(bytes(4), [0]))),
    "a date is out": (CarbonType.DATE, 1, chunk(page(b"\x80\0\0\0", [0]))),
    "does not have 4 bytes": (
        (CarbonType.ARRAY, CarbonType.DATE),
        1,
        extents(1, 0),
        nested(b"abc"),
    ),
    "add up to fewer": (CarbonType.INT, 3, chunk(page(b"a", [7], INTS, runs=shorts([0, 2])))),
    "lengths are cut short": (
        CarbonType.INT,
        3,
        chunk(page(b"a", [7], INTS, runs=shorts([0, 3, 3]))),
    ),
    "add up to more": (CarbonType.INT, 3, chunk(page(b"a", [7], INTS, runs=shorts([0, 4])))),
    "each row once": (CarbonType.INT, 3, inverted(6, 0, 1, 1)),
    "name each row": (CarbonType.INT, 3, inverted(6, 0, 1, 3)),
    "does not name": (CarbonType.INT, 3, inverted(4, 0, 1)),
    "out of shape": (CarbonType.INT, 3, inverted(6, 0, 1, 2, 2)),
    "are out of shape": (CarbonType.INT, 3, inverted(8, 0, 1, 2)),
    "disagree about an inverted": (CarbonType.INT, 1, chunk(page(b"a", [7, 3], INTS))),
    "count of elements": (LIST, 1, extents(-1, 0), nested()),
    "in an array is out": (LIST, 2, extents(2**31 - 1, 0, 1, 2**31 - 1), nested()),
    "does not start where": (LIST, 2, extents(1, 0, 1, 0), chunk(page(b"ab", [7], INTS))),
    "expected 1 values": (LIST, 1, extents(1, 0), chunk(page(b"ab", [7], INTS))),
    "its 1 fields": ((CarbonType.STRUCT, CarbonType.STRING), 1, fields(2), nested(b"a")),
    "null key": (
        (CarbonType.MAP, (CarbonType.STRUCT, CarbonType.BINARY, CarbonType.STRING)),
        1,
        *(extents(1, 0), fields(2), nested(b""), nested(b"a")),
    ),
    "global dictionary": (CarbonType.STRING, 1, chunk(page(b"\0\0", [0]))),
    "BIT_PACKED is not supported": (CarbonType.INT, 1, chunk(page(b"a", [4], INTS))),
    "encoding 99 is not supported": (CarbonType.INT, 1, chunk(page(b"a", [7, 99], INTS))),
    "'lz4' is not supported": (CarbonType.INT, 1, chunk(page(b"a", [7], INTS, codec="lz4"))),
    "does not state its size": (CarbonType.STRING, 1, as_given(unsized_zstd(b"\0\0"), "zstd")),
    "one whole member": (CarbonType.STRING, 1, as_given(compress("gzip", b"\0\0") * 2, "gzip")),
    "cannot hold the 268435455": (CarbonType.STRING, 1, as_given(b"\xff\xff\xff\x7fabc", "snappy")),
    "would expand to 8,589,934,596": (LIST, 1, extents(2**31 - 1, 0), chunk(page(b"", [7], INTS))),
    # More than 32 bits can count, from a few hundred bytes.
    "would expand to 6,400,256,000": (
        CarbonType.VARCHAR,
        32000,
        chunk(page(b"\0\0\2" * 32000, [14]), local=dictionary({2: b"a" * 200_000}, 4)),
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_damage_is_named_with_its_place(message):
    with pytest.raises(Damage, match=message) as caught:
        read(*REFUSED[message])
    assert caught.value.offset == OFFSET
    assert caught.value.what.startswith("column 'c")


def test_the_offset_is_that_of_the_page_and_pages_may_not_overlap():
    stored = chunk(page(b"a", [7], INTS), page(b"ab", [7], INTS))
    reader = ColumnReader(column_of(CarbonType.INT), {0: stored})
    with pytest.raises(Damage, match="page 1: expected 1 values") as caught:
        reader.read(1, 1)
    assert caught.value.offset == OFFSET + stored.header[3][0]
    stored.header[2][1] = 0
    with pytest.raises(Damage, match="over the page before"):
        reader.read(1, 2)


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 1 << 16)


@pytest.mark.usefixtures("small_limit")
def test_the_limit_grows_with_the_stored_size():
    noise = np.random.default_rng(0).bytes(1 << 17)
    assert read(CarbonType.BINARY, 1, chunk(page(*prefixed([noise], 4), [14])))[0].as_py() == noise
    zeros = bytes(len(noise))
    with pytest.raises(Damage, match="past the limit"):
        read(CarbonType.BINARY, 1, chunk(page(*prefixed([zeros], 4), [14])))
    with pytest.raises(Damage, match="past the limit"):
        read(CarbonType.BINARY, 1, chunk(page(b"\0\0\1", [14]), local=dictionary({2: zeros}, 4)))


@pytest.mark.usefixtures("small_limit")
def test_the_fields_of_a_struct_share_one_limit():
    large = nested(bytes(40_000))
    assert len(read((CarbonType.STRUCT, CarbonType.BINARY), 1, fields(1), large)) == 1
    with pytest.raises(Damage, match="past the limit"):
        read((CarbonType.STRUCT, CarbonType.BINARY, CarbonType.BINARY), 1, fields(2), large, large)


def mutated(random, data):
    at = random.randint(0, len(data))
    new = random.choice([b"", b"\0", b"\xff", b"\x7f\xff\xff\xff", random.randbytes(1)])
    return bytes(data[:at]) + new + bytes(data[at + random.choice([len(new)] * 4 + [0, 1, 99]) :])


def mutate_header(random, holder):
    key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    value = holder[key]
    if value and isinstance(value, dict | list) and random.random() < 0.9:
        mutate_header(random, value)
    elif isinstance(value, bytes):
        holder[key] = mutated(random, value)
    elif type(value) is int:
        holder[key] = random.choice([-1, value + 1, value - 1, random.randrange(16), 2**62])
    elif isinstance(holder, list) or random.random() < 0.5:
        del holder[key]
    else:
        holder[key] = random.choice([7, True, b"x", [], [b"x"], [1], [{}], {}, 0.5])


@pytest.mark.parametrize("target", ["content", "header", "stored"])
def test_mutated_pages_are_refused_or_valid(target):
    outcomes = set()
    for seed in range(500):
        random = Random(f"{target} {seed}")
        column = column_of(random_shape(random, random.choice([0, 0, 1, 2])))
        values = random_values(random, column, 12)

        def tamper(data, random=random):
            return mutated(random, data) if target == "content" and random.random() < 0.15 else data

        builder = Builder(random, tamper)
        chunks = builder.chunks(column, [values])
        victim = random.choice(list(chunks))
        header, data = chunks[victim].header, chunks[victim].data
        if target == "header":
            mutate_header(random, header)
        elif target == "stored":
            chunks[victim] = ColumnChunk(header, memoryview(mutated(random, data)), OFFSET)
        try:
            array = ColumnReader(column, chunks).read(0, len(values))
        except Damage:
            outcomes.add((builder.codec, True))
        else:
            array.validate(full=True)
            assert (array.type, len(array)) == (column.arrow_type, len(values))
            outcomes.add((builder.codec, False))
    assert outcomes == {(codec, refused) for codec in CODECS for refused in (False, True)}
