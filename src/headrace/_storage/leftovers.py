"""Clearing what killed writers left. A living one holds a lock on its unfinished file or folder."""

from __future__ import annotations

import fcntl
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress

_NAMES_A_WRITE = 64

_passed_over: dict[tuple[str, str], int] = {}
"""How many more writes to a large folder will not list it, lest filling it take quadratic time."""


def new_name(kind: str) -> str:
    return f".headrace-{os.urandom(8).hex()}.{kind}"


def is_unfinished(name: str, kind: str) -> bool:
    return bool(re.fullmatch(rf"\.headrace-[0-9a-f]{{16}}\.{kind}", name))


def clear(folder: str, kind: str, remove: Callable[[str], None]) -> None:
    if left := _passed_over.pop((folder, kind), 0):
        if left > 1:
            _passed_over[folder, kind] = left - 1
        return
    with suppress(OSError):
        names = os.listdir(folder)
        if len(names) >= _NAMES_A_WRITE:
            _passed_over[folder, kind] = len(names) // _NAMES_A_WRITE
        for name in names:
            if name.endswith(kind) and is_unfinished(name, kind):
                _remove_unless_locked(os.path.join(folder, name), remove)


def _remove_unless_locked(path: str, remove: Callable[[str], None]) -> None:
    with suppress(OSError), ExitStack() as stack:
        # NFS locks a file only for one who may write to it.
        descriptor = os.open(path, os.O_RDONLY if os.path.isdir(path) else os.O_RDWR)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove(path)
