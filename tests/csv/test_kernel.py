"""The kernel beside Python's `csv`, `int` and `float`, and beside the code that it spares."""

import csv
import io
import random
import re
import struct
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pytest

import headrace as hr
from headrace._formats.csv import known_header, rows
from headrace._formats.csv.columns import Converter, as_arrow
from headrace._formats.csv.dialect import CsvDialect
from headrace._formats.csv.inference import TypeStats, infer_column
from headrace._formats.csv.options import CsvOptions
from headrace._kernel import csv as kernel

HARD = [
    *("0.0", "-0.0", ".5", "5.", "+1.5", "1e23", "8.41e21", "9007199254740993.0", "4.9e-324"),
    *("2.2250738585072011e-308", "1.7976931348623157e308", "2.4703282292062327e-324", "1e-400"),
    *("1E5", "1e+005", "0." + "0" * 40 + "1", "1" * 45 + ".5", "nan", "-inf", "Infinity"),
]
LIMITS = [0, 2**53 + 1, 2**63 - 1, -(2**63), 10**18, -(10**16)]
BITS = ["a", "é", ",", '"', "\n", "\r\n", "\r", "x y", "\0", "0123456789" * 4, "NA", "\\"]


def a_float(rng):
    value = rng.choice([rng.gauss(0, 100), rng.random() * 10.0 ** rng.randrange(-300, 300)])
    if rng.random() < 0.1:  # Exactly halfway between two doubles.
        (bits,) = struct.unpack("q", struct.pack("d", value := rng.uniform(1, 1e6)))
        (above,) = struct.unpack("d", struct.pack("q", bits + 1))
        return f"{Decimal(value):.60f}" if rng.random() < 0.3 else exact_mean(value, above)
    return rng.choice([repr(value), f"{value:.6e}", f"{value % 1e5:.3f}", rng.choice(HARD), ""])


def exact_mean(a, b):
    digits = (int(a * 2**53) + int(b * 2**53)) * 5**54
    return f"{digits // 10**54}.{digits % 10**54:054}"


def an_integer(rng):
    return str(rng.choice([rng.choice(LIMITS), rng.randrange(-9, 10 ** rng.randrange(19))]))


def table(rng, count):
    """The text of rows with an integer, a float and a text. Its cells have no padding."""
    text, end = io.StringIO(), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    for _ in range(count):
        words = "".join(rng.choices(BITS, k=rng.randrange(4)))
        # The writer quotes a lone CR only if its own line end has one.
        csv.writer(line := io.StringIO(), quoting=quoting).writerow(
            [an_integer(rng), a_float(rng), words]
        )
        text.write(line.getvalue()[:-2] + end * rng.choice([1, 1, 1, 2]))
    return text.getvalue().removesuffix(rng.choice(["", end]))


def by_python(text):
    read = [row for row in csv.reader(io.StringIO(text, newline="")) if row]
    return (
        np.array([int(row[0]) for row in read], np.int64),
        np.array([float(row[1] or "nan") for row in read]),
        [row[2].encode() for row in read],
    )


def splitter(**changes):
    plain = {"delimiter": ",", "spaces": b" \t", "quotes": True, "multiline": True, "header": []}
    off = dict.fromkeys(["backslash", "quotes_may_be_text", "keeps_empty_rows"], False)
    return kernel.Dialect(**plain | off | {"comments": [], "width": 3, "named": 3} | changes)


def strings(cells, column):
    text, bounds = cells.strings([column])
    return [text[start:stop] for start, stop in pairwise(bounds)]


