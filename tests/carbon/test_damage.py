import random
import re
import tracemalloc

import pytest
from carbon.tables import SAMPLES, copied, data_file, edit_file, expected, ids

import headrace as hr
from headrace._formats.columnar import thrift


@pytest.fixture
def file(tmp_path):
    return data_file(copied(SAMPLES / "minimal", tmp_path))


def test_every_cut_is_noticed(file):
    data = file.read_bytes()
    for size in range(len(data)):
        file.write_bytes(data[:size])
        with pytest.raises(hr.FormatError, match=rf"^{re.escape(str(file))}: byte \d+: "):
            hr.read_carbon(file)


def mutations(data, count):
    chance = random.Random(len(data))
    for _ in range(count):
        at, changed = chance.randrange(len(data)), bytearray(data)
        new = chance.choice([bytes([data[at] ^ 1 << chance.randrange(8)]), b"\xff" * 4, b"\0"])
        changed[at : at + len(new)] = new
        yield chance.choice([changed] * 8 + [data[:at], data[:at] + data[at + 1 :]])


@pytest.mark.parametrize("name", ["minimal", "nested", "primitives_zstd"])
def test_damaged_data_gives_valid_rows_or_an_error_that_says_where(name, tmp_path):
    file, failures = data_file(copied(SAMPLES / name, tmp_path)), []
    for data in mutations(file.read_bytes(), 300):
        file.write_bytes(data)
        try:
            hr.read_carbon(file).validate(full=True)
        except hr.FormatError as error:
            failures.append(str(error))
    assert len(failures) > 50
    where = rf"{re.escape(str(file))}: (byte \d+: |column .* global dictionary)"
    assert [failure for failure in failures if not re.match(where, failure)] == []


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("merged_index", "*.carbonindexmerge"),
        ("deleted_rows", "*.deletedelta"),
        ("transactional_table", "Metadata/schema"),
        ("transactional_table", "Metadata/tablestatus"),
        ("transactional_table", "Metadata/segments/0*"),
        ("transactional_table", "Fact/*/Segment_0/*.carbonindex"),
    ],
)
def test_damaged_sidecars(name, pattern, tmp_path):
    table = copied(SAMPLES / name, tmp_path)
    (path,), wanted, failures = table.glob(pattern), expected(table)["id"], 0
    for data in mutations(path.read_bytes(), 80):
        path.write_bytes(data)
        try:
            found = hr.read_carbon(table, columns=["id"])["id"]
        except (hr.FormatError, hr.MissingFileError):
            failures += 1
        else:  # A delta with another digit is a good delta.
            assert found.equals(wanted) or name == "deleted_rows"
    assert failures


def rows(count):
    return lambda _, footer: (
        footer.update({1: count}),
        footer[4][0].update({1: count, 7: [count]}),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update({1: 2}), "version 2"),
        (lambda header, _: header.update({3: False}), "streaming"),
        (lambda header, _: header[2][0].update({1: 40}), "type 40"),
        (lambda header, _: header[2][0].update({2: b"id"}), "same name"),
        (lambda header, _: header[2][0].update({2: b"positionReference"}), "secondary index"),
        (lambda header, _: header[2][0].update({1: 21, 10: 2**40}), "ends within"),
        (lambda header, _: header.update({2: [header[2][0] | {1: 20, 10: 1}] * 999}), "nest over"),
        (lambda _, footer: footer.update({7: [b"version", b"1.5.4"]}), "before 1.6"),
        (lambda _, footer: footer.update({1: 4}), "counts 4 rows"),
        (lambda _, footer: footer[4][0].update({5: 2**50}), "outside"),
        (lambda _, footer: footer[4][0].update({3: [2**31, 1, 1]}), "overlap"),
        (lambda _, footer: footer.update({i: footer[i] * 2 for i in (1, 3, 4)}), "overlap"),
        (rows(2**31 - 1), "a page has over"),
        (rows(2), "byte"),
        (rows(2**20), "byte"),
    ],
)
def test_refusals_are_named_and_take_no_memory(file, change, message):
    hr.read_carbon(file)
    edit_file(file, change)
    tracemalloc.start()
    try:
        with pytest.raises(hr.FormatError, match=message):
            hr.read_carbon(file)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_optional_fields_may_be_absent(file):
    edit_file(file, lambda top, end: (top.pop(3), end.pop(7), end[4][0].pop(7), end[3][0].pop(1)))
    assert ids(file) == [0, 1, 2]
    assert ids(file, filters=[("id", ">", 1)]) == [2]


def test_ignoring_errors_loses_only_the_bad_file(tmp_path):
    table = copied(SAMPLES / "merged_index", tmp_path)
    data_file(table).write_bytes(b"PAR1")
    found = [row["id"] for row in hr.CarbonDataset(table).ignore_errors()]
    assert found == expected(table)["id"].to_pylist()[300:]


def test_thrift_values():
    data = bytes.fromhex(
        "11 12 13ff 1403 17000000000000f83f 18026869 1921 0102 1b0185016102 05c80101 00"
    )
    fields = {1: True, 2: False, 3: -1, 4: -2, 5: 1.5, 6: b"hi", 7: [True, False], 8: [b"a", 1]}
    assert thrift.parse(b"." + data + b".", 1) == (fields | {100: -1}, len(data) + 1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x1c" * 100_000, "too deeply"),
        (b"\x19\xf1\xff\xff\xff\xff\x0f", "too soon"),
        (b"\x18" + b"\xff" * 9 + b"\x01", "too soon"),
        (b"\x16" + b"\xff" * 11, "64 bits"),
        (b"\x15\xff\xff\xff\xff\x7f", "too large"),
        (b"\x1d", "no known type"),
    ],
    ids=range(6),
)
def test_thrift_limits(data, message):
    with pytest.raises(thrift.Damage, match=message):
        thrift.parse(data)
