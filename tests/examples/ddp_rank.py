"""One rank of the DDP example, which prints a line of JSON for each batch that it learns from.

After `HALT_AFTER` steps it waits to be killed.
"""

import ctypes
import json
import os
import signal
from itertools import count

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


if __name__ == "__main__":
    # torchrun gives each rank a session of its own, so a rank would outlive it.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    ddp.learn = watched_learn
    ddp.main()
