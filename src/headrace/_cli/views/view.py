"""The view that serves any format: all commands, from nothing but a dataset of its records."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from headrace._cli.fields import FieldBatch, RawBatch, array_of, json_value, members_of, raw_batch
from headrace._cli.output import Report, print_table, with_progress
from headrace._cli.pictures import Picture, pictures_in
from headrace._cli.summary import field_stats
from headrace._core.arrays import Array
from headrace._core.blocks import Block, Failure, Item
from headrace._core.errors import (
    ArgumentError,
    FormatError,
    HeadraceError,
    MissingFileError,
    SpecError,
)
from headrace._core.properties import cached_property
from headrace._dataset import Dataset
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import next_run
from headrace._plan.protocol import ALL, Chunk
from headrace._storage.files import File
from headrace._storage.paths import compression_of
from headrace._storage.remote.registry import IsFolder
from headrace._storage.urls import Url

if TYPE_CHECKING:
    from headrace._cli.arrow import FieldTypes

T = TypeVar("T")

ReadPrefix: TypeAlias = Callable[[], bytes]
"""Gives the start of the content. That of a pipe is empty, since it cannot be read twice."""

_BATCH_ROWS, _LOOKED_AT = 1024, 8


class View:
    """A path or a glob, with the options that the user gave, seen as one format.

    A format needs only a `name` and a `reader`. A subclass adds what is particular to its format.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    """What messages call its files."""
    reader: ClassVar[Callable[..., Dataset]]
    suffixes: ClassVar[tuple[str, ...]] = ()
    signature: ClassVar[bytes | None] = None
    """A regular expression for the start of a file."""
    takes: ClassVar[Collection[str]] = ("compression_type",)
    """The options that go to the reader."""
    applies: ClassVar[Collection[str]] = ()
    """The options that the view applies itself."""
    uniform: ClassVar[bool] = False
    """Whether `raw_batches` are known to be fields that are all alike, which saves a pass."""
    utf8: ClassVar[bool] = True
    """Whether its strings are text, and not just any bytes."""
    may_hold_images: ClassVar[bool] = False

    def __init__(self, path: str, options: dict[str, Any], paths: Sequence[str] = ()) -> None:
        self.path = path
        self.paths = paths or [path]
        """The files that `path` stands for, if it is a glob or a folder."""
        self.options = options
        self.detected = False
        """Whether the format was detected, and not given by the user."""

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        """Whether this is the format. `files` is the first file, or all those of a folder."""
        if any(suffix_of(path) in self.suffixes for path in files):
            return True
        return bool(self.signature and re.match(self.signature, prefix()))

    def unknown_options(self) -> list[str]:
        """The options that mean nothing to this format."""
        return [name for name in self.options if name not in {*self.takes, *self.applies}]

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name in self.takes}

    @cached_property
    def dataset(self) -> Dataset:
        return type(self).reader(self.path, **self.arguments())

    def call(self) -> str:
        """Python source for `dataset`."""
        return call(type(self).reader.__name__, self.path, self.arguments())

    @property
    def header(self) -> Sequence[str] | None:
        """The names of the fields, where they are known without a record."""
        return None

    @property
    def named(self) -> bool:
        """Whether the names of the fields are worth writing."""
        return True

    def inspect(self) -> Report:
        types = self.field_types()
        return self.report(shape=(types.rows,)) | {"columns": list(types.described())}

    def head(self, count: int) -> Report:
        rows = list(map(members_of, self.first_records(count)))
        names = self.header or self.chosen(dict.fromkeys(chain(*rows)), strict=False)
        return {"columns": names, "rows": [[json_value(row.get(n)) for n in names] for row in rows]}

    def print_head(self, head: Report) -> None:
        print_table(head)

    def stats(self) -> Report:
        return field_stats(self.tables([]))

    def pictures(self, count: int) -> list[Picture]:
        """Up to `count` images for `plot`, if its first records have any."""
        if not (
            self.may_hold_images and any(pictures_in(r, 0) for r in self.first_records(_LOOKED_AT))
        ):
            return []
        found = map(pictures_in, self.first_records(count), range(count))
        return list(islice(chain.from_iterable(found), count))

    def raw_batches(self) -> Iterator[RawBatch]:
        """All rows, in at least one batch. Their fields and types may differ."""
        seen, held = RawBatch(), 0
        for block in self.blocks():
            seen |= dict.fromkeys(batch := raw_batch(block))
            # A batch needs a field to have a length, so empty records wait for the first one.
            if not (names := self.chosen(batch or seen, strict=False)):
                held += len(block)
                continue
            if held:
                yield dict.fromkeys(names, np.full(held, None))
            yield {name: batch.get(name, np.full(len(block), None)) for name in names}
            held = 0
        if held:
            raise SpecError(f"{self.path}: none of its {held:,} records has a field")
        if not self.chosen(seen):
            yield {}

    def field_types(self) -> FieldTypes:
        from headrace._cli.arrow import FieldTypes

        return FieldTypes(self.raw_batches())

    def batches(self) -> Iterator[FieldBatch]:
        """All rows, with no value changed. There is at least one batch, and all are alike."""
        if self.uniform:
            return self.raw_batches()
        self.refuse_pipe()
        return map(self.field_types().fields, self.raw_batches())

    def arrays(self) -> Iterator[Array]:
        """As `batches`, but the parts of one array of numbers."""
        return map(array_of, self.batches())

    def tables(self, notes: list[str]) -> Iterator[RawBatch]:
        """As `batches`, but nested values stay whole. What they lack is added to `notes`."""
        if self.uniform:
            return self.batches()
        self.refuse_pipe()
        return map(self.field_types().widened, self.raw_batches())

    def records(self) -> Iterator[list[bytes]] | None:
        """The records as they are stored, if it is a file of them."""
        return None

    def items(self, count: int, dataset: Dataset | None = None) -> Generator[Item, None, None]:
        """The dataset's blocks and failures, with progress. Another `dataset` has the same
        positions."""
        node = (dataset or self.dataset)._node
        with next_run(node).scope() as run, Cursor(node, run) as cursor:
            chunks = iter(lambda: cursor.pull(_BATCH_ROWS, count), None)
            yield from (item for item, _ in self._show_progress(chunks))

    def _show_progress(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """One uncompressed file in a built-in format counts bytes, which its positions hold."""
        alone = sys.stderr.isatty() and self.uniform and self.paths == [self.path]
        if not (alone and (file := next(self.files())).ranged):
            return with_progress(chunks, None, "records", lambda chunk: len(chunk[0]))
        done = 0

        def advance(chunk: Chunk) -> int:
            nonlocal done
            (_, offset, *_), _ = chunk[1](1)
            before, done = done, int(np.ravel(offset)[-1])
            return done - before

        return with_progress(chunks, file.size, "bytes", advance)

    def blocks(
        self, count: int = ALL, dataset: Dataset | None = None
    ) -> Generator[Block, None, None]:
        """It raises at the first bad record. At most `count` rows will be used."""
        with closing(self.items(count, dataset)) as items:
            try:
                for item in items:
                    if isinstance(item, Failure):
                        raise _reported(item.release())
                    yield item
            except HeadraceError as error:
                raise _reported(error) from None

    def first_records(self, count: int) -> list[Any]:
        """Later records may be bad or endless, so they are not read."""
        with closing(self.blocks(count)) as blocks:
            parts = (block.cut(0, min(len(block), count)).elements() for block in blocks)
            return list(islice(chain.from_iterable(parts), count))

    def elements(self) -> Iterator[list[Any]]:
        return or_else((block.elements() for block in self.blocks()), [])

    def chosen(self, names: Collection[str], strict: bool = True, wanted: Any = None) -> list[str]:
        """Those that `--columns` picks, or else `wanted`. All of them must exist if `strict`."""
        picked = self.options.get("columns", names) if "columns" in self.applies else names
        chosen = list(dict.fromkeys(map(str, wanted or picked)))
        for name in (name for name in chosen if strict and name not in names):
            known = ", ".join(islice(names, 20)) or "none"
            raise ArgumentError(f"{self.path}: there is no column {name!r}. It has {known}")
        return chosen

    @property
    def is_pipe(self) -> bool:
        with suppress(ArgumentError, OSError):  # It is a folder or a glob, or reading reports it.
            return not isinstance(self.path, Url) and File(self.path).size is None
        return False

    def refuse_pipe(self) -> None:
        if self.is_pipe:
            raise ArgumentError(
                f"{self.path}: finding the fields takes a pass of its own, and a pipe can be "
                "read only once. Save it to a file first"
            )

    def files(self) -> Iterator[File]:
        return (File(path, self.options.get("compression_type")) for path in self.paths)

    def report(self, **facts: Any) -> Report:
        """For `inspect`: how the files are stored, then `facts`, and the call."""
        sizes, compressions = zip(*((f.size, f.compression) for f in self.files()), strict=True)
        return {
            **({"files": len(sizes)} if len(sizes) > 1 else {}),
            "bytes": None if None in sizes else sum(sizes),
            "compression": ", ".join(sorted(set(compressions) - {""})).lower() or None,
            **facts,
            "call": self.call(),
        }

    def count(self) -> int:
        return sum(map(len, self.blocks()))


def _reported(error: Exception) -> Exception:
    """Without the note that names a stage of a pipeline, which the user did not write."""
    notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith("Raised in ")]
    if not isinstance(error, HeadraceError | OSError):  # It comes from the user's format.
        error = FormatError(f"{type(error).__name__}: {error}")
    error.__notes__ = notes
    return error


