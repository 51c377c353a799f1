"""One writer at a time in a folder that cannot be locked, such as one on an object store."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from headrace._core.errors import FileChangedError
from headrace._storage.folder import Folder

LEASE_SECONDS = 60.0

_LEASE = re.compile(r"_headrace-[0-9a-f]{16}\.lease")


@contextmanager
def leased(folder: Folder) -> Iterator[Callable[[], None]]:
    """Waits for the other writers, and gives a function that raises once the lease is lost.

    Each writer puts its file and then looks for others, so no two can both see none.
    """
    name = f"_headrace-{os.urandom(8).hex()}.lease"
    ended = threading.Event()

    def sign() -> None:
        folder.write(name, b"%.3f" % time.time())

    def confirm() -> None:
        if name not in folder.top():
            raise FileChangedError(
                f"{folder.path}: this write stalled for over {LEASE_SECONDS:g} seconds, and "
                "another took its place. Its rows were not added"
            )

    def renew() -> None:
        while not ended.wait(LEASE_SECONDS / 4):
            with suppress(OSError):
                confirm()
                sign()

    renewer = threading.Thread(target=renew, name="headrace", daemon=True)
    try:
        sign()
        while _is_taken(folder, name):
            folder.remove([name])
            time.sleep(0.01 + os.urandom(1)[0] / 1000)
            sign()
        renewer.start()
        yield confirm
    finally:
        ended.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(OSError):
            folder.remove([name])


def _is_taken(folder: Folder, own: str) -> bool:
    for name in filter(_LEASE.fullmatch, set(folder.top()) - {own}):
        with suppress(FileNotFoundError):
            if time.time() - float(folder.read(name)) < LEASE_SECONDS:
                return True
            folder.remove([name])
    return False
