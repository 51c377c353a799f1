"""`load_state_dict(strict=False)`."""

import json
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset

NAMES = "abc"


@pytest.fixture(autouse=True)
def _files():
    for number, name in enumerate(NAMES):
        Path(name).write_text("".join(f"{1000 * number + n}\n" for n in range(600)))


def source(name):
    return hr.TextLineDataset(name).shuffle(20, seed=ord(name)).map(int)


def mixed(**weights):
    return Dataset.mix({name: source(name) for name in weights}, weights, stop="never")


def after(dataset, steps):
    with iter(dataset) as first:
        return list(islice(first, steps)), json.loads(json.dumps(first.state_dict()))


def resumed(dataset, state, steps, **options):
    with iter(dataset) as second:
        second.load_state_dict(state, strict=False, **options)
        second.load_state_dict(second.state_dict())  # It is one of the new plan now.
        return list(islice(second, steps))


def flat(batches):
    return [int(n) for batch in batches for n in np.ravel(batch)]


def assert_each_source_went_on(found):
    for number, name in enumerate(NAMES):
        own = [n for n in found if n // 1000 == number]
        assert own == flat(islice(Dataset.mix([source(name)], stop="never"), len(own)))


def test_new_weights_sources_and_sizes():
    before, state = after(mixed(a=1, b=1).batch(4).take(20), 10)
    changed = mixed(c=1, b=3).batch(8).take(15)
    with pytest.raises(hr.StateError, match="pass strict=False"):
        iter(changed).load_state_dict(state)
    later = resumed(changed, state, 99)
    assert Counter(n // 1000 for n in flat(later)) == {1: 30, 2: 10}
    assert_each_source_went_on(flat(before + later))


def test_a_source_with_no_weight_keeps_its_place():
    first, state = after(mixed(a=1, b=1), 30)
    with iter(mixed(a=0, b=1)) as paused:
        paused.load_state_dict(state, strict=False)
        second, state = list(islice(paused, 9)), paused.state_dict()
    assert_each_source_went_on(flat(first + second + resumed(mixed(a=1, b=1), state, 30)))


def test_with_no_change_it_is_exact():
    def rows(count):
        packed = mixed(a=2, b=1).map(lambda n: np.full(n % 5, n)).pack(8)
        return packed.map(lambda row: row["input_ids"]).take(count)

    before, state = after(rows(20), 11)
    for count in 20, 30:
        assert flat(before + resumed(rows(count), state, 99)) == flat(rows(count))


@pytest.mark.filterwarnings("ignore:for_rank")
@pytest.mark.parametrize(("then", "now"), [(4, 12), (12, 4)])
def test_ranks_go_on_with_another_batch_size(then, now):
    runs = [after(mixed(a=1, b=1).batch(then).for_rank(rank, 2), 7) for rank in range(2)]
    before = flat(flat(step) for step in zip(*(batches for batches, _ in runs), strict=True))
    plans = [mixed(a=1, b=2, c=1).batch(now).for_rank(rank, 4) for rank in range(4)]
    later = zip(*(resumed(plan, runs[1][1], 5) for plan in plans), strict=True)
    found = before + flat(map(flat, later))
    assert len(found) == 7 * then + 5 * now
    assert_each_source_went_on(found)


def lanes(size, **weights):
    rows = mixed(**weights).batch(size)
    return Dataset.from_lanes(4, lambda lane: rows.partition(4, lane))


def assert_each_lane_went_on(batches):
    for lane in range(4):
        found = flat(np.split(np.asarray(batch), 4)[lane] for batch in batches)
        for number, name in enumerate(NAMES):
            own = [n for n in found if n // 1000 == number]
            alone = Dataset.mix([source(name)], stop="never").partition(4, lane)
            assert own == flat(islice(alone, len(own)))


@pytest.mark.parametrize(("then", "now"), [(2, 5), (5, 2)])
def test_lanes_go_on_with_another_batch_size(then, now):
    runs = [after(lanes(then, a=1, b=1).for_rank(rank, 2), 7) for rank in range(2)]
    before = list(map(np.concatenate, zip(*(batches for batches, _ in runs), strict=True)))
    later = resumed(lanes(now, b=1, c=1).for_rank(0, 1), [state for _, state in runs], 6)
    assert_each_lane_went_on(before + later)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_goes_on(workers):
    loader = lanes(2, a=1, b=1).to_dataloader(num_workers=workers)
    before = list(islice(loader, 7))
    changed = lanes(5, b=1, c=2).to_dataloader(num_workers=workers, strict=False)
    changed.load_state_dict(loader.state_dict())
    assert_each_lane_went_on(before + list(islice(changed, 6)))


def packed(length, strategy, **weights):
    rows = mixed(**weights).map(lambda n: 10 * n + np.arange(1, 6)).pack(length, strategy=strategy)
    return rows.map(lambda row: row["input_ids"][row["segment_ids"] > 0])


@pytest.mark.parametrize(
    ("strategy", "weight", "repeated"), [("concat", 1, 0), ("concat", 9, 2), ("best_fit", 9, 20)]
)
def test_pack_loses_nothing_and_repeats_only_what_it_held(strategy, weight, repeated, monkeypatch):
    monkeypatch.setattr("headrace._ops.tokens.pack.WINDOW_ROWS", 4)
    before, state = after(packed(11, strategy, a=1, b=1), 7)
    tokens = flat(before + resumed(packed(16, strategy, a=1, b=weight), state, 120))
    assert len(tokens) - len(set(tokens)) == repeated
    for name in "ab":
        early = islice(Dataset.mix([source(name)], stop="never"), 25)
        assert {10 * int(n) + at for n in early for at in range(1, 6)} <= set(tokens)


def test_other_changes_are_refused():
    _, state = after(mixed(a=1, b=1).batch(2), 3)
    longer = Dataset.mix({"a": source("a").skip(1), "b": source("b")}).batch(2)
    with pytest.raises(hr.StateError, match=r"the source 'a' has other stages.*another name"):
        resumed(longer, state, 1)
    with pytest.raises(hr.StateError, match="outside the mixture's sources"):
        resumed(mixed(a=1, b=1).skip(1).batch(2), state, 1)
    with pytest.raises(hr.StateError, match="only to mix and pack"):
        resumed(source("a").batch(3), after(source("a").batch(2), 1)[1], 1)
    Path("b").write_text(Path("b").read_text() + "1600\n")
    with pytest.raises(hr.StateError, match="the files of the source 'b' have changed"):
        resumed(mixed(a=1, b=2).batch(2), state, 1)
    assert resumed(mixed(a=1, c=2).batch(2), state, 1)
