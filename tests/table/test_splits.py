"""The same rows and errors, however a file is cut, streamed or parsed."""

import gzip
import os
import random
import threading
import tracemalloc

import numpy as np
import pytest

import headrace as hr
from headrace._core.blocks import Failure
from headrace._core.settings import tuned
from headrace._core.specs import TensorSpec
from headrace._formats.table import text
from headrace._formats.table.dialect import Dialect
from headrace._formats.table.reader import TableFormat, TableReader
from headrace._storage.files import File


def plain(items):
    """Rows as lists, and errors without their path."""
    rows = []
    for item in items:
        failed = isinstance(item, Failure)
        rows += [str(item.error).partition(":")[2]] if failed else item.data.tolist()
    return rows


def opened(path, **options):
    return TableReader(File(path), TableFormat(**options))


@pytest.mark.parametrize("top", ["", "\ufeff", "Title\r\n# note\r\na b\r\n"])
def test_ranges_tile_at_every_cut(write, top):
    path = write(top + "1 2\r\n\r\n# 9 9\n3 4\r5 6 # c\r\r\n  70 80\n9 10\x1a")
    size = os.path.getsize(path)
    expected = [[1, 2], [3, 4], [5, 6], [70, 80], [9, 10]]
    for cut in range(size + 2):
        parts = hr.read_table(path, length=cut), hr.read_table(path, offset=cut)
        assert np.concatenate(parts).tolist() == expected
    single = [hr.read_table(path, offset=at, length=1) for at in range(size)]
    assert np.concatenate(single).tolist() == expected


