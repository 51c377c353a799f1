"""`headrace.compat.tfdata`, given the same programs as `tf.data`."""

import inspect
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
from tensorflow_parity.libraries import HEADRACE, assert_same, cases, tf

import headrace as hr
from headrace.compat import tfdata

GROUPS = "autotune experimental_distribute experimental_optimization experimental_service threading"


def same(build, **options):
    def built(lib):
        data = tfdata if lib is HEADRACE else tf.data
        return build(data, data.experimental)

    assert_same(built, **options)


def public(module):
    return [name for name in dir(module) if not name.startswith("_")]


def test_the_top_level_has_every_name():
    assert set(public(tf.data)) == set(tfdata.__all__)


@pytest.mark.parametrize("name", public(tf.data.experimental))
def test_a_name_of_experimental_has_its_parameters_or_says_what_to_use(name):
    if not hasattr(tfdata.experimental, name):
        with pytest.raises(AttributeError, match=rf"has no {name}\. \w+"):
            getattr(tfdata.experimental, name)
        return
    ours, theirs = getattr(tfdata.experimental, name), getattr(tf.data.experimental, name)
    if not callable(theirs):
        assert ours == theirs
    elif hasattr(theirs, "__members__"):
        assert [(m.name, m.value) for m in ours] == [(m.name, m.value) for m in theirs]
    elif name != "Optional":
        ours, theirs = (list(inspect.signature(fn).parameters) for fn in (ours, theirs))
        assert ours[: len(theirs)] == theirs


def hidden(d, count):
    return d.Dataset.range(count).filter(lambda x: x >= 0)


def growing(d):
    return d.Dataset.range(4).map(tf.function(tf.range))


def mean(e):
    return e.Reducer(
        lambda key: (key * 0, np.float32(0)),
        lambda state, x: (state[0] + x, state[1] + 1),
        tf.function(lambda total, count: tf.cast(total, tf.float32) / count),
    )


@cases(
    counter=lambda d, e: e.Counter(2, 3, tf.int32),
    from_list=lambda d, e: e.from_list([(1, {"a": "x"}), (2, {"a": "y"})]),
    map_and_batch=lambda d, e: d.Dataset.range(5).apply(e.map_and_batch(lambda x: -x, 2, 2, True)),
    interleave=lambda d, e: d.Dataset.range(5).apply(e.parallel_interleave(d.Dataset.range, 2, 2)),
    asserted=lambda d, e: hidden(d, 5).apply(e.assert_cardinality(5)).batch(2),
    padded=lambda d, e: d.Dataset.from_tensor_slices({"x": [[1.5], [2]], "s": ["a", "b"]}).apply(
        e.pad_to_cardinality(4)
    ),
    reducer=lambda d, e: d.Dataset.range(9, 0, -1).apply(
        e.group_by_reducer(lambda x: x % 3, mean(e))
    ),
    ragged=lambda d, e: growing(d).apply(e.dense_to_ragged_batch(3)),
    sparse=lambda d, e: growing(d).apply(e.dense_to_sparse_batch(3, [4])),
    methods=lambda d, e: (
        d.Dataset.range(6)
        .apply(e.take_while(lambda x: x < 5))
        .apply(e.scan(np.int64(0), lambda s, x: (s + x, s)))
        .apply(e.unique())
        .apply(e.enumerate_dataset(start=2))
    ),
    chosen=lambda d, e: e.choose_from_datasets(
        [hidden(d, 1), hidden(d, 3)], hidden(d, 2).repeat(3)
    ),
)
def test_a_transformation(build):
    same(build)


@pytest.mark.parametrize("claimed", [0, 4, 6, -1])
def test_a_wrong_cardinality_is_an_error(claimed):
    same(lambda d, e: hidden(d, 5).apply(e.assert_cardinality(claimed)), raises=True)
    with pytest.raises(hr.SpecError, match="and has 5"):
        hr.Dataset.range(5).apply(tfdata.experimental.assert_cardinality(claimed))


def test_shuffle_and_repeat_and_at():
    rows = list(hr.Dataset.range(9).apply(tfdata.experimental.shuffle_and_repeat(9, 2, seed=0)))
    assert sorted(rows[:9]) == sorted(rows[9:]) == list(range(9))
    assert rows[:9] != rows[9:]
    ours, theirs = (d.experimental.at(d.Dataset.range(9).batch(2), 3) for d in (tfdata, tf.data))
    assert ours.tolist() == theirs.numpy().tolist()


def test_prefetch_to_device():
    rows = hr.Dataset.range(3).apply(tfdata.experimental.prefetch_to_device("/cpu:0"))
    assert list(rows) == [row.numpy() for row in rows.to_tensorflow()] == [0, 1, 2]
    assert type(rows.to_tensorflow()).__name__ == "_PrefetchDataset"


@pytest.fixture
def shards(tmp_path):
    for n in range(3):
        records = [
            hr.encode_example({"n": 10 * n + i, "w": [b"w"] * (i % 3) or np.array([], "S")})
            for i in range(5)
        ]
        writer = tfdata.experimental.TFRecordWriter(tmp_path / f"{n}.tfrecord", "GZIP")
        writer.write(hr.Dataset.from_tensor_slices(np.array(records, object)))
    return str(tmp_path / "*.tfrecord")


