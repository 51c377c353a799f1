"""What a dataset knows of its files: the keys, and after one pass over them all, the types."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain
from math import nan
from operator import call
from typing import Any, TypeAlias

from headrace._core.errors import ArgumentError, FormatError
from headrace._core.pool import in_order, thread_count
from headrace._core.specs import string
from headrace._formats.csv.columns import Column, in_groups
from headrace._formats.csv.evidence import Evidence, Unclear, date_dtype, shapes_of
from headrace._formats.csv.keys import Keys
from headrace._formats.csv.options import UNREADABLE, DType, Options, for_each
from headrace._formats.csv.reader import CsvReader
from headrace._formats.csv.sheets import Layout, Sheet, Sheets
from headrace._formats.csv.spelling import Style
from headrace._formats.csv.stretches import STEP_BYTES
from headrace._formats.csv.syntax import shown
from headrace._storage.files import File

Findings: TypeAlias = defaultdict[str, defaultdict[int, Evidence]]
"""By delimiter and column. Files with one delimiter are taken to spell their values alike."""

_SPLIT_BYTES = 1 << 20


def _findings() -> Findings:
    return defaultdict(partial(defaultdict, Evidence))


def _add(findings: Findings, more: Findings) -> None:
    for delimiter, columns in more.items():
        known = findings[delimiter]
        for at, evidence in columns.items():
            known[at].add(evidence)


def _delimiter(sheets: Sheets) -> str:
    return sheets.heading.syntax.delimiter.decode() if sheets.heading else ""


class Schema:
    """It travels with a pickled dataset, so that a worker need not repeat the pass."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._keys: Keys | None = None
        self._declared: list[Column] = []
        self._open: list[int] = []
        """The columns whose types the files must tell."""
        self._findings: Findings | None = None
        self._columns: dict[str, list[Column]] = {}
        self._seen: set[tuple[str, Any]] = set()
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._large: dict[str, tuple[Any, Layout]] = {}
        """With the stamps of their files."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_process": None, "_lock": None, "_large": None}

    def _locked(self) -> threading.RLock:
        if self._process != os.getpid():  # A fork copies locks that no thread will release.
            self._reset()
        return self._lock

    def learn(self, files: Generator[File, None, None]) -> None:
        with self._locked(), closing(files):
            if self._findings is not None:
                return
            for file in files:
                with suppress(*UNREADABLE):
                    self._sheets(file).close()
                if self._keys:
                    break
            findings = _findings()
            if self._open:
                self._survey(chain([file], files), findings)
                self._columns = self._settled(findings)
            self._findings = findings

    def open(self, file: File) -> CsvReader:
        self._locked()
        sheets = self._sheets(file)
        if sheets.heading is None:
            return CsvReader(sheets, [], [])
        try:
            places = self._places(sheets)
            return CsvReader(sheets, self._columns_for(sheets), places)
        except BaseException:
            sheets.close()
            raise

    def _sheets(self, file: File) -> Sheets:
        options, keys = self._options, self._keys
        stamp, layout = self._large.get(file.path, (None, None))
        known = options.spelt_names or (keys.named if keys else [])
        sheets = Sheets(file, options, known, layout if stamp == file.stamp else None)
        if sheets.heading and not keys:
            with self._lock:
                self._declare(self._keys or Keys.of(file.path, sheets.heading, options))
        if sheets.layout and sheets.splittable and (file.size or 0) > STEP_BYTES:
            self._large[file.path] = file.stamp, sheets.layout
        return sheets

    def _places(self, sheets: Sheets) -> Sequence[int]:
        if self._keys is None or sheets.heading is None:
            return []
        return self._keys.places_in(sheets.file.path, sheets.heading)

    def _declare(self, keys: Keys) -> None:
        options = self._options
        decimal = options.decimal or ("," if options.thousands == "." else ".")
        style = Style(decimal, options.thousands or "")
        declared: list[Column] = []
        undeclared = []
        for key, dtype, fill, date_format in zip(
            keys.keys,
            options.dtypes_of(keys.keys),
            for_each(options.fill_value, keys.keys, nan),
            for_each(options.date_format, keys.keys, None),
            strict=True,
        ):
            if dtype is None and date_format and isinstance(options.date_format, dict):
                dtype = date_dtype(date_format)
            if dtype is None:
                undeclared.append(len(declared))
                dtype = string
            declared.append(Column(key, dtype, options, fill, style, options.dayfirst, date_format))
        self._declared, self._open, self._keys = declared, undeclared, keys

    def _columns_for(self, sheets: Sheets) -> list[Column]:
        file = sheets.file
        if not self._open:
            return self._declared
        if file.size is None:
            names = ", ".join(repr(self._declared[at].key) for at in self._open[:20])
            raise ArgumentError(
                f"{file.path}: a column's type is found by reading all of it, and a pipe cannot be "
                f"read twice. Give dtypes for {names}, or save the data to a file"
            )
        if (file.path, file.stamp) in self._seen and _delimiter(sheets) in self._columns:
            return self._columns[_delimiter(sheets)]
        findings = deepcopy(self._findings) or _findings()
        _add(findings, self._evidence_of_file(file, set()))
        columns = self._settled(findings)
        for delimiter, known in self._columns.items():
            for old, new in zip(known, columns[delimiter], strict=True):
                if old.dtype != new.dtype:
                    raise FormatError(
                        f"{file.path}: it is new or has changed since the types were found, and "
                        f"column {old.key!r} no longer fits {old.dtype}. Build the dataset again, "
                        "or give the type in dtypes"
                    )
        return columns[_delimiter(sheets)]

    def _survey(self, files: Iterable[File], findings: Findings) -> None:
        texts: set[int] = set()

        def jobs() -> Iterator[Callable[[], Findings]]:
            for file in files:
                self._seen.add((file.path, file.stamp))
                size = file.size or 0
                if not file.ranged or size <= _SPLIT_BYTES or self._options.encoding != "utf-8":
                    yield partial(self._evidence_of_file, file, texts)
                    continue
                with suppress(*UNREADABLE):
                    whole = self._sheets(file)
                    for start in range(0, size, _SPLIT_BYTES):
                        split = partial(whole.within, start, min(start + _SPLIT_BYTES, size))
                        yield partial(self._evidence, whole, split, texts)

        with closing(in_order(call, jobs(), thread_count())) as results:
            for found in results:
                _add(findings, found)
                # Nothing can change a column that is text, so it is looked at no more.
                texts.update(
                    at
                    for columns in found.values()
                    for at, evidence in columns.items()
                    if evidence.text and not evidence.formatted
                )

    def _evidence_of_file(self, file: File, texts: set[int]) -> Findings:
        with suppress(*UNREADABLE), closing(self._sheets(file)) as sheets:
            return self._evidence(sheets, partial(sheets.streamed, _SPLIT_BYTES), texts)
        return _findings()

    def _evidence(
        self, sheets: Sheets, read: Callable[[list[int]], Iterator[Sheet]], texts: set[int]
    ) -> Findings:
        findings = _findings()
        with suppress(*UNREADABLE):
            if places := self._places(sheets):
                own = findings[_delimiter(sheets)]
                wanted = [at for at in self._open if at not in texts]
                for sheet in read([places[at] for at in wanted]) if wanted else ():
                    open_columns = [
                        (at, cells)
                        for at, cells in zip(wanted, sheet.columns, strict=False)
                        if not own[at].text or own[at].formatted
                    ]
                    for group in in_groups(open_columns, len(sheet)):
                        ats, columns = zip(*group, strict=True)
                        found = Evidence.of(columns, sheets.file.path, self._options)
                        for at, evidence in zip(ats, found, strict=True):
                            own[at].add(evidence)
        return findings

    def _settled(self, findings: Findings) -> dict[str, list[Column]]:
        options = self._options
        columns = {delimiter: list(self._declared) for delimiter in findings}
        wholes = {at: Evidence() for at in self._open}
        for parts in findings.values():
            for at, part in parts.items():
                wholes[at].add(part)
        spelt = [at for at, whole in wholes.items() if not (whole.text or whole.in_format)]
        try:
            for delimiter, parts in findings.items():
                proved = set()
                for at in spelt:
                    proved.add(parts[at].decimal_shown(options))
                for at in spelt:
                    columns[delimiter][at] = replace(
                        self._declared[at],
                        style=parts[at].style(options, delimiter, proved),
                        dayfirst=parts[at].order(options),
                        date_format=None,
                        words=wholes[at].kind == "boolean",
                    )
            for at, whole in wholes.items():
                column = self._declared[at]
                styles = [(findings[d][at], own[at].style) for d, own in columns.items()]
                dtype: DType = (
                    date_dtype(column.date_format or "")
                    if whole.in_format
                    else whole.dtype(column.fill, styles)
                )
                for own in columns.values():
                    own[at] = replace(own[at], dtype=dtype)
        except Unclear as unclear:
            key = self._declared[at].key
            cell = self._find(File(unclear.path, options.compression_type), at, unclear.shape)
            raise FormatError(
                f"{cell} {unclear}. To keep the column as text, pass dtypes={{{key!r}: bytes}}"
            ) from None
        return columns

    def _find(self, file: File, at: int, shape: bytes) -> str:
        """Where the first cell of this shape is. Only an error needs to know."""
        column = f"in column {self._declared[at].key!r},"
        with closing(self._sheets(file)) as sheets:
            for sheet in sheets.streamed(_SPLIT_BYTES, [self._places(sheets)[at]]):
                if len(sheet) and shape in (shapes := shapes_of(sheet.columns[0]).to_pylist()):
                    row = shapes.index(shape)
                    cell = shown(sheet.columns[0][row].as_py())
                    return f"{file.path}:{sheet.line_at(sheet.offsets[row])}: {column} {cell}"
        return f"{file.path}: {column} a cell like {shown(shape)}"
