"""Shuffled rows are those of a pass in order, with the same types and the same errors."""

import gzip
import random

import numpy as np
import pipelines
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.csv import cells, record_index, syntax
from headrace._formats.csv.rows import RowConverter
from headrace._formats.indexed import files, scanning
from headrace.testing import check_format

TEXT = {"dtypes": bytes, "header": True, "delimiter": ","}


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(scanning, "_FINE_TICK_SECONDS", 0)


def check(paths, block_bytes=1 << 20, seeds=(1,), **options):
    """Each pass has a new dataset, which knows nothing that the one before has found."""
    plain = pipelines.outcomes(hr.CsvDataset(paths, **options))
    for seed in seeds:
        expected = [plain[row] for row in hr.Dataset.range(len(plain)).global_shuffle(seed)]
        with tuned(block_bytes=block_bytes):
            shuffled = hr.CsvDataset(paths, **options).global_shuffle(seed, buffer_bytes=1)
            assert pipelines.outcomes(shuffled) == expected
    return plain


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ('a,b\n1,"x\ny"\n2,"\r\n\r"\n\n3,"""\n4,z"\n5,w', {}, 4),
        ("\ufeffa,b\r\n1,2\r\n\r\n,\r\n3,4\r\n\ufeff5,6\r\n\x1a", {}, 3),
        ("\ufeff1,2\r3,4\r\r5,6\r", {}, 3),
        ("Sales of May\n\nsep;day\n1,5;14.03.2024\n;\n2,5;15.03.2024\n", {}, 2),
        ("sep=;\na;b;\n1;2;\n3;4;\n", {"columns": ["b"]}, 2),
        ('a,b\n# "\n1,2\n  # "\n3,4\n#', {"comments": "#"}, 2),
        ("a,b\n1,2\n,\n3,4\n", {"fill_value": 0}, 3),
        ("a\r1\r2\n\n3\r4\r\n\r5", {"skip_empty_rows": False}, 7),
        ('a,b\n1,"say \\"x\\"\n2,y"\n3,"\\""\n', {"quotes": "backslash"}, 2),
        ('a,b\n1,5"\n2,6"\n3, "x\ny"\n', {}, 3),
        ("a,b\n", {"header": True}, 0),
    ],
)
def test_ordinary_files(write, outcomes, text, options, rows):
    paths = [write(text, "1.csv"), write("", "2.csv"), write(text, "3.csv")]
    assert [type(row) for row in outcomes(hr.CsvDataset(paths, **options))] == [tuple] * 2 * rows
    for block_bytes in (8, 1 << 20):
        check(paths, block_bytes, range(3), **options)


def test_no_other_row_closes_a_stray_quote(write):
    # The last row and the one before it, in this order, would be two good rows.
    path = write('a,b\n",x\ny",2\n"c\n')
    assert "t.csv:4: the quote" in check(path, seeds=range(8), **TEXT)[1]


def test_files_of_other_dialects_and_orders(write):
    texts = ["a,b\n1,2\n3,4", "b,a\n5,6\n7,8\n", "B;A\r1,5;9\r2;0\r", "a,c\n1,2\n", "a\tb\n1\t2\n"]
    paths = [write(text, f"{n}.csv") for n, text in enumerate(texts)]
    assert "no column is named 'b'" in check(paths, seeds=range(3))[6]


def test_bad_rows_keep_their_lines(write):
    rows = [f'{n},"x\r\ny"\r\n' for n in range(3000)]
    rows[10], rows[1500], rows[2000], rows[2999] = "n,s\r\n", "1\r\n", "1.5,x\r\n", '2,"x'
    plain = check(write("n,s\r\n" + "".join(rows)), 4096, dtypes={"n": np.int32})
    lines = [int(row.split(":")[2]) for row in plain if isinstance(row, str)]
    assert lines == [22, 3001, 4000, 5997]


