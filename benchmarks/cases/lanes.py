"""What one rank of a job with 1,024 lanes asks of a bucket that seems to hold 10 TB.

The bucket is the server of `remote`, which waits 20 ms before each reply, behind S3's listing.
Every name in it stands for the same 1 GB of lines. There is no peer.
"""

import asyncio
import json
import multiprocessing
import re
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from urllib.parse import parse_qs, urlsplit

import headrace as hr
from benchmarks.cases.remote import DELAY, LINE, answer, content
from benchmarks.harness import (
    peak_memory,
)
from benchmarks.rows import Row, duration, megabytes

FILES, LINES, LANES, BATCH, BUFFER, STEPS = 10_000, 10**7, 1024, 1000, 100_000, 5000
WORLD_SIZES = (LANES, LANES // 4)
FILE = f"/large/{LINES}"
PAGE = 1000
"""Names in one reply of S3's."""


def listing(query: str) -> bytes:
    """The folder `N/` has N files."""
    asked = {name: values[0] for name, values in parse_qs(query).items()}
    folder, start = asked["prefix"], int(asked.get("continuation-token", 0))
    stop = min(start + PAGE, files := int(folder.removesuffix("/")))
    body = "".join(
        f"<Contents><Key>{folder}{number:06}.txt</Key><Size>{LINES * len(LINE)}</Size>"
        '<ETag>"1"</ETag><LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>'
        for number in range(start, stop)
    )
    body += f"<IsTruncated>{str(stop < files).lower()}</IsTruncated>"
    body += f"<NextContinuationToken>{stop}</NextContinuationToken>" * (stop < files)
    body = f"<ListBucketResult>{body}</ListBucketResult>"
    return f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


async def count_and_answer(
    counts: Counter[str], requests: asyncio.StreamReader, replies: asyncio.StreamWriter
) -> None:
    reads = asyncio.StreamReader()
    reading = asyncio.create_task(answer(reads, replies))
    with suppress(ConnectionError):
        while first := await requests.readline():
            headers = await requests.readuntil(b"\r\n\r\n")
            if span := re.search(rb"Range: bytes=(\d+)-(\d+)", headers):
                counts.update(reads=1, bytes=int(span[2]) + 1 - int(span[1]))
                reads.feed_data(f"GET {FILE} HTTP/1.1\r\n".encode() + headers)
            else:
                counts.update(listings=1)
                await asyncio.sleep(DELAY)
                replies.write(listing(urlsplit(first.split()[1].decode()).query))
    reads.feed_eof()
    await reading


def serve(parent: Connection) -> None:
    """Sends its port, and then answers each message with the counts since the last."""
    counts: Counter[str] = Counter()

    async def main() -> None:
        server = await asyncio.start_server(partial(count_and_answer, counts), "127.0.0.1", 0)
        parent.send(server.sockets[0].getsockname()[1])
        while True:
            await asyncio.to_thread(parent.recv)
            parent.send(counts)
            counts.clear()

    content(FILE)
    asyncio.run(main())


def lanes_of(rows: hr.Dataset) -> hr.Dataset:
    mixed = rows.shuffle(BUFFER, seed=0).repeat()
    return hr.Dataset.from_lanes(LANES, lambda index: mixed.partition(LANES, index).batch(BATCH))


def first_rank(port: int, world_size: int, files: int = FILES) -> hr.Dataset:
    options = {"anon": True, "endpoint_url": f"http://127.0.0.1:{port}"}
    lines = hr.TextLineDataset(f"s3://bucket/{files}/*.txt", storage_options=options)
    return lanes_of(lines.shuffle_splits(seed=0)).for_rank(0, world_size)


def stream(port: int, world_size: int) -> None:
    deque(islice(first_rank(port, world_size), STEPS), maxlen=0)


class Bucket:
    def __init__(self, server: Connection) -> None:
        self.server = server
        self.port: int = server.recv()
        self.rows: list[Row] = []

    def counts(self) -> Counter[str]:
        time.sleep(1)  # For what is being read ahead.
        self.server.send(None)
        counts: Counter[str] = self.server.recv()
        return counts

    @contextmanager
    def row(self, work: str) -> Iterator[None]:
        self.counts()
        start, cpu = time.perf_counter(), time.process_time()
        yield
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        counts = self.counts()
        asked = f"{counts['listings']} listing requests, {counts['reads']:,} reads"
        cost = f"{duration(seconds)}, {duration(cpu)} of CPU; {asked}, {megabytes(counts['bytes'])}"
        self.rows.append(Row(work, cost))


def run(bucket: Bucket, world_size: int) -> None:
    rank = f"{LANES:,} lanes on 10 TB: rank 0 of {world_size:,}"
    with bucket.row(f"{rank}, up to its first batch"):
        batches = first_rank(bucket.port, world_size).iterator(epoch=0)
        next(batches)
    with batches:
        deque(islice(batches, STEPS), maxlen=0)  # Until it reads as far ahead as it ever will.
        used = STEPS * LANES // world_size * BATCH * len(LINE)
        with bucket.row(f"{used / 1e6:,.0f} MB of its later batches"):
            deque(islice(batches, STEPS), maxlen=0)
        with bucket.row("Its first `state_dict`"):
            state = batches.state_dict()
        with bucket.row(f"A later one, of {len(json.dumps(state)):,} bytes"):
            batches.state_dict()
        next(batches)
        expected = batches.state_dict()
    with bucket.row("Resuming it, up to the next batch"):
        resumed = first_rank(bucket.port, world_size).iterator(epoch=0)
        resumed.load_state_dict(state)
        next(resumed)
    with resumed:  # All lines are alike, so only the position can be compared.
        assert resumed.state_dict() == expected


def join_states(bucket: Bucket) -> None:
    """What another world size adds to resuming. Over numbers, since every rank has to be run."""
    numbers, states = lanes_of(hr.Dataset.range(FILES * LINES)), []
    for rank in range(LANES):
        with numbers.for_rank(rank, LANES).iterator(epoch=0) as batches:
            next(batches)
            states.append(batches.state_dict())
    fewer = numbers.for_rank(0, LANES // 4)
    with bucket.row(f"Loading the states of {LANES:,} ranks into one of {LANES // 4}"):
        resumed = iter(fewer)
        resumed.load_state_dict(states)
    assert next(resumed).tolist() == next(islice(fewer.iterator(epoch=0), 1, None)).tolist()


def measure() -> Iterator[Row]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs,), daemon=True)
    process.start()
    try:
        bucket = Bucket(ours)
        with iter(first_rank(bucket.port, LANES, files=1)) as warming:  # Imports and connections.
            next(warming)
        for world_size in WORLD_SIZES:
            run(bucket, world_size)
        join_states(bucket)
        yield from bucket.rows
        for world_size in WORLD_SIZES:
            peak = peak_memory(stream, bucket.port, world_size)
            yield Row(f"Peak memory of rank 0 of {world_size:,}", megabytes(peak))
    finally:
        process.kill()
        process.join()
