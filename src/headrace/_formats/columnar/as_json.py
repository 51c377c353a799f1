"""Arrow arrays with the values that `JsonDataset` gives for the same records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._core.blocks import Rows
from headrace._core.specs import Spec, TensorSpec, string
from headrace._formats.columnar import cells
from headrace._formats.json.values import converted
from headrace._schema import arrow_types

_HOW = cells.Conversion(nan=False, text=True)


def _number_type(kind: Any) -> Any:
    if pa.types.is_floating(kind):
        return pa.float64()
    return pa.int64() if pa.types.is_integer(kind) and kind != pa.uint64() else None


def _item_type(kind: Any) -> Any:
    """That of a list's items, if they are numbers."""
    is_list = arrow_types.is_list(kind) and not pa.types.is_map(kind)
    return _number_type(kind.value_type) if is_list else None


def spec_of_type(kind: Any) -> Spec:
    if isinstance(kind, pa.FixedShapeTensorType):
        return cells.spec_of_type(kind)
    kind = arrow_types.plain_type(kind)
    if pa.types.is_struct(kind):
        return {field.name: spec_of_type(field.type) for field in kind}
    if item := _item_type(kind):
        return TensorSpec([None], arrow_types.dtype_of(item))
    if arrow_types.is_list(kind):
        return TensorSpec((), string)
    return cells.spec_of_type(_number_type(kind) or kind)


def column_of(array: Any, fill: Any) -> cells.Column:
    if isinstance(array.type, pa.FixedShapeTensorType):
        return cells.column_of(array, fill, False, _HOW)
    array = arrow_types.plain(array)
    kind = array.type
    if not pa.types.is_nested(kind):
        return cells.column_of(array.cast(_number_type(kind) or kind), fill, False, _HOW)
    filled = fill is not None and cells.takes(fill, kind)
    if pa.types.is_struct(kind) and (filled or not array.null_count):
        parts = zip(kind, array.flatten(), strict=True)
        return {field.name: column_of(part, fill) for field, part in parts}
    dense = (item := _item_type(kind)) and not array.null_count + array.flatten().null_count
    # An empty list is a Python list in JSON, since nothing tells what it would hold.
    if dense and np.all(arrow_types.to_numpy(pc.list_value_length(array))):
        return cells.column_of(array.cast(pa.large_list(item)), None, False, _HOW)
    rows: Iterator[Any] = ([] if value is None and filled else value for value in array.to_pylist())
    return Rows([converted(_plain(value, kind, False)) for value in rows])


def _plain(value: Any, kind: Any, in_list: bool) -> Any:
    """A file stores a key that one message lacks as a null, and chat templates ask which keys a
    message has. So within a list, such keys are left out again."""
    if value is None or not pa.types.is_nested(kind := arrow_types.plain_type(kind)):
        return value
    if pa.types.is_map(kind):
        return {key: _plain(part, kind.item_type, in_list) for key, part in value}
    if pa.types.is_struct(kind):
        fields = (field for field in kind if not (in_list and value[field.name] is None))
        return {field.name: _plain(value[field.name], field.type, in_list) for field in fields}
    return [_plain(item, kind.value_type, True) for item in value]
