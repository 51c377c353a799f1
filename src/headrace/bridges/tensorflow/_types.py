"""The type rules: what each NumPy or Python value is to TensorFlow."""

from __future__ import annotations

import datetime as dt
import decimal
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from headrace._core import nests, specs, values
from headrace._core.arrays import Array, objects
from headrace._core.composite import Composite
from headrace._core.errors import HeadraceError, SpecError
from headrace._core.tensors import on_host

TIMES = (dt.date, dt.timedelta, np.datetime64, np.timedelta64)

_INT64 = np.dtype(np.int64)
_WIDENED: dict[Any, np.dtype[Any]] = {
    np.dtype(np.uint16): np.dtype(np.int32),
    np.dtype(np.uint32): _INT64,
}
_EPOCH = dt.datetime(1970, 1, 1)
# The default context would round to 28 digits.
_EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS |= {"h": 3600 * 10**9, "D": 86400 * 10**9, "W": 7 * 86400 * 10**9}


class MissingValueError(HeadraceError, RuntimeError):
    """A field holds `None` or `NaT`, for which a tensor has no value."""


def missing(path: str, what: str = "None") -> MissingValueError:
    return MissingValueError(
        f"{nests.field_name(path)} holds {what}, which a tensor cannot. "
        "Fill it in with map, or drop such elements with filter"
    )


def tf_dtype(numpy_dtype: Any) -> Any:
    """The `tf.DType` for `numpy_dtype`, which may also be `Decimal`, `date` or `datetime`."""
    if isinstance(numpy_dtype, type) and issubclass(numpy_dtype, TIMES):
        return tf.int64
    return tf.as_dtype(crossing_dtype(specs.as_dtype(numpy_dtype, "numpy_dtype")))


def crossing_dtype(dtype: np.dtype[Any], path: str | None = None) -> np.dtype[Any]:
    if dtype.kind in "OSUT":
        return specs.string
    if dtype.kind in "mM":
        return _INT64
    native: np.dtype[Any] = dtype if dtype.isnative else dtype.newbyteorder("=")
    if native != np.uint64 and not native.names:
        try:
            tf.as_dtype(native)
        except TypeError:
            pass
        else:
            return _WIDENED.get(native, native)
    holder = "" if path is None else f", which {nests.field_name(path)} has"
    raise SpecError(
        f"the TensorFlow bridge does not take the type {dtype}{holder}. "
        "Cast it with map, for example to int64 or float64"
    )


def tf_composite(spec: Any, components: Iterable[Any]) -> Any:
    """TensorFlow's sparse or ragged tensor of this spec."""
    if isinstance(spec, specs.RaggedTensorSpec):
        return tf.RaggedTensor.from_row_splits(*components, validate=False)
    indices, cells, shape = components
    if spec.shape:
        # TensorFlow reads a sparse tensor's static shape from how its shape was made.
        sizes = enumerate(spec.shape)
        shape = tf.stack([shape[at] if n is None else tf.constant(n, tf.int64) for at, n in sizes])
    return tf.SparseTensor(indices, cells, shape)


def sanitize(row: Any) -> Any:
    """The element `row` as NumPy values, in the types that `to_tensorflow` gives TensorFlow.

    - uint16 and uint32 become int32 and int64. Other numbers, bool and bfloat16 stay the same.
    - A `Decimal` becomes its normalised string, so 123.40 is `123.4` and 1200 is `1.2E+3`.
    - Dates and times become int64 nanoseconds since 1970, in UTC if they have no zone. Durations
      become int64 nanoseconds.
    - None and NaT raise `RuntimeError`, or an `OpError` behind a TensorFlow stage.
    - uint64, dates beyond int64, nested datasets, optionals and other objects raise `ValueError`.

    In `to_tensorflow`, an empty list or a large Python float takes the dtype of the spec.
    """
    return _sanitized(row, "")


