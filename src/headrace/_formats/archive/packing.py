"""A value as the bytes of one frame: `u64 size`, that much JSON, then the buffers it points to."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from headrace._core import nests
from headrace._core.arrays import Array
from headrace._core.blocks import Block
from headrace._core.errors import ArgumentTypeError
from headrace._plan.stored.decoding import Decoder
from headrace._plan.stored.encoding import Encoder

_ALIGNMENT = 16
"""Arrays are views of the frame, so each starts where any dtype may."""

Pieces = list[bytes | memoryview]


class _NotData(ArgumentTypeError):
    pass


class _ToFrame(Encoder):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: Pieces = []
        self._size = 0

    def buffer(self, data: bytes | memoryview) -> list[int]:
        start, padding = self._size, -len(data) % _ALIGNMENT
        self.pieces += (data, bytes(padding))
        self._size += len(data) + padding
        return [start, len(data)]

    def foreign(self, value: Any) -> Any:
        raise _NotData(type(value).__name__)


class _FromFrame(Decoder):
    def __init__(self, buffers: Array) -> None:
        super().__init__()
        self._buffers = buffers

    def buffer(self, form: Any) -> Array:
        start, size = form
        if not 0 <= start <= start + size <= len(self._buffers):
            raise ValueError("a buffer lies outside its frame")
        return self._buffers[start : start + size]


def pack(value: Any) -> Pieces:
    encoder = _ToFrame()
    root = encoder.value(value)
    text = json.dumps([encoder.parts, root], separators=(",", ":")).encode()
    text += b" " * (-(len(text) + 8) % _ALIGNMENT)
    return [len(text).to_bytes(8, "little"), text, *filter(len, encoder.pieces)]


def pack_block(block: Block) -> Pieces:
    try:
        return pack(block)
    except _NotData:
        for element in block.elements():
            nests.combine(_require_data, [element])
        raise ArgumentTypeError(
            "a dict has a key that only pickle could store. Use strings or numbers as keys"
        ) from None


def _require_data(leaves: Sequence[Any], path: str) -> None:
    try:
        pack(leaves[0])
    except _NotData as error:
        raise ArgumentTypeError(
            f"{nests.field_name(path)} holds an object of the type {error}, which only pickle "
            "could store. Turn it into arrays or bytes first, or keep it in memory with cache()"
        ) from None


def unpack(frame: Array) -> Any:
    end = 8 + int.from_bytes(frame[:8].data, "little")
    return _FromFrame(frame[end:]).document(*json.loads(frame[8:end].tobytes()))
