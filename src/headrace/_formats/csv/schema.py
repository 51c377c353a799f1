"""The keys of a CSV dataset and, after one pass over all its files, their types."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from math import nan
from operator import call
from typing import Any, TypeAlias

from headrace._core.errors import ArgumentError, FormatError
from headrace._core.pool import in_order, thread_count
from headrace._core.specs import string
from headrace._formats.csv.columns import Converter, in_groups
from headrace._formats.csv.dialect import CsvDialect
from headrace._formats.csv.inference import TypeStats, date_dtype, infer_column
from headrace._formats.csv.keys import Keys
from headrace._formats.csv.options import UNREADABLE, CsvOptions, for_each
from headrace._formats.csv.parsing import NumberStyle
from headrace._formats.csv.reader import CsvReader
from headrace._formats.csv.record_index import STEP_BYTES
from headrace._plan.protocol import ALL
from headrace._storage.files import File

StatsByDelimiter: TypeAlias = dict[str, dict[int, TypeStats]]
"""By delimiter and column. Files with one delimiter are assumed to write values in one way."""

_SPLIT_BYTES = 1 << 20


def _add(findings: StatsByDelimiter, more: StatsByDelimiter) -> StatsByDelimiter:
    for delimiter, columns in more.items():
        known = findings.setdefault(delimiter, {})
        for at, stats in columns.items():
            known[at] = known[at] | stats if at in known else stats
    return findings


class Schema:
    """It is pickled with its dataset, so that a worker need not repeat the pass.

    A stored plan may hold such a pickle, so the names of its attributes cannot change.
    """

    def __init__(self, options: CsvOptions) -> None:
        self._options = options
        self._keys: Keys | None = None
        self._declared: list[Converter] = []
        self._open: list[int] = []
        """The columns whose types are to be inferred."""
        self._findings: StatsByDelimiter | None = None
        self._columns: dict[str, list[Converter]] = {}
        self._seen: set[tuple[str, Any]] = set()
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._large: dict[str, tuple[Any, CsvDialect]] = {}
        """The stamp and dialect of each large file, so that its record index is kept."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_process": None, "_lock": None, "_large": None}

    def _locked(self) -> threading.RLock:
        if self._process != os.getpid():  # A fork copies locks that no thread will release.
            self._reset()
        return self._lock

    def learn(self, files: Generator[File, None, None], rows: int = ALL) -> None:
        """Infers the types, once. With `rows`, it reads only about so many of each file."""
        with self._locked(), closing(files):
            if self._findings is not None:
                return
            for file in files:
                with suppress(*UNREADABLE):
                    self._reader(file).close()
                if self._keys:
                    break
            findings = self._scan(chain([file], files), rows) if self._open else {}
            self._columns = self._inferred(findings)
            self._findings = findings

    def learned(self, stamps: Iterable[tuple[str, object]]) -> object:
        """As `Format.learned`. The types follow from the files, unless those have changed."""
        changed = self._open and not self._seen.issuperset(stamps)
        return self._keys and self._keys.names, sorted(self._seen) if changed else None

    def open(self, file: File) -> CsvReader:
        self._locked()
        reader = self._reader(file)
        try:
            if self._keys and (dialect := reader.dialect):
                positions = self._keys.positions_in(file.path, dialect)
                reader.use_columns(self._columns_for(file, dialect), positions)
        except BaseException:
            reader.close()
            raise
        return reader

    def _reader(self, file: File) -> CsvReader:
        options, keys = self._options, self._keys
        stamp, dialect = self._large.get(file.path, (None, None))
        known = options.given_names or (keys.named if keys else [])
        reader = CsvReader(file, options, known, dialect if stamp == file.stamp else None)
        if reader.dialect and not keys:
            with self._lock:
                self._declare(self._keys or Keys.of(file.path, reader.dialect, options))
        if reader.dialect and reader.splittable and (file.size or 0) > STEP_BYTES:
            self._large[file.path] = file.stamp, reader.dialect
        return reader

    def _declare(self, keys: Keys) -> None:
        options = self._options
        decimal = options.decimal or ("," if options.thousands == "." else ".")
        style = NumberStyle(decimal, options.thousands or "")
        fills = for_each(options.fill_value, keys.keys, None if options.verbatim else nan)
        formats = for_each(options.date_format, keys.keys, None)
        dtypes = options.dtypes_of(keys.keys)
        if isinstance(options.date_format, dict):
            pairs = zip(dtypes, formats, strict=True)
            dtypes = [date_dtype(f) if dtype is None and f else dtype for dtype, f in pairs]
        converter = partial(Converter, options=options, style=style, dayfirst=options.dayfirst)
        self._declared = [
            converter(key, string if dtype is None else dtype, fill=fill, date_format=format)
            for key, dtype, fill, format in zip(keys.keys, dtypes, fills, formats, strict=True)
        ]
        self._open, self._keys = [at for at, dtype in enumerate(dtypes) if dtype is None], keys

    def _columns_for(self, file: File, dialect: CsvDialect) -> list[Converter]:
        if not self._open:
            return self._declared
        if file.size is None:
            names = ", ".join(repr(self._declared[at].key) for at in self._open[:20])
            raise ArgumentError(
                f"{file.path}: a column's type is found by reading all of it, and a pipe cannot be "
                f"read twice. Give dtypes for {names}, or save the data to a file"
            )
        assert self._findings is not None, "a file must not get types of its own"
        own = dialect.syntax.delimiter.decode()
        if (file.path, file.stamp) in self._seen and own in self._columns:
            return self._columns[own]
        columns = self._inferred(_add(self._stats_of(file, set()), self._findings))
        for delimiter, known in self._columns.items():
            for old, new in zip(known, columns[delimiter], strict=True):
                if old.dtype != new.dtype:
                    raise FormatError(
                        f"{file.path}: it is new or has changed since the types were found, and "
                        f"column {old.key!r} no longer fits {old.dtype}. Build the dataset again, "
                        "or give the type in dtypes"
                    )
        return columns[own]

    def _scan(self, files: Iterable[File], rows: int) -> StatsByDelimiter:
        findings: StatsByDelimiter = {}
        texts: set[int] = set()  # These columns are known to be text, so they are skipped.

        def jobs() -> Iterator[Callable[[], StatsByDelimiter]]:
            for file in files:
                self._seen.add((file.path, file.stamp))
                size = file.size or 0
                splits = file.ranged and size > _SPLIT_BYTES and self._options.encoding == "utf-8"
                if rows < ALL or not splits:
                    yield partial(self._stats_of, file, texts, rows=rows)
                    continue
                with suppress(*UNREADABLE):
                    self._reader(file)  # This keeps the dialect, so the threads share its index.
                    for start in range(0, size, _SPLIT_BYTES):
                        yield partial(self._stats_of, file, texts, start)

        with closing(in_order(call, jobs(), thread_count())) as results:
            for found in results:
                _add(findings, found)
                for columns in found.values():
                    texts.update(at for at, stats in columns.items() if stats.is_text)
        return findings

    def _stats_of(
        self, file: File, texts: set[int], start: int | None = None, rows: int = ALL
    ) -> StatsByDelimiter:
        """The statistics of a file's first `rows`, or of the split at `start`."""
        findings: StatsByDelimiter = {}
        with suppress(*UNREADABLE), closing(self._reader(file)) as reader:
            if not (self._keys and reader.dialect):
                return findings
            positions = self._keys.positions_in(file.path, reader.dialect)
            delimiter = reader.dialect.syntax.delimiter.decode()
            own = findings[delimiter] = {}
            wanted = [at for at in self._open if at not in texts]
            in_file = [positions[at] for at in wanted]
            if start is None:
                chunks = reader.all_cells(_SPLIT_BYTES, in_file)
            else:
                chunks = reader.cells_in(start, min(start + _SPLIT_BYTES, file.size or 0), in_file)
            for raw in chunks if wanted else ():
                pairs = zip(wanted, raw.columns, strict=False)
                unsettled = [(at, c) for at, c in pairs if at not in own or not own[at].is_text]
                for group in in_groups(unsettled, raw.rows):
                    ats, columns = zip(*group, strict=True)
                    found = zip(ats, TypeStats.of(columns, self._options), strict=True)
                    _add(findings, {delimiter: dict(found)})
                if (rows := rows - raw.rows) <= 0:
                    break
        return findings

    def _inferred(self, findings: StatsByDelimiter) -> dict[str, list[Converter]]:
        columns = {delimiter: list(self._declared) for delimiter in findings}
        parts = {
            at: {delimiter: own.get(at, TypeStats()) for delimiter, own in findings.items()}
            for at in self._open
        }
        numbers = [p for p in parts.values() if all(e.kind in ("", "number") for e in p.values())]
        proved = {
            delimiter: {e.decimal_shown(self._options) for e in {p[delimiter] for p in numbers}}
            for delimiter in findings
        }
        # Most columns of a wide file are alike, so each distinct one is inferred once.
        inferred: dict[Any, dict[str, Converter]] = {}
        for at in self._open if findings else ():
            declared = self._declared[at]
            if (alike := (declared, *parts[at].values())) not in inferred:
                inferred[alike] = infer_column(declared, parts[at], proved)
            for delimiter, column in inferred[alike].items():
                columns[delimiter][at] = replace(column, key=declared.key)
        return columns
