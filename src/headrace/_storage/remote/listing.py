"""Remote folders and globs, and the sizes and versions of many files."""

from __future__ import annotations

import fnmatch
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, compress
from typing import TypeVar
from urllib.parse import unquote

from headrace._core.errors import ArgumentError, MissingFileError
from headrace._core.pool import in_order
from headrace._storage.hidden import is_hidden
from headrace._storage.remote.objects import TOP_BYTES, RemoteObject
from headrace._storage.remote.registry import AccessDenied, IsFolder, call_store
from headrace._storage.remote.store import REQUESTS, Store
from headrace._storage.urls import WEB, ObjectMetadata, Origin, Url

T = TypeVar("T")
R = TypeVar("R")

WILDCARD = re.compile(r"[*?[]")
_SUFFIX = re.compile(r"\.\w+$")
_MOST_DEPTH = 32
_CACHE_SECONDS = 1.0

_cached: dict[tuple[str, int], tuple[float, ObjectMetadata | None]] = {}


def map_requests(call: Callable[[T], R], items: Sequence[T]) -> list[R]:
    return list(in_order(call, items, max(min(len(items), REQUESTS), 1)))


def bytewise(urls: Iterable[Url]) -> list[Url]:
    return sorted(urls, key=lambda url: os.fsencode(url.decoded.removesuffix("/")))


def name_of(url: Url) -> str:
    return url.decoded.removesuffix("/").rpartition("/")[2]


def is_glob(url: Url) -> bool:
    return url.origin is None and _first_wildcard(url) >= 0


def _first_wildcard(url: Url) -> int:
    # The brackets around an IPv6 address are not wildcards.
    after = url.find("]") + 1 if "://[" in url and url.scheme in WEB else 0
    return found.start() if (found := WILDCARD.search(url, after)) else -1


def entries(folder: Url, deep: bool = False) -> list[Url]:
    """What is in a folder, hidden or not. Folders end in "/". A missing folder is empty."""
    try:
        found = call_store(folder, lambda store: store.entries(folder, deep))
    except MissingFileError:
        return []
    origin, urls = Origin(folder, deep), []
    for name, metadata in found:
        urls.append(url := folder.plus(name))
        url.metadata, url.origin = metadata, origin
        if metadata:
            url.observe(metadata)
    return _with_folders_marked(urls) if folder.scheme in WEB else urls


def _with_folders_marked(links: list[Url]) -> list[Url]:
    """An index page may link to a folder without "/". Checking each link would double the
    requests, so one link is checked for each suffix, and all only if that finds a folder."""
    unclear = bytewise(url for url in links if url[-1] != "/" and not is_hidden(name_of(url)))
    kinds = {(_SUFFIX.findall(name_of(url)) or [url])[0]: url for url in unclear}
    if not any(map_requests(_is_folder, list(kinds.values()))):
        return links
    folders = set(compress(unclear, map_requests(_is_folder, unclear)))
    for url in (marked := {url.folder for url in folders}):
        url.origin = links[0].origin
    return list(marked | set(links) - folders)


def _is_folder(link: Url) -> bool:
    with suppress(AccessDenied):  # It is reported if it is read.
        return lookup(link) == link.folder
    return False


def files_in(top: Url) -> list[Url]:
    """Every file at any depth that is not hidden, in no order."""
    top = top.folder
    deep = call_store(top, lambda store: store.lists_deep)
    files: list[Url] = []
    level, known = [top], len(top.decoded)
    for _ in range(_MOST_DEPTH):
        found = chain.from_iterable(map_requests(lambda folder: entries(folder, deep), level))
        below = ((url, filter(None, url.decoded[known:].split("/"))) for url in found)
        visible = [url for url, parts in below if not any(map(is_hidden, parts))]
        files += (url for url in visible if not url.endswith("/"))
        if deep or not (level := [url for url in visible if url.endswith("/")]):
            return files
    raise ArgumentError(f"{top}: its folders nest over {_MOST_DEPTH} deep. Do they form a loop?")


