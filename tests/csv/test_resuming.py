"""A state carries the types and a record's offset, so resuming reads little of the files."""

import json
import os
import random

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.csv.type_pass import TypePass
from headrace._storage.files import File


def state_after(dataset, count):
    with iter(dataset) as rows:
        for _ in range(count):
            next(rows)
        return json.loads(json.dumps(rows.state_dict()))


def resumed(dataset, state, **options):
    rows = iter(dataset)
    rows.load_state_dict(state, **options)
    return rows


@pytest.mark.parametrize("then", [lambda rows: rows, lambda rows: rows.shuffle_splits(seed=1)])
def test_a_resume_reads_only_near_its_position(write, monkeypatch, then):
    # A reader that started amid the quoted lines would take them for rows.
    note = "0,fake\n" * 30
    path = write("n,s\n" + "".join(f'{n},"{note}"\n' for n in range(6000)) + ".5,x\n")
    with tuned(block_bytes=1 << 14):
        expected = list(then(hr.CsvDataset(path)))
        state = state_after(then(hr.CsvDataset(path)), 5900)
        monkeypatch.delattr(TypePass, "over")
        sizes, read = [], File.read
        monkeypatch.setattr(File, "read", lambda *a: sizes.append(len(got := read(*a))) or got)
        rest = list(resumed(dataset := then(hr.CsvDataset(path)), state))
    assert repr(rest) == repr(expected[5900:])
    assert dataset._node.kind == "shuffle_splits" or sum(sizes) < os.path.getsize(path) / 5


def test_another_block_size_resumes_to_the_same_rows(write):
    path = write("n,s\n" + "".join(f'{n},"a\n0,b"\n' for n in range(300)))
    with tuned(block_bytes=100):
        state = state_after(hr.CsvDataset(path), 200)
    for size in (37, 1 << 20):
        with tuned(block_bytes=size):
            rows = resumed(hr.CsvDataset(path), state)
            assert [next(rows)["n"] for _ in range(50)] == list(range(200, 250))
            again = resumed(hr.CsvDataset(path), rows.state_dict())
            assert [row["n"] for row in again] == list(range(250, 300))


def test_the_types_of_other_files_are_not_trusted(write):
    paths = [write("a\n1\n2\n", "1.csv"), write("a\n3\n", "2.csv")]
    state = state_after(hr.CsvDataset(paths), 1)
    write("a\n007\n", "2.csv")
    with pytest.raises(hr.StateError, match="have changed"):
        resumed(hr.CsvDataset(paths), state)
    rows = resumed(hr.CsvDataset(paths), state, check_files=False)
    assert [row["a"] for row in rows] == [b"2", b"007"]


def test_an_offset_in_another_file_is_not_trusted(write):
    path = write("n,s\n" + "".join(f"{n:03},x\n" for n in range(100)))
    with tuned(block_bytes=60):
        state = state_after(hr.CsvDataset(path), 55)
        write('n,s\n000,"' + "9,y\n" * 100 + '"\n' + "001,x\n" * 100)
        rows = resumed(hr.CsvDataset(path), state, check_files=False)
        assert {row["n"] for row in rows} == {b"001"}


def test_a_file_that_changes_after_a_resume_is_checked(write, outcomes):
    path = write("a\n1\n.5\n")
    state, dataset = state_after(hr.CsvDataset(path), 1), hr.CsvDataset(path)
    assert list(resumed(dataset, state)) == [{"a": 0.5}]
    write("a\n22\n")
    assert repr(outcomes(dataset)) == "[(22.0,)]"
    write("a\n007\n")
    assert "no longer fits float64" in outcomes(dataset)[0]


COLUMNS = [
    ["1", "-20", "300", "NA", "1.234", "12.345", "0.5", "1e3", "1234.567", str(2**60), "nan"],
    ["1,234", "12,345,678", "1,5", "1.234,5", "7", "1 234", "($5)", "$1,200", "5%", "9-"],
    ["2024-03-14", "2024-03-14T01:02:03.123", "2024-03-14T01:02:03.1234567", "2024-03-14T01Z", ""],
    ["03/04/2024", "13/04/2024", "04/13/2024", "14 März 2024", "1.2.2024"],
    ["yes", "no", "true", "F", "?", "", str(2**64 - 1)],
]


@pytest.mark.parametrize("seed", range(30))
def test_saved_types_read_as_found_ones_do(write, monkeypatch, seed):
    rng, paths = random.Random(seed), []
    choices = [rng.sample(cells, rng.randint(1, 3)) for cells in COLUMNS * 3]
    for number, delimiter in enumerate(rng.choices(";|", k=3)):
        rows = [[f"c{at}" for at in range(len(choices))]]
        rows += ([rng.choice(cells) for cells in choices] for _ in range(6))
        paths.append(write("\n".join(map(delimiter.join, rows)), f"{number}.csv"))
    options = {"header": True, "date_format": rng.choice([None, None, "%d/%m/%Y"])}
    expected = list(hr.CsvDataset(paths, **options))
    state = state_after(hr.CsvDataset(paths, **options), 1)
    monkeypatch.delattr(TypePass, "over")
    assert repr(list(resumed(hr.CsvDataset(paths, **options), state))) == repr(expected[1:])


def test_a_state_is_small_and_does_not_depend_on_the_threads(write):
    values = np.random.default_rng(0).normal(0, 100, (300, 200)).round(5).tolist()
    header = ",".join(f"c{at}" for at in range(201))
    path = write("\n".join([header, *(",".join([*map(str, row), "x"]) for row in values * 4)]))
    positions = []
    for threads in (1, 3):
        with tuned(threads=threads):
            positions.append(state_after(hr.CsvDataset(path), 1)["position"])
    assert positions[0] == positions[1]
    assert len(positions[0][0][-1]) < 600
