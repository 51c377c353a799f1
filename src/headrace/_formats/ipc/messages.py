"""The schema of a file or stream, and the headers of its batches. It reads no body."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from headrace._formats.columnar.footers import coalesced, prefetched
from headrace._formats.ipc.flatbuffers import Damage, Table
from headrace._storage.files import File
from headrace._storage.ranges import Read
from headrace._storage.remote.store import REQUESTS
from headrace._storage.urls import Url

_MAGIC = b"ARROW1"
_CONTINUATION = b"\xff" * 4
_SCHEMA, _DICTIONARY, _RECORDS = 1, 2, 3
_MOST_HEADER_BYTES = 256 << 20
_LOCAL_BYTES, _REMOTE_BYTES = 1 << 10, 1 << 18
"""To read this much costs no more than to read again."""
_BLOCKS_AT_ONCE = 256

CODECS = ("", "lz4", "zstd")


class Schema(NamedTuple):
    arrow: Any
    fields: list[Table]
    version: int


class Batch(NamedTuple):
    """A record batch, or the values of a dictionary. Its lists are little-endian int64."""

    body: int
    body_bytes: int
    rows: int
    nodes: bytes
    """The length of each, and its count of nulls."""
    buffers: bytes
    """The start of each within the body, and its length."""
    variadic: bytes
    """The count of data buffers for each view."""
    codec: int
    dictionary: int | None
    is_delta: bool


class _Message(NamedTuple):
    data: bytes
    table: Table
    body: int
    stop: int


def headers_of(file: File) -> tuple[Schema, Iterator[Batch]]:
    """The batches come in the order in which they take effect."""
    if file.size is None:
        raise Damage("Arrow is read by byte range, which a pipe does not allow")
    top = file.read(0, 8)
    if top.startswith(_MAGIC):
        return _of_file(file, file.size)
    if top.startswith(b"FEA1"):
        raise Damage("this is Feather 1. Write it again with pyarrow.feather.write_feather")
    try:
        first = _message(file.read_exactly, 0, file.size)
        if first is None or first.table.number(1, "<B") != _SCHEMA:
            raise Damage("it does not start with a schema")
    except Damage:
        if top.startswith(_CONTINUATION):  # Streams have had this since Arrow 0.15.
            raise
        problem = f"this is not an Arrow file or stream: it starts with {top!r}"
        raise Damage(problem if top else "it is empty") from None
    schema = _schema(pa.ipc.open_stream, first.data, first.table, 2)
    return schema, _of_stream(file, first.stop, file.size)


def _cut(size: int, what: str) -> Damage:
    return Damage(f"byte {size}: it ends {what}. It was cut short, or is being written")


def _limited(size: int) -> int:
    if not 0 < size <= _MOST_HEADER_BYTES:
        raise Damage(f"a header claims {size:,} bytes, and may have up to 256 MiB")
    return size


def _message(read: Read, at: int, size: int) -> _Message | None:
    """None for the mark that ends a stream."""
    prefix = bytes(read(at, min(at + 8, size)))
    start = at + (8 if prefix.startswith(_CONTINUATION) else 4)
    if start > size:
        raise _cut(size, "without the mark that ends a stream")
    if not (length := struct.unpack_from("<i", prefix, start - at - 4)[0]):
        if start < size:
            raise Damage(
                f"byte {start}: more follows the end of the stream. Give each its own file"
            )
        return None
    if (body := start + length) > size:
        raise _cut(size, f"within the header at byte {at}")
    data = bytes(read(at, start + _limited(length)))
    table = Table(data, start - at)
    if not 0 <= (body_bytes := table.number(3, "<q")) <= size - body:
        raise _cut(size, f"within the {body_bytes:,} bytes that the header at byte {at} promises")
    return _Message(data, table, body, body + body_bytes)


def _schema(open: Any, data: bytes, holder: Table, field: int) -> Schema:
    try:
        arrow = open(pa.py_buffer(data)).schema
        str(arrow.types), arrow.names
    except Exception as error:  # Another library's extension type may raise anything.
        raise Damage(f"its schema cannot be read: {error}") from None
    stored, version = holder.required(field), holder.number(0, "<h") + 1
    if stored.number(0, "<h"):
        raise Damage("it is big-endian. Read it with pyarrow.ipc, and write it again")
    return Schema(arrow, stored.tables(1), version)


def _of_stream(file: File, at: int, size: int) -> Iterator[Batch]:
    most = _REMOTE_BYTES if isinstance(file.path, Url) else _LOCAL_BYTES
    held, first, ahead = b"", 0, _LOCAL_BYTES

    def read(start: int, stop: int) -> bytes:
        nonlocal held, first
        if stop > first + len(held):
            held, first = file.read_exactly(start, max(stop, start + ahead)), start
        return held[start - first : stop - first]

    while message := _message(read, at, size):
        yield _batch(message)
        # After a small body, one read brings several headers.
        ahead = most if message.stop - at < most // 4 else len(message.data) + _LOCAL_BYTES
        at = message.stop


def _of_file(file: File, size: int) -> tuple[Schema, Iterator[Batch]]:
    end = file.read_exactly(max(size - 10, 0), size)
    if size < 18 or not end.endswith(_MAGIC):
        raise _cut(size, "with no footer")
    if (start := size - 10 - _limited(struct.unpack_from("<i", end)[0])) < 8:
        raise Damage("its footer claims more bytes than the file has")
    data = file.read_exactly(start, size - 10)
    footer = Table(data)
    schema = _schema(pa.ipc.open_file, _MAGIC + b"\0\0" + data + end, footer, 1)
    return schema, _of_footer(file, footer, start)


def _of_footer(file: File, footer: Table, size: int) -> Iterator[Batch]:
    blocks = [
        (at, at + length, at + length + body, field == 2)
        for field in (2, 3)
        for at, length, body in struct.iter_unpack("<qi4xq", footer.packed(field, 24))
    ]
    done, known = 8, set()
    for at, body, stop, _ in sorted(blocks):
        if not done <= at < body <= stop <= size:
            raise Damage("its footer has batches that overlap, or that lie outside of the file")
        done = at + _limited(body - at) + stop - body
    gap, threads = (_REMOTE_BYTES // 16, REQUESTS) if isinstance(file.path, Url) else (0, 1)
    for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
        some = blocks[first : first + _BLOCKS_AT_ONCE]
        read = prefetched(file.read_exactly, coalesced((b[:2] for b in some), gap), threads)
        for at, body, stop, is_dictionary in some:
            if not (message := _message(read, at, size)) or message[2:] != (body, stop):
                raise Damage(f"byte {at}: the header here does not agree with the footer")
            batch = _batch(message)
            replaces = batch.dictionary in known and not batch.is_delta
            if is_dictionary == (batch.dictionary is None) or (is_dictionary and replaces):
                raise Damage(f"byte {at}: this kind of batch cannot be here")
            known.add(batch.dictionary)
            yield batch


def _batch(message: _Message) -> Batch:
    table, dictionary, is_delta = message.table, None, False
    kind, header = table.number(1, "<B"), table.required(2)
    if kind == _DICTIONARY:
        dictionary, is_delta = header.number(0, "<q"), bool(header.number(2, "<B"))
        header = header.required(1)
    elif kind != _RECORDS:
        raise Damage(f"byte {message.body}: the header before this is not that of a batch")
    lists = header.packed(1, 16), header.packed(2, 16), header.packed(4, 8)
    place = message.body, message.stop - message.body
    return Batch(
        *place, header.number(0, "<q"), *lists, _codec(table, header), dictionary, is_delta
    )


def _codec(message: Table, header: Table) -> int:
    if compression := header.table(3):
        if (codec := compression.number(0, "<B") + 1) >= len(CODECS) or compression.number(1, "<B"):
            raise Damage("its compression is neither LZ4 nor Zstandard")
        return codec
    for pair in message.tables(4):  # Arrow 0.17 named it here.
        if pair.packed(0, 1) == b"ARROW:experimental_compression":
            return 2 if pair.packed(1, 1).lower() == b"zstd" else 1
    return 0
