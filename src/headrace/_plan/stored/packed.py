"""Plain values as one short string, for a position to hold. They come back bit for bit."""

from __future__ import annotations

import base64
import json
import zlib
from typing import Any

import numpy as np

from headrace._core.errors import FormatError, StateError
from headrace._plan.stored.decoding import Refusal, reporting
from headrace._plan.stored.text import FromText, ToText

_MOST_BYTES = 1 << 24


def packed(value: Any) -> str:
    text = json.dumps(ToText().value(value), separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()


def unpacked(text: str) -> Any:
    try:
        with reporting(FormatError):
            data = zlib.decompressobj().decompress(base64.b64decode(text), _MOST_BYTES)
            return plain_copy(FromText(allow_code=False).value(json.loads(data)), _MOST_BYTES)
    except (FormatError, Refusal) as error:
        raise StateError("the state is damaged: its position holds no plain values") from error


class Unpackable(Exception):
    pass


def plain_copy(value: Any, room: int) -> Any:
    """A copy to pack later. It must be a nest of arrays and plain values, and must fit in about
    `room` characters."""

    def copy(part: Any, depth: int) -> Any:
        nonlocal room
        kind = type(part)
        array = kind is np.ndarray or (isinstance(part, np.generic) and kind is not np.void)
        size = part.nbytes if array else len(part) if kind is bytes or kind is str else 0
        room -= 8 + size * (4 if kind is str and not part.isascii() else 1) * 4 // 3
        if room < 0 or depth > 16:
            raise Unpackable
        cells = part.flat if array and part.dtype.hasobject else ()
        if not all(type(copy(cell, depth + 1)) in (bytes, str) for cell in cells):
            raise Unpackable
        if kind is np.ndarray:
            return part.copy()
        if array or part is None or kind in (bool, int, float, bytes, str):
            return part
        if kind is dict:
            return {copy(key, depth + 1): copy(inner, depth + 1) for key, inner in part.items()}
        named = isinstance(part, tuple) and hasattr(part, "_make") and not callable(part)
        if kind is tuple or kind is list or named:
            return getattr(kind, "_make", kind)([copy(inner, depth + 1) for inner in part])
        raise Unpackable

    return copy(value, 0)
