"""`global_shuffle` where rows lie in compressed groups or behind requests."""

import gc
import gzip
import json
import pickle
import tracemalloc
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stores.web import Web

import headrace as hr
from headrace import Dataset
from headrace._core.settings import tuned
from headrace._formats.sequential import SequentialAccess
from headrace.testing import assert_resumes

ROWS, GROUP = 600, 20
SMALL = 100 * 32
"""Room for a hundred rows."""


def number(row):
    return int(row["n"])


def parquet(rows=ROWS, name="rows.parquet", group=GROUP, **options):
    if not Path(name).exists():
        pq.write_table(pa.table({"n": np.arange(rows)}), name, row_group_size=group)
    return hr.ParquetDataset(name, **options)


def carbon():
    if not Path("carbon").exists():
        hr.write_carbon("carbon", pa.table({"n": np.arange(ROWS)}), blocklet_rows=GROUP)
    return hr.CarbonDataset("carbon").map(number)


def gzipped(suffix="txt", top="", files=ROWS // GROUP):
    for at, part in enumerate(np.array_split(np.arange(ROWS), files)):
        if not (path := Path(f"{at:03}.{suffix}.gz")).exists():
            path.write_bytes(gzip.compress((top + "".join(f"{n}\n" for n in part)).encode()))
    return f"*.{suffix}.gz"


def saved():
    if not Path("saved").exists():
        with tuned(block_bytes=8 * GROUP):
            Dataset.range(ROWS).save("saved", compression="GZIP")
    return Dataset.load("saved")


class Numbers(hr.formats.Stream):
    def read_batches(self, file):
        yield np.array(file.read().split(), np.int64)


class Chunked(hr.formats.Rows):
    def open_source(self, file):
        return np.load(file)

    def read_rows(self, source, rows):
        return source[rows]

    def cuts(self, source):
        return range(0, len(source), GROUP)


def chunked():
    if not Path("rows.npy").exists():
        np.save("rows.npy", np.arange(ROWS))
    return Dataset.from_files("rows.npy", Chunked())


def anything(_):
    return True


SOURCES = {
    "parquet": lambda: parquet().map(number),
    "filtered parquet": lambda: parquet(2 * ROWS, filters=[("n", "<", ROWS)]).map(number),
    "listed parquet": lambda: parquet() and hr.ParquetDataset(Dataset.list_files("*t")).map(number),
    "carbon": carbon,
    "lines": lambda: hr.TextLineDataset(gzipped()).map(int),
    "csv": lambda: hr.CsvDataset(gzipped("csv", "n\n")).map(number),
    "table": lambda: hr.TableDataset(gzipped()).map(lambda row: int(row[0])),
    "own lines": lambda: Dataset.from_files(gzipped(), hr.formats.Lines(int)),
    "own stream": lambda: Dataset.from_files(gzipped(), Numbers()),
    "own packed rows": lambda: Dataset.from_files(gzipped(), hr.formats.Rows(list)).map(int),
    "own rows with cuts": chunked,
    "load": saved,
    "cache file": lambda: Dataset.range(ROWS).filter(anything).cache("kept"),
    "snapshot": lambda: Dataset.range(ROWS).filter(anything).snapshot("snapshots"),
    "concatenation": lambda: (
        parquet(400).map(number).concatenate(Dataset.range(400, ROWS).map(int))
    ),
}
each_source = pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)


def listed(dataset):
    return list(map(int, dataset))


@pytest.fixture
def opened(monkeypatch):
    """How often each group has been read from its start."""
    counts, read = Counter(), SequentialAccess.read_group

    def counting(self, *arguments):
        if "stream" not in vars(self):
            stream = self.stream
            self.stream = lambda group, size: counts.update([(self, group)]) or stream(group, size)
        return read(self, *arguments)

    monkeypatch.setattr(SequentialAccess, "read_group", counting)
    return counts


@each_source
def test_data_within_the_bound_is_mixed_fully(make):
    assert listed(make().global_shuffle(seed=3)) == listed(Dataset.range(ROWS).global_shuffle(3))


