import pickle

import numpy as np
import pytest
from ranks.worlds import (
    BATCH,
    PLANS,
    PUSHED,
    WARNED,
    WORLDS,
    anything,
    expected,
    for_rank,
    joined,
    lanes,
    negated,
    noisy,
    numbers,
    outcomes,
    shuffled,
    stream,
    world,
)
from tiers import first

import headrace as hr
from headrace import Dataset


@pytest.mark.parametrize("pad", first(1, [False, True]))
@pytest.mark.parametrize("name", PLANS)
def test_the_slices_joined_are_the_global_batches(name, pad):
    for rows in (0, 1, 36, 42, 44):
        batches = PLANS[name](rows)
        if name == "endless lanes" and rows < 12:
            continue  # An empty lane is an error.
        for world_size in (1, 3, 4):
            ranks = world(batches, world_size, pad)
            wanted = expected(name, batches, world_size, pad, epoch=3)
            assert joined(rank.iterator(3) for rank in ranks) == wanted, (rows, world_size)
            if rows and (known := ranks[-1].cardinality()) != hr.UNKNOWN_CARDINALITY:
                assert known == len(wanted)


@pytest.mark.parametrize("name", sorted(PUSHED.keys() - {"rebatch"} | {"lanes"}))
def test_a_known_length_stays_known(name):
    batches = PLANS[name](44)
    assert len(for_rank(batches, 2, 3)) == len(expected(name, batches, 3, False))


@pytest.mark.parametrize("name", PLANS)
def test_it_warns_only_where_it_is_not_pushed_down(name):
    batches = PLANS[name](44)
    batches.for_rank(0, 1)
    if name in WARNED or name == "lanes of unknown length":
        with pytest.warns(UserWarning, match="for_rank cannot be pushed down") as caught:
            batches.for_rank(0, 2)
        assert caught[0].filename == __file__
    else:
        batches.for_rank(0, 2)


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("name", PLANS)
def test_specs_pickles_and_plans(name, pad):
    rank = for_rank(PLANS[name](44), 1, 2, pad)
    elements = list(rank.iterator(0))
    spec = rank.element_spec
    assert all(hr._core.specs.compatible(spec, hr.spec_of(element)) for element in elements)
    for copy in (
        pickle.loads(pickle.dumps(rank)),
        Dataset.from_json(rank.to_json(), allow_code=True),
    ):
        np.testing.assert_equal(list(copy.iterator(0)), elements)
    assert "for_rank(rank=1, world_size=2" in rank.explain()


@pytest.mark.parametrize("make", [numbers, stream])
def test_padding_has_the_full_shape_even_where_no_row_counts(make):
    rows = make(13).map(lambda x: {"x": np.full(2, x), "name": b"%d" % x})
    last = for_rank(rows.batch(BATCH), 2, 3, pad=True)
    *_, (batch, mask) = last
    assert mask.tolist() == [False] * 4
    assert batch["x"].tolist() == [[12, 12]] * 4
    assert batch["name"].tolist() == [b"12"] * 4
    assert last.element_spec[0]["x"] == hr.TensorSpec((4, 2), np.int64)
    assert last.element_spec[1] == hr.TensorSpec((4,), bool)


@pytest.mark.parametrize("pad", [False, True])
def test_a_map_after_batch_may_declare_the_global_shape(pad):
    declared = hr.TensorSpec((4,), np.float32)
    batches = numbers(8).enumerate().batch(4, True).map(np.add, output_signature=declared)
    rank = batches.for_rank(1, 2, pad)
    assert joined([rank]) == [[4, 6], [12, 14]]
    assert (rank.element_spec[0] if pad else rank.element_spec) == hr.TensorSpec((2,), np.float32)


