"""Files on a web server that waits 20 ms before each reply."""

import asyncio
import multiprocessing
import re
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from typing import Any

import fsspec
import numpy as np

import headrace as hr
from benchmarks.harness import (
    OURS,
    Job,
    peak_memory,
    race,
)
from benchmarks.rows import Row, memory

DELAY, FILES, CLASSES, SHAPE = 0.02, 400, 4, (50, 5)
NAMES = sorted(f"/small/{index % CLASSES}/{index:03}.txt" for index in range(FILES))
LINE = b"%099d\n" % 0


@cache
def content(path: str) -> bytes:
    if path.startswith("/large/"):
        return LINE * int(path.removeprefix("/large/"))
    if path.endswith("/"):
        inside = (name.removeprefix(path) for name in NAMES if name.startswith(path))
        names = {"".join(name.partition("/")[:2]) for name in inside}
        return "".join(f'<a href="{name}">{name}</a>' for name in names).encode()
    table = np.random.default_rng(NAMES.index(path)).normal(0, 100, SHAPE)
    return "".join(" ".join(f"{cell:.6e}" for cell in row) + "\n" for row in table).encode()


async def answer(requests: asyncio.StreamReader, replies: asyncio.StreamWriter) -> None:
    with closing(replies):
        while first := await requests.readline():
            headers, path = await requests.readuntil(b"\r\n\r\n"), first.split()[1].decode()
            await asyncio.sleep(DELAY)
            body, head = memoryview(content(path)), "HTTP/1.1 200 OK"
            if span := re.search(rb"Range: bytes=(\d+)-(\d+)", headers):
                start, stop = int(span[1]), min(int(span[2]) + 1, len(body))
                head = f"HTTP/1.1 206 Part\r\nContent-Range: bytes {start}-{stop - 1}/{len(body)}"
                body = body[start:stop]
            kind = "html" if path.endswith("/") else "plain"
            head += f'\r\nETag: "1"\r\nContent-Type: text/{kind}\r\nContent-Length: {len(body)}'
            replies.write(f"{head}\r\n\r\n".encode() + body)


def serve(parent: Connection) -> None:
    async def main() -> None:
        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        parent.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(main())


@contextmanager
def server() -> Iterator[str]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs,), daemon=True)
    process.start()
    try:
        yield f"127.0.0.1:{ours.recv()}"
    finally:
        process.kill()
        process.join()


def cells(batches: list[Any]) -> Any:
    """The numbers in tables, or in lines."""
    flat = np.concatenate([np.ravel(batch) for batch in batches])
    return np.array(b" ".join(flat).split(), np.float32) if flat.dtype == object else flat


def stream(url: str) -> None:
    deque(hr.TextLineDataset(url).batch(1024), maxlen=0)


def measure() -> Iterator[Row]:
    with server() as host:
        folder = f"http://{host}/small/"

        def one_by_one() -> Iterator[Any]:
            with closing(HTTPConnection(host)) as connection:
                for name in NAMES:
                    connection.request("GET", name)
                    yield np.loadtxt(connection.getresponse().read().splitlines(), np.float32)

        def fetched() -> list[bytes]:
            texts = fsspec.filesystem("http").cat([f"http://{host}{name}" for name in NAMES])
            return [texts[url] for url in sorted(texts)]

        def all_at_once() -> Iterator[Any]:
            return (np.loadtxt(text.splitlines(), np.float32) for text in fetched())

        # Ours list the folders in each pass, and the peers are given the names.
        ours: dict[str, Job] = {
            "TextLineDataset": lambda: hr.TextLineDataset(folder).batch(1024),
            "TableDataset": lambda: hr.TableDataset(folder).batch(1024),
            "read_tables": lambda: [hr.read_tables(folder)],
            "class folders": lambda: (
                tables for tables, _ in hr.table_dataset_from_directory(folder, shuffle=False)
            ),
        }
        # All in one race, since a pass of one by one takes many seconds.
        first, peer = next(iter(ours)), "fsspec's cat of all, and loadtxt"
        others = {name: job for name, job in ours.items() if name != first}
        others |= {"one by one": one_by_one, peer: all_at_once}
        result = race(ours[first], others, FILES, "files", content=cells, bare=fetched)
        for name in ours:
            work = f"{name}, {FILES} files of 3 kB, 20 ms a request"
            who = OURS if name == first else name
            yield result.row(f"remote {name}", work, reach=10, ours=who, peers=["one by one"])
        work = "TableDataset, the same"
        yield result.row("remote, beside bulk cat", work, ours="TableDataset", peers=[peer])

        small, large = (peak_memory(stream, f"http://{host}/large/{n}") for n in (10**6, 10**7))
        yield memory("Lines of a remote file of 1 GB", large, small, "for 100 MB", 1.25)
