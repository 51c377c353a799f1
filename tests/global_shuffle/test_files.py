"""Shuffled files give exactly what plain iteration does, errors included, in another order."""

import gzip
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pipelines import outcomes

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.indexed import files as indexed
from headrace._formats.indexed import scanning


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(scanning, "_FINE_TICK_SECONDS", 0)


def written(*contents, suffix=".txt"):
    folder = Path(os.urandom(8).hex())
    folder.mkdir()
    paths = [folder / f"{number}{suffix}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def check(dataset, block_bytes=1 << 20):
    plain = outcomes(dataset)
    expected = [plain[row] for row in hr.Dataset.range(len(plain)).global_shuffle(1)]
    with tuned(block_bytes=block_bytes):
        assert outcomes(dataset.global_shuffle(1)) == expected
    return plain


def errors(found):
    return [outcome for outcome in found if isinstance(outcome, str) and "Error: " in outcome]


def texts(*pieces, most=30):
    return st.lists(st.sampled_from(pieces), max_size=most).map(b"".join)


BLOCKS = st.sampled_from([16, 64, 1 << 20])
BOM = b"\xef\xbb\xbf"


@settings(max_examples=60)
@given(st.lists(texts(b"a", b"bc", b"\n", b"\r\n", b"\r", BOM, b"x" * 300), min_size=1), BLOCKS)
def test_lines(contents, block_bytes):
    check(hr.TextLineDataset(written(*contents[:4])), block_bytes)


TABLES = [
    (b"x y\n1 2\n\n# note\n3 4 # more\n  \n5 6", {}),
    (BOM + b"1,2\r\n3,4\r\n\r\n5,6\r\n\x1a", {}),
    (BOM + b"a,b\r1,2\r3,4\r5,6\x1a", {"columns": ["b"]}),
    (b"1;2,5;\n3;4,5;\n;;\n5;6;\n", {"decimal": ","}),
    (b"title\n9\n1\t2\n3\t\n\t\n5\t6\n", {"skip_rows": 2, "na_values": [""]}),
    (b"1 2\n3 4\nx 5\n6 7\n8 9\n", {"max_rows": 4}),
    (b"1 2\n3 4\n", {"max_rows": 0}),
    (b"1 2 3\n4 5 6\n7 8\n9 300 1\n", {"columns": [-2, 0], "dtype": "int8"}),
    (b"1 2\n3 4\n5 6\n", {"header": True, "dtype": "bfloat16"}),
    (b" 1234\n 5 -6\n\n77 88\n", {"widths": [2, 3]}),
    (b"1.0D2 2\n3.5-1 4\n", {"fortran": True, "dtype": "float64"}),
    (b"1 2\n-- note\n-3 4\n0x note\n05 6\n", {"comments": ["--", "0x"]}),
    (b"1::2\n::\n3::NA\n", {"delimiter": "::", "na_values": ["NA"], "fill_value": -1}),
    (b'"a","b"\n"1","2"\n"",""\n"3",4\n', {}),
    (b"\xb5m \xb0C\n1 2\n# \xe9\n3 \xe9\n", {"encoding": "latin-1"}),
    (b"1 2\n" + BOM + b"3 4\n" + BOM + b"\n\xc2\xa05 6\nnan inf\n", {"comments": None}),
    (b"# nothing\n", {}),
]


@pytest.mark.parametrize(("content", "options"), TABLES)
def test_tables_with_each_option(content, options):
    for block_bytes in (8, 1 << 20):
        check(hr.TableDataset(written(content, b"", content), **options), block_bytes)


ROWS = [
    b"1,2",
    b"-3.5,4e1",
    b" 5 , 6 ",
    b"7 8",
    b"x,y",
    b"y,x",
    b"",
    b" ",
    b",",
    b"# c",
    b"1,2 # c",
]
ROWS += [b"1,2,", b"1", b"1,", b"1\t2", BOM + b"9,9", BOM, b"\x1a", b"\0", b'"1",2', b'"1,2']
LINES = st.tuples(st.sampled_from(ROWS), st.sampled_from([b"\n", b"\n", b"\r\n", b"\r", b""]))
TABLE = st.lists(LINES.map(b"".join), max_size=12).map(b"".join)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "delimiter": st.just(","),
        "columns": st.sampled_from([[1], ["x"], [-1, 0]]),
        "skip_rows": st.just(1),
        "max_rows": st.integers(1, 5),
        "na_values": st.just([""]),
    },
)


@settings(max_examples=100)
@given(st.lists(TABLE, min_size=1, max_size=3), st.booleans(), OPTIONS, BLOCKS)
def test_messy_tables(contents, headed, options, block_bytes):
    top = b"x,y\n1,2\n3,4\n" if headed else b""
    check(hr.TableDataset(written(*(top + text for text in contents)), **options), block_bytes)


