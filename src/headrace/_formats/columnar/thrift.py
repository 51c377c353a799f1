"""Thrift structs as dicts by field id, and their fields with the types checked."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from headrace._core.errors import FormatError
from headrace._kernel import thrift as kernel

T = TypeVar("T")

Struct: TypeAlias = dict[int, Any]
"""Strings are `bytes`, and a map is a list of its keys and values in turn."""


class Damage(Exception):
    """Damage or an unsupported feature at an offset. `within` adds the file's path."""

    def __init__(self, offset: int, what: str) -> None:
        super().__init__(offset, what)
        self.offset, self.what = offset, what


class Truncated(Damage):
    """The buffer ends before the struct does."""


@contextmanager
def within(path: str) -> Iterator[None]:
    try:
        yield
    except Damage as damage:
        raise FormatError(f"{path}: byte {damage.offset}: {damage.what}") from None


def parse(
    buffer: bytes | memoryview, at: int = 0, base: int = 0, name: str = "a Thrift struct"
) -> tuple[Struct, int]:
    """The struct at `at`, and where it ends. `base` is the offset of `buffer` in its file."""
    struct, end, fault, cut = kernel.parse(buffer, at)
    if fault:
        raise (Truncated if cut else Damage)(base + end, f"{name} is damaged: {fault}")
    return struct, end


def field(
    struct: Struct, id: int, kind: type[T], offset: int, name: str, default: T | None = None
) -> T:
    """`kind` is int, bool, bytes, list or dict. With no `default`, the field must be there."""
    value = struct.get(id, default)
    if type(value) is not kind:
        raise Damage(offset, f"{name} is {'missing' if value is None else 'of the wrong type'}")
    return value


def items(
    struct: Struct, id: int, kind: type[T], offset: int, name: str, default: list[T] | None = None
) -> list[T]:
    """A list of `kind`."""
    values = field(struct, id, list, offset, name, default)
    # A list has one type throughout, and a map has two that alternate.
    if values and not (type(values[0]) is type(values[-1]) is kind):
        raise Damage(offset, f"{name} is of the wrong type")
    return values


def mapping(struct: Struct, id: int, offset: int, name: str) -> dict[bytes, bytes]:
    """A map of strings, which may be absent."""
    if id not in struct:
        return {}
    strings = items(struct, id, bytes, offset, name)
    return dict(zip(strings[::2], strings[1::2], strict=False))
