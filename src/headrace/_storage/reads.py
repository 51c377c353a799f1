"""Recording the files that a user's functions read through headrace, which no plan can list."""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from typing import TypeVar

from headrace._core.errors import StoreError
from headrace._storage.files import Stamp, stamps_of
from headrace._storage.paths import STDIN, find
from headrace._storage.remote.retrying import optional_requests
from headrace._storage.urls import Url, is_url

R = TypeVar("R")


class _Current(threading.local):
    reads: Reads | None = None


current = _Current()


class Reads:
    """A digest of the names, sizes and times of the files of each path or glob that was read."""

    def __init__(self, outer: Reads | None = None, limit: int = sys.maxsize) -> None:
        self.digests: dict[str, str] = {}
        self._outer, self._limit = outer or current.reads, limit

    def during(self, call: Callable[[], R]) -> R:
        before, current.reads = current.reads, self
        try:
            return call()
        finally:
            current.reads = before

    def add(self, pattern: str, outward: bool = True, in_states: bool = True) -> None:
        """Only an iterator's `Reads`, which goes into its states, has a limit."""
        wanted = len(self.digests) < self._limit and (in_states or self._limit == sys.maxsize)
        if wanted and pattern not in self.digests:
            self.digests[str(pattern)] = digest_of(pattern)
        if self._outer and outward:
            self._outer.add(pattern, in_states=in_states)

    def unchanged(self, known: Collection[str] = ()) -> dict[str, str]:
        """The digests, except for `known` paths and files that changed after they were read, such
        as a log. A file whose store does not answer counts as unchanged."""
        known = frozenset(known)
        found = {path: was for path, was in self.digests.copy().items() if path not in known}
        with optional_requests() if found else nullcontext():
            for path in sorted(found, key=is_url):
                if found[path] != digest_of(path):
                    del found[path]
        return found


def record_read(pattern: str, in_states: bool = True) -> str:
    """Returns `pattern`. A URL with credentials is not recorded, as it cannot be checked later."""
    reads = current.reads
    if reads and pattern != STDIN and not (isinstance(pattern, Url) and pattern.access):
        reads.add(pattern, in_states=in_states)
    return pattern


def describe_stamp(stamp: Stamp | str | None) -> str:
    if not isinstance(stamp, tuple):
        return "a pipe" if stamp else "no file"
    size, version = stamp
    if isinstance(version, str):
        return f"{size} bytes, version {version}"
    return f"{size} bytes, written at {version} ns"


def digest_of(pattern: str) -> str:
    try:
        paths = find([pattern], any_text=True).files
    except StoreError:
        raise
    except (OSError, ValueError):
        return describe_stamp(None)
    stamps = stamps_of(paths)
    if paths == [pattern]:
        return describe_stamp(stamps[0])
    known = ascii([list(map(str, paths)), stamps]).encode()
    return f"{len(paths)} files #{hashlib.blake2b(known, digest_size=6).hexdigest()}"


def current_digests(digests: Mapping[str, str]) -> dict[str, str]:
    return {pattern: digest_of(pattern) for pattern in digests}
