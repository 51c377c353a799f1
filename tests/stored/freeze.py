"""What the frozen samples were made from. From tests/, `python -m stored.freeze` adds the missing.

A sample that stops loading means that users' files have too: mend the code, not the sample.
"""

import gzip
import json
import os
import shutil
import tarfile
import tempfile
from decimal import Decimal
from itertools import islice
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from carbon.tables import data_file, delete
from stored.elements import KINDS, Point, of_kind, plain

import headrace as hr
from headrace import Dataset
from headrace._storage import offsets
from headrace.compat.tfdata import experimental

SAMPLES = Path(__file__).resolve().parent / "samples"
STEPS = (3, 7)
FOLLOWING = 8


def make_files():
    Path("a.txt").write_text("".join(f"{n} {n * n}\n" for n in range(9)))
    Path("b.txt").write_text("".join(f"{n} {-n}\n" for n in range(9, 20)))
    Path("c.txt.gz").write_bytes(gzip.compress(Path("b.txt").read_bytes(), mtime=0))
    Path("j.jsonl").write_text("".join(f'{{"n": {n}, "t": "{n:>40}"}}\n' for n in range(60)))
    Path("k.json").write_text(json.dumps([{"n": n} for n in range(90)]))
    Path("d.csv").write_text("n,text\n" + "".join(f'{n},"row\n{n}"\n' for n in range(20)))
    with hr.TFRecordWriter("e.tfrecord") as records:
        for number in range(20):
            records.write(b"record %d" % number)
    for number in range(12):
        folder = Path("classes", "ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number} 1\n2 3\n")
    for number in range(14):
        (path := Path("photos", "ab"[number % 2], f"{number}.pgm")).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(b"P5 16 15 255 " + bytes(range(number, number + 240)))
    with tarfile.open("l.tar", "w", format=tarfile.USTAR_FORMAT) as shard:
        for path in sorted(Path("photos").glob("*/*")):
            shard.add(path)
    for part in range(2):
        Path(f"table/part={part}").mkdir(parents=True)
        rows = pa.table({"n": range(part * 15, part * 15 + 15)})
        pq.write_table(rows, f"table/part={part}/rows.parquet", row_group_size=4)
    with pa.ipc.new_file("i.arrow", rows.schema) as file:
        file.write_table(rows, 4)
    np.save("f.npy", np.arange(60, dtype=">u2"))
    np.savez_compressed("g.npz", x=np.arange(40).reshape(20, 2), y=np.arange(20))
    with h5py.File("h.h5", "w") as file:
        file.create_dataset("in/x", data=np.arange(40).reshape(20, 2), chunks=(3, 1))
    for name in ("sharded", "carbon"):  # A state holds its files' paths, so they are relative.
        shutil.copytree(SAMPLES / name, name)


def double(x):
    return x * 2


def is_odd(x):
    return x % 2 == 1


def is_small(x):
    return x < 12


def not_a_gap(x):
    return x % 6 != 4


def thirds(x):
    return x % 3


def halved(x):
    return x // 2


def jitter(x, rng):
    return x + rng.integers(100)


def running_sum(total, x):
    return total + x, total + x


def utf8(texts):
    return [list(text.encode()) for text in texts]


def running_sums(state, x):
    return {"sum": state["sum"] + x}, state["sum"]


def firsts(key, window):
    return window.take(1)


def not_fifths(x):
    if x % 5 == 0:
        raise ValueError(x)
    return x


def some(x):
    return Dataset.range(x * 10, x * 10 + x % 4)


def some_shuffled(x):
    return some(x).shuffle(3)


def vector(x):
    return np.arange(x % 5)


def whole(key, window):
    return window.batch(10)


def itself(x):
    return x


def mixed(shards):
    return shards.interleave(itself)


def generate():
    yield from range(14)


