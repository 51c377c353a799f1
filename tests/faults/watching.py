"""Looking at processes from outside."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)
    return condition()


def open_files():
    """Only Linux tells."""
    found = []
    for link in Path("/proc/self/fd").glob("*"):
        with suppress(FileNotFoundError):
            found.append(os.readlink(link))
    return found


def has_ended(pid):
    """An orphan stays a zombie where nothing reaps it, as in many containers."""
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except ProcessLookupError:
        return True
    except FileNotFoundError:
        return False


def output_of(module, *arguments, folder=None):
    """Runs a module of this package as a program. It may fork beside threads."""
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    done = subprocess.run(
        [
            sys.executable,
            "-Wignore:This process:DeprecationWarning",
            "-m",
            f"faults.{module}",
            *map(str, arguments),
        ],
        capture_output=True,
        text=True,
        timeout=300,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
