"""Finding the live data files among the paths that a user gives, and their deleted rows.

However a file is named, its own folder is listed, and the table around it is looked for.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from urllib.parse import unquote

from headrace._core.errors import FormatError, MissingFileError
from headrace._formats.carbon import segments, sidecars
from headrace._formats.carbon.file import CarbonFile
from headrace._formats.carbon.segments import METADATA, STATUS, PathParts, TransactionalTable
from headrace._formats.carbon.sidecars import DATA, DELTA, INDEX, MERGED, names_in
from headrace._formats.columnar.footers import TableListing, for_each
from headrace._formats.parquet.listing import listed
from headrace._storage.urls import WEB, Url, join

_SEGMENT = re.compile(r"(|.*/)Fact/Part\d+/Segment_(?!null/)[^/]+/(?:[^/]+/)*", re.DOTALL)
_PARTITION = re.compile(r"[^/]+=[^/]*/|[^/]+\.tmp/")
_METADATA = re.compile(rf"(|.*/){METADATA}/(?:{STATUS}[^/]*|schema|segments/[^/]+)", re.DOTALL)
_REDUNDANT = re.compile(r"(?<=/)(?:\.?/)+")
_STATUS = f"{METADATA}/{STATUS}"
_SIDECARS = (INDEX, MERGED, DELTA, ".lock", ".crc")


TableFolder = tuple[TransactionalTable, PathParts]


def live_files(patterns: Sequence[str]) -> TableListing:
    listing = listed(patterns, CarbonFile)
    paths = [each.path for each in listing.paths]
    named = set(patterns)
    data = [p for p in paths if p.endswith(DATA) or (p in named and not _is_sidecar(p))]
    finder = _TableFinder(paths, data)
    live = {path: found for path in data if (found := finder.deltas_and_table(path))}
    if not live:
        where = f"{patterns[0]}: " if len(patterns) == 1 else ""
        what = "no file here is in a live segment" if data else f"there are no {DATA} files"
        raise MissingFileError(where + what)
    companions = [delta for deltas, _ in live.values() for delta in deltas]
    for table in dict.fromkeys(table for _, table in live.values()):
        companions += table.companions if table else ()
    located = [each for each in listing.paths if each.path in live]
    unischema = None
    with suppress(FormatError):  # It is raised once the files are open.
        _, unischema = listing.stored(located)

    def open(path: str) -> CarbonFile:
        deltas, table = live[path]
        file = CarbonFile(path, deltas)
        if table:
            table.require_unaltered(path, file.columns.values())
            file.stamp += f", status #{table.checksum:08x}"
        if unischema:
            file.restore_case(unischema.fields)
        return file

    return TableListing(located, open, listing.stored, companions)


def _is_sidecar(path: str) -> bool:
    return path.endswith(_SIDECARS) or bool(_METADATA.fullmatch(path))


def _start(path: str, length: int) -> str:
    return Url(path[:length], path.access) if isinstance(path, Url) else path[:length]


def _decoded(path: str, part: str) -> str:
    return unquote(part) if isinstance(path, Url) and path.scheme in WEB else part


def _split(path: str) -> tuple[str, str]:
    """The folder keeps its slash, or is empty."""
    at = path.rfind("/") + 1
    return _start(path, at), _decoded(path, path[at:])


def _aliases(folder: str) -> Iterator[str]:
    """A relative path or a link may hide that a folder is within a table."""
    if isinstance(folder, Url):
        if {".", ".."}.intersection(folder.decoded.split("/")):
            raise FormatError(f"{folder}: . or .. in a URL hides which table it is in")
        yield folder
        return
    if ".." not in folder.split("/"):
        yield _REDUNDANT.sub("", folder)
        if not os.path.isabs(folder):
            yield os.path.join(os.path.abspath(folder), "")
    yield os.path.join(os.path.realpath(folder), "")


class _TableFinder:
    """Each folder and each table is looked at once."""

    def __init__(self, paths: Sequence[str], data: Sequence[str]) -> None:
        listed = for_each(names_in, [*dict.fromkeys(_split(path)[0] for path in data)])
        self._names = cache(lambda folder: listed[folder] if folder in listed else names_in(folder))
        self._deltas = cache(lambda folder: sidecars.deltas_by_file(folder, self._names(folder)))
        self._tables, self._enclosing = cache(_table_at), cache(self._enclosing_table)
        self._live: dict[TableFolder, set[str]] = {}
        self._roots: set[str] = set()
        """The roots of the tables that were named as a whole."""
        for path in paths:
            if METADATA in path and (found := _METADATA.fullmatch(path)):
                self._roots.add(_start(path, found.end(1)))
        self._require_complete([path for path in paths if path.endswith((INDEX, MERGED))])

    def _require_complete(self, indexes: Sequence[str]) -> None:
        """Where the user names a table or an index, none of its files may be missing."""
        complete: set[TableFolder] = set()
        for root in sorted(self._roots):
            if table := self._tables(root):
                complete.update((table, parts) for parts in table.folders)
        places = {path: self._enclosing(_split(path)[0]) for path in indexes}
        complete.update(place for place in places.values() if place)
        for table, parts in sorted(complete, key=lambda place: place[1]):
            self._live[table, parts] = table.live_in(parts, complete=True)
        for path, found in for_each(sidecars.indexed, [p for p in places if not places[p]]).items():
            folder = _split(path)[0]
            segments.require_present(folder, set[str]().union(*found.values()), self._names(folder))

    def _enclosing_table(self, folder: str) -> TableFolder | None:
        orphan = False
        for alias in dict.fromkeys(_aliases(folder)):
            ends = {len(root) for root in self._roots if alias.startswith(root)}
            if segment := _SEGMENT.fullmatch(alias):
                ends.add(segment.end(1))
                orphan = True
            if not isinstance(alias, Url):  # A store is asked only where the names suggest it.
                slashes = accumulate(len(part) + 1 for part in alias.split("/")[:-1])
                ends.update(at for at in slashes if os.access(alias[:at] + _STATUS, os.F_OK))
            end = len(alias)
            while _PARTITION.fullmatch(
                _decoded(alias, alias[(start := alias.rfind("/", 0, end - 1) + 1) : end])
            ) and not alias[:start].endswith("://"):
                ends.add(end := start)
            for end in sorted(ends, reverse=True):
                if table := self._tables(_start(alias, end)):
                    parts = (_decoded(alias, part) for part in alias[end:].split("/"))
                    return table, tuple(part for part in parts if part not in ("", "."))
        if orphan:
            raise MissingFileError(
                f"{folder or os.curdir}: this is a segment, and no {_STATUS} tells "
                "whether it is live. To read it regardless, copy its files to a plain folder"
            )
        return None

    def deltas_and_table(self, path: str) -> tuple[list[str], TransactionalTable | None] | None:
        """None for a file that is in a table, and in none of its live segments."""
        names = [path]
        if not isinstance(path, Url) and os.path.islink(path):
            names.append(os.path.realpath(path))
        deltas: list[str] = []
        table = None
        for folder, name in map(_split, names):
            if name not in self._names(folder) and isinstance(path, Url):
                raise FormatError(
                    f"{path}: its folder does not list it, so its deleted rows cannot be known. "
                    "CarbonData needs a store that lists folders"
                )
            if place := self._enclosing(folder):
                if place not in self._live:
                    self._live[place] = place[0].live_in(place[1], complete=False)
                if name not in self._live[place]:
                    return None
                table = table or place[0]
            deltas += (join(folder, delta) for delta in self._deltas(folder).get(name, ()))
        return deltas, table


def _table_at(root: str) -> TransactionalTable | None:
    names = names_in(join(root, METADATA))
    if "schema" in names or any(name.startswith(STATUS) for name in names):
        return TransactionalTable(root, names)
    return None
