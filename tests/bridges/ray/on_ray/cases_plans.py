"""Every operator and source gives the rows of plain iteration, or is refused by name."""

import os
import pickle
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pipelines import PIPELINES, write_files

import headrace as hr
from headrace._core import nests
from headrace._plan.walks import walk
from headrace.testing import _outcomes

D = hr.Dataset
SCHEMA = hr.Unischema(
    "Rows",
    [
        hr.UnischemaField("n", np.int64, ()),
        hr.UnischemaField("odd", np.int64, ()),
        hr.UnischemaField("x", np.float32, (None,), hr.NdarrayCodec()),
    ],
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("files"))
    (folder / "more").mkdir()
    (folder / "more/a.csv").write_text(
        "n,s\n" + "".join(f"{n},w{n}\n" for n in range(30)) + ".5,x\n"
    )
    table = pa.table({"n": [None, *range(29)], "s": list("abc") * 10})
    pq.write_table(table, folder / "more/a.parquet", row_group_size=7)
    with hr.TFRecordWriter(folder / "more/a.tfrecord") as writer:
        for n in range(9):
            writer.write(b"x" * n)
    D.range(20).save(folder / "more/saved")
    hr.write_carbon(folder / "more/carbon", table, blocklet_rows=7)
    rows = [{"n": n, "odd": n % 2, "x": np.full(n % 3, n, np.float32)} for n in range(20)]
    for format in ("parquet", "carbon"):
        hr.write_dataset(folder / "more" / f"coded {format}", rows, SCHEMA, format=format)
    hr.write_dataset(folder / "more/hive", rows, SCHEMA, partition_by=["odd"], row_group_rows=3)
    for number, row in enumerate(["1,a", "2.5,7", "3,"]):
        (folder / f"more/{number}.unlike").write_text("n,s\n" + f"{row}\n" * 5)
    for number in range(14):
        path = folder / "more/classes" / "ab"[number % 2] / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number} 1\n2 3\n")
    return folder


def lines(f):
    return hr.TextLineDataset(f / "[abc].txt")


def classes(f, **options):
    return hr.table_dataset_from_directory(f / "more/classes", **options)


def large():
    return D.from_tensor_slices({"x": np.arange(30_000.0).reshape(100, -1), "n": np.arange(100)})


