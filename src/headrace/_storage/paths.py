"""Expanding the paths, folders and globs that a user gives into lists of files."""

from __future__ import annotations

import fnmatch
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError, MissingFileError
from headrace._core.specs import from_tensorflow
from headrace._storage.compression import SUFFIXES
from headrace._storage.errors import missing
from headrace._storage.hidden import auxiliary_files, is_hidden
from headrace._storage.lakes import refuse_lakes
from headrace._storage.remote import listing
from headrace._storage.remote.listing import WILDCARD
from headrace._storage.urls import StorageOptions, Url, address_of, parse_path

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

STDIN = "-"

_MAX_PATHS_TO_LINK = 1000
"""Links to folders of links multiply, so a few of them can make billions of paths."""
_FEW_PATTERNS = 16


def as_path(path: object, storage_options: StorageOptions = None, trusted: bool = True) -> str:
    """A local path, or a `Url` that carries the options. See `parse_path` for `trusted`."""
    if isinstance(path, Url):
        return parse_path(path, storage_options, trusted)
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"a path is a str, bytes or os.PathLike, not {type(path).__name__}")
    text = str(os.fsdecode(path))
    if "\0" in text:
        shown = parse_path(text.replace("\0", "\\0"), {}) if "://" in text else text
        raise ArgumentError(f"a path cannot hold a NUL character, as {shown[:80]!r} does")
    if "://" in text:
        return parse_path(text, storage_options, trusted)
    return os.path.expanduser(text) if text[:2] == "~/" and not os.path.lexists("~") else text


def as_patterns(files: object, storage_options: StorageOptions = None) -> tuple[str, ...]:
    """One path or an iterable of them, as strings. Opens no file."""
    if isinstance(files, np.ndarray) or from_tensorflow(files):
        files = np.asarray(files).ravel().tolist()
    if isinstance(files, str | bytes | os.PathLike) or not isinstance(files, Iterable):
        return (as_path(files, storage_options),)
    patterns = (as_path(file, storage_options) for file in files)
    # A set's order differs from one process to the next.
    if isinstance(files, Set):
        return tuple(sorted(patterns, key=lambda p: os.fsencode(address_of(p))))
    return tuple(patterns)


def compression_of(path: str) -> str:
    """The compression that the suffix names, or "" for none."""
    return SUFFIXES.get(path[path.rfind(".") :].lower(), "")


class FileList(NamedTuple):
    files: list[str]
    auxiliary: Set[str]
    """Those among the files that only describe the data, such as a README in a folder."""

    @property
    def data(self) -> list[str]:
        auxiliary = self.auxiliary
        return [path for path in self.files if path not in auxiliary] if auxiliary else self.files


def expand(patterns: Iterable[str]) -> list[str]:
    """The data files of each path, folder or glob, in the order given."""
    return find(patterns).data


def find(patterns: Iterable[str], any_text: bool = False) -> FileList:
    """As `expand`, but it also lists the auxiliary files. See `auxiliary_files` for `any_text`."""
    given = list(map(parse_path, patterns))
    remote = [pattern for pattern in given if isinstance(pattern, Url)]
    of_url = partial(_files_of, any_text=any_text, many=len(remote) > _FEW_PATTERNS)
    urls = iter(listing.map_requests(of_url, remote))
    found = [next(urls) if isinstance(p, Url) else _files_of(p, any_text) for p in given]
    files = [path for each in found for path in each.files]
    if auxiliary := set[str]().union(*(each.auxiliary for each in found)):
        auxiliary.difference_update(*(each.data for each in found))
    return FileList(files, auxiliary)


def files_in(folder: str) -> list[str]:
    """The data files at any depth, sorted bytewise."""
    files = _all_in(folder)
    return FileList(files, _auxiliary_in(folder, files, any_text=False)).data


def _auxiliary_in(folder: str, files: list[str], any_text: bool) -> set[str]:
    start = len(folder.rstrip("/")) + 1
    auxiliary = auxiliary_files([path[start:] for path in files], any_text)
    return {path for path in files if path[start:] in auxiliary} if auxiliary else set()


def _all_in(folder: str) -> list[str]:
    if isinstance(folder, Url):
        return list(listing.bytewise(listing.files_in(folder)))
    # A broken link stays, so that reading it reports the loss.
    return _bytewise(
        entry.path for entry in _walk(folder) if entry.is_file() or not os.path.exists(entry.path)
    )


