"""The rows of many files of arrays by number, and the source that knows their length."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.blocks import Failure, Item, around, from_columns
from headrace._core.errors import ArgumentError, FormatError, MissingFileError
from headrace._core.pool import in_order
from headrace._core.properties import cached_property
from headrace._formats.arrays.file import ArrayFile
from headrace._formats.arrays.stored import Gather, Streamed
from headrace._formats.arrays.values import Problems
from headrace._formats.files import ReadFiles
from headrace._formats.reader import Format, RandomAccess
from headrace._formats.reading import as_first, refuse_unlike
from headrace._formats.sequential import SequentialAccess
from headrace._kernel import offsets as kernel
from headrace._ops.gathering import put_back
from headrace._plan import checks
from headrace._plan.node import UNKNOWN, operator
from headrace._plan.selecting import no_access
from headrace._storage.files import File
from headrace._storage.remote.store import REQUESTS
from headrace._storage.urls import Url


class ArrayFormat(Format):
    __slots__ = ()

    divides_rows = True

    def open(self, file: File) -> ArrayFile:
        raise NotImplementedError

    def random_access(self, paths: Sequence[str]) -> RandomAccess:
        return ArrayFiles(self, paths)


def column_names(columns: object) -> tuple[str, ...] | None:
    names = checks.optional(checks.each(checks.text))("columns", columns)
    if names is not None and not 0 < len(names) == len(set(names)):
        raise ArgumentError(f"columns must name one or more, and each once, unlike {columns!r}")
    return names


class _Streams(SequentialAccess):
    """Each file is a group."""

    def __init__(self, paths: Sequence[str], files: Sequence[Any], rows: list[int]) -> None:
        super().__init__((), paths, rows, rows)
        self._files = files

    def stream(self, group: int, block_bytes: int) -> Generator[Item, None, None]:
        file: ArrayFile = self._files[group]
        return file.stream(block_bytes)


class ArrayFiles(RandomAccess):
    """A file that does not open, or is unlike the first, is one row, which fails. If none opens,
    that is raised at once."""

    def __init__(self, format: ArrayFormat, paths: Sequence[str]) -> None:
        super().__init__(paths)

        def opened(path: str) -> ArrayFile | Exception:
            file = File(path, format.compression, whole=False)
            if file.size is None:
                raise no_access(f"the pipe {path}")
            try:
                return format.open(file)
            except (FormatError, ArgumentError, PermissionError) as error:
                return error

        threads = REQUESTS if any(isinstance(path, Url) for path in paths) else 1
        self._files = list(in_order(opened, paths, threads))
        # As one row, the error could be left out with a short last batch, and nothing would show.
        if not self._opened() and self._files and isinstance(error := self._files[0], Exception):
            raise error
        if filled := [(number, file) for number, file in self._opened() if file.count]:
            first = as_first(filled[0][1])
            for number, file in filled:
                try:
                    refuse_unlike(file, first)
                except FormatError as error:
                    self._files[number] = error
        self.declared = all(isinstance(f, ArrayFile) and f.count >= 0 for f in self._files)
        """Whether the headers tell the number of rows."""
        self.streams = any(not file.splittable for _, file in self._opened())
        """Whether a file can only be read from its start."""

    def _opened(self) -> list[tuple[int, ArrayFile]]:
        return [(at, file) for at, file in enumerate(self._files) if isinstance(file, ArrayFile)]

    @cached_property
    def _firsts(self) -> Array:
        for number, file in self._opened():
            if file.count < 0 and isinstance(array := file.arrays[0], Streamed):
                try:
                    array.count_rows()
                except FormatError as error:
                    self._files[number] = error
        return np.cumsum([0, *(f.count if isinstance(f, ArrayFile) else 1 for f in self._files)])

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self._firsts[-1])

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.count * max((file.row_bytes for _, file in self._opened()), default=0)

    def splittable(self, file: int) -> bool:
        return isinstance(opened := self._files[file], ArrayFile) and opened.splittable

    def before(self, file: int, offset: int) -> int:
        first, opened = int(self._firsts[file]), self._files[file]
        return first + (opened.before(offset) if isinstance(opened, ArrayFile) else bool(offset))

    def groups(self) -> tuple[Array, Array] | None:
        if all(file.cheap or not file.count for _, file in self._opened()):
            return None
        ends, widths = [], []
        for (first, end), file in zip(pairwise(self._firsts.tolist()), self._files, strict=True):
            if first == end:
                continue
            step, width = end, 0
            if isinstance(file, ArrayFile):
                step, width = file.group_rows if file.splittable else end, file.row_bytes
            ends.append(np.append(np.arange(first + step, end, step), end))
            widths.append(np.full(len(ends[-1]), width))
        if not ends:
            return None
        bounds = np.concatenate(ends)
        return bounds, np.diff(bounds, prepend=0) * np.concatenate(widths)

    @cached_property
    def _parts(self) -> tuple[list[Callable[[Array], Iterator[Item]]], Array]:
        """The functions that read rows by number, and which of them each file's rows go to.
        Local files with one layout share one."""
        firsts = self._firsts.tolist()
        parts: list[Callable[[Array], Iterator[Item]]] = []
        owners = np.zeros(len(self._files), np.int64)
        shared: dict[object, tuple[int, list[Gather]]] = {}
        for number, file in enumerate(self._files):
            if firsts[number] == firsts[number + 1]:
                continue
            if not (isinstance(file, ArrayFile) and file.cheap):
                owners[number] = len(parts)
                parts.append(partial(self._from_file, number))
                continue
            tilings = tuple(array.layout.tiling for array in file.arrays if array.layout)
            if tilings not in shared:
                shared[tilings] = len(parts), list(map(Gather, tilings))
                parts.append(partial(self._gathered, file, shared[tilings][1]))
            owners[number], gathers = shared[tilings]
            mapped = kernel.MappedFile(file.file.version())
            for gather, array in zip(gathers, file.arrays, strict=True):
                gather.add(array, mapped, firsts[number])
        return parts, owners

    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        parts, owners = self._parts
        if len(parts) == 1:
            yield from parts[0](numbers)
            return
        wanted = owners[np.searchsorted(self._firsts, numbers, "right") - 1]
        order = np.argsort(wanted, kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(wanted[order])) + 1)
        items = [item for run in runs for item in parts[wanted[run[0]]](numbers[run])]
        yield from items if len(runs) == 1 else put_back(items, order)

    def read_group(self, numbers: Array, block_bytes: int, lane: object) -> Iterator[Item]:
        file = self._files[int(np.searchsorted(self._firsts, numbers[0], "right")) - 1]
        if isinstance(file, ArrayFile) and not file.splittable:
            return self._streams.read_group(numbers, block_bytes, lane)
        return self.read(numbers, block_bytes)

    def _from_file(self, number: int, numbers: Array) -> Iterator[Item]:
        if not isinstance(file := self._files[number], ArrayFile):
            return (Failure(file) for _ in numbers)
        return file.take(numbers - self._firsts[number])

    @cached_property
    def _streams(self) -> _Streams:
        return _Streams(self._paths, self._files, np.diff(self._firsts).tolist())

    def _gathered(self, model: ArrayFile, gathers: list[Gather], numbers: Array) -> Iterator[Item]:
        problems: Problems = {}
        columns = model.columns([gather.take(numbers) for gather in gathers], problems)
        errors = {at: self._error(numbers[at], why) for at, why in problems.items()}
        return around(from_columns(columns, len(numbers)), errors)

    def _error(self, number: int, problem: str) -> Exception:
        file = self._files[owner := int(np.searchsorted(self._firsts, number, "right")) - 1]
        assert isinstance(file, ArrayFile)
        return file.error(number - self._firsts[owner], problem)


@operator("read_arrays")
class ReadArrays(ReadFiles):
    def _headers(self) -> ArrayFiles | None:
        # Reading reports these.
        with suppress(ArgumentError, FormatError, MissingFileError, PermissionError):
            if self.patterns and isinstance(files := self.every_record(), ArrayFiles):
                return files
        return None

    def _compressed(self) -> bool:
        return bool((files := self._headers()) and files.streams)

    def cardinality(self) -> int:
        files = self._headers()
        if not (files and files.declared) or self.shares_a_stream():
            return UNKNOWN
        return len(self._own_records(files))
