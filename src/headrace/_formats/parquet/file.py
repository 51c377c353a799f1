"""One Parquet file: its footer, its statistics, and the columns of a row group."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headrace._core.errors import FormatError, HeadraceError, MissingPackageError
from headrace._core.properties import cached_property
from headrace._formats import arrow
from headrace._formats.columnar import thrift
from headrace._formats.columnar.catalog import ColumnBatches
from headrace._formats.columnar.footers import coalesced, prefetched
from headrace._formats.columnar.matching import Bounds
from headrace._kernel import parquet as kernel
from headrace._plan.state import stamp_of
from headrace._schema import arrow_types
from headrace._storage.files import File
from headrace._storage.ranges import RangeFile
from headrace._storage.remote.store import REQUESTS
from headrace._storage.urls import Url

_MAGIC = b"PAR1"
_WHOLE_BYTES = 16 << 20
"""The most that is fetched of a row group at once."""
_GAP_BYTES = 16 << 10
"""Fetching this many unwanted bytes costs less than another request."""
_SMALL_BYTES = 1 << 20
_TAIL_BYTES = 64 << 10
_FIRST_ROWS = 256
_MOST_GROUP_BYTES = 1 << 40
"""Only a damaged footer claims more."""
_NULL_LIST = re.compile(r"Expected all lists to be of size=\d+ but index \d+ had size=0")
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
_STORED_BYTES = _WIDTHS | {"INT64": 8, "DOUBLE": 8, "INT96": 12, "BYTE_ARRAY": 0}
_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


def _for_arrow(file: File, ranges: Sequence[tuple[int, int]] = ()) -> RangeFile:
    """The `ranges` are fetched beforehand."""
    return RangeFile(prefetched(file.read_exactly, ranges, REQUESTS), file.size or 0)


class _FirstRead(Exception):
    pass


def _stop_reading(start: int, stop: int) -> NoReturn:
    raise _FirstRead


def _range_of(chunk: Any) -> tuple[int, int]:
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    return max(start, 0), max(start + chunk.total_compressed_size, 0)


class Schema:
    """What a footer says apart from its rows. Files that say the same share one."""

    def __init__(self, reader: Any, layout: bytes = b"") -> None:
        self.arrow = reader.schema_arrow
        self.leaf_count: int = reader.metadata.num_columns
        self.fields = [(field.name, field.type) for field in self.arrow]
        self.layout = layout and (layout, self.fields)
        """Equal for files that can be read as one, and empty for one that cannot."""
        self.from_pandas = b"pandas" in (self.arrow.metadata or ())
        self.leaves: dict[str, list[int]] = defaultdict(list)
        for number, names in enumerate(reader.column_paths):
            self.leaves[names[0]].append(number)


class ParquetFile:
    """pyarrow takes long to open a file. So the kernel reads the footer of one that is small, local
    and of one row group, and its schema is looked up in `known` by the bytes that describe it."""

    def __init__(
        self, path: str, int96_unit: str = "us", known: dict[bytes, Schema] | None = None
    ) -> None:
        self.path, self._int96_unit = path, int96_unit
        self._file = file = File(path, "", whole=False)
        self.stamp = stamp_of(file)
        self.unreadable: Mapping[str, str] = {}
        if file.size is None:
            raise FormatError(f"{path}: Parquet is read from its end, which a pipe does not allow")
        self.size = file.size
        if known is None or file.remote or self.size > _SMALL_BYTES or not self._outlined(known):
            self.footer, self.schema, self.rows = self._open()
        self.fields = self.schema.fields

    def _outlined(self, known: dict[bytes, Schema]) -> bool:
        """The schema is made from those bytes alone, so it does not matter which file was first."""
        tail = self._file.read(max(self.size - _TAIL_BYTES, 0), self.size)
        if not (outline := kernel.outline(tail)):
            return False
        layout, pairs, leaves, rows = outline
        if (key := layout + pairs) not in known:
            try:
                reader, source = pq.ParquetReader(), pa.BufferReader(kernel.without_rows(key))
                reader.open(source, coerce_int96_timestamp_unit=self._int96_unit)
                known[key] = Schema(reader, layout)
            except (pa.ArrowException, OSError, UnicodeError):
                return False
        self.schema, self.rows = known[key], [rows]
        return leaves == self.schema.leaf_count

    def _open(self) -> tuple[Any, Schema, list[int]]:
        source = _for_arrow(self._file)
        try:
            with self._translating_errors(source, "its footer is damaged"):
                reader = pq.ParquetReader()
                reader.open(source, coerce_int96_timestamp_unit=self._int96_unit)
                footer, schema = reader.metadata, Schema(reader)
                groups = list(map(footer.row_group, range(footer.num_row_groups)))
                rows = [group.num_rows for group in groups]
        except FormatError as error:
            raise self._not_parquet() or error from None
        if any(group.num_rows < 0 or group.num_columns != footer.num_columns for group in groups):
            raise FormatError(
                f"{self.path}: its footer is damaged: a row group has impossible counts"
            )
        return footer, schema, rows

    @cached_property
    def footer(self) -> Any:
        return self._open()[0]

    def content(self) -> bytes:
        return self._file.read(0, self.size)

    def leaves(self, columns: Iterable[str]) -> list[int]:
        return [leaf for name in columns for leaf in self.schema.leaves.get(name, ())]

    def _not_parquet(self) -> FormatError | None:
        size = self.size
        top, end = self._file.read(0, 4), self._file.read(max(size - 4, 0), size)
        if end == _MAGIC and size > 8:
            return None
        problem = f"this is not a Parquet file: it starts with {top!r}" if size else "it is empty"
        if top == _MAGIC:
            problem = f"byte {size}: it ends with no footer. It was cut short, or is being written"
        elif top == b"PARE":
            problem = "it is encrypted, which is not supported"
        return FormatError(f"{self.path}: {problem}")

    @contextmanager
    def _translating_errors(self, source: RangeFile, what: str) -> Iterator[None]:
        try:
            yield
        except HeadraceError:
            raise
        except pa.ArrowNotImplementedError as error:
            raise FormatError(f"{self.path}: pyarrow cannot read it: {error}") from None
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if _NULL_LIST.search(str(error)) and int(pa.__version__.partition(".")[0]) < 26:
                raise MissingPackageError(
                    f"{self.path}: pyarrow {pa.__version__} cannot read a null among lists of a "
                    'fixed size: pip install "pyarrow>=26"',
                    name="pyarrow",
                ) from None
            raise source.failure or FormatError(f"{self.path}: {what}: {error}".strip()) from None

    def _chunks(self, group: int, leaves: list[int]) -> list[Any]:
        """pyarrow aborts the process if it is asked to describe a damaged chunk. Its reader
        raises instead, so the reader is run first, up to its first read."""
        source = RangeFile(_stop_reading, self.size)
        what = f"row group {group} is damaged"
        with self._translating_errors(source, what), suppress(_FirstRead):
            reader = self._reader(source, 64, self._int96_unit)
            next(reader.iter_batches(1, [group], leaves, False), None)
        return list(map(self.footer.row_group(group).column, leaves))

    def bounds(self, group: int, column: str, kind: Any) -> Bounds:
        if column not in self.schema.leaves:
            return Bounds(values=False)
        own = arrow_types.plain_type(self.schema.arrow.field(column).type)
        if pa.types.is_nested(own):
            return Bounds()
        leaf = self.schema.leaves[column][0]
        try:
            (chunk,) = self._chunks(group, [leaf])
        except FormatError:  # Reading reports it.
            return Bounds()
        # Asking for statistics aborts too, where damage has made these differ.
        intact = chunk.physical_type == self.footer.schema.column(leaf).physical_type
        safe = intact and (group, leaf) not in self._truncated_statistics
        if not safe or (known := chunk.statistics) is None:
            return Bounds()
        nulls = known.null_count if known.has_null_count else None
        same_unit = own == arrow_types.plain_type(kind) or arrow_types.dtype_of(own).kind in "iuf"
        low, high = _ends(known, own) if known.has_min_max and same_unit else (None, None)
        return Bounds(low, high, nulls=nulls != 0, values=nulls != self.rows[group])

    def size_of(self, group: int, columns: Sequence[str]) -> int:
        leaves = self.leaves(columns)
        try:
            return min(sum(map(_size_of, self._chunks(group, leaves))), _MOST_GROUP_BYTES)
        except FormatError:  # Reading reports it.
            return 0

    @cached_property
    def _truncated_statistics(self) -> set[tuple[int, int]]:
        """The groups and leaves whose least or greatest value is too short for its type, on which
        pyarrow aborts as well."""
        end = self.size - 8
        length = int.from_bytes(self._file.read(end, end + 4), "little")
        leaves = map(self.footer.schema.column, range(self.footer.num_columns))
        least = [_STORED_BYTES.get(leaf.physical_type, leaf.length) for leaf in leaves]
        try:
            footer, _ = thrift.parse(self._file.read_exactly(end - length, end))
            return {
                (number, leaf)
                for number, group in enumerate(footer[4])
                for leaf, chunk in enumerate(group[1])
                for id, value in chunk.get(3, {}).get(12, {}).items()
                if id in (1, 2, 5, 6) and len(value) < least[leaf]
            }
        except (thrift.Damage, LookupError, TypeError, AttributeError):
            return set(product(range(len(self.rows)), range(len(least))))

    def batches(
        self, group: int, columns: Iterable[str], block_bytes: int | None, threads: bool
    ) -> ColumnBatches:
        """Reads those of the columns that the file has."""
        leaves = self.leaves(columns)
        rows = self.rows[group]
        if not rows:
            return
        what = f"row group {group} is damaged"
        with self._translating_errors(_for_arrow(self._file), what):
            chunks = self._chunks(group, leaves)
            size = sum(map(_size_of, chunks))
            step = min(max(rows * block_bytes // max(size, 1), 1), rows) if block_bytes else rows
            # The footer does not tell how long the strings are that a dictionary stands for.
            strings = (chunk.physical_type.endswith("BYTE_ARRAY") for chunk in chunks)
            adapts = block_bytes and rows > _FIRST_ROWS and any(strings)
            step = min(step, _FIRST_ROWS) if adapts else step
            int96 = [n for n, c in zip(leaves, chunks, strict=True) if c.physical_type == "INT96"]
        source, buffer = self._source(chunks)
        done = 0
        with self._translating_errors(source, what):
            reader = self._reader(source, buffer, self._int96_unit)
            batches = reader.iter_batches(step, [group], leaves, threads and size > _WHOLE_BYTES)
            if int96:
                other = self._reader(source, buffer, "ns" if self._int96_unit == "us" else "us")
                other_batches = other.iter_batches(step, [group], int96, False)
            for batch in batches:
                if int96:
                    self._require_exact(batch, next(other_batches))
                if (done := done + len(batch)) > rows:
                    break
                if adapts and block_bytes:
                    fit = len(batch) * block_bytes // max(arrow_types.size_of(batch), 1)
                    step = min(fit, 16 * step) or 1
                    for each in (reader, other) if int96 else (reader,):
                        each.set_batch_size(step)
                cells = dict(zip(batch.schema.names, batch.columns, strict=True))
                yield done - len(batch), len(batch), cells
        if done != rows:
            raise FormatError(f"{self.path}: {what}: it has {done} rows, and should have {rows}")

    def _source(self, chunks: list[Any]) -> tuple[RangeFile, int]:
        """The file for pyarrow, and the bytes to read of a column at a time, where 0 is all."""
        remote = isinstance(self.path, Url)
        if sum(chunk.total_compressed_size for chunk in chunks) > _WHOLE_BYTES:
            buffer = max(_WHOLE_BYTES // len(chunks), 1 << 18)
            return _for_arrow(self._file), buffer if remote else buffer // 4
        ranges = coalesced(map(_range_of, chunks), _GAP_BYTES) if remote else ()
        return _for_arrow(self._file, ranges), 0

    def _reader(self, source: RangeFile, buffer: int, int96_unit: str) -> Any:
        reader = pq.ParquetReader()
        reader.open(
            source,
            metadata=self.footer,
            buffer_size=buffer,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
        )
        return reader

    def _require_exact(self, batch: Any, other: Any) -> None:
        """INT96 holds more than any one unit does, and Arrow truncates or wraps it silently."""
        for name in other.schema.names:
            for ours, theirs in zip(_times(batch[name]), _times(other[name]), strict=False):
                if self._int96_unit == "us" and (ours * 1000 != theirs).any():
                    problem = 'has nanoseconds. Pass int96_unit="ns"'
                elif self._int96_unit == "ns" and (ours // 1000 != theirs).any():
                    problem = 'lies outside of the years 1678 to 2261. Pass int96_unit="us"'
                else:
                    continue
                raise FormatError(f"{self.path}: a timestamp in column {name!r} {problem}")


def _times(array: Any) -> Iterator[Any]:
    if pa.types.is_timestamp(array.type):
        yield arrow.values_of(array.drop_null(), np.int64)
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _times(child)
    elif arrow_types.is_list(array.type):
        yield from _times(array.values)


def _size_of(chunk: Any) -> int:
    """The approximate size of the chunk's values in memory."""
    flat: int = chunk.num_values * _WIDTHS.get(chunk.physical_type, 8)
    return max(flat, int(chunk.total_uncompressed_size))


def _ends(known: Any, kind: Any) -> tuple[Any, Any]:
    """Arrow has dropped the statistics that a writer is known to have sorted wrongly."""
    ends, dtype = (known.min_raw, known.max_raw), arrow_types.dtype_of(kind)
    stored = known.physical_type
    if pa.types.is_decimal(kind) and stored.endswith("BYTE_ARRAY"):
        return int.from_bytes(ends[0], signed=True), int.from_bytes(ends[1], signed=True)
    if dtype.kind == "u":
        return ends[0] % 2 ** int(stored[3:]), ends[1] % 2 ** int(stored[3:])
    if dtype.kind in "Mm" and not pa.types.is_duration(kind):
        logical = json.loads(known.logical_type.to_json())
        unit = "D" if logical["Type"] == "Date" else _UNITS.get(logical.get("timeUnit"))
        return ends if unit == np.datetime_data(dtype)[0] else (None, None)
    return (None, None) if dtype == np.float16 or pa.types.is_null(kind) else ends
