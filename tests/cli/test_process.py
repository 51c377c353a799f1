"""What needs a real process: pipes, signals and a terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import time
from importlib.metadata import distributions
from subprocess import PIPE

import pytest

HEADRACE = [sys.executable, "-m", "headrace"]


def test_the_version():
    installed = next(iter(distributions(name="headrace")), None)
    if installed is None:
        pytest.skip("headrace is on the path but not installed, so it has no version")
    done = subprocess.run([*HEADRACE, "--version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, f"headrace {installed.version}")


def test_standard_input_and_the_exit_status():
    good = subprocess.run([*HEADRACE, "stats", "-", "--json"], input=b"1\n3\n", capture_output=True)
    assert (good.returncode, good.stderr) == (0, b"")
    assert json.loads(good.stdout)["columns"][0]["mean"] == 2
    bad = subprocess.run([*HEADRACE, "stats", "-"], input=b"some words\n", capture_output=True)
    assert (bad.returncode, bad.stdout, bad.stderr.count(b"\n")) == (1, b"", 1)
    assert b"--format text" in bad.stderr


def test_head_does_not_wait_for_the_end_of_a_pipe():
    with subprocess.Popen([*HEADRACE, "head", "-n1", "-"], stdin=PIPE, stdout=PIPE) as process:
        process.stdin.write(b"1 2\n" * 100)
        process.stdin.flush()
        assert process.wait(30) == 0
        assert process.stdout.read().endswith(b"1.0  2.0\n")


def test_a_closed_pipe_is_no_error_to_print(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"many words\n" * 50_000)
    command = [*HEADRACE, "head", "-n50000", tmp_path / "a.txt"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"many words\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_long_work_shows_progress_on_a_terminal_and_stops_at_ctrl_c():
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*HEADRACE, "stats", "-"],
        stdin=PIPE,
        stdout=PIPE,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm", "TTY_INTERACTIVE": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        shown, deadline = b"", time.monotonic() + 30
        while b"records" not in shown and time.monotonic() < deadline:
            process.stdin.write(b"1 2\n" * 20)
            process.stdin.flush()
            if select.select([screen], [], [], 0.05)[0]:
                shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stdout.read()) == (130, b"")
    shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"records" in shown
    assert b"Traceback" not in shown
