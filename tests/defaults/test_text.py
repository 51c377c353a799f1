import functools
import operator
from collections import Counter, namedtuple
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset

PARTS = ["test", "train", "Zürich", "test"]
HELD_OUT = {"test", "Zürich"}
CONFIG = SimpleNamespace(part="test", sets={"held out": HELD_OUT})


@pytest.fixture
def rows():
    Path("rows.csv").write_text("n,part\n" + "".join(f"{n},{p}\n" for n, p in enumerate(PARTS)))
    return hr.CsvDataset("rows.csv")


def is_test(row):
    return row["part"] == "test"


class Chooser:
    def __init__(self):
        self.wanted = ["test"]

    def __call__(self, row):
        return self.has(row["part"])

    def has(self, part):
        return part in self.wanted


def matches(row):
    match row["part"]:
        case "test":
            return True
    return False


@pytest.mark.parametrize(
    ("predicate", "kept"),
    [
        (lambda r: r["part"] != "test", [1, 2]),
        (lambda r: "test" == r["part"], [0, 3]),  # noqa: SIM300
        (lambda r: r["part"] == b"test", [0, 3]),
        (lambda r: r["part"] == "Zürich", [2]),
        (lambda r: r["part"] in ("train", "Zürich"), [1, 2]),
        (lambda r: r["part"] not in {"train", "Zürich"}, [0, 3]),
        (lambda r: r["part"] in HELD_OUT, [0, 2, 3]),
        (lambda r: r["part"] in {"Zürich".encode(), b"train"}, [1, 2]),
        (lambda r: {"Zürich": 1, "train": 1}.get(r["part"], 0), [1, 2]),
        (lambda r, counts=Counter(HELD_OUT): counts[r["part"]], [0, 2, 3]),
        (lambda r: r["part"] in CONFIG.sets["held out"], [0, 2, 3]),
        (lambda r: r["part"] == CONFIG.part, [0, 3]),
        (lambda r: r["part"] == f"te{'st'}", [0, 3]),
        (lambda r: r["part"][:2].upper().strip() == "TE", [0, 3]),
        (lambda r: r["part"].split()[0] == "train", [1]),
        (lambda r: r["part"] in np.array(["train", "Zürich"]), [1, 2]),
        (lambda r: (np.array(["x", "train"]) == r["part"]).any(), [1]),
        (lambda r: (r["part"] != np.array(["x", "train"])).all(), [0, 2, 3]),
        (lambda r: np.isin(r["part"], ["train"]), [1]),
        (lambda r: not is_test(r), [1, 2]),
        (Chooser(), [0, 3]),
        (matches, [0, 3]),
        (partial(lambda wanted, r: r["part"] == wanted, "train"), [1]),
    ],
)
def test_a_string_is_equal_to_its_text(rows, predicate, kept):
    for source in (rows, rows.decode_text(), rows.map(lambda row: row).cache()):
        assert [row["n"] for row in source.filter(predicate)] == kept


@pytest.mark.parametrize(
    "predicate", [partial(operator.eq, "train"), {"train"}.__contains__, {"train": 1}.get]
)
def test_built_in_functions_compare_text_too(predicate):
    ones = Dataset.from_tensor_slices(PARTS).map(predicate).map(lambda said=None: bool(said))
    assert list(ones) == [False, True, False, False]


@pytest.mark.parametrize(
    "mask", [lambda r: r["part"] != "test", lambda r: np.isin(r["part"], ["train", "Zürich"])]
)
def test_a_batch_of_strings_is_equal_to_its_text(rows, mask):
    assert [row["n"] for row in rows.filter(mask, vectorized=True)] == [1, 2]
    assert next(iter(rows.batch(4).map(mask))).tolist() == [False, True, True, False]


def test_every_kind_of_function_compares_text(rows):
    tests = [True, False, False, True]
    assert list(rows.map(is_test, 1, processes=True)) == tests
    assert list(rows.random_map(lambda row, rng: is_test(row))) == tests
    assert list(rows.flat_map(lambda row: Dataset.from_tensors(is_test(row)))) == tests
    assert list(rows.scan(0, lambda state, row: (state, is_test(row)))) == tests
    assert len(list(rows.take_while(is_test))) == 1
    assert rows.reduce(0, lambda count, row: count + is_test(row)) == 2
    groups = rows.group_by_window(is_test, lambda _, window: window.batch(9), 9)
    assert [batch["n"].tolist() for batch in groups] == [[1, 2], [0, 3]]


