"""What a state says of its plan's files: their names, sizes and versions."""

from __future__ import annotations

import json
import os
import time
import zlib
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from headrace._plan import details
from headrace._plan.changes import parts_of
from headrace._plan.node import Node
from headrace._plan.walks import stored_stages
from headrace._storage.files import stamps_of
from headrace._storage.reads import describe_stamp
from headrace._storage.remote.listing import refresh_metadata
from headrace._storage.remote.retrying import optional_requests
from headrace._storage.urls import Url, parse_path

# Past this count a checksum stands for the files, to keep the state small.
_LISTED_FILES = 16
_ASK_AGAIN_SECONDS = 10.0


def checksum(value: Any) -> str:
    return f"{zlib.crc32(json.dumps(value, sort_keys=True).encode()):08x}"


def sealed(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, with the checksum of all its other parts."""
    state.pop("checksum", None)
    return state | {"checksum": checksum(state)}


class Files(NamedTuple):
    """As they were when an iterator's first state was taken."""

    read: dict[str, str]
    """Those that the readers name."""
    versionless: dict[str, str]
    """The same as the first release gave it, which knew no versions on the Hugging Face Hub."""
    listed: dict[str, str]
    """Those that sources in memory name."""
    parts: dict[str, str | None]
    """A digest of the data of each part in `changes.py`, if all of that is known."""
    paths: frozenset[str]
    unlisted: list[int]
    """The stages that are left out, since their store was down before they were first read."""
    unseen: int
    """How many of the last URLs are given by name alone, since their store did not answer."""
    time: float

    def is_due(self) -> bool:
        """Whether it lacks something that a store may tell by now."""
        lacks = self.unlisted or self.unseen
        return bool(lacks) and time.monotonic() - self.time > _ASK_AGAIN_SECONDS


def files_so_far(last: Node, since: float) -> Files:
    """A store is asked only about what it has not told `since` then, and need not answer."""
    stages = stored_stages(last)
    found: dict[int, Sequence[str]] = {}
    for number, node in enumerate(stages):
        with optional_requests():
            found[number] = list(map(parse_path, node.files(in_state=True)))
    paths = list(chain.from_iterable(found.values()))
    urls = [path for path in paths if isinstance(path, Url)]
    with optional_requests():
        refresh_metadata([url for url in urls if not url.seen or url.seen.time < since])
    return _files(
        last,
        {stages[at]: found[at] for at in found},
        sorted(set(range(len(stages))) - set(found)),
        None,
    )


def files_now(last: Node, unlisted: Collection[int], unseen: int) -> Files:
    """To compare with a state, and so without what that lacks."""
    stages = (node for number, node in enumerate(stored_stages(last)) if number not in unlisted)
    found = {node: list(map(parse_path, node.files(in_state=True))) for node in stages}
    paths = dict.fromkeys(chain.from_iterable(found.values()))
    refresh_metadata([path for path in paths if isinstance(path, Url)])
    return _files(last, found, list(unlisted), unseen)


def _files(
    last: Node, found: Mapping[Node, Sequence[str]], unlisted: list[int], unseen: int | None
) -> Files:
    paths = list(dict.fromkeys(chain.from_iterable(found.values())))
    listed = list(dict.fromkeys(details.listed_paths(last)))
    urls = [path for path in paths if isinstance(path, Url)]
    local = [path for path in paths if not isinstance(path, Url)]
    if unseen is None:
        unseen = next((len(urls) - at for at, url in enumerate(urls) if not url.seen), 0)
    stamps = dict(zip(local, map(describe_stamp, stamps_of(local)), strict=True))
    earlier = {}
    for url in urls[: max(len(urls) - unseen, 0)]:
        metadata = url.seen.metadata if url.seen else None
        stamps[url] = describe_stamp((metadata.size, metadata.version) if metadata else None)
        if metadata and url.scheme == "hf":
            earlier[url] = describe_stamp((metadata.size, "unknown"))
    read = _described(paths, stamps)
    in_memory = dict(zip(listed, map(describe_stamp, stamps_of(listed)), strict=True))

    def digest(stages: list[Node]) -> str | None:
        sources = (node for node in stages if not node.inputs)
        own = [(path, in_memory[path]) for node in sources for path in details.listed_paths(node)]
        for node in stages:
            if node not in found or not all(path in stamps for path in found[node]):
                return None
            own += ((str(path), stamps[path]) for path in found[node])
            own += [("", identity())] if (identity := node.traits().identity) else []
        return checksum(own)

    return Files(
        read,
        _described(paths, stamps | earlier) if earlier else read,
        _described(listed, in_memory),
        {name: digest(stages) for name, stages in parts_of(last).items()},
        frozenset(map(str, [*paths, *listed])),
        unlisted,
        unseen,
        time.monotonic(),
    )


def _described(paths: list[str], known: dict[str, str]) -> dict[str, str]:
    stamps = [known.get(path, "not looked at") for path in paths]
    paths = list(map(str, paths))
    if len(set(paths)) < len(paths):  # URLs that differ only in what is never shown.
        paths = [f"{path} ({number})" for number, path in enumerate(paths, 1)]
    if len(paths) <= _LISTED_FILES:
        return dict(zip(paths, stamps, strict=True))
    total = sum(int(stamp.split()[0]) for stamp in stamps if stamp[0].isdigit())
    return {
        f"{os.path.dirname(paths[0])} and the rest": f"{len(paths)} files of {total} bytes in all, "
        f"names #{checksum(paths)}, sizes and times #{checksum(stamps)}"
    }
