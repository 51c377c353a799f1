"""Writing an object so that it appears whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import BinaryIO

from headrace._storage.output import temporary
from headrace._storage.remote.listing import clear_metadata_cache
from headrace._storage.remote.registry import call_store
from headrace._storage.remote.store import Store
from headrace._storage.urls import Url


class Upload:
    """The bytes gather in a local file, so the store sees nothing of a write that is given up."""

    def __init__(self, url: Url) -> None:
        call_store(url, lambda store: store.require_writable())
        self._url = url
        self.file: BinaryIO = (file := temporary())
        self._raw = file.raw

    def commit(self, confirm: Callable[[], None] = lambda: None) -> None:
        """`confirm` is called before each try, since the next may come much later."""
        self.file.flush()

        def put(store: Store) -> None:
            confirm()
            os.lseek(self._raw.fileno(), 0, os.SEEK_SET)  # On macOS the path shares the offset.
            store.put(f"/dev/fd/{self._raw.fileno()}", self._url)

        call_store(self._url, put)
        clear_metadata_cache()

    def close(self) -> None:
        self._raw.close()  # Not the buffer, which would try to write again.
