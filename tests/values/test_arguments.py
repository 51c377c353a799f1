"""A wrong argument fails when the dataset is built, and is named."""

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset, SparseTensor, TensorSpec

ONES = Dataset.range(6)
ROWS = Dataset.from_tensor_slices(np.ones((6, 3), np.int32))
PAIRS = Dataset.zip({"a": ROWS, "b": ONES})
MAPPED = ONES.map(np.arange)

# A call, arguments that work, and for each parameter some values that do not.
CALLS = [
    (lambda stop: Dataset.range(stop), {}, {"stop": [1.5, "3", None, 2**63]}),
    (
        lambda start, step: Dataset.range(start, 9, step),
        {"start": 0, "step": 1},
        {"step": [0, 0.5]},
    ),
    (lambda **k: Dataset.range(300, **k), {}, {"output_type": [hr.string, np.int8, None, "in"]}),
    (Dataset.counter, {}, {"start": [0.5], "step": [2**63], "dtype": [hr.string, 5]}),
    (Dataset.random, {}, {"seed": ["a"], "rerandomize_each_iteration": ["yes"]}),
    (
        Dataset.from_tensor_slices,
        {},
        {"tensors": [1, "abc", ([1], 2), ([1], [1, 2]), (), None, np.ma.array([1]), iter([1])]},
    ),
    (Dataset.from_sparse_tensor_slices, {}, {"sparse_tensor": [np.ones(2)]}),
    (
        Dataset.from_generator,
        {"generator": list},
        {
            "generator": [iter([1]), [1]],
            "output_signature": [np.int32, [TensorSpec()]],
            "output_types": ["in", [np.int32, np.int32], TensorSpec()],
            "output_shapes": [(2,)],
            "args": [5, "ab", ONES],
        },
    ),
    (
        Dataset.from_generator,
        {"generator": list, "output_types": (np.int32, np.int32)},
        {"output_shapes": [((),), {"a": ()}, ((), (-2,))], "output_signature": [TensorSpec()]},
    ),
    (Dataset.list_files, {"file_pattern": __file__}, {"file_pattern": [[]], "shuffle": ["no"]}),
    (Dataset.zip, {}, {"datasets": [None, (), [ONES, ONES], (ONES, 1)]}),
    (
        Dataset.choose_from_datasets,
        {"datasets": [ONES], "choice_dataset": ONES},
        {
            "datasets": [[], [1], ONES],
            "choice_dataset": [[0], ROWS, Dataset.from_tensors(0.0)],
            "stop_on_empty_dataset": ["no"],
        },
    ),
    (
        Dataset.sample_from_datasets,
        {"datasets": [ONES, ONES]},
        {"datasets": [[]], "weights": [[1.0], [-1, 2], [np.nan, 1], 1], "seed": [0.5]},
    ),
    (ONES.apply, {}, {"transformation_func": [1, list]}),
    (
        ONES.map,
        {"map_func": abs},
        {"map_func": [1], "num_parallel_calls": [0, -2], "deterministic": ["no"], "name": [1]},
    ),
    (ONES.filter, {}, {"predicate": [None]}),
    (ONES.take_while, {}, {"predicate": [True]}),
    (ONES.flat_map, {}, {"map_func": [ONES]}),
    (ONES.scan, {"initial_state": 0}, {"scan_func": [0]}),
    (ONES.reduce, {"initial_state": 0}, {"reduce_func": [0]}),
    (ONES.take, {}, {"count": [0.5, None]}),
    (ONES.skip, {}, {"count": [0.5]}),
    (ONES.repeat, {}, {"count": [0.5]}),
    (ONES.enumerate, {}, {"start": [0.5, 2**63]}),
    (ONES.concatenate, {}, {"dataset": [[1]]}),
    (ONES.prefetch, {}, {"buffer_size": [-2, 0.5]}),
    (ONES.shuffle, {"buffer_size": 2}, {"buffer_size": [0, -1, -3], "seed": ["a"]}),
    (ONES.shard, {"num_shards": 2, "index": 0}, {"num_shards": [0], "index": [-1, 2]}),
    (
        ONES.batch,
        {"batch_size": 2},
        {"batch_size": [0, -1, 2.0, True], "drop_remainder": ["no"], "deterministic": ["no"]},
    ),
    (ROWS.rebatch, {}, {"batch_size": [0, [], [0, 0], [2, -1], 1.5]}),
    (ONES.window, {"size": 2}, {"size": [0], "shift": [0], "stride": [0, None]}),
    (
        ONES.interleave,
        {"map_func": Dataset.range},
        {"cycle_length": [0, -2], "block_length": [0], "num_parallel_calls": [0]},
    ),
    (
        ROWS.padded_batch,
        {"batch_size": 2},
        {
            "padded_shapes": [[2], [], [3, 3], [-2], ["a"], [[3]]],
            "padding_values": [0.5, "a", [0], 2**40],
        },
    ),
    (
        PAIRS.padded_batch,
        {"batch_size": 2},
        {"padded_shapes": [[3], {"a": [3]}, ([3], [])], "padding_values": [(0, 0), {"c": 0}]},
    ),
    (MAPPED.padded_batch, {"batch_size": 2}, {"padded_shapes": [[-2], [1.5], "ab"]}),
    (ROWS.sparse_batch, {"batch_size": 2}, {"row_shape": [None, [2], [3, 3], [-2]]}),
    (
        ONES.group_by_window,
        {"key_func": abs, "reduce_func": max, "window_size": 2},
        {"key_func": [1], "reduce_func": [1], "window_size": [0, None], "window_size_func": [abs]},
    ),
    (
        ROWS.bucket_by_sequence_length,
        {"element_length_func": len, "bucket_boundaries": [2, 4], "bucket_batch_sizes": [1, 1, 1]},
        {
            "element_length_func": [1],
            "bucket_boundaries": [[4, 2], [2], 2],
            "bucket_batch_sizes": [[1, 1], [1, 0, 1]],
            "padded_shapes": [[2]],
            "padding_values": [0.5],
        },
    ),
    (
        ONES.rejection_resample,
        {"class_func": abs, "target_dist": [0.5, 0.5]},
        {"class_func": [1], "target_dist": [[0.5, 0.2], [2, -1], 1], "initial_dist": [[1.0]]},
    ),
    (TensorSpec, {}, {"shape": ["ab", [1.5], [-2]], "dtype": ["in", None]}),
    (hr.DatasetSpec, {}, {"element_spec": [np.int32]}),
    (hr.Optional.empty, {}, {"element_spec": [1]}),
    (
        SparseTensor,
        {"indices": [[0]], "values": [1], "dense_shape": [2]},
        {"indices": [[[2]], [0], [[0.5]]], "values": [1], "dense_shape": [2, [-1]]},
    ),
]


