"""Plans around `global_shuffle`: what building one reads, and what a profile advises."""

import time
from pathlib import Path

import pytest

import headrace as hr
from headrace import Dataset
from headrace._formats.indexed.files import IndexedFiles


def write(count):
    Path("rows.txt").write_text("".join(f"{number}\n" for number in range(count)))
    return hr.TextLineDataset("rows.txt")


def lanes(rows):
    return Dataset.from_lanes(2, lambda index: rows.partition(2, index).batch(2))


@pytest.mark.parametrize(
    "build",
    [
        lambda rows: rows.batch(4).for_rank(0, 2),
        lambda rows: rows.map(int).repeat().batch(4).take(3).for_rank(1, 2, pad=True),
        lambda rows: rows.batch(4).for_rank(0, 2).unbatch().batch(3),
        lambda rows: rows.global_shuffle(seed=1),
        lambda rows: lanes(rows).for_rank(0, 2),
    ],
)
def test_no_index_is_built_before_the_first_element(build):
    dataset = build(write(24).global_shuffle(seed=0))
    assert "Dataset" in repr(dataset)
    assert not Path("cache").exists()
    next(iter(dataset))
    assert list(Path("cache").rglob("*.offsets"))


def test_a_stage_that_needs_all_rows_is_still_warned_of():
    with pytest.warns(UserWarning, match="all rows through filter"):
        write(24).global_shuffle(seed=0).filter(len).batch(4).for_rank(0, 2)


def test_lanes_see_the_rows_that_a_file_gains_between_epochs():
    def grow(count):
        Path("rows.txt").write_text("".join(f"{number:02}\n" for number in range(count)))

    batches = lanes(write(8).global_shuffle(seed=0))
    for count in (8, 40):
        grow(count)
        assert sorted(int(row) for batch in batches for row in batch) == list(range(count))


def test_a_profile_counts_the_reads_toward_the_reader(monkeypatch):
    def slowly(*arguments, read=IndexedFiles.read):
        time.sleep(0.3)
        yield from read(*arguments)

    monkeypatch.setattr(IndexedFiles, "read", slowly)
    rows = write(8)
    profile = rows.global_shuffle(seed=0).batch(4).profile()
    assert profile.bottleneck.name.startswith("read_files")
    assert "cache()" in profile.advice
    assert sorted(rows.cache().global_shuffle(seed=0)) == sorted(rows)
