"""Tables are read as float64, which must not round a long integer, such as an ID, unnoticed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import FormatError
from headrace._core.settings import settings
from headrace._storage.files import File

_LONG_INTEGER = re.compile(rb"(?<![\w.])([1-9]\d{15,307})(?:\.0*)?(?![\w.])")
_MAX_WORD_BYTES = 400
_ADVICE = (
    "Pass --dtype int64, or --format csv to give each column its own type, "
    "or --dtype float64 to allow the rounding"
)


class RoundingGuard:
    """Searches the text only once a value turns up that is large enough to have been rounded."""

    def __init__(self, paths: Iterable[str], options: dict[str, Any]) -> None:
        self._paths, self._compression = paths, options.get("compression_type")
        self._checked = "dtype" in options

    def check(self, rows: Array) -> Array:
        if not self._checked and (np.isfinite(rows) & (np.abs(rows) >= 2.0**53)).any():
            for path in self._paths:
                _search(File(path, self._compression))
            self._checked = True
        return rows


def _search(file: File) -> None:
    if file.size is None:
        raise FormatError(f"{file.path}: float64 may round the large numbers here. {_ADVICE}")
    held = b""
    with closing(file.stream(settings().block_bytes)) as pieces:
        for piece in pieces:
            text = held + piece.replace(b"\0", b"")  # This makes UTF-16 digits ASCII.
            end = len(text.rstrip(b"0123456789.eEdD"))
            _refuse_rounding(file.path, text[:end])
            held = text[end:][-_MAX_WORD_BYTES:]
    _refuse_rounding(file.path, held)


def _refuse_rounding(path: str, text: bytes) -> None:
    for number in map(int, _LONG_INTEGER.findall(text)):
        if float(number) != number:
            raise FormatError(f"{path}: float64 would round the integer {number}. {_ADVICE}")
