"""A source's items as elements. Python's numbers get the dtypes that a DataLoader gives them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np

from headrace._core import nests, values
from headrace._core.arrays import objects
from headrace._core.blocks import Block, Failure, Item, Rows, from_columns
from headrace._core.errors import SpecError
from headrace._core.packages import is_a
from headrace._core.ragged import splits_of
from headrace._core.spans import Lists
from headrace._core.tensors import is_tensor, on_host_if_possible

_DTYPES: dict[Any, Any] = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_PLAIN = values.SCALARS | {np.ndarray, np.memmap}


def element_of(item: Any) -> Any:
    """It shares no array with the item."""
    return nests.map_leaves(_leaf, _unlisted(item))


def _unlisted(item: Any) -> Any:
    """`[image, label]` is a pair, and not one array."""
    if type(item) is list and not values.PYTHON_NUMBERS.issuperset(map(type, item)):
        arrays = (isinstance(x, np.ndarray) or is_tensor(x) or is_image(x) for x in item)
        return tuple(item) if any(arrays) else item
    return item


def is_image(value: Any) -> bool:
    return is_a(value, "PIL.Image", "Image")


def _leaf(leaf: Any) -> Any:
    if type(leaf) in _DTYPES:
        if type(leaf) is int and not -(2**63) <= leaf < 2**63:
            return values.convert_result(leaf)
        return _DTYPES[type(leaf)](leaf)
    if isinstance(leaf, list):
        return _array(leaf)
    if isinstance(leaf, Mapping):
        return element_of(dict(leaf))
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "UT":
        return leaf.astype(object) if leaf.ndim else leaf.item()
    return values.convert_result(on_host_if_possible(leaf))


def _array(items: list[Any]) -> Any:
    """Of numbers if it can be, and else of objects."""
    kinds = set(map(type, items))
    if not kinds:
        return values.convert_result(items)
    if len(kinds) == 1 and kinds <= _DTYPES.keys():
        with suppress(OverflowError):
            return np.array(items, _DTYPES[type(items[0])])
    if kinds <= {bool, int, float} and float in kinds:
        return np.array(items, np.float64)
    numeric = any(issubclass(kind, list | np.ndarray | np.number | np.bool_) for kind in kinds)
    if not (numeric or any(map(is_tensor, items))):
        return objects(map(values.copy, items), len(items))
    parts = [nests.map_leaves(_leaf, item) for item in items]
    with suppress(SpecError):
        return values.stack_leaves(parts, "")
    return objects(parts, len(parts))


def converted(items: Sequence[Any]) -> Iterator[Item]:
    """An element or a failure for each item. Stacking them first is faster, where they allow it."""
    if len(items) > 1 and (block := _stacked(items)):
        yield block
        return
    elements: list[Any] = []
    for item in items:
        try:
            elements.append(element_of(item))
        except Exception as error:
            yield from [Rows(elements)] if elements else []
            elements = []
            yield Failure(error)
    yield from [Rows(elements)] if elements else []


def _stacked(items: Sequence[Any]) -> Block | None:
    try:
        if type(items[0]) is list:
            items = list(map(_unlisted, items))
        columns = nests.combine(_column, items)
    except (SpecError, OverflowError):
        return None
    return from_columns(columns, len(items))


def _column(leaves: Sequence[Any], path: str) -> Any:
    """Raises `SpecError` unless each row of the result is what its leaf becomes alone."""
    kinds, torch = set(map(type, leaves)), sys.modules.get("torch")
    kind = kinds.pop() if len(kinds) == 1 else None
    if kind in _DTYPES:
        return np.array(leaves, _DTYPES[kind])
    if kind in (str, bytes):
        return objects(leaves, len(leaves))
    if torch and kind is torch.Tensor and len({leaf.dtype for leaf in leaves}) == 1:
        with suppress(RuntimeError):  # Their shapes or devices differ.
            if type(array := on_host_if_possible(torch.stack(leaves))) is np.ndarray:
                return array
    if kind is list:
        kind, leaves = np.ndarray, list(map(_array, leaves))
    numbers = kind in _PLAIN and leaves[0].dtype.kind in "fiub"
    if numbers and len(set(map(attrgetter("dtype"), leaves))) == 1:
        if len(shapes := set(map(attrgetter("shape"), leaves))) == 1:
            return np.array(leaves, leaves[0].dtype)
        if set(map(len, shapes)) == {1} and leaves[0].dtype.isnative:
            splits = splits_of(list(map(len, leaves)))
            return Lists(np.concatenate(leaves), splits[:-1], splits[1:])
    raise SpecError(f"{nests.field_name(path)} does not stack")


def block_of(cells: Sequence[Any]) -> Block:
    """The values of one field. Unlike `converted`, it raises for one that fails."""
    return _stacked(cells) or Rows([nests.map_leaves(_leaf, cell) for cell in cells])
