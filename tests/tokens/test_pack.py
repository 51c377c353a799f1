from collections import Counter

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset
from headrace.testing import assert_resumes

STRATEGIES = ["concat", "first_fit", "best_fit"]


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr("headrace._ops.tokens.pack.WINDOW_ROWS", 3)


def documents(lengths):
    """No token comes twice, and none is 0."""
    return np.split(np.arange(1, sum(lengths) + 1, dtype=np.int32), np.cumsum(lengths)[:-1])


def in_blocks(lengths):
    return Dataset.from_tensor_slices(
        hr.RaggedTensor(np.concatenate(documents(lengths)), np.cumsum([0, *lengths]))
    )


def segments(rows):
    found = []
    for row in rows:
        ids, count = row["segment_ids"], row["segment_ids"].max()
        assert ids.dtype == row["position_ids"].dtype == np.int32
        assert ids.tolist() == sorted(ids[ids > 0]) + [0] * (ids == 0).sum()
        assert not row["position_ids"][ids == 0].any()
        for number in range(1, count + 1):
            assert row["position_ids"][ids == number].tolist() == list(range((ids == number).sum()))
            found.append(row["input_ids"][ids == number].tolist())
    assert all(found)
    return found


def plain(rows):
    return [{key: array.tolist() for key, array in row.items()} for row in rows]


