"""A transactional table: which of its segments are live, and which files they have."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from headrace._core.errors import FormatError, MissingFileError
from headrace._formats.carbon import sidecars
from headrace._formats.carbon.columns import CarbonColumn, columns_of
from headrace._formats.carbon.sidecars import INDEX, MERGED, content, json_in, member, names_in
from headrace._formats.columnar.footers import for_each
from headrace._formats.columnar.thrift import field, items, parse, within
from headrace._storage.urls import join

METADATA, STATUS = "Metadata", "tablestatus"
_MOST_NAME_BYTES = 255
_LIVE = ("Success", "Partial Success", "Marked for Update")
_DEAD = ("Marked for Delete", "Compacted", "Failure", "In Progress", "Overwrite In Progress")
_FORMATS = ("", "columnar_v3", "carbondata", "carbon")
_UNSAFE = re.compile("[/\\\\\0\ud800-\udfff]")
_WRITER = re.compile(r"part-\d+-(.*?)(?:\.[a-z]\w*)?\.carbondata")

PathParts = tuple[str, ...]
"""The path from the table's root to a folder."""


class TransactionalTable:
    def __init__(self, root: str, names: set[str]) -> None:
        """`names` are those in its `Metadata`."""
        self._root = root
        status, self._schema = join(root, METADATA, STATUS), join(root, METADATA, "schema")
        for name in sorted(names):
            if name.startswith(f"{STATUS}_"):
                what = "a status file with a version"
            elif name.startswith("tableupdatestatus"):
                what = "a table that has had an UPDATE or a DELETE in SQL"
            else:
                continue
            raise FormatError(f"{join(root, METADATA, name)}: {what} is not supported")
        if STATUS not in names:
            raise MissingFileError(f"{status}: it is missing, so no segment is known to be live")
        self._columns = _signature(_declared(self._schema))
        data = content(status)
        self.checksum = zlib.crc32(data)
        self.folders: dict[PathParts, set[str]] = defaultdict(set)
        """The names of the live indexes in each folder."""
        segments = []
        for name, file in _live_segments(status, json_in(status, data)):
            if file:
                segments.append(join(root, METADATA, "segments", _safe_name(file, status)))
                continue
            parts = "Fact", "Part0", _safe_name(f"Segment_{name}", status)
            found = {n for n in names_in(join(root, *parts)) if n.endswith((INDEX, MERGED))}
            if not found:
                raise MissingFileError(f"{join(root, *parts)}: this live segment has no index")
            self.folders[parts] = found
        for path, data in for_each(content, segments).items():
            self.checksum = zlib.crc32(data, self.checksum)
            self._add_segment(path, json_in(path, data))
        self.companions = [status, self._schema, *segments]

    def _add_segment(self, path: str, segment: Any) -> None:
        for folder, entry in member(segment, "locationMap", dict, path).items():
            if not _is_live(member(entry, "status", str, path), path, repr(folder)):
                continue
            if not member(entry, "isRelative", bool, path, False):
                raise FormatError(f"{path}: {folder!r} is outside of the table: not supported")
            parts = tuple(_safe_name(part, path) for part in folder.split("/") if part)
            merged = member(entry, "mergeFileName", str, path, "")
            names = [*member(entry, "files", list, path, []), *([merged] if merged else [])]
            if not names:
                raise FormatError(f"{path}: it names no index for {folder!r}")
            self.folders[parts].update(_safe_name(name, path) for name in names)

    def live_in(self, parts: PathParts, complete: bool) -> set[str]:
        """The names of the live data files in a folder. If `complete`, none may be missing."""
        if not (wanted := self.folders.get(parts)):
            return set()
        folder = join(self._root, *parts)
        there, found = names_in(folder), dict[str, set[str]]()
        for name in sorted(wanted & there):
            found |= sidecars.indexed(join(folder, name))
        # A segment file may still name the indexes that were merged afterwards.
        for name in sorted(there - wanted) if wanted - there - set(found) else ():
            if name.endswith(MERGED):
                merged = sidecars.indexed(join(folder, name))
                found |= {n: own for n, own in merged.items() if n in wanted}
        if lost := wanted - there - set(found):
            raise MissingFileError(f"{join(folder, min(lost))}: a live segment's index is missing")
        live = set[str]().union(*found.values())
        if complete:
            require_present(folder, live, there)
        for name in sorted(there - live):
            if (writer := _WRITER.fullmatch(name)) and writer[1] + INDEX in found:
                raise FormatError(
                    f"{join(folder, name)}: its index, {writer[1]}{INDEX}, does not name it. "
                    "That may have been cut short"
                )
        return live

    def require_unaltered(self, path: str, columns: Iterable[CarbonColumn]) -> None:
        if differing := _signature(columns) ^ self._columns:
            raise FormatError(
                f"{path}: column {min(each[0] for each in differing)!r} is not as in "
                f"{self._schema}. Files from before an ALTER TABLE are not supported"
            )


def require_present(folder: str, named: set[str], there: set[str]) -> None:
    if lost := named - there:
        raise MissingFileError(f"{join(folder, min(lost))}: an index names it, but it is missing")


def _signature(columns: Iterable[CarbonColumn]) -> set[tuple[str, bytes, Any]]:
    return {(column.name, column.id, column.arrow_type) for column in columns}


def _declared(path: str) -> list[CarbonColumn]:
    with within(path):
        table = field(parse(content(path), 0, 0, "the schema")[0], 1, dict, 0, "the schema")
        return columns_of(items(table, 2, dict, 0, "the list of columns"), 0)


def _live_segments(path: str, loads: Any) -> Iterable[tuple[str, str]]:
    """The name of each live segment, and that of its segment file if it has one."""
    if not isinstance(loads, list):
        raise FormatError(f"{path}: it is damaged: it is not a list of loads")
    for load in loads:
        name = member(load, "loadName", str, path)
        if member(load, "updateStatusFileName", str, path, ""):
            raise FormatError(
                f"{path}: a table that has had an UPDATE or a DELETE in SQL is not supported"
            )
        if not _is_live(member(load, "loadStatus", str, path), path, f"segment {name}"):
            continue
        if (format := member(load, "fileFormat", str, path, "")).lower() not in _FORMATS:
            raise FormatError(f"{path}: segment {name} has the format {format!r}: not supported")
        if member(load, "path", str, path, ""):
            raise FormatError(f"{path}: segment {name} has a path of its own: not supported")
        yield name, member(load, "segmentFile", str, path, "")


def _is_live(status: str, path: str, what: str) -> bool:
    if status not in _LIVE + _DEAD:
        raise FormatError(f"{path}: {what} has the status {status!r}, which is not supported")
    return status in _LIVE


def _safe_name(name: Any, path: str) -> str:
    if type(name) is not str or name in ("", ".", "..") or _UNSAFE.search(name):
        raise FormatError(f"{path}: {name!r} is not a plain name, and may lead out of the table")
    if len(name.encode()) > _MOST_NAME_BYTES:
        raise FormatError(f"{path}: it is damaged: no file has a name as long as {name[:40]!r}...")
    return name
