"""A file gives the same result whatever was read before it."""

import gzip
import random

import numpy as np
import pytest
from tiers import first

import headrace as hr
from headrace._core.blocks import Failure
from headrace._formats.table import reader
from headrace._formats.table.reader import TableFormat, TableReader
from headrace._formats.table.stack import read_stack
from headrace._formats.table.whole import table_of
from headrace._storage.files import File


@pytest.mark.parametrize("suffix", [".txt", ".txt.gz"])
@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("# run {word}\n 1 2 {n}\r\n3 4 5", {"columns": [1, 2]}),
        ("\ufeffSample {n} of many\nk P Q\n1 2 {n}\n3 4 5\n", {}),
        ("Sample,{word}\nk,P,Q\n1,2,{n}\n3,4,5\n", {}),
        ("a;b\n1.250;{n}\n0.125;3\n", {}),
        ("0,1,2\n1.0,2.5,{n}.5\n3.0,4.0,5.0\n", {}),
        ("0,1,2\n1,2,{n}\n", {}),
        ("a,b,c\n1,2,{n}\n3,4,5\n", {"columns": ["c", "a"]}),
        ("# a b c\n1 2 {n}\n3 4 5\n", {"columns": ["c", "a"]}),
        ("{n}\n1\t{n}\n3\t4\nend\n", {"skip_rows": 1, "max_rows": 2}),
        ("t\tU\r\n1\t{n}\r\n", {"encoding": "utf-16"}),
    ],
)
def test_files_like_one_already_seen_need_no_python(write, monkeypatch, suffix, content, options):
    pack = gzip.compress if suffix.endswith(".gz") else bytes
    texts = [content.format(n=n, word=f"s{chr(97 + n)}_{n}.dat") for n in range(20)]
    encoding = options.get("encoding", "utf-8")
    paths = [write(pack(text.encode(encoding)), f"{n}{suffix}") for n, text in enumerate(texts)]
    expected = np.array([afresh(path, options) for path in paths])
    looks, detect = [], reader.detect
    monkeypatch.setattr(reader, "detect", lambda *a: looks.append(a) or detect(*a))
    np.testing.assert_array_equal(hr.read_tables(paths, threads=1, **options), expected)
    rows = hr.TableDataset(paths, threads=1, **options)
    np.testing.assert_array_equal(list(rows), np.concatenate(expected))
    assert len(looks) <= 4


def afresh(path, options):
    """What Python makes of the file by itself, or the message that it refuses it with."""
    try:
        return table_of(TableReader(File(path), TableFormat(**options))).tolist()
    except hr.FormatError as error:
        return str(error)


WORDS = [
    "Run",
    "cat",
    "x_1",
    "e5",
    "nan",
    "NA",
    "None",
    "Total",
    "7",
    "12",
    "2.5",
    "?",
    '"a"',
    "ERR",
]


def any_small_table(rng, habits):
    """Files with the same `habits` are often alike, or very nearly."""
    width, delimiter = habits.choice([2, 2, 3]), habits.choice([*" \t,;", " ", "\t\t", ", "])
    names = delimiter.join(habits.sample(["a", "b1", "b2"], 3)[:width])
    title = habits.choice([" ", delimiter]).join(rng.choices(WORDS, k=habits.randint(1, 3)))
    numbered = delimiter.join(rng.choice(["012", "012", ["", "0", "1"], "a01"])[:width])
    top = habits.choice(
        ["", "", numbered, numbered, names, f"# {names}", title, f"{title}\n{names}"]
    )
    start, end = habits.choice([("", "")] * 6 + [("\t", ""), ("", delimiter), (" ", "\t")])
    cells = ["1", "2", "35", "-4", "4.5"] * 8 + [
        "",
        "x",
        "6,5",
        "7 8",
        "?",
        "1.250",
        "1.250",
        "Sum",
    ]
    if habits.random() < 0.3:
        cells = ["0.5", "4.5"] * 8 + ["", "NA", "0", "1"]
    rows = [
        start + delimiter.join(rng.choices(cells, k=width)) + end
        for _ in range(rng.choice([1, 2, 2, 2, 3, 5]))
    ]
    last = rng.choice(["", "\n", "\n", "\n", "\r\n\x1a", "\n,,\n", "\n1 2\n"])
    return "\n".join([top] * bool(top) + rows) + last


@pytest.mark.parametrize("seed", first(6, range(30)))
@pytest.mark.sweep(3)
def test_every_reader_gives_what_each_file_gives_alone(write, seed):
    rng = random.Random(seed)
    options = {
        "columns": [None, None, [0, 1], [-1, 1], [2, 1], ["b1", "a"]][seed % 6],
        "na_values": [(), ("", "?")][seed // 6 % 2],
        "header": rng.choice(["auto"] * 4 + [True]),
        "decimal": "," if seed % 5 == 4 else rng.choice([None, None, "."]),
        "max_rows": rng.choice([None] * 4 + [2, 3]),
        "comments": rng.choice(["#"] * 4 + [("#", "Total")]),
        "fill_value": -1,
        "skip_empty_rows": rng.choice([None, True, False]),
    }
    paths, suffix = [], rng.choice([".txt", ".csv"])
    for n in range(300):
        content = any_small_table(rng, random.Random(f"{seed} {n // 8}")).encode()
        packed = rng.random() < 0.05
        paths.append(
            write(gzip.compress(content) if packed else content, f"{n}{suffix}{'.gz' * packed}")
        )
    stacked, headless = [], write("", "headless")
    for item in read_stack(paths, TableFormat(**options), (2, 2), headless):
        stacked += [None] if isinstance(item, Failure) else item.data.tolist()
    assert any(stacked)
    for path, in_stack in zip(paths, stacked, strict=True):
        alone = afresh(path, options)
        assert repr(in_stack) == repr(alone if np.shape(alone) == (2, 2) else None), path
        try:
            found = hr.read_table(path, **options).tolist()
        except hr.FormatError as error:
            found = str(error)
        assert repr(found) == repr(alone), path
