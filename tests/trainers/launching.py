"""Runs a function as the ranks of a job, as torchrun would, without an import for each rank.

A server process imports the job's module once and forks the ranks of each run. In a test:

    with launcher("trainers.ddp_job", folder) as launch:
        job = launch("train", ranks=2, epochs=3)    # Calls train(epochs=3) in each rank.

In the job, `record` keeps a value for the test, and `kill` ends all the ranks with SIGKILL.
"""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

TESTS = Path(__file__).parents[1]
GRACE = 5
"""The seconds that the other ranks get to fail by themselves once one has failed."""


def record(kind, value):
    """Keeps a JSON value. It is written at once, so that it outlives a kill."""
    with Path(os.environ["RECORDS"], os.environ.get("LOCAL_RANK", "0")).open("a") as file:
        file.write(json.dumps([kind, value]) + "\n")


def kill():
    """Kills all the ranks and their workers, once every rank has come here."""
    distributed = import_module("torch.distributed")
    if distributed.is_initialized():
        distributed.barrier()
    os.killpg(0, signal.SIGKILL)


@dataclass
class Job:
    codes: list
    records: list
    output: str

    def recorded(self, kind):
        """For each rank, its values of this kind. An exception is recorded as an "error"."""
        return [[value for key, value in own if key == kind] for own in self.records]


@contextmanager
def launcher(module, folder, **environment):
    """Gives `launch(function, ranks, ends, timeout, **arguments)`, which returns a `Job`.

    `ends` is how the job must end: "well", "killed", "failed", or None for any of these. With
    `ranks=None` it is one process without torchrun's variables. The arguments are JSON, in which a
    path becomes a string.
    """
    from loopback import pinned_environment  # The server need not import pytest.

    env = pinned_environment(folder) | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(TESTS), env.get("PYTHONPATH")]))
    env |= {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1", **environment}
    command, pipe = [sys.executable, "-m", "trainers.launching", module], subprocess.PIPE

    def launch(function, ranks=None, ends="well", timeout=120, **arguments):
        records = Path(tempfile.mkdtemp(dir=folder))
        request = [function, arguments, ranks, timeout, records]
        print(json.dumps(request, default=str), file=server.stdin, flush=True)
        codes = json.loads(server.stdout.readline())
        files = sorted(records.glob("[0-9]*"))
        lines = [list(map(json.loads, file.read_text().splitlines())) for file in files]
        job = Job(codes, lines, (records / "output").read_text())
        assert codes is not None, f"the job hung:\n{job.output}"
        killed = set(codes) == {-signal.SIGKILL}
        ended = "killed" if killed else "failed" if any(codes) else "well"
        assert ends in (ended, None), f"the ranks ended with {codes}:\n{job.output}"
        return job

    with subprocess.Popen(
        command, cwd=folder, env=env, stdin=pipe, stdout=pipe, text=True
    ) as server:
        yield launch


def _be_rank(function, arguments, records, variables):
    try:
        os.environ.update({name: str(value) for name, value in variables.items()}, RECORDS=records)
        Path(records, os.environ.get("LOCAL_RANK", "0")).touch()
        output = os.open(Path(records, "output"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(output, 1)
        os.dup2(output, 2)
        function(**arguments)
        sys.stdout.flush()
        os._exit(0)
    except BaseException as error:
        traceback.print_exc()
        record("error", "".join(traceback.format_exception_only(error)))
    finally:
        os._exit(1)


def _run(function, arguments, ranks, timeout, records):
    """The exit code of each rank, or None if the job hung."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    world = {"WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks, "GROUP_RANK": 0}
    world |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TORCHELASTIC_RUN_ID": "test"}
    pids = []
    for rank in range(ranks or 1):
        if not (pid := os.fork()):
            os.setpgid(0, pids[0] if pids else 0)
            variables = world | {"RANK": rank, "LOCAL_RANK": rank} if ranks else {}
            _be_rank(function, arguments, records, variables)
        pids.append(pid)
        os.setpgid(pid, pids[0])  # In both processes, since either may run first.

    # No rank is reaped before the last kill, so that the group's id cannot pass to a stranger.
    deadline, failed, peek = time.monotonic() + timeout, False, os.WEXITED | os.WNOHANG | os.WNOWAIT
    while time.monotonic() < deadline:
        ended = [os.waitid(os.P_PID, pid, peek) for pid in pids]
        if all(ended):
            break
        if not failed and any(each and each.si_status for each in ended):
            deadline, failed = time.monotonic() + GRACE, True
        time.sleep(0.01)
    with suppress(ProcessLookupError):
        os.killpg(pids[0], signal.SIGKILL)
    codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]
    return codes if all(ended) or failed else None


def _serve(name):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a framework prints is no answer.
    gc.disable()
    module = import_module(name)
    import_module("torch._dynamo")  # The first optimizer of each rank would import it.
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        function, *rest = json.loads(line)
        print(json.dumps(_run(getattr(module, function), *rest)), file=answers, flush=True)
    os._exit(0)  # A framework takes a second to tear down.


if __name__ == "__main__":
    _serve(sys.argv[1])
