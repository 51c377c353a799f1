"""Every operator, stopped at every step, at several block sizes and thread counts."""

import json
import random
from itertools import islice

import pytest
from pipelines import PIPELINES, STAGES, flaky, numbers, outcomes, stream
from tiers import first, one_in

import headrace as hr
from headrace._core.settings import tuned
from headrace._plan.node import KINDS
from headrace._plan.walks import walk
from headrace.testing import _outcomes, assert_resumes

D = hr.Dataset

SETTINGS = [
    {"block_bytes": 1, "threads": 1},
    {"block_bytes": 40, "threads": 3, "queue_bytes": 100},
    {"block_bytes": 1 << 20, "threads": 2},
]


EXPECTED_ERRORS = ("KeyError", "ZeroDivisionError", "SpecError", "FormatError", "MissingFileError")


def steps(elements):
    """The outcomes, and the state before each and at the end."""
    found, states = [], [elements.state_dict()]
    for outcome in _outcomes(elements):
        found.append(outcome)
        states.append(elements.state_dict())
    return found, [*states, elements.state_dict()]


def check_states(dataset, states, expected, ahead):
    with iter(dataset) as elements:
        for step, state in enumerate(states):
            elements.load_state_dict(state)
            assert list(islice(_outcomes(elements), ahead)) == expected[step : step + ahead], step


@pytest.mark.parametrize("others", first(1, [False, True]))
@pytest.mark.parametrize(("turn", "name"), list(enumerate(PIPELINES)), ids=list(PIPELINES))
def test_resumes_at_every_step_whatever_the_settings(turn, name, others, files):
    """A stage's three inputs come in a row, so each stage meets each setting as `turn`."""
    with tuned(**SETTINGS[turn % 3]):
        expected = outcomes(PIPELINES[name](files))
    assert expected
    assert not [r for r in expected if isinstance(r, str) and not r.startswith(EXPECTED_ERRORS)]
    for settings in (each for each in SETTINGS if (each is not SETTINGS[turn % 3]) == others):
        with tuned(**settings):
            found, states = steps(iter(PIPELINES[name](files)))
            assert found == expected
            ahead = 2 if others else len(expected) + 1
            check_states(PIPELINES[name](files), states, expected, ahead)


@pytest.mark.parametrize("name", one_in(4, PIPELINES))
def test_a_state_resumes_under_other_settings(name, files):
    expected = outcomes(PIPELINES[name](files))
    found, state = [], None
    for step in range(len(expected) + 1):
        with tuned(**SETTINGS[step % 3]), iter(PIPELINES[name](files)) as elements:
            if state:
                elements.load_state_dict(state)
            found += [outcome for _, outcome in zip([0], _outcomes(elements), strict=False)]
            state = elements.state_dict()
    assert found == expected


def test_the_pipelines_cover_every_operator(files):
    used = {node.kind for make in PIPELINES.values() for node in walk(make(files)._node)}
    operators = {kind for kind, cls in KINDS.items() if cls.__module__.startswith("headrace._ops")}
    operators -= {"for_rank", "from_lanes", "global_shuffle"}  # Each has a folder of tests.
    assert operators - used == {"rows"}, "only other stages make this one"


SCALAR_STAGES = [
    *(STAGES[name] for name in ("map vectorized", "map threads", "unbatch", "shuffle", "skip")),
    *(STAGES[name] for name in ("shuffle of 2", "filter vectorized", "concatenate", "scan")),
    *(STAGES[name] for name in ("sample", "cache")),
    lambda ds: ds.repeat(2),
    lambda ds: ds.prefetch(3),
    lambda ds: ds.ignore_errors(),
    lambda ds: ds.window(3, 2).flat_map(lambda window: window),
    lambda ds: ds.interleave(lambda x: D.range(x % 4), 3),
    lambda ds: ds.batch(3).rebatch(2).unbatch(),
]


@pytest.mark.parametrize("seed", first(15, range(40)))
def test_random_chains_resume(seed):
    def make():
        rng = random.Random(seed)
        dataset = rng.choice([numbers, stream, flaky])(30)
        for stage in rng.choices(SCALAR_STAGES, k=4):
            dataset = stage(dataset)
        return dataset

    with tuned(**SETTINGS[seed % 3]):
        expected, states = steps(make().take(40).iterator(epoch=seed % 2))
        check_states(make().take(40), states, expected, 4)
        with iter(make().take(40)) as elements:
            elements.load_state_dict(states[0])
            for outcome in expected:
                assert next(_outcomes(elements)) == outcome
                elements.load_state_dict(elements.state_dict())


