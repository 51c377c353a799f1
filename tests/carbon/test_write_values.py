import datetime
import subprocess
import sys
import uuid
from decimal import Decimal
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace as hr
from headrace._formats.carbon.columns import CarbonType
from headrace._formats.carbon.file import CarbonFile

MARK = "@NU#LL$!"
FIRST_DAY, LAST_DAY = -1073741821, 1073741824
NUMBERS = count()


def whole(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def decimals(precision, scale):
    digits = st.integers(1 - 10**precision, 10**precision - 1)
    return digits.map(lambda number: Decimal(f"{number}e-{scale}"))


LEAVES = {
    pa.bool_(): st.booleans(),
    **{kind: whole(kind.bit_width) for kind in (pa.int8(), pa.int16(), pa.int32(), pa.int64())},
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.timestamp("ms"): whole(64),
    pa.date32(): st.integers(FIRST_DAY, LAST_DAY),
    pa.string(): st.text(max_size=5) | st.sampled_from([MARK, MARK + "!", "x" * 201]),
    pa.binary(): st.binary(max_size=5) | st.just(MARK.encode()),
    **{
        pa.decimal128(*digits): decimals(*digits)
        for digits in [(1, 1), (9, 2), (10, 0), (18, 5), (19, 0), (25, 25), (38, 10)]
    },
}
TYPES = st.recursive(
    st.sampled_from(list(LEAVES)),
    lambda inner: (
        inner.map(pa.list_)
        | st.lists(inner, min_size=1, max_size=3).map(lambda ks: pa.struct(zip("aBc", ks)))  # noqa: B905
        | st.builds(pa.map_, st.sampled_from([pa.string(), pa.int32()]), inner)
    ),
    max_leaves=4,
)


def values(kind):
    if pa.types.is_map(kind):
        some = st.lists(st.tuples(LEAVES[kind.key_type], values(kind.item_type)), max_size=3)
    elif pa.types.is_list(kind):
        some = st.lists(values(kind.value_type), max_size=3)
    elif pa.types.is_struct(kind):
        some = st.fixed_dictionaries({field.name: values(field.type) for field in kind})
    else:
        some = LEAVES[kind]
    return st.tuples(st.integers(0, 5), some).map(lambda pair: None if pair[0] == 3 else pair[1])


def is_unfit(value):
    """Whether it, or anything in it, would be read as null."""
    if isinstance(value, dict):
        return all(v is None for v in value.values()) or any(map(is_unfit, value.values()))
    if isinstance(value, list | tuple):
        return value == [None] or any(map(is_unfit, value))
    return isinstance(value, str | bytes) and value in (MARK, MARK.encode(), b"")


def in_bits(kind):
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, in_bits(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(in_bits(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, in_bits(field.type)) for field in kind])
    if pa.types.is_floating(kind) or pa.types.is_temporal(kind):
        return pa.type_for_alias(f"int{kind.bit_width}")
    return kind


def assert_same(found, expected):
    assert found.schema == expected.schema
    for ours, theirs in zip(found.columns, expected.columns, strict=True):
        bits = in_bits(ours.type)
        assert [v for c in ours.chunks for v in c.view(bits).to_pylist()] == [
            v for c in theirs.chunks for v in c.view(bits).to_pylist()
        ]


def back(tmp_path, table, **options):
    hr.write_carbon(path := tmp_path / str(next(NUMBERS)), table, **options)
    return hr.read_carbon(path)


def files_in(path):
    return [CarbonFile(str(file)) for file in sorted(path.glob("*.carbondata"))]


@settings(max_examples=150)
@given(st.lists(TYPES, min_size=1, max_size=3), st.data())
def test_rows_come_back_or_the_first_that_cannot_is_named(tmp_path, kinds, data):
    rows = data.draw(st.lists(st.tuples(*map(values, kinds)), min_size=1, max_size=8))
    options = {
        "compression": data.draw(st.sampled_from(["snappy", "zstd", "gzip"])),
        "blocklet_rows": data.draw(st.sampled_from([None, 1, 3])),
        "file_size_mb": data.draw(st.sampled_from([1e-6, 1])),
    }
    cut = data.draw(st.integers(0, 4))

    def table_of(rows):
        arrays = [pa.array([row[at] for row in rows], kind) for at, kind in enumerate(kinds)]
        table = pa.table(arrays, ["x", "Y", "z"][: len(kinds)])
        return pa.concat_tables([table[:cut], table[cut:]])

    if unfit := [at for at, row in enumerate(rows) if is_unfit(row)]:
        with pytest.raises(hr.SpecError, match=f"^row {unfit[0]}, column '[xYz]"):
            back(tmp_path, table_of(rows), **options)
    table = table_of([row for row in rows if not is_unfit(row)])
    assert_same(back(tmp_path, table, **options), table)


@settings(max_examples=60)
@given(st.sampled_from(list(LEAVES)), st.data())
def test_statistics_never_rule_out_a_row_that_matches(tmp_path, kind, data):
    cells = data.draw(st.lists(values(kind).filter(lambda v: not is_unfit(v)), max_size=8))
    if pa.types.is_temporal(kind):
        cells = [v and v % 10**5 - 50000 for v in cells]
    table = pa.table({"x": pa.array(cells, kind), "id": pa.array(range(len(cells)), pa.int8())})
    hr.write_carbon(path := tmp_path / str(next(NUMBERS)), table, blocklet_rows=3)
    cells = table["x"].to_pylist()
    for value in [v for v in cells if v is not None and v == v]:
        found = hr.read_carbon(path, filters=[("x", "=", value)])["id"].to_pylist()
        assert found == [at for at, cell in enumerate(cells) if cell == value]


WORDS, LISTS = ["a", None, "", "é"], [[1, None], None, [3, 4], [None, None]]
TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8).reshape(2, 2, 2))


