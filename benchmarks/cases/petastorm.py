"""`make_reader` beside the real petastorm's, and its memory."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr
from benchmarks.data import generated
from benchmarks.harness import (
    BARE,
    OURS,
    Race,
    best,
    peak_memory,
    reading,
    timed,
)
from benchmarks.real_petastorm import real_petastorm
from benchmarks.real_petastorm.peer import digest, reader
from benchmarks.rows import SLACK, Row, memory
from headrace._core.pool import thread_count

ROWS, IMAGES, GROUPS = 200_000, 4_000, 20
SIDE = 128
# petastorm takes many seconds for a pass, so its pools are tried on a part of the data.
TRIAL = 10
PEER_SECONDS = 6
"""The two take turns until petastorm has run for this long."""

ours = partial(reader, "headrace.compat.petastorm")


def scalars(rows: int, group: int = ROWS // GROUPS) -> Path:
    def write(path: Path) -> None:
        rng = np.random.default_rng(0)
        columns: dict[str, Any] = {"time": np.arange(rows)}
        columns |= {f"count{n}": rng.integers(50_000, size=rows, dtype=np.int32) for n in range(4)}
        columns |= {f"value{n}": rng.normal(size=rows) for n in range(5)}
        fields = [hr.UnischemaField(name, c.dtype.type, ()) for name, c in columns.items()]
        table = hr.Dataset.from_tensor_slices(columns)
        hr.write_dataset(path, table, hr.Unischema("Scalars", fields), row_group_rows=group)

    return generated(f"petastorm-{rows}-scalars-by-{group}", write)


def images(rows: int, group: int = IMAGES // GROUPS) -> Path:
    """Slopes with some noise, which compress about as a photograph does."""
    fields = [
        hr.UnischemaField("time", np.int64, ()),
        hr.UnischemaField("image", np.uint8, (SIDE, SIDE, 3), hr.CompressedImageCodec("png")),
        hr.UnischemaField("array", np.float32, (32, 32), hr.NdarrayCodec()),
    ]

    def row(number: int) -> dict[str, Any]:
        rng = np.random.default_rng(number)
        slopes = np.tensordot(np.indices((SIDE, SIDE)), rng.uniform(0, 0.9, (2, 3)), (0, 0))
        image = (slopes + rng.integers(16, size=slopes.shape)).astype(np.uint8)
        return {"time": number, "image": image, "array": rng.random((32, 32), np.float32)}

    def write(path: Path) -> None:
        schema = hr.Unischema("Images", fields)
        hr.write_dataset(path, map(row, range(rows)), schema, row_group_rows=group)

    return generated(f"petastorm-{rows}-images-by-{group}", write)


def seconds(url: str, **options: Any) -> float:
    """Of one pass. Unlike petastorm's, it includes opening the reader."""
    start = time.perf_counter()
    with ours(url, **options) as items:
        deque(items, maxlen=0)
    return time.perf_counter() - start


def best_pool(petastorm: Callable[..., Any], url: str, steps: int) -> tuple[str, dict[str, Any]]:
    cores, times = thread_count(), {}
    for kind, count in {("dummy", 1), ("thread", cores), ("thread", 10), ("process", cores)}:
        pool = {"reader_pool_type": kind, "workers_count": count}
        times[kind, count] = petastorm("seconds", url, steps=steps, **pool)
    for (kind, count), taken in sorted(times.items()):
        print(f"  trial of {kind} x {count}: {taken:.3f} s", file=sys.stderr)
    kind, count = min(times, key=times.__getitem__)
    name = "no pool" if kind == "dummy" else f"a {kind} pool of {count}"
    return f"petastorm with {name}", {"reader_pool_type": kind, "workers_count": count}


def beside(
    petastorm: Callable[..., Any], data: Callable[..., Path], rows: int, steps: int = 0
) -> Race:
    """As `harness.race`, for a peer that keeps its own time in another process."""
    folder, part = data(rows), data(rows // TRIAL, rows // TRIAL // GROUPS).as_uri()
    url, bare = folder.as_uri(), reading(folder)
    name, pool = best_pool(petastorm, part, steps)
    # A pass over all windows takes petastorm half a minute, so those of the part are compared.
    checked = part if steps else url
    with ours(checked, steps) as items:
        np.testing.assert_equal(digest(items), petastorm("digested", checked, steps=steps, **pool))
    with ours(url, steps) as items:
        thousands = sum(1 for _ in items) / 1000

    jobs: dict[str, Callable[..., float]]
    jobs = {OURS: seconds, name: partial(petastorm, "seconds", **pool)}
    rounds: list[dict[str, float]] = []
    while sum(times[name] for times in rounds) < PEER_SECONDS:
        taken = {who: job(url, steps=steps) for who, job in jobs.items()}
        rounds.append(taken | {BARE: timed(bare)})
    return Race(best(rounds), thousands, "thousand windows" if steps else "thousand rows")


def stream(url: str, rows: int, epochs: int) -> None:
    with ours(url, num_epochs=epochs) as items:
        assert sum(1 for _ in items) == rows * epochs


def measure() -> Iterator[Row]:
    with real_petastorm() as petastorm:
        work = "`make_reader`, 200,000 rows of ten scalars"
        yield beside(petastorm, scalars, ROWS).row("make_reader, scalars", work, reach=8, aim=25)
        work = "The same with an NGram of three steps"
        yield beside(petastorm, scalars, ROWS, 3).row("make_reader, NGram", work, reach=20, aim=100)
        work = f"`make_reader`, rows with a {SIDE} x {SIDE} colour PNG and an array"
        yield beside(petastorm, images, IMAGES).row("make_reader, images", work, reach=1.5, aim=3)

    one, ten = (peak_memory(stream, scalars(ROWS).as_uri(), ROWS, epochs) for epochs in (1, 10))
    yield memory("`make_reader`, ten epochs of 200,000 rows", ten, one, "for one", SLACK)
