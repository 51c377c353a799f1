"""Stages that hold rows or carry a value resume exactly, at a cost that does not grow."""

import json
from collections import deque, namedtuple
from itertools import islice

import numpy as np
import pytest
from stored.elements import plain

import headrace as hr
from headrace import Dataset as D
from headrace._plan.stamps import sealed
from headrace._plan.stored.packed import packed
from headrace.testing import assert_resumes

pytestmark = pytest.mark.filterwarnings("ignore:for_rank cannot be pushed down")


class Counted:
    def __init__(self, fn):
        self.fn, self.calls, self.__name__ = fn, 0, "counted"

    def __call__(self, *arguments):
        self.calls += 1
        return self.fn(*arguments)


def tokens(x):
    return np.full(1 + x * 7919 % 23, x)


def itself(x):
    return x


def batched(key, window):
    return window.batch(10**6)


def add(total, row):
    return total + len(row), total


STAGES = {
    "buckets": lambda ds: ds.bucket_by_sequence_length(len, [6, 12, 18], [4, 8, 4, 4]),
    "windows": lambda ds: ds.map(len).group_by_window(lambda n: n % 3, batched, 4).rebatch(4),
    "resample": lambda ds: (
        ds.map(len).rejection_resample(lambda n: n % 2, [0.3, 0.7], seed=1).batch(4)
    ),
    "scan": lambda ds: ds.scan(np.int64(0), add).batch(4),
}


def stopped(dataset, steps, following=5):
    with iter(dataset) as elements:
        deque(islice(elements, steps), 0)
        state = json.loads(json.dumps(elements.state_dict()))
        assert len(json.dumps(state)) < 50_000
        return state, plain(list(islice(elements, following)))


def resumed(dataset, state, following=5):
    with iter(dataset) as elements:
        elements.load_state_dict(state)
        return plain(list(islice(elements, following)))


def cost(build, fn, steps, following=5):
    """The calls of `fn` for resuming and reading on, which must give the right elements."""
    state, rest = stopped(build(Counted(fn)), steps, following)
    counted = Counted(fn)
    assert resumed(build(counted), state, following) == rest
    return counted.calls


@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
@pytest.mark.parametrize("how", ["alone", "shuffled", "for_rank", "lanes"])
def test_resuming_costs_the_same_at_any_step(stage, how):
    def build(fn):
        rows = D.range(1000).repeat().map(fn)
        if how == "lanes":
            lanes = D.from_lanes(
                2, lambda at: stage(rows.partition(2, at)).map(lambda *_: np.zeros(4))
            )
            return lanes.for_rank(1, 2)
        batches = stage(rows.shuffle(5, seed=0) if how == "shuffled" else rows)
        return batches.for_rank(1, 2) if how == "for_rank" else batches

    assert max(cost(build, tokens, 60), cost(build, tokens, 600)) < 150


@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
def test_a_loader_resumes_on_other_ranks_at_the_same_cost(stage):
    pytest.importorskip("torch")

    def loader(fn, world_size):
        batches = stage(D.range(1000).repeat().map(fn))
        return batches.to_dataloader(rank=0, world_size=world_size)

    for steps in (60, 600):
        first = loader(Counted(tokens), 2)
        deque(islice(first, steps), 0)
        second = loader(counted := Counted(tokens), 4)
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        expected = next(islice(loader(Counted(tokens), 4), steps, None))
        assert str(next(iter(second))) == str(expected)
        assert counted.calls < 150


def sometimes_failing(fn, period):
    def failing(*arguments):
        if np.ravel(arguments[-1])[0] % period == 3:
            raise ValueError
        return fn(*arguments)

    return failing


def changes_then_fails(state, x):
    state["sum"] += x
    if x % 7 == 3:
        raise ValueError
    return state, state["sum"].copy()


@pytest.mark.parametrize("batch", [1, 5])
@pytest.mark.parametrize(
    "stage",
    [
        lambda ds: ds.group_by_window(sometimes_failing(lambda x: -x % 4, 7), batched, 3).unbatch(),
        lambda ds: ds.rejection_resample(sometimes_failing(lambda x: x % 2, 7), [0.3, 0.7], seed=1),
        lambda ds: ds.scan({"sum": np.zeros(2)}, changes_then_fails),
        lambda ds: (
            ds.map(tokens)
            .bucket_by_sequence_length(sometimes_failing(len, 7), [8, 16], [2, 3, 4], [20])
            .unbatch()
        ),
    ],
)
def test_failures_and_the_last_groups_keep_their_places(stage, batch):
    rows = D.range(45).map(sometimes_failing(itself, 11))
    assert_resumes(stage(rows).ignore_errors(on_error=itself).batch(batch))


def test_rows_that_do_not_wait_are_not_given_to_the_key_function():
    def build(key):
        return D.range(10**6).group_by_window(key, batched, window_size_func=lambda k: 4 + 96 * k)

    # Ten rows wait for the rare key. The last window and the next one take the other nine.
    assert cost(build, lambda x: x % 25 == 0, 60, following=1) == 10 + 9


