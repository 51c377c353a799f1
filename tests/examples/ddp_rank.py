"""One rank of the example that is named first, which prints a line of JSON for each batch that it
learns from.

After `HALT_AFTER` steps it waits to be killed.
"""

import ctypes
import json
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from itertools import count
from pathlib import Path

PR_SET_PDEATHSIG = 1
example = import_module(f"examples.{sys.argv.pop(1)}")
learn, steps = example.learn, count(1)


def tell(**news):
    # One write, so that the lines of two ranks do not mix.
    os.write(1, json.dumps(news).encode() + b"\n")


def watched_learn(model, optimizer, rows):
    tell(
        rank=int(os.environ["RANK"]),
        rows=(rows["input_ids"] if isinstance(rows, dict) else rows).tolist(),
    )
    loss = learn(model, optimizer, rows)
    if next(steps) == int(os.environ["HALT_AFTER"]):
        tell(halted=os.getpid())
        signal.pause()
    return loss


def thread_names():
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # It has just ended.
            yield name.read_text()


if __name__ == "__main__":
    # torchrun gives each rank a session of its own, so a rank would outlive it.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    example.learn = watched_learn
    example.main()
    # One of gloo's that is left can abort the interpreter as it exits, though only now and then.
    assert not [name for name in thread_names() if "gloo" in name]
