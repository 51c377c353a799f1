"""Small pipelines that between them use every operator, with and without failing elements."""

import gzip

import numpy as np
from images.pictures import write_folders, write_tar

import headrace as hr
from headrace.compat.tfdata import experimental

D = hr.Dataset


def fail_some(x):
    if x % 7 in (0, 3, 4):
        raise KeyError(int(x))
    return x


def numbers(n=23):
    return D.range(n)


def stream(n=23):
    """Has no random access, and no known length."""
    return D.range(n).filter(lambda x: True)


def flaky(n=23):
    return D.range(n).map(fail_some)


def ragged(source):
    return source.map(lambda x: np.arange(x % 5))


def inner(x):
    return D.range(10 * x, 10 * x + x * 5 % 7)


def flaky_inner(x):
    if x == 2:
        raise KeyError("no dataset")
    return inner(x).map(fail_some)


def timed(x):
    """With repeats and gaps."""
    return {"t": x * 2 // 3 + x // 9, "x": x}


def counting():
    yield from range(17)


def breaking():
    yield from (1, 2, "three", 4)
    raise KeyError("the end")


# Each is applied to a source with random access, to a stream, and to a stream with failures.
STAGES = {
    "map": lambda ds: ds.map(lambda x: (x, {"half": x / 2})),
    "map vectorized": lambda ds: ds.map(lambda x: x * 2, vectorized=True),
    "map threads": lambda ds: ds.map(lambda x: x + 1, num_parallel_calls=hr.AUTOTUNE),
    "map vectorized threads": lambda ds: ds.map(lambda x: -x, 3, vectorized=True),
    "random_map": lambda ds: ds.random_map(lambda x, rng: x + rng.random(), 4, 2),
    "parse_example": lambda ds: ds.map(lambda x: hr.encode_example({"x": x})).parse_example(
        {"x": hr.FixedLenFeature([], np.int64)}
    ),
    "decode_text": lambda ds: ds.map(lambda x: (x, b"%d" % x)).decode_text(),
    "filter": lambda ds: ds.filter(lambda x: 6 // int(x - 9) % 2 == 0),
    "filter vectorized": lambda ds: ds.filter(lambda x: x % 3 > 0, vectorized=True),
    "batch": lambda ds: ds.batch(4),
    "batch dropping": lambda ds: ds.batch(3, drop_remainder=True).batch(2, drop_remainder=True),
    "batch unequal": lambda ds: ds.map(lambda x: np.zeros(x // 9)).batch(2),
    "unbatch": lambda ds: ds.batch(5).unbatch(),
    "unbatch ragged": lambda ds: ragged(ds).unbatch(),
    "rebatch": lambda ds: ds.batch(4).rebatch([3, 1, 5]),
    "padded_batch": lambda ds: ragged(ds).padded_batch(3),
    "ragged_batch": lambda ds: ragged(ds).ragged_batch(3).rebatch(2).unbatch(),
    "sparse_batch": lambda ds: ragged(ds).sparse_batch(3, [None]).unbatch(),
    "shuffle of 1": lambda ds: ds.shuffle(1, seed=1),
    "shuffle of 2": lambda ds: ds.shuffle(2, seed=1),
    "shuffle": lambda ds: ds.shuffle(6, seed=1),
    "shuffle all": lambda ds: ds.shuffle(hr.UNKNOWN_CARDINALITY, seed=1),
    "shuffle ragged": lambda ds: ragged(ds).shuffle(5, seed=2).shuffle(3, seed=3),
    "shuffle repeat": lambda ds: ds.take(7).shuffle(4, seed=1).repeat(3).batch(2),
    "repeat shuffle": lambda ds: ds.repeat().shuffle(5, seed=1).take(60),
    "take": lambda ds: ds.take(9),
    "skip": lambda ds: ds.skip(6),
    "take_while": lambda ds: ds.take_while(lambda x: 1 // int(x - 5) < 2 and x < 16),
    "prefetch": lambda ds: ds.prefetch(2).batch(2).prefetch(hr.AUTOTUNE),
    "cache": lambda ds: ds.take(8).shuffle(3, seed=0).cache().repeat(3),
    "partition": lambda ds: ds.partition(3, 1),
    "partition dealt": lambda ds: ds.skip(1).partition(2, 1),
    "shard": lambda ds: ds.shard(3, 2),
    "split": lambda ds: ds.split([0.3, 0.7])[1],
    "split by key": lambda ds: ds.split([0.5, 0.5], key=lambda x: x // 3)[0],
    "enumerate": lambda ds: ds.enumerate(-2),
    "zip": lambda ds: D.zip({"a": ds, "b": (stream(20).shuffle(3, seed=1), D.counter())}),
    "concatenate": lambda ds: ds.take(4).concatenate(D.range(0)).concatenate(ds.skip(9)),
    "unique": lambda ds: ds.map(lambda x: x * x % 11).unique(),
    "scan": lambda ds: ds.scan(np.int64(0), lambda total, x: (total + x, total)),
    "ignore_errors": lambda ds: ds.batch(2).ignore_errors(),
    "window": lambda ds: ds.window(3, 2, 2),
    "window sparse": lambda ds: ds.window(2, 5, drop_remainder=True),
    "window nest": lambda ds: (
        ds.enumerate().window(4, 1).flat_map(lambda a, b: D.zip(a, b).batch(4))
    ),
    "ngram": lambda ds: ds.map(timed).ngram(hr.NGram({-1: ["x"], 1: [".*"]}, 1, "t")),
    "ngram apart": lambda ds: ds.map(timed, vectorized=True).ngram(
        hr.NGram({0: ["x"], 1: ["x"]}, 1, "t", timestamp_overlap=False)
    ),
    "flat_map": lambda ds: ds.take(6).flat_map(flaky_inner),
    "flat_map shuffled": lambda ds: ds.take(4).flat_map(lambda x: inner(x).shuffle(3, seed=1)),
    "interleave": lambda ds: ds.take(8).interleave(inner, 3),
    "interleave blocks": lambda ds: ds.take(8).interleave(flaky_inner, 2, 2),
    "interleave long": lambda ds: ds.take(3).interleave(lambda x: D.range(9 + x), 4, 2),
    "interleave alone": lambda ds: ds.take(5).interleave(flaky_inner, 1, 2).batch(3),
    "interleave batched": lambda ds: ds.take(9).interleave(flaky_inner, 3, 2).batch(7).unbatch(),
    "interleave ahead": lambda ds: ds.take(9).interleave(inner, 2, 3).shuffle(9, seed=0),
    "map and filter": lambda ds: ds.map(lambda x: (x, [1 // int(x - 8)])).filter(
        lambda x, _: x % 3
    ),
    "interleave threads": lambda ds: ds.take(7).interleave(flaky_inner, 3, 2, 2),
    "group_by_window": lambda ds: ds.group_by_window(lambda x: x % 3, lambda _, w: w.batch(2), 3),
    "buckets": lambda ds: ragged(ds).bucket_by_sequence_length(len, [2, 4], [2, 3, 2]),
    "sample": lambda ds: D.sample_from_datasets([ds, D.range(50, 55)], [0.6, 0.4], seed=3),
    "sample by weights": lambda ds: D.sample_from_datasets(
        [ds, D.range(50, 55)], D.from_tensors([0.5, 0.5]).repeat(20), seed=3
    ),
    "choose": lambda ds: D.choose_from_datasets(
        [ds, D.range(50, 53)], D.range(30).map(lambda x: x * x % 3 + (x == 9) * 5), False
    ),
    "rebatch to none": lambda ds: ds.batch(4).rebatch([0, 3, 0, 1]),
    "assert_cardinality": lambda ds: experimental.assert_cardinality(23)(ds.filter(lambda x: True)),
    "group_by_reducer": lambda ds: experimental.group_by_reducer(
        lambda x: x % 5, experimental.Reducer(np.int64, np.add, fail_some)
    )(ds),
    "resample": lambda ds: ds.rejection_resample(lambda x: x % 2, [0.3, 0.7], seed=1),
}

INPUTS = {"range": numbers, "stream": stream, "flaky": flaky}


def write_files(folder):
    lines = [f"line {n} " + "x" * (n % 6) for n in range(16)]
    (folder / "a.txt").write_text("\n".join(lines[:9]) + "\n")
    (folder / "b.txt").write_text("")
    (folder / "c.txt").write_bytes("\r\n".join(lines[9:]).encode())
    (folder / "d.txt.gz").write_bytes(gzip.compress(b"one\ntwo\n\nfour\n"))
    rows = [f"{n} {n / 4}" for n in range(12)]
    (folder / "t1.dat").write_text("\n".join(["# run 1", "x y", *rows[:7], "7 oops", *rows[8:]]))
    (folder / "t2.dat").write_text("1 2 3\n4 5 6\n")
    (folder / "t3.dat").write_text("20,21\n22,23\n")
    for number in range(11):
        path = folder / "classes" / "ab"[number % 2] / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number} 1\n2 3\n" + "4 5\n" * (number == 7))
    write_folders(folder / "photos", files=3)
    (folder / "photos/cat/bad.jpg").write_bytes(b"no image")
    write_tar(folder / "shard", [(f"{n // 2}.{n % 2}", bytes(n)) for n in range(14)])
    return folder


def texts(folder):
    return hr.TextLineDataset(folder / "*.txt*")


SOURCES = {
    "range": lambda _: D.range(20, 1, -3),
    "from_source": lambda _: D.from_source(list(range(11))).skip(1),
    "bad rows within batches": lambda _: (
        D.range(11).map(lambda n: 12 // int(n % 4)).batch(3).ignore_errors(within_batch=True)
    ),
    "mix": lambda _: D.mix([D.range(3), D.range(10, 17).shuffle(3, seed=1)], [1, 2], stop="all"),
    "tokenize and pack": lambda _: (
        D.from_tensor_slices(["a", "", "bcdefgh", "ij"] * 2)
        .tokenize(lambda texts: [list(text.encode()) for text in texts], eos=0)
        .pack(3)
    ),
    "counter": lambda _: D.counter(3, 2).take(9),
    "random": lambda _: D.random(1).take(9),
    "from_tensors": lambda _: D.from_tensors({"a": [1, 2], "b": None}).repeat(3),
    "slices": lambda _: D.from_tensor_slices((np.eye(9), list("abcdefghi"))).shuffle(4, seed=0),
    "sparse slices": lambda _: D.from_sparse_tensor_slices(hr.SparseTensor([[1, 1]], [2], [3, 2])),
    "generator": lambda _: D.from_generator(counting, np.int64).batch(2),
    "generator that fails": lambda _: D.from_generator(breaking, np.int64),
    "list_files": lambda f: D.list_files(f / "*.*", seed=1).repeat(2),
    "lines": texts,
    "lines shuffled": lambda f: texts(f).shuffle(4, seed=0).batch(3).prefetch(2),
    "lines of paths": lambda f: hr.TextLineDataset(
        D.from_tensor_slices([str(f / name) for name in ("a.txt", "gone", "d.txt.gz", "c.txt")])
    ),
    "lines interleaved": lambda f: D.list_files(f / "*.txt*", seed=2).interleave(
        hr.TextLineDataset, 2
    ),
    "lines partition": lambda f: texts(f).partition(2, 1).repeat(2),
    "shuffle_splits": lambda f: texts(f).shuffle_splits(1, split_bytes=25).repeat(2),
    "tables": lambda f: hr.TableDataset(f / "*.dat"),
    "tables partition": lambda f: hr.TableDataset(f / "t1.dat").batch(2).partition(2, 1),
    "images": lambda f: (
        hr.ImageFolderDataset(f / "photos")
        .decode_images(0, size=(2, 3), crop="random_resized", seed=0)
        .shuffle(3, seed=0)
    ),
    "images in order": lambda f: hr.ImageFolderDataset(f / "photos").decode_images(0, size=2),
    "text folders": lambda f: hr.text_dataset_from_directory(f / "classes", batch_size=2, seed=0),
    "time series": lambda f: hr.timeseries_dataset_from_array(
        np.arange(30), np.arange(30), 3, 2, batch_size=2, shuffle=True, seed=0
    ),
    "tf.data's CSV": lambda f: experimental.CsvDataset([f / "t3.dat"] * 3, [0, ""]),
    "shards": lambda f: hr.WebDataset(f / "shard").repeat(2),
    "class folders": lambda f: (
        hr.table_dataset_from_directory(f / "classes", batch_size=2, seed=0).repeat(2).prefetch(2)
    ),
}

PIPELINES = SOURCES | {
    f"{stage} of {source}": lambda _, stage=stage, source=source: STAGES[stage](INPUTS[source]())
    for stage in STAGES
    for source in INPUTS
}


def outcomes(dataset):
    """Each element as a comparable value, or its error as text."""
    from headrace.testing import _outcomes

    with iter(dataset) as elements:
        return list(_outcomes(elements))