def _sanitized(value: Any, path: str) -> Any:
    if value is None:
        raise missing(path)
    value = dict(value) if isinstance(value, Mapping) else on_host(value, path)
    if nests.is_nest(value):
        parts = (_sanitized(value[key], at) for key, at in nests.paths_of(value, path))
        return nests.rebuild(value, parts)
    if isinstance(value, Composite):
        return value._with_values(_sanitized(value.values, path))
    if isinstance(value, list) and any(item is None for item in value):
        raise missing(path)
    if type(value) in values.PYTHON_NUMBERS or isinstance(value, list):
        value = values.convert_result(value)
    if isinstance(value, np.ndarray):
        return sanitized(value, path)
    return sanitized(as_array(value), path)[()]


def as_array(leaf: Any) -> Array:
    leaf = leaf if type(leaf) is np.ndarray else on_host(leaf)
    if isinstance(leaf, np.ndarray | np.generic) and not isinstance(leaf, str | bytes):
        return np.asarray(leaf)
    return objects([leaf]).reshape(())


def sanitized(array: Array, path: str) -> Array:
    """`array` itself, if it needs no change."""
    if array.dtype.kind in "mM":
        return _nanoseconds(array, path)
    if array.dtype.kind in "SUT":
        return array.astype(object)
    if array.dtype != specs.string:
        return array.astype(crossing_dtype(array.dtype, path), copy=False)
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    if all(issubclass(kind, str | bytes) for kind in kinds):
        return array
    if type(None) in kinds:
        raise missing(path)
    if all(issubclass(kind, TIMES) for kind in kinds):
        return np.array([_instant(item, path) for item in items], _INT64).reshape(array.shape)
    if all(issubclass(kind, str | bytes | decimal.Decimal) for kind in kinds):
        texts = (str(_EXACT.normalize(x)) if isinstance(x, decimal.Decimal) else x for x in items)
        return objects(texts, len(items)).reshape(array.shape)
    if any(map(tf.is_tensor, items)):
        raise SpecError(
            f"{nests.field_name(path)} holds tensors of TensorFlow's that make no array. "
            "Return them dense, or make them after to_tensorflow()"
        )
    raise SpecError(
        f"{nests.field_name(path)} holds objects of type "
        f"{' and '.join(sorted(kind.__name__ for kind in kinds))}, which make no tensor. "
        "Turn them into NumPy arrays or strings with map"
    )


def _instant(value: Any, path: str) -> int:
    if isinstance(value, np.generic):
        return int(_nanoseconds(np.asarray(value), path))
    if value != value:
        raise missing(path, "NaT")
    # pandas keeps nanoseconds beside the fields of its base classes.
    rest: int = getattr(value, "nanosecond", getattr(value, "nanoseconds", 0))
    if isinstance(value, dt.datetime):
        span = dt.datetime.combine(value.date(), value.time()) - _EPOCH
        span -= value.utcoffset() or dt.timedelta()
    else:
        span = value if isinstance(value, dt.timedelta) else value - _EPOCH.date()
    count: int = ((span.days * 86400 + span.seconds) * 10**6 + span.microseconds) * 1000 + rest
    if abs(count) >= 2**63:
        raise _out_of_range(value, path)
    return count


def _nanoseconds(array: Array, path: str) -> Array:
    """NumPy's own cast wraps around silently."""
    if np.isnat(array).any():
        raise missing(path, "NaT")
    given, kind = array, array.dtype.kind
    unit, step = np.datetime_data(array.dtype)
    if unit in ("Y", "M") and kind == "M":
        far = np.abs(array.astype(_INT64)) > 10**6 // step
        if far.any():
            raise _out_of_range(given[far][0], path)
        array, unit, step = array.astype("M8[D]"), "D", 1
    if unit in ("ps", "fs", "as") or not array.size:
        return array.astype(f"{kind}8[ns]").astype(_INT64)
    if unit not in _NANOSECONDS:
        raise SpecError(f"{nests.field_name(path)} is {array.dtype}, which has no fixed length")
    counts, scale = array.astype(_INT64), _NANOSECONDS[unit] * step
    far = np.abs(counts) > (2**63 - 1) // scale
    if far.any():
        raise _out_of_range(given[far][0], path)
    counts *= scale
    return counts


def _out_of_range(value: Any, path: str) -> SpecError:
    return SpecError(
        f"{nests.field_name(path)} holds {value}, which does not fit in int64 nanoseconds: they "
        "span 292 years either side of 1970. Turn it into a coarser count with map"
    )
