"""What headrace needs of a store, and how any file system of fsspec's provides it."""

from __future__ import annotations

import os
import weakref
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from headrace._core.errors import StoreError
from headrace._storage import output
from headrace._storage.urls import OBJECT_STORES, SAFE_SCHEMES, ObjectMetadata, Url

REQUESTS = 64
"""The most requests that one reader has in flight."""

_HASH_KEYS = ("generation", "ETag", "etag", "sha", "md5", "CRC")
_VERSION_KEYS = (*_HASH_KEYS, "mtime", "LastModified", "last_modified", "created")
"""Where fsspec's file systems keep something that changes with the content, best first."""


class Spool:
    """A whole object in a local file that has no name."""

    def __init__(self) -> None:
        self.file = output.temporary()
        weakref.finalize(self, self.file.raw.close)  # The buffer might try a full disk again.

    def read(self, start: int, stop: int) -> bytes:
        step, descriptor = 1 << 30, self.file.fileno()
        starts = range(start, stop, step)
        return b"".join(os.pread(descriptor, min(step, stop - at), at) for at in starts)


class Reply(NamedTuple):
    metadata: ObjectMetadata
    """It describes the same version of the object that `data` is from."""
    data: bytes | Spool
    """The range, or as much of its start as the store gave. A `Spool` if ranges do not work."""


ListingEntry = tuple[str, ObjectMetadata | None]
"""A name below a folder as it stands in a URL, ending in "/" if it is a folder too."""


class Store:
    """Its methods raise what the library does, which may show credentials."""

    lists_deep = True
    """Whether `entries` can give all the files at any depth."""

    def __init__(self, url: Url) -> None:
        import fsspec

        self.options = dict(url.access.options) if url.access else {}
        self.fs: Any = None
        if url.scheme in SAFE_SCHEMES:
            kind = fsspec.get_filesystem_class(url.scheme)
            self.fs = kind(**self.configured(kind._get_kwargs_from_urls(url.address)))

    def configured(self, from_url: dict[str, Any]) -> dict[str, Any]:
        return from_url | self.options

    def _find(self, url: Url) -> tuple[Any, str]:
        if self.fs is not None:
            return self.fs, self.fs._strip_protocol(url.address)
        from fsspec.core import url_to_fs

        # Many of these are not safe to share, so fsspec keeps one for each thread.
        found: tuple[Any, str] = url_to_fs(url.address, **self.options)
        return found

    def stat(self, url: Url) -> ObjectMetadata | None:
        """None if only a download can give the metadata. Raises IsADirectoryError for a folder."""
        fs, path = self._find(url)
        fs.invalidate_cache(path)
        info = fs.info(path)
        if info["type"] == "directory":
            raise IsADirectoryError
        if not (metadata := self._metadata(info)):
            raise StoreError("the store does not tell its size")
        return metadata

    def fetch(self, url: Url, start: int, stop: int, expected: ObjectMetadata | None) -> Reply:
        """fsspec gives no version with the bytes, so it is checked before and after the read."""
        fs, path = self._find(url)
        before = expected or self.stat(url)
        assert before
        stop = min(stop, before.size)
        data = fs.cat_file(path, start=start, end=stop) if start < stop else b""
        after = self.stat(url)
        assert after
        if after != before:
            return Reply(after, b"")
        if len(data) > max(stop - start, 0):
            raise StoreError("the store ignores byte ranges")
        return Reply(after, data)

    def entries(self, folder: Url, deep: bool) -> list[ListingEntry]:
        fs, path = self._find(folder)
        prefix = f"{path.strip('/')}/".lstrip("/")
        named = ((info["name"].lstrip("/"), info) for info in self.infos(fs, path, deep))
        return [
            (f"{name[len(prefix) :].rstrip('/')}/", None)
            if info["type"] == "directory" or name.endswith("/")
            else (name[len(prefix) :], self._metadata(info))
            for name, info in named
            if name.startswith(prefix) and name != prefix
        ]

    def infos(self, fs: Any, path: str, deep: bool) -> list[dict[str, Any]]:
        from fsspec import AbstractFileSystem

        fs.invalidate_cache()
        if deep and type(fs).find is not AbstractFileSystem.find:
            return list(fs.find(path, detail=True).values())
        # fsspec's own walk passes over a folder that fails, and so would lose its files.
        found = list(fs.ls(path, detail=True))
        seen = {path.strip("/")}
        for info in found if deep else ():
            if info["type"] == "directory" and (name := info["name"].strip("/")) not in seen:
                seen.add(name)
                with suppress(FileNotFoundError):
                    found += fs.ls(info["name"], detail=True)
        return [info for info in found if not deep or info["type"] != "directory"]

    def version(self, info: dict[str, Any]) -> Any:
        return next((info[key] for key in _VERSION_KEYS if info.get(key)), "unknown")

    def _metadata(self, info: dict[str, Any]) -> ObjectMetadata | None:
        if info.get("size") is None:
            return None
        version = self.version(info)
        # A file system may give a time in one form in listings, and in another for one file.
        text = str(version.timestamp() if isinstance(version, datetime) else version)
        return ObjectMetadata(int(info["size"]), text.strip('"'))

    def require_writable(self) -> None:
        pass

    def get(self, url: Url) -> bytes:
        """All of a small object, as it is now."""
        fs, path = self._find(url)
        data: bytes = fs.cat_file(path)
        return data

    def remove(self, url: Url) -> None:
        fs, path = self._find(url)
        fs.rm_file(path)

    def put(self, source: str, url: Url) -> None:
        """Replaces the object with the local file `source`, or else leaves it unchanged."""
        fs, path = self._find(url)
        if url.scheme in OBJECT_STORES:  # They show an object only once all of it has arrived.
            fs.put_file(source, path)
            return
        folder = path[: path.rfind("/") + 1]
        partial = folder + output.temporary_name(output.PARTIAL)
        try:
            fs.makedirs(folder, exist_ok=True)
            fs.put_file(source, partial)
            fs.mv(partial, path)
        except BaseException:
            with suppress(Exception):
                fs.rm_file(partial)
            raise
