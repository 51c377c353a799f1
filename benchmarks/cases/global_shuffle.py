"""`global_shuffle` of a text file and of arrays, and what its index and resuming cost."""

import ctypes
import os
import tempfile
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import grain
import numpy as np
from numpy.typing import NDArray

import headrace as hr
from benchmarks.cases.slices import Pairs
from benchmarks.data import generated
from benchmarks.harness import (
    Job,
    all_true,
    compiled,
    copying,
    labelled_rows,
    race,
)
from benchmarks.rows import Row, memory

LINES, TAKEN, BATCH = 10_000_000, 500 * 4096, 4096
ROWS, ARRAY_BATCH = 200_000, 256
EARLY, LATE, RESUMES = 10, 10_000_000, 200


class _BatchedPairs(Pairs):
    def _getitems(self, indices: list[int]) -> list[tuple[Any, Any]]:
        return list(zip(self.x[indices], self.y[indices], strict=True))


def _lengths() -> NDArray[np.int64]:
    """With the newline. There are a few more than `LINES`, so that some follow step `LATE`."""
    return np.random.default_rng(0).integers(20, 181, LINES + 10_000)


def write(path: Path) -> None:
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        for lengths in np.array_split(_lengths(), 50):
            text = rng.integers(ord("a"), ord("z") + 1, lengths.sum(), np.uint8)
            text[np.cumsum(lengths) - 1] = ord("\n")
            file.write(text.data)


def _text(batches: list[Any]) -> NDArray[Any]:
    parts = (b"".join(batch) if batch.dtype == object else batch.tobytes() for batch in batches)
    return np.frombuffer(b"".join(parts), np.uint8)


def _lines(path: Path) -> Row:
    read_lines = compiled(Path(__file__).with_suffix(".c")).read_lines
    array = np.ctypeslib.ndpointer()
    read_lines.argtypes = [ctypes.c_int, array, array, ctypes.c_int64, array]
    sizes = _lengths()
    order = next(hr.Dataset.range(len(sizes)).global_shuffle(0).batch(TAKEN).iterator(epoch=0))
    starts, lengths = (np.cumsum(sizes) - sizes)[order], sizes[order] - 1

    def bare() -> Iterator[NDArray[np.uint8]]:
        with path.open("rb") as file:
            for at in range(0, TAKEN, BATCH):
                rows = slice(at, at + BATCH)
                out = np.empty(lengths[rows].sum(), np.uint8)
                if read_lines(file.fileno(), starts[rows], lengths[rows], BATCH, out):
                    raise OSError(f"{path} is too short")
                yield out

    def ours() -> Iterator[Any]:
        return (
            hr.TextLineDataset(path).global_shuffle(0).batch(BATCH).take(TAKEN // BATCH).iterator()
        )

    peers = {"a C loop of `pread`": bare}
    result = race(ours, peers, TAKEN / 1e6, "million lines", content=_text, bare=bare)
    work = "`global_shuffle().batch(4096)` of 1 GB of lines, indexed"
    return result.row("global_shuffle of lines", work, reach=0.8, aim=1.6)


def _resuming(path: Path) -> Row:
    lines = hr.TextLineDataset(path).global_shuffle(0)

    def from_step(step: int) -> Job:
        with lines.iterator(epoch=0) as iterator:
            deque(islice(iterator, step), maxlen=0)
            state, following = iterator.state_dict(), next(iterator)

        def job() -> Iterator[bool]:
            for _ in range(RESUMES):
                with hr.TextLineDataset(path).global_shuffle(0).iterator() as resumed:
                    resumed.load_state_dict(state)
                    yield next(resumed) == following

        return job

    peers = {f"at step {EARLY}": from_step(EARLY)}
    result = race(from_step(LATE), peers, RESUMES, "resumes", content=all_true, bare=None)
    return result.row("resuming late", "Opening that file anew and resuming at step 10 million")


def _arrays() -> Row:
    rng = np.random.default_rng(0)
    x, y = rng.random((ROWS, 32), np.float32), rng.integers(0, 10, ROWS)
    ours = hr.Dataset.from_tensor_slices((x, y)).global_shuffle(0).batch(ARRAY_BATCH)
    # Reader threads only slow it down, as the data is in memory.
    alone = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    sources = {"Grain": Pairs(x, y), "Grain with batched reads": _BatchedPairs(x, y)}
    peers: dict[str, Job] = {}
    for name, source in sources.items():
        batches = grain.MapDataset.source(source).shuffle(0).batch(ARRAY_BATCH)
        peers[name] = batches.to_iter_dataset(alone).__iter__
    result = race(
        lambda: ours, peers, ROWS / 1e6, "million rows", content=labelled_rows, bare=copying(x, y)
    )
    work = "`from_tensor_slices((x, y)).global_shuffle().batch(256)`, 32 floats a row"
    return result.row("global_shuffle of arrays", work, reach=50, aim=200)


def measure() -> Iterator[Row]:
    path = generated("gigabyte-of-lines.txt", write)
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, HEADRACE_CACHE=folder):
        yield _lines(path)
        yield _resuming(path)
        (index,) = Path(folder).glob("offsets/*")
        work = "The offset index of 10 million lines"
        yield memory(work, index.stat().st_size, 8 * LINES, "at 8 bytes a line")
    yield _arrays()
