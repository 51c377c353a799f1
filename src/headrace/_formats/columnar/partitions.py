"""Which files of a folder are data, and the columns that its `field=value` folders stand for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from headrace._core.arrays import encode
from headrace._core.errors import FormatError, MissingFileError
from headrace._formats import arrow
from headrace._schema import arrow_types
from headrace._schema.columns import UnfitValue
from headrace._storage.paths import expand, is_glob
from headrace._storage.urls import WEB, Url

_NULL = "__HIVE_DEFAULT_PARTITION__"
_LONGEST_NAME = 255
# Spark escapes these characters. We also escape a final "~", which marks a backup file, and the
# text that stands for null.
_ESCAPED = re.compile(rf"""[\x00-\x1f"#%'*/:=?\\\x7f{{\[\]^]|~\Z|\A_(?={_NULL[1:]}\Z)""")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


@dataclass(frozen=True, slots=True)
class DataPath:
    path: str
    partition: dict[str, str | None]
    above: list[str]
    """The folders that may be the table's own, nearest first, each with its slash."""


def data_files(patterns: Sequence[str], paths: Sequence[str] | None = None) -> list[DataPath]:
    """Partitions are the `field=value` folders below a named folder or directly above it.

    `paths` are the files that the patterns stand for, where a format chooses them.
    """
    paths = expand(patterns) if paths is None else paths
    named = {_parts(pattern) for pattern in patterns}
    bases = {tuple(takewhile(lambda part: not is_glob(part), parts)) for parts in named}
    found = []
    for path in paths:
        parts = _parts(path)
        last = top = len(parts) - 1
        if parts not in named:
            starts = [at for at in range(len(parts)) if parts[:at] in named]
            starts = starts or [at for at in range(len(parts)) if parts[:at] in bases]
            top = max(starts, default=last)
        if any(map(_is_hidden, parts[top:])) and patterns != (path,):
            continue
        while top and "=" in parts[top - 1]:
            top -= 1
        above = [_folder(path, last - at) for at in range(last, top - 1, -1)]
        pairs = (part.partition("=") for part in parts[top:last] if "=" in part[1:])
        partition = {
            _unescaped(name): None if text == _NULL else _unescaped(text) for name, _, text in pairs
        }
        found.append(DataPath(path, partition, above))
    if not found:
        where = f"{patterns[0]}: there are" if patterns else "the list has"
        raise MissingFileError(f"{where} no data files. Names that start with _ or . are not data")
    return found


def _parts(path: str) -> tuple[str, ...]:
    parts = path.rstrip("/").split("/")
    return tuple(map(unquote, parts) if isinstance(path, Url) and path.scheme in WEB else parts)


def _is_hidden(name: str) -> bool:
    """A partition's field may start with an underscore."""
    if name.startswith("_"):
        return "=" not in name
    return name.startswith(".") and name not in (".", "..")


def _folder(path: str, levels: int) -> str:
    text = "/".join([*path.split("/")[: -1 - levels], ""])
    return Url(text, path.access) if isinstance(path, Url) else text or os.curdir + "/"


def _unescaped(escaped: str) -> str:
    return unquote(escaped, errors="surrogateescape")


def inferred_type(texts: Iterable[str | None]) -> Any:
    """The values are integers only if each would be printed the same again, unlike `007`."""
    given = {text for text in texts if text is not None}
    whole = all(_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 for text in given)
    return pa.int64() if given and whole else pa.string()


def folder_cell(path: str, name: str, text: str | None, kind: Any) -> Any:
    """An array that holds the value of one folder's name."""
    if text is None:
        return pa.nulls(1, kind)
    cell = arrow.binary_array([encode(text)])
    try:
        if pa.types.is_timestamp(kind) and kind.tz:
            return cell.cast(pa.string()).cast(pa.timestamp(kind.unit)).cast(kind)
        return (cell if arrow_types.is_bytes(kind) else cell.cast(pa.string())).cast(kind)
    except pa.ArrowException:
        raise FormatError(f"{path}: its folder gives {name!r} as {text!r}, not as {kind}") from None


def partition_folders(name: str, cells: Any) -> list[str]:
    """The folder of each cell, with "/" at its end."""
    if pa.types.is_temporal(cells.type) or pa.types.is_floating(cells.type):
        cells = cells.cast(pa.string())
    values = cells.to_pylist()
    folders = {}
    for value in dict.fromkeys(values):
        try:
            folder = f"{name}={_escaped(value)}"
        except UnicodeDecodeError:
            why = "it names a folder, so it must be UTF-8"
            raise UnfitValue(values.index(value), name, why) from None
        if len(folder.encode()) > _LONGEST_NAME:
            why = f"it names a folder, which would be over {_LONGEST_NAME} bytes long"
            raise UnfitValue(values.index(value), name, why)
        folders[value] = f"{folder}/"
    return list(map(folders.__getitem__, values))


def partition_fields(path: str) -> tuple[str, ...]:
    """The fields in the folders that lead to a file."""
    return tuple(folder.partition("=")[0] for folder in path.split("/")[:-1])


def _escaped(value: Any) -> str:
    if value is None:
        return _NULL
    if isinstance(value, int):  # A bool is 0 or 1, as petastorm reads "false" as True.
        return f"{value:d}"
    if isinstance(value, Decimal):
        return f"{value:f}"
    text = value.decode() if isinstance(value, bytes) else value
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)
