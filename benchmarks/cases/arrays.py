"""Globally shuffled batches from files of arrays."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import Job, apart, counter, race, reading
from benchmarks.rows import Row, flat, megabytes, memory

BYTES, BATCH = 1 << 29, 256
WINDOW, TOKEN_BATCH = 2049, 32
HDF5_ROWS = 1 << 19
COLD_ROWS = 10 * BATCH


def values(size: int, row_bytes: int) -> NDArray[Any]:
    return np.random.default_rng(0).random((size // row_bytes, row_bytes // 4), np.float32)


def npy(size: int, row_bytes: int) -> Path:
    return generated(f"{size}-{row_bytes}.npy", lambda path: np.save(path, values(size, row_bytes)))


def write_tokens(path: Path) -> None:
    np.random.default_rng(0).integers(0, 50_257, BYTES // 2, np.uint16).tofile(path)


def write_hdf5(path: Path, **options: Any) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values(128 * HDF5_ROWS, 128).round(2), **options)


def digests(batches: list[Any]) -> NDArray[Any]:
    """The `content` of shuffled batches: a weighted sum of each row's bits, sorted."""
    rows = [np.asarray(batch["x"] if isinstance(batch, dict) else batch) for batch in batches]
    weights = np.arange(rows[0].shape[1], dtype=np.uint64) * 2 + 1
    return np.sort(np.concatenate([batch.view(np.uint32) @ weights for batch in rows]))


def by_hand(count: int, size: int, read: Callable[[NDArray[Any]], Any]) -> Job:
    def job() -> Iterator[Any]:
        order = np.random.default_rng().permutation(count)
        return (read(order[start : start + size]) for start in range(0, count, size))

    return job


def shuffled(dataset: hr.Dataset, size: int = BATCH) -> Job:
    batches = dataset.global_shuffle(seed=0).batch(size)
    return lambda: batches


def npy_speed(row_bytes: int, label: str, reach: float, aim: float) -> Row:
    # A plain array is faster to index than a `np.memmap`.
    rows = np.asarray(np.load(path := npy(BYTES, row_bytes), mmap_mode="r"))
    peers = {
        "NumPy indexing a map": by_hand(len(rows), BATCH, rows.__getitem__),
        "NumPy take": by_hand(len(rows), BATCH, partial(rows.take, axis=0)),
    }
    ours, amount = shuffled(hr.NpyDataset(path)), len(rows) / 1e6
    result = race(ours, peers, amount, "million rows", content=digests, bare=reading(path))
    work = f"`NpyDataset(...).global_shuffle().batch(256)`, {megabytes(BYTES)} in rows of {label}"
    return result.row(f".npy, rows of {label}", work, reach=reach, aim=aim)


def token_speed() -> Row:
    ids = np.asarray(np.memmap(path := generated("tokens.bin", write_tokens), np.uint16, "r"))
    windows = sliding_window_view(ids, WINDOW)[:: WINDOW - 1]
    peer = by_hand(len(windows), TOKEN_BATCH, lambda rows: windows[rows].astype(np.int32))
    dataset = hr.TokenDataset(path, WINDOW, dtype="uint16", stride=WINDOW - 1)
    ours, peers = shuffled(dataset, TOKEN_BATCH), {"NumPy indexing a map": peer}
    result = race(
        ours, peers, len(ids) / 1e6, "million tokens", content=digests, bare=reading(path)
    )
    work = "`TokenDataset`, shuffled batches of 32 windows of 2,049 uint16 tokens"
    return result.row("token windows", work, reach=1, aim=2)


def hdf5_speeds() -> Iterator[Row]:
    amount, unit = HDF5_ROWS / 1e6, "million rows"
    for kind, chunks in ("contiguous", None), ("in chunks", (512, 32)):
        path = generated(f"{kind.replace(' ', '-')}.h5", partial(write_hdf5, chunks=chunks))
        # Its cache holds every chunk.
        with h5py.File(path, rdcc_nbytes=1 << 28, rdcc_nslots=100_003) as file:
            read = partial(lambda x, rows: x[np.sort(rows)], file["x"])
            peers = {"h5py with sorted indices": by_hand(HDF5_ROWS, BATCH, read)}
            ours = shuffled(hr.Hdf5Dataset(path))
            result = race(ours, peers, amount, unit, content=digests, bare=reading(path))
        work = f"`Hdf5Dataset`, shuffled batches of 256 rows of 128 bytes, {kind}"
        yield result.row(f"HDF5, {kind}", work, reach=50, aim=200)

    path = generated("gzip.h5", partial(write_hdf5, chunks=(4096, 32), compression="gzip"))

    def slices() -> Iterator[Any]:
        with h5py.File(path) as file:
            x = file["x"]
            yield from (x[start : start + 4096] for start in range(0, HDF5_ROWS, 4096))

    ours = partial(hr.Hdf5Dataset(path).batch, 4096)
    result = race(ours, {"h5py": slices}, amount, unit, content=digests, bare=reading(path))
    yield result.row("HDF5, gzip", "The same with gzip, in order and a chunk at a time")


def cold_bytes(path: Path) -> int:
    """What the disk gives for the first rows of an epoch, once the file is out of the cache."""
    batches = hr.NpyDataset(path).global_shuffle(seed=0).take(COLD_ROWS).batch(BATCH)
    list(hr.NpyDataset(npy(BYTES // 10, 128)).global_shuffle().take(1))  # It loads the modules.
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = counter("io", "read_bytes")
    assert sum(map(len, batches)) == COLD_ROWS
    return counter("io", "read_bytes") - before


def own_memory(path: Path) -> int:
    """The peak of what is not the page cache, which a process counts while it maps the file."""
    batches = hr.NpyDataset(path).global_shuffle(seed=0).batch(4096)
    return 1024 * max(counter("status", "RssAnon") + counter("status", "VmPTE") for _ in batches)


def measure() -> Iterator[Row]:
    small, large = npy(BYTES // 10, 128), npy(BYTES, 128)
    # First, since the system keeps the pages of a file that a process has mapped.
    if read := apart(cold_bytes, npy(BYTES, 3072)):
        work, size = f"Bytes read from a cold disk for {COLD_ROWS:,} rows of 3 kB", 3072 * COLD_ROWS
        yield Row(work, megabytes(read), f"{megabytes(size)} in the rows", read / size, 3)
    else:
        print("  this file system does not count the bytes that it reads", file=sys.stderr)
    yield npy_speed(128, "128 bytes", 1.5, 3)
    yield npy_speed(3072, "3 kB", 1, 2)
    yield token_speed()
    yield from hdf5_speeds()
    base, peak = (apart(own_memory, path) for path in (small, large))
    work = f"A shuffled epoch of {megabytes(BYTES)} of `.npy`, without the page cache"
    yield memory(work, peak, base, "for a tenth", flat(base))