@pytest.mark.parametrize("seed", range(6))
def test_concat_fills_rows_and_cuts_documents(seed):
    lengths = np.random.default_rng(seed).choice([0, 1, 2, 7, 8, 9, 16, 30], 60).tolist()
    rows = list(Dataset.from_source(documents(lengths)).pack(8))
    tokens = np.concatenate([row["input_ids"] for row in rows]).tolist()
    assert tokens == [*range(1, sum(lengths) + 1), *[0] * (-sum(lengths) % 8)]
    ends = {*np.cumsum(lengths).tolist(), *range(8, sum(lengths), 8)} - {0}
    assert [segment[-1] for segment in segments(rows)] == sorted(ends)
    assert plain(in_blocks(lengths).pack(8)) == plain(rows)
    assert plain(in_blocks(lengths).pack(8, drop_remainder=True)) == plain(
        rows[: sum(lengths) // 8]
    )


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("small_windows")
def test_bins_keep_documents_whole(strategy, seed):
    lengths = np.random.default_rng(seed).integers(0, 17, 90).tolist()
    rows = list(Dataset.from_source(documents(lengths)).pack(16, strategy=strategy))
    assert sorted(segments(rows)) == [each.tolist() for each in documents(lengths) if len(each)]
    assert plain(in_blocks(lengths).pack(16, strategy=strategy)) == plain(rows)


def test_the_two_fits_differ():
    def sizes(strategy):
        rows = in_blocks([7, 4, 4, 2]).pack(10, strategy=strategy)
        return [list(map(len, segments([row]))) for row in rows]

    assert sizes("first_fit") == [[7, 2], [4, 4]]
    assert sizes("best_fit") == [[7], [4, 4, 2]]


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
@pytest.mark.parametrize(("median", "spread"), [(500, 1.1), (250, 0.6), (60, 0.8)])
def test_bins_are_nearly_full_and_not_sorted(strategy, median, spread):
    lengths = np.random.default_rng(0).lognormal(np.log(median), spread, 4000).astype(int)
    packed = in_blocks(lengths.tolist()).pack(2048, strategy=strategy, overlong="split")
    ids = next(iter(packed.batch(10_000)))["segment_ids"]
    assert (ids > 0).mean() >= 0.98
    assert abs(np.corrcoef(ids[:100].max(axis=1), np.arange(100))[0, 1]) < 0.35


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_document_that_is_longer_than_a_row(strategy):
    def kept(overlong):
        rows = in_blocks([2, 9, 2]).pack(4, strategy=strategy, overlong=overlong)
        return sorted(token for segment in segments(rows) for token in segment)

    assert kept("split") == list(range(1, 14))
    assert kept("truncate") == [1, 2, 3, 4, 5, 6, 12, 13]
    assert kept("drop") == [1, 2, 12, 13]
    if strategy != "concat":
        with pytest.raises(hr.SpecError, match=r"has 9 tokens.*overlong="):
            kept("error")
        guarded = in_blocks([2, 9, 2]).pack(4, strategy=strategy).ignore_errors()
        assert segments(guarded) == [[1, 2], [12, 13]]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_fields_stay_side_by_side_with_their_own_padding(strategy):
    rows = [
        {"input_ids": d, "labels": -d.astype(np.int64), "w": d / 2} for d in documents([3, 2, 4])
    ]
    packed = Dataset.from_source(rows).pack(6, strategy=strategy, pad_value={"labels": -100})
    batch = next(iter(packed.batch(9)))
    real = batch["segment_ids"] > 0
    assert Counter(batch["labels"][~real].tolist()) == {-100: 3}
    assert not batch["input_ids"][~real].any()
    assert (batch["labels"][real] == -batch["input_ids"][real]).all()
    assert (batch["w"] == batch["input_ids"] / 2).all()
    assert packed.element_spec == {k: hr.TensorSpec((6,), v.dtype) for k, v in batch.items()}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.usefixtures("small_windows")
def test_it_resumes_also_past_errors(strategy, seed):
    lengths = np.random.default_rng(seed).choice([0, 1, 3, 4, 8, 19], 25).tolist()
    assert_resumes(in_blocks(lengths).pack(8, strategy=strategy, overlong="split"))
    flawed = in_blocks(lengths).map(lambda ids: ids if len(ids) != 3 else 1 // 0)
    assert_resumes(flawed.pack(8, strategy=strategy).batch(2))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.usefixtures("small_windows")
def test_resuming_costs_the_same_at_any_step(strategy):
    calls = []

    def document(n):
        calls.append(n)
        return np.arange(n % 7)

    rows = Dataset.range(50).repeat().map(document).pack(16, strategy=strategy)
    list(zip(range(600), first := iter(rows), strict=False))
    (second := iter(rows)).load_state_dict(first.state_dict())
    calls.clear()
    next(second)
    assert len(calls) < 30


def test_a_partition_packs_only_its_own_documents():
    parts = [segments(in_blocks([3] * 8).pack(6).partition(2, index)) for index in range(2)]
    assert parts[0] + parts[1] == [each.tolist() for each in documents([3] * 8)]


def test_rows_of_one_length_and_empty_lists():
    assert plain(Dataset.from_tensor_slices(np.eye(2, dtype=bool)).pack(4)) == [
        {"input_ids": [1, 0, 0, 1], "segment_ids": [1, 1, 2, 2], "position_ids": [0, 1, 0, 1]}
    ]
    assert segments(Dataset.from_source([[], [1, 2], []]).pack(4)) == [[1, 2]]
    assert not list(Dataset.from_source([[], []]).pack(4))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (["text"], {}, "1-D arrays of numbers"),
        ([{"ids": [1], "id": 7}], {}, "'id' is not"),
        ([([1], [2])], {}, "not a tuple"),
        ([{"a": [1], "b": [1, 2]}], {}, "'a' has 1 values and 'b' has 2"),
        ([{"segment_ids": [1]}], {}, "'segment_ids' already"),
        ([[1], [0.5]], {}, "the first had"),
        ([{"a": [1]}, {"b": [1]}], {}, "the first had"),
        ([np.ones(1, np.uint16)], {"pad_value": -100}, "does not fit"),
        ([[1]], {"pad_value": {"label": 1}}, "names 'label'"),
        ([[1]], {"strategy": "fit"}, "must be one of"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(hr.HeadraceError, match=message):
        list(Dataset.from_source(rows).pack(4, **options))
