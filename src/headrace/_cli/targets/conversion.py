"""One conversion, as its target sees it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from headrace._cli.fields import CannotHold, FieldBatch, single_field, with_values
from headrace._cli.views.view import View
from headrace._core.arrays import Array


@dataclass
class Conversion:
    """It also acts as a write-only file, which is all that pyarrow and zipfile need."""

    view: View
    path: str
    out: Any
    """An `AtomicWrite`, or None for a target that is a folder."""
    float32: bool
    notes: list[str] = field(default_factory=list)
    closed = False

    def batches(self) -> Iterator[FieldBatch]:
        for batch in self.view.batches():
            yield {name: with_values(part, self._rounded) for name, part in batch.items()}

    def features(self) -> Iterator[FieldBatch]:
        """As `batches`, but numbers that have no names stay together."""
        return self.batches() if self.view.named else map(single_field, self.arrays())

    def arrays(self) -> Iterator[Array]:
        return map(self._rounded, self.view.arrays())

    def write(self, data: Any) -> int:
        view = memoryview(data)
        self.out.write(view)
        return view.nbytes

    def flush(self) -> None:
        """There is nothing to do, since the file appears only when it is complete."""

    def _rounded(self, array: Array) -> Array:
        return as_float32(array) if self.float32 and array.dtype == np.float64 else array


def as_float32(array: Array) -> Array:
    with np.errstate(all="ignore"):
        rounded = array.astype(np.float32)
    for value in array[np.isinf(rounded) & np.isfinite(array)][:1]:
        raise CannotHold(f"{value} as a float32, whose range ends at 3.4e+38")
    return rounded
