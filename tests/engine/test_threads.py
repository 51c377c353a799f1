"""Threads and processes: that they work at once, and that none outlives its iterator."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace as hr

D = hr.Dataset


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def python(script, **options):
    return subprocess.Popen(
        [sys.executable, "-c", f"import os, time, headrace as hr\n{script}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda fn: D.range(8).map(fn, num_parallel_calls=4),
        lambda fn: D.range(8).interleave(lambda x: D.from_tensors(fn(x)), 4, num_parallel_calls=4),
    ],
)
def test_parallel_calls_run_at_once_and_keep_the_order(build):
    barrier = threading.Barrier(4, timeout=20)
    assert list(build(lambda x: (barrier.wait(), x)[1])) == list(range(8))


@pytest.mark.parametrize(
    "build",
    [
        lambda fn: D.range(3).map(fn, 3, deterministic=False),
        lambda fn: D.range(3).interleave(lambda x: D.from_tensors(fn(x)), 3, 1, 3, False),
    ],
)
def test_without_determinism_a_slow_element_holds_up_no_other(build):
    go = threading.Event()
    elements = iter(build(lambda x: (x or go.wait(20), x)[1]))
    assert {next(elements), next(elements)} == {1, 2}
    go.set()
    assert list(elements) == [0]


def test_nested_parallel_stages_do_not_wait_on_each_other():
    def inner(x):
        return sum(D.range(20).map(lambda y: x + y, 2).prefetch(1))

    assert sum(D.range(20).map(inner, 3).map(abs, 2)) == 7600


@pytest.mark.parametrize("ending", ["close", "drop"])
@pytest.mark.parametrize(
    "build",
    [
        lambda: D.counter().map(abs, 3).prefetch(2).batch(2).prefetch(2),
        lambda: D.counter().interleave(lambda x: D.counter().prefetch(1), 4, 1, 2),
        lambda: D.counter().filter(lambda x: x < 1).prefetch(2).prefetch(2),
    ],
)
def test_an_abandoned_iterator_frees_its_threads(build, ending):
    def ours():
        return [thread for thread in threading.enumerate() if thread.name == "headrace"]

    elements = iter(build())
    next(elements)
    assert ours()
    if ending == "close":
        elements.close()
    else:
        del elements
    assert eventually(lambda: not ours())


def test_threads_that_share_an_iterator_get_each_element_once():
    elements = iter(D.range(20_000).map(abs).batch(7).unbatch().prefetch(50))
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda _: [*elements], range(4)))
    assert sorted(x for part in parts for x in part) == list(range(20_000))


def test_another_thread_can_close_an_iterator_that_would_wait_for_ever():
    elements = iter(D.counter().filter(lambda x: False).prefetch(1))
    threading.Timer(0.1, elements.close).start()
    assert list(elements) == []


def test_an_iterator_goes_on_in_a_forked_child():
    script = """
elements = iter(hr.Dataset.range(50).map(abs, 2).prefetch(3))
next(elements)
child = os.fork()
if child:
    os.waitpid(child, 0)
print(sum(elements), flush=True)
"""
    assert python(script).communicate(timeout=60)[0].split() == ["1225", "1225"]


@pytest.mark.parametrize("options", ["", "num_parallel_calls=2", "processes=True"])
def test_ctrl_c_ends_a_program_that_waits_for_a_function(options):
    script = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
slow = lambda x: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(600))
list(hr.Dataset.range(9).map(slow, {options}).prefetch(1))
"""
    with python(script) as process:
        worker = int(process.stdout.readline())
        # Python misses a signal that comes just as its main thread begins to wait for a lock.
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        try:
            assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert eventually(lambda: not is_running(worker))


def test_a_program_may_end_with_an_iterator_open():
    script = "elements = iter(hr.Dataset.counter().map(abs, 2).prefetch(2)); next(elements)"
    process = python(script)
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 0


