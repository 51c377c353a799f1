"""The keys of a CSV dataset and, after one pass over all its files, their types."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, dropwhile
from math import nan
from typing import Any, TypeAlias

from headrace._core.errors import ArgumentError, FormatError
from headrace._core.specs import string
from headrace._formats.csv.columns import Converter
from headrace._formats.csv.dialect import CsvDialect
from headrace._formats.csv.inference import TypeStats, date_dtype, infer_column
from headrace._formats.csv.keys import Keys
from headrace._formats.csv.known_header import KnownHeader
from headrace._formats.csv.options import UNREADABLE, CsvOptions, for_each
from headrace._formats.csv.parsing import NumberStyle
from headrace._formats.csv.reader import CsvReader
from headrace._formats.csv.record_index import STEP_BYTES, RecordIndex
from headrace._formats.csv.rows import RowConverter
from headrace._formats.csv.saved_types import digest_of, packed, unpacked
from headrace._formats.csv.type_pass import StatsByDelimiter, TypePass, add_stats
from headrace._plan.protocol import ALL
from headrace._storage.files import File

SavedTypes: TypeAlias = tuple[str, Callable[[], Iterable[tuple[str, Any]]]]
"""What `Schema.saved` gave, and a function for the path and the stamp that each file has now."""

_KEPT_CONVERTERS = 64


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
        self._opened: dict[tuple[str, Any], tuple[CsvDialect, RecordIndex | None]] = {}
        """By path and stamp: a file's dialect, and its record index if it is large."""
        self._header: KnownHeader | None = None
        self._saved: str | None = None
        self._converters: dict[object, RowConverter] = {}

    def __getstate__(self) -> dict[str, Any]:
        caches = "_process", "_lock", "_opened", "_header", "_saved", "_converters"
        return self.__dict__ | dict.fromkeys(caches)

    def _locked(self) -> threading.RLock:
        if self._process != os.getpid():  # A fork copies locks that no thread will release.
            self._reset()
        return self._lock

    def learn(
        self,
        files: Generator[File, None, None],
        rows: int = ALL,
        saved: SavedTypes | None = None,
        parallel: bool = False,
    ) -> None:
        """Infers the types, once. With `rows`, it reads only about so many of each file.

        With `parallel`, even small files are read on the threads.
        """
        with self._locked(), closing(files):
            if self._findings is not None:
                return
            for file in files:
                with suppress(*UNREADABLE):
                    self._reader(file).close()
                if self._keys:
                    break
            findings: StatsByDelimiter | None = {}
            if self._open:
                findings = saved and self._restored(saved, file.path)
            if findings is None:
                findings = self._scan(self._noting(chain([file], files)), rows, parallel)
            self._columns = self._inferred(findings)
            self._findings = findings

    def _restored(self, saved: SavedTypes, first: str) -> StatsByDelimiter | None:
        text, versions = saved
        seen = set(dropwhile(lambda version: version[0] != first, versions()))
        if (findings := unpacked(text, self._digest(seen), self._open)) is not None:
            self._seen = seen
        return findings

    def _digest(self, seen: set[tuple[str, Any]]) -> str:
        assert self._keys
        return digest_of(self._options, self._keys.names, (stamp for _, stamp in seen))

    def saved(self) -> str | None:
        """For `learn` in another process. None if no type was inferred."""
        with self._locked():
            if self._findings and not self._saved:
                self._saved = packed(self._digest(self._seen), self._findings, self._open)
            return self._saved

    def learned(self, stamps: Iterable[tuple[str, object]]) -> object:
        """As `Format.learned`. The types follow from the files, unless those have changed."""
        changed = self._open and not self._seen.issuperset(stamps)
        return self._keys and self._keys.names, sorted(self._seen) if changed else None

    def open(self, file: File) -> CsvReader:
        self._locked()
        reader = self._reader(file)
        try:
            if self._keys and (dialect := reader.dialect):
                reader.use_columns(self._converter(self._keys, file, dialect))
        except BaseException:
            reader.close()
            raise
        return reader

    def _converter(self, keys: Keys, file: File, dialect: CsvDialect) -> RowConverter:
        positions = keys.positions_in(file.path, dialect)
        columns = self._columns_for(file, dialect)
        # A converter holds its list of columns, so no other list can get the same id.
        if not (converter := self._converters.get(alike := (id(columns), tuple(positions)))):
            if len(self._converters) >= _KEPT_CONVERTERS:
                self._converters.clear()
            converter = self._converters[alike] = RowConverter(columns, positions)
        return converter

    def _reader(self, file: File) -> CsvReader:
        options, keys, version = self._options, self._keys, (file.path, file.stamp)
        header = self._header
        if not header:
            header = KnownHeader(options, options.given_names or (keys.named if keys else []))
            self._header = header if keys else None
        detect = partial(header.detect, file.path)
        reader = CsvReader(file, options.encoding, detect, self._opened.get(version))
        if not (dialect := reader.dialect):
            return reader
        if not keys:
            with self._lock:
                self._declare(self._keys or Keys.of(file.path, dialect, options))
        if reader.splittable and (file.size or 0) > STEP_BYTES:
            self._opened[version] = dialect, reader.index
        elif reader.splittable and version in self._seen and header.is_shared(dialect):
            self._opened[version] = dialect, None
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
        columns = self._inferred(add_stats(self._scan([file]), self._findings))
        for delimiter, known in self._columns.items():
            for old, new in zip(known, columns[delimiter], strict=True):
                if old.dtype != new.dtype:
                    raise FormatError(
                        f"{file.path}: it is new or has changed since the types were found, and "
                        f"column {old.key!r} no longer fits {old.dtype}. Build the dataset again, "
                        "or give the type in dtypes"
                    )
        return columns[own]

    def _scan(
        self, files: Iterable[File], rows: int = ALL, parallel: bool = False
    ) -> StatsByDelimiter:
        assert self._keys
        scan = TypePass(self._options, self._keys, self._open, self._reader, rows, parallel)
        return scan.over(files)

    def _noting(self, files: Iterable[File]) -> Iterator[File]:
        for file in files:
            self._seen.add((file.path, file.stamp))
            yield file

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