@pytest.mark.parametrize("wide", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_the_kernel_alone_reads_what_python_does(seed, wide):
    text = table(random.Random(seed), 300)
    integers, floats, texts = by_python(text)
    cells = splitter().split(text.encode(), wide)
    nan = int(np.array(np.nan).view(np.uint64))
    columns = kernel.Columns([(0, "int64", ".", None), (1, "float64", ".", nan)], [], [b""])
    found = [array.tobytes() for array in columns.read(cells, wide)]
    assert found == [integers.tobytes(), floats.tobytes()]
    assert strings(cells, 2) == texts


PLAIN = ["7", "30", "-12", "0", "1.5", "-0.25", "1.234", "-12.345", "0.123", "2.5e-07", "1e+05", ""]
NEARLY = ["007", "-01.5", "1.", ".5", "-", "--1", "1-", "+5", "1.2.3", "1e", "1e+", "1.5E3", "e5"]
NEARLY += ["1" * 15, "1" * 16, "-" + "9" * 19, "0." + "3" * 70, "1 ", '"4"', "1x", "-999", "1.5-2"]
NEARLY += ["1e-5.0", "1.5d+02", "NA", "5%", "2024-03-14", "1.5e+", "-.5", "1.e5"]


@pytest.mark.parametrize("wide", [True, False])
def test_the_patterns_that_are_left_out_change_no_type(wide):
    for seed in range(12):
        rng = random.Random(seed)
        options = CsvOptions(na_values=rng.choice([(), ("-999",)]))
        usual = [rng.sample(PLAIN, rng.randint(1, 3)) for _ in range(70)]
        lines = [[rng.choice(cells) for cells in usual] for _ in range(12)]
        for at in range(70):
            lines[rng.randrange(8, 12)][at] = rng.choice(NEARLY + PLAIN)
        text = rng.choice(["\n", "\r\n"]).join(map(",".join, lines)).encode()
        cells = splitter(width=70, named=70).split(text, wide)
        markers, wanted = list(map(str.encode, options.na_values)), rng.sample(range(70), 60)
        patterns = kernel.find_patterns((cells,), wanted, markers, wide)
        for at, found in zip(wanted, patterns, strict=True):
            given = (b"" if cell in markers else cell for cell in strings(cells, at))
            every = {re.sub(rb"(?<=\d)\d|[1-9]", b"9", cell) for cell in given}
            assert found <= every
            assert inferred(found, cells, at, options) == inferred(every, cells, at, options)


def inferred(patterns, cells, at, options):
    """Alone, and beside cells that another block might have."""
    stats = TypeStats.of(patterns, lambda: as_arrow(*cells.strings([at])), options)
    others = [TypeStats("number", frozenset([p]), formatted=False) for p in (b"9,9", b"$9", b"9-")]
    others += [TypeStats(), TypeStats("number", frozenset([b"9"]), high=2**63, formatted=False)]
    column = Converter("a", np.dtype(object), options, np.nan)
    return [
        (infer_column(column, {d: stats | other}, {d: set()}), stats.decimal_shown(options))
        for other in others
        for d in ",;"
    ]


@pytest.mark.parametrize("seed", range(6))
def test_a_dataset_reads_what_python_does_at_any_block_size(write, outcomes, seed):
    rng = random.Random(seed)
    integers, floats, texts = by_python(text := table(rng, 200))
    expected = repr(list(zip(integers.tolist(), floats.tolist(), texts, strict=True)))
    dataset = hr.CsvDataset(write("n,x,s\n" + text), quotes="double")
    for size in (rng.randrange(60, 70), rng.randrange(500, 5000), 1 << 20):
        assert repr(outcomes(dataset, block_bytes=size)) == expected


ODD = ["", "NA", "-", '" "', " 7 ", '"8"', "-0", "+3", "007", "1.", "1.0", "1.5", "1e2", "15e-01"]
ODD += ["3D2", "1.5D2", "1d+02", "1.#INF", "nan(ind)", "NaN", "inf", "0x1", "1_0", "1e", ".", "+"]
ODD += ["127", "128", "-129", "255", "65536", "1e39", "1e400", "16777217", "-999", "1,5", "1.234"]
ODD += [str(2**63), str(2**64 - 1), str(2**64), "1.00000005960464477539062500001", "$5", "1 2"]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"])
@pytest.mark.parametrize(
    "options",
    [{}, {"na_values": ["-999"], "fill_value": 5}, {"decimal": ",", "thousands": "."}],
    ids=["plain", "filled", "european"],
)
def test_a_value_is_the_same_whichever_code_converts_it(
    write, outcomes, monkeypatch, dtype, options
):
    # Each cell has a file, so that no other decides who converts it. Four of it fill a vector.
    rng = random.Random(dtype)
    cells = rng.sample(ODD, len(ODD))
    paths = [write(f"a;b\n{f'{cell};1{chr(10)}' * 5}", f"{n}.csv") for n, cell in enumerate(cells)]
    settings = options | {"dtypes": dtype, "delimiter": ";", "header": True}
    found = outcomes(hr.CsvDataset(paths, **settings))

    columns = rows.Columns

    def declining(numbers, texts, markers):
        every_cell = [cell.strip('"').strip().encode() for cell in (*cells, "1")]
        return columns([(*number[:3], None) for number in numbers], texts, every_cell)

    monkeypatch.setattr(rows, "Columns", declining)
    assert repr(found) == repr(outcomes(hr.CsvDataset(paths, **settings)))


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        (b"1,2\n3,4,5,6\n", {}),
        (b"1\n2,3\n", {}),
        (b'1,2,"3\n', {}),
        (b'1,2,"3"4\n', {}),
        (b"a, b ,c\n", {"header": [b"a", b"b", b"c"]}),
        (b"1,2,3\n", {"named": 2}),
        (b" #,2,3\n", {"comments": [b"#"]}),
        (b"\xef\xbb\xbf1,2,3\n", {}),
        (b",\x1a,", {}),
        (b'1,2,"a\nb"\n', {"multiline": False}),
        (b'1,2,"a\n,b"\n', {"quotes_may_be_text": True}),
        (b'1,2,"\\\\"\n', {"backslash": True}),
    ],
)
def test_the_kernel_leaves_all_but_good_rows_to_the_grammar(text, changes):
    assert splitter(**changes).split(b"1,2,\n" * 40 + text) is None
    assert splitter(**changes).split(b"1,2,\n" * 40).rows == 40


