"""Keeps on 127.0.0.1 the servers that would listen on every interface, and checks that they are."""

import os
import platform
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

LOOPBACK = "0100007F"
"""127.0.0.1, as the kernel writes it."""

needs_glibc = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc", reason="keeping the servers on loopback needs glibc"
)


def pinned_environment(folder):
    """For a process whose sockets, and those of its children, bind to 127.0.0.1 alone."""
    library, source = folder / "loopback.so", Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return {**os.environ, "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"}


def listening(pid):
    """The addresses on which a process listens. Of an IPv6 one, the last four bytes."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(str(descriptor.readlink()))
    tables = (table.read_text() for table in Path("/proc/net").glob("tcp*"))
    rows = [line.split() for table in tables for line in table.splitlines()]
    return [row[1][-13:-5] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in held]