def pipelines():
    n = Dataset.range(30)
    other = Dataset.range(100, 120)
    lines = hr.TextLineDataset(["a.txt", "b.txt"])
    sparse = hr.SparseTensor([[row, row % 3] for row in range(0, 12, 2)], list(range(6)), [12, 3])
    return {
        "range": n,
        "counter": Dataset.counter(5, 2),
        "image folders": hr.ImageFolderDataset("photos")
        .decode_images(0, size=(1, 2), crop="random_resized", flip=True, channels=0, seed=1)
        .shuffle(5, seed=2),
        "Keras's image folders": hr.image_dataset_from_directory(
            "photos",
            label_mode="binary",
            batch_size=None,
            image_size=1,
            interpolation="nearest",
            seed=1,
            verbose=False,
        ),
        "shards": hr.WebDataset("l.tar").decode_images("pgm", size=1, channels=0),
        "shards shuffled": hr.WebDataset("l.tar")
        .global_shuffle(seed=1)
        .decode_images("pgm", size=1, channels=0),
        "texts": hr.text_dataset_from_directory("classes", batch_size=None, seed=1, verbose=False),
        "time series": hr.timeseries_dataset_from_array(range(30), range(30), 3, 2, 2, 2, True, 1),
        "tf.data's CSV": experimental.CsvDataset(["a.txt", "b.txt"], [""]),
        "asserted": experimental.assert_cardinality(30)(n.unique()),
        "reduced": experimental.group_by_reducer(
            lambda x: x % 12, experimental.Reducer(np.int64, np.add, np.negative)
        )(n),
        "listed": experimental.from_list([(at, "a" * at) for at in range(12)]),
        "random": Dataset.random(seed=1),
        "from_tensors and repeat": Dataset.from_tensors(Point(1, "a")).repeat(9),
        "from_tensor_slices": Dataset.from_tensor_slices({"x": np.arange(24).reshape(12, 2)}),
        "from_sparse_tensor_slices": Dataset.from_sparse_tensor_slices(sparse),
        "from_generator": Dataset.from_generator(generate, np.int32),
        "list_files": Dataset.list_files("classes/*/*.txt", seed=2),
        "lines": lines,
        "gzip lines": hr.TextLineDataset("c.txt.gz"),
        "lines of a dataset of paths": hr.TextLineDataset(Dataset.list_files("?.txt", seed=0)),
        "from_files": Dataset.from_files(["a.txt", "b.txt"], hr.formats.Lines(bytes.upper)),
        "from_files of rows": Dataset.from_files(["a.txt", "b.txt"], hr.formats.Rows(list)),
        "parse_example": Dataset.from_tensor_slices(
            [hr.encode_example({"n": n}) for n in range(9)]
        ).parse_example({"n": hr.FixedLenFeature([], np.int64), "m": hr.VarLenFeature(np.int64)}),
        "decode_text": lines.decode_text(),
        "table": hr.TableDataset(["a.txt", "b.txt"]),
        "json lines": hr.JsonDataset("j.jsonl", columns=["n"], dtypes={"n": "int32"}),
        "a share of a json array": hr.JsonDataset("k.json").partition(3, 1),
        "csv": hr.CsvDataset("d.csv"),
        "tfrecord": hr.TFRecordDataset("e.tfrecord"),
        "fixed-length records": hr.FixedLengthRecordDataset("a.txt", 1),
        "npy": hr.NpyDataset("f.npy"),
        "deflated npz": hr.NpyDataset("g.npz", columns=["y", "x"]),
        "shuffled tokens": hr.TokenDataset("f.npy", 4, stride=3).global_shuffle(seed=1),
        "arrow": hr.ArrowDataset("i.arrow"),
        "shuffled arrow": hr.ArrowDataset("i.arrow").global_shuffle(seed=2),
        "hdf5": hr.Hdf5Dataset("h.h5"),
        "parquet": hr.ParquetDataset("table", filters=[("n", "not in", {2, Decimal(5)})]),
        "parquet of a dataset of paths": hr.ParquetDataset(Dataset.list_files("table/*/*", seed=0)),
        "shuffled row groups": hr.ParquetDataset("table").partition(2, 1).shuffle_splits(seed=1),
        "carbon": hr.CarbonDataset("carbon", filters=[("n", "!=", 5)]),
        "shuffled blocklets": hr.CarbonDataset("carbon").shuffle_splits(seed=1),
        "class folders": hr.table_dataset_from_directory("classes", batch_size=None, seed=3),
        "shuffle_splits": lines.shuffle_splits(seed=1, split_bytes=16),
        "partition of files": lines.partition(2, 0),
        "partition of rows": n.partition(2, 1),
        "zip and enumerate": Dataset.zip({"a": n, "b": other}).enumerate(4),
        "choose_from_datasets": Dataset.choose_from_datasets([n, other], n.map(thirds).map(halved)),
        "sample_from_datasets": Dataset.sample_from_datasets([n, other], [0.3, 0.7], seed=4),
        "map": n.map(double),
        "parallel map and prefetch": n.map(double, num_parallel_calls=2).prefetch(2),
        "random_map": n.random_map(jitter, seed=5),
        "scan": n.scan(np.int64(0), running_sum),
        "filter": n.filter(is_odd),
        "take_while": n.take_while(is_small),
        "unique": n.map(halved).unique(),
        "ignore_errors": n.map(not_fifths).ignore_errors(),
        "skip and take": n.skip(2).take(10),
        "skip of a stream": n.map(double).skip(4),
        "concatenate": n.take(5).concatenate(other),
        "shuffle by index": n.shuffle(8, seed=6),
        "shuffle of a stream": n.map(double).shuffle(4, seed=7),
        "shuffle with no seed, repeated": Dataset.range(5).shuffle(5).repeat(3),
        "global_shuffle by index": n.concatenate(other).global_shuffle(seed=10).partition(2, 1),
        "global_shuffle of files": lines.global_shuffle(seed=11).batch(2).repeat(2),
        "global_shuffle of gzip lines": hr.TextLineDataset(["a.txt", "c.txt.gz"]).global_shuffle(
            seed=1, buffer_bytes=200
        ),
        "global_shuffle of row groups": hr.ParquetDataset("table").global_shuffle(
            seed=2, buffer_bytes=300
        ),
        "global_shuffle of blocklets": hr.CarbonDataset("carbon").global_shuffle(
            seed=3, buffer_bytes=200
        ),
        "global_shuffle of a save": Dataset.load("sharded").global_shuffle(
            seed=4, buffer_bytes=200
        ),
        "global_shuffle of a cache": n.shuffle(9).cache().global_shuffle(seed=5),
        "global_shuffle of a cache file": n.cache("rows").global_shuffle(seed=6, buffer_bytes=300),
        "shard by index": n.shard(2, 1),
        "shard of a stream": n.map(double).shard(2, 1),
        "split": n.split([0.5, 0.5], seed=8)[1],
        "split by key": n.split([0.5, 0.5], seed=8, key=halved)[0],
        "rejection_resample": n.rejection_resample(thirds, [0.5, 0.25, 0.25], seed=9),
        "batch": n.batch(3),
        "for_rank by index": n.random_map(jitter, seed=5).repeat().batch(4).for_rank(1, 2),
        "for_rank of a stream": n.filter(is_odd).batch(2).repeat(2).for_rank(0, 1, pad=True),
        "for_rank across passes": n.take(9).batch(4).repeat().skip(1).for_rank(1, 2),
        "for_rank of whole batches": n.batch(2).shuffle(3, seed=12).for_rank(0, 1),
        "for_rank of the whole batch's padding": n.map(vector)
        .padded_batch(6)
        .repeat(3)
        .for_rank(1, 2),
        "for_rank of own padding": n.map(vector).padded_batch(6).repeat(3).for_rank(1, 2),
        "ignore_errors within batches": n.map(not_fifths).batch(3).ignore_errors(within_batch=True),
        "from_source": Dataset.from_source(list(range(30))).shuffle(9, seed=1),
        "mix": Dataset.mix({"n": n.shuffle(4, seed=1), "few": Dataset.range(3)}, stop="all"),
        "tokenize and pack": lines.tokenize(utf8, eos=0).pack(4),
        "pack into bins": lines.tokenize(utf8).pack(9, strategy="best_fit"),
        "from_lanes": Dataset.from_lanes(2, lambda at: n.partition(2, at).batch(2)),
        "for_rank of lanes": Dataset.from_lanes(
            4, lambda at: lines.partition(4, at).repeat().batch(2)
        ).for_rank(1, 2),
        "unbatch": n.batch(4).unbatch(),
        "rebatch": n.batch(4).rebatch([1, 3]),
        "padded_batch": n.map(vector).padded_batch(3),
        "ragged_batch": n.map(vector).ragged_batch(3),
        "sparse_batch": n.map(vector).sparse_batch(3, [None]),
        "window": n.window(3, shift=2, stride=2),
        "ngram": Dataset.zip({"t": n.filter(not_a_gap)}).ngram(
            hr.NGram({0: ["t"], 1: ["t"]}, 1, "t")
        ),
        "ngram with no overlap": Dataset.zip({"t": n}).ngram(
            hr.NGram({0: ["t"], 2: ["t"]}, 1, "t", False)
        ),
        "group_by_window": n.group_by_window(thirds, whole, window_size=3),
        "bucket_by_sequence_length": n.map(vector).bucket_by_sequence_length(len, [3], [2, 3]),
        "scan, saved": n.repeat().scan({"sum": np.int64(0)}, running_sums),
        "rejection_resample, saved": n.repeat().rejection_resample(thirds, [0.5, 0.5, 0], seed=9),
        "group_by_window from a held row": Dataset.range(999).group_by_window(is_small, whole, 50),
        "group_by_window with a gap": Dataset.range(2000).group_by_window(is_small, firsts, 200),
        "buckets from a held row": n.repeat()
        .map(vector)
        .bucket_by_sequence_length(len, [3, 5], [2, 3, 1], pad_to_bucket_boundary=True),
        "buckets of tokens": n.map(vector).bucket_by_sequence_length(
            len, [3], max_tokens=8, pad_to_multiple_of=2
        ),
        "padded_batch to a multiple": n.map(vector).padded_batch(3, pad_to_multiple_of=4),
        "flat_map": n.flat_map(some_shuffled),
        "interleave": n.interleave(some, cycle_length=3, block_length=2),
        "parallel interleave": n.interleave(some, cycle_length=2, num_parallel_calls=2),
        "cache": n.map(double).cache(),
        "cache to a file": n.shuffle(9).cache("cache"),
        "snapshot": n.map(double).snapshot("snapshots"),
        "snapshot in shards": n.snapshot("snapshots", reader_func=mixed, shard_func=thirds),
        "load": Dataset.load("sharded"),
        "load in shards": Dataset.load("sharded", reader_func=mixed),
    }


