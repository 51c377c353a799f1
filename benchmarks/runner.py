"""Runs each case in a process of its own, so that a failure or a framework stays with its case."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from benchmarks import cases, page
from benchmarks.data import MissingInput
from benchmarks.harness import ROUNDS
from headrace._core.pool import thread_count

QUIET = {"TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": "", "NO_GCE_CHECK": "true"}


def run(names: Iterable[str], folder: Path, package: str = cases.__name__) -> list[str]:
    """Saves each case's rows in `folder` as it ends, and gives the names of those that failed."""
    failed = []
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        start = time.monotonic()
        with tempfile.NamedTemporaryFile("r") as answer:
            command = [sys.executable, "-m", __name__, package, name, answer.name]
            if subprocess.run(command, env=os.environ | QUIET).returncode:
                failed.append(name)
            elif results := page.from_json(answer.read()):
                page.save(folder, results)
                print(page.report(results), flush=True)
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return failed


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    processor = models[0] if models else platform.machine()
    rounds = f"best of {ROUNDS}"
    return f"{thread_count()} cores of {processor}, Python {platform.python_version()}, {rounds}"


def _measure(package: str, name: str, answer: str) -> None:
    results = {}
    try:
        results[name] = page.Result(_machine(), list(import_module(f"{package}.{name}").measure()))
    except MissingInput as error:
        print(f"  left as it was, since {error}", file=sys.stderr)
    Path(answer).write_text(page.to_json(results))


if __name__ == "__main__":
    _measure(*sys.argv[1:])
