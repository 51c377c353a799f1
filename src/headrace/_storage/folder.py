"""A folder that is written to, here or on a store. Names are relative to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial

from headrace._core.errors import MissingFileError
from headrace._storage.atomic import AtomicWrite
from headrace._storage.remote import listing
from headrace._storage.remote.registry import call_store
from headrace._storage.remote.retrying import stopped_by
from headrace._storage.remote.store import Store
from headrace._storage.remote.writing import Upload
from headrace._storage.urls import Url, join


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path

    def entries(self) -> list[str]:
        return os.listdir(self.path)

    def is_file(self) -> bool:
        return os.path.lexists(self.path) and not os.path.isdir(self.path)

    def names(self) -> list[str]:
        """Every file and link, hidden or not, and every folder with "/" at its end."""
        return list(_below(self.path, "")) if os.path.isdir(self.path) else []

    def read(self, name: str) -> bytes:
        with open(join(self.path, name), "rb") as file:
            return file.read()

    def replace(self, name: str, data: bytes, confirm: Callable[[], None] = lambda: None) -> None:
        """With no data, it removes the file. `confirm` raises if it is too late for either."""
        confirm()
        if not data:
            self.remove([name])
            return
        with AtomicWrite(join(self.path, name)) as file:
            file.write(data)

    def move_in(self, source: str, names: Sequence[str], confirm: Callable[[], None]) -> None:
        """Brings these files from the local folder `source`. Each appears whole."""
        for name in names:
            os.makedirs(os.path.dirname(target := join(self.path, name)), exist_ok=True)
            os.rename(join(source, name), target)
        self.sync(folders_of(names))

    def remove(self, names: Sequence[str]) -> None:
        """Removes the files, and then any folders among or above them that are empty."""
        for name in _files(names):
            with suppress(FileNotFoundError):
                os.unlink(join(self.path, name))
        for name in sorted(folders_of(names) - {""}, reverse=True):
            with suppress(OSError):
                os.rmdir(join(self.path, name))

    def sync(self, names: Iterable[str]) -> None:
        """Waits until these files or folders are on the disk."""
        for name in names:
            descriptor = os.open(join(self.path, name), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class RemoteFolder(Folder):
    path: Url

    def entries(self) -> list[str]:
        return [listing.name_of(url) for url in listing.entries(self.path.folder)]

    def is_file(self) -> bool:
        found = listing.lookup(self.path)
        return found is not None and not found.endswith("/")

    def names(self) -> list[str]:
        top = self.path.folder
        return [url[len(top) :] for url in listing.entries(top, deep=True)]

    def read(self, name: str) -> bytes:
        url = self.path.child(name)
        return call_store(url, lambda store: store.get(url))

    def replace(self, name: str, data: bytes, confirm: Callable[[], None] = lambda: None) -> None:
        if not data:
            self._remove(name, confirm)
            return
        with closing(Upload(self.path.child(name))) as upload:
            upload.file.write(data)
            upload.commit(confirm)

    def move_in(self, source: str, names: Sequence[str], confirm: Callable[[], None]) -> None:
        """No file arrives after an outage in which the write was given up, or lost its turn."""
        tried: set[str] = set()

        def put(name: str, store: Store) -> None:
            if name in tried:
                confirm()
            tried.add(name)
            store.put(join(source, name), self.path.child(name))

        stop: list[bool] = []
        try:
            with stopped_by(stop):
                listing.map_requests(
                    lambda name: call_store(self.path.child(name), partial(put, name)), names
                )
        finally:
            stop.append(True)
        listing.clear_metadata_cache()

    def remove(self, names: Sequence[str]) -> None:
        listing.map_requests(self._remove, _files(names))

    def _remove(self, name: str, confirm: Callable[[], None] = lambda: None) -> None:
        url = self.path.child(name)

        def remove(store: Store) -> None:
            confirm()
            store.remove(url)

        with suppress(MissingFileError):
            call_store(url, remove)
        listing.clear_metadata_cache()


def folder_at(path: str) -> Folder:
    if not isinstance(path, Url):
        return Folder(os.path.realpath(path))
    call_store(path, lambda store: store.require_writable())
    return RemoteFolder(path)


def folders_of(names: Iterable[str]) -> set[str]:
    """Those that lead to the files, each with "/" at its end, and "" for the top."""
    return {"", *(name[: at + 1] for name in names for at, c in enumerate(name) if c == "/")}


def _files(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.endswith("/")]


def _below(top: str, folder: str) -> Iterator[str]:
    with suppress(FileNotFoundError):  # Another writer may be clearing it.
        for entry in list(os.scandir(join(top, folder))):
            if entry.is_dir(follow_symlinks=False):
                yield f"{folder}{entry.name}/"
                yield from _below(top, f"{folder}{entry.name}/")
            else:
                yield folder + entry.name
