import os

import pytest
from faults.watching import eventually, open_files

from headrace._core.pool import pool


@pytest.fixture(autouse=True)
def _nothing_leaks(tmp_path, monkeypatch):
    """Runs each test in an empty folder, and fails one that leaves a thread or an open file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    before = pool._busy  # An idle thread ends by itself, after a while.
    yield

    def left():
        threads = ["a thread"] * (pool._busy - before)
        return threads + [path for path in open_files() if path.startswith(f"{tmp_path}{os.sep}")]

    assert eventually(lambda: not left()), left()