def or_else(items: Iterable[T], default: T) -> Iterator[T]:
    """The items, or `default` alone if there are none."""
    rest = iter(items)
    yield next(rest, default)
    yield from rest


def is_folder(path: str) -> bool:
    if not isinstance(path, Url):
        return os.path.isdir(path)
    if path.endswith("/"):
        return True
    try:
        File(path, whole=False)
    except (MissingFileError, IsFolder):
        return True  # If it does not exist, listing it raises the same error.
    return False


def suffix_of(path: str) -> str:
    """The suffix before any that names a compression."""
    name = PurePath(path.lower())
    return PurePath(name.stem).suffix if compression_of(path) else name.suffix


def call(function: str, path: str, options: dict[str, Any], *others: str) -> str:
    """Python source, in which `repr` keeps every value a literal. It shows no credentials."""
    arguments = [repr(path), *others, *(f"{name}={_literal(v)}" for name, v in options.items())]
    if getattr(path, "access", None):
        arguments.append("storage_options=...")
    return f"hr.{function}({', '.join(arguments)})"


def _literal(value: Any) -> str:
    text = repr(value)
    return f"float({text!r})" if text in ("nan", "inf", "-inf") else text


class KeyedView(View):
    """For a format whose columns have only names, also where those are digits."""

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        # One such file among the tables of class folders does not decide.
        named = {suffix_of(path) in self.suffixes for path in files}
        return len(named) == 1 and super().recognises(files, prefix)

    def arguments(self) -> dict[str, Any]:
        given = super().arguments()
        if "columns" in given:
            given["columns"] = list(map(str, given["columns"]))
        return given
