"""Where rows end, which of them are bad, and that no cut of the file shows."""

import csv
import gzip
import io
import random

import numpy as np
import pytest

import headrace as hr
from headrace._formats.csv import cells as raw_cells
from headrace._formats.csv import record_index, syntax
from headrace._formats.csv.dialect import CsvDialect
from headrace.testing import check_format

TEXT = {"dtypes": bytes, "header": True, "delimiter": ","}


def lines_of(found):
    return [int(item.partition(":")[0]) if isinstance(item, str) else item for item in found]


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(record_index, "STEP_BYTES", 16)
    monkeypatch.setattr(record_index, "SLACK_BYTES", 3)
    monkeypatch.setattr(raw_cells, "_MIN_PART_BYTES", 4)


@pytest.mark.parametrize("seed", range(12))
def test_it_reads_what_the_csv_module_writes(write, outcomes, small_steps, seed):
    rng = random.Random(seed)
    bits = ["a", "é", ",", '"', "\n", "\r\n", "\r", " ", "\0", "12345678", "NA"]
    rows = [["".join(rng.choices(bits, k=rng.randrange(5))) for _ in "abc"] for _ in range(25)]
    text = io.StringIO()
    csv.writer(
        text, quoting=csv.QUOTE_ALL, lineterminator=["\n", "\r\n", "\r"][seed % 3]
    ).writerows([list("xyz"), *rows])
    dataset = hr.CsvDataset(write(text.getvalue()), **TEXT)
    expected = [tuple(cell.encode() for cell in row) for row in rows]
    assert outcomes(dataset) == outcomes(dataset, block_bytes=23) == expected


def test_nul_bytes_hide_no_quote_or_delimiter_in_long_cells(write, outcomes):
    rng = random.Random(0)
    cells = [(b"x" * rng.randrange(20, 40) + b"\0" + b"y" * rng.randrange(7)) for _ in range(9000)]
    path = write(b"a,b\n" + b"".join(b'%s,"%s"\n' % (cell, cell) for cell in cells))
    assert outcomes(hr.CsvDataset(path, **TEXT)) == [(cell, cell) for cell in cells]


def messy(rng, rows):
    cells = ["a", "", " b ", '"c"', '" d"', '"e\nf"', '"g,""h"', ' "i" ', 'j"', 'm "n"', "x", "y"]
    odd = [
        '"',
        '"k"l',
        "\ufeff",
        "#",
        '#"',
        ",",
        "\n",
        "\0" * 9,
        "\t",
        "z" * 70,
        r'"o\"p"',
        r'"q\""',
    ]
    cells = rng.sample(cells, 4) * 6 + rng.sample(odd, rng.randrange(4))
    ends = rng.choice([["\n"], ["\r\n"], ["\n", "\r", "\r\n"]])
    return "".join(",".join(rng.choices(cells, k=2)) + rng.choice(ends) for _ in range(rows))


