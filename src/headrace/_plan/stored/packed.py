"""Plain values as one short string, for a position to hold. They come back bit for bit."""

from __future__ import annotations

import base64
import json
import zlib
from typing import Any

import numpy as np

from headrace._core import values
from headrace._core.errors import FormatError, StateError
from headrace._plan.stored.decoding import Refusal, reporting
from headrace._plan.stored.text import FromText, ToText

_MOST_BYTES = 1 << 24
_DEEPEST = 16
_ATOMS = values.SCALARS | {type(None), bool, int, float}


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
    left = [room * 3 // 4]
    copy = _copy(value, left, 0)
    if left[0] < 0:
        raise Unpackable
    return copy


def _copy(part: Any, left: list[int], depth: int) -> Any:
    kind = type(part)
    if kind in _ATOMS:
        left[0] -= 16
        return part
    left[0] -= 8
    if left[0] < 0 or depth > _DEEPEST:
        raise Unpackable
    if kind is tuple:
        return tuple([_copy(inner, left, depth + 1) for inner in part])
    if kind is dict:
        return {_copy(k, left, depth + 1): _copy(v, left, depth + 1) for k, v in part.items()}
    if kind is bytes or kind is str:
        left[0] -= len(part) * (1 if kind is bytes or part.isascii() else 4)
        return part
    if kind is np.ndarray or (isinstance(part, np.generic) and kind is not np.void):
        left[0] -= part.nbytes
        cells = part.flat if part.dtype.hasobject else ()
        if left[0] < 0 or any(type(_copy(c, left, depth + 1)) not in (bytes, str) for c in cells):
            raise Unpackable
        return part.copy()
    if kind is list or (isinstance(part, tuple) and hasattr(part, "_make") and not callable(part)):
        return getattr(kind, "_make", kind)([_copy(inner, left, depth + 1) for inner in part])
    raise Unpackable
