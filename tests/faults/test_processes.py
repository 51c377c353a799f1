"""Faults that need a process of their own."""

import os
import signal
import subprocess
import sys

import pytest
from faults.watching import eventually, has_ended, output_of

import headrace as hr


def test_forks_signals_and_few_descriptors_leave_the_rows_right_and_nothing_behind():
    done = output_of("lifetimes", 64).split()
    assert done == ["fork", "fork_with_workers", "ctrl_c", "sigterm", "many_files"]


STUCK = """
import os, re, subprocess, sys, time, headrace as hr

def stuck(x):
    if x:
        child = subprocess.Popen(["sleep", "600"])
        print(os.getpid(), child.pid, flush=True)
        re.match("(a+)+b", "a" * 99)  # It holds the GIL.

elements = iter(hr.Dataset.range(2).map(stuck, 1, processes=True))
next(elements)
if not os.fork():  # As a DataLoader's worker does, it inherits the pipes and lives on.
    sys.stdin.read()
    os._exit(0)
next(elements)
"""


def test_a_stuck_worker_and_its_children_end_with_a_killed_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK], **pipes) as parent:
        worker, child = map(int, parent.stdout.readline().split())
        parent.kill()
        if not eventually(lambda: has_ended(worker) and has_ended(child)):
            os.killpg(worker, signal.SIGKILL)
            pytest.fail("they outlived their parent")


def test_after_a_worker_is_killed_the_next_call_goes_on_with_a_new_one():
    dataset = hr.Dataset.range(200).map(lambda x: (x, os.getpid()), 1, processes=True)
    with iter(dataset) as elements:
        found = [next(elements)]
        os.kill(worker := found[0][1], signal.SIGKILL)
        with pytest.raises(hr.WorkerError, match="signal 9"):
            found.extend(elements)
        assert has_ended(worker)
        found.extend(elements)
    assert [n for n, _ in found] == list(range(200))
    assert has_ended(found[-1][1])
