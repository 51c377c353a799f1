"""Ragged tensors through the operators, and lists that travel in one buffer."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stored.elements import plain

import headrace as hr
from headrace import Dataset, RaggedTensor, RaggedTensorSpec, TensorSpec
from headrace._core.settings import tuned
from headrace.testing import assert_resumes

LISTS = [list(range(n, n + n * 5 % 4)) for n in range(12)]
PAIRS = [LISTS[n : n + 2] for n in range(0, 12, 2)]
SPEC = RaggedTensorSpec([None, None], np.int32)


def ragged(lists):
    values = [item for row in lists for item in row]
    nested = values and isinstance(values[0], list)
    splits = np.cumsum([0, *map(len, lists)])
    return RaggedTensor(ragged(values) if nested else np.int32(values), splits)


def lists(dataset):
    return [element.to_list() for element in dataset]


def pairs():
    return Dataset.from_tensor_slices(ragged(PAIRS))


def itself(x):
    return x


def saved(dataset):
    dataset.save("saved")
    return Dataset.load("saved")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


KEEPING = {
    "from_tensors": lambda _: Dataset.from_tensors(ragged(PAIRS)).unbatch(),
    "from_generator": lambda _: Dataset.from_generator(
        lambda: map(ragged, PAIRS), output_signature=SPEC
    ),
    "ragged_batch": lambda _: Dataset.from_generator(lambda: LISTS).ragged_batch(2),
    "batch of rows": lambda ds: ds.unbatch().filter(lambda _: True).cache().batch(2),
    "map": lambda ds: ds.map(itself),
    "map with a signature": lambda ds: ds.map(itself, output_signature=SPEC),
    "vectorized": lambda ds: ds.map(itself, vectorized=True),
    "vectorized rows": lambda ds: ds.unbatch().map(itself, vectorized=True).ragged_batch(2),
    "filter": lambda ds: ds.filter(len),
    "batch": lambda ds: ds.batch(4).unbatch(),
    "rebatch": lambda ds: ds.map(itself).rebatch(5).rebatch(2),
    "cache": lambda ds: ds.cache(),
    "cache to a file": lambda ds: ds.cache("cache"),
    "window": lambda ds: ds.window(4).flat_map(lambda window: window.batch(4)).unbatch(),
    "zip": lambda ds: Dataset.zip(ds, ds).batch(4).unbatch().map(lambda _, second: second),
    "concatenate": lambda ds: ds.take(2).concatenate(ds.skip(2)),
    "unique": lambda ds: ds.repeat(2).unique(),
    "json": lambda ds: Dataset.from_json(ds.to_json()),
    "pickle": lambda ds: pickle.loads(pickle.dumps(ds)),
    "save": saved,
    "snapshot": lambda ds: ds.snapshot("snapshots"),
}


@pytest.mark.parametrize("stage", KEEPING.values(), ids=KEEPING)
def test_an_operator_keeps_ragged_tensors(stage):
    dataset = stage(pairs())
    assert lists(dataset) == lists(dataset) == PAIRS
    assert SPEC.is_compatible_with(dataset.element_spec)
    assert {element.dtype for element in dataset} == {np.dtype(np.int32)}


@pytest.mark.parametrize(
    "order", [lambda ds: ds.map(itself).shuffle(4, seed=1), lambda ds: ds.global_shuffle(seed=1)]
)
def test_shuffles_resume(order):
    assert lists(order(pairs())) == [PAIRS[n] for n in order(Dataset.range(6))]
    assert_resumes(order(pairs()).unbatch().ragged_batch(5))


PASSING_ON = {
    "filter": lambda ds: ds.filter(lambda *row: len(row[-1]) < 3),
    "take_while": lambda ds: ds.take_while(lambda *_: True),
    "cache": lambda ds: ds.cache().repeat(2),
    "enumerate": lambda ds: ds.enumerate().shuffle(3, seed=1),
    "zip": lambda ds: Dataset.zip(ds, ds).cache().repeat(2),
    "window": lambda ds: ds.window(2, stride=2).flat_map(lambda *parts: Dataset.zip(parts)),
}


@pytest.mark.parametrize("stage", PASSING_ON.values(), ids=PASSING_ON)
@pytest.mark.parametrize("rows", [[[1, 2]] * 4, LISTS], ids=["equal", "unequal"])
@pytest.mark.parametrize("nest", [itself, lambda x: (np.arange(len(x)), x)], ids=["alone", "pair"])
def test_undeclared_rows_stay_ragged(stage, rows, nest):
    declared = Dataset.from_tensors(nest(ragged(rows))).repeat(2)
    found, expected = (
        stage(ds.unbatch()).batch(3)
        for ds in (declared.map(lambda *_: nest(ragged(rows))), declared)
    )
    assert plain(list(found)) == plain(list(expected))


def test_a_state_knows_the_row_splits():
    state = iter(Dataset.from_tensors(ragged([[1], [2]]))).state_dict()
    with pytest.raises(hr.StateError):
        iter(Dataset.from_tensors(ragged([[1, 2], []]))).load_state_dict(state)


@pytest.mark.parametrize(
    "batches",
    [
        lambda rows: rows.batch(4),
        lambda rows: rows.map(itself).ragged_batch(4),
        lambda rows: rows.map(itself).ragged_batch(4).map(itself).cache(),
        lambda rows: Dataset.from_lanes(2, lambda at: rows.batch(2).shard(2, at)),
    ],
)
@pytest.mark.filterwarnings("ignore:for_rank cannot be pushed down")
def test_ranks_get_ragged_slices(batches):
    whole = batches(Dataset.from_tensor_slices(ragged(LISTS)))
    assert [lists(whole.for_rank(rank, 2)) for rank in range(2)] == [PAIRS[::2], PAIRS[1::2]]


@pytest.mark.filterwarnings("ignore:for_rank cannot be pushed down")
def test_a_short_batch_is_padded_for_a_rank():
    whole = Dataset.from_tensors(ragged(LISTS[:3])).rebatch(4).cache()
    [(rows, real)] = whole.for_rank(1, 2, pad=True)
    assert (rows.to_list(), real.tolist()) == ([LISTS[2]] * 2, [True, False])


def test_text_is_decoded_padded_and_stored():
    words = Dataset.from_tensors(RaggedTensor(["é", "b"], [0, 2, 2])).decode_text()
    assert saved(words).get_single_element().to_tensor().tolist() == [["é", "b"], ["", ""]]


def test_the_consumer_owns_what_it_gets():
    for dataset in (pairs(), pairs().unbatch().batch(2), pairs().map(itself).cache()):
        for element in dataset:
            element.values[...], element.row_splits[...] = -1, 0
        assert lists(dataset) == PAIRS


def test_only_rows_are_padded():
    with pytest.raises(TypeError, match="only arrays are padded"):
        pairs().padded_batch(2)
    with pytest.raises(hr.SpecError, match="only arrays are padded"):
        list(pairs().map(itself).padded_batch(2))
    assert plain(list(pairs().unbatch().padded_batch(2))) == plain([x.to_tensor() for x in pairs()])


def test_a_size_that_varies_late_needs_a_signature():
    def late(n):
        return np.zeros((n % 3, 1 + n // 19), np.int8)

    with pytest.raises(hr.SpecError, match="output_signature="):
        list(Dataset.range(20).map(late).ragged_batch(20))
    declared = Dataset.range(20).map(late, output_signature=TensorSpec([None, None], np.int8))
    assert lists(declared.ragged_batch(20)) == [[late(n).tolist() for n in range(20)]]


def test_a_generator_is_read_once():
    rows = iter(LISTS)
    assert lists(Dataset.from_generator(lambda: rows).map(itself).ragged_batch(2)) == PAIRS


@pytest.mark.parametrize("splits", [[], [1, 2], [0, 1], [0, 3, 2], [[0, 2]], [0.0, 2.0], 2])
def test_wrong_row_splits_are_refused(splits):
    with pytest.raises(hr.ArgumentError, match="row_splits"):
        RaggedTensor([1, 2], splits)


@pytest.mark.parametrize(("shape", "rank"), [(None, None), ([3], None), ([3, None], 2), ([3], 0)])
def test_a_wrong_ragged_rank_is_refused(shape, rank):
    with pytest.raises(hr.ArgumentError, match="ragged_rank"):
        RaggedTensorSpec(shape, np.int32, rank)


def test_specs_differ_by_their_ragged_rank():
    one, two = (RaggedTensorSpec([None, None, 2], np.int32, rank) for rank in (1, 2))
    assert one != two
    assert not one.is_compatible_with(two)
    assert not SPEC.is_compatible_with(np.zeros((2, 2), np.int32))
    assert {pickle.loads(pickle.dumps(one))} == {one}


def test_an_example_takes_the_components():
    rows = ragged([[1], [2]])
    with pytest.raises(hr.ArgumentError, match="values and row_splits"):
        hr.encode_example({"x": rows})
    assert hr.encode_example({"x": rows.values}) == hr.encode_example({"x": [1, 2]})


ON_LISTS = {
    "padded": lambda ds: ds.shuffle(20, seed=1).padded_batch(4),
    "padded to a shape": lambda ds: ds.padded_batch(4, {"ids": [9], "xy": [None, 2], "text": []}),
    "ragged": lambda ds: ds.shuffle(90, seed=1).ragged_batch(7),
    "cached": lambda ds: ds.cache().repeat(2).shuffle(9, seed=1),
    "interleaved": lambda ds: Dataset.range(2).interleave(lambda _: ds, 2).padded_batch(5),
    "saved": saved,
}


@pytest.mark.parametrize("block_bytes", [700, 1 << 20])
@pytest.mark.parametrize("stage", ON_LISTS.values(), ids=ON_LISTS)
def test_lists_in_one_buffer_give_what_single_arrays_give(stage, block_bytes):
    sizes = [0, 0, 0, 0, *(n * n % 7 for n in range(126)), *[3] * 40]
    pair = pa.list_(pa.list_(pa.float32(), 2))
    table = {
        "ids": [list(range(n, n + size)) for n, size in enumerate(sizes)],
        "xy": pa.array([[[n, 0.5]] * size for n, size in enumerate(sizes)], pair),
        "text": [None if n == 70 else "a" * size for n, size in enumerate(sizes)],
    }
    pq.write_table(pa.table(table), "lists.parquet", row_group_size=65)
    source = hr.ParquetDataset("lists.parquet", fill_value={"text": "none"})
    assert [row["ids"].tolist() for row in source] == table["ids"]
    expected = plain(stage(source.map(itself, output_signature=source.element_spec)))
    with tuned(block_bytes=block_bytes):
        assert plain(stage(source)) == expected


@pytest.mark.slow
def test_ragged_values_reach_another_process():
    assert lists(pairs().map(itself, 1, processes=True)) == PAIRS
    pq.write_table(pa.table({"ids": LISTS, "text": list(map(str, LISTS))}), "lists.parquet")
    source = hr.ParquetDataset("lists.parquet")
    assert plain(source.map(itself, 1, processes=True)) == plain(source)


def test_long_lists_among_short_ones_are_shuffled_alike():
    rows = [np.arange(n % 5 * (9000 if 30 < n < 50 else 1)) + n for n in range(70)]
    pq.write_table(pa.table({"ids": rows}), "lists.parquet", row_group_size=10)
    for skipped in (0, 31):
        found = hr.ParquetDataset("lists.parquet").skip(skipped).cache().shuffle(8, seed=1)
        order = Dataset.range(skipped, 70).shuffle(8, seed=1)
        np.testing.assert_equal([row["ids"] for row in found], [rows[n] for n in order])


def test_a_list_that_is_too_long_fails_only_its_batch():
    pq.write_table(pa.table({"ids": [[1], [], [1, 2, 3], [], [4], [5, 6]]}), "lists.parquet")
    batches = hr.ParquetDataset("lists.parquet").padded_batch(2, {"ids": [2]}, -1)
    errors = []
    found = [batch["ids"].tolist() for batch in batches.ignore_errors(on_error=errors.append)]
    assert found == [[[1, -1], [-1, -1]], [[4, -1], [5, 6]]]
    assert ["does not fit" in str(error) for error in errors] == [True]