@pytest.mark.parametrize(
    "make",
    [
        lambda note: shuffled(42).map(note).batch(BATCH),
        lambda note: numbers(42).map(note).shuffle(9, seed=0).repeat(2).batch(BATCH).skip(2),
        lambda note: stream(42).map(note).shuffle(9, seed=0).batch(BATCH),
        lambda note: lanes(numbers(48).map(note).filter(anything), Dataset.repeat).take(3),
    ],
)
def test_a_rank_maps_only_its_own_rows(make):
    for rank in range(3):
        seen = []
        batches = make(lambda x, seen=seen: seen.extend(np.ravel(x).tolist()) or x)
        given = np.concatenate(list(for_rank(batches, rank, 3))).tolist()
        assert sorted(seen) == sorted(given)


def test_a_rank_opens_only_its_own_files(tmp_path):
    for number in range(4):
        (tmp_path / f"{number}.txt").write_text(f"{number}\n" * 4)

    def lane(index):
        return hr.TextLineDataset(tmp_path / f"{index}.txt").batch(2).repeat()

    rank = Dataset.from_lanes(4, lane).for_rank(1, 2).take(3)
    (tmp_path / "0.txt").unlink()
    assert [batch.tolist() for batch in rank] == [[b"2", b"2", b"3", b"3"]] * 3


@pytest.mark.parametrize("world_size", WORLDS)
def test_lines_tables_and_class_folders(tmp_path, world_size):
    (tmp_path / "a.txt").write_text("".join(f"{n} {-n}\n" for n in range(41)))
    for number in range(20):
        (folder := tmp_path / "classes" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number} 1\n2 3\n")
    for batches in (
        hr.TextLineDataset(tmp_path / "a.txt").global_shuffle(seed=0).batch(BATCH),
        hr.TableDataset(tmp_path / "a.txt").global_shuffle(seed=0).batch(BATCH),
        hr.table_dataset_from_directory(tmp_path / "classes", batch_size=BATCH, seed=0).map(
            lambda table, label: table
        ),
    ):
        ranks = [batches.for_rank(rank, world_size, True) for rank in range(world_size)]
        assert joined(rank.iterator(1) for rank in ranks) == expected("", batches, 1, True, 1)


def fails_at_17(x):
    if np.any(x == 17):
        raise ZeroDivisionError("17")
    return x


@pytest.mark.parametrize(
    "make",
    [
        lambda: numbers(40).map(fails_at_17).batch(BATCH),
        lambda: stream(40).map(fails_at_17).batch(BATCH),
        lambda: numbers(40).map(fails_at_17).filter(anything).batch(BATCH),
        lambda: numbers(50).map(fails_at_17).repeat().batch(BATCH).take(4),
        lambda: lanes(numbers(96).map(fails_at_17)),
    ],
)
@pytest.mark.parametrize("steps", [3, -1])
def test_a_failing_row_costs_its_rank_one_step_and_no_other_rank_any(make, steps):
    ranks = [outcomes(iter(rank.take(steps))) for rank in world(make(), 4)]
    assert {len(rank) for rank in ranks} == {4 if steps < 0 else steps}
    assert sum(rank.count("17") for rank in ranks) == 1
    rows = [row for rank in ranks for step in rank if step != "17" for row in step]
    assert len(set(rows)) == len(rows)


def test_a_readers_error_is_not_dropped_with_the_last_batch(tmp_path):
    (tmp_path / "a.txt").write_text("1 2\n" * 4 + "1 x\n")
    for rank in world(hr.TableDataset(tmp_path / "a.txt").map(negated).batch(4), 2):
        first, error = outcomes(iter(rank))
        assert first == [[-1, -2]] * 2
        assert "a.txt:5" in error