@pytest.mark.parametrize(
    ("cells", "given", "stored"),
    [
        ([255, None], pa.uint8(), pa.int16()),
        ([2**16 - 1], pa.uint16(), pa.int32()),
        ([2**32 - 1], pa.uint32(), pa.int64()),
        ([2**63 - 1, None], pa.uint64(), pa.int64()),
        ([np.float16(0.1), None, np.float16("inf")], pa.float16(), pa.float32()),
        ([None, None], pa.null(), pa.string()),
        ([[], [None, None], None], pa.list_(pa.null()), pa.list_(pa.string())),
        (WORDS, pa.large_string(), pa.string()),
        (WORDS, pa.string_view(), pa.string()),
        (WORDS, pa.dictionary(pa.int8(), pa.string()), pa.string()),
        (WORDS, pa.run_end_encoded(pa.int16(), pa.string()), pa.string()),
        ([b"a", None], pa.large_binary(), pa.binary()),
        ([b"a", None], pa.binary_view(), pa.binary()),
        ([b"ab", None], pa.binary(2), pa.binary()),
        (LISTS, pa.large_list(pa.uint8()), pa.list_(pa.int16())),
        (LISTS, pa.list_(pa.int8(), 2), pa.list_(pa.int8())),
        (LISTS, pa.list_view(pa.int8()), pa.list_(pa.int8())),
        (LISTS, pa.large_list_view(pa.int8()), pa.list_(pa.int8())),
        ([WORDS, None], pa.list_(pa.dictionary(pa.int8(), pa.string())), pa.list_(pa.string())),
        ([datetime.date(1, 1, 1), None], pa.date64(), pa.date32()),
        ([datetime.datetime(1960, 1, 1, 0, 0, 1)], pa.timestamp("s"), pa.timestamp("ms")),
        ([datetime.datetime(1960, 1, 1, 0, 0, 1, 1000)], pa.timestamp("ns"), pa.timestamp("ms")),
        ([Decimal("1.25"), None], pa.decimal32(5, 2), pa.decimal128(5, 2)),
        ([Decimal("-1.25"), None], pa.decimal256(60, 2), pa.decimal128(38, 2)),
        ([Decimal("12e3")], pa.decimal128(2, -3), pa.decimal128(5, 0)),
    ],
    ids=str,
)
def test_other_types_become_the_nearest_that_holds_them(tmp_path, cells, given, stored):
    table = pa.table({"x": pa.array([*cells, *cells], given)})[1:]
    found = back(tmp_path, table)["x"]
    assert found.type == stored
    assert found.to_pylist() == [*cells, *cells][1:]


def test_extension_types_are_stored_as_their_storage(tmp_path):
    ids = pa.array([uuid.UUID(int=1).bytes, None], pa.uuid())
    found = back(tmp_path, pa.table({"tensor": TENSORS, "id": ids})).to_pydict()
    assert found == {"tensor": [[0, 1, 2, 3], [4, 5, 6, 7]], "id": [uuid.UUID(int=1).bytes, None]}


def test_a_zoned_timestamp_keeps_its_instant(tmp_path):
    found = back(tmp_path, pa.table({"t": pa.array([5000], pa.timestamp("us", "Asia/Tokyo"))}))
    assert found["t"].to_pylist() == [datetime.datetime(1970, 1, 1, 0, 0, 0, 5000, datetime.UTC)]


