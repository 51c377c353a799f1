"""Each transformation beside TensorFlow's, called with the same arguments."""

from collections import namedtuple

import numpy as np
import pytest
from tensorflow_parity.libraries import HEADRACE, assert_same, cases, in_tensorflow, plain, tf

Point = namedtuple("Point", "x y")


def numbers(lib, count=23):
    return lib.Dataset.range(count)


def records(lib):
    ids = np.arange(23)
    rows = {"id": ids, "x": np.float32(ids[:, None] * [1, 2]), "s": [f"{i}\0" for i in ids]}
    return lib.Dataset.from_tensor_slices((rows, Point(ids % 3 == 0, None)))


def ragged(lib):
    return numbers(lib).map(lambda x: lib.arange(x * 5 % 7))


def grids(lib):
    return numbers(lib).map(lambda x: lib.fill([x % 3, x % 4], x))


def words(lib):
    return numbers(lib).map(lambda x: lib.fill([x % 3], lib.text(x)))


def sparse(lib):
    return numbers(lib, 7).map(lambda x: lib.SparseTensor([[x]], [x * 2], [x + 1]))


def failing(lib, **how):
    return numbers(lib).map(lambda x: lib.require(x % 5 != 3, x), **how)


def runs(lib):
    return lambda x: lib.Dataset.range(x * 10, x * 10 + x * 3 % 5)