@pytest.mark.parametrize("kind", [np.int64, np.uint64, np.int32, np.float32, np.float64])
def test_a_number_has_the_very_type_that_was_asked_for(write, kind):
    (row,) = hr.CsvDataset(write("a,b\n1,x\n"), dtypes={"a": kind})
    assert (type(row["a"]), row["a"]) == (kind, 1)


def test_the_kernel_checks_its_arguments():
    cells = splitter().split(b"1,2,3\n")
    with pytest.raises(IndexError):
        cells.strings([3])
    with pytest.raises(IndexError):
        kernel.find_patterns((cells,), [3], [])
    with pytest.raises(IndexError):
        kernel.Columns([(3, "int64", ".", None)], [], []).read(cells)
    with pytest.raises(ValueError, match="widths"):
        kernel.find_patterns((cells, kernel.Cells([b"1"], 1)), [0], [])
    with pytest.raises(ValueError, match="short"):
        kernel.Cells([b"1"], 2)


BODIES = ["1,2,3", "4.5,x,6", "kg,m,s", "a;b;cc", "1;2;3", "1,2", "1,2,3,4", ",,", "", "a,b,cc"]
BODIES += ['1,"p,\nq",3', r'1,"5\", tall",3', 'x,"y', "u,v,7", "NA,NA,NA", "1|2,3|4,5", "1,2,3,"]


@pytest.mark.parametrize("seed", range(20))
def test_a_known_header_changes_no_outcome(write, outcomes, monkeypatch, seed):
    rng, paths = random.Random(seed), []
    for number in range(25):
        lines = rng.choices(rng.sample(BODIES, 2) + BODIES[:1] * 2, k=rng.choice([0, 1, 3, 8]))
        lines = ["1,2,3"] if number < 2 else lines
        paths.append(write("\n".join(["a,b,cc", *lines]) + "\n", f"{number}.csv"))
    options = rng.choice([{}, {}, {"header": True}, {"fill_value": 0}, {"columns": ["cc", "a"]}])
    detections, detect = [], known_header.detect_dialect
    monkeypatch.setattr(
        known_header, "detect_dialect", lambda *a: detections.append(1) or detect(*a)
    )
    found, few = outcomes(hr.CsvDataset(paths, **options)), len(detections)
    monkeypatch.setattr(known_header.KnownHeader, "_is_plain", lambda *_: False)
    monkeypatch.setattr(CsvDialect, "split", lambda *_: None)
    assert repr(found) == repr(outcomes(hr.CsvDataset(paths, **options)))
    assert few < len(detections) - few