def test_what_such_a_function_returns_is_plain():
    def echo(line):
        assert isinstance(line, bytes)
        return line == "", {"line": line}, line.split(), np.array(line.split(), np.float32)

    def inner(line):
        return Dataset.from_tensors(line if line != "" else b"-")

    lines = Dataset.from_tensor_slices([b"1 2.5", b"3 4"])
    _, named, words, numbers = next(iter(lines.map(echo)))
    assert list(map(type, [named["line"], *words, *lines.flat_map(inner)])) == [bytes] * 5
    assert (named, numbers.tolist()) == ({"line": b"1 2.5"}, [1, 2.5])
    binary = Dataset.from_tensor_slices([b"a\0", b"", b" ", b"\xff"])
    assert list(binary.map(lambda x: (x == "b", b"<" + x + b">", len(x), bool(x)))) == [
        (False, b"<%b>" % x, len(x), bool(x)) for x in binary
    ]


def test_a_function_that_compares_no_text_gets_plain_bytes(rows):
    assert set(rows.map(lambda row: row["n"] == 0 or type(row["part"]) is bytes)) == {True}


def test_a_function_may_look_up_both_forms(rows):
    one, other = {"Zürich"}, {"Genève".encode(), b"train"}
    assert [r["n"] for r in rows.filter(lambda r: r["part"] in one or r["part"] in other)] == [1, 2]


def test_lookups_among_bytes_are_as_they_were():
    @functools.cache
    def vocabulary():
        return {"café".encode(): 1, b"a": 2}

    counts = Counter()

    def ids(line):
        """A line → its ids."""
        counts.update(line.split())
        return [vocabulary().get(word, 0) for word in line.split() if word.decode() not in {"à"}]

    assert next(iter(Dataset.from_tensor_slices(["café à a"]).map(ids))).tolist() == [1, 2]
    assert counts["café".encode()] == 1


def test_text_is_compared_with_numpys_strings_and_a_dicts_values():
    lines = Dataset.from_tensor_slices(["cat,1", "dög,2"])
    (first, _), keys, names = np.unique(["cat", "dög"]), set(np.array(["dög"])), {1: "dög"}
    assert list(lines.map(lambda line: line.split(b",")[0] == first)) == [True, False]
    assert list(lines.map(lambda line: line.split(b",")[0] in keys)) == [False, True]
    assert list(lines.map(lambda line: line.split(b",")[0] == names[1])) == [False, True]


def test_decode_text_reaches_every_string():
    Pair = namedtuple("Pair", "left right")
    sparse = hr.SparseTensor([[0]], ["é"], [2])
    element = {"pair": Pair("é", [["a"], ["b"]]), "n": 1, "none": None, "sparse": sparse}
    (found,) = Dataset.from_tensors(element).decode_text()
    assert (found["pair"].left, found["pair"].right.tolist()) == ("é", [["a"], ["b"]])
    assert (found["n"], found["none"], found["sparse"].values.tolist()) == (1, None, ["é"])
    windows = Dataset.from_tensor_slices(["a", "b"]).window(2).decode_text()
    assert list(map(list, windows)) == [["a", "b"]]
    pairs = Dataset.from_tensors(Pair("a", "b"))
    for fields in ("right", 1, [-1]):
        assert list(pairs.decode_text(fields=fields)) == [(b"a", "b")]


def test_decode_text_keeps_the_length_and_random_access(rows):
    lines = Dataset.from_tensor_slices(PARTS).decode_text()
    assert (len(lines), sorted(lines.global_shuffle())) == (4, sorted(PARTS))
    assert list(Dataset.from_json(lines.to_json()).partition(2, 1)) == PARTS[2:]
    assert next(iter(rows.batch(4).decode_text()))["part"].tolist() == PARTS


def test_a_row_that_cannot_be_decoded_costs_only_itself():
    lines = Dataset.from_tensor_slices([b"a", b"caf\xe9", b"c"])
    with pytest.raises(UnicodeDecodeError, match=r"b'caf\\xe9'. Pass their encoding="):
        list(lines.decode_text())
    assert list(lines.decode_text().ignore_errors()) == ["a", "c"]
    assert list(lines.decode_text("latin-1")) == ["a", "café", "c"]
    assert list(lines.decode_text(errors="ignore")) == ["a", "caf", "c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "utf-9"}, "utf-9"),
        ({"encoding": "hex"}, "not a text encoding"),
        ({"errors": "mend"}, "mend"),
        ({"fields": ["prat"]}, r"'prat': the element has \['n', 'part'\]"),
    ],
)
def test_decode_text_refuses_what_it_cannot_do(rows, options, message):
    with pytest.raises(hr.HeadraceError, match=message):
        list(rows.decode_text(**options))
