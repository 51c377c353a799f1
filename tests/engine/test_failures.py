"""An error is an item: it comes in its place, keeps its type, and costs only its element."""

import gc
import logging
import sys
import time
import weakref

import numpy as np
import pytest

import headrace as hr

D = hr.Dataset


class OddError(Exception):
    def __init__(self, number, *, why):
        super().__init__(f"{number} is {why}")
        self.number = number


def reject_five(x):
    if np.any(x == 5):
        raise OddError(5, why="unwanted")
    return x


MODES = [
    {},
    {"vectorized": True},
    {"num_parallel_calls": 3},
    {"num_parallel_calls": 3, "vectorized": True},
]


@pytest.mark.parametrize("options", MODES)
@pytest.mark.parametrize("ahead", [0, 4])
def test_an_error_comes_after_the_good_elements_with_its_stage_and_line(options, ahead):
    dataset, line = D.range(9).map(reject_five, **options), sys._getframe().f_lineno
    elements = iter(dataset.prefetch(ahead))
    assert [next(elements) for _ in range(5)] == [0, 1, 2, 3, 4]
    with pytest.raises(OddError) as caught:
        next(elements)
    assert caught.value.__notes__ == [
        f"Raised in map(reject_five), added at test_failures.py:{line}."
    ]
    assert list(elements) == [6, 7, 8]


@pytest.mark.parametrize("options", MODES)
def test_an_error_beyond_a_take_never_shows(options):
    assert list(D.range(9).map(reject_five, **options).prefetch(8).take(5)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "build",
    [
        lambda ds: ds.batch(4),
        lambda ds: ds.take(7),
        lambda ds: ds.skip(7),
        lambda ds: ds.shuffle(3, seed=0).prefetch(1).repeat(2).cache(),
        lambda ds: ds.window(3, 1).flat_map(lambda window: window),
        lambda ds: ds.interleave(lambda x: D.range(x), 3, num_parallel_calls=2),
        lambda ds: D.range(2).interleave(lambda _: ds, 2, 3),
        lambda ds: D.sample_from_datasets([ds]),
    ],
)
def test_ignoring_an_error_late_is_as_if_the_element_had_not_been(build):
    late = build(D.range(12).map(reject_five)).ignore_errors()
    never = build(D.range(12).filter(lambda x: x != 5))
    assert [np.asarray(x).tolist() for x in late] == [np.asarray(x).tolist() for x in never]


def test_ignore_errors_reports_what_it_dropped(caplog):
    dropped = []
    dataset = D.range(7).map(reject_five).ignore_errors(log_warning=True, on_error=dropped.append)
    with caplog.at_level(logging.WARNING, "headrace"):
        assert list(dataset) == [0, 1, 2, 3, 4, 6]
    assert [error.number for error in dropped] == [5]
    assert "5 is unwanted" in caplog.text


def test_an_endless_repeat_of_nothing_but_errors_ends():
    assert list(D.range(5, 6).map(reject_five).repeat().ignore_errors()) == []


@pytest.mark.parametrize("stage", ["map", "filter", "take_while", "flat_map"])
def test_stop_iteration_in_a_function_is_not_the_end_of_the_data(stage):
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(getattr(D.range(3), stage)(lambda x: next(iter(()))))


def test_a_vectorized_function_that_does_not_keep_the_rows_is_refused():
    with pytest.raises(hr.SpecError, match=r"got 8 and returned int64\[1\]"):
        list(D.range(8).map(lambda x: x[:1], vectorized=True).ignore_errors())
    with pytest.raises(TypeError, match="a bool for each row"):
        list(D.range(8).filter(lambda x: x, vectorized=True))


def test_a_result_that_does_not_fit_the_signature_names_it():
    signature = hr.TensorSpec((), np.int16)
    assert next(iter(D.range(2).map(int, output_signature=signature))).dtype == np.int16
    for fn in (lambda x: 0.5, lambda x: [x], lambda x: x + 2**20, lambda x: "a"):
        with pytest.raises(hr.SpecError, match="output_signature"):
            list(D.range(2).map(fn, output_signature=signature))


def test_an_interrupt_loses_and_repeats_nothing():
    interrupts = [KeyboardInterrupt]

    def interrupted(x):
        if x == 6 and interrupts:
            raise interrupts.pop()
        return x

    batches = iter(D.range(12).map(interrupted).batch(4).ignore_errors())
    assert next(batches).tolist() == [0, 1, 2, 3]
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    assert [batch[0] for batch in batches] == [4, 8]


def test_an_error_that_ends_a_loop_frees_the_chain_without_the_collector():
    gc.disable()
    try:
        elements = iter(D.range(10**6).map(reject_five).prefetch(2))
        alive = weakref.ref(elements)
        try:
            list(elements)
        except OddError:
            del elements
        # Without the GIL, the thread that made the error frees it, when that thread next wakes.
        for _ in range(300):
            time.sleep(0.01 * (alive() is not None))
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("stage", "build"),
    [
        ("split(<lambda>)", lambda ds: ds.split([0.5, 0.5], key=lambda x: {}[x])[0]),
        ("unique", lambda ds: ds.map(lambda x: {x}).unique()),
        ("window", lambda ds: ds.map(lambda x: (x, x) if x else x).window(2)),
        ("rebatch", lambda ds: ds.map(abs).rebatch(2)),
        (
            "ignore_errors(<lambda>)",
            lambda ds: ds.map(lambda x: {}[x]).ignore_errors(on_error=lambda error: [][0]),
        ),
    ],
)
def test_an_error_names_the_stage_that_the_user_added(stage, build):
    with pytest.raises((LookupError, hr.HeadraceError)) as raised:
        list(build(D.range(4)))
    assert raised.value.__notes__[-1].startswith(f"Raised in {stage}, added at test_failures.py:")


def test_an_element_that_unique_cannot_hash_costs_only_itself():
    dataset = D.range(6).map(lambda x: {x} if x == 2 else x // 2).unique().ignore_errors()
    assert dataset.batch(9).get_single_element().tolist() == [0, 1, 2]
