"""Writing a CarbonData table, from Arrow batches or from the rows of a Unischema."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._core.buffers import bounds_of
from headrace._core.errors import ExistingFileError, FileChangedError, SpecError
from headrace._formats.carbon.blocklets import read_blocklet
from headrace._formats.carbon.columns import CarbonColumn, CarbonType
from headrace._formats.carbon.file import CarbonFile
from headrace._formats.carbon.segments import METADATA
from headrace._formats.carbon.sidecars import DATA, DELTA, INDEX, MERGED, names_in
from headrace._formats.carbon.writing.cells import to_carbon_types
from headrace._formats.carbon.writing.columns import MOST_STRING_BYTES, OutputColumn, output_columns
from headrace._formats.carbon.writing.files import CarbonFileWriter
from headrace._formats.columnar.catalog import ScanOptions
from headrace._formats.writing.groups import grouped
from headrace._formats.writing.rows import EncodedRows, encoded
from headrace._formats.writing.table import Manifest, TableWriter
from headrace._schema.arrow_types import size_of
from headrace._schema.columns import arrow_schema
from headrace._schema.stored import SCHEMA_KEY, dump_schema
from headrace._schema.unischema import Unischema
from headrace._storage.urls import Url, join

_BLOCKLETS_KEY = b"dataset-toolkit.num_blocklets_per_file.v1"
_STEP_ROWS, _STEP_BYTES = 32000, 16 << 20
_SEGMENTS = re.compile(r"/Fact/Part\d+/")
_OWN_DATA = re.compile(r"part-\d+-(\d+_batchno0-0-null-\d+)\.\w+\.carbondata")
_PARTITIONS = re.compile(r"(?<=/)(?:[^/=]+=[^/]*/)+\Z")
_SUFFIXES = (DATA, INDEX, MERGED, DELTA)


@dataclass
class CarbonTableWriter(TableWriter):
    """With a `pyarrow.Schema` in place of a Unischema, it takes record batches in place of rows."""

    file_bytes: int = 1 << 30

    noun = "table"

    def write(self, rows: Iterable[Any]) -> None:
        """A segment or a partition of a transactional table looks like a table of its own."""
        root = _PARTITIONS.sub("", path := f"{self.target.path.rstrip('/')}/")
        if isinstance(self.target.path, Url):
            root = Url(root, self.target.path.access)
        if _SEGMENTS.search(path) or (root != path and names_in(join(root, METADATA))):
            raise self._transactional()
        super().write(rows)

    def _transactional(self) -> ExistingFileError:
        return ExistingFileError(
            f"{self.target.path}: this is a transactional table or a part of one, which only "
            "CarbonData itself may change. Write to another folder"
        )

    def _inspect(self, names: set[str], found: Manifest) -> Manifest:
        if any(n.startswith((f"{METADATA}/", "Fact/")) for n in (*found.files, *found.hidden)):
            raise self._transactional()
        # Files in a subfolder belong to another table.
        strays = [name for name in found.files if "/" in name or not name.endswith(_SUFFIXES)]
        if strays := [*strays, *found.strays]:
            raise ExistingFileError(
                f"{self.target.path}: this folder holds files that are no part of a CarbonData "
                f"table there, such as {strays[0]}. Move them, or write to another folder"
            )
        return found._replace(columns=pa.schema([]))

    def _base(self, found: Manifest) -> Manifest:
        typed, first = isinstance(self.schema, Unischema), _first_data_file(found)
        appends = self._appends(bool(found.files)) and first
        if appends and typed and SCHEMA_KEY not in found.keys:
            raise self._cannot_append("it has no Unischema. Use write_carbon")
        if appends and SCHEMA_KEY in found.keys:
            if not typed:
                raise self._cannot_append('it has a Unischema. Use write_dataset(format="carbon")')
            self.schema = self._stored_schema(found)
        schema = arrow_schema(self.schema.fields.values()) if typed else self.schema
        self._columns = output_columns(schema)
        if appends:
            self._columns = self._stored_columns(CarbonFile(join(self.target.path, first)), typed)
            return found
        keys = {SCHEMA_KEY: dump_schema(self.schema), _BLOCKLETS_KEY: b'{".": 1}'} if typed else {}
        return Manifest(found.columns, keys, {})

    def _stored_columns(self, file: CarbonFile, typed: bool) -> list[OutputColumn]:
        """The new columns in the order of the table's own, and with its choice of varchar."""
        ours = {column.declared: column for column in self._columns}
        if typed:
            file.restore_case(ours)
        theirs = output_columns(pa.schema(file.fields))
        for name in sorted(ours.keys() ^ file.columns.keys()):
            whose = "the new rows have" if name in ours else "the table has"
            raise self._cannot_append(f"only {whose} the column {name!r}")
        for (name, kind), column in zip(file.fields, theirs, strict=True):
            if _signature(column) != _signature(ours[name]):
                raise self._cannot_append(f"its column {name!r} is {kind}, and the new one is not")
        return list(map(_as_stored, theirs, file.columns.values()))

    def _batches(self, rows: Iterable[Any]) -> Generator[Any, None, None]:
        if isinstance(self.schema, Unischema):
            stored = arrow_schema(self.schema.fields.values())
            with closing(encoded(rows, self.schema, (), stored)) as parts:
                yield from (part.cells for part in parts)
            return
        row, names, types = 0, self.schema.names, self.schema.types
        for batch in rows:  # Arrow lets a reader give batches of any schema.
            if batch.schema.names != names or batch.schema.types != types:
                raise SpecError(f"row {row}: its batch does not have the columns of the reader")
            yield batch
            row += len(batch)

    def _stage(self, top: str, base: Manifest, rows: Iterable[Any]) -> None:
        start = partial(CarbonFileWriter, top, self.compression, self.file_bytes)
        files, noun = start(self._columns), "field" if SCHEMA_KEY in base.keys else "column"
        with closing(self._batches(rows)) as batches:
            converted = _converted_batches(batches, self._columns, noun)
            parts = (EncodedRows(batch, None) for batch in converted)
            for _, blocklet in grouped(parts, self.size):
                if long := {c.name for c in files.columns if _is_long(c, blocklet[c.declared])}:
                    # If files must be rewritten, all strings change, so that it happens only once.
                    early, changed = files, {c.name for c in files.columns} if files.paths else long
                    columns = [c.as_varchar() if c.name in changed else c for c in early.columns]
                    files = start(columns)
                    _move(early, files)
                files.add(blocklet)
                del blocklet  # It is a slice, which would keep its whole table in memory.
        files.flush()
        self._files = files

    def _finish(self, found: Manifest, base: Manifest) -> Manifest:
        files, kept = self._files, set(base.files)
        if base.files:
            # The SDK refuses a folder in which a column is a string here and a varchar there.
            staged = {column.declared: (column.kind, column.type) for column in files.columns}
            for column in self._columns:
                if (column.kind, column.type) != staged[column.declared]:
                    raise FileChangedError(
                        f"{self.target.path}: another write came first, and stored the column "
                        f"{column.path!r} as {column.kind.name.lower()}. The rows were not added"
                    )
            if files.paths:
                kept -= self._without_rows(_first_data_file(base))
        elif not files.paths:
            # An empty blocklet keeps the columns. The SDK throws on a footer that has none.
            files.add(pa.schema([(c.declared, c.type) for c in files.columns]).empty_table())
        added = files.finish([*found.files, *found.hidden])
        return base._replace(files=dict.fromkeys([*kept, *added], 0))

    def _without_rows(self, name: str) -> set[str]:
        """The data file and its index, if they only keep the columns after a write of no rows."""
        own = _OWN_DATA.fullmatch(name)
        if not own or any(b.pages for b in CarbonFile(join(self.target.path, name)).blocklets):
            return set()
        return {name, own[1] + INDEX}


