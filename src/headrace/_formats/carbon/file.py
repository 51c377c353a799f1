"""One data file: its header and footer, checked against its size, and its deleted rows."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from headrace._core.errors import FormatError
from headrace._formats.carbon.columns import CarbonColumn, columns_of
from headrace._formats.carbon.sidecars import Deleted, deleted_rows
from headrace._formats.carbon.statistics import bounds_in
from headrace._formats.columnar import thrift
from headrace._formats.columnar.matching import Bounds
from headrace._formats.columnar.thrift import Damage, Struct, field, items
from headrace._plan.state import stamp_of
from headrace._storage.files import File

_TOP_BYTES = 2 << 10
_MOST_STRUCT_BYTES = 256 << 20
_MOST_PAGE_ROWS = 1 << 20
"""The SDK writes up to 32000."""
_OLD = re.compile(rb"1\.[0-5]\.")


@dataclass(frozen=True, slots=True)
class Blocklet:
    edges: list[int]
    """Where each column's chunk starts, and where the last one ends."""
    header_bytes: list[int]
    """The size of each chunk's header."""
    pages: list[int]
    """The number of stored rows in each page."""
    statistics: Any


class CarbonFile:
    def __init__(self, path: str, deltas: Sequence[str] = ()) -> None:
        self.path = path
        file = File(path, "", whole=False)
        self.stamp, self.read = stamp_of(file), file.read_exactly
        if (size := file.size) is None:
            raise FormatError(f"{path}: CarbonData is read from its end, unlike a pipe")
        with thrift.within(path):
            stored, start = self._header(size)
            self.columns: dict[str, CarbonColumn] = {c.name: c for c in columns_of(stored, 0)}
            if not self.columns:
                raise Damage(0, "the header has no columns")
            if any(entry[2] == b"positionReference" for entry in stored):
                raise Damage(0, "this is a secondary index, which is not supported")
            self.blocklets = self._footer(start, size, len(stored))
        self.restore_case(())
        pages = [blocklet.pages for blocklet in self.blocklets]
        self.deleted: Deleted = deleted_rows(deltas, pages)
        self.rows = list(map(sum, pages))
        checksum = 0
        for place, rows in sorted(self.deleted.items()):
            self.rows[place[0]] -= len(rows)
            checksum = zlib.crc32(repr(place).encode() + rows.tobytes(), checksum)
        if self.deleted:
            self.stamp += f", deleted rows #{checksum:08x}"

    def restore_case(self, names: Collection[str]) -> None:
        """Gives columns the capitals of these names, since the SDK stores all in lower case."""
        renamed = {name.lower(): name for name in names if name.lower() not in names}
        if renamed := {old: new for old, new in renamed.items() if new not in self.columns}:
            columns = (replace(c, name=renamed.get(name, name)) for name, c in self.columns.items())
            self.columns = {column.name: column for column in columns}
        self.fields = [(name, column.arrow_type) for name, column in self.columns.items()]
        self.unreadable: Mapping[str, str] = {
            name: column.refusal for name, column in self.columns.items() if column.refusal
        }

    def bounds(self, group: int, column: str, kind: Any) -> Bounds:
        if (own := self.columns.get(column)) is None:
            return Bounds(values=False)
        return bounds_in(self.blocklets[group].statistics, own.index, own, kind)

    def size_of(self, group: int, columns: Sequence[str]) -> int:
        """The footer has only the compressed sizes, so a value counts as 8 bytes at least."""
        edges, least = self.blocklets[group].edges, 8 * self.rows[group]
        places = (self.columns[name].index for name in columns if name in self.columns)
        return sum(max(edges[at + 1] - edges[at], least) for at in places)

    def _struct(self, start: int, stop: int, first: int, name: str) -> tuple[Struct, int]:
        """Reads the range in growing steps, since a wrong offset may make it most of the file."""
        while True:
            try:
                data = self.read(start, min(start + first, stop))
                struct, end = thrift.parse(data, 0, start, name)
                return struct, start + end
            except thrift.Truncated as cut:
                if start + first >= stop:
                    raise
                if first >= _MOST_STRUCT_BYTES:
                    raise Damage(cut.offset, f"{name} is damaged, or is over 256 MiB") from None
                first = min(first * 8, _MOST_STRUCT_BYTES)

    def _header(self, size: int) -> tuple[list[Struct], int]:
        if not size:
            raise Damage(0, "it is empty")
        try:
            header, end = self._struct(0, size, _TOP_BYTES, "the header")
            version = field(header, 1, int, 0, "the header's version")
            stored = items(header, 2, dict, 0, "the header's list of columns")
        except Damage as damage:
            other = "Or this is not CarbonData V3: V1 and V2 are not supported"
            raise Damage(damage.offset, f"{damage.what}. {other}") from None
        if version != 3:
            raise Damage(0, f"it has format version {version}, and only V3 is supported")
        if not field(header, 3, bool, 0, "whether there is a footer", True):
            raise Damage(0, "this is a streaming file, which is not supported")
        return stored, end

    def _footer(self, start: int, size: int, width: int) -> list[Blocklet]:
        last = max(size - 8, 0)
        at = int.from_bytes(self.read(last, size), signed=True)
        if not start <= at < last:
            raise Damage(last, "it ends with no footer. It was cut short, or is being written")
        footer, end = self._struct(at, last, 4 << 20, "the footer")
        if end != last:
            raise Damage(end, f"the footer ends here, and should end at byte {last}")
        extra = thrift.mapping(footer, 7, at, "the footer's extra information")
        ours = b"headrace" in extra.get(b"written_by", b"")
        if _OLD.match(extra.get(b"version", b"")) and not ours:
            raise Damage(at, "it was written by CarbonData before 1.6, which is not supported")
        infos = items(footer, 4, dict, at, "the footer's list of blocklets")
        indexes = items(footer, 3, dict, at, "the footer's index")
        if len(indexes) != len(infos):
            raise Damage(at, f"the footer has {len(infos)} blocklets, and indexes {len(indexes)}")
        blocklets = []
        for info, index in zip(infos, indexes, strict=True):
            blocklets.append(self._blocklet(info, index.get(1), start, at, width))
            start = blocklets[-1].edges[-1]
        rows = field(footer, 1, int, at, "the footer's count of rows")
        if rows != (found := sum(sum(blocklet.pages) for blocklet in blocklets)):
            raise Damage(at, f"the footer counts {rows} rows, and its blocklets {found}")
        return blocklets

    def _blocklet(self, info: Struct, statistics: Any, start: int, at: int, width: int) -> Blocklet:
        """The blocklet must lie between `start` and the footer."""
        edges = items(info, 2, int, at, "a blocklet's list of offsets")
        lengths = items(info, 3, int, at, "a blocklet's list of lengths")
        if not len(edges) == len(lengths) == width:
            raise Damage(at, f"a blocklet does not have the header's {width} columns")
        edges.append(field(info, 5, int, at, "a blocklet's end"))
        chunks = zip(edges, lengths, edges[1:], strict=False)
        if edges[0] < start or edges[-1] > at or not all(0 < n <= b - a for a, n, b in chunks):
            raise Damage(at, "a blocklet's columns overlap, or lie outside of the file's data")
        if not (pages := items(info, 7, int, at, "a blocklet's list of page sizes", [])):
            top, _ = self._struct(edges[0], edges[0] + lengths[0], 1 << 20, "a chunk's header")
            pages = [
                field(page, 11, int, edges[0], "a page's count of rows")
                for page in items(top, 1, dict, edges[0], "a chunk's list of pages")
            ]
        rows = field(info, 1, int, at, "a blocklet's count of rows")
        count = field(info, 6, int, at, "a blocklet's count of pages")
        if (len(pages), sum(pages)) != (count, rows) or min(pages, default=0) < 0:
            raise Damage(at, f"a blocklet's pages do not add up to {count} pages of {rows} rows")
        if count > min(lengths):
            raise Damage(at, f"a blocklet has no room for its {count} pages")
        if max(pages, default=0) > _MOST_PAGE_ROWS:
            raise Damage(at, f"a page has over {_MOST_PAGE_ROWS} rows, which is not supported")
        return Blocklet(edges, lengths, pages, statistics)
