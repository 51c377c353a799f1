"""A stream through four DataLoader workers, beside workers that each read the whole file."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import bytes_read, joined, race, reading
from benchmarks.rows import Row, megabytes

ROWS, BATCH, WORKERS = 200_000, 256, 4


def documents() -> Iterator[bytes]:
    for ids in np.random.default_rng(0).integers(50_000, size=(ROWS, 100)):
        yield json.dumps({"text": " ".join(map("w{}".format, ids.tolist()))}).encode()


def write_lines(path: Path) -> None:
    path.write_bytes(b"\n".join(documents()))


def write_parquet(path: Path) -> None:
    pq.write_table(pa.table({"line": list(documents())}), path, 10_000, compression="zstd")


def parse(line: bytes) -> Any:
    return np.array([len(word) for word in json.loads(line)["text"].split()])


def parse_row(row: dict[str, bytes]) -> Any:
    return parse(row["line"])


def lines_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from file


def cells_of(path: Path) -> Iterator[bytes]:
    for batch in pq.ParquetFile(path).iter_batches(use_threads=False):
        yield from batch["line"].to_pylist()


class ByHand(IterableDataset):  # type: ignore[misc]
    def __init__(self, read: Callable[[Path], Iterator[bytes]], path: Path) -> None:
        self.read, self.path = read, path

    def __iter__(self) -> Iterator[Any]:
        rows, worker = self.read(self.path), get_worker_info()
        batches = iter(lambda: list(islice(rows, BATCH)), [])
        for batch in islice(batches, worker.id, None, worker.num_workers):
            yield np.stack(list(map(parse, batch)))


def bytes_for(loader: Iterable[Any]) -> int:
    """The count of a process takes in those of its children as they end."""
    before = bytes_read()
    deque(loader, maxlen=0)
    return bytes_read() - before


def compared(kind: str, path: Path, rows: hr.Dataset, by_hand: ByHand) -> Iterator[Row]:
    batches = rows.batch(BATCH)
    ours = batches.to_dataloader(num_workers=WORKERS)
    peers = {
        "DataLoader by hand": DataLoader(by_hand, None, num_workers=WORKERS),
        "to_torch": DataLoader(batches.to_torch(), None, num_workers=WORKERS),
    }
    jobs = {name: peer.__iter__ for name, peer in peers.items()}
    result = race(ours.__iter__, jobs, ROWS, "rows", content=joined, bare=reading(path))
    yield result.row(f"workers, {kind}", f"{kind} and a Python `map`, in four workers", reach=1)
    own, theirs = bytes_for(ours), bytes_for(peers["DataLoader by hand"])
    beside = f"{megabytes(theirs)} by hand, from a file of {megabytes(path.stat().st_size)}"
    yield Row(f"Bytes read for that, with pipes: {kind}", megabytes(own), beside, own / theirs)


def measure() -> Iterator[Row]:
    path = generated("words.jsonl", write_lines)
    yield from compared("Lines", path, hr.TextLineDataset(path).map(parse), ByHand(lines_of, path))
    path = generated("words.parquet", write_parquet)
    rows = hr.ParquetDataset(path).map(parse_row)
    yield from compared("Parquet", path, rows, ByHand(cells_of, path))