def test_a_bad_row_keeps_its_path_and_line():
    rows = [b"%d %d\r\n" % (n, -n) for n in range(3000)]
    rows[2500] = b"1 oops\r\n"
    paths = written(b"a b\n1 2\n", b"# top\r\na b\r\n" + b"".join(rows))
    with pytest.raises(hr.FormatError, match=f"{paths[1]}:2503"):
        list(hr.TableDataset(paths).global_shuffle())
    assert len(list(hr.TableDataset(paths).global_shuffle().ignore_errors())) == 3000


def test_files_of_several_dialects_and_widths():
    paths = written(b"a,b\n1,2\n3,4", b"5 6\n7 8", b"1 2 3\n4 5 6\n", b"b;a\n1;2\n", b"9\t0\n")
    assert len(errors(check(hr.TableDataset(paths)))) == 2


def test_more_files_than_may_be_open_or_kept(monkeypatch):
    monkeypatch.setattr("headrace._formats.indexed.indexer._KEPT_READERS", 8)
    paths = written(*(b"x y\n%d 1\n%d 2" % (n, n) for n in range(150)))
    assert len(check(hr.TableDataset(paths))) == 300


def tfrecord(*contents):
    with hr.TFRecordWriter("made.tfrecord") as writer:
        for content in contents:
            writer.write(content)
    return Path("made.tfrecord").read_bytes()


@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
def test_tfrecord_whole_cut_and_damaged(block_bytes):
    good = tfrecord(b"one", b"", tfrecord(b"inner"), b"x" * 40, b"last")
    spoilt = [good[:at] for at in range(0, len(good), 7)]
    spoilt += [good[:at] + b"\xff" + good[at + 1 :] for at in range(0, len(good), 3)]
    assert len(errors(check(hr.TFRecordDataset(written(good, *spoilt)), block_bytes))) > 60


def test_fixed_length_records():
    paths = written(b"HH" + bytes(range(60)) + b"F", b"HHF", b"HHabcdF", b"H", b"HHabcF")
    found = check(hr.FixedLengthRecordDataset(paths, 3, header_bytes=2, footer_bytes=1))
    assert (len(found), len(errors(found))) == (23, 2)
    assert not Path("cache").exists()


READERS = [hr.TextLineDataset, hr.TableDataset, hr.TFRecordDataset]


@pytest.mark.parametrize("reader", [*READERS, partial(hr.FixedLengthRecordDataset, record_bytes=1)])
def test_a_compressed_file_under_a_plain_name(reader):
    rows = [b"%d 2\n" % n for n in range(99)]
    content = tfrecord(*rows) if reader is hr.TFRecordDataset else b"".join(rows)
    assert len(check(reader(written(gzip.compress(content), b"")))) >= 99


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("most_bytes", [40, indexed._MOST_BYTES])
def test_long_records_among_short_ones(reader, most_bytes, monkeypatch):
    monkeypatch.setattr(indexed, "_MOST_BYTES", most_bytes)
    rows = [b"%d%b 2\n" % (n, b" " * n) for n in (1, 300, 2, 70_000, 3)]
    content = tfrecord(*rows) if reader is hr.TFRecordDataset else b"".join(rows)
    assert not errors(check(reader(written(content)), 4096))


@pytest.mark.parametrize("reader", [*READERS, partial(hr.TableDataset, max_rows=5)])
def test_a_partition_has_the_rows_of_the_plain_one(reader):
    rows = [b"%d %d\n" % (n, n**3) for n in range(20)]
    content = tfrecord(*rows) if reader is hr.TFRecordDataset else b"".join(rows)
    dataset = reader(written(content, b"", content, content))
    assert all([check(dataset.partition(5, index)) for index in range(5)][::2])


def test_records_that_touch_are_read_together():
    counts = Path("/proc/thread-self/io")
    if not counts.exists():
        pytest.skip("needs Linux to count the reads")
    (path,) = written(b"".join(b"%d\n" % n for n in range(5000)))
    source = hr._formats.lines.LineFormat().random_access([str(path)])
    numbers = np.random.default_rng(0).permutation(5000)
    before = int(counts.read_text().split()[5])
    (block,) = source.read(numbers, 1 << 20)
    assert int(counts.read_text().split()[5]) - before < 10
    assert block.elements() == [b"%d" % n for n in numbers]


def test_a_pipe_or_a_missing_file_is_refused():
    os.mkfifo("pipe")
    with pytest.raises(hr.ArgumentError, match=r"the pipe .*shuffle_splits"):
        list(hr.TextLineDataset("pipe").global_shuffle())
    with pytest.raises(FileNotFoundError, match=r"gone\.txt"):
        list(hr.TextLineDataset("gone.txt").global_shuffle())
