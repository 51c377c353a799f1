"""What runs beside the real petastorm. `reader` and `digest` serve headrace's side too."""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Iterable
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np


def reader(package: str, url: str, steps: int = 0, **options: Any) -> Any:
    """Of `package`, in the stored order. With `steps`, it gives windows of all fields."""
    if steps:
        ngram = import_module(f"{package}.ngram").NGram
        options["schema_fields"] = ngram({step: [".*"] for step in range(steps)}, 1, "time")
    return import_module(package).make_reader(url, shuffle_row_groups=False, **options)


def digest(items: Iterable[Any]) -> str:
    """Of the names, types, shapes and values, in the order of `time`: a pool may give another."""
    parts: dict[tuple[int, str], list[Any]] = defaultdict(list)
    items = iter(items)
    while some := list(islice(items, 500)):
        windows = some if isinstance(some[0], dict) else [{0: row} for row in some]
        for offset, first in windows[0].items():
            columns = zip(*(window[offset] for window in windows), strict=True)
            for name, column in zip(first._fields, columns, strict=True):
                parts[offset, name].append(np.array(column))
    order, found = np.concatenate(parts[0, "time"]).argsort(), hashlib.sha256()
    for key in sorted(parts):
        values = np.concatenate(parts[key])[order]
        found.update(f"{key}{values.dtype}{values.shape}".encode() + values.tobytes())
    return f"{len(order)} {found.hexdigest()}"


def digested(url: str, **options: Any) -> str:
    with reader("petastorm", url, **options) as items:
        return digest(items)


def seconds(url: str, **options: Any) -> float:
    """Of one pass, once the reader is open, since that starts any workers' interpreters."""
    with reader("petastorm", url, **options) as items:
        start = time.perf_counter()
        deque(items, maxlen=0)
        return time.perf_counter() - start


def rows(url: str, **options: Any) -> list[dict[str, Any]]:
    with reader("petastorm", url, reader_pool_type="dummy", **options) as items:
        return [row._asdict() for row in items]


def serve() -> None:
    answer: tuple[Any, str | None]
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # petastorm prints as it closes a reader.
        while sys.stdin.buffer.peek():  # type: ignore[union-attr]
            name, args, options = pickle.load(sys.stdin.buffer)
            try:
                answer = globals()[name](*args, **options), None
            except Exception:
                answer = None, traceback.format_exc()
            answers.write(pickle.dumps(answer))
            answers.flush()


if __name__ == "__main__":
    serve()
