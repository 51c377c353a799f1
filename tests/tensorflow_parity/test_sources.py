"""Each source, and how Python values become elements, beside TensorFlow."""

import inspect
from collections import namedtuple

import numpy as np
import pytest
from tensorflow_parity.libraries import HEADRACE, assert_same, cases, in_tensorflow, plain, tf

import headrace as hr

Point = namedtuple("Point", "x y")

MISSING = {"ragged_batch"}
METHODS = [
    name
    for name, _ in inspect.getmembers(tf.data.Dataset, inspect.isfunction)
    if not name.startswith("_") and name not in MISSING
]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_starts_with_tensorflows_parameters(name):
    def parameters(dataset):
        return [
            (p.name, p.kind, getattr(p.default, "as_numpy_dtype", p.default))
            for p in inspect.signature(getattr(dataset, name)).parameters.values()
            if p.kind is not p.VAR_KEYWORD
        ]

    theirs, ours = parameters(tf.data.Dataset), parameters(hr.Dataset)
    if name == "bucket_by_sequence_length":  # `max_tokens` may stand in for the batch sizes.
        theirs[3] = (*theirs[3][:2], None)
    assert ours[: len(theirs)] == theirs
    assert all(default is not inspect.Parameter.empty for *_, default in ours[len(theirs) :])


def test_the_constants_are_tensorflows():
    for name in ("AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY"):
        assert getattr(hr, name) == getattr(tf.data, name)