@pytest.mark.parametrize("seed", range(40))
def test_no_cut_of_a_messy_file_shows(write, outcomes, small_steps, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(syntax, "MAX_ROW_BYTES", rng.choice([40, 64, 1 << 20]))
    text = ("x,y\n" + "1,2\n" * 3 + messy(rng, 20))[: rng.choice([None, -1])].encode()
    options = TEXT | rng.choice(
        [
            {},
            {},
            {"comments": "#"},
            {"multiline": False},
            {"quotes": False},
            {"quotes": "backslash"},
        ]
    )
    options["skip_empty_rows"] = seed % 2 == 0
    path = write(text)
    with monkeypatch.context() as slowly:
        slowly.setattr(CsvDialect, "split", lambda *_: None)
        slowly.setattr(syntax.CsvSyntax, "_regular_quotes", lambda *_: None)
        expected = outcomes(hr.CsvDataset(path, **options))
    dataset = hr.CsvDataset(path, **options)
    for size in (rng.randrange(3, 12), rng.randrange(12, 80), 1 << 20):
        assert outcomes(dataset, block_bytes=size, threads=1) == expected
    assert [row for at in range(3) for row in outcomes(dataset.partition(3, at))] == expected
    members = b"".join(gzip.compress(text[at : at + 7]) for at in range(0, len(text), 7))
    assert outcomes(hr.CsvDataset(write(members, "t.csv.gz"), **options)) == expected


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_bad_row_costs_itself_and_names_its_physical_line(write, outcomes, end, name):
    text = 'n,s\n1,"a\nb\nc"\n\n2\n3,d\nx,"e\nf"\n4,g,h\n5,"i"j\n6,k\n'.replace("\n", end).encode()
    path = write(gzip.compress(text) if name.endswith("gz") else text, name)
    found = outcomes(hr.CsvDataset(path, dtypes={"n": np.int32}))
    assert lines_of(found) == [(1, f"a{end}b{end}c".encode()), 6, (3, b"d"), 8, 10, 11, (6, b"k")]
    assert "1 cell, not 2" in found[1]
    assert "in column 'n', 'x' is not a number" in found[3]
    assert "quotes=False" in found[5]


@pytest.mark.parametrize("later", ["c", '"c"'])
def test_an_unclosed_quote_swallows_nothing(write, outcomes, later):
    found = outcomes(hr.CsvDataset(write(f'n,s\n1,a\n2,"b\n3,{later}\n4,d\n5,"e')))
    assert lines_of(found) == [(1, b"a"), 3, (3, b"c"), (4, b"d"), 6]
    assert "is not closed" in found[1]


def test_a_bad_row_does_not_decide_a_type(write, outcomes):
    assert lines_of(outcomes(hr.CsvDataset(write("a,b\n1,2\nx\n3,4\na,b\n")))) == [
        (1, 2), 3, (3, 4), 5,
    ]  # fmt: skip


def test_a_delimiter_inside_a_cell_is_not_taken_for_a_trailing_one(write, outcomes):
    found = outcomes(hr.CsvDataset(write("id,name,note\n1,Al,\n2,Ng, Bo,\n3,Cy,x\n")))
    assert lines_of(found) == [(1, b"Al", b""), 3, (3, b"Cy", b"x")]


def test_a_row_past_the_limit_is_one_error(write, outcomes, monkeypatch):
    monkeypatch.setattr(syntax, "MAX_ROW_BYTES", 1000)
    found = outcomes(hr.CsvDataset(write("a,b\n" + "1,x\n" * 30 + f"2,{'y' * 9000}\n3,z\n")))
    assert lines_of(found[29:]) == [(1, b"x"), 32, (3, b"z")]
    assert "limit of 1,000 bytes" in found[30]


def test_lines_are_right_far_into_a_file(write, outcomes):
    rows = [f'{n},"{"x" * 90}\ny"' for n in range(8000)]
    rows[7000] = "7000"
    dataset = hr.CsvDataset(write("\n".join(["n,s", *rows])))
    assert lines_of(outcomes(dataset.skip(6999).take(2), block_bytes=300_000))[1] == 14002


def test_quotes_may_be_plain_text(read):
    assert read('a\tb\n"x\t5"\n""\ty\n', quotes=False)["a"].tolist() == [b'"x', b'""']


@pytest.mark.parametrize("above", [0, 3000])
def test_a_quote_does_not_join_the_rows_of_a_tsv(write, outcomes, above):
    path = write("n\ts\n" + "0\tx\n" * above + '1\t"a\n2\tb\n3\tc"\n4\td\n')
    assert "quotes=False" in outcomes(hr.CsvDataset(path))[above]
    rows = [(1, b'"a'), (2, b"b"), (3, b'c"'), (4, b"d")]
    assert outcomes(hr.CsvDataset(path, quotes=False))[above:] == rows
    assert outcomes(hr.CsvDataset(path, quotes="double"))[above] == (1, b"a\n2\tb\n3\tc")


def test_a_cell_of_a_tsv_may_hold_line_ends_and_tabs(write, outcomes):
    path = write('n\ts\tm\n1\t"a\nb"\t2\n3\t"c\td"\t4\n')
    assert outcomes(hr.CsvDataset(path)) == [(1, b"a\nb", 2), (3, b"c\td", 4)]


@pytest.mark.parametrize("above", [0, 3000])
def test_quotes_as_spark_writes_them(write, outcomes, above):
    rows = r'"say \"hi\", Bo"', r'"5\""', r'"\"C:\\\""', '""', r'"6\""'
    path = write("n,s\n" + "0,x\n" * above + "".join(f"1,{row}\n" for row in rows))
    cells = [b'say "hi", Bo', b'5"', b'"C:\\"', b"", b'6"']
    dataset = hr.CsvDataset(path)
    for size in (1 << 20, 2 * above + 9):
        assert outcomes(dataset, block_bytes=size)[above:] == [(1, cell) for cell in cells]


def test_a_late_backslash_that_doubled_quotes_can_read_needs_the_option(write, outcomes):
    path = write("n,s\n" + "0,x\n" * 200 + r'1,"5\", tall"')
    assert 'quotes="backslash"' in outcomes(hr.CsvDataset(path))[-1]
    assert outcomes(hr.CsvDataset(path, quotes="backslash"))[-1] == (1, b'5", tall')


def test_a_backslash_is_plain_text_where_quotes_are_doubled(read):
    text = "n,s\n" + r'1,"C:\"' + "\n" + r'2,"a\""b\\"'
    assert read(text)["s"].tolist() == [b"C:\\", rb"a\"b\\"]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, []),
        ({"na_values": [""]}, [np.nan]),
        ({"fill_value": 0}, [0]),
        ({"fill_value": {"a": 7}}, [7]),
        ({"skip_empty_rows": False}, [np.nan]),
        ({"fill_value": 0, "skip_empty_rows": True}, []),
    ],
)
@pytest.mark.parametrize("more", ["", " \n"])
def test_rows_of_empty_cells(read, options, kept, more):
    np.testing.assert_equal(read(f"a,b\n1,2\n,\n\n{more}3,4\n", **options)["a"], [1, *kept, 3])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("multiline", [True, False])
def test_the_blank_lines_of_one_column(write, outcomes, end, multiline):
    path = write("a\n\n1\n\n \n2\n\n".replace("\n", end))
    assert outcomes(hr.CsvDataset(path, fill_value=0)) == [(1,), (2,)]
    dataset = hr.CsvDataset(path, fill_value=0, skip_empty_rows=False, multiline=multiline)
    for size in (1, 2, 3, 100):
        assert outcomes(dataset, block_bytes=size) == [(0,), (1,), (0,), (0,), (2,), (0,)]


def test_quoted_lines_that_look_like_rows_stay_in_their_cell(write, outcomes):
    # A reader that started among them would take them for rows.
    note = "0,fake\n" * 40
    path = write("n,s\n" + "".join(f'{n},"{note}"\n' for n in range(200)))
    dataset = hr.CsvDataset(path)
    assert outcomes(dataset) == [(n, note.encode()) for n in range(200)]
    assert all(25 < len(outcomes(dataset.partition(7, at))) < 32 for at in range(7))
    check_format(hr.CsvDataset, path)


def test_every_way_to_read_gives_the_same_rows_and_errors(write):
    text = b'n,s\n1,"a\nb"\n2\n3,c\n4,"d,e"\n5.5,f\n'
    check_format(hr.CsvDataset, [write(gzip.compress(text), "t.csv.gz"), write(text, "u.csv")])
