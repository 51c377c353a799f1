"""Real training processes, ended by SIGKILL and started again."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from importlib.metadata import version
from itertools import chain, product
from pathlib import Path

import pytest

JOB = Path(__file__).with_name("job.py")
BACKENDS = ["torch", "jax", "tensorflow"]


@pytest.fixture
def run(backend, tmp_path):
    def run(*jobs, before=()):
        """Starts a process for each job at once, and gives the results that each one printed."""
        env = {"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path), "GLOO_SOCKET_IFNAME": "lo"}
        env["XLA_FLAGS"] = ""  # One device for each rank.
        processes = [
            subprocess.Popen(
                [sys.executable, JOB, *(json.dumps(each, default=str) for each in (*before, job))],
                env=os.environ | env,
                stdout=subprocess.PIPE,
                text=True,
            )
            for job in jobs
        ]
        try:
            printed = [process.communicate(timeout=300)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
        for job, process in zip(jobs, processes, strict=True):
            # The first rank to be killed may take the others with it.
            allowed = {-signal.SIGKILL, *([1, -signal.SIGABRT] if "ranks" in job else [])}
            assert process.returncode in (allowed if job.get("kill") else {0})
        return [
            [json.loads(line) for line in out.split("\n") if line[:1] == "{"] for out in printed
        ]

    return run


# The frequency of backups, the epoch and step of each kill, and where the last run must start.
KILLS = {
    "both": (1, [(0, None), (1, 2)], (1, 3)),
    "in mid-epoch": ("epoch", [(1, 2)], (1, 0)),
    "at an epoch's end": ("epoch", [(1, None)], (2, 0)),
}
CASES = [
    *product(BACKENDS, ["known", "unknown"], KILLS),
    *product(BACKENDS, ["endless"], ["both"]),
]
QUICK = ("jax", "unknown", "both")


@pytest.mark.parametrize(
    ("backend", "kind", "kills"),
    [QUICK, *(pytest.param(*case, marks=pytest.mark.slow) for case in CASES if case != QUICK)],
)
def test_a_killed_fit_ends_as_an_unbroken_one(run, kind, kills, tmp_path):
    save_freq, places, (epoch, step) = KILLS[kills]
    job = {"kind": kind, "folder": tmp_path / "backup", "save_freq": save_freq}
    [(resumed, whole)] = run(job, before=[job | {"kill": place} for place in places])
    assert resumed["epochs"] == [whole["epochs"][epoch][step:], *whole["epochs"][epoch + 1 :]]
    assert resumed["weights"] == pytest.approx(whole["weights"], rel=1e-6)


def on_ranks(job, world_size, folder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    return [
        job | {"ranks": (rank, world_size, port), "folder": folder / str(rank)}
        for rank in range(world_size)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "jax"])
@pytest.mark.parametrize(("save_freq", "kill", "left"), [(1, (1, 0), 8), ("epoch", (1, None), 6)])
def test_two_ranks_resume_on_three(run, backend, save_freq, kill, left, tmp_path):
    if backend == "torch" and version("keras").startswith("3.12"):
        pytest.skip("this Keras does not average gradients between PyTorch's ranks")
    job = {"kind": "for_ranks", "save_freq": save_freq}
    run(*on_ranks(job | {"kill": kill}, 2, tmp_path))
    shutil.copytree(tmp_path / "0", tmp_path / "2")
    ranks = run(*on_ranks(job, 3, tmp_path))
    [[whole]] = run(job)
    # Before these, Keras has looked at a batch to build the model.
    slices = zip(*(resumed["made"][-left:] for [resumed] in ranks), strict=True)
    assert [list(chain(*parts)) for parts in slices] == whole["made"][-left:]
    for [resumed] in ranks:
        assert resumed["weights"] == pytest.approx(whole["weights"], rel=1e-5)