def messy_table(rng):
    delimiter = rng.choice([" ", "  ", "\t", ",", ", ", ";"])
    width = rng.choice([1, 3, 4, 9, 70])
    end = delimiter * (rng.random() < 0.2)
    odd = [
        "",
        "?",
        "x",
        '"5"',
        '"a,b"',
        '"',
        "7#c",
        "#",
        "1 2",
        "\0",
        "1e99",
        "1.#INF",
        "\t",
        "% c",
    ]
    lines = [delimiter.join(["1.5"] * width) + end] * 17
    for _ in range(120):
        cells = [str(rng.randrange(-999, 9999) / rng.choice([1, 8])) for _ in range(width)]
        if rng.random() < 0.2:
            at = rng.randrange(width)
            cells[at : at + rng.randrange(2)] = rng.choices(odd, k=rng.randrange(2))
        line = delimiter.join(cells) + end
        others = ["", " ", "# c", "\ufeff" + line, f"\ufeff {line}", delimiter * (width - 1)]
        lines.append(rng.choice(others) if rng.random() < 0.1 else line)
    options = {
        "columns": rng.choice([None, [0], [-1], [width // 2, 0]]),
        "na_values": rng.choice([(), ("", "?"), ("1.5",)]),
        "comments": rng.choice(["#", None, ("%", "#")]),
        "fill_value": -7,
        "skip_empty_rows": rng.choice([None, True, False]),
    }
    return "".join(line + rng.choice(["\n", "\n", "\r\n", "\r"]) for line in lines), options


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.sweep(3)
def test_items_do_not_depend_on_the_path_taken(write, each_instruction_set, seed):
    rng = random.Random(seed)
    content, options = messy_table(rng)
    path, packed = write(content), write(gzip.compress(content.encode()), "t.gz")
    size = os.path.getsize(path)
    results = each_instruction_set(lambda: plain(opened(path, **options).read(0, size)))
    expected = results["scalar"]
    assert len(expected) > 100
    assert results == dict.fromkeys(results, expected)

    reader = opened(path, **options)
    cuts = [0, *sorted(rng.choices(range(size), k=20)), size]
    assert plain(i for n in range(21) for i in reader.read(cuts[n], cuts[n + 1])) == expected
    with tuned(block_bytes=rng.choice([7, 100, 5000])):
        assert plain(opened(packed, **options).stream(100)) == expected


def test_each_bad_row_is_one_failure_with_its_line(write):
    bad = set(range(5, 30_000, 7))
    lines = [f"{n} x" if n in bad else f"{n} 1.0000000000" for n in range(1, 30_000)]
    reader = opened(write("\r\n".join(lines)))
    rows = plain(reader.stream(1 << 18))
    assert [isinstance(row, str) for row in rows] == [n in bad for n in range(1, 30_000)]
    numbers = [int(row.partition(":")[0] if isinstance(row, str) else row[0]) for row in rows]
    assert numbers == list(range(1, 30_000))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_first_error_is_raised_from_deep_in_a_threaded_read(write, end):
    path = write(f"a b{end}" + f"1 2{end}" * 200_000 + f"1 x{end}" * 50_000)
    with tuned(block_bytes=20_001), pytest.raises(hr.FormatError, match=":200002: "):
        hr.read_table(path, threads=3)


@pytest.mark.parametrize("max_rows", [None, 1, 4321])
def test_rows_of_changing_length_stay_in_order(write, max_rows):
    rows = [f"{n}.{'0' * (200 if n < 500 or n > 9000 else 0)}" for n in range(10_000)]
    with tuned(block_bytes=8000, threads=3):
        table = hr.read_table(write("\n".join(rows)), max_rows=max_rows)
    assert table[:, 0].tolist() == list(range(max_rows or 10_000))
    assert table.flags.owndata


def test_max_rows_counts_bad_rows_and_is_one_split(write):
    reader = opened(write("1 2\n3 x\n5 6\n7 8\n"), max_rows=3)
    assert not reader.splittable
    assert [type(row) for row in plain(reader.stream(2))] == [list, str, list]


def test_streams_do_not_share_memory(write):
    first = opened(write("1 2\n" * 20 + "1 x\n3 4\n5 y\n", "a.txt")).stream(1 << 20)
    items = [next(first)]
    hr.read_table(write("9 9\n" * 50, "b.txt"))
    assert "'y'" in plain([*items, *first])[-1]


def test_the_dialect(write):
    reader = opened(write("Survey;;\n# c\nt;U\n[s];[V]\n1;2;\n3;4;\n"))
    assert reader.dialect == Dialect(";", 2, 1, None, ("t", "U"), 3, 5, 5, True)
    assert reader.spec == TensorSpec((2,), np.float32)
    assert reader.where().endswith("t.txt:5")
    assert opened(write("# c\n")).spec is None


def test_a_pipe(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    writer = threading.Thread(target=path.write_text, args=["a,b\n" + "1,2\n" * 50_000])
    writer.start()
    assert hr.read_table(path, columns="b").tolist() == [[2]] * 50_000
    writer.join()


def test_a_stream_holds_little(write):
    row = b"1.25 2.5 3.75 5\n"
    path = write(gzip.compress(b"# note\n" * 20_000 + row * 2_000_000, 1), "t.gz")
    hr.read_table(path, max_rows=1)
    tracemalloc.start()
    try:
        assert sum(map(len, opened(path).stream(1 << 20))) == 2_000_000
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_a_cut_compressed_file_is_an_error(write):
    packed = gzip.compress(b"1 2\n" * 1000)
    with pytest.raises(hr.FormatError, match="cut short"):
        hr.read_table(write(packed[:-5], "t.gz"))
    with pytest.raises(hr.FormatError, match="cut short"):
        hr.read_table(write(packed[:-5]))


def test_what_cannot_be_read_by_range_says_so(write):
    with pytest.raises(ValueError, match="byte range"):
        hr.read_table(write("1 2".encode("utf-16")), encoding="utf-16", offset=2)
    with pytest.raises(ValueError, match="byte range"):
        hr.read_table(write(gzip.compress(b"1 2"), "t.gz"), length=2)


@pytest.mark.parametrize("delimiter", [" ", ","])
@pytest.mark.sweep(2)
def test_a_million_columns(write, delimiter):
    row = delimiter.join(map(str, range(1_000_000)))
    table = hr.read_table(write(f"{row}\n" * 3), dtype=np.int32)
    np.testing.assert_array_equal(table, np.tile(np.arange(1_000_000), (3, 1)))


@pytest.mark.parametrize(("top", "line"), [("", 1), ("1 1\n" * 20, 21)])
@pytest.mark.sweep(2)
def test_too_many_columns(write, top, line):
    with pytest.raises(hr.FormatError, match=f":{line}: .*4,194,304 columns"):
        hr.read_table(write(top + "1 " * (2**22 + 1)))


@pytest.mark.parametrize("extra", [0, 1])
def test_a_line_past_the_limit_is_one_failure(write, monkeypatch, extra):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 50_000)
    content = "1 2\r\n" * 20 + "3 4".ljust(50_000 + extra) + "\r\n5 x\r\n6 7"
    for path in write(content), write(gzip.compress(content.encode()), "t.gz"):
        with tuned(block_bytes=999):
            long, bad, last = plain(opened(path).stream(999))[20:]
        assert long.startswith("21: this line is longer") if extra else long == [3, 4]
        assert bad.startswith("22: ")
        assert last == [6, 7]


def test_a_file_with_no_line_end_is_refused_at_the_limit(tmp_path):
    with open(tmp_path / "hole", "wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(hr.FormatError, match=r":1: .*128 MiB"):
        hr.read_table(file.name)


def test_a_file_of_prose_is_refused_from_its_top(write):
    with pytest.raises(hr.FormatError, match=r":1: .*1000 lines.*skip_rows"):
        hr.read_table(write("some words\n" * 2000 + "1 2\n"))
