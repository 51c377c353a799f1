"""From bytes to arrays: raw numbers, and TensorFlow's serialized tensors."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np

from headrace._core.arrays import MOST_AXES, Array, encode, objects
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.limits import check_decoded_size
from headrace._core.specs import as_dtype, string
from headrace._formats.example.columns import as_bytes
from headrace._formats.example.kinds import as_array
from headrace._kernel import records as kernel
from headrace._plan import checks

# TensorFlow's number for each dtype, and the field of a TensorProto that lists its values.
_STORED = {
    **{1: ("float32", 5), 2: ("float64", 6), 3: ("int32", 7), 4: ("uint8", 7), 5: ("int16", 7)},
    **{6: ("int8", 7), 7: ("string", 8), 8: ("complex64", 9), 9: ("int64", 10), 10: ("bool", 11)},
    **{14: ("bfloat16", 13), 17: ("uint16", 7), 18: ("complex128", 12), 19: ("float16", 13)},
    **{22: ("uint32", 16), 23: ("uint64", 17)},
}
_DTYPE, _SHAPE, _CONTENT, _HALVES = 1, 2, 4, 13


def decode_raw(
    input_bytes: Any, out_type: Any, little_endian: bool = True, fixed_length: int | None = None
) -> Array:
    r"""Reads the strings `input_bytes` as numbers of `out_type`, on a new last axis.

    `little_endian` gives their byte order. The strings of a batch must be equally long, unless
    `fixed_length` cuts or zero-pads each to that many bytes.

    >>> hr.decode_raw([b"\1\0\2\0", b"\3\0\4\0"], np.int16).tolist()
    [[1, 2], [3, 4]]
    """
    dtype = as_dtype(out_type, "out_type")
    if dtype.hasobject or not dtype.itemsize:
        raise ArgumentError(f"out_type must be a type of numbers, not {out_type!r}")
    if isinstance(input_bytes, bytes | bytearray | memoryview | str):
        shape, given = (), [input_bytes]
    else:
        listed = isinstance(input_bytes, list | tuple)
        array = np.array(input_bytes, object) if listed else as_array(input_bytes)
        shape, given = array.shape, array.ravel().tolist()
    strings = [each if type(each) is bytes else as_bytes(encode(each)) for each in given]
    if fixed_length is not None:
        size = checks.positive("fixed_length", fixed_length)
        if size % dtype.itemsize:
            raise ArgumentError(f"fixed_length must be a multiple of {dtype.itemsize}, not {size}")
        strings = [each[:size].ljust(size, b"\0") for each in strings]
    size, *others = dict.fromkeys(map(len, strings)) or [fixed_length or 0]
    if others:
        raise FormatError(
            f"the strings have {size:,} and {others[0]:,} bytes. Give fixed_length, or decode "
            "each before batching"
        )
    if size % dtype.itemsize:
        raise FormatError(f"{size:,} bytes are no whole number of {dtype} values")
    numbers = _numbers(bytearray().join(strings), dtype).reshape(*shape, size // dtype.itemsize)
    return numbers if checks.flag("little_endian", little_endian) else numbers.byteswap(True)


def parse_tensor(serialized: Any, out_type: Any) -> Any:
    r"""The array in `serialized`, from `tf.io.serialize_tensor`. Its dtype must be `out_type`.

    >>> hr.parse_tensor(b'\x08\x04\x12\x04\x12\x02\x08\x02"\x02\x07\x09', np.uint8)
    array([7, 9], dtype=uint8)
    """
    dtype = as_dtype(out_type, "out_type")
    if hasattr(serialized, "__array__") and not isinstance(serialized, bytes):
        serialized = as_array(serialized)[()]
    try:
        array = _tensor(memoryview(as_bytes(serialized)), dtype)
    except ValueError as error:
        raise FormatError(f"the string is no serialized tensor of this dtype: {error}") from None
    return array if array.ndim else array[()]


def _numbers(data: bytearray, dtype: np.dtype[Any]) -> Array:
    return np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)


def _fields(message: memoryview) -> defaultdict[int, list[memoryview]]:
    if isinstance(listed := kernel.fields_in(message), int):
        raise ValueError("it is cut or damaged")
    fields = defaultdict(list)
    for number, start, stop in listed:
        fields[number].append(message[start:stop])
    return fields


def _varints(parts: list[memoryview]) -> Array:
    if (numbers := kernel.unpack_varints(b"".join(parts))) is None:
        raise ValueError("it is cut or damaged")
    return numbers


def _last(parts: list[memoryview]) -> int:
    return int(_varints(parts[-1:]).sum())


def _tensor(message: memoryview, dtype: np.dtype[Any]) -> Array:
    fields = _fields(message)
    name, listed = _STORED.get(_last(fields[_DTYPE]), ("no known dtype", 0))
    if name != (asked := "string" if dtype == string else dtype.name):
        raise ValueError(f"it holds {name}, and out_type is {asked}")
    axes = [axis for part in fields[_SHAPE] for axis in _fields(part)[2]]
    shape = [_last(_fields(axis)[1]) for axis in axes[: MOST_AXES + 1]]
    if len(shape) > MOST_AXES or min(shape, default=0) < 0:
        raise ValueError(f"it has the shape {shape}")
    check_decoded_size("a tensor", (size := math.prod(shape)) * dtype.itemsize, len(message))
    if fields[_CONTENT] and len(content := fields[_CONTENT][-1]):
        if dtype == string:
            return _strings(content, size).reshape(shape)
        if len(content) != size * dtype.itemsize:
            raise ValueError(f"its {len(content):,} bytes do not fill the shape {shape}")
        return _numbers(bytearray(content), dtype).reshape(shape)
    values = _listed(fields[listed], dtype, listed == _HALVES)
    if len(values) > size:
        raise ValueError(f"its {len(values):,} values are too many for the shape {shape}")
    # The last value stands for all that follow it.
    array = np.empty(size, dtype)
    array.fill(values[-1] if len(values) else b"" if dtype == string else 0)
    array[: len(values)] = values
    return array.reshape(shape)


def _listed(parts: list[memoryview], dtype: np.dtype[Any], halves: bool) -> Array:
    if dtype == string:
        return objects(map(bytes, parts), len(parts))
    if halves:
        return _varints(parts).astype(np.uint16).view(dtype)
    if dtype.kind in "fc":
        return np.frombuffer(b"".join(parts), dtype)
    return _varints(parts).astype(dtype)


def _strings(content: memoryview, count: int) -> Array:
    """From the lengths of all, and then their bytes."""
    ends = np.flatnonzero(np.frombuffer(content[: 10 * count], np.uint8) < 128)[:count]
    start = int(ends[-1]) + 1 if len(ends) else 0
    lengths = _varints([content[:start]]).tolist()
    if len(lengths) != count or min(lengths, default=0) < 0 or start + sum(lengths) != len(content):
        raise ValueError("its strings are cut or damaged")
    return objects([bytes(content[start : (start := start + n)]) for n in lengths], count)