# These must be cut into several tasks, and not merely be right.
CUT = {
    "csv": lambda f: hr.CsvDataset(f / "more/a.csv"),
    "parquet": lambda f: hr.ParquetDataset(f / "more/a.parquet"),
    "parquet skip": lambda f: hr.ParquetDataset(f / "more/a.parquet", filters=[("n", ">", 3)]),
    "parquet decoded": lambda f: hr.ParquetDataset(f / "more/coded parquet"),
    "parquet folders": lambda f: hr.ParquetDataset(f / "more/hive").shuffle_splits(1),
    "carbon": lambda f: hr.CarbonDataset(f / "more/carbon"),
    "carbon filtered": lambda f: hr.CarbonDataset(f / "more/carbon", filters=[("n", ">", 9)]),
    "carbon decoded": lambda f: hr.CarbonDataset(f / "more/coded carbon"),
    "csv unlike": lambda f: hr.CsvDataset(f / "more/*.unlike"),
    "classes": lambda f: classes(f, batch_size=4),
    "classes plain": lambda f: classes(f, batch_size=None, shuffle=False),
    "classes subset": lambda f: classes(f, validation_split=0.3, subset="training", seed=1),
    "classes global_shuffle": lambda f: classes(f, batch_size=None).global_shuffle(1).batch(3),
    "paths": lambda f: hr.TextLineDataset(D.list_files(f / "*.txt*")),
    "paths interleaved": lambda f: D.list_files(f / "*.txt*").interleave(hr.TextLineDataset, 2),
    "tfrecord": lambda f: hr.TFRecordDataset([f / "more/a.tfrecord"] * 2),
    "fixed": lambda f: hr.FixedLengthRecordDataset(f / "more/a.tfrecord", 4),
    "load": lambda f: D.load(f / "more/saved"),
    "good tables": lambda f: hr.TableDataset(f / "t1.dat").ignore_errors(),
    "row by row": lambda f: lines(f).map(len).filter(lambda n: n % 2).shuffle(4).repeat(2).cache(),
    "in any order": lambda f: lines(f).map(len, 2, deterministic=False),
    "large": lambda _: large(),
    "large by position": lambda _: large().shuffle(100, seed=0).skip(3).take(50).batch(7),
    "numbered": lambda _: large().enumerate().random_map(lambda n, _, rng: n + rng.random()),
    "nothing": lambda _: D.range(0),
    "fewer rows than tasks": lambda _: D.range(2).batch(5),
    "global_shuffle": lambda f: lines(f).global_shuffle(1).take(11).batch(2),
    "global_shuffle filtered": lambda f: lines(f).global_shuffle(1).filter(lambda s: b"x" in s),
    "take, then flat_map": lambda _: D.range(9).take(5).flat_map(D.range).map(abs),
    "classes unbatched": lambda f: classes(f, batch_size=4).unbatch(),
    "global_shuffle of arrays": lambda _: large().global_shuffle(1),
    "global_shuffle of a table": lambda f: (
        hr.TableDataset(f / "t3.dat").global_shuffle(1).map(np.sum)
    ),
}
PLANS = {
    **PIPELINES,
    **CUT,
    "snapshot": lambda f: lines(f).snapshot(f / "more/snapshot"),
    "file cache": lambda f: lines(f).cache(f / "more/cache"),
    "zip of files": lambda f: D.zip(lines(f), lines(f).skip(1)),
    "parquet take": lambda f: hr.ParquetDataset(f / "more/hive").skip(2).take(11),
    "carbon batch": lambda f: hr.CarbonDataset(f / "more/carbon", columns=["s"]).batch(4),
    "lines take": lambda f: lines(f).take(5),
    "lines scan": lambda f: lines(f).scan(0, lambda total, line: (total + len(line), total)),
    "lines random_map": lambda f: lines(f).random_map(lambda _, rng: rng.random(), seed=1),
    "lines split": lambda f: lines(f).split([0.5, 0.5])[0],
    "lines shuffled, then a share": lambda f: lines(f).shuffle(5, seed=1).partition(2, 1),
    "global_shuffle, then a share": lambda f: lines(f).global_shuffle(1).partition(2, 1),
    "for_rank padded": lambda f: lines(f).global_shuffle(1).batch(6).for_rank(1, 3, pad=True),
    "lanes of a rank": lambda _: D.from_lanes(
        4, lambda n: large().partition(4, n).shuffle(5, seed=n).batch(2)
    ).for_rank(1, 2),
    "sample until one ends": lambda f: D.sample_from_datasets(
        [lines(f), lines(f).map(bytes.upper)], seed=1, stop_on_empty_dataset=True
    ),
    "for_rank": lambda _: D.range(24).batch(4).for_rank(1, 2),
    "from_lanes": lambda f: D.from_lanes(2, lambda n: lines(f).partition(2, n).batch(2)),
}
MIXING = {
    "shuffle",
    "shuffle_splits",
    "interleave",
    "repeat",
    "concatenate",
    "sample_from_datasets",
}


def rows_of(tasks):
    from headrace.bridges._ray.tables import blocks_of, layout_of

    tables = [table for task in tasks for table in task()]
    return [row for t in tables for block in blocks_of(t, layout_of(t)) for row in block.elements()]


def compared(rows, in_order):
    shown = list(map(repr, _outcomes(iter(rows))))
    return shown if in_order else Counter(shown)


@pytest.mark.parametrize("name", PLANS)
def test_the_rows_are_those_of_plain_iteration(name, folder, tasks_of):
    dataset = PLANS[name](folder)
    kinds = {node.kind for node in walk(dataset._node)}
    in_order = not kinds & MIXING
    refusal = None
    try:
        made = dataset.to_ray(3, epoch=2)
    except hr.ArgumentError as error:
        refusal = str(error)
    if refusal:
        assert name not in CUT
        assert refusal.startswith((*kinds, "shard"))
        with pytest.warns(UserWarning, match="one task reads it all"):
            made = dataset.to_ray(epoch=2)
        assert len(tasks_of(made)) == 1
        in_order = True
    try:
        expected = list(dataset.iterator(epoch=2))
    except Exception:
        with pytest.raises((KeyError, ZeroDivisionError, ValueError, OSError)):
            rows_of(tasks_of(made))
        return
    if any(isinstance(leaf, D) for leaf in nests.leaves(tuple(expected))):
        with pytest.raises(hr.SpecError, match="holds datasets"):
            rows_of(tasks_of(made))
        return
    assert compared(rows_of(tasks_of(made)), in_order) == compared(expected, in_order)


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("lines take", "take"),
        ("lines scan", "scan"),
        ("lines random_map", "random_map"),
        ("for_rank padded", "for_rank"),
    ],
)
def test_a_refusal_names_the_stage_that_is_in_the_way(name, stage, folder):
    with pytest.raises(hr.ArgumentError, match=rf"^{stage}\b.*cases_plans\.py:\d+"):
        PLANS[name](folder).map(lambda *row: row).to_ray(2)


def noise(seed=None):
    return D.range(3).random_map(lambda _, rng: rng.integers(2**62), seed)