@pytest.mark.parametrize(
    ("good", "bad", "kind", "why"),
    [
        ("", MARK, pa.string(), "spells null as"),
        ("a", MARK, pa.dictionary(pa.int8(), pa.string()), "spells null as"),
        (b"a", MARK.encode(), pa.large_binary(), "spells null as"),
        (b"a", b"", pa.binary(), "empty binary"),
        (1, 2**63, pa.uint64(), "stores uint64 as int64"),
        (LAST_DAY, LAST_DAY + 1, pa.date32(), "no key for a date"),
        (FIRST_DAY, FIRST_DAY - 1, pa.date32(), "no key for a date"),
        (0, 86400000 * 2**32, pa.date64(), "stores date64"),
        (1000, 1001, pa.timestamp("us"), r"as timestamp\[ms\]"),
        (1, 2**62, pa.timestamp("s"), r"as timestamp\[ms\]"),
        (Decimal(1), Decimal(10**38), pa.decimal256(50, 0), r"as decimal128\(38, 0\)"),
        (Decimal(1), Decimal(2**128), pa.decimal256(50, 0), r"as decimal128\(38, 0\)"),
        ([], [None], pa.list_(pa.int8()), "a list of one null"),
        ({"a": 0}, {"a": None}, pa.struct([("a", pa.int8())]), "fields are all null"),
    ],
    ids=str,
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_value_that_would_change_is_refused(tmp_path, good, bad, kind, why, nested):
    cells, name = [good, None, good, bad, bad], "Top"
    if nested:
        kind, name = pa.list_(pa.struct([("f", kind), ("n", pa.int8())])), "Top.f"
        cells = [[{"f": good, "n": 1}, None, {"f": cell, "n": 1}] for cell in cells]
    table = pa.table(
        {"Top": pa.chunked_array([pa.array(cells[:2], kind), pa.array(cells[2:], kind)])}
    )
    with pytest.raises(hr.SpecError, match=f"^row 3, column '{name}': .*{why}"):
        hr.write_carbon(tmp_path / "t", table)
    assert not list(tmp_path.iterdir())


def test_what_lies_under_a_null_is_not_a_value(tmp_path):
    hidden, mask = pa.array([MARK, "a"]), pa.array([True, False])
    columns = {
        "struct": pa.StructArray.from_arrays([hidden], ["f"], mask=mask),
        "list": pa.ListArray.from_arrays([0, 1, 2], hidden, mask=mask),
        "fixed": pa.FixedSizeListArray.from_arrays(hidden, 1, mask=mask),
        "unused": pa.DictionaryArray.from_arrays(pa.array([None, 1]), hidden),
    }
    assert back(tmp_path, pa.table(columns)).to_pylist() == pa.table(columns).to_pylist()


def test_a_value_too_large_for_a_page_is_refused(tmp_path):
    size = (128 << 20) + 1
    buffers = [None, pa.py_buffer(np.int32([0, 1, size + 1])), pa.py_buffer(bytes(size + 1))]
    with pytest.raises(hr.SpecError, match="row 1, column 'x': it is over 128 MiB"):
        back(tmp_path, pa.table({"x": pa.Array.from_buffers(pa.binary(), 2, buffers)}))


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ([], "at least one column"),
        ([("a", pa.int8()), ("A", pa.int8())], "'a' and 'A' .* ignores case"),
        ([("s", pa.struct([("a", pa.int8())] * 2))], "'s.a' and 's.a'"),
        ([("a.b", pa.int8())], "'a.b' needs another name"),
        ([("", pa.int8())], "'' needs another name"),
        ([("a" * 9000, pa.int8())], "its name is over"),
        ([("s", pa.struct([]))], "no type for struct<>"),
        ([("t", pa.list_(pa.duration("s")))], "column 't': CarbonData has no type for duration"),
        ([("t", pa.time32("s"))], "no type for time32"),
        ([("d", pa.decimal256(50, 40))], "no type for decimal256"),
    ],
)
def test_a_schema_that_the_format_lacks_is_refused(tmp_path, fields, why):
    with pytest.raises(hr.ArgumentError, match=why):
        hr.write_carbon(tmp_path / "t", pa.RecordBatchReader.from_batches(pa.schema(fields), []))


def test_names_are_stored_in_lower_case_and_come_back_as_declared(tmp_path):
    table = pa.table({"UserID": [1], "İ 😀": [{"Inner": [2.5]}], "ΟΔΟΣ": ["a"]})
    hr.write_carbon(tmp_path, table)
    assert hr.read_carbon(tmp_path) == table
    assert files_in(tmp_path)[0].columns["UserID"].id == b"userid"


