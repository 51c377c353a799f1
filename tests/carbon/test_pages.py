import struct
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from carbon_pages import (
    CODECS,
    MARK,
    Builder,
    chunk,
    column_of,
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

from headrace._formats.carbon import strings as string_pages
from headrace._formats.carbon.column_reader import ColumnReader
from headrace._formats.carbon.columns import CarbonType


@pytest.mark.parametrize(("depth", "cases"), [(0, 600), (1, 200), (2, 80), (4, 25)])
def test_any_type_in_any_form_reads_back(depth, cases):
    for seed in range(cases):
        random = Random(f"{depth} {seed}")
        column = column_of(random_shape(random, depth))
        values = [random_values(random, column, random.choice([1, 8, 9, 30])) for _ in range(2)]
        reader = ColumnReader(column, Builder(random).chunks(column, values))
        for number in (1, 0):
            array = reader.read(number, len(values[number]))
            array.validate(full=True)
            expected = pa.array(values[number], column.arrow_type)
            assert array.equals(expected), seed
            if pa.types.is_floating(array.type):
                assert repr(array.to_pylist()) == repr(values[number]), seed


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("count", [0, 31, 32, 8223, 8224, 200_000])
def test_sizes_at_which_a_frame_header_changes(codec, count):
    numbers = np.arange(count)
    stored = page(numbers.tobytes(), [6], meta(7, 7), codec=codec)
    assert np.array_equal(read(CarbonType.LONG, count, chunk(stored)), numbers)


def test_a_page_that_names_no_compressor_is_snappy():
    stored = page(b"\0\2ab", [], codec="snappy")
    del stored[0][1][4]
    assert read(CarbonType.STRING, 1, chunk(stored)).to_pylist() == ["ab"]


def test_scaled_floats_are_divided_not_multiplied():
    stored = page(bytes([3]), [11], meta(8, 14, places=1))
    assert read(CarbonType.DOUBLE, 1, chunk(stored))[0].as_py() == 0.3 != 3 * 0.1


@pytest.mark.parametrize(
    ("kind", "source", "top", "expected"),
    [
        (CarbonType.DOUBLE, 8, struct.pack(">d", 0.29), 0.28),  # 100 * 0.29 is 28.999...
        (CarbonType.DOUBLE, 8, struct.pack(">d", -0.29), -0.28),
        (CarbonType.FLOAT, 6, struct.pack(">f", 0.29), np.float32(0.29)),  # In 32 bits it is 29.
    ],
)
def test_the_scaled_maximum_is_truncated_in_the_width_of_the_source(kind, source, top, expected):
    stored = page(b"\0", [13], meta(source, 14, places=2, top=top))
    assert read(kind, 1, chunk(stored))[0].as_py() == float(expected)


def test_a_nan_keeps_its_bits():
    bits = (0x7FF4_0000_0000_0123).to_bytes(8, "little")
    assert (
        read(CarbonType.DOUBLE, 1, chunk(page(bits, [6], meta(8, 8)))).buffers()[1].to_pybytes()
        == bits
    )


def test_runs_come_before_row_ids_and_nulls_after():
    row_ids = (10).to_bytes(4) + shorts([4, 6, 3, 0, 2, 0, 3])
    runs = shorts([0, 2, 2, 2, 4, 3])
    stored = page(
        bytes([10, 20, 30]), [7, 2, 3], meta(5, 14), nulls=b"\2", row_ids=row_ids, runs=runs
    )
    assert read(CarbonType.INT, 7, chunk(stored)).to_pylist() == [30, None, 30, 20, 10, 10, 20]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (CarbonType.VARCHAR, [None, "", "@NU#LL$?", "@NU#LL$!!"]),
        (CarbonType.BINARY, [None, None, b"@NU#LL$?", b"@NU#LL$!!"]),
    ],
)
def test_only_the_marker_itself_is_null(kind, expected):
    data = b"".join(prefixed([MARK, b"", b"@NU#LL$?", MARK + b"!"], 4))
    assert read(kind, 4, chunk(page(data, [14]))).to_pylist() == expected


def test_nested_decimals_are_brought_to_the_scale_of_their_column():
    data = b"".join(prefixed([tagged(-15, 1), tagged(12300, 4), tagged(0, 200)], 2))
    array = read(
        (CarbonType.ARRAY, (CarbonType.DECIMAL, 5, 2)),
        1,
        chunk(page(struct.pack(">ii", 3, 0), [6], meta(15, 15))),
        chunk(page(data, [6], meta(15, 15))),
    )
    assert array.to_pylist() == [[Decimal("-1.5"), Decimal("1.23"), 0]]


def test_nulls_rise_through_every_level_and_leave_no_element():
    column = column_of(
        (
            CarbonType.ARRAY,
            (CarbonType.STRUCT, (CarbonType.ARRAY, CarbonType.INT), CarbonType.STRING),
        )
    )
    values = [[([None], None)], [([None], None)] * 2, [([], None)], []]
    array = ColumnReader(column, Builder(Random(0)).chunks(column, [values])).read(0, 4)
    assert array.to_pylist() == [None, [None, None], [{"f0": [], "f1": None}], []]
    assert array.offsets.to_pylist() == [0, 0, 2, 3, 3]


def test_threads_share_one_decoding_of_a_dictionary(monkeypatch):
    calls, real = [], string_pages.dictionary_of
    monkeypatch.setattr(string_pages, "dictionary_of", lambda *args: calls.append(1) or real(*args))
    entries = {key: b"%d" % key for key in range(2, 10)}
    stored = chunk(*(page(key.to_bytes(3), []) for key in entries), local=dictionary(entries))
    reader = ColumnReader(column_of(CarbonType.STRING), {0: stored})
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda number: reader.read(number, 1)[0].as_py(), range(8))
    assert list(found) == list("23456789")
    assert len(calls) == 1
