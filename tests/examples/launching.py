"""An example under torchrun, through `ddp_rank.py`."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import Timer
from types import SimpleNamespace

import numpy as np

ROOT = Path(__file__).parents[2]


@contextmanager
def torchrun(ranks, arguments, env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    command += ["-m", "tests.examples.ddp_rank", *arguments]
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True) as job:
        watchdog = Timer(240, job.kill)
        watchdog.start()
        try:
            yield job
        finally:
            watchdog.cancel()
            job.kill()


def heard(job, ranks):
    """What a job prints, until it ends or all its ranks wait to be killed."""
    slices, halted, said = [[] for _ in range(ranks)], [], []
    for line in job.stdout:
        if not line.startswith("{"):
            said.append(line.strip())
        elif "halted" in (news := json.loads(line)):
            halted.append(news["halted"])
            if len(halted) == ranks:
                break
        else:
            slices[news["rank"]].append(news["rows"])
    # Ranks with unequal steps or unequal slices make no array.
    batches = np.concatenate(np.array(slices, np.float32), axis=1) if any(slices) else None
    return SimpleNamespace(batches=batches, halted=halted, said=said)
