"""Values in Thrift's compact protocol. Each is its type's number and its bytes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

Value = tuple[int, bytes]

BOOL, I32, I64, BINARY, STRUCT = 1, 5, 6, 8, 12
_FALSE, _LIST, _MAP = 2, 9, 11


def _varint(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def i64(number: int) -> Value:
    return I64, _varint(number << 1 ^ number >> 63)


def i32(number: int) -> Value:
    return I32, i64(number)[1]


def flag(value: bool) -> Value:
    return BOOL if value else _FALSE, b""


def binary(value: bytes | str) -> Value:
    data = value.encode() if isinstance(value, str) else value
    return BINARY, _varint(len(data)) + data


def items(kind: int, values: Iterable[Value]) -> Value:
    parts = [bytes([tag]) if kind == BOOL else data for tag, data in values]
    head = bytes([min(len(parts), 15) << 4 | kind])
    return _LIST, b"".join([head, _varint(len(parts)) if len(parts) >= 15 else b"", *parts])


def texts(pairs: Mapping[str, str]) -> Value:
    """A map that is not empty."""
    parts = (binary(text)[1] for pair in pairs.items() for text in pair)
    return _MAP, b"".join([_varint(len(pairs)), bytes([BINARY << 4 | BINARY]), *parts])


def record(fields: Mapping[int, Value | None]) -> Value:
    """A struct. Its field numbers ascend, in steps of at most 15."""
    parts, last = [], 0
    for number, value in fields.items():
        if value is not None:
            parts += [bytes([(number - last) << 4 | value[0]]), value[1]]
            last = number
    return STRUCT, b"".join([*parts, b"\0"])