@pytest.mark.parametrize("shared", [None, noise()])
def test_unseeded_draws_in_a_flat_map_differ_between_tasks_but_not_in_a_retry(tasks_of, shared):
    tasks = tasks_of(D.range(4).flat_map(lambda _: noise() if shared is None else shared).to_ray(2))
    assert len(set(rows_of(tasks))) == 12
    assert rows_of(tasks) == rows_of(tasks)


def test_a_seeded_stage_that_serves_a_whole_flat_map_is_refused(tasks_of):
    shared = noise(seed=1)
    dataset = D.range(4).flat_map(lambda _: shared)
    with pytest.raises(hr.ArgumentError, match=r"random_map.*inside the function"):
        rows_of(tasks_of(dataset.to_ray(2)))
    assert rows_of(tasks_of(dataset.to_ray(1, epoch=0))) == list(dataset.iterator(epoch=0))


def test_each_call_takes_an_epoch_which_its_tasks_keep(tasks_of):
    dataset = D.range(40).shuffle(40).take(20)
    first, second = (tasks_of(dataset.to_ray(3)) for _ in range(2))
    assert rows_of(first) == rows_of(first) == list(dataset.iterator(epoch=0))
    assert rows_of(second) == list(dataset.iterator(epoch=1)) != rows_of(first)


def test_arrays_are_in_neither_the_tasks_nor_the_plan(ray, tasks_of):
    made = D.from_tensor_slices(np.zeros((1000, 1000))).map(np.sum).to_ray(4)
    job = made._logical_plan.dag.datasource._job
    assert ray.experimental.get_local_object_locations([job])[job]["object_size"] < 20_000
    assert len(pickle.dumps(tasks_of(made))) < 20_000


def test_what_cannot_be_read_elsewhere_is_refused(ray, tmp_path):
    import fsspec

    os.mkfifo(tmp_path / "pipe")
    fsspec.filesystem("memory").pipe("/a.txt", b"a\n")
    for dataset, message in [
        (D.counter(), "has no end"),
        (D.range(3).repeat().filter(bool).map(abs), "repeat, added at .* has no end"),
        (D.range(3).filter(bool).concatenate(D.counter().filter(bool)), "has no end"),
        (hr.TextLineDataset("-"), "cannot read a pipe"),
        (hr.TextLineDataset(tmp_path / "pipe"), "cannot read a pipe"),
        (hr.TextLineDataset("memory://a.txt"), "this process's memory"),
        (D.from_ray(ray.data.range(1)), "from_ray, .* cannot repeat"),
    ]:
        with pytest.raises(hr.ArgumentError, match=message):
            dataset.to_ray()
    with pytest.raises(hr.ArgumentError, match="partitions"):
        D.range(3).to_ray(0)


@pytest.mark.parametrize(
    ("changed", "outcome"),
    [("b.txt", nullcontext()), ("a.txt", pytest.raises(hr.FileChangedError, match=r"a\.txt"))],
)
def test_tasks_agree_on_the_files(tmp_path, tasks_of, changed, outcome):
    (tmp_path / "a.txt").write_text("1\n2\n")
    tasks = tasks_of(hr.TextLineDataset(tmp_path / "*.txt").to_ray(2))
    (tmp_path / changed).write_text("3\n4\n5\n")
    with outcome:
        assert rows_of(tasks) == [b"1", b"2"]


def test_a_file_of_a_class_folder_is_checked_by_one_task(tmp_path, tasks_of):
    (tmp_path / "a").mkdir()
    for number in range(4):
        (tmp_path / f"a/{number}.txt").write_text("1 2\n")
    tables = hr.table_dataset_from_directory(tmp_path, batch_size=None, shuffle=False)
    first, second = tasks_of(tables.ignore_errors().to_ray(2))
    (tmp_path / "a/3.txt").unlink()
    assert len(rows_of([first])) == 2
    with pytest.raises(hr.FileChangedError, match=r"3\.txt"):
        rows_of([second])


@pytest.mark.parametrize("other", ["y x\n3 4\n", "x y z\n3 4 5\n"])
def test_files_that_disagree_are_an_error_also_in_separate_tasks(tmp_path, tasks_of, other):
    (tmp_path / "a.txt").write_text("x y\n1 2\n".ljust(len(other), "\n"))
    (tmp_path / "b.txt").write_text(other)
    with pytest.raises(hr.FormatError, match=r"b\.txt"):
        rows_of(tasks_of(hr.TableDataset(tmp_path / "*.txt").to_ray(2)))
    with pytest.raises(hr.FormatError, match=r"b\.txt"):
        rows_of(tasks_of(hr.TableDataset(tmp_path / "*.txt").shuffle_splits().to_ray(2)))