@pytest.mark.parametrize("buffer", [1, 5])
def test_the_gaps_between_the_rows_of_a_rare_key_are_passed_over(buffer):
    def build(fn):
        rows = D.range(30_001).map(fn).shuffle(buffer, seed=0)
        return rows.group_by_window(lambda x: x % 3000 == 0, batched, 50)

    assert cost(build, itself, 599, following=9) < 700


@pytest.mark.parametrize("seed", range(6))
def test_passing_over_every_gap_changes_nothing(seed, monkeypatch):
    monkeypatch.setattr("headrace._ops.waiting._shortest_gap", lambda source: 1)
    keys = np.random.default_rng(seed).geometric(0.5, 30)
    rows = [
        lambda ds: ds.repeat(2),
        lambda ds: ds.shuffle(4, seed=seed).prefetch(2),
        lambda ds: ds.interleave(lambda x: D.range(x, 30, 25), 3).scan(0, lambda s, x: (s + 1, x)),
    ][seed % 3](D.range(30))
    groups = rows.map(sometimes_failing(itself, 11)).group_by_window(keys.__getitem__, batched, 4)
    assert_resumes(groups.ignore_errors(on_error=itself))


def test_a_generator_is_not_started_again_for_each_gap():
    def build(generate):
        return D.from_generator(generate, np.int64).group_by_window(
            lambda x: x % 500 > 0, batched, 50
        )

    assert cost(build, lambda: iter(range(2000)), 38) == 1


def test_too_many_waiting_rows_are_found_again_by_their_keys():
    def build(fn):
        rows = D.range(10**6).map(fn).group_by_window(lambda x: x * x % 1009 % 3, batched, 400)
        return D.zip(rows, *[D.counter().scan(0, lambda s, x: (s, x)) for _ in range(90)])

    assert cost(build, itself, 30, following=2) < 3000


def test_too_many_groups_are_replayed():
    def build(key):
        rows = D.range(4000).group_by_window(key, batched, 2)
        return D.range(1).interleave(lambda _: rows, cycle_length=64)

    assert cost(build, lambda x: x % 1500, 700) > 1500


def test_what_earlier_rows_told_of_shapes_and_dtypes_is_kept():
    def rows():
        for x in range(24):
            yield {"ids": [x] * (x % 4), "pair": np.ones(2 if x else 1)}

    def buckets(boundaries, fixed):
        return D.from_generator(rows).bucket_by_sequence_length(
            lambda row: len(row["ids"]), boundaries, [3, 2, 1], pad_to_bucket_boundary=fixed
        )

    assert_resumes(lambda: buckets([1, 5], False))
    assert_resumes(lambda: buckets([4, 6], True))


def test_a_key_function_that_now_groups_otherwise_is_refused():
    def build(period):
        return D.range(99).group_by_window(Counted(lambda x: x % period), batched, 3)

    with pytest.raises(hr.StateError, match="rows that waited"):
        resumed(build(1), stopped(build(9), 2)[0])


def test_the_state_of_a_scan_comes_back_bit_for_bit():
    def build(fn):
        class Pair(namedtuple("Pair", "count rest")):
            def next(self):
                return self._replace(count=self.count + np.uint64(1))

        rest = {
            "nan": np.array([0x7FC00123, 0x80000000], np.uint32).view(np.float32),
            3: (np.float16(0.1), np.datetime64("2020-01-01"), None, np.zeros((0, 2), ">i2")),
            "text": (b"\xff\0", np.array([b"a", b""], object)),
        }
        return D.counter().scan(Pair(np.uint64(2**63), rest), fn)

    def step(state, x):
        return state.next(), (repr(state), state.rest["nan"].tobytes())

    assert cost(build, step, 600) == 5
    assert "replay" not in build(step).explain()


@pytest.mark.parametrize("first", [set(), np.zeros(10_000)], ids=["an object", "a large array"])
def test_a_state_that_cannot_be_saved_is_replayed(first):
    def build(fn):
        return D.counter().scan(first, fn)

    assert cost(build, lambda state, x: (state, x), 60) == 65
    assert "replay" in build(itself).explain()


def test_a_state_that_grows_is_replayed_from_where_it_last_fitted():
    def grow(state, x):
        return np.append(state, np.random.default_rng(x).random(100)), state.sum()

    assert 30 < cost(lambda fn: D.counter().scan(np.zeros(0), fn), grow, 60) < 50


def test_many_stages_share_the_room_in_a_state():
    def noise(state, x):
        return np.random.default_rng(x).random(1000), state[:1]

    lanes = D.from_lanes(64, lambda at: D.counter(at).scan(np.zeros(1000), noise).batch(1))
    state, rest = stopped(lanes, 3)
    assert resumed(lanes, state) == rest


@pytest.mark.parametrize("text", ["", "not packed", packed((len,)), packed((D.range(3),))])
def test_a_position_holds_only_plain_values(text):
    dataset = D.counter().scan(0, lambda state, x: (state, x))
    state, _ = stopped(dataset, 3)
    state["position"][1] = text
    with pytest.raises(hr.StateError, match="damaged"):
        resumed(dataset, sealed(state))
