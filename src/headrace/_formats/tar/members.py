"""The members that the kernel finds in a tar file, and the samples that they make."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns, Rows
from headrace._core.origins import remember
from headrace._core.spans import Spans
from headrace._formats.reader import MAX_RECORD_BYTES
from headrace._images.pillow import is_image_name
from headrace._kernel import tar as kernel
from headrace._storage.errors import read_error
from headrace._storage.files import File

KEY = "__key__"
_ROW = np.dtype([(name, np.int64) for name in ("header", "data", "size", "key", "extension")])


class Members(NamedTuple):
    """native/tar/members.h explains the fields."""

    table: Array
    """Its `key` and `extension` are indices into the two lists."""
    keys: list[str]
    """One for each run of consecutive members that have the same."""
    extensions: list[str]
    end: int
    needs: int
    closed: bool
    fault: str

    @staticmethod
    def of(source: bytes | memoryview | File) -> Members:
        """Of a local file, only the headers are read."""
        if not isinstance(source, File):
            found = kernel.list_buffer(source)
        elif isinstance(
            listed := kernel.list_file(os.fsencode(source.path), source.size or 0), int
        ):
            raise read_error(source.path, listed)
        else:
            found = listed
        return Members(np.frombuffer(found[0], _ROW), *found[1:])

    def runs(self) -> Array:
        """The row at which each run starts, and then the count of rows."""
        return np.searchsorted(self.table["key"], np.arange(len(self.keys) + 1))

    def samples(self, data: Any, bounds: Array) -> tuple[Block, dict[int, str]]:
        """Those between these rows, of a listing of `data`, and what is wrong with any of them."""
        table, counts = self.table[bounds[0] : bounds[-1]], np.diff(bounds)
        if counts[0] and (counts == counts[0]).all() and table["size"].min() >= 0:
            grid = table.reshape(len(counts), -1)
            names = [self.extensions[at] for at in grid["extension"][0].tolist()]
            if (grid["extension"] == grid["extension"][0]).all() and len({KEY, *names}) > len(
                names
            ):
                starts = np.ascontiguousarray(grid["data"].T)
                parts = zip(names, starts, np.add(starts, grid["size"].T, order="C"), strict=True)
                keys = objects(map(self.keys.__getitem__, grid["key"][:, 0].tolist()), len(counts))
                fields = {name: Spans(data, *spans).columns() for name, *spans in parts}
                for name in filter(is_image_name, (f".{name}" for name in names)):
                    remember(fields[name[1:]].tolist(), keys, repeat(name))
                return Columns({KEY: keys, **fields}, len(counts)), {}
        view, ends = memoryview(data), bounds.tolist()
        return self.gathered(map(slice, ends, ends[1:]), lambda at, end: bytes(view[at:end]))

    def gathered(
        self, samples: Iterable[Any], read: Callable[[int, int], bytes]
    ) -> tuple[Block, dict[int, str]]:
        """As `samples`, for any rows of the table."""
        made: list[Any] = []
        problems = {}
        for rows in samples:
            members = self.table[rows].tolist()
            sample: dict[str, Any] = {KEY: self.keys[members[0][3]]}
            for _, start, size, _, extension in members:
                name = self.extensions[extension]
                if problem := _problem_with(name in sample, size):
                    problems[len(made)] = f"{sample[KEY]}.{name} {problem}"
                    break
                sample[name] = read(start, start + size)
                remember([sample[name]], [sample[KEY]], [f".{name}"])
            made.append(sample)
        return Rows(made), problems


def _problem_with(twice: bool, size: int) -> str:
    if size < 0:
        return "is a link or a sparse file. Write the shard with tar -h --hard-dereference"
    if size > MAX_RECORD_BYTES:
        return f"has {size:,} bytes, and the limit is {MAX_RECORD_BYTES:,}"
    return "is there twice, and each member of a sample needs an extension of its own" * twice