def matches(pattern: Url) -> list[Url]:
    """Files, and folders ending in "/". As locally, a name that is there is not a pattern."""
    if pattern.origin:
        return [pattern]
    if "*" not in pattern and (named := lookup(pattern)):
        return [named]
    if (wild := _first_wildcard(pattern)) < 0:
        return []
    base = pattern[: pattern.rfind("/", 0, wild) + 1]
    parts = pattern[len(base) :].split("/")
    found = [Url(base, pattern.access)]
    try:
        for index, part in enumerate(parts, 1):
            part = unquote(part) if pattern.scheme in WEB else part
            found = list(dict.fromkeys(_step(found, part, last=index == len(parts))))
            literal = Url(base + "/".join(parts[:index])).decoded
            exact = [url for url in found if url.decoded.removesuffix("/") == literal]
            found = exact or found
    except AccessDenied:  # A user who may not list can still read a name that has a "*".
        with suppress(AccessDenied):
            if named := lookup(pattern):
                return [named]
        raise
    return bytewise(found)


def lookup(url: Url) -> Url | None:
    if url.endswith("/"):
        return url if entries(url) else None
    found = url.plus("")
    try:
        found.metadata = call_store(url, lambda store: store.stat(url))
    except IsFolder:
        return url.folder
    except MissingFileError:
        return None
    if found.metadata:
        found.observe(found.metadata)
    return found


def _step(folders: list[Url], part: str, last: bool) -> Iterable[Url]:
    if not part:
        return folders
    if part == "**":
        below = map_requests(files_in, folders)
        if last:
            return chain.from_iterable(below)
        above = (
            Url(file[: slash.end()], file.access)
            for folder, files in zip(folders, below, strict=True)
            for file in files
            for slash in re.compile("/").finditer(file, len(folder))
        )
        return chain(folders, above)
    if not WILDCARD.search(part) and not last:
        return [folder.child(part).folder for folder in folders]
    named_in_full = part[0] == "." or not WILDCARD.search(part)
    return [
        url
        for url in chain.from_iterable(map_requests(entries, folders))
        if fnmatch.fnmatchcase(name := name_of(url), part) or name == part
        if (last or url.endswith("/")) and (named_in_full or not is_hidden(name))
    ]


def refresh_metadata(urls: Sequence[Url]) -> list[ObjectMetadata | None]:
    """The current metadata, with None for a missing object. Listed objects are listed again."""
    origins = {id(url.origin): url.origin for url in urls if url.origin and url.metadata}
    listings = map_requests(lambda origin: entries(*origin), list(origins.values()))
    known = {url: url.metadata for url in chain.from_iterable(listings)}
    rest = [url for url in urls if not url.is_listed]
    known.update(zip(rest, map_requests(_metadata_of, rest), strict=True))
    for url in urls:
        url.observe(known.get(url))
    return [known.get(url) for url in urls]


def _metadata_of(url: Url) -> ObjectMetadata | None:
    try:
        stated = call_store(url, lambda store: store.stat(url))
        metadata = stated or RemoteObject(url, TOP_BYTES).metadata
    except (MissingFileError, IsFolder):
        return None
    url.observe(metadata)
    return metadata


def cached_metadata(url: Url) -> ObjectMetadata | None:
    """Metadata that may be a second old, and so may miss a write by another process."""
    key, now = (url.address, id(url.access)), time.monotonic()
    known = _cached.get(key)
    if known is None or now - known[0] > _CACHE_SECONDS:
        known = _cached[key] = now, _metadata_of(url)
    return known[1]


def modify(url: Url, request: Callable[[Store, Url], None], confirm: Callable[[], None]) -> None:
    """Writes or removes an object. `confirm` runs before each try, since a retry may come late."""

    def confirmed(store: Store) -> None:
        confirm()
        request(store, url)

    try:
        call_store(url, confirmed)
    finally:
        _cached.clear()
