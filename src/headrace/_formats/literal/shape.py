"""A literal's first line, such as `f32[2,3]{1,0}`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from headrace._core.arrays import MOST_AXES
from headrace._core.errors import ArgumentTypeError, FormatError

_DTYPES = {
    "pred": "bool",
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
}
_TYPES = {dtype: name for name, dtype in _DTYPES.items()}

# After a colon in the layout come tiles and memory spaces, which matter only on a device.
_SHAPE = re.compile(rb"(\w+)\s*\[([^\]]*)\](?:\s*\{([^:}]*)(?::[^}]*)?\})?")
# A dynamic dimension is written as its bound, and all cells up to the bound are listed.
_SIZE = re.compile(rb"(?:<=\s*)?(\d{1,30})")


@dataclass(frozen=True, slots=True)
class LiteralShape:
    type: str
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, dtype: np.dtype[Any], sizes: tuple[int, ...]) -> LiteralShape:
        if dtype.name not in _TYPES:
            raise ArgumentTypeError(f"a literal cannot hold {dtype}, only {', '.join(_TYPES)}")
        return cls(_TYPES[dtype.name], sizes)

    @classmethod
    def parse(cls, line: bytes, where: str) -> LiteralShape:
        def refusal(expected: str, found: bytes = line) -> FormatError:
            return FormatError(f"{where}: expected {expected}, and found {shown(found)}")

        if not (parts := _SHAPE.fullmatch(line)):
            example = "a shape such as f32[2,3]"
            if b"\0" in line:
                raise refusal(f"{example} in UTF-8 text (this may be UTF-16, or binary)")
            if line.startswith(b"(") and b"[" in line:
                raise refusal(f"{example}, since a tuple is not one array")
            raise refusal(example)
        name = parts[1].decode().lower()
        if name not in _DTYPES:
            raise refusal(f"one of the types {', '.join(_DTYPES)}", parts[1])
        sizes = []
        for item in _items(parts[2]):
            if not (size := _SIZE.fullmatch(item)):
                raise refusal("the size of a dimension, a whole number from 0 up", item)
            sizes.append(int(size[1]))
        if len(sizes) > MOST_AXES:
            raise refusal(f"at most {MOST_AXES} dimensions")
        axes = [b"%d" % axis for axis in range(len(sizes))]
        if parts[3] is not None and sorted(_items(parts[3])) != sorted(axes):
            raise refusal("a layout that names each dimension once, as in f32[2,3]{1,0}")
        return cls(name, tuple(sizes))

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.type == "bf16":
            import_module("ml_dtypes")  # This tells NumPy the name.
        return np.dtype(_DTYPES[self.type])

    def __str__(self) -> str:
        return f"{self.type}[{','.join(map(str, self.sizes))}]"


def shown(found: bytes) -> str:
    """Quotes and shortens text from the file for a message."""
    if not found:
        return "nothing"
    return repr(found[:60].decode(errors="replace")) + "..." * (len(found) > 60)


def _items(text: bytes) -> list[bytes]:
    return [item.strip() for item in text.split(b",")] if text.strip() else []
