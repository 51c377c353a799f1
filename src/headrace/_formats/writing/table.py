"""Writing a table so that a reader sees all of its new files or none, whatever their format."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from headrace._core.errors import ArgumentError, ExistingFileError, FileChangedError, FormatError
from headrace._formats.writing.groups import GroupSize
from headrace._schema.field import UnischemaField
from headrace._schema.stored import COMMON, HIDDEN_KEY, SCHEMA_KEY, load_schema
from headrace._schema.unischema import Unischema
from headrace._storage.folder import Folder, folders_of
from headrace._storage.remote.retrying import optional_requests
from headrace._storage.staging import Staging
from headrace._storage.urls import join


class Manifest(NamedTuple):
    """A table's files, and its `_common_metadata`, which tells readers which of them to skip."""

    columns: Any
    """The `pyarrow.Schema` of `_common_metadata`."""
    keys: dict[bytes, bytes]
    files: Mapping[str, int]
    """Each with its number of row groups, if the format records that, and otherwise 0."""
    hidden: Sequence[str] = ()
    """Files that a killed write left."""
    strays: Sequence[str] = ()
    """Files that are no part of a table here, and that readers would take for one."""


@dataclass
class TableWriter(ABC):
    """One write. It stages new files in a local folder, and then commits them to `target`."""

    target: Folder
    schema: Any
    mode: str
    size: GroupSize
    compression: str

    noun: ClassVar[str]
    """What messages call a table of this format."""
    summaries: ClassVar[Sequence[str]] = ()
    """Other files that describe the table, and that any write makes wrong."""

    @abstractmethod
    def _inspect(self, names: set[str], found: Manifest) -> Manifest:
        """Corrects `found`, which takes every visible file among `names` for the table's own."""

    @abstractmethod
    def _base(self, found: Manifest) -> Manifest:
        """The table that the new files are added to. Raises if this write must not change it."""

    @abstractmethod
    def _stage(self, top: str, base: Manifest, rows: Iterable[Any]) -> None:
        """Writes the new files into the local folder `top`."""

    @abstractmethod
    def _finish(self, found: Manifest, base: Manifest) -> Manifest:
        """Names the staged files, and returns the table as it is to be."""

    def write(self, rows: Iterable[Any]) -> None:
        if self.target.is_file():
            raise ExistingFileError(
                f"{self.target.path}: this is a file, and a {self.noun} is a folder"
            )
        with closing(Staging(self.target)) as staging:
            self._stage(staging.path, self._first_base(staging), rows)
            with staging.lock_target() as confirm:
                found = self._read()  # Another writer may have changed the table meanwhile.
                self._commit(staging, found, self._finish(found, self._base(found)), confirm)

    def _first_base(self, staging: Staging) -> Manifest:
        """A folder that looks damaged may be in mid-commit, so it is read again under the lock."""
        with suppress(FileNotFoundError):
            if not (found := self._read()).strays:
                return self._base(found)
        with staging.lock_target():
            return self._base(self._read())

    def _read(self) -> Manifest:
        names = {name for name in self.target.names() if not name.endswith("/")}
        data = set(filter(is_data, names))
        columns, keys = pa.schema([]), {}
        if COMMON in names:
            footer = footer_of(self.target, COMMON)
            columns, keys = footer.schema.to_arrow_schema(), dict(footer.metadata or {})
        is_foreign = COMMON in names and SCHEMA_KEY not in keys and HIDDEN_KEY not in keys
        keys.pop(b"ARROW:schema", None)
        with self._parsing_files():
            hidden = data.intersection(json.loads(keys.pop(HIDDEN_KEY, b"[]")))
        files = dict.fromkeys(sorted(data - hidden), 0)
        found = Manifest(columns, keys, files, sorted(hidden), [COMMON] if is_foreign else [])
        return self._inspect(names, found)

    @contextmanager
    def _parsing_files(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, AttributeError, RecursionError):
            path = join(self.target.path, COMMON)
            raise FormatError(f"{path}: its list of files is damaged") from None

    def _dump(self, table: Manifest, hidden: Collection[str]) -> bytes:
        """`_common_metadata`, which is a Parquet file without rows. Empty if none is needed."""
        keys = table.keys | ({HIDDEN_KEY: json.dumps(sorted(hidden)).encode()} if hidden else {})
        if not keys:
            return b""
        sink = pa.BufferOutputStream()
        # If the Arrow schema kept the keys, they would be stored twice.
        with pq.ParquetWriter(sink, table.columns.remove_metadata()) as writer:
            writer.add_key_value_metadata(keys)
        return bytes(sink.getvalue())

    def _commit(
        self, staging: Staging, old: Manifest, new: Manifest, confirm: Callable[[], None]
    ) -> None:
        target = self.target
        added = [name for name in new.files if name not in old.files]
        removed = [*old.hidden, *(name for name in old.files if name not in new.files)]
        names = [name for name in target.names() if not name.startswith(".headrace-")]
        # A killed write can leave a partition's folder empty. Those with files are made again.
        folders = {name for name in names if name.endswith("/") and is_data(name)}
        outdated = {COMMON, *self.summaries, *removed}
        checksums = set(map(_checksum_of, outdated)).intersection(names)
        kept = set(names) - outdated - checksums - folders
        staging.sync(added)
        staging.replace(COMMON, self._dump(new, ()))
        if staging.exchange(sorted((kept | folders_of(kept)) - {""})):
            return

        # Each step leaves a whole table, and the second `_common_metadata` is the commit.
        target.remove([name for name in checksums if "/" not in name])
        target.replace(COMMON, self._dump(old, [*old.hidden, *added]), confirm)
        target.remove(self.summaries)
        try:
            target.move_in(staging.path, added, confirm)
            confirm()
        except BaseException as error:
            # The new files are hidden and may stay, unless another writer has taken the lock.
            needed = isinstance(error, FileChangedError)
            with suppress(OSError), nullcontext() if needed else optional_requests():
                target.remove(added)
            raise
        target.replace(COMMON, self._dump(new, removed), confirm)
        with suppress(OSError):  # The write has succeeded, and the next one clears what is left.
            target.remove([*checksums, *removed, *(folders - folders_of(kept))])
            if removed:
                target.replace(COMMON, self._dump(new, ()), confirm)

    def _appends(self, exists: bool) -> bool:
        if exists and self.mode == "error":
            raise ExistingFileError(
                f"{self.target.path}: there is a {self.noun} here. "
                'Pass mode="append" or mode="overwrite"'
            )
        return exists and self.mode == "append"

    def _cannot_append(self, why: str) -> ArgumentError:
        return ArgumentError(f"{self.target.path}: cannot append to this {self.noun}: {why}")

    def _stored_schema(self, found: Manifest) -> Unischema:
        """The table's Unischema, which an append encodes by. The given one must agree with it."""
        stored = load_schema(found.keys[SCHEMA_KEY], join(self.target.path, COMMON))
        if why := _difference(stored, self.schema):
            raise self._cannot_append(why)
        return stored


