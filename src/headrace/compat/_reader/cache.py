"""Keeping each group's rows after the transform, in memory or in a file of their own."""

from __future__ import annotations

import datetime
import hashlib
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from headrace._core import values
from headrace._core.arrays import objects
from headrace._core.blocks import Item
from headrace._core.errors import ArgumentTypeError, FormatError
from headrace._formats.archive.packing import pack, unpack
from headrace._formats.columnar.footers import Group
from headrace._plan.stored.decoding import reporting
from headrace._plan.stored.fingerprint import Fingerprint
from headrace._storage.files import stamps_of
from headrace._storage.frames import Frame, FrameReader, FrameWriter
from headrace._storage.urls import Url
from headrace.compat._reader.blocks import Decoded

_VERSION = 1
_ENTRY = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}\.rows")
_TAG = "\0"
_TEXTUAL: dict[str, Callable[[str], Any]] = {
    "Decimal": Decimal,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
}
_AS_TEXT = frozenset({Decimal, datetime.date, datetime.datetime, datetime.time})
_NESTS = frozenset({np.ndarray, list, dict})


class MemoryCache:
    """It belongs to one reader, and has no size limit."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, int], list[Decoded]] = {}

    def rows(self, group: Group, make: Callable[[], Iterator[Item]]) -> Iterator[Decoded] | None:
        """The group's rows, or None if one of them fails."""
        if (blocks := self._kept.get(key := (group.path, group.number))) is None:
            blocks = []
            for item in make():
                if not isinstance(item, Decoded):
                    return None
                blocks.append(item)
            self._kept[key] = blocks
        # Users may write to their rows.
        return (replace(block, data=values.copy(block.data)) for block in blocks)

    def close(self) -> None:
        self._kept.clear()


class DiskCache:
    """An entry's name is a hash of all that decides its rows. It records its file's size and time.

    `config` is whatever decides the rows of a group, such as the fields and the transform. At
    `limit` bytes the entries of other configs are dropped, oldest first. Then no more are added.
    """

    def __init__(self, folder: str, limit: int | None, config: Any, cleanup: bool) -> None:
        self._folder, self._cleanup = os.path.abspath(folder), cleanup
        self._config_key = Fingerprint((_VERSION, config)).key()
        self._lock, self._adding = threading.Lock(), True
        os.makedirs(self._folder, exist_ok=True)
        entries = sorted(self._entries(), reverse=True)
        self._others = [path for _, _, path in entries if not self._is_own(path)]
        self._room = float("inf") if limit is None else limit - sum(e[1] for e in entries)

    def _entries(self) -> Iterator[tuple[int, int, str]]:
        for name in filter(_ENTRY.fullmatch, os.listdir(self._folder)):
            with suppress(FileNotFoundError):
                status = os.stat(path := os.path.join(self._folder, name))
                yield status.st_mtime_ns, status.st_size, path

    def _is_own(self, path: str) -> bool:
        return os.path.basename(path).startswith(self._config_key)

    def rows(self, group: Group, make: Callable[[], Iterator[Item]]) -> Iterator[Decoded] | None:
        """The group's rows, or None if they are not cached and cannot be added."""
        path, stamp = group.path, _stamp(group.path)
        remote = isinstance(path, Url) and (path.address, path.access and path.access.options)
        where = remote or os.path.realpath(path)
        name = hashlib.sha256(repr((where, group.number, group.partition)).encode()).hexdigest()
        entry = os.path.join(self._folder, f"{self._config_key}-{name[:32]}.rows")
        found = self._read(entry, stamp)
        if found is None and self._adding and self._write(entry, stamp, path, make()):
            found = self._read(entry, stamp)
        return found

    def _read(self, entry: str, stamp: str) -> Iterator[Decoded] | None:
        with suppress(FileNotFoundError, FormatError):
            file = FrameReader(entry)
            with reporting(lambda why: file.damaged(file.index.offset, why)):
                then, frames = unpack(file.read(file.index))
            if then == stamp:
                return (_block(file, Frame(*frame)) for frame in frames)
        self._remove(entry)
        return None

    def _write(self, entry: str, stamp: str, path: str, items: Iterator[Item]) -> bool:
        frames: list[tuple[int, ...]] = []
        reserved = 0
        try:
            with closing(FrameWriter(entry)) as file:
                for item in items:
                    if not isinstance(item, Decoded) or not (pieces := self._packed(item)):
                        return False
                    reserved += (size := sum(map(len, pieces)))
                    if not self._reserve(size):
                        return False
                    frames.append(tuple(file.add(pieces, compress=False)))
                index = pack((stamp, tuple(frames)))
                reserved += (size := sum(map(len, index)) + 32)
                if not self._reserve(size) or _stamp(path) != stamp:
                    return False
                file.commit(index)
                reserved = 0
                return True
        finally:
            self._reserve(-reserved)

    def _packed(self, block: Decoded) -> list[Any]:
        try:
            return pack((_converted(block.data, _to_text), block.length, block.verbatim))
        except ArgumentTypeError as error:
            self._adding = False
            warnings.warn(
                f"the rows are not cached: they hold a {error}, which only pickle could store",
                stacklevel=1,
            )
            return []

    def _reserve(self, size: int) -> bool:
        with self._lock:
            self._room -= size
        while self._room < 0 and size > 0:
            try:
                self._remove(self._others.pop())
            except IndexError:
                self._adding = False
                return False
        return True

    def _remove(self, entry: str) -> None:
        with suppress(FileNotFoundError):
            size = os.path.getsize(entry)
            os.unlink(entry)
            self._reserve(-size)

    def close(self) -> None:
        self._adding = self._adding and not self._cleanup
        if self._cleanup and os.path.isdir(self._folder):
            for _, _, path in self._entries():
                if self._is_own(path):
                    self._remove(path)


GroupCache = MemoryCache | DiskCache


def _stamp(path: str) -> str:
    stamp = stamps_of([path])
    if isinstance(path, Url) or stamp == [None]:
        return repr(stamp)
    # A copy may keep the size and the time of the file that it replaces.
    return repr((stamp, os.stat(path).st_ctime_ns))


def _block(file: FrameReader, frame: Frame) -> Decoded:
    stored = file.read(frame)
    with reporting(lambda why: file.damaged(frame.offset, why)):
        data, length, verbatim = unpack(stored)
        return Decoded(_converted(data, _from_text), length, verbatim)


def _to_text(value: Any) -> Any:
    return {_TAG: (type(value).__name__, str(value))} if type(value) in _AS_TEXT else value


def _from_text(value: Any) -> Any:
    if type(value) is dict and _TAG in value:
        kind, text = value[_TAG]
        return _TEXTUAL[kind](text)
    return value


def _converted(value: Any, leaf: Callable[[Any], Any]) -> Any:
    """Applies `leaf` throughout a value. Archives cannot hold Decimals and dates as they are."""
    kind = type(value)
    if kind is np.ndarray and value.dtype.hasobject:
        return objects(_converted(value.ravel().tolist(), leaf), value.size).reshape(value.shape)
    if kind is list:
        plain = (_AS_TEXT | _NESTS).isdisjoint(map(type, value))
        return value if plain else [_converted(part, leaf) for part in value]
    if kind is dict and _TAG not in value:
        return {key: _converted(part, leaf) for key, part in value.items()}
    return leaf(value)
