"""The protocol of leaves that are made of several arrays, as sparse and ragged tensors are."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from headrace._core import casts
from headrace._core.arrays import Array, encoded, to_array
from headrace._core.errors import ArgumentError
from headrace._core.specs import HasSpec, string


class Composite(HasSpec):
    """The engine copies, measures, compares and stores one by its components alone."""

    __slots__ = ()

    _form: ClassVar[str]
    """Its name in stored data, which can never change."""
    _names: ClassVar[tuple[str, ...]]
    """The components, in the constructor's order. The first two hold the data."""
    values: Any

    @classmethod
    def _of(cls, *components: Any) -> Self:
        """Skips the constructor's checks."""
        made = cls.__new__(cls)
        for name, component in zip(cls._names, components, strict=True):
            setattr(made, name, component)
        return made

    def _components(self) -> tuple[Any, ...]:
        """Arrays, or other composites."""
        return tuple(getattr(self, name) for name in self._names)

    def _with_values(self, values: Any) -> Self:
        made = copy.copy(self)
        made.values = values
        return made

    @property
    @abstractmethod
    def shape(self) -> tuple[int | None, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.values.dtype
        return dtype

    @property
    def nbytes(self) -> int:
        return sum(component.nbytes for component in self._components()[:2])

    def copy(self) -> Self:
        return self._of(*(component.copy() for component in self._components()))

    @abstractmethod
    def _slice(self, start: int, stop: int) -> Self:
        """These rows of the leading axis."""

    @abstractmethod
    def _rows(self) -> list[Any]:
        """Each row of the leading axis."""

    @classmethod
    @abstractmethod
    def _stack(cls, rows: Sequence[Any], path: str) -> Self:
        """The inverse of `_rows`. Raises `SpecError` if their ranks or dtypes differ."""

    def _filled(self, shape: Sequence[Any], default_value: Any) -> Array:
        dense = np.empty(shape, self.dtype)
        if self.dtype == string:
            dense.fill(b"" if default_value is None else default_value)
        else:
            dense.fill(casts.cast(0 if default_value is None else default_value, self.dtype))
        return dense


def as_integers(name: str, value: Any) -> Array:
    array = np.asarray(value)
    if array.size and array.dtype.kind not in "iu":
        raise ArgumentError(f"{name} must hold integers, not {array.dtype}")
    return array.astype(np.int64, copy=False)


def as_values(value: Any) -> Array:
    array = to_array(value) if isinstance(value, list | tuple) else np.asarray(value)
    return encoded(array) if array.dtype.kind in "SUTO" else array