@pytest.mark.parametrize("block_length", [1, 3])
@pytest.mark.parametrize("cycle", [5, 12, 100])
def test_a_wide_interleave_takes_its_turns_and_resumes(cycle, block_length):
    def part(x):
        return D.range(100 * x, 100 * x + x * 5 % 9)

    expected, waiting, places = [], [iter(part(x)) for x in range(16)], [None] * cycle
    while waiting or any(places):
        for at in range(cycle):
            places[at] = places[at] or (waiting.pop(0) if waiting else None)
            expected += (rows := list(islice(places[at] or (), block_length)))
            if len(rows) < block_length:
                places[at] = None
    dataset = D.range(16).interleave(lambda x: part(x).map(abs), cycle, block_length)
    assert list(dataset) == expected
    found, states = steps(iter(dataset))
    check_states(dataset, states, found, 8)


def test_an_iterator_may_be_closed_any_number_of_times():
    elements = iter(D.range(3))
    next(elements)
    for _ in range(2000):
        elements.close()
    assert elements.state_dict()["position"] == 1


def test_a_shuffle_that_is_resumed_at_every_step_does_not_replay_ever_more():
    calls = []
    dataset = D.range(400).map(lambda x: calls.append(x) or x).shuffle(4, seed=0)
    elements = iter(dataset)
    for _ in range(390):
        calls.clear()
        elements.load_state_dict(elements.state_dict())
        next(elements)
        assert len(calls) < 70


@pytest.mark.parametrize(
    "make",
    [
        lambda: stream(9).shuffle(4).repeat(2),
        lambda: D.range(4).flat_map(lambda x: D.range(5).shuffle(5)).repeat(2),
        lambda: D.range(4).interleave(lambda x: D.random().take(3), 2, num_parallel_calls=2),
        lambda: stream(6).shuffle(6).cache().repeat(2),
        lambda: D.sample_from_datasets([D.range(5), D.range(5, 9)]).random_map(
            lambda x, rng: x + rng.random()
        ),
    ],
)
def test_a_drawn_seed_travels_in_the_state(make):
    assert_resumes(make)


def test_a_long_shuffle_resumes_from_a_small_state():
    make = lambda: stream(300_000).shuffle(20_000, seed=0).batch(1000)  # noqa: E731
    whole = iter(make())
    for _ in range(270):
        next(whole)
    state = json.dumps(whole.state_dict())
    assert len(state) < 1000
    resumed = iter(make())
    resumed.load_state_dict(json.loads(state))
    assert [batch.tolist() for batch in resumed] == [batch.tolist() for batch in whole]


def test_a_shuffle_replays_a_bounded_stretch():
    calls = []
    make = lambda: D.range(10_000).map(lambda x: calls.append(x) or x).shuffle(50, seed=0)  # noqa: E731
    whole = iter(make())
    for _ in range(9000):
        next(whole)
    resumed = iter(make())
    resumed.load_state_dict(whole.state_dict())
    expected = next(whole)
    calls.clear()
    assert next(resumed) == expected
    assert len(calls) < 15 * 50


def test_the_harness_catches_a_function_with_a_state_of_its_own():
    rng = random.Random(0)
    with pytest.raises(AssertionError, match="resumed after 0 elements, element 0 is"):
        assert_resumes(D.range(5).map(lambda x: rng.random()))


def test_interleave_replays_its_input_once_for_all_its_open_inputs():
    def make():
        numbers = iter(range(30))
        return D.from_generator(lambda: numbers).interleave(lambda x: D.range(x % 7), 4)

    assert_resumes(make, steps=25)


def test_a_dataset_that_flat_map_reads_again_resumes():
    def make():
        shuffled = stream(4).shuffle(4)
        return D.range(3).flat_map(lambda _: shuffled)

    assert_resumes(make)


def test_an_iterator_that_has_been_read_from_is_not_taken_for_its_start():
    numbers = iter(range(30))
    elements = iter(D.from_generator(lambda: numbers).shuffle(3))
    next(elements)
    elements.load_state_dict(elements.state_dict())
    with pytest.raises(hr.StateError, match="the same iterator at each call"):
        next(elements)
