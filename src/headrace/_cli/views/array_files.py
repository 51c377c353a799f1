"""NumPy files, token shards and HDF5."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from headrace._cli.fields import RawBatch, batch_of
from headrace._cli.output import Report
from headrace._cli.views.arrays import head_of
from headrace._cli.views.view import KeyedView, ReadPrefix, or_else
from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.properties import cached_property
from headrace._core.specs import TensorSpec
from headrace._sources.arrays import Hdf5Dataset, NpyDataset, TokenDataset


class _ArrayFileView(KeyedView):
    """Dicts are records. One array of numbers keeps its shape, and a matrix is a table."""

    takes: ClassVar[Collection[str]] = ("columns",)
    may_hold_images = True

    @cached_property
    def _row(self) -> Any:
        """The spec of a row, if the files hold one array of numbers."""
        with suppress(SpecError):  # There is no row, or it is a pipe.
            spec = self.dataset.element_spec
            if isinstance(spec, TensorSpec) and spec.dtype.kind in "biufc":
                return spec
        return None

    @property
    def named(self) -> bool:
        return not self._row

    def inspect(self) -> Report:
        if not self._row:
            return super().inspect()
        return self.report(shape=(self.count(), *self._row.shape), dtype=self._row.dtype.name)

    def head(self, count: int) -> Report:
        if not self._row:
            return super().head(count)
        rows = np.array(self.first_records(count), self._row.dtype)
        return head_of(rows.reshape(-1, *self._row.shape))

    def raw_batches(self) -> Iterator[RawBatch]:
        return map(batch_of, self.arrays()) if self._row else super().raw_batches()

    def arrays(self) -> Iterator[Array]:
        if not self._row:
            return super().arrays()
        none = np.empty((0, *self._row.shape), self._row.dtype)
        return or_else((block.columns() for block in self.blocks()), none)


class NpyView(_ArrayFileView):
    name, title, reader = "npy", "NumPy files", NpyDataset
    suffixes, signature = (".npy", ".npz"), rb"\x93NUMPY"


class Hdf5View(_ArrayFileView):
    name, title, reader = "hdf5", "HDF5", Hdf5Dataset
    suffixes, signature = (".h5", ".hdf5"), rb"\x89HDF\r\n"


class TokenView(_ArrayFileView):
    name, title, reader = "tokens", "tokens", TokenDataset
    takes = ("length", "dtype", "stride", "header_bytes")

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        return "length" in self.options

    def arguments(self) -> dict[str, Any]:
        if "length" not in self.options:
            raise ArgumentError("tokens need --length")
        return super().arguments()