@pytest.mark.parametrize(
    ("call", "good", "name", "value"),
    [
        pytest.param(call, good, name, value, id=f"{call.__name__}-{name}-{at}")
        for call, good, wrong in CALLS
        for name, values in wrong.items()
        for at, value in enumerate(values)
    ],
)
def test_a_wrong_argument_is_named(call, good, name, value):
    with pytest.raises(hr.HeadraceError, match=rf"\b{name}\b") as caught:
        call(**{**good, name: value})
    assert isinstance(caught.value, ValueError | TypeError)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ONES.unbatch(), "no leading axis"),
        (lambda: ONES.rebatch(2), "no leading axis"),
        (lambda: Dataset.from_tensors("abc").unbatch(), "no leading axis"),
        (lambda: Dataset.from_tensors(([1], [1, 2])).unbatch(), "same leading size"),
        (lambda: ONES.concatenate(ROWS), r"int64\[\], got int32\[3\]"),
        (lambda: ONES.concatenate(PAIRS), "a single value, got a dict"),
        (lambda: Dataset.choose_from_datasets([ONES, ROWS], ONES), "int32"),
        (lambda: Dataset.sample_from_datasets([ONES, PAIRS]), "a dict"),
        (lambda: PAIRS.sparse_batch(2, [3]), "single arrays"),
        (lambda: ONES.window(2).padded_batch(2), "only arrays"),
    ],
)
def test_an_input_that_cannot_work_is_refused_when_built(build, cause):
    with pytest.raises(hr.HeadraceError, match=cause):
        build()
