"""The real petastorm, in a process and an environment of its own, since it needs old packages."""

from __future__ import annotations

import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
ENVIRONMENT = HERE.parents[1] / "build" / "petastorm"


def _python() -> Path:
    pins, installed = HERE / "requirements.txt", ENVIRONMENT / "installed.txt"
    python = ENVIRONMENT / "bin" / "python"
    if not installed.exists() or installed.read_text() != pins.read_text():
        if not (old := shutil.which("python3.11")):
            raise SystemExit("petastorm's pinned packages need python3.11, which is not on PATH")
        print("  installing petastorm, which is slow the first time", file=sys.stderr)
        subprocess.run([old, "-m", "venv", "--clear", ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", "--no-deps", "-r", pins], check=True)
        shutil.copy(pins, installed)
    return python


@contextmanager
def real_petastorm() -> Iterator[Callable[..., Any]]:
    """Gives a function that calls one of `peer.py` by name, with plain values as arguments."""
    unset = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment["PYTHONWARNINGS"] = "ignore"
    command, pipe = [_python(), HERE / "peer.py"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:

        def call(name: str, *args: Any, **options: Any) -> Any:
            assert process.stdin
            assert process.stdout
            process.stdin.write(pickle.dumps((name, args, options)))
            process.stdin.flush()
            result, failure = pickle.load(process.stdout)
            if failure:
                raise RuntimeError(f"petastorm failed:\n{failure}")
            return result

        yield call