@pytest.mark.parametrize(
    "options",
    [{}, {"num_epochs": 2, "label_key": "n"}, {"num_epochs": 1, "reader_num_threads": 2}],
)
@pytest.mark.parametrize(
    "words",
    [tf.io.VarLenFeature(tf.string), tf.io.FixedLenSequenceFeature([], tf.string, True)],
)
def test_batches_of_examples(shards, options, words):
    features = {"n": tf.io.FixedLenFeature([], tf.int64), "w": words}
    options = options | {"reader_args": ["GZIP"], "shuffle": False}
    same(
        lambda d, e: e.make_batched_features_dataset(shards, 4, features, **options),
        cardinality=False,
    )
    same(
        lambda d, e: (
            d.TFRecordDataset(d.Dataset.list_files(shards, False), "GZIP")
            .batch(4)
            .apply(e.parse_example_dataset(features))
        )
    )


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(path := str(tmp_path / "a b?.db"))) as made, made:
        made.execute("create table t (name text, age integer, height real)")
        made.executemany("insert into t values (?, ?, ?)", [("é", 2**40, 1.5), (None, None, None)])
    return path


def test_sqlite(database):
    types = tf.string, tf.int64, tf.float64, tf.string
    same(lambda d, e: e.SqlDataset("sqlite", database, "select *, age from t", types))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("delete from t", "readonly"),
        ("select * from t", "3 columns"),
        ("select name from t", "int"),
        ("select height from t", "int"),
        ("select age from t", "int"),
    ],
)
def test_a_query_that_writes_or_does_not_fit_is_refused(database, query, message):
    with pytest.raises(hr.HeadraceError, match=message):
        list(tfdata.experimental.SqlDataset("sqlite", database, query, (tf.int32,)))


def test_options_have_tensorflows_names_and_defaults():
    for group in None, *GROUPS.split():
        ours, theirs = (
            getattr(o, group) if group else o for o in (tfdata.Options(), tf.data.Options())
        )
        for name in set(public(theirs)) - {"merge", "experimental_threading", *GROUPS.split()}:
            assert getattr(ours, name) == getattr(theirs, name)
        with pytest.raises(AttributeError, match="no option 'determinstic'"):
            ours.determinstic = True


@pytest.mark.parametrize("library", [tfdata, tf.data])
def test_options_are_merged_and_passed_on(library):
    one, other = library.Options(), library.Options()
    one.experimental_deterministic, one.autotune.enabled, other.autotune.enabled = (
        False,
        True,
        False,
    )
    other.autotune.autotune_algorithm = library.experimental.AutotuneAlgorithm.HILL_CLIMB
    rows = hr.Dataset.range(3)
    both = hr.Dataset.zip(rows.with_options(one).batch(1), rows).with_options(other)
    found = both.map(lambda x, y: y).options()
    assert (found.deterministic, found.autotune.enabled) == (False, False)
    assert found.autotune.autotune_algorithm.name == "HILL_CLIMB"
    assert found == tfdata.Options().merge(one).merge(other) != rows.options() == tfdata.Options()


def with_options(dataset, **given):
    options = tfdata.Options()
    for name, value in given.items():
        groups = (options, options.threading, options.experimental_distribute)
        setattr(next(group for group in groups if hasattr(group, name)), name, value)
    return dataset.with_options(options)


@pytest.mark.parametrize("before", [True, False])
def test_deterministic_holds_for_stages_on_either_side(before):
    released = threading.Event()

    def slow_first(x):
        assert x or released.wait(20)
        return x

    rows = with_options(hr.Dataset.range(40), deterministic=False if before else None)
    rows = with_options(rows.map(slow_first, 2), deterministic=None if before else False)
    with rows.iterator() as elements:
        first = next(elements)
        released.set()
        assert first != 0
        assert sorted([first, *elements]) == list(range(40))
    with with_options(rows, deterministic=True).iterator() as elements:
        assert next(elements) == 0
        assert elements.state_dict()


def test_the_size_of_the_pool_limits_the_threads():
    running, most = [], []

    def overlapping(x):
        running.append(x)
        threading.Event().wait(0.005)
        most.append(len(running))
        return running.pop()

    for size, expected in (2, {2}), (0, {3, 4}):
        most.clear()
        list(with_options(hr.Dataset.range(40), private_threadpool_size=size).map(overlapping, 4))
        assert max(most) in expected


def test_sharding_is_passed_on_or_refused():
    policies, rows = tfdata.experimental.AutoShardPolicy, hr.Dataset.range(3)
    for policy in policies.OFF, policies.DATA:
        bridged = with_options(rows, auto_shard_policy=policy).batch(2).to_tensorflow()
        assert bridged.options().experimental_distribute.auto_shard_policy == policy
    for policy in policies.FILE, policies.HINT:
        with pytest.raises(hr.ArgumentError, match=f"auto_shard_policy cannot be {policy.name}"):
            with_options(rows, auto_shard_policy=policy)


def test_a_fingerprint_follows_the_plan_and_its_files(tmp_path):
    (path := tmp_path / "a.txt").write_text("a\n")
    before = hr.TextLineDataset(path).fingerprint()
    assert before.dtype == tf.data.Dataset.range(1).fingerprint().numpy().dtype
    assert (
        before
        == hr.TextLineDataset(path).fingerprint()
        != hr.TextLineDataset(path).take(1).fingerprint()
    )
    path.write_text("ab\n")
    assert before != hr.TextLineDataset(path).fingerprint()


def test_options_keep_a_filled_cache():
    calls = []
    cached = hr.Dataset.range(5).map(lambda x: calls.append(x) or x, 2).cache()
    assert list(cached) == list(
        with_options(cached, deterministic=False, private_threadpool_size=1)
    )
    assert len(calls) == 5


def test_no_order_is_freed_before_rows_are_taken_by_position():
    rows = hr.Dataset.range(9).map(abs, 2)
    for taken in rows.shard(2, 0), hr.Dataset.zip(rows, rows):
        assert iter(with_options(taken, deterministic=False)).state_dict()
    with pytest.raises(hr.ArgumentError, match="would overlap"):
        with_options(rows, deterministic=False).shard(2, 0)
