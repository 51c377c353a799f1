"""A file object for a library that reads by itself, such as zipfile or pyarrow."""

import io
from collections.abc import Callable
from typing import Any

Read = Callable[[int, int], Any]
"""Gives the stored bytes in a range."""


class RangeFile(io.RawIOBase):
    def __init__(self, read: Read, size: int) -> None:
        self._read, self._size, self._at = read, size, 0
        self.failure: Exception | None = None
        """The original error, since a library reports an outage or a changed file as damage."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError("an offset lies before the start of the file")
        self._at = at
        return at

    def read(self, size: int = -1) -> Any:
        try:
            data = self._read(self._at, self._size if size < 0 else self._at + size)
        except OSError as error:
            self.failure = error
            raise
        self._at += len(data)
        return data