def _first_data_file(table: Manifest) -> str:
    return next((name for name in table.files if name.endswith(DATA)), "")


def _converted_batches(
    batches: Iterable[Any], columns: Sequence[OutputColumn], noun: str
) -> Iterator[Any]:
    first = 0
    for batch in batches:
        size = sum(map(_plain_bytes, batch.columns))
        step = min(max(len(batch) * _STEP_BYTES // max(size, 1), 1), _STEP_ROWS)
        for start in range(0, len(batch), step):
            # The slice is copied, since Arrow's cast also allocates for the rows before it.
            part = pa.concat_batches([batch.slice(start, step)])
            yield to_carbon_types(part, columns, first + start, noun)
        first += len(batch)


def _plain_bytes(cells: Any) -> int:
    """The approximate bytes of the cells once dictionaries and runs are expanded."""
    if isinstance(cells, pa.DictionaryArray | pa.RunEndEncodedArray):
        values = cells.dictionary if isinstance(cells, pa.DictionaryArray) else cells.values
        return len(cells) * _plain_bytes(values) // max(len(values), 1)
    return size_of(cells)


def _is_long(column: OutputColumn, cells: Any) -> bool:
    return column.kind == CarbonType.STRING and any(
        np.diff(bounds_of(chunk)).max(initial=0) > MOST_STRING_BYTES for chunk in cells.chunks
    )


def _move(source: CarbonFileWriter, target: CarbonFileWriter) -> None:
    source.flush()
    for path in source.paths:
        file = CarbonFile(path)
        types = dict(file.fields)
        for number, rows in enumerate(file.rows):
            pieces = read_blocklet(file, number, types, {}, ScanOptions(0, rows, None, None, True))
            batches = (pa.RecordBatch.from_arrays([*c.values()], [*c]) for _, _, c in pieces)
            target.add(pa.Table.from_batches(_converted_batches(batches, target.columns, "column")))
        os.unlink(path)


def _signature(column: OutputColumn) -> list[tuple[str, int, Any]]:
    """It ignores zones, since new times are stored as the same instants in the table's zone."""
    zoned = CarbonType.TIMESTAMP
    return [
        (c.declared, len(c.children), c.kind if c.children or c.kind == zoned else c.type)
        for c in column.walk()
    ]


def _as_stored(column: OutputColumn, stored: CarbonColumn) -> OutputColumn:
    children = tuple(map(_as_stored, column.children, stored.children))
    name = stored.name if column.nested else column.name
    return replace(column, name=name, kind=stored.kind, children=children, is_stored=True)
