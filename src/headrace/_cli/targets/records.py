"""TFRecord files and fixed-length records."""

from __future__ import annotations

from functools import partial

import numpy as np

from headrace._cli.fields import (
    RECORD,
    CannotHold,
    FieldBatch,
    array_of,
    with_values,
    without_nulls,
)
from headrace._cli.targets.conversion import Conversion, as_float32
from headrace._core.arrays import Array
from headrace._core.blocks import slices_of
from headrace._formats.example.encoding import encode_example
from headrace._kernel import records as kernel


def write_tfrecord(conversion: Conversion) -> None:
    for records in conversion.view.records() or map(_examples, conversion.features()):
        conversion.write(b"".join(map(kernel.frame, records)))


def _examples(batch: FieldBatch) -> list[bytes]:
    stored = {}
    for name, field in batch.items():
        stored[name] = with_values(without_nulls(name, field), partial(_stored, name))
    return list(map(encode_example, slices_of(stored).elements())) if stored else []


def _stored(name: str, field: Array) -> Array:
    if field.dtype.kind == "c":
        raise CannotHold("complex numbers. A literal and .npy can")
    if field.dtype.kind == "M":
        return np.where(np.isnat(field), "", field.astype(str)).astype(object)
    return _same_digits(name, field) if field.dtype == np.float64 else field


def _same_digits(name: str, array: Array) -> Array:
    """Rounds to float32 if each value then prints the same, as 0.1 does. Integers stay exact."""
    rounded = as_float32(array)
    changed = (rounded != array) & ~np.isnan(array)
    values = array[changed]
    whole = (values == np.rint(values)) & (np.abs(values) <= 2.0**53)
    for value in values[whole | (rounded[changed].astype(bytes).astype(float) != values)][:1]:
        raise CannotHold(
            f"all the digits of {value} in {name!r}, since its floats are float32. "
            "Pass --float32 to round them"
        )
    return rounded


def write_fixed(conversion: Conversion) -> None:
    sizes: set[int] = set()
    flags = ""
    has_records = conversion.view.records() is not None
    for part in map(_records_in, conversion.batches()) if has_records else conversion.arrays():
        if part.dtype.hasobject:
            sizes.update(map(len, part))
            conversion.write(b"".join(part))
        elif len(part := np.atleast_1d(part)):
            sizes.add(part[:1].nbytes)
            flags = f" --dtype {part.dtype.name}"
            conversion.write(part.tobytes())
        if len(sizes) > 1 or 0 in sizes:
            found = " and ".join(map(str, sorted(sizes)[:2]))
            raise CannotHold(f"records of {found} bytes. TFRecord can")
    conversion.notes += [f"read it with --record-bytes {size}{flags}" for size in sizes]


def _records_in(batch: FieldBatch) -> Array:
    records = batch[RECORD] if list(batch) == [RECORD] else None
    if isinstance(records, np.ndarray) and records.dtype.hasobject and records.ndim == 1:
        return records
    return array_of(batch)
