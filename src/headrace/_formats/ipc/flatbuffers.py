"""As much of FlatBuffers as Arrow's headers need."""

from __future__ import annotations

import struct
from typing import Any


class Damage(Exception):
    """It says what is wrong, and the caller adds where."""


def _unpacked(form: str, data: bytes, at: int) -> tuple[Any, ...]:
    if not 0 <= at <= len(data) - struct.calcsize(form):
        raise Damage("a header points outside of itself")
    return struct.unpack_from(form, data, at)


class Table:
    """Fields are numbered as they are declared, and a union takes two numbers."""

    __slots__ = ("_at", "_data", "_offsets")

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data, self._at = data, pointer + _unpacked("<I", data, pointer)[0]
        vtable = self._at - _unpacked("<i", data, self._at)[0]
        count = min(max(_unpacked("<H", data, vtable)[0] // 2 - 2, 0), 8)
        self._offsets = _unpacked(f"<{count}H", data, vtable + 4)

    def _place(self, field: int) -> int:
        """It is 0 for a field that was left out."""
        offset: int = self._offsets[field] if field < len(self._offsets) else 0
        return offset and self._at + offset

    def number(self, field: int, form: str) -> int:
        return (at := self._place(field)) and int(_unpacked(form, self._data, at)[0])

    def table(self, field: int) -> Table | None:
        return Table(self._data, at) if (at := self._place(field)) else None

    def required(self, field: int) -> Table:
        if (table := self.table(field)) is None:
            raise Damage("a header lacks a part")
        return table

    def _vector(self, field: int, width: int) -> range:
        if not (at := self._place(field)):
            return range(0)
        at += _unpacked("<I", self._data, at)[0]
        stop = at + 4 + width * _unpacked("<I", self._data, at)[0]
        if stop > len(self._data):
            raise Damage("a list in a header is longer than the header")
        return range(at + 4, stop, width)

    def packed(self, field: int, width: int) -> bytes:
        """A string, or a vector of numbers or structs that are `width` bytes each."""
        places = self._vector(field, width)
        return self._data[places.start : places.stop]

    def tables(self, field: int) -> list[Table]:
        return [Table(self._data, at) for at in self._vector(field, 4)]