def plan():
    """It has no code, which only the Python version that wrote it would load."""
    values = {name: make(3) for name, make in KINDS.items()}
    shuffled = hr.TableDataset("a.txt", dtype="float64", columns=[1]).shuffle(4, seed=1)
    window = next(iter(Dataset.range(3).window(2)))
    return Dataset.zip(
        Dataset.from_tensors(values).repeat(),
        shuffled.concatenate(shuffled).padded_batch(2, [3], -1.0),
        hr.TextLineDataset("c.txt.gz", "GZIP"),
        window.repeat(),
    ).take(2)


def arrays():
    tokens = hr.TokenDataset("a.txt", 3, dtype="u1", stride=2, header_bytes=1)
    return Dataset.zip(hr.NpyDataset("g.npz", columns=["y"]), tokens, hr.Hdf5Dataset("h.h5"))


def everything():
    return Dataset.zip({name: of_kind(name, 6) for name in KINDS})


def ragged():
    """Each row has a ragged tensor of its own, and a row of another."""
    words = hr.RaggedTensor(["a", "b\0", "c"], [0, 2, 2, 3])
    nested = hr.RaggedTensor(hr.RaggedTensor(np.ones((3, 2), "i2"), [0, 1, 3]), [0, 0, 2, 2])
    return Dataset.from_tensor_slices((words, nested))


