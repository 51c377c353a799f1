"""Padding and bad rows cost a rank only its own rows."""

import json
import logging
from itertools import islice

import numpy as np
import pytest
from ranks.worlds import BATCH, for_rank, joined, noisy, numbers, shuffled, stream, world

import headrace as hr
from headrace import Dataset
from headrace.testing import assert_resumes

BAD = {3, 17, 18, 40}


def tokens(x):
    return np.full(x % 7 + 1, x + 1)


def unpadded(batches):
    return [[row[row > 0].tolist() for row in batch] for batch in batches]


def checked(x):
    if x in BAD:
        raise ValueError(f"bad {x}")
    return x


def passing_over(batches, **options):
    return batches.ignore_errors(within_batch=True, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: rows.map(tokens).padded_batch(80),
        lambda rows: rows.map(tokens).sparse_batch(80, [None]),
        lambda rows: passing_over(rows.map(checked).batch(80)),
        lambda rows: passing_over(rows.map(checked).map(tokens).padded_batch(80)),
    ],
)
@pytest.mark.parametrize("source", [shuffled, stream])
def test_a_rank_of_eight_maps_an_eighth(make, source):
    seen = []
    rows = source(800).map(lambda x: seen.append(x) or x)
    assert len(list(for_rank(make(rows), 5, 8))) == 10
    assert len(seen) == 100


@pytest.mark.parametrize("source", [numbers, stream])
@pytest.mark.parametrize("rows", [36, 38, 44])
def test_a_slice_is_padded_to_its_own_longest_row(source, rows):
    batches = source(rows).map(tokens).padded_batch(BATCH).repeat(2).skip(1)
    whole = [batch for batch in batches if len(batch) >= 4]
    steps = list(zip(*world(batches, 4), strict=True))
    assert all(part[:, -1].any() for parts in steps for part in parts)
    assert unpadded([row for part in parts for row in part] for parts in steps) == unpadded(whole)


def test_same_shapes_pads_as_one_process_does_and_shares_its_states():
    batches = shuffled(48).map(tokens).padded_batch(BATCH)
    whole = [batch.tolist() for batch in batches.iterator(0)]
    next(stopped := batches.for_rank(1, 6).iterator(0))
    ranks = [iter(batches.for_rank(rank, 4, same_shapes=True)) for rank in range(4)]
    for rank in ranks:
        rank.load_state_dict(stopped.state_dict())
    assert joined(ranks) == whole[1:]
    assert_resumes(batches.for_rank(1, 2))


def test_a_slice_of_a_sparse_batch_has_its_own_rows():
    (part,) = numbers(4).map(tokens).sparse_batch(4, [None]).for_rank(0, 2)
    assert (part.shape, part.values.tolist()) == ((2, 2), [1, 2, 2])


ROWS = {
    "random access": lambda: shuffled(46).map(checked).random_map(noisy, seed=1),
    "stream": lambda: stream(46).map(checked).shuffle(5, seed=0).take(44),
    "failing stream": lambda: numbers(50).map(checked).filter(lambda x: x != 9),
    "endless": lambda: stream(23).map(checked).repeat(),
}


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("name", ROWS)
def test_any_world_passes_over_the_same_rows_and_resumes(name, pad):
    batches = passing_over(ROWS[name]().batch(BATCH, drop_remainder=not pad)).take(4)
    whole = [batch.tolist() for batch in batches.iterator(1)]
    assert min(map(len, whole[:3])) < BATCH
    found, state = [], None
    for size, steps in [(2, 1), (3, 1), (1, 1), (4, None)]:
        ranks = [rank.iterator(1) for rank in world(batches, size, pad)]
        for rank in ranks if state else ():
            rank.load_state_dict(state)
        found += joined(ranks, steps)
        state = json.loads(json.dumps(ranks[-1].state_dict()))
    assert found == whole
    assert_resumes(batches)


def test_the_length_stays_known_and_the_batch_size_does_not():
    batches = passing_over(numbers(8).map(checked).batch(4, drop_remainder=True))
    assert [batch.tolist() for batch in batches] == [[0, 1, 2], [4, 5, 6, 7]]
    for each in (batches, batches.for_rank(1, 2)):
        assert (len(each), each.element_spec.shape) == (2, (None,))
    assert joined([batches.unbatch().batch(8).for_rank(0, 1)]) == [[0, 1, 2, 4, 5, 6, 7]]


def test_a_slice_with_no_good_row_has_the_first_good_one():
    batches = passing_over(numbers(21).skip(15).map(checked).batch(2))
    assert [batch.tolist() for batch in batches] == [[15, 16], [15], [19, 20]]
    assert joined(world(batches, 2)) == [[15, 16], [15, 15], [19, 20]]
    assert joined(world(batches, 2, pad=True)) == [[15, 16], [], [19, 20]]
    with pytest.raises(hr.SpecError, match=r"every row fails.*bad 17"):
        list(passing_over(numbers(19).skip(17).map(checked).batch(2)).for_rank(0, 2))


def test_a_rank_passes_over_its_bad_file_and_opens_no_others(tmp_path):
    for number in range(8):
        (folder := tmp_path / "ab"[number // 4]).mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number} 1\n" + ("2 3\n" if number != 5 else "x"))
    tables = hr.table_dataset_from_directory(tmp_path, batch_size=None, shuffle=False)
    errors = []
    batches = passing_over(tables.map(lambda x, _: x[0, 0]).batch(4), on_error=errors.append)
    assert joined([batches.for_rank(1, 2)]) == [[2, 3], [6, 7]]
    assert not errors
    assert joined([batches.for_rank(0, 2)]) == [[0, 1], [4]]
    assert ["5.txt" in str(error) for error in errors] == [True]


def test_a_last_batch_that_is_dropped_is_no_error(caplog):
    batches = passing_over(stream(5).map(checked).batch(4)).repeat(2).take(4)
    with caplog.at_level(logging.WARNING):
        assert joined(world(batches, 2)) == [[0, 1, 2]] * 2
    assert ["bad 3" in line for line in caplog.messages] == [True] * 2


@pytest.mark.parametrize("after", [False, True])
def test_the_warning_explain_and_a_profile_name_the_argument(after):
    rows = shuffled(48).map(checked)
    batches = rows.batch(BATCH).ignore_errors() if after else rows.ignore_errors().batch(BATCH)
    with pytest.warns(UserWarning, match="within_batch=True"):
        rank = batches.for_rank(0, 2)
    assert "within_batch=True" in rank.explain()
    assert "within_batch=True" in rank.profile().advice
    assert "pushed down" not in passing_over(rows.batch(BATCH)).for_rank(0, 2).explain()


def test_refusals():
    with pytest.raises(hr.ArgumentError, match="must directly follow batch"):
        passing_over(numbers(8))
    rank = passing_over(numbers(8).batch(4)).for_rank(0, 2)
    with pytest.raises(hr.ArgumentError, match="different numbers of steps"):
        rank.rebatch(2)
    assert len(list(islice(rank.repeat().rebatch(2), 5))) == 5
    copy = Dataset.from_json(rank.to_json())
    assert joined([copy]) == [[0, 1], [4, 5]]