CELLS = ["a", "", " b ", '"c"', '" d"', '"e\nf"', '"g,""h"', '",\r"', ' "i" ', 'j"', "x", "y"]
ODD = ['"', '"k"l', "\ufeff", "#", '#"', ",", "\n", "\0", "\t", "\x1a", "z" * 70, "\udcff"]
ODD += [r'"o\"p"', r'"q\""', '"\\"\n"']
OPTIONS = [{}, {}, {"comments": "#"}, {"multiline": False}, {"quotes": False}]
OPTIONS += [{"quotes": "backslash"}, {"quotes": "double"}]


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 600), marks=pytest.mark.slow)], ids=len
)
def test_messy_files(write, monkeypatch, seeds):
    monkeypatch.setattr(record_index, "STEP_BYTES", 16)
    monkeypatch.setattr(record_index, "SLACK_BYTES", 3)
    monkeypatch.setattr(cells, "_MIN_PART_BYTES", 4)
    for seed in seeds:
        rng = random.Random(seed)
        monkeypatch.setattr(syntax, "MAX_ROW_BYTES", limit := rng.choice([64, 1 << 20]))
        monkeypatch.setattr(files, "_MOST_BYTES", limit // 2)
        names, delimiter, paths = ["x", "y"][: rng.choice([1, 2, 2])], rng.choice(",,\t"), []
        for number in range(rng.randint(1, 3)):
            some = rng.sample(CELLS, 4) * 4 + rng.sample(ODD, rng.randrange(4))
            ends = rng.choice([["\n"], ["\r\n"], ["\n", "\r", "\r\n"]])
            rows = [rng.sample(names, len(names))]
            rows += (rng.choices(some, k=len(names)) for _ in range(rng.randrange(20)))
            text = "".join(",".join(row) + rng.choice(ends) for row in rows).replace(",", delimiter)
            data = text[: rng.choice([None, -1])].encode(errors="surrogateescape")
            paths.append(write(data, f"{seed}-{number}.csv"))
        options = TEXT | rng.choice(OPTIONS) | {"delimiter": delimiter}
        check(paths, rng.choice([9, 50, 1 << 20]), skip_empty_rows=seed % 2 == 0, **options)


@pytest.mark.parametrize("shuffle", [hr.Dataset.global_shuffle, hr.Dataset.shuffle_splits])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_shuffled_share_has_the_types_of_the_whole(write, outcomes, shuffle, listed, pack):
    paths = [write(pack(b"a,b\n1,2\n"), "1.csv"), write(pack(b"B,A\n.5,x\n"), "2.csv")]
    given = hr.Dataset.from_tensor_slices(paths) if listed else paths
    for _ in range(2):  # The second time, the index is there.
        shares = [shuffle(hr.CsvDataset(given).partition(2, at), seed=1) for at in range(2)]
        assert repr(list(map(outcomes, shares))) == "[[(b'1', 2.0)], [(b'x', 0.5)]]"


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_dataset_with_stale_types_spoils_no_other(write, outcomes, name):
    pack = gzip.compress if name.endswith("gz") else bytes
    stale = hr.CsvDataset(path := write(pack(b"a\n1\n"), name), header=True)
    assert outcomes(stale) == [(1,)]
    write(pack(b"a\nx\ny\n"), name)
    (message,) = outcomes(stale.global_shuffle())
    assert "no longer fits int64" in message
    assert sorted(outcomes(hr.CsvDataset(path, header=True).global_shuffle())) == [(b"x",), (b"y",)]


def test_the_index_is_kept_and_a_block_is_parsed_at_once(write, monkeypatch):
    path = write("n,s\n" + "".join(f'{n},"a,\nb"\n' for n in range(200)))
    check(path)
    shuffled, calls, parse = hr.CsvDataset(path).global_shuffle(), [], RowConverter.convert
    assert shuffled.element_spec["n"].dtype == np.int64
    monkeypatch.delattr(syntax.CsvSyntax, "starts")
    monkeypatch.setattr(RowConverter, "convert", lambda *args: calls.append(1) or parse(*args))
    assert sorted(shuffled.batch(200).get_single_element()["n"]) == list(range(200))
    assert len(calls) == 1


def test_every_way_to_read_gives_the_same(write):
    texts = ['Title\n\nn,s\n1,"a\nb"\n2\n\n3,c\n4,"d\n5.5,f', "s;n\rx;1\ry;2,5\r"]
    check_format(hr.CsvDataset, [write(text, f"{n}.csv") for n, text in enumerate(texts)])


def test_another_encoding_is_shuffled_too(write, outcomes):
    path = write("a,b\n1,é\n2,x\n".encode("utf-16"))
    found = outcomes(hr.CsvDataset(path, encoding="utf-16").global_shuffle())
    assert sorted(found) == [(1, "é".encode()), (2, b"x")]