def kept(folder):
    """A shuffle with no seed comes out alike only if it is read from the folder."""
    shuffled = Dataset.range(20).shuffle(20)
    return shuffled.cache(f"{folder}/cache"), shuffled.snapshot(folder, "GZIP")


def offset_index():
    """Its key is given, as a real one holds the inodes of the files."""
    return offsets.packed(7, [np.arange(200) ** 2], 200**2, {"stops": {"0": 5}, "models": [0]})


def following(iterator):
    return [plain(element) for element in islice(iterator, FOLLOWING)]


def _stops(dataset):
    for steps in STEPS:
        with iter(dataset) as iterator:
            assert len(list(islice(iterator, steps))) == steps
            yield {"state": iterator.state_dict(), "following": following(iterator)}


def main():
    for name, dataset, options in [
        ("sharded", Dataset.range(20), {"shard_func": thirds}),
        ("everything", everything(), {"compression": "GZIP"}),
        ("ragged", ragged(), {}),
    ]:
        if not (SAMPLES / name).exists():
            dataset.save(SAMPLES / name, **options)
    if not (SAMPLES / "carbon").exists():
        hr.write_carbon(SAMPLES / "carbon", pa.table({"n": range(20)}), blocklet_rows=4)
        delete(data_file(SAMPLES / "carbon"), {(0, 0): [1], (1, 0): [0, 3], (3, 0): [2]})
    if not (SAMPLES / "kept").exists():
        orders = [list(map(int, dataset)) for dataset in kept(SAMPLES / "kept")]
        (SAMPLES / "kept/orders.json").write_text(json.dumps(orders) + "\n")
    make_files()
    if not (SAMPLES / "index.offsets").exists():
        with (SAMPLES / "index.offsets").open("wb") as file:
            offset_index().write(file)
    if not (SAMPLES / "plan.json").exists():
        (SAMPLES / "plan.json").write_text(plan().to_json() + "\n")
    if not (SAMPLES / "arrays.json").exists():
        (SAMPLES / "arrays.json").write_text(arrays().to_json() + "\n")
    if not (SAMPLES / "ragged.json").exists():
        (SAMPLES / "ragged.json").write_text(ragged().ragged_batch(2).to_json() + "\n")
    with (SAMPLES / "states.jsonl").open("a+") as states:
        states.seek(0)
        frozen = {json.loads(line)["name"] for line in states}
        for name, dataset in pipelines().items():
            for stop in () if name in frozen else _stops(dataset):
                print(json.dumps({"name": name, **stop}), file=states)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