VALUES = [
    1,
    -(2**31),
    2**31,
    1.5,
    True,
    1 + 2j,
    "é",
    b"a\0",
    [],
    [[], []],
    [1, 2**40],
    [1, 2.5],
    [2.5, 1],
    [True, False],
    [(1, 2), (3, 4)],
    ["a", b"b\0"],
    [["a"], ["b"]],
    [np.float32(1), 2.5],
    [np.float64(1), 2.5],
    [np.int32(1), 2],
    [np.arange(2, dtype=np.uint8)] * 2,
    [np.arange(2, dtype=np.int32), [3, 4]],
    [np.array(["a"]), np.array(["b"])],
    np.float16(1),
    np.array(3, np.uint64),
    np.zeros((0, 3)),
    np.arange(6).reshape(2, 3).T,
    np.array(["é", "bc"]),
    np.array([b"a", b"bc"]),
    np.array("a"),
    np.array([1.5], tf.bfloat16.as_numpy_dtype),
    (1,),
    (1, ("a", [2.0])),
    (1, None),
    {"b": 1, "a": {"c": [1.0]}},
    Point(1, [2, 3]),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_value_converts_the_same(value):
    assert_same(lambda lib: lib.Dataset.from_tensors(value))


def sparse(lib):
    return lib.SparseTensor([[0, 0], [0, 2], [2, 1], [2, 3]], [1, 0, 3, 4], [4, 5])


def generated(lib, items, **how):
    return lib.Dataset.from_generator(lambda: iter(items), **how)


def abc(lib):
    return [lib.Dataset.range(3), lib.Dataset.range(10, 11), lib.Dataset.range(20, 25)]


def choices(lib, picks):
    return lib.Dataset.from_tensor_slices(np.array(picks, np.int64))


@cases(
    range=lambda lib: lib.Dataset.range(50),
    range_empty=lambda lib: lib.Dataset.range(5, 2),
    range_negative=lambda lib: lib.Dataset.range(-3),
    range_down=lambda lib: lib.Dataset.range(40, -7, -3, name="down"),
    range_float=lambda lib: lib.Dataset.range(1, 50, 4, output_type=np.float32),
    range_int32=lambda lib: lib.Dataset.range(np.int64(9), output_type=tf.int32),
    range_large=lambda lib: lib.Dataset.range(2**62, 2**62 + 30, 7),
    counter=lambda lib: lib.Dataset.counter(),
    counter_down=lambda lib: lib.Dataset.counter(5, -2, np.int32),
    counter_still=lambda lib: lib.Dataset.counter(start=5, step=0),
    slices=lambda lib: lib.Dataset.from_tensor_slices(np.arange(90.0).reshape(15, 2, 3)),
    slices_empty=lambda lib: lib.Dataset.from_tensor_slices([]),
    slices_no_rows=lambda lib: lib.Dataset.from_tensor_slices(np.zeros((0, 2), np.int8)),
    slices_no_columns=lambda lib: lib.Dataset.from_tensor_slices(np.zeros((3, 0))),
    slices_nest=lambda lib: lib.Dataset.from_tensor_slices(
        tensors={"p": Point([1, 2], [[1.5], [2]]), "s": (["a", "b\0"], None)}
    ),
    slices_range=lambda lib: lib.Dataset.from_tensor_slices(range(5)),
    slices_tensor=lambda lib: lib.Dataset.from_tensor_slices(tf.constant([["a"], ["b"]])),
    slices_sparse=lambda lib: lib.Dataset.from_tensor_slices(sparse(lib)),
    slices_sparse_beside=lambda lib: lib.Dataset.from_tensor_slices((sparse(lib), [1, 2, 3, 4])),
    slices_datasets=lambda lib: lib.Dataset.from_tensor_slices(abc(lib)),
    tensors_sparse=lambda lib: lib.Dataset.from_tensors(sparse(lib)),
    tensors_dataset=lambda lib: lib.Dataset.from_tensors((1, lib.Dataset.range(3))),
    tensors_optional=lambda lib: lib.Dataset.from_tensors(lib.Optional.from_value((1, "a"))),
    generator_casts=lambda lib: generated(
        lib,
        [(1, [1, 2], "a"), (2.9, (3,), b"b"), (True, [], "é")],
        output_signature=(
            lib.TensorSpec((), np.int16),
            lib.TensorSpec([None], np.float64),
            lib.TensorSpec((), lib.string),
        ),
    ),
    generator_nest=lambda lib: generated(
        lib,
        [{"b": ["x", "y"], "a": Point(1, 2)}],
        output_signature={
            "a": Point(lib.TensorSpec(()), lib.TensorSpec(None, np.int64)),
            "b": lib.TensorSpec(2, lib.string),
        },
    ),
    generator_types=lambda lib: generated(lib, [1, [2, 3]], output_types=tf.int64),
    generator_shapes=lambda lib: lib.Dataset.from_generator(
        lambda: [(1, [2]), (3, [4, 5])], (tf.int64, np.float32), ((), [None])
    ),
    generator_tensor_shapes=lambda lib: lib.Dataset.from_generator(
        lambda: [{"a": 1, "b": ["x"]}],
        output_types={"a": tf.int64, "b": tf.string},
        output_shapes={"b": tf.TensorShape([None]), "a": tf.TensorShape(None)},
    ),
    generator_args=lambda lib: lib.Dataset.from_generator(
        lambda *args: (repr(arg) for arg in args), lib.string, args=(1, 1.5, "a", [1, 2], ["b"])
    ),
    generator_sparse=lambda lib: generated(
        lib, [sparse(lib)], output_signature=lib.SparseTensorSpec([None, 5], np.int32)
    ),
    generator_empty=lambda lib: generated(lib, [], output_signature=lib.TensorSpec([2])),
    generator_twice=lambda lib: generated(lib, range(40), output_types=np.int32).repeat(2),
    zip=lambda lib: lib.Dataset.zip(*abc(lib)),
    zip_one=lambda lib: lib.Dataset.zip(lib.Dataset.range(3)),
    zip_tuple_of_one=lambda lib: lib.Dataset.zip((lib.Dataset.range(3),)),
    zip_nest=lambda lib: lib.Dataset.zip(
        datasets={"z": Point(*abc(lib)[::2]), "a": lib.Dataset.counter()}, name="both"
    ),
    zip_nests=lambda lib: lib.Dataset.zip(tuple(abc(lib)[::2]), lib.Dataset.range(9).batch(2)),
    zip_endless=lambda lib: lib.Dataset.zip(lib.Dataset.counter(), lib.Dataset.counter(3)),
    zip_unknown=lambda lib: lib.Dataset.zip(lib.Dataset.range(0), lib.Dataset.range(9).unique()),
    choose=lambda lib: lib.Dataset.choose_from_datasets(abc(lib), lib.Dataset.range(3).repeat(9)),
    choose_on=lambda lib: lib.Dataset.choose_from_datasets(
        abc(lib), lib.Dataset.range(3).repeat(), False
    ),
    choose_few=lambda lib: lib.Dataset.choose_from_datasets(
        datasets=abc(lib), choice_dataset=choices(lib, [1, 1, 2, 0]), stop_on_empty_dataset=False
    ),
    choose_endless=lambda lib: lib.Dataset.choose_from_datasets(
        [lib.Dataset.counter(), lib.Dataset.counter(0, -1)], lib.Dataset.range(2).repeat()
    ),
    choose_shapes=lambda lib: lib.Dataset.choose_from_datasets(
        [lib.Dataset.from_tensors([1, 2]), lib.Dataset.from_tensors([3])], choices(lib, [1, 0])
    ),
    sample_one=lambda lib: lib.Dataset.sample_from_datasets(abc(lib)[:1]),
    sample_one_weight=lambda lib: lib.Dataset.sample_from_datasets(abc(lib), [0.0, 0.0, 1.0], 3),
    sample_by_dataset=lambda lib: lib.Dataset.sample_from_datasets(
        abc(lib), lib.Dataset.from_tensor_slices(np.eye(3, dtype=np.float32)[[2, 0, 1, 2]])
    ),
)
def test_a_source_gives_the_same(build):
    assert_same(build)


@cases(
    wrong_shape=lambda lib: generated(lib, [[1], [1, 2]], output_signature=lib.TensorSpec([1])),
    wrong_nest=lambda lib: generated(lib, [(1, 2), (1,)], output_types=(np.int32, np.int32)),
    wrong_keys=lambda lib: generated(lib, [{"a": 1}, {"b": 1}], output_types={"a": np.int32}),
    wrong_type=lambda lib: generated(lib, [1, "one"], output_types=np.int32),
    generator_fails=lambda lib: generated(lib, (), output_types=np.int32).concatenate(
        lib.Dataset.from_generator(lambda: (6 // n for n in (2, 1, 0, 3)), np.int32)
    ),
    choice_too_high=lambda lib: lib.Dataset.choose_from_datasets(abc(lib), choices(lib, [0, 3])),
    choice_negative=lambda lib: lib.Dataset.choose_from_datasets(abc(lib), choices(lib, [2, -1])),
)
def test_a_source_fails_after_the_same_elements(build):
    assert_same(build, raises=True)


def test_sparse_slices_are_the_same_triples():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        theirs = in_tensorflow(sparse)

        rows = tf.compat.v1.data.Dataset.from_sparse_tensor_slices(theirs)
        following = tf.compat.v1.data.make_one_shot_iterator(rows).get_next()
        expected = [plain(session.run(following)) for _ in range(4)]
    ours = hr.Dataset.from_sparse_tensor_slices(sparse(HEADRACE))
    assert list(map(plain, ours)) == expected


def test_files_are_listed_in_the_same_order(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.txt", "B.txt", "a10.txt", "a2.txt", "a.csv", "sub/c.txt"):
        (tmp_path / name).touch()
    for patterns in (["*.txt"], ["*/*.txt", "a*"], ["a?.txt", "[ab].*"], ["*.csv", "a.*"]):
        paths = [str(tmp_path / pattern) for pattern in patterns]
        assert_same(lambda lib, paths=paths: lib.Dataset.list_files(paths, shuffle=False))


@cases(
    random=lambda lib: lib.Dataset.random(4).take(20).map(lambda x: (x >= 0) & (x < 2**32)),
    sample=lambda lib: lib.Dataset.sample_from_datasets(abc(lib), seed=1),
    sample_weights=lambda lib: lib.Dataset.sample_from_datasets(abc(lib), [0.5, 0.0, 0.5]),
    shuffle=lambda lib: lib.Dataset.range(50).shuffle(7, 1, False),
    shuffle_all=lambda lib: lib.Dataset.range(50).shuffle(buffer_size=-2, seed=0),
)
def test_a_random_stage_gives_the_same_in_some_order(build):
    assert_same(build, ordered=False)


def test_resampling_to_the_same_shares_keeps_all():
    def build(lib):
        numbers, halves = lib.Dataset.range(20), [0.5, 0.5]
        return numbers.rejection_resample(lambda x: lib.cast(x % 2, np.int32), halves, halves, 1)

    # TensorFlow knows the length in this one case.
    assert_same(build, ordered=False, cardinality=False)
