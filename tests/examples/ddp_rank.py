"""One rank of the DDP example, which prints a line of JSON for each batch that it learns from.

After `HALT_AFTER` steps it waits to be killed.
"""

import ctypes
import json
import os
import signal
from contextlib import suppress
from itertools import count
from pathlib import Path

from examples import ddp

PR_SET_PDEATHSIG = 1
learn, steps = ddp.learn, count(1)


def tell(**news):
    # One write, so that the lines of two ranks do not mix.
    os.write(1, json.dumps(news).encode() + b"\n")


def watched_learn(model, optimizer, rows):
    tell(rank=int(os.environ["RANK"]), rows=rows.tolist())
    learn(model, optimizer, rows)
    if next(steps) == int(os.environ["HALT_AFTER"]):
        tell(halted=os.getpid())
        signal.pause()


def thread_names():
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # It has just ended.
            yield name.read_text()


if __name__ == "__main__":
    # torchrun gives each rank a session of its own, so a rank would outlive it.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    ddp.learn = watched_learn
    ddp.main()
    # One of gloo's that is left can abort the interpreter as it exits, though only now and then.
    assert not [name for name in thread_names() if "gloo" in name]