def folders_in(folder: str) -> list[str]:
    """The names of the folders directly in `folder` that are not hidden, sorted bytewise."""
    if isinstance(folder, Url):
        if not (found := listing.entries(folder.folder)):
            raise missing(folder)
        names = (listing.name_of(url) for url in found if url.endswith("/"))
        return _bytewise(name for name in names if name and not is_hidden(name))
    if not os.path.exists(folder):
        raise missing(folder)
    if not os.path.isdir(folder):
        raise ArgumentError(f"{folder}: this is a file, and a folder is needed")
    with os.scandir(folder) as entries:
        return _bytewise(e.name for e in entries if e.is_dir() and not is_hidden(e.name))


def matches(pattern: str) -> list[str]:
    """The files and folders that a glob matches, sorted bytewise. There may be none."""
    if isinstance(pattern, Url):
        return list(listing.matches(pattern))
    if os.path.lexists(pattern):
        return [pattern]
    parts = pattern.split("/")
    literal = 0
    while literal < len(parts) - 1 and os.path.isdir("/".join(parts[: literal + 1]) + "/"):
        literal += 1
    found = {"".join(f"{part}/" for part in parts[:literal])}
    for index, part in enumerate(parts[literal:], literal + 1):
        last = index == len(parts)
        found = {path for folder in found for path in _step(folder, part, last)}
    return _bytewise(found - {""})


def is_glob(pattern: str) -> bool:
    return listing.is_glob(pattern) if isinstance(pattern, Url) else bool(WILDCARD.search(pattern))


def _files_of(pattern: str, any_text: bool, many: bool = False) -> FileList:
    """Among `many` URLs, a name with a suffix is taken for a file, which saves a request."""
    suffixed = many and isinstance(pattern, Url) and "." in listing.name_of(pattern)
    if pattern == STDIN or (suffixed and pattern[-1] != "/" and not is_glob(pattern)):
        return FileList([pattern], set())
    found = matches(pattern)
    if not found:
        if is_glob(pattern):
            raise MissingFileError(f"{pattern}: no file matches this pattern")
        raise missing(pattern)
    if isinstance(pattern, Url):
        folders = [path for path in found if path.endswith("/")]
        within = listing.map_requests(_all_in, folders)
    else:
        folders = list(filter(os.path.isdir, found))
        within = list(map(_all_in, folders))
    named = set(found).difference(folders)
    if not (files := named.union(*within)):
        raise MissingFileError(f"{pattern}: there are no files here, apart from any hidden ones")
    ordered = sorted(files, key=order_of) if isinstance(pattern, Url) else _bytewise(files)
    if ordered != [pattern]:
        refuse_lakes(ordered)
    in_folders = map(partial(_auxiliary_in, any_text=any_text), folders, within)
    auxiliary = set[str]().union(*in_folders) - named
    if len(auxiliary) == len(files):
        raise MissingFileError(
            f"{pattern}: there are no data files here, only such as {ordered[0]}. "
            "To read that, name it"
        )
    return FileList(ordered, auxiliary)


def _step(folder: str, part: str, last: bool) -> list[str]:
    """What one part of a glob matches in `folder`. Only the `last` part can match files."""
    if part == "**":
        below = (entry for entry in _walk(folder or ".") if last or entry.is_dir())
        paths = [entry.path if folder else entry.path.removeprefix("./") for entry in below]
        return paths if last else [folder, *(f"{path}/" for path in paths)]
    if WILDCARD.search(part):
        names = fnmatch.filter(os.listdir(folder or "."), part)
        paths = [folder + name for name in names if part[0] == "." or not is_hidden(name)]
    else:
        paths = [folder + part] if os.path.lexists(folder + part) else []
    return paths if last else [f"{path}/" for path in paths if os.path.isdir(path)]


def _walk(top: str) -> Iterator[os.DirEntry[str]]:
    """The entries below `top` that are not hidden. Follows links, but not to a folder above."""
    if not os.path.exists(top):
        raise missing(top)
    pending = [(top, frozenset({_identity(os.stat(top))}))]
    followed: Counter[tuple[int, int]] = Counter()
    while pending:
        folder, above = pending.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                if entry.is_dir():
                    if (identity := _identity(entry.stat())) in above:
                        continue
                    if entry.is_symlink():
                        followed[link := _identity(entry.stat(follow_symlinks=False))] += 1
                        if followed[link] > _MAX_PATHS_TO_LINK:
                            raise ArgumentError(
                                f"{top}: more than {_MAX_PATHS_TO_LINK:,} paths lead to the link "
                                f"{entry.path}. Name the folders that hold the files"
                            )
                    pending.append((entry.path, above | {identity}))
                yield entry


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def order_of(path: str) -> bytes:
    """A key that sorts files alike on every store."""
    return os.fsencode(path.decoded if isinstance(path, Url) else path)


def _bytewise(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=os.fsencode)