def footer_of(folder: Folder, name: str) -> Any:
    data = folder.read(name)
    try:
        return pq.read_metadata(pa.BufferReader(data))
    except (pa.ArrowException, OSError) as error:
        path = join(folder.path, name)
        raise FormatError(f"{path}: this is not whole Parquet: {error}") from None


def is_data(name: str) -> bool:
    return not any(part.startswith((".", "_")) for part in name.split("/"))


def _checksum_of(name: str) -> str:
    """Hadoop keeps one beside each file, and refuses a file that no longer matches it."""
    folder, base = os.path.split(name)
    return os.path.join(folder, f".{base}.crc")


def _difference(stored: Unischema, given: Unischema) -> str | None:
    """The first difference that matters to a reader. A schema's name and field order do not."""
    for name in sorted(stored.fields.keys() ^ given.fields.keys()):
        whose = "its" if name in stored.fields else "the given"
        return f"only {whose} schema has the field {name!r}"
    for name, field in stored.fields.items():
        theirs, ours = _properties(field), _properties(given.fields[name])
        for what, value in theirs.items():
            if value != ours[what]:
                return f"its field {name!r} has the {what} {value}, not {ours[what]}"
    return None


def _properties(field: UnischemaField) -> dict[str, Any]:
    codec = "ScalarCodec" if field.codec is None else type(field.codec).__name__
    if image := getattr(field.codec, "image_codec", None):
        codec += f"({'jpeg' if image == 'jpg' else image})"
    dtype = np.dtype(field.numpy_dtype)
    return {
        "dtype": field.numpy_dtype.__name__ if dtype.hasobject else dtype.name,
        "shape": tuple(field.shape),
        "codec": codec,
        "setting": f"nullable={bool(field.nullable)}",
    }
