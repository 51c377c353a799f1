"""`max_tokens`, `pad_to_multiple_of`, and padding values for some keys."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace import Dataset as D

LENGTHS = np.random.default_rng(0).integers(0, 120, 300)


def rows(lengths=LENGTHS):
    return D.from_tensor_slices(lengths).map(lambda n: np.ones(n, np.int32))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pad_to_multiple_of": 16},
        {"batch_size_multiple": 4, "pad_to_multiple_of": 8},
        {"bucket_batch_sizes": [7, 99, 99]},
    ],
    ids=str,
)
@pytest.mark.parametrize("boundaries", [[10, 20], [0, 1], [50, 9000]], ids=str)
def test_no_batch_has_more_than_max_tokens(boundaries, options):
    batches = list(rows().bucket_by_sequence_length(len, boundaries, max_tokens=500, **options))
    assert 400 < max(batch.size for batch in batches) <= 500 or boundaries[1] == 9000
    assert all(batch.size <= 500 for batch in batches)
    assert all(batch.shape[1] % options.get("pad_to_multiple_of", 1) == 0 for batch in batches)
    assert sorted(n for batch in batches for n in batch.sum(axis=1)) == sorted(LENGTHS)


def test_padding_to_the_boundary_counts_toward_max_tokens():
    options = {"pad_to_bucket_boundary": True, "drop_remainder": True, "pad_to_multiple_of": 8}
    batches = rows().bucket_by_sequence_length(len, [30, 121], max_tokens=250, **options)
    assert {batch.shape for batch in batches} == {(7, 32), (2, 120)}
    with pytest.raises(hr.ArgumentError, match="max_tokens must be 120 or more"):
        rows().bucket_by_sequence_length(len, [30, 121], max_tokens=119, **options)


def test_an_element_that_cannot_fit_costs_only_itself():
    batches = rows([3, 11, 10]).bucket_by_sequence_length(len, [4], max_tokens=10)
    with pytest.raises(hr.SpecError, match=r"length 11.*max_tokens is 10"):
        list(batches)
    assert [batch.shape for batch in batches.ignore_errors()] == [(1, 10), (1, 3)]


@pytest.mark.filterwarnings("ignore:for_rank cannot be pushed down")
def test_batch_size_multiple_makes_the_sizes_divide_among_ranks():
    def buckets(**options):
        return rows().bucket_by_sequence_length(len, [20], max_tokens=500, **options)

    with pytest.raises(hr.ArgumentError, match="does not divide"):
        buckets().for_rank(0, 4)
    whole = buckets(batch_size_multiple=4, drop_remainder=True)
    steps = zip(whole, *(whole.for_rank(rank, 4) for rank in range(4)), strict=True)
    assert all(np.array_equal(batch, np.concatenate(slices)) for batch, *slices in steps)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "bucket_batch_sizes or max_tokens"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": 9, "padded_shapes": [200]}, "padded_shapes"),
        ({"max_tokens": 9, "no_padding": True, "pad_to_multiple_of": 2}, "pad_to_multiple_of"),
        ({"bucket_batch_sizes": [2, 2], "batch_size_multiple": 2}, "batch_size_multiple"),
        ({"bucket_batch_sizes": [1, 2], "batch_size_multiple": 2, "max_tokens": 9}, "multiple"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, named):
    with pytest.raises(hr.ArgumentError, match=named):
        rows().bucket_by_sequence_length(len, [4], **options)


def test_only_the_sizes_that_vary_are_rounded_and_some_keys_have_padding_values():
    def record(n):
        return {"frames": np.ones((n, 3)), "labels": np.ones(n, int), "class": np.ones(5), "n": n}

    batches = (
        D.range(1, 7)
        .map(record)
        .padded_batch(3, padding_values={"labels": -100}, pad_to_multiple_of=4)
    )
    first, second = batches
    assert [part.shape for part in second.values()] == [(3, 8, 3), (3, 8), (3, 5), (3,)]
    assert first["labels"][0].tolist() == [1, -100, -100, -100]
    assert first["frames"][0, :, 0].tolist() == [1, 0, 0, 0]
    assert batches.element_spec["class"].shape == (None, 5)


def test_padded_shapes_says_which_sizes_are_rounded():
    squares = D.from_tensor_slices(np.ones((2, 3, 3)))
    for shapes, padded in [(None, (4, 3)), ([5, None], (5, 4)), ([3, 3], (3, 3))]:
        batches = squares.padded_batch(2, shapes, pad_to_multiple_of=4)
        assert next(iter(batches)).shape == (2, *padded)
        assert all(
            n in (None, m) for n, m in zip(batches.element_spec.shape[1:], padded, strict=True)
        )


def test_lists_from_a_file_are_rounded_as_other_rows_are(tmp_path):
    lists = pa.array([[1] * n for n in LENGTHS], pa.list_(pa.int32()))
    pq.write_table(pa.table({"ids": lists, "n": LENGTHS}), path := tmp_path / "a.parquet")
    batches = hr.ParquetDataset(path).padded_batch(7, pad_to_multiple_of=16)
    expected = list(rows().padded_batch(7, pad_to_multiple_of=16))
    np.testing.assert_equal([batch["ids"] for batch in batches], expected)
    assert [batch.shape[1] for batch in expected[:2]] == [
        -(-LENGTHS[at : at + 7].max() // 16) * 16 for at in (0, 7)
    ]