@each_source
def test_each_row_comes_once_in_an_order_of_the_seed_and_the_epoch(make):
    shuffled = make().global_shuffle(seed=1, buffer_bytes=SMALL)
    first, second = listed(shuffled), listed(shuffled)
    assert sorted(first) == sorted(second) == list(range(ROWS))
    assert len(shuffled) == ROWS
    assert set(first[:100]) != set(second[:100])
    assert np.mean(np.abs(np.diff(first)) > GROUP) > 0.5
    assert len({n // GROUP for n in first[:100]}) < 25
    for threads, block_bytes in (1, 64), (4, 1000):
        with tuned(threads=threads, block_bytes=block_bytes):
            assert listed(make().global_shuffle(seed=1, buffer_bytes=SMALL)) == first


@each_source
def test_a_job_resumes_on_another_number_of_ranks(make):
    def batches():
        return make().global_shuffle(seed=1, buffer_bytes=SMALL).batch(36).repeat(2)

    whole = list(batches())
    with iter(batches().for_rank(0, 2)) as steps:
        assert len(list(islice(steps, 5))) == 5
        state = json.loads(json.dumps(steps.state_dict()))
    ranks = [iter(batches().for_rank(rank, 3)) for rank in range(3)]
    for steps in ranks:
        steps.load_state_dict(state)
    rest = [np.concatenate(slices).tolist() for slices in zip(*ranks, strict=True)]
    assert rest == [batch.tolist() for batch in whole[5:]]


def test_resuming_at_every_row():
    assert_resumes(lambda: parquet(50, group=4).global_shuffle(seed=1, buffer_bytes=400))


@pytest.mark.parametrize("name", ["parquet", "carbon", "lines", "load", "concatenation"])
@pytest.mark.parametrize("world", [1, 3])
def test_each_group_is_read_once(name, world, opened):
    batches = SOURCES[name]().global_shuffle(seed=1, buffer_bytes=SMALL + 200).batch(6)
    assert len(list(batches.for_rank(0, world))) == ROWS // 6
    assert len(opened) >= 20
    assert opened.total() <= len(opened) + 6


def test_a_file_that_is_larger_than_the_bound_is_read_once(opened):
    rows = hr.TextLineDataset(gzipped(files=1))
    with tuned(block_bytes=64):
        assert sorted(listed(rows.global_shuffle(buffer_bytes=SMALL))) == list(range(ROWS))
    assert opened.total() == 1


def test_a_resume_and_a_look_read_only_their_groups(opened):
    shuffled = parquet().global_shuffle(seed=1, buffer_bytes=SMALL)
    with iter(shuffled) as rows:
        assert len(list(islice(rows, 550))) == 550
        state = rows.state_dict()
    opened.clear()
    with iter(shuffled) as rows:
        rows.load_state_dict(state)
        assert len(list(rows)) == 50
    assert opened.total() <= 6
    opened.clear()
    assert len(list(parquet().global_shuffle().take(2))) == 2
    assert opened.total() <= 2


def test_sorted_classes_are_mixed():
    pq.write_table(pa.table({"y": np.arange(40_000) // 10_000}), "y.parquet", row_group_size=100)
    batches = hr.ParquetDataset("y.parquet").global_shuffle(0, buffer_bytes=2000 * 32).batch(64)
    assert np.mean([len(set(batch["y"])) for batch in batches]) > 3.9


def test_groups_that_are_too_large_to_mix_are_reported_once(caplog):
    list(parquet().global_shuffle(buffer_bytes=SMALL))
    list(parquet(name="one.parquet", group=ROWS).global_shuffle())
    assert not caplog.records
    list(parquet(name="one.parquet").global_shuffle(buffer_bytes=SMALL).repeat(2))
    assert caplog.text.count("mixes only rows that lie near each other") == 1


@pytest.mark.parametrize("name", ["parquet", "lines", "load"])
def test_a_lane_reads_its_own_groups(name, opened):
    rows = SOURCES[name]()
    lanes = Dataset.from_lanes(
        6, lambda at: rows.partition(6, at).global_shuffle(1, buffer_bytes=SMALL).repeat().batch(5)
    )
    own = np.concatenate(list(lanes.take(20).for_rank(1, 3)))
    assert set(own) == {n for at in (2, 3) for n in listed(rows.partition(6, at))}
    assert len(opened) == 10


@pytest.mark.parametrize("files", [1, 2, 3])
def test_lanes_share_compressed_files_that_are_too_few(files):
    rows = hr.TextLineDataset(gzipped(files=files)).map(int)
    lanes = Dataset.from_lanes(
        4, lambda at: rows.partition(4, at).global_shuffle(seed=1).repeat().batch(5)
    )
    ranks = [np.concatenate(list(lanes.take(30).for_rank(rank, 2))) for rank in range(2)]
    assert sorted(np.concatenate(ranks)) == list(range(ROWS))


@pytest.mark.parametrize("name", ["parquet", "npz"])
def test_lanes_in_one_large_group_each_read_it_once(name, opened):
    np.savez_compressed("rows.npz", n=np.arange(count := 24_000))
    rows = hr.NpyDataset("rows.npz") if name == "npz" else parquet(count, group=count)
    lanes = Dataset.from_lanes(
        6, lambda at: rows.partition(6, at).global_shuffle(1, buffer_bytes=4 * SMALL).batch(100)
    )
    assert sorted(n for batch in lanes for n in batch["n"]) == list(range(count))
    assert opened.total() == 6


STAGES = [
    lambda rows: rows.skip(33),
    lambda rows: rows.take(411),
    lambda rows: rows.shard(3, 1),
    lambda rows: rows.partition(2, 1),
    lambda rows: rows.split([0.3, 0.7], seed=1)[1],
    lambda rows: rows.enumerate().map(lambda at, n: n + 1000 * at),
    lambda rows: rows.concatenate(rows.map(np.negative)),
    lambda rows: rows.concatenate(Dataset.counter()).take(700),
    lambda rows: Dataset.zip(rows, saved(), Dataset.range(555)).map(lambda a, b, c: a + b * c),
    lambda rows: rows.take(0),
]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(STAGES), max_size=3), st.integers(1, 40), st.booleans())
def test_stages_before_it(stages, room, twice):
    rows = parquet().map(lambda row: row["n"])
    for stage in stages:
        rows = stage(rows)
    shuffled = rows.global_shuffle(seed=room, buffer_bytes=room * 500)
    if twice:
        shuffled = shuffled.global_shuffle(seed=1, buffer_bytes=2000)
    assert sorted(listed(shuffled)) == sorted(listed(rows))


def test_functions_run_only_for_the_rows_that_are_asked_for():
    calls = []
    shuffled = parquet().map(calls.append).global_shuffle(buffer_bytes=SMALL)
    assert len(list(islice(shuffled, 7))) == len(calls) == 7


def test_shares_after_it_have_their_own_groups(opened):
    shuffled = parquet().map(number).global_shuffle(seed=1, buffer_bytes=SMALL)
    assert sorted(listed(shuffled.partition(3, 1))) == list(range(200, 400))
    assert len(opened) == 10


def test_columns_of_every_kind():
    table = {
        "n": np.arange(90),
        "text": [None if n == 50 else "x" * n for n in range(90)],
        "list": [list(range(n % 4)) for n in range(90)],
        "struct": [{"a": n, "b": str(n)} for n in range(90)],
    }
    pq.write_table(pa.table(table), "all.parquet", row_group_size=7)
    rows = hr.ParquetDataset("all.parquet")
    assert repr(sorted(rows.global_shuffle(buffer_bytes=2000), key=number)) == repr(list(rows))


def test_arrays_are_decoded_after_the_shuffle():
    field = hr.UnischemaField("x", np.int32, (2,), hr.NdarrayCodec(), False)
    schema = hr.Unischema("S", [field])
    hr.write_dataset("coded", ({"x": np.int32([n, -n])} for n in range(50)), schema)
    rows = hr.ParquetDataset("coded").global_shuffle(buffer_bytes=1000)
    assert sorted(row["x"].tolist() for row in rows) == [[n, -n] for n in range(50)]


def test_a_bad_record_keeps_its_place_and_its_line():
    Path("a.gz").write_bytes(gzip.compress(b"1\n2\nthree\n4\n"))
    shuffled = Dataset.from_files("a.gz", hr.formats.Lines(int)).global_shuffle(buffer_bytes=64)
    with pytest.raises(ValueError, match=r"a\.gz:3"):
        list(shuffled)
    assert sorted(shuffled.ignore_errors()) == [1, 2, 4]


def test_damage_loses_only_its_group():
    parquet()
    chunk = pq.read_metadata("rows.parquet").row_group(3).column(0)
    with open("rows.parquet", "r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(bytes([255]) * chunk.total_compressed_size)
    Path("cut.parquet").write_bytes(b"PAR1 and no more")
    rows = hr.ParquetDataset("*.parquet").map(number)
    shuffled = rows.global_shuffle(seed=1, buffer_bytes=SMALL)
    with pytest.raises(hr.FormatError, match=r"row group 3 is damaged|cut short"):
        list(shuffled)
    assert sorted(listed(shuffled.ignore_errors())) == [*range(60), *range(80, ROWS)]


@pytest.mark.parametrize("name", ["parquet", "lines", "own stream"])
def test_a_file_that_changes_during_a_pass(name):
    with tuned(threads=1), iter(SOURCES[name]().global_shuffle(buffer_bytes=SMALL)) as rows:
        next(rows)
        for path in [*Path().glob("*.gz"), *Path().glob("*.parquet")]:
            path.write_bytes(path.read_bytes()[:30])
        with pytest.raises(hr.FileChangedError):
            list(rows)


def test_counts_are_kept_and_renewed(monkeypatch):
    assert len(hr.TextLineDataset(gzipped()).global_shuffle()) == ROWS
    with monkeypatch.context() as patch:
        patch.delattr(hr._formats.scanned.ScannedFiles, "_count")
        assert len(hr.TextLineDataset(gzipped()).global_shuffle()) == ROWS
    Path("000.txt.gz").write_bytes(gzip.compress(b"1\n"))
    assert len(hr.TextLineDataset(gzipped()).global_shuffle()) == ROWS - GROUP + 1


def test_rows_that_are_larger_than_their_file_says_stay_within_the_bound():
    texts = pa.DictionaryArray.from_arrays(np.arange(4000) % 2, ["a" * 10_000, "b" * 10_000])
    table = pa.table({"n": np.arange(4000), "text": texts.dictionary_decode()})
    pq.write_table(table, "texts.parquet", row_group_size=50)
    shuffled = hr.ParquetDataset("texts.parquet").global_shuffle(seed=1, buffer_bytes=2 << 20)
    expected = listed(shuffled.map(number).iterator(epoch=0))
    with tuned(queue_bytes=1 << 20):
        tracemalloc.start()
        found = listed(shuffled.map(number).iterator(epoch=0))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert found == expected
    assert peak < 16 << 20  # All the rows take 40 MB.


@pytest.fixture
def web():
    with Web().running() as server:
        yield server


@pytest.mark.parametrize("reader", [hr.TextLineDataset, hr.TableDataset, hr.CsvDataset])
def test_a_store_sends_each_byte_about_once(web, reader):
    rows = b"".join(b"%d,%040d\n" % (n, 1) for n in range(30_000))
    web.files["rows.csv"] = content = b"n,padding\n" + rows
    shuffled = reader(f"{web.url}/rows.csv").global_shuffle(1, buffer_bytes=300_000).batch(1000)
    assert len(shuffled) >= 30
    web.log.clear()
    found = list(shuffled)
    assert web.sent() < 1.2 * len(content)
    assert len(web.log) < 60
    found = np.concatenate([batch["n"] if type(batch) is dict else batch for batch in found])
    assert len(np.unique(found.astype(str), axis=0)) == len(found) >= 30_000


def test_a_state_notices_another_order(web):
    web.files["a.txt"] = content = b"".join(b"%d\n" % n for n in range(ROWS))
    Path("a.txt").write_bytes(content)
    places = ["a.txt", f"{web.url}/a.txt"]
    for here, there in places, places[::-1]:
        with iter(hr.TextLineDataset(here).global_shuffle(1, buffer_bytes=SMALL)) as rows:
            next(rows)
            state = rows.state_dict()
        moved = iter(hr.TextLineDataset(there).global_shuffle(1, buffer_bytes=SMALL))
        with pytest.raises(hr.StateError, match="another order"):  # noqa: PT012
            moved.load_state_dict(state, check_files=False)
            next(moved)


def test_pairs_are_not_torn_apart():
    rows, labels = parquet().map(number), Dataset.range(ROWS)
    pairs = Dataset.zip(rows.global_shuffle(seed=1), labels.global_shuffle(seed=1))
    assert all(row == label for row, label in pairs)
    pairs = Dataset.zip(*(each.global_shuffle(1, buffer_bytes=SMALL) for each in (rows, labels)))
    for torn in pairs.batch(4).for_rank(0, 2), pairs:
        with pytest.raises(hr.ArgumentError, match="Put one global_shuffle after zip"):
            list(torn)
    pairs = Dataset.zip(rows, labels).global_shuffle(seed=1, buffer_bytes=SMALL)
    assert sum(row == label for row, label in pairs) == ROWS


def test_explain_says_which_kind_it_is():
    assert "full permutation, and reads each" in Dataset.range(5).global_shuffle().explain()
    assert "full permutation, and holds all" in parquet().global_shuffle().explain()
    text = parquet().global_shuffle(buffer_bytes=SMALL).explain()
    assert "Stage 2 permutes 30 groups (about 19,200 bytes)" in text
    assert "each of 6 windows" in text


def test_it_can_be_stored_and_pickled():
    shuffled = parquet().global_shuffle(seed=1, buffer_bytes=SMALL)
    copies = Dataset.from_json(shuffled.to_json()), pickle.loads(pickle.dumps(shuffled))
    assert list(copies[0]) == list(copies[1]) == list(shuffled)


@pytest.mark.parametrize("filename", ["", "kept"])
def test_a_cache_is_filled_once_and_first(filename):
    calls = []

    def noted(n):
        calls.append(n)
        return n % 3 > 0

    cached = Dataset.range(90).filter(noted).cache(filename)
    shuffled = cached.global_shuffle(seed=1).batch(5).for_rank(0, 1)
    assert not calls
    first, second = (np.concatenate(list(shuffled)).tolist() for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == listed(cached)
    assert len(calls) == 90


@pytest.mark.parametrize("filename", ["", "kept"])
def test_a_failure_before_a_cache_names_the_remedy(filename):
    rows = Dataset.range(9).map(lambda n: 8 // int(n))
    with pytest.raises(ZeroDivisionError, match="put ignore_errors before cache"):
        list(rows.cache(filename).global_shuffle())
    assert len(list(rows.ignore_errors().cache(filename).global_shuffle())) == 8


def test_a_cache_is_found_if_its_namesake_is_freed_as_it_is_filled(monkeypatch):
    from headrace._formats.archive import kept

    def fill(*args, real=kept.fill):
        namesakes.clear()
        gc.collect()
        real(*args)

    namesakes = [Dataset.range(5).map(lambda n: n + 1).cache("kept")]
    next(iter(namesakes[0]))
    monkeypatch.setattr(kept, "fill", fill)
    assert sorted(Dataset.range(3).cache("kept").global_shuffle()) == [0, 1, 2]


def test_a_cache_has_one_order_however_it_was_written():
    orders = []
    for block_bytes in 64, 1 << 20:
        with tuned(block_bytes=block_bytes):
            cached = Dataset.range(ROWS).map(lambda n: "x" * n).cache(f"kept{block_bytes}")
            orders.append(list(cached.global_shuffle(seed=1, buffer_bytes=20_000)))
    assert orders[0] == orders[1]


def test_what_a_cache_gives_is_the_consumers():
    shuffled = Dataset.range(9).map(lambda n: np.full(n + 1, n)).cache().global_shuffle()
    for row in shuffled:
        row += 100
    assert sorted(row[0] for row in shuffled) == list(range(9))


def test_a_cache_in_a_function_resumes():
    def inner(n):
        return Dataset.range(9).shuffle(9).take(4).cache().global_shuffle()

    assert_resumes(Dataset.range(3).flat_map(inner))