def test_processes_give_the_same_elements_and_last_through_repeats():
    def draw(x, rng):
        return x, {"noise": rng.random(2), "text": f"row {x}"}, os.getpid()

    def run(**options):
        return (
            D.range(40)
            .random_map(draw, seed=0, **options)
            .repeat(3)
            .batch(120)
            .get_single_element()
        )

    here, there = run(), run(num_parallel_calls=2, processes=True)
    np.testing.assert_equal(there[:2], here[:2])
    workers = set(there[2].tolist())
    assert len(workers) <= 2
    assert os.getpid() not in workers
    assert not any(map(is_running, workers))


def test_an_error_in_a_process_keeps_its_type_and_place():
    class LocalError(Exception):
        def __init__(self, number, reason):
            super().__init__(f"{number}: {reason}")
            self.lock = threading.Lock() if number == 3 else None

    def picky(x):
        if x in (1, 3):
            raise LocalError(x, "no")
        return x

    errors = []
    dataset = D.range(5).map(picky, processes=True).ignore_errors(on_error=errors.append)
    assert list(dataset) == [0, 2, 4]
    assert [(type(error), str(error)) for error in errors] == [
        (LocalError, "1: no"),
        (LocalError, "3: no"),
    ]
    assert "in picky" in errors[0].__notes__[0]


@pytest.mark.parametrize(
    ("die", "told"),
    [(lambda: os._exit(3), "status 3"), (lambda: os.kill(os.getpid(), 9), "signal 9")],
)
def test_a_worker_that_dies_is_an_error_even_under_ignore_errors(die, told):
    dataset = D.range(99).map(lambda x: die() if x == 5 else x, 2, processes=True).ignore_errors()
    with pytest.raises(hr.WorkerError, match=told):
        list(dataset)


def test_a_dropped_iterator_ends_its_processes():
    elements = iter(D.counter().map(lambda x: os.getpid(), 2, processes=True).prefetch(2))
    worker = next(elements)
    del elements
    assert eventually(lambda: not is_running(worker))


def test_a_function_that_cannot_reach_a_process_says_so():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="must be picklable"):
        list(D.range(3).map(lambda x: lock.locked(), processes=True))


def test_closing_does_not_wait_for_each_busy_input_in_turn():
    go = threading.Event()

    def part(_):
        return D.range(2).map(lambda x: x and go.wait(60))

    elements = iter(D.range(80).interleave(part, 80, num_parallel_calls=80))
    assert not any(next(elements) for _ in range(80))
    closer = threading.Thread(target=elements.close)
    closer.start()
    closer.join(10)
    waiting = closer.is_alive()
    go.set()
    assert not waiting


@pytest.mark.parametrize("stages", ["", ".cache('kept')", ".shuffle(2, 0).prefetch(1)"])
def test_a_forked_child_leaves_its_parents_generator_alone(stages, tmp_path):
    script = f"""
import gc, sys
os.chdir({str(tmp_path)!r})
parent, shared = os.getpid(), iter(range(50))
def rows(source):
    try:
        yield from source
    finally:
        print("parent" if os.getpid() == parent else "child", flush=True)
anew = hr.Dataset.from_generator(lambda: rows(range(50))){stages}
once = hr.Dataset.from_generator(lambda: rows(shared))
iterators = [iter(anew), iter(once)]
total = sum(map(next, iterators))
for leave in "pass", "iterators.clear(); gc.collect()", "[each.close() for each in iterators]":
    if not (child := os.fork()):
        exec(leave)
        sys.exit()
    os.waitpid(child, 0)
print(total + sum(map(sum, iterators)), sum(anew), flush=True)
"""
    said = python(script).communicate(timeout=60)[0].split()
    assert [word for word in said if word != "parent"] == ["2450", "1225"]


@pytest.mark.parametrize("ahead", [0, 2])
def test_loading_a_state_does_not_end_the_pass_of_a_thread_that_reads(ahead):
    waiting, calls = threading.Event(), []

    def numbers():
        calls.append(None)
        yield from range(10)
        while len(calls) == 1:
            waiting.set()
            yield -1

    elements = iter(D.from_generator(numbers).filter(lambda x: x >= 0).prefetch(ahead))
    start = elements.state_dict()
    first = [next(elements) for _ in range(10)]
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(list, elements)
        waiting.wait()
        elements.load_state_dict(start)
        assert found.result(60) == first
