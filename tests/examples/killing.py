"""Runs the example several times, each in a process of its own, and kills it where it is told to.

    python killing.py FRAMEWORK RUNS

RUNS is JSON: a list of `{"arguments": [...], "kill": ["learn" or "save", count] or null}`. The
framework is imported once and the runs are forked, since that import is most of the time.
"""

import hashlib
import json
import os
import signal
import sys
import traceback
from collections import Counter
from importlib import import_module

import numpy as np

from examples.spectra.__main__ import main


def digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()


def run(trainer, arguments, kill):
    calls = Counter()

    def reached(place):
        calls[place] += 1
        if kill == [place, calls[place]]:
            os.kill(os.getpid(), signal.SIGKILL)

    # Keras's own step gets the batch as one pair, and on the PyTorch backend it runs eagerly.
    keras = getattr(trainer, "keras", None)
    owner, name = (keras.Sequential, "train_step") if keras else (trainer, "learn")
    learn, savez = getattr(owner, name), np.savez

    def watched_learn(*args):
        print("batch", digest(*(args[-1] if keras else args[-2:])), flush=True)
        reached("learn")
        return learn(*args)

    def watched_savez(file, *args, **named):
        reached("save")
        savez(file, *args, **named)

    setattr(owner, name, watched_learn)
    np.savez = watched_savez
    main(arguments)


if __name__ == "__main__":
    if sys.argv[1] == "keras":
        sys.modules["tensorflow"] = None  # Keras imports it on any backend, if it can.
    trainer = import_module(f"examples.spectra.with_{sys.argv[1]}")
    if sys.argv[1] == "torch":
        import_module("torch._dynamo")  # Which the first optimizer imports.
    for each in json.loads(sys.argv[2]):
        if not (child := os.fork()):
            try:
                run(trainer, **each)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            sys.stdout.flush()
            os._exit(0)
        print("exit", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)  # A framework takes a second to tear down.