@pytest.mark.parametrize(("at", "other"), [(0, CarbonType.STRING), (4, CarbonType.VARCHAR)])
def test_a_long_string_makes_its_column_a_varchar_in_every_file(tmp_path, at, other):
    text = ["é" * 16000 + "x" * (row == at) for row in range(6)]
    table = pa.table({"n": range(6), "Text": text, "other": ["", None] * 3, "in": [text] * 6})
    hr.write_carbon(tmp_path, table.to_reader(1), blocklet_rows=2, file_size_mb=1e-6)
    assert hr.read_carbon(tmp_path) == table
    kinds = [(f.columns["Text"].kind, f.columns["other"].kind) for f in files_in(tmp_path)]
    assert kinds == [(CarbonType.VARCHAR, other)] * 3


def test_pages_blocklets_and_files_end_where_they_should(tmp_path):
    table = pa.table({"id": np.arange(150_000), "in": [[1, 2], None, []] * 50_000})
    hr.write_carbon(tmp_path / "a", table, blocklet_rows=70_000)
    (file,) = files_in(tmp_path / "a")
    assert [b.pages for b in file.blocklets] == [[32000, 32000, 6000]] * 2 + [[10000]]
    assert hr.read_carbon(tmp_path / "a") == table

    hr.write_carbon(tmp_path / "b", table, blocklet_size_mb=0.1, file_size_mb=0.05)
    assert len(files_in(tmp_path / "b")) > 11
    assert hr.read_carbon(tmp_path / "b") == table

    hr.write_carbon(tmp_path / "c", pa.table({"x": [[bytes(1 << 20)]] * 20}))
    assert files_in(tmp_path / "c")[0].blocklets[0].pages == [16, 4]


def test_a_reader_is_streamed(tmp_path):
    held = []

    def batches():
        for _ in range(60):
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch({"x": pa.repeat("x" * 1000, 250)})

    reader = pa.RecordBatchReader.from_batches(pa.schema([("x", pa.string())]), batches())
    hr.write_carbon(tmp_path, reader, blocklet_size_mb=1)
    assert max(held) - held[0] < 3 << 20
    assert len(hr.read_carbon(tmp_path)) == 15000


def test_a_batch_of_another_schema_is_refused(tmp_path):
    batches = [pa.record_batch({"x": [1, 2]}), pa.record_batch({"x": [0.5]})]
    with pytest.raises((hr.SpecError, pa.ArrowInvalid), match=r"schema|row 2: its batch"):
        hr.write_carbon(tmp_path, pa.RecordBatchReader.from_batches(batches[0].schema, batches))


def test_writing_does_not_import_pandas(tmp_path):
    sample = Path(__file__).parent / "samples" / "written"
    code = "import sys, headrace as hr; hr.write_carbon(sys.argv[2], hr.read_carbon(sys.argv[1]))"
    code += "; assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, sample, tmp_path], check=True)


FROZEN = pa.table(
    {
        "ID": [1, None],
        "text": ["", None],
        "price": pa.array([Decimal("-1.5"), None], pa.decimal128(20, 1)),
        "days": [[datetime.date(2020, 1, 2), None], None],
        "tags": pa.array(
            [[("k", {"Flag": True})], []], pa.map_(pa.string(), pa.struct([("Flag", pa.bool_())]))
        ),
    }
)


def test_the_frozen_sample_is_still_read():
    assert hr.read_carbon(Path(__file__).parent / "samples" / "written") == FROZEN


@pytest.mark.parametrize("nested", [False, True])
def test_text_that_is_not_utf8_is_refused(tmp_path, nested):
    cells = pa.array([b"a", None, "é".encode(), b"\xff", b"b"]).view(pa.string())
    if nested:
        cells = pa.StructArray.from_arrays([cells, pa.array(range(5))], ["f", "n"])
    with pytest.raises(hr.SpecError, match=r"^row 3, column 'x.*not UTF-8"):
        hr.write_carbon(tmp_path, pa.table({"x": cells}))
    hr.write_carbon(tmp_path, pa.table({"x": cells[:3]}))


def test_a_column_may_be_named_as_that_of_a_secondary_index(tmp_path):
    table = pa.table({"positionReference": ["a"]})
    assert back(tmp_path, table) == table


@pytest.mark.parametrize("cell", ["", datetime.date(2020, 1, 1)], ids=repr)
def test_a_list_that_reading_would_expand_too_far_is_refused(tmp_path, cell):
    cells = pa.ListArray.from_arrays([0, 1, 5_000_000], pa.repeat(cell, 5_000_000))
    with pytest.raises(hr.SpecError, match="row 1, column 'x': it is over 128 MiB"):
        back(tmp_path, pa.table({"x": cells}))