@pytest.mark.parametrize("make", [numbers, stream])
@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_with_pad_every_row_of_uneven_lanes_counts(make, world_size):
    sizes = [0, 0, 5, 2]
    batches = Dataset.from_lanes(4, lambda at: make(10 * at + sizes[at]).skip(10 * at).batch(2))
    assert [batch.tolist() for batch in batches] == [[20, 21, 30, 31, 22, 23, 24]]
    ranks = world(batches.repeat(2), world_size, pad=True)
    assert joined(ranks) == [[20, 21, 30, 31], [22, 23], [24]] * 2
    assert {len(rows) for rank in ranks for rows, _ in rank} == {8 // world_size}
    assert make is stream or len(ranks[0]) == 6


def test_a_lane_that_ends_early_is_an_error():
    batches = Dataset.from_lanes(2, lambda index: stream(6 - 2 * index).batch(2))
    assert len(list(batches)) == 3
    with pytest.raises(hr.ArgumentError, match="lane 1 has no batch for step 2"):
        list(batches.take(3).for_rank(1, 2))


def test_an_empty_lane_that_repeats_is_an_error_in_one_process_too():
    batches = Dataset.from_lanes(2, lambda index: stream(1 - index).repeat().batch(2))
    with pytest.raises(hr.ArgumentError, match=r"lane 1 has no batch for step 0\. It has no rows"):
        list(batches.take(3))


def test_ranks_keep_their_snapshots_apart(tmp_path):
    for _ in range(2):
        ranks = [rank.snapshot(tmp_path) for rank in world(numbers(8).batch(4), 2)]
        assert joined(ranks) == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: numbers(9).batch(4).for_rank(2, 2), "rank must be from 0 to 1 .* not 2"),
        (lambda: numbers(9).batch(4).for_rank(-1, 2), "rank must be from 0 to 1 .* not -1"),
        (lambda: numbers(9).batch(4).for_rank(0, 0), "world_size must be 1 or more"),
        (lambda: numbers(9).batch(4).for_rank("0", 2), "rank must be an integer, not '0'"),
        (lambda: numbers(9).batch(4).for_rank(0, 3), "batch size 4, .* world_size=3"),
        (lambda: lanes(numbers(99), count=4).for_rank(0, 8), "lane count 4, .* world_size=8"),
        (lambda: numbers(9).for_rank(0, 2), "must follow batch or from_lanes"),
        (lambda: numbers(9).batch(4).unbatch().for_rank(0, 2), "must follow batch"),
        (lambda: numbers(9).batch(4).for_rank(0, 2).for_rank(0, 2), "a rank's already"),
        (lambda: numbers(9).shuffle(3).batch(4).for_rank(0, 2), "shuffle.* no seed. Pass seed="),
        (
            lambda: numbers(9).global_shuffle().batch(4).for_rank(0, 1),
            "global_shuffle.* no seed. Pass seed=",
        ),
        (
            lambda: numbers(9).batch(4).random_map(noisy).for_rank(0, 2),
            "random_map.* no seed. Pass seed=",
        ),
        (lambda: lanes(numbers(99).shuffle(3)).for_rank(0, 2), "shuffle.* no seed. Pass seed="),
        (
            lambda: list(
                for_rank(numbers(9).flat_map(lambda x: numbers(x).shuffle(3)).batch(4), 0, 2)
            ),
            "shuffle.* no seed. Pass seed=",
        ),
        (
            lambda: numbers(9).map(negated, 2, deterministic=False).batch(4).for_rank(0, 2),
            "deterministic=False",
        ),
        (lambda: numbers(9).batch(4).enumerate().for_rank(0, 2), "enumerate .* after for_rank"),
        (
            lambda: list(for_rank(numbers(8).batch(4).random_map(lambda b, _: b[:1], 0), 0, 2)),
            "fewer rows than there are ranks, which are 2. Put rebatch",
        ),
        (lambda: lanes(numbers(99)).map(negated).for_rank(0, 2), "run all the lanes. Put it after"),
        (lambda: Dataset.from_lanes(0, numbers), "count must be 1 or more"),
        (lambda: Dataset.from_lanes(2, numbers), "lane 0 must give batches"),
        (lambda: Dataset.from_lanes(2, range), "make_lane returns must be a headrace Dataset"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(hr.HeadraceError, match=message):
        make()


def test_dropping_steps_after_for_rank_is_refused():
    rank = numbers(9).batch(4).for_rank(0, 2).map(negated)
    for drop in (
        rank.ignore_errors,
        rank.unique,
        lambda: rank.filter(anything),
        lambda: rank.take_while(anything),
        lambda: rank.rejection_resample(len, [0.5, 0.5], seed=0),
    ):
        with pytest.raises(hr.ArgumentError, match=r"fewer steps .* Put it before batch"):
            drop()
    assert len(list(numbers(9).batch(4).for_rank(0, 1).filter(anything))) == 3


def test_worker_processes_and_a_profile():
    rank = numbers(9).batch(4).map(np.negative, 1, processes=True).for_rank(0, 2, pad=True)
    assert joined([rank]) == [[0, -1], [-4, -5], [-8]]
    assert "for_rank" in str(rank.profile())


@pytest.mark.parametrize("stage", [Dataset.cache, lambda batches: batches.rebatch(BATCH)])
def test_pad_counts_the_rows_of_the_longer_lanes_behind_any_stage(stage):
    for rows, count in [(numbers(25), 25), (stream(49), 49)]:
        found = joined(world(stage(lanes(rows)), 2, pad=True))
        assert sorted(np.concatenate(found)) == list(range(count))


@pytest.mark.parametrize("pad", [False, True])
def test_a_map_that_leaves_no_rows_to_slice_is_an_error(pad):
    with pytest.raises(hr.SpecError, match="belongs after for_rank"):
        list(numbers(8).batch(4).map(np.sum).for_rank(0, 2, pad))
    assert list(numbers(8).batch(4).for_rank(0, 2).map(np.sum)) == [1, 9]


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("regroup", [Dataset.rebatch, lambda ds, *size: ds.unbatch().batch(*size)])
def test_new_batches_after_for_rank_keep_the_ranks_in_step(regroup, drop):
    refused = 0
    for rows in range(16, 48):
        try:
            ranks = [regroup(rank, 2, drop) for rank in world(numbers(rows).batch(16), 4)]
        except hr.ArgumentError as error:
            refused += "drop_remainder=True" in str(error)
            ranks = [regroup(rank, 2, drop) for rank in world(numbers(rows).batch(16, True), 4)]
        assert len({len(list(rank)) for rank in ranks}) == 1
    assert 0 < refused <= 12


def test_only_a_last_batch_may_be_dropped():
    assert len(joined(world(stream(5).batch(4).repeat(3).cache(), 2))) == 3
    halved = stream(12).batch(4).map(lambda batch: batch[::4]).cache()
    with pytest.raises(hr.SpecError, match="fewer rows than there are ranks"):
        joined(world(halved, 2))
    assert joined(world(halved.rebatch(2), 2)) == [[0, 4]]


@pytest.mark.parametrize("make", [numbers, stream, lambda rows: numbers(rows).shuffle(9, seed=0)])
@pytest.mark.parametrize("last", [Dataset.cache, lambda batches: batches])
@pytest.mark.parametrize(("rows", "sizes"), [(1023, [256, 256, 256, 255]), (500, [125] * 4)])
def test_the_slices_of_a_last_batch_differ_by_one_row(make, last, rows, sizes):
    batches = last(make(rows).batch(512))
    ranks = [np.concatenate(list(rank.iterator(0))) for rank in world(batches, 4)]
    assert list(map(len, ranks)) == sizes
    assert sorted(np.concatenate(ranks)) == list(range(rows))


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("make", [numbers, stream])
@pytest.mark.parametrize("between", [Dataset.cache, lambda batches: batches.skip(1).repeat(2)])
def test_a_map_before_for_rank_sees_the_whole_batch(make, between, pad):
    batches = between(make(30).batch(8).map(lambda batch: batch - batch.mean())).prefetch(1)
    assert joined(world(batches, 4, pad)) == [batch.tolist() for batch in batches]


def test_a_state_holds_after_a_map_is_moved_behind_for_rank():
    batches = shuffled(48).batch(BATCH)
    before = batches.map(negated).take(3).for_rank(0, 2).iterator(0)
    next(before)
    after = iter(batches.take(3).for_rank(0, 2).map(negated))
    after.load_state_dict(before.state_dict())
    assert joined([after]) == joined([before])
