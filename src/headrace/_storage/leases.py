"""One writer at a time in a folder that cannot be locked, such as one on an object store."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from headrace._core.errors import FileChangedError
from headrace._storage.folder import Folder
from headrace._storage.remote.retrying import optional_requests, stopped_by

LEASE_SECONDS = 60.0

_LEASE = re.compile(r"_headrace-[0-9a-f]{16}\.lease")


@contextmanager
def leased(folder: Folder) -> Iterator[Callable[[], None]]:
    """Waits for the other writers, and gives a function that raises once the lease is lost.

    Each writer stores its lease before it looks for others, so two cannot both miss each other.
    """
    name = f"_headrace-{os.urandom(8).hex()}.lease"
    ended = threading.Event()
    stop: list[bool] = []

    def write_lease(confirm: Callable[[], None] = lambda: None) -> None:
        """A lease that an outage has delayed would look expired, so it is written again."""
        while True:
            folder.replace(name, b"%.3f" % (written := time.time()), confirm)
            if time.time() - written < max(LEASE_SECONDS / 2, 1):
                return

    def confirm() -> None:
        if name not in folder.entries():
            raise FileChangedError(
                f"{folder.path}: this write stalled for over {LEASE_SECONDS:g} seconds, and "
                "another took its place. Its rows were not added"
            )

    def renew() -> None:
        while not ended.wait(LEASE_SECONDS / 4):
            with suppress(OSError), stopped_by(stop):
                write_lease(confirm)

    renewer = threading.Thread(target=renew, name="headrace", daemon=True)
    failed = True
    try:
        write_lease()
        while _is_taken(folder, name):
            folder.remove([name])
            time.sleep(0.01 + os.urandom(1)[0] / 1000)
            write_lease()
        renewer.start()
        yield confirm
        failed = False
    finally:
        stop.append(True)
        ended.set()
        if renewer.is_alive():
            renewer.join(1 if failed else None)
        with suppress(OSError), optional_requests() if failed else nullcontext():
            folder.remove([name])


def _is_taken(folder: Folder, own: str) -> bool:
    for name in filter(_LEASE.fullmatch, set(folder.entries()) - {own}):
        with suppress(FileNotFoundError):
            if time.time() - float(folder.read(name)) < LEASE_SECONDS:
                return True
            folder.remove([name])
    return False