@cases(
    apply=lambda lib: numbers(lib).apply(lambda ds: ds.skip(3)),
    map=lambda lib: numbers(lib).map(map_func=lambda x: x * x, name="square"),
    map_parallel=lambda lib: numbers(lib).map(lambda x: x + 1, 3, True),
    map_autotune=lambda lib: numbers(lib).map(lambda x: -x, num_parallel_calls=-1),
    map_constants=lambda lib: numbers(lib).map(lambda x: (1, 2**40, 1.5, True, 1j, b"a", [1, 2.5])),
    map_python_float=lambda lib: numbers(lib).map(lambda x: 0.1).batch(4),
    map_lists=lambda lib: numbers(lib).map(lambda x: {"a": [x, x], "b": [[x], [1]]}),
    map_weak_numbers=lambda lib: numbers(lib).map(lambda x: ([lib.cast(x, np.int32), 1],)),
    map_unpacks=lambda lib: records(lib).map(lambda row, point: (point.x, row["s"])),
    map_unpacks_once=lambda lib: numbers(lib).enumerate().enumerate().map(lambda i, p: p),
    map_tuple_of_one=lambda lib: numbers(lib).map(lambda x: (x,)).map(lambda x: x + 1),
    map_none=lambda lib: numbers(lib).map(lambda x: (x, None)).batch(4),
    map_batches=lambda lib: numbers(lib, 64).batch(4).map(lambda x: (x, x[1:], [1, 2, 3, 4])),
    map_fixed_batches=lambda lib: numbers(lib).batch(4, True).map(lambda x: x[1:]),
    map_one_batch=lambda lib: numbers(lib, 2).batch(2).map(lambda x: x * 2),
    map_ragged=ragged,
    map_sparse=lambda lib: numbers(lib).map(lambda x: lib.SparseTensor([[1]], [x], [3])),
    map_optional=lambda lib: numbers(lib, 3).map(lambda x: lib.Optional.from_value((x, [1.0]))),
    map_empty_optional=lambda lib: numbers(lib, 2).map(
        lambda x: lib.Optional.empty(lib.TensorSpec([None], np.int8))
    ),
    map_get_value=lambda lib: (
        records(lib).map(lambda row, _: lib.Optional.from_value(row)).map(lambda o: o.get_value())
    ),
    map_dataset=lambda lib: numbers(lib, 3).map(lambda x: (x, lib.Dataset.range(x).batch(2))),
    filter=lambda lib: records(lib).filter(predicate=lambda row, point: point.x),
    filter_all=lambda lib: numbers(lib).filter(lambda x: x < 0),
    take=lambda lib: records(lib).take(count=9),
    take_while=lambda lib: numbers(lib).take_while(lambda x: x % 13 < 11),
    take_while_endless=lambda lib: lib.Dataset.counter().enumerate().take_while(lambda i, x: x < 9),
    skip=lambda lib: ragged(lib).skip(count=9),
    repeat=lambda lib: records(lib).repeat(count=2),
    shard=lambda lib: records(lib).shard(num_shards=4, index=3),
    enumerate=lambda lib: records(lib).enumerate(start=-3),
    cache=lambda lib: ragged(lib).cache().repeat(2),
    prefetch=lambda lib: records(lib).prefetch(buffer_size=2),
    prefetch_none=lambda lib: numbers(lib).prefetch(0).prefetch(-1),
    shuffle_of_one=lambda lib: records(lib).shuffle(1),
    unique=lambda lib: numbers(lib).map(lambda x: x * x % 11).unique().repeat(2),
    unique_text=lambda lib: numbers(lib).map(lambda x: lib.text(x % 4)).unique(),
    concatenate=lambda lib: records(lib).concatenate(dataset=records(lib).take(2)),
    concatenate_sizes=lambda lib: numbers(lib).batch(2, True).concatenate(ragged(lib)),
    concatenate_ranks=lambda lib: numbers(lib).concatenate(numbers(lib).batch(2)),
    concatenate_keys=lambda lib: (
        lib.Dataset.from_tensors({"a": 1, "b": "x"})
        .concatenate(lib.Dataset.from_tensors({"b": "y", "a": 2}))
        .batch(2)
    ),
    scan=lambda lib: numbers(lib).scan(np.int64(0), lambda s, x: (s + x, s)).repeat(2),
    scan_nests=lambda lib: records(lib).scan(
        initial_state={"n": 0, "sum": [0.0, 0.0]},
        scan_func=lambda s, e: ({"sum": s["sum"] + e[0]["x"], "n": s["n"] + 1}, (s, e[1])),
    ),
    scan_batches=lambda lib: numbers(lib, 64).batch(4).scan(0, lambda s, x: (s + 1, (s, x))),
    scan_grows=lambda lib: ragged(lib).scan(np.arange(2), lambda s, x: (x, s)),
    ignore_errors=lambda lib: failing(lib).ignore_errors(),
    ignore_errors_parallel=lambda lib: failing(lib, num_parallel_calls=2).ignore_errors(False),
    ignore_errors_prefetch=lambda lib: failing(lib).prefetch(2).ignore_errors(name="quiet"),
    ignore_errors_zip=lambda lib: lib.Dataset.zip(failing(lib), numbers(lib)).ignore_errors(),
    ignore_errors_enumerate=lambda lib: failing(lib).enumerate().ignore_errors(),
    ignore_errors_shapes=lambda lib: (
        numbers(lib).map(lambda x: lib.arange(x // 3)).batch(2).ignore_errors()
    ),
    ignore_errors_flat_map=lambda lib: failing(lib).flat_map(runs(lib)).ignore_errors(),
    failure_beyond_take=lambda lib: failing(lib, num_parallel_calls=4).prefetch(4).take(3),
)
def test_an_elementwise_operator_gives_the_same(build):
    assert_same(build)


@cases(
    batch=lambda lib: records(lib).batch(5),
    batch_drops=lambda lib: records(lib).batch(batch_size=5, drop_remainder=True),
    batch_divides=lambda lib: numbers(lib, 20).batch(5, False, 2, True),
    batch_twice=lambda lib: records(lib).batch(2, True).batch(3),
    batch_too_large=lambda lib: numbers(lib).batch(99, True),
    batch_shapes_change=lambda lib: numbers(lib).map(lambda x: lib.arange(x // 4)).batch(4),
    batch_sparse=lambda lib: sparse(lib).batch(3),
    unbatch=lambda lib: records(lib).batch(5).unbatch(),
    unbatch_fixed=lambda lib: records(lib).batch(5, True).unbatch(),
    unbatch_empty_batches=lambda lib: ragged(lib).unbatch(),
    unbatch_sparse=lambda lib: sparse(lib).batch(3).unbatch(),
    unbatch_datasets=lambda lib: numbers(lib, 7).window(2).batch(3).unbatch(),
    rebatch=lambda lib: records(lib).batch(4).rebatch(3),
    rebatch_drops=lambda lib: numbers(lib).batch(4).rebatch(batch_size=3, drop_remainder=True),
    rebatch_divides=lambda lib: numbers(lib).batch(4, True).rebatch(2),
    rebatch_joins=lambda lib: numbers(lib).batch(4, True).rebatch(8),
    rebatch_cycle=lambda lib: numbers(lib).batch(4).rebatch([1, 5, 2]),
    rebatch_cycle_drops=lambda lib: numbers(lib).batch(4).rebatch([3, 4], True),
    rebatch_list_of_one=lambda lib: numbers(lib).batch(4, True).rebatch([2]),
    rebatch_ragged=lambda lib: ragged(lib).rebatch(4),
    padded=lambda lib: ragged(lib).padded_batch(4),
    padded_fixed=lambda lib: ragged(lib).padded_batch(4, [9], np.int64(-1), True),
    padded_one_size=lambda lib: ragged(lib).padded_batch(4, padded_shapes=9),
    padded_minus_one=lambda lib: grids(lib).padded_batch(3, padded_shapes=(-1, 5)),
    padded_tensor_shape=lambda lib: grids(lib).padded_batch(3, tf.TensorShape([4, None])),
    padded_grids=lambda lib: grids(lib).padded_batch(batch_size=5),
    padded_all_empty=lambda lib: ragged(lib).padded_batch(1),
    padded_text=lambda lib: words(lib).padded_batch(4),
    padded_text_value=lambda lib: words(lib).padded_batch(4, padding_values="<pad>"),
    padded_flags=lambda lib: ragged(lib).map(lambda x: x >= 0).padded_batch(4),
    padded_regular=lambda lib: lib.Dataset.from_tensor_slices({"x": [[1.0]] * 5}).padded_batch(4),
    padded_regular_wider=lambda lib: numbers(lib).batch(2, True).padded_batch(4, [3]),
    padded_one_value=lambda lib: lib.Dataset.zip(ragged(lib), {"g": grids(lib)}).padded_batch(
        4, padding_values=np.int64(7)
    ),
    padded_nest=lambda lib: lib.Dataset.zip(
        {"w": words(lib), "p": Point(ragged(lib), numbers(lib))}
    ).padded_batch(
        4, {"p": Point([None], []), "w": [3]}, {"p": Point(np.int64(9), None), "w": b"-"}
    ),
    padded_tuples=lambda lib: ragged(lib).enumerate().padded_batch(4, ((), (None,))),
    sparse_batch=lambda lib: ragged(lib).sparse_batch(4, [8]),
    sparse_batch_open=lambda lib: grids(lib).sparse_batch(batch_size=4, row_shape=[None, 5]),
    sparse_batch_text=lambda lib: words(lib).sparse_batch(5, [2]),
    window=lambda lib: numbers(lib, 7).window(3),
    window_nest=lambda lib: records(lib).take(3).map(lambda row, _: row).window(size=2, shift=1),
    window_ragged=lambda lib: ragged(lib).window(4).flat_map(lambda w: w.padded_batch(4)),
    window_sparse=lambda lib: sparse(lib).window(3).flat_map(lambda w: w.batch(3)),
    window_zip=lambda lib: (
        numbers(lib).enumerate(5).window(3, 2).flat_map(lambda *ws: lib.Dataset.zip(ws).batch(3))
    ),
    window_reduce=lambda lib: (
        numbers(lib).window(4).map(lambda w: w.reduce(np.int64(0), lambda s, x: s + x))
    ),
    flat_map=lambda lib: numbers(lib).flat_map(map_func=runs(lib)),
    flat_map_slices=lambda lib: grids(lib).flat_map(lib.Dataset.from_tensor_slices),
    flat_map_tensors=lambda lib: numbers(lib, 64).batch(4).flat_map(lib.Dataset.from_tensors),
    flat_map_map=lambda lib: numbers(lib, 5).flat_map(
        lambda x: lib.Dataset.range(x).map(lambda y: (x, y))
    ),
    flat_map_nested=lambda lib: numbers(lib, 5).flat_map(
        lambda x: lib.Dataset.range(x).flat_map(lib.Dataset.range)
    ),
    flat_map_datasets=lambda lib: numbers(lib, 5).map(lib.Dataset.range).flat_map(lambda ds: ds),
    interleave=lambda lib: numbers(lib).interleave(runs(lib), 3),
    interleave_blocks=lambda lib: numbers(lib).interleave(runs(lib), 2, 3),
    interleave_wide=lambda lib: numbers(lib).interleave(runs(lib), cycle_length=40, block_length=2),
    interleave_parallel=lambda lib: numbers(lib).interleave(runs(lib), 4, 2, 3, True),
    interleave_endless=lambda lib: (
        numbers(lib).interleave(lambda x: lib.Dataset.from_tensors(x).repeat(), 3, 2).take(20)
    ),
    group=lambda lib: numbers(lib).group_by_window(lambda x: 1 - x % 3, lambda k, w: w.batch(9), 3),
    group_keys=lambda lib: records(lib).group_by_window(
        key_func=lambda row, point: row["id"] * 7 % 4,
        reduce_func=lambda key, window: window.map(lambda row, point: (key, row)),
        window_size_func=lambda key: key + 2,
    ),
    group_pads=lambda lib: ragged(lib).group_by_window(
        lambda x: lib.sum(x) % 2, lambda key, window: window.padded_batch(3, drop_remainder=True), 3
    ),
    buckets=lambda lib: ragged(lib).bucket_by_sequence_length(lib.length, [2, 5], [4, 3, 2]),
    buckets_drop=lambda lib: ragged(lib).bucket_by_sequence_length(
        lib.length, [2, 5], [3, 3, 3], [8], np.int64(-1), drop_remainder=True
    ),
    buckets_boundary=lambda lib: ragged(lib).bucket_by_sequence_length(
        element_length_func=lib.length,
        bucket_boundaries=[2, 5, 9],
        bucket_batch_sizes=[2, 2, 2, 2],
        pad_to_bucket_boundary=True,
    ),
    buckets_boundary_nest=lambda lib: (
        ragged(lib)
        .map(lambda x: (x, [1.0, 0.0, 0.0], x[1:], lib.sum(x)))
        .bucket_by_sequence_length(
            lambda x, *_: lib.length(x), [2, 5, 9], [2] * 4, pad_to_bucket_boundary=True
        )
    ),
    buckets_unpadded=lambda lib: ragged(lib).bucket_by_sequence_length(
        lib.length, [1, 2, 3, 4, 5, 6], [2] * 7, no_padding=True
    ),
)
def test_a_regrouping_operator_gives_the_same(build):
    assert_same(build)


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 1, 1), (3, 5, 1), (3, None, 2), (4, 2, 3), (20, 7, 1)]
)
def test_windows_are_the_same(shape, drop):
    assert_same(lambda lib: numbers(lib).window(*shape, drop).flat_map(lambda w: w.batch(99)))
    windows = in_tensorflow(lambda lib: numbers(lib).window(*shape, drop))
    assert numbers(HEADRACE).window(*shape, drop).cardinality() == windows.cardinality()


@cases(
    map=failing,
    map_parallel=lambda lib: failing(lib, num_parallel_calls=4).prefetch(2),
    filter=lambda lib: numbers(lib).filter(lambda x: lib.require(x < 9, x) % 2 == 0),
    scan=lambda lib: numbers(lib).scan(0, lambda s, x: (s, lib.require(x < 9, x))),
    flat_map=lambda lib: numbers(lib).flat_map(lambda x: runs(lib)(lib.require(x < 9, x))),
    batch_shapes=lambda lib: numbers(lib).map(lambda x: lib.arange(x // 5)).batch(2),
    padded_too_long=lambda lib: ragged(lib).padded_batch(2, [5]),
    sparse_too_long=lambda lib: ragged(lib).sparse_batch(2, [5]),
    unbatch_unequal=lambda lib: ragged(lib).map(lambda x: (x, x[:3])).unbatch(),
    bucket_beyond=lambda lib: ragged(lib).bucket_by_sequence_length(
        lib.length, [2, 6], [1, 1, 1], pad_to_bucket_boundary=True
    ),
    empty_group=lambda lib: numbers(lib).group_by_window(
        lambda x: x, lambda key, window: window, window_size_func=lambda key: 1 - key
    ),
)
def test_an_operator_fails_after_the_same_elements(build):
    assert_same(build, raises=True)


@cases(
    sum=lambda lib: numbers(lib).reduce(np.int64(0), lambda s, x: s + x),
    count=lambda lib: records(lib).reduce(initial_state=0, reduce_func=lambda s, e: s + 1),
    constant=lambda lib: numbers(lib).reduce(0.0, lambda s, x: 1.5),
    empty=lambda lib: numbers(lib, 0).reduce((1, {"a": [2.0]}, "b"), lambda s, x: s),
    nest=lambda lib: records(lib).reduce(
        Point(0, [0.0, 0.0]), lambda s, e: Point(s.x + 1, s.y + e[0]["x"])
    ),
    single=lambda lib: records(lib).batch(99).get_single_element(),
    optional=lambda lib: iter(records(lib)).get_next_as_optional(),
    no_optional=lambda lib: iter(numbers(lib, 0).map(lambda x: x)).get_next_as_optional(),
    numpy=lambda lib: lib.Dataset.from_tensors(("a", [1])).as_numpy_iterator().next(),
)
def test_a_result_is_the_same(build):
    assert plain(build(HEADRACE)) == plain(in_tensorflow(build))


INPUTS = {
    "empty": lambda lib: numbers(lib, 0),
    "finite": lambda lib: numbers(lib, 7),
    "endless": lambda lib: numbers(lib, 7).repeat(),
    "unknown": lambda lib: numbers(lib, 7).unique(),
}
COUNTED = {
    "take": lambda ds: [ds.take(count) for count in (-1, 0, 3, 99)],
    "skip": lambda ds: [ds.skip(count) for count in (-1, 0, 3, 99)],
    "repeat": lambda ds: [ds.repeat(count) for count in (None, -1, 0, 3)],
    "batch": lambda ds: [ds.batch(3), ds.batch(3, True), ds.padded_batch(3)],
    "sparse_batch": lambda ds: [ds.batch(1).sparse_batch(3, [1])],
    "unbatch": lambda ds: [ds.batch(3, True).unbatch()],
    "rebatch": lambda ds: [ds.batch(3, True).rebatch(1)],
    "window": lambda ds: [ds.window(3, 2), ds.window(3, 2, 2, True)],
    "shard": lambda ds: [ds.shard(3, 0), ds.shard(3, 2)],
    "kept": lambda ds: [ds.enumerate(), ds.shuffle(3), ds.cache(), ds.prefetch(1)],
    "scan": lambda ds: [ds.scan(0, lambda s, x: (s, x)), ds.map(lambda x: x)],
    "sieves": lambda ds: [ds.unique(), ds.ignore_errors(), ds.filter(lambda x: True)],
    "take_while": lambda ds: [ds.take_while(lambda x: True)],
    "flat_map": lambda ds: [ds.flat_map(ds.from_tensors), ds.interleave(ds.from_tensors)],
}


def cardinalities(build):
    return [
        [int(ds.cardinality()) for ds in made] for made in (build(HEADRACE), in_tensorflow(build))
    ]


@pytest.mark.parametrize("operator", COUNTED)
@pytest.mark.parametrize("source", INPUTS)
def test_cardinality_is_the_same(source, operator):
    ours, theirs = cardinalities(lambda lib: COUNTED[operator](INPUTS[source](lib)))
    if (source, operator) == ("endless", "rebatch"):  # tf.data forgets that it has no end.
        theirs = [-1]
    assert ours == theirs


@pytest.mark.parametrize("second", INPUTS)
@pytest.mark.parametrize("first", INPUTS)
def test_cardinality_of_two_inputs_is_the_same(first, second):
    def build(lib):
        one, other = INPUTS[first](lib), INPUTS[second](lib)
        return [lib.Dataset.zip(one, other), one.concatenate(other)]

    ours, theirs = cardinalities(build)
    assert ours == theirs


def sentences(lib):
    inner = lib.RaggedTensor(np.arange(14).reshape(7, 2), np.array([0, 2, 2, 3, 7]))
    return lib.RaggedTensor(inner, np.array([0, 1, 1, 4]))


def tokens(lib):
    return lib.RaggedTensor([b"a", b"b", b"c", b"d"], np.array([0, 2, 2, 3, 4]))


@cases(
    vectors=lambda lib: ragged(lib).ragged_batch(4),
    dropped=lambda lib: ragged(lib).ragged_batch(batch_size=4, drop_remainder=True),
    strings=lambda lib: words(lib).ragged_batch(5),
    grids=lambda lib: grids(lib).ragged_batch(5),
    inner_axis=lambda lib: numbers(lib).map(lambda x: lib.fill([x % 3, 2], x)).ragged_batch(5),
    outer_axis=lambda lib: numbers(lib).map(lambda x: lib.fill([2, x % 3], x)).ragged_batch(5),
    fixed=lambda lib: records(lib).ragged_batch(4),
    mixed=lambda lib: lib.Dataset.zip(ragged(lib), records(lib), grids(lib)).ragged_batch(4),
    sparse=lambda lib: sparse(lib).ragged_batch(3),
    twice=lambda lib: ragged(lib).ragged_batch(4).ragged_batch(2),
    batched=lambda lib: ragged(lib).take(20).ragged_batch(4).batch(2),
    unbatched=lambda lib: ragged(lib).ragged_batch(4).unbatch(),
    batched_again=lambda lib: ragged(lib).ragged_batch(4).unbatch().batch(3),
    whole=lambda lib: lib.Dataset.from_tensors(sentences(lib)),
    slices=lambda lib: lib.Dataset.from_tensor_slices(sentences(lib)),
    slices_batched=lambda lib: lib.Dataset.from_tensor_slices(sentences(lib)).batch(2),
    rows_batched=lambda lib: (
        lib.Dataset.from_tensor_slices(tokens(lib)).filter(lambda x: lib.length(x) > 0).batch(2)
    ),
    generated=lambda lib: lib.Dataset.from_generator(
        lambda: [tokens(lib)], output_signature=lib.RaggedTensorSpec([None, None], lib.string)
    ),
)
def test_ragged_tensors(build):
    assert_same(build)


def test_the_methods_of_a_ragged_tensor():
    for make, fill in ((sentences, -1), (tokens, b"?")):
        ours, theirs = make(HEADRACE), in_tensorflow(make)
        assert (ours.to_list(), ours.shape) == (theirs.to_list(), tuple(theirs.shape))
        assert plain(ours.row_lengths()) == plain(theirs.row_lengths())
        assert plain(ours.to_tensor()) == plain(theirs.to_tensor())
        assert plain(ours.to_tensor(fill)) == plain(theirs.to_tensor(fill))
        assert plain((ours[-1], ours[1:3])) == plain((theirs[-1], theirs[1:3]))
