"""The same rows, written here and by the SDK, compared struct by struct."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._formats.columnar.thrift import parse

# Those of one unsorted blocklet, whose expected rows are the rows that the SDK was given.
CASES = [
    *("minimal", "single_row", "primitives_no_dict", "all_null", "adaptive_integers", "decimals"),
    *("adaptive_floats", "arrays_no_dict", "structs", "nested", "complex_nulls", "array_sparse"),
    "multi_page",
]
DECIMAL, FLOAT, BINARY = 5, 24, 26


class Stored:
    def __init__(self, folder):
        (self.path,) = folder.glob("*.carbondata")
        self.data = data = self.path.read_bytes()
        self.header, self.footer_at = parse(data)[0], int.from_bytes(data[-8:])
        self.footer = parse(data, self.footer_at)[0]
        self.columns = self.header[2]

    def pages(self, at):
        """Each page's DataChunk2, its data and its nulls, and whether there is a dictionary."""
        chunk, end = parse(self.data, self.footer[4][0][2][at])
        for page, offset in zip(chunk[1], chunk[2], strict=True):
            data = self.data[end + offset :][: page[3]]
            name = page[1][4].decode()
            yield page, unpacked(data, name), unpacked(page[6][2], name), 4 in chunk


def unpacked(data, name):
    if name != "snappy":
        return pa.CompressedInputStream(pa.BufferReader(data), name).read()
    last = next(at for at, byte in enumerate(data) if byte < 128)
    size = sum((byte & 127) << 7 * at for at, byte in enumerate(data[: last + 1]))
    return pa.decompress(data, size, "snappy", asbytes=True)


def after_name(page):
    return page[9][0][2 + int.from_bytes(page[9][0][:2]) :] if page[9] else b""


def assert_same_bounds(column, ours, theirs, at):
    if column[16] < 0 or column[10] or column[1] == BINARY:
        return  # Nested ones mean nothing, and the SDK was given empty binary for null.
    assert ours[3][at] == theirs[3][at]
    for side in (1, 2):
        expected = theirs[side][at]
        if (column[1], expected) == (FLOAT, bytes([0, 0, 0, 1, 0, 0, 0, 0])):
            expected = bytes(8)  # The SDK's maximum is never below the least positive float.
        if (column[1], expected) == (DECIMAL, bytes(2)):
            expected = bytes([column[8], 0])  # The same zero, at the column's scale.
        assert ours[side][at] == expected, column[2]


@pytest.mark.parametrize("case", CASES)
def test_structs_and_pages_are_those_of_the_sdk(shared, tmp_path, case):
    folder = shared / "fixtures" / "carbon" / case
    theirs = Stored(folder)
    codec = next(theirs.pages(0))[0][1][4].decode()
    hr.write_carbon(tmp_path, pq.read_table(folder / "expected.parquet"), compression=codec)
    ours = Stored(tmp_path)

    assert [ours.header[n] for n in (1, 3)] == [theirs.header[n] for n in (1, 3)]
    assert [ours.footer[n] for n in (1, 2, 6)] == [theirs.footer[n] for n in (1, 2, 6)]
    assert [ours.footer[4][0][n] for n in (1, 6, 7)] == [theirs.footer[4][0][n] for n in (1, 6, 7)]
    assert ours.footer[3][0][2] == theirs.footer[3][0][2]
    equal_pages = 0
    for at, (column, other) in enumerate(zip(ours.columns, theirs.columns, strict=True)):
        named = (2, 3, 15) if column[16] >= 0 else ()
        for number in (*named, 1, 4, 5, 6, 7, 8, 9, 10, 14, 16):
            assert column[number] == other[number], (column[2], number)
        assert_same_bounds(column, ours.footer[3][0][1], theirs.footer[3][0][1], at)
        for (page, data, nulls, _), (sdk, sdk_data, sdk_nulls, coded) in zip(
            ours.pages(at), theirs.pages(at), strict=True
        ):
            assert (page[1][1], page[1][4], page[2]) == (sdk[1][1], sdk[1][4], sdk[2])
            assert (page[6][1], nulls) == (sdk[6][1], sdk_nulls), column[2]
            assert_same_bounds(column, page[10], sdk[10], 0)
            meta, sdk_meta = after_name(page), after_name(sdk)
            assert meta[:10] == sdk_meta[:10], column[2]  # Source type, role, scale, precision.
            alike = page[8][:1] == sdk[8][:1] and meta[10:11] == sdk_meta[10:11]
            if alike and not coded and column[1] != BINARY:
                assert data == sdk_data, column[2]
                equal_pages += 1
    assert equal_pages


def test_the_index_repeats_the_footer_and_names_follow_the_sdk(tmp_path):
    table = pa.table({"n": range(5), "s": list("abcde")})
    hr.write_carbon(tmp_path, table, blocklet_rows=2, compression="zstd")
    stored, (index,) = Stored(tmp_path), tmp_path.glob("*.carbonindex")
    assert re.fullmatch(r"\d{19}_batchno0-0-null-\d{13}", index.stem)
    assert stored.path.name == f"part-0-{index.stem}.zstd.carbondata"
    header, at = parse(data := index.read_bytes())
    assert header == {1: 3, 2: stored.columns, 3: stored.footer[2], 6: False}
    whole = {1: 5, 2: stored.path.name.encode(), 3: stored.footer_at, 6: len(stored.data)}
    for bounds, info in zip(stored.footer[3], stored.footer[4], strict=True):
        entry, at = parse(data, at)
        assert entry == {**whole, 4: bounds, 5: info}
        assert info[4] == info[2][1]  # The dimensions end where the measure starts.
    assert (at, info[5]) == (len(data), stored.footer_at)
