"""Refusing Delta Lake, Iceberg and similar tables, where only a log lists the live files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from headrace._core.errors import ArgumentError, FormatError, StoreError
from headrace._storage.remote import listing
from headrace._storage.urls import Url

_PARTITIONS = r"(?:[^/]+=[^/]*/)*"
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SUFFIXES = (".parquet", ".orc", ".avro")
# Hive pads its numbers to seven digits, which sets them apart from dates.
_ACID = re.compile(r"(|.*/)(?:(?:delete_)?delta_\d{7}_\d{7}(?:_\d{4})?|base_0\d{6})(?:_v\d+)?/")
_EXPORT = "Export them with {}, and read that folder"


@dataclass(frozen=True, slots=True)
class _LakeFormat:
    name: str
    log: str
    """The subfolder that marks a table of this format."""
    entry: str
    """The pattern of a name in that folder."""
    below: str
    """The pattern of a data file's folder, relative to the table's root."""
    remedy: str
    written: str = ""
    """The pattern of what follows the UUID in a data file's name."""


_LAKES = (
    _LakeFormat(
        "a Delta Lake",
        "_delta_log",
        r"\d{20}\..*",
        # With column mapping, folders of two random characters stand in for partitions.
        rf"(?:_change_data/)?{_PARTITIONS}|\w\w/",
        'Copy them with polars.scan_delta({root!r}).sink_parquet("live.parquet"), and read that',
    ),
    _LakeFormat(
        "an Iceberg",
        "metadata",
        rf"(?:v\d+|\d+-{_UUID.pattern})(?:\.gz)?\.metadata\.json(?:\.gz)?",
        r"data/.*",
        "Load it with pyiceberg, write table.scan().to_arrow() to a Parquet file, and read that",
    ),
    _LakeFormat(
        "a Hudi",
        ".hoodie",
        r"hoodie\.properties",
        r".*",
        _EXPORT.format('spark.read.format("hudi").load({root!r}).write.parquet("live")'),
        written=r".*_\d+-\d+-\d+_\d{14}",
    ),
    _LakeFormat(
        "a Paimon",
        "snapshot",
        r"snapshot-\d+",
        rf"{_PARTITIONS}bucket-\w+/",
        _EXPORT.format('spark.read.format("paimon").load({root!r}).write.parquet("live")'),
    ),
)


def refuse_lakes(paths: Sequence[str]) -> None:
    """Raises if any of these files, which a folder or a glob stands for, is in such a table."""
    folders: dict[str, str] = {}
    every = set()
    for path in paths:
        folder, slash, name = path.rpartition("/")
        every.add(folder := folder + slash)
        if name.endswith(_SUFFIXES) or "." not in name:  # Trino gives its files no suffix.
            folders.setdefault(folder, path)
    if acid := next(filter(None, map(_ACID.match, sorted(folders))), None):
        remedy = _EXPORT.format("INSERT OVERWRITE DIRECTORY 'live' STORED AS PARQUET SELECT ...")
        raise _refusal("a Hive ACID", acid[1][:-1] or os.curdir, remedy)
    asked: set[str] = set()
    for folder, path in folders.items():
        # A relative path or a link may hide that a folder is within a table.
        whole = folder if isinstance(path, Url) else os.path.join(os.path.realpath(folder), "")
        for lake, root in _possible(whole):
            log = f"{root}{lake.log}/"
            if log in asked:
                continue
            if isinstance(path, Url):
                # A request is slow, so it is made only if the names suggest such a table.
                uuid = _UUID.search(path, len(folder))
                if log not in every and not (uuid and re.match(lake.written, path[uuid.end() :])):
                    continue
                log = Url(log, path.access)
            asked.add(log)
            if any(re.fullmatch(lake.entry, name) for name in _names_in(log)):
                raise _refusal(lake.name, root.rstrip("/"), lake.remedy)


def _possible(folder: str) -> Iterator[tuple[_LakeFormat, str]]:
    """Each format that could have data files in `folder`, and where the table's root would be."""
    start = folder.find("://") + 3 if "://" in folder else 0
    for end in range(len(folder), start, -1):
        if folder[end - 1] == "/":
            below = folder[end:].replace("%3D", "=")
            yield from ((lake, folder[:end]) for lake in _LAKES if re.fullmatch(lake.below, below))


def _names_in(folder: str) -> list[str]:
    try:
        if isinstance(folder, Url):
            return list(map(listing.name_of, listing.entries(folder)))
        return os.listdir(folder)
    except StoreError:
        raise
    except (OSError, ArgumentError):  # It is not there, or may not be listed.
        return []


def _refusal(kind: str, root: str, remedy: str) -> FormatError:
    return FormatError(
        f"{root}: this is {kind} table, whose files also hold rows that were deleted or replaced. "
        f"Only its own reader gives the live rows. {remedy.format(root=str(root))}"
    )
