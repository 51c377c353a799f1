"""Programs of tf.data and Keras, as they run after the import is swapped."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import race, reading
from benchmarks.rows import Row
from benchmarks.tfdata import settings_of
from headrace._core.pool import thread_count
from headrace.compat import tfdata

ROWS, SEQUENCES, STEPS, BATCH = 400_000, 100_000, 50_000, 256


def write_csv(path: Path) -> None:
    rng = np.random.default_rng(0)
    counts, sizes = rng.integers(1000, size=(ROWS, 4)).tolist(), rng.normal(size=(ROWS, 8)).tolist()
    with path.open("w") as file:
        print("id", "town", "kind", *(f"n{at}" for at in range(12)), sep=",", file=file)
        for at, (whole, floats) in enumerate(zip(counts, sizes, strict=True)):
            words = f"town {whole[0] % 90}", ("new", "used")[whole[1] % 2]
            print(at, *words, *whole, *(f"{x:.4f}" for x in floats), sep=",", file=file)


def by_id(batches: list[Any]) -> NDArray[Any]:
    order = np.argsort(ids := np.concatenate([label for _, label in batches]))
    columns = (
        np.concatenate([np.asarray(row[key]) for row, _ in batches]) for key in batches[0][0]
    )
    return np.array([ids, *columns], object)[:, order]


def csv() -> Row:
    import tensorflow as tf

    path = generated(f"{ROWS}-mixed.csv", write_csv)
    ours, theirs = (
        data.experimental.make_csv_dataset(str(path), BATCH, label_name="id", num_epochs=1)
        for data in (tfdata, tf.data)
    )
    peers = settings_of(theirs)
    result = race(
        lambda: ours, peers, ROWS / 1e6, "million rows", content=by_id, bare=reading(path)
    )
    work = "`make_csv_dataset`, shuffled batches of 256, 13 numbers and 2 texts a row"
    return result.row("make_csv_dataset", work, reach=3, aim=10)


def write_sequences(path: Path) -> None:
    import tensorflow as tf

    rng = np.random.default_rng(0)

    def sequence(label: int) -> bytes:
        made = tf.train.SequenceExample()
        made.context.feature["label"].int64_list.value.append(label)
        lists = made.feature_lists.feature_list
        for token in rng.integers(50_000, size=rng.integers(10, 51)).tolist():
            lists["tokens"].feature.add().int64_list.value.append(token)
            lists["frames"].feature.add().float_list.value.extend(rng.normal(size=8))
        return bytes(made.SerializeToString())

    with hr.TFRecordWriter(path) as writer:
        for record in list(map(sequence, range(SEQUENCES // 20))) * 20:
            writer.write(record)


def flat(batches: list[Any]) -> NDArray[Any]:
    parts = (part[key] for batch in batches for part in batch for key in sorted(part))
    return np.concatenate([np.ravel(part).view(np.uint32) for part in parts])


def sequences() -> Row:
    import tensorflow as tf

    def parsed(data: Any, io: Any, calls: int) -> Any:
        context = {"label": io.FixedLenFeature([], tf.int64)}
        lists = {
            "tokens": io.FixedLenSequenceFeature([], tf.int64),
            "frames": io.FixedLenSequenceFeature([8], tf.float32),
        }
        batches = data.TFRecordDataset(str(path), buffer_size=1 << 20).batch(BATCH)
        return batches.map(lambda batch: io.parse_sequence_example(batch, context, lists), calls)

    path = generated(f"{SEQUENCES}-sequences.tfrecord", write_sequences)
    ours, by_hand = parsed(tfdata, hr, hr.AUTOTUNE), parsed(tf.data, tf.io, thread_count())
    peers = settings_of(parsed(tf.data, tf.io, hr.AUTOTUNE), by_hand=by_hand.prefetch(2))
    result = race(
        lambda: ours, peers, SEQUENCES / 1e3, "thousand records", content=flat, bare=reading(path)
    )
    work = "TFRecord to `parse_sequence_example`, batches of 256, 10 to 50 steps of 9 numbers"
    return result.row("SequenceExample", work, reach=3, aim=6)


def by_target(batches: list[Any]) -> NDArray[Any]:
    windows, targets = (np.concatenate(part) for part in zip(*batches, strict=True))
    return windows[np.argsort(targets)]


def timeseries() -> Row:
    import keras

    series = np.random.default_rng(0).normal(size=(STEPS + 119, 14)).astype(np.float32)
    ours, theirs = (
        library.timeseries_dataset_from_array(
            series, np.arange(STEPS), 120, batch_size=BATCH, shuffle=True
        )
        for library in (hr, keras.utils)
    )
    peers = {name.replace("tf.data", "Keras"): job for name, job in settings_of(theirs).items()}
    result = race(
        lambda: ours, peers, STEPS / 1e3, "thousand windows", content=by_target, bare=None
    )
    work = "`timeseries_dataset_from_array`, shuffled batches of 256 windows of 120 x 14"
    return result.row("Time series", work, reach=50, aim=200)


def tf_function() -> Row:
    import tensorflow as tf

    rng, towns = np.random.default_rng(0), [f"town {n}" for n in range(1000)]
    rows = rng.normal(size=(ROWS, 16)).astype(np.float32), rng.choice(towns, ROWS).astype(object)
    numbers = tf.lookup.KeyValueTensorInitializer(towns, tf.range(len(towns)))
    table = tf.lookup.StaticHashTable(numbers, -1)

    def prepared(x: Any, town: Any) -> Any:
        return {"x": tf.nn.l2_normalize(x, 1), "town": table.lookup(town)}

    graph = tf.function(prepared)

    def mapped(data: Any, calls: int | None) -> Any:
        return data.Dataset.from_tensor_slices(rows).batch(BATCH).map(graph, calls)

    ours, peers = mapped(tfdata, None), settings_of(mapped(tf.data, None), serial=True)
    # tf.data at its best never slices: it maps batches that were cut beforehand.
    cut = tf.data.Dataset.from_tensors(rows).rebatch(BATCH).map(graph)
    peers |= {f"{name}, with rebatch": job for name, job in settings_of(cut, serial=True).items()}
    result = race(
        lambda: ours,
        peers,
        ROWS / 1e6,
        "million rows",
        content=lambda made: flat([made]),
        bare=None,
    )
    work = "A `tf.function` that looks up a word and scales 16 numbers, over batches of 256"
    return result.row("tf.function", work, reach=0.7, aim=1)


def measure() -> Iterator[Row]:
    yield from (csv(), sequences(), timeseries(), tf_function())
