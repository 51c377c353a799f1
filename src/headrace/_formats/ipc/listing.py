"""Which files are data, in the folders that Hugging Face `datasets` writes and in any other."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from headrace._core.errors import ArgumentError, FormatError, MissingFileError
from headrace._formats.columnar.footers import for_each
from headrace._storage.files import File
from headrace._storage.paths import FileList, find

_STATE, _INFO, _SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"
_CACHE = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")
"""`map`, `filter` and `shuffle` leave these beside the data."""
_MOST_JSON_BYTES = 64 << 20


def listed(patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The data files, and the `state.json` files that have chosen some of them."""
    found = for_each(lambda pattern: _chosen(find([pattern])), patterns)
    data, states = ([path for p in patterns for path in found[p][at]] for at in (0, 1))
    return data, states


def _chosen(found: FileList) -> tuple[list[str], list[str]]:
    folders: dict[str, dict[str, str]] = defaultdict(dict)
    for path in found.files:
        name = path.rpartition("/")[2]
        folders[path.removesuffix(name)][name] = path
    dropped, saved = set(found.auxiliary), {}
    for folder, files in folders.items():
        if _SPLITS in files:
            splits = _names(files[_SPLITS], "splits")
            raise ArgumentError(
                f"{files[_SPLITS]}: this is a DatasetDict, with the splits {splits}. "
                f"Name the folder of one, as in {folder + ''.join(splits[:1])!r}"
            )
        if _STATE in files and (shards := _shards(files)) is not None:
            saved[folder] = shards
        elif _INFO in files and len(splits := _names(files[_INFO], "splits")) > 1:
            raise ArgumentError(
                f"{files[_INFO]}: the files beside this hold the splits {splits}. "
                f"Name those of one, as in {f'{folder}*-{splits[0]}*.arrow'!r}"
            )
        elif not all(map(_CACHE.fullmatch, files)):
            dropped.update(path for name, path in files.items() if _CACHE.fullmatch(name))
    data, states, done = [], [folders[folder][_STATE] for folder in saved], set()
    for path in found.files:
        # All that is in or below a saved dataset's folder gives way to its own list.
        above = (path[: at + 1] for at in range(len(path) - 1, -2, -1) if path[at] == "/" or at < 0)
        owner = next((folder for folder in above if folder in saved), None) if saved else None
        if owner is None and path not in dropped:
            data.append(path)
        elif owner is not None and owner not in done:
            data += saved[owner]
            done.add(owner)
    if not data and states:
        raise MissingFileError(f"{states[0]}: it lists no data files, as the dataset has no rows")
    return data, states


def _object(path: str) -> dict[str, Any]:
    file = File(path, "")
    if (file.size or 0) > _MOST_JSON_BYTES:
        raise FormatError(f"{path}: it has {file.size:,} bytes, and may have up to 64 MiB")
    try:
        found = json.loads(file.read(0, _MOST_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: it is damaged: {error}") from None
    return found if isinstance(found, dict) else {}


def _names(path: str, key: str) -> list[str]:
    names = _object(path).get(key)
    return list(map(str, names)) if isinstance(names, list | dict) else []


def _shards(files: dict[str, str]) -> list[str] | None:
    """None if this `state.json` is another program's."""
    state = _object(path := files[_STATE])
    if "_data_files" not in state and _INFO not in files:
        return None
    if state.get("_indices_data_files") or state.get("_indices_files"):
        raise FormatError(
            f"{path}: an early release of datasets saved this, with its rows chosen by a file of "
            "indices. Load it with that release, and save it again after flatten_indices()"
        )
    try:
        return [files[entry["filename"]] for entry in state.get("_data_files")]  # type: ignore[union-attr]
    except KeyError as error:
        raise MissingFileError(f"{path}: it lists {error}, which is not in its folder") from None
    except TypeError:
        raise FormatError(f"{path}: it is damaged: it has no list of data files") from None
