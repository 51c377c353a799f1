"""Writing an object so that it appears whole or not at all."""

from __future__ import annotations

import os
from typing import BinaryIO

from headrace._storage.output import temporary
from headrace._storage.remote.asking import store_of
from headrace._storage.remote.listing import forget_recent
from headrace._storage.urls import Url


class Upload:
    """The bytes gather in a local file, so the store sees nothing of a write that is given up."""

    def __init__(self, url: Url) -> None:
        with store_of(url) as store:
            store.require_writable()
        self._url = url
        self.file: BinaryIO = (file := temporary())
        self._raw = file.raw

    def commit(self) -> None:
        self.file.flush()
        os.lseek(self._raw.fileno(), 0, os.SEEK_SET)  # On macOS the path below shares the offset.
        with store_of(self._url) as store:
            store.put(f"/dev/fd/{self._raw.fileno()}", self._url)
        forget_recent()

    def close(self) -> None:
        self._raw.close()  # Not the buffer, which would try to write again.
