"""A folder that is written to, local or on a store. Names are relative to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import count

from headrace._core.errors import MissingFileError
from headrace._storage.atomic import AtomicWrite
from headrace._storage.output import sync_path
from headrace._storage.remote import listing
from headrace._storage.remote.registry import call_store
from headrace._storage.remote.retrying import stopped_by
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
        """Empty `data` removes the file. `confirm` raises if this writer has lost its lock."""
        if not data:
            self._remove_file(name, confirm)
            return
        with closing(AtomicWrite(join(self.path, name))) as write:
            write.file.write(data)
            write.commit(confirm=confirm)

    def move_in(self, source: str, names: Sequence[str], confirm: Callable[[], None]) -> None:
        """Moves these files here from the local folder `source`. Each appears whole."""
        for name in names:
            os.makedirs(os.path.dirname(target := join(self.path, name)), exist_ok=True)
            os.rename(join(source, name), target)
        self.sync(folders_of(names))

    def remove(self, names: Sequence[str]) -> None:
        """Removes the files, and then any folders among or above them that are empty."""
        for name in _files(names):
            self._remove_file(name)
        for name in sorted(folders_of(names) - {""}, reverse=True):
            with suppress(OSError):
                os.rmdir(join(self.path, name))

    def _remove_file(self, name: str, confirm: Callable[[], None] = lambda: None) -> None:
        confirm()
        with suppress(FileNotFoundError):
            os.unlink(join(self.path, name))

    def sync(self, names: Iterable[str]) -> None:
        for name in names:
            sync_path(join(self.path, name))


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

    def move_in(self, source: str, names: Sequence[str], confirm: Callable[[], None]) -> None:
        """No upload is retried once the write has failed, or has lost its lease."""

        def upload(name: str) -> None:
            tries = count()
            listing.modify(
                self.path.child(name),
                lambda store, url: store.put(join(source, name), url),
                lambda: confirm() if next(tries) else None,
            )

        stop: list[bool] = []
        try:
            with stopped_by(stop):
                listing.map_requests(upload, names)
        finally:
            stop.append(True)

    def remove(self, names: Sequence[str]) -> None:
        listing.map_requests(self._remove_file, _files(names))

    def _remove_file(self, name: str, confirm: Callable[[], None] = lambda: None) -> None:
        with suppress(MissingFileError):
            listing.modify(self.path.child(name), lambda store, url: store.remove(url), confirm)


def folder_at(path: str) -> Folder:
    if not isinstance(path, Url):
        return Folder(os.path.realpath(path))
    call_store(path, lambda store: store.require_writable())
    return RemoteFolder(path)


def folders_of(names: Iterable[str]) -> set[str]:
    """The parent folders of these names, each with "/" at its end, and "" for the root."""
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
