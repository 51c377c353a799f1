"""A stage as one short line, which is the same in every process, and a plan as a table of those."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from headrace._core import nests, specs
from headrace._core.arrays import Array, too_wide
from headrace._core.composite import Composite
from headrace._core.spans import StringArray
from headrace._core.specs import LeafSpec, TensorSpec
from headrace._core.values import Optional
from headrace._plan.fields import function_name
from headrace._plan.handle import Handle
from headrace._plan.node import INFINITE, UNKNOWN, Node
from headrace._plan.random_state import RandomState
from headrace._plan.walks import shown_length, walk

_WHOLE_BYTES = 256 << 20
"""A larger array, which may be a file on disk, is known by a sample of its rows."""
_LONGEST = 120
_STRINGS_AT_ONCE = 1024


def describe(node: Node, exact: bool) -> str:
    """With `exact`, data has a checksum, and what may change under a state is left out."""
    if (key := (describe, exact)) not in node.memo:
        node.memo[key] = f"{node.kind}({', '.join(_arguments(node, exact))})"
    return str(node.memo[key])


def unchangeable(node: Node) -> str:
    """The exact description, without what `strict=False` lets differ."""
    free = tuple(f"{each.name}=" for each in fields(node) if each.metadata.get("changeable"))
    return f"{node.kind}{[text for text in _arguments(node, True) if not text.startswith(free)]}"


def as_float32(node: Node) -> str:
    """The description in older states, for which large Python floats became float32."""

    def narrow(leaf: Any) -> Any:
        floats = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype == np.float64
        with np.errstate(over="ignore"):
            return leaf.astype(np.float32) if floats and too_wide(np.asarray(leaf)).any() else leaf

    held = [name for name in ("tensors", "initial_state", "args") if hasattr(node, name)]
    changes = {name: nests.map_leaves(narrow, getattr(node, name)) for name in held}
    return describe(node.altered(**changes) if changes else node, exact=True)


def _arguments(record: Any, exact: bool) -> Iterator[str]:
    """Those at their default are left out, so that a new option does not void older states."""
    for field in fields(record):
        free = field.metadata.get("tuning") or field.metadata.get("elastic")
        if not field.init or field.name == "origin" or (exact and free):
            continue
        value = getattr(record, field.name)
        if isinstance(value, RandomState):
            yield from [str(value)] * (field.name == "random_state")
        elif not any(isinstance(leaf, Node) for leaf in nests.leaves(value)):
            text = _value(repr(value) if field.metadata.get("by_repr") else value, exact)
            if text != _value(field.default, exact):
                yield f"{field.name}={text}"


def _value(value: Any, exact: bool) -> str:
    if is_dataclass(value) and not isinstance(value, type | LeafSpec):
        return f"{type(value).__name__}({', '.join(_arguments(value, exact))})"
    text = text_of(value, exact)
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST - 20]}..." + f"#{crc_of(text)}" * exact


def crc_of(data: str | Array) -> str:
    raw: Any = data.encode(errors="replace") if isinstance(data, str) else data
    return f"{zlib.crc32(raw):08x}"


def text_of(value: Any, exact: bool) -> str:
    if value is None or isinstance(value, str | bytes | int | float | complex | range):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, dict):
        items = (f"{key!r}: {text_of(value[key], exact)}" for key in nests.keys_in_order(value))
        return "{" + ", ".join(items) + "}"
    if isinstance(value, tuple | list):
        return "(" + ", ".join(text_of(part, exact) for part in value) + ")"
    if isinstance(value, np.ndarray):
        return str(TensorSpec(value.shape, value.dtype)) + (f"#{_checksum(value)}" if exact else "")
    if isinstance(value, StringArray):
        return str(TensorSpec((len(value),), object)) + (
            _checksum_of_strings(value) if exact else ""
        )
    if isinstance(value, Composite):
        return value._form + text_of((*value._components()[:2], value.shape), exact)
    if isinstance(value, Optional):
        return "optional" + text_of(value._held, exact)
    if isinstance(value, Handle):
        return " -> ".join(describe(node, exact) for node in walk(value._node))
    if isinstance(value, LeafSpec | np.dtype | np.generic):
        return str(value)
    # Any other object's repr may hold its address.
    return function_name(value) if callable(value) else f"<{type(value).__name__}>"


def _checksum(array: Array) -> str:
    if array.nbytes > _WHOLE_BYTES:
        array = array[:: -(-array.nbytes // (_WHOLE_BYTES >> 4))]
    if array.dtype.hasobject:
        return crc_of(text_of(array.ravel().tolist(), exact=True))
    return crc_of(np.ascontiguousarray(array).reshape(-1).view(np.uint8))


def _checksum_of_strings(strings: StringArray) -> str:
    """That of their object array, with few of them made into objects at a time."""
    size, checksum = 8 * len(strings), 0
    step = -(-size // (_WHOLE_BYTES >> 4)) if size > _WHOLE_BYTES else 1
    rows = np.arange(0, len(strings), step)
    for at in range(0, len(rows), _STRINGS_AT_ONCE):
        text = ", ".join(map(repr, strings.take(rows[at : at + _STRINGS_AT_ONCE]).elements()))
        checksum = zlib.crc32(((", " if at else "(") + text).encode(), checksum)
    return f"#{zlib.crc32(b')', checksum):08x}"


class Printed(str):
    """Text that has just been printed, so that a prompt need not show it again."""

    __slots__ = ()

    def __repr__(self) -> str:
        return ""


def explain(last: Node) -> str:
    nodes = walk(last)
    number = {node: at for at, node in enumerate(nodes, 1)}
    # From the last, since one run then serves the guesses of all the stages before it.
    shown = {node: _spec(node) for node in reversed(nodes)}
    table = [("#", "from", "spec", "cardinality", "resumes by", "stage")]
    table += [
        (
            str(number[node]),
            ",".join(str(number[part]) for part in node.inputs),
            shown[node],
            {INFINITE: "infinite", UNKNOWN: "unknown"}.get(size := shown_length(node), str(size)),
            node.traits().resume.value,
            describe(node, exact=False),
        )
        for node in nodes
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    notes = [f"Stage {number[node]} {note}." for node in nodes if (note := node.note())]
    return "\n".join(lines + notes)


def _spec(node: Node) -> str:
    try:
        return specs.show(node.spec(guess=True))
    except (ValueError, OSError):  # The plan is worth seeing all the more.
        return specs.show(node.spec(guess=False))
