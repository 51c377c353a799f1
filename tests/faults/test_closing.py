"""Iterators that are closed, interrupted or shared at awkward moments."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults.readers import NUMBERS, STREAMS, block_bytes, number
from faults.watching import eventually

import headrace as hr
from headrace._core import pool as pools
from headrace._core.settings import tuned
from headrace._ops import interleave, parallel

D = hr.Dataset

WAYS = {
    "plain": lambda fn: D.range(50).map(fn),
    "threads": lambda fn: D.range(50).map(fn, 2),
    "prefetch": lambda fn: D.range(50).map(fn).prefetch(2),
    "interleave": lambda fn: D.range(50).interleave(lambda x: D.from_tensors(x).map(fn), 2, 1, 2),
}


def acting_at_five(way, act):
    """An iterator whose function calls `act` with it, once."""
    waiting = [act]

    def function(x):
        if x == 5 and waiting:
            waiting.pop()(elements)
        return x

    dataset = WAYS[way](function)
    elements = iter(dataset)
    return dataset, elements


def rest_after(dataset, state):
    with iter(dataset) as elements:
        elements.load_state_dict(json.loads(json.dumps(state)))
        return list(elements)


@pytest.mark.parametrize("way", WAYS)
def test_a_function_may_close_its_own_iterator(way):
    dataset, elements = acting_at_five(way, hr.DatasetIterator.close)
    found = list(elements)
    assert len(found) <= 6
    assert found + rest_after(dataset, elements.state_dict()) == list(range(50))


@pytest.mark.parametrize("way", WAYS)
def test_a_signal_handler_may_take_the_state_and_close(way):
    """As a job does that is told to leave its machine."""
    states, handled = [], threading.Event()

    def leave(*_):
        states.append(elements.state_dict())
        elements.close()
        handled.set()

    def send(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        while not handled.wait(0.05):  # One that comes just before a wait does not end it.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    dataset, elements = acting_at_five(way, send)
    usual = signal.signal(signal.SIGUSR1, leave)
    try:
        found = list(elements)
        assert handled.wait(20)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert found + rest_after(dataset, elements.state_dict()) == list(range(50))
    rest = rest_after(dataset, states[0])
    assert rest == list(range(50 - len(rest), 50))
    assert len(found) - (50 - len(rest)) in (0, 1)


def test_a_function_that_reads_its_own_iterator_is_told_so():
    _, elements = acting_at_five("plain", next)
    with pytest.raises(hr.StateError, match="inside its own next"), elements:
        list(elements)


def test_ctrl_c_while_a_thread_starts_leaves_no_thread(monkeypatch):
    started, start = [], threading.Thread.start

    def interrupted(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pools._Pool().start(list)
    assert eventually(lambda: not started[0].is_alive())


@pytest.mark.parametrize("reader", STREAMS)
def test_many_iterators_of_one_dataset_on_many_threads(reader):
    write, read = STREAMS[reader]
    dataset, together = read(write()).prefetch(40), threading.Barrier(8, timeout=20)

    def some(count):
        together.wait()
        with tuned(block_bytes=block_bytes(reader)), dataset.iterator(0) as elements:
            return [number(element) for _, element in zip(range(count), elements, strict=False)]

    counts = [1, 2, 10, 50, 100, 599, 600, 601]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(some, counts)) == [NUMBERS[:count] for count in counts]


def test_threads_get_an_epoch_each():
    def dataset():
        return D.range(100).shuffle(100, seed=0).batch(100)

    shared, alone = dataset(), dataset()
    with ThreadPoolExecutor(8) as threads:
        found = threads.map(lambda _: shared.get_single_element().tolist(), range(64))
        assert sorted(found) == sorted(alone.get_single_element().tolist() for _ in range(64))


@pytest.mark.parametrize(
    "build",
    [
        lambda fn, threads: D.range(200).map(fn, threads),
        lambda fn, threads: D.range(60).interleave(
            lambda x: D.range(x, x + 9).map(fn), 40, num_parallel_calls=threads
        ),
    ],
)
def test_a_stage_takes_no_more_than_the_most_threads(build, monkeypatch):
    monkeypatch.setattr(parallel, "MOST_THREADS", 3)
    monkeypatch.setattr(interleave, "MOST_THREADS", 3)
    before, busy = pools.pool._busy, []

    def watched(x):
        busy.append(pools.pool._busy - before)
        threading.Event().wait(0.0002)
        return x

    assert list(build(watched, 10**9)) == list(build(abs, None))
    assert 0 < max(busy) <= 2 * 3  # As one thread starts, another may be ending.


def test_the_states_of_chained_interleaves_stay_small():
    dataset = D.range(1000)
    for _ in range(6):
        dataset = dataset.interleave(lambda x: D.range(3 * x, 3 * x + 3), cycle_length=8)
    dataset = dataset.take(300)
    expected = list(dataset)
    with iter(dataset) as elements:
        for done in range(1, 300):
            next(elements)
            if done % 37 == 1:
                state = elements.state_dict()
                assert len(json.dumps(state)) < 5000
                assert rest_after(dataset, state) == expected[done:]
