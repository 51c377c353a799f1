"""Holds stored fields to their annotations, where their class takes them on trust."""

from __future__ import annotations

from dataclasses import fields
from functools import cache
from numbers import Integral
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints


@cache
def _trusted(cls: Any) -> list[tuple[str, Any, Any]]:
    hints = get_type_hints(cls)
    return [(f.name, f.type, hints[f.name]) for f in fields(cls) if "check" not in f.metadata]


def _is_a(value: Any, hint: Any) -> bool:
    hint = getattr(hint, "__value__", hint)  # Of an alias.
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_is_a(value, part) for part in parts)
    if kind is tuple and isinstance(value, tuple):
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(_is_a, value, parts))
    return kind is Any or isinstance(value, Integral if kind is int else kind)


def require_types(cls: Any, arguments: dict[str, Any]) -> None:
    for name, spelled, hint in _trusted(cls):
        if name in arguments and not _is_a(arguments[name], hint):
            raise ValueError(f"{name} is not of the type {spelled}")
