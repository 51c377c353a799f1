"""Specs: what is known of an element before it is read."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from headrace._core import casts, nests
from headrace._core.arrays import MOST_AXES, PYTHON_NUMBERS, to_array
from headrace._core.errors import ArgumentError, ArgumentTypeError, SpecError
from headrace._core.tensors import is_tensor, on_host_if_possible

string: np.dtype[Any] = np.dtype(object)
"""The dtype of strings, and of any object that is not a number."""

Shape: TypeAlias = tuple[int | None, ...] | None
Spec: TypeAlias = Any
"""A nest of `LeafSpec`s."""


class HasSpec(ABC):
    """A leaf other than an array, which knows its own spec."""

    __slots__ = ()

    @abstractmethod
    def _spec(self) -> LeafSpec: ...


class LeafSpec:
    __slots__ = ()

    def is_compatible_with(self, other: Any) -> bool:
        """Whether some value could have both this spec and `other`, a spec or a value's."""
        return compatible(self, other if isinstance(other, LeafSpec) else spec_of(other))

    def _fits(self, other: Self) -> bool:
        return True

    def _widened(self, other: Self, path: str, loose: bool) -> Self:
        return self

    def _batched(self, size: int | None) -> LeafSpec:
        return Stacked(self, size)

    def _unbatched(self, path: str) -> tuple[int | None, LeafSpec]:
        """The leading size, and the spec of one slice."""
        raise SpecError(f"{nests.field_name(path)} is {self}, which has no leading axis to slice")


def as_dtype(dtype: Any, name: str = "dtype") -> np.dtype[Any]:
    if isinstance(dtype, str) and dtype.startswith(("bfloat16", "float8")):
        import ml_dtypes  # noqa: F401  It tells NumPy these names.
    if isinstance(dtype, LeafSpec):
        raise ArgumentTypeError(f"{name} takes a dtype, not a spec. Is this output_signature=?")
    # NumPy would read None as float64, and a list as the fields of a record.
    if dtype is not None and not isinstance(dtype, list):
        with suppress(TypeError, ValueError):
            # TensorFlow's dtypes have this attribute.
            known = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
            return string if known.kind in "SUT" else known
    raise ArgumentTypeError(f"{name} must be a NumPy dtype or hr.string, not {dtype!r}")


def as_shape(shape: Any, name: str = "shape") -> Shape:
    # TensorFlow's shapes have a rank, which may be unknown.
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    try:
        given = shape if isinstance(shape, Iterable) else (shape,)
        sizes = [-1 if size is None else operator.index(size) for size in given]
    except TypeError:
        raise ArgumentTypeError(f"{name} must hold integers and None, unlike {shape!r}") from None
    if min(sizes, default=0) < -1:
        raise ArgumentError(f"{name} must hold sizes of 0 or more, or None, unlike {shape!r}")
    return tuple(None if size == -1 else size for size in sizes)


def shapes_agree(one: Shape, other: Shape) -> bool:
    if one is None or other is None or one == other:
        return True
    return len(one) == len(other) and all(
        a is None or b is None or a == b for a, b in zip(one, other, strict=True)
    )


@dataclass(frozen=True, slots=True, init=False, repr=False)
class _ArraySpec(LeafSpec):
    shape: Shape
    dtype: np.dtype[Any]

    def __init__(self, shape: Any = None, dtype: Any = np.float32) -> None:
        object.__setattr__(self, "shape", as_shape(shape))
        object.__setattr__(self, "dtype", as_dtype(dtype))

    @property
    def _dtype_name(self) -> str:
        return "string" if self.dtype == string else str(self.dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self._dtype_name})"

    def __str__(self) -> str:
        sizes = ["..."] if self.shape is None else ["?" if n is None else n for n in self.shape]
        return f"{self._dtype_name}[{','.join(map(str, sizes))}]"

    def _like(self, shape: Any, dtype: Any) -> Self:
        return replace(self, shape=shape, dtype=dtype)

    def _fits(self, other: Self) -> bool:
        return self.dtype == other.dtype and shapes_agree(self.shape, other.shape)

    def _widened(self, other: Self, path: str, loose: bool) -> Self:
        dtype = casts.shared_dtype([self, other])
        if dtype is None or not (loose or self.dtype == other.dtype):
            raise mismatch(path, self, other)
        if self.shape is None or other.shape is None or len(self.shape) != len(other.shape):
            return self._like(None, dtype)
        sizes = zip(self.shape, other.shape, strict=True)
        return self._like([a if a == b else None for a, b in sizes], dtype)

    def _batched(self, size: int | None) -> LeafSpec:
        return self if self.shape is None else type(self)((size, *self.shape), self.dtype)

    def _unbatched(self, path: str) -> tuple[int | None, LeafSpec]:
        if self.shape is None:
            return None, self
        if not self.shape:
            return LeafSpec._unbatched(self, path)
        return self.shape[0], type(self)(self.shape[1:], self.dtype)


class TensorSpec(_ArraySpec):
    """The `shape` and `dtype` of an array or scalar. All specs are immutable and hashable.

    None in the shape is an unknown size, and None as the shape is an unknown rank.

    >>> hr.TensorSpec((None, 3), np.float32).is_compatible_with(np.zeros((5, 3), np.float32))
    True
    """

    __slots__ = ()


class SparseTensorSpec(_ArraySpec):
    """The dense `shape` of a `SparseTensor`, and the `dtype` of its values."""

    __slots__ = ()

    def __str__(self) -> str:
        return f"sparse {super().__str__()}"

    def _components(self) -> tuple[LeafSpec, ...]:
        rank = None if self.shape is None else len(self.shape)
        indices, shape = TensorSpec((None, rank), np.int64), TensorSpec((rank,), np.int64)
        return indices, TensorSpec((None,), self.dtype), shape


@dataclass(frozen=True, slots=True, init=False, repr=False)
class RaggedTensorSpec(_ArraySpec):
    """The `shape` and `dtype` of a `RaggedTensor`.

    The `ragged_rank` axes after the first are ragged. By default, all of them are.
    """

    ragged_rank: int

    def __init__(
        self, shape: Any = None, dtype: Any = np.float32, ragged_rank: int | None = None
    ) -> None:
        _ArraySpec.__init__(self, shape, dtype)
        axes = MOST_AXES if self.shape is None else len(self.shape)
        rank = len(self.shape or ()) - 1 if ragged_rank is None else ragged_rank
        if rank not in range(1, axes):
            raise ArgumentError(
                "ragged_rank must be at least 1, and less than the number of axes in shape. "
                f"These are {ragged_rank} and {self.shape}"
            )
        object.__setattr__(self, "ragged_rank", int(rank))

    def __repr__(self) -> str:
        return f"{_ArraySpec.__repr__(self)[:-1]}, ragged_rank={self.ragged_rank})"

    def __str__(self) -> str:
        return f"ragged({self.ragged_rank}) {_ArraySpec.__str__(self)}"

    def _batched(self, size: int | None) -> LeafSpec:
        return ragged_spec(self.shape and (size, *self.shape), self.dtype, self.ragged_rank + 1)

    def _unbatched(self, path: str) -> tuple[int | None, _ArraySpec]:
        row = ragged_spec(self.shape and self.shape[1:], self.dtype, self.ragged_rank - 1)
        return self.shape[0] if self.shape else None, row

    def _components(self) -> tuple[LeafSpec, ...]:
        rows, row = self._unbatched("")
        values = row._like(self.shape and (None, *self.shape[2:]), self.dtype)
        return values, TensorSpec((None if rows is None else rows + 1,), np.int64)


class RaggedRowSpec(TensorSpec):
    """An array that is a row of a `RaggedTensor`, so that a batch of them is ragged again."""

    __slots__ = ()
    ragged_rank = 0
    __hash__ = TensorSpec.__hash__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorSpec):
            return False
        return (self.shape, self.dtype) == (other.shape, other.dtype)

    def __repr__(self) -> str:
        return repr(TensorSpec(self.shape, self.dtype))

    def _batched(self, size: int | None) -> LeafSpec:
        return ragged_spec(self.shape and (size, *self.shape), self.dtype, 1)

    def _unbatched(self, path: str) -> tuple[int | None, LeafSpec]:
        return TensorSpec(self.shape, self.dtype)._unbatched(path)


def ragged_spec(shape: Any, dtype: Any, ragged_rank: int) -> _ArraySpec:
    if ragged_rank:
        return RaggedTensorSpec(shape, dtype, ragged_rank)
    return RaggedRowSpec(shape, dtype)


def same_kind(one: Any, other: Any) -> bool:
    """Whether two leaves describe the same type of value, whatever its shape and dtype."""
    related = isinstance(one, type(other)) or isinstance(other, type(one))
    return related and getattr(one, "ragged_rank", 0) == getattr(other, "ragged_rank", 0)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class _HolderSpec(LeafSpec):
    element_spec: Spec

    def __post_init__(self) -> None:
        object.__setattr__(self, "element_spec", check_spec("element_spec", self.element_spec))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return False
        return nests.frozen(self.element_spec) == nests.frozen(other.element_spec)

    def __hash__(self) -> int:
        return hash((type(self), nests.frozen(self.element_spec)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.element_spec!r})"

    def __str__(self) -> str:
        return f"{type(self).__name__.removesuffix('Spec').lower()} of {show(self.element_spec)}"

    def _fits(self, other: Self) -> bool:
        return compatible(self.element_spec, other.element_spec)

    def _widened(self, other: Self, path: str, loose: bool) -> Self:
        return type(self)(widened(self.element_spec, other.element_spec, path, loose))


class DatasetSpec(_HolderSpec):
    """The spec of a dataset that is itself an element, and whose elements have `element_spec`."""

    __slots__ = ()


class OptionalSpec(_HolderSpec):
    """The spec of an `Optional` whose value, if it has one, has `element_spec`."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Unseen(LeafSpec):
    """Stands for any nest, where only running a function or reading a file would tell."""

    def __str__(self) -> str:
        return "?"

    def _unbatched(self, path: str) -> tuple[int | None, LeafSpec]:
        return None, self


UNSEEN = Unseen()


@dataclass(frozen=True, slots=True)
class Stacked(LeafSpec):
    """A batch of leaves that are not arrays."""

    inner: LeafSpec
    size: int | None

    def __str__(self) -> str:
        return f"{self.size or '?'} x {self.inner}"

    def _fits(self, other: Self) -> bool:
        return shapes_agree((self.size,), (other.size,)) and compatible(self.inner, other.inner)

    def _widened(self, other: Self, path: str, loose: bool) -> Self:
        size = self.size if self.size == other.size else None
        return type(self)(widened(self.inner, other.inner, path, loose), size)

    def _unbatched(self, path: str) -> tuple[int | None, LeafSpec]:
        return self.size, self.inner


def is_unseen(spec: Spec) -> bool:
    """Whether `spec` itself may stand for any nest."""
    return is_unseen(spec.inner) if isinstance(spec, Stacked) else isinstance(spec, Unseen)


def is_known(spec: Spec) -> bool:
    """Whether no part of `spec` is unseen."""
    return all(
        is_known(leaf.element_spec) if isinstance(leaf, _HolderSpec) else not is_unseen(leaf)
        for leaf in nests.leaves(spec)
    )


_BY_TENSORFLOW_NAME = {kind.__name__: kind for kind in (TensorSpec, SparseTensorSpec)}


def from_tensorflow(value: Any) -> bool:
    """Whether `value` is one of TensorFlow's objects. This does not import TensorFlow."""
    return type(value).__module__.startswith("tensorflow.")


def check_spec(name: str, spec: Any) -> Spec:
    """Gives a copy, since the user may go on to change a dict."""

    def checked(leaf: Any) -> LeafSpec:
        if from_tensorflow(leaf) and (kind := _BY_TENSORFLOW_NAME.get(type(leaf).__name__)):
            return kind(leaf.shape, leaf.dtype)
        if from_tensorflow(leaf) and type(leaf).__name__ == "RaggedTensorSpec":
            return ragged_spec(leaf.shape, leaf.dtype, leaf.ragged_rank)
        if not isinstance(leaf, LeafSpec):
            raise ArgumentTypeError(
                f"{name} is a spec such as hr.TensorSpec, or a tuple or dict of them. "
                f"It holds {leaf!r}"
            )
        return leaf

    return nests.map_leaves(checked, spec)


def show(spec: Spec) -> str:
    """The short form, as in `(float32[?,4], int32[?])`."""
    if isinstance(spec, dict):
        return "{" + ", ".join(f"{key!r}: {show(part)}" for key, part in spec.items()) + "}"
    if isinstance(spec, tuple):
        name = type(spec).__name__ if hasattr(spec, "_fields") else ""
        return f"{name}({', '.join(map(show, spec))}{',' * (len(spec) == 1)})"
    return str(spec)


def mismatch(path: str, expected: Spec, found: Spec) -> SpecError:
    return SpecError(f"{nests.field_name(path)}: expected {show(expected)}, got {show(found)}")


def _pairs(one: Spec, other: Spec, path: str) -> list[tuple[Spec, Spec, str]]:
    """The direct parts of two nests, side by side. Leaves have none."""
    nests.check_level(one, other, path)
    return [(one[key], other[key], at) for key, at in nests.paths_of(one, path)]


def require_compatible(expected: Spec, found: Spec, path: str = "") -> None:
    if is_unseen(expected) or is_unseen(found):
        return
    for pair in _pairs(expected, found, path):
        require_compatible(*pair)
    if nests.is_nest(expected):
        return
    if not same_kind(expected, found) or not expected._fits(found):
        raise mismatch(path, expected, found)


def compatible(one: Spec, other: Spec) -> bool:
    try:
        require_compatible(one, other)
    except SpecError:
        return False
    return True


def widened(one: Spec, other: Spec, path: str = "", loose: bool = False) -> Spec:
    """The narrowest spec that covers both. Raises if nests or dtypes differ."""
    if is_unseen(one) or is_unseen(other):
        return UNSEEN
    pairs = _pairs(one, other, path)
    if one is None:
        return None
    if nests.is_nest(one):
        return nests.rebuild(one, [widened(*pair, loose) for pair in pairs])
    if not same_kind(one, other):
        raise mismatch(path, one, other)
    return one._widened(other, path, loose)


def covering(one: Spec, other: Spec) -> Spec:
    """As `widened`, for specs that were read off values, whose dtypes need only share a batch."""
    return widened(one, other, loose=True)


def batched(spec: Spec, size: int | None) -> Spec:
    return nests.map_leaves(lambda leaf: leaf._batched(size), spec)


def unbatched(spec: Spec) -> tuple[int | None, Spec]:
    """The leading size, if any leaf fixes it, and the spec of one slice."""
    sizes: dict[int, str] = {}

    def cut(found: Sequence[LeafSpec], path: str) -> LeafSpec:
        size, rest = found[0]._unbatched(path)
        if size is not None:
            sizes.setdefault(size, path)
        return rest

    sliced = nests.combine(cut, [spec])
    if len(sizes) > 1:
        told = ", ".join(f"{nests.field_name(path)} has {size}" for size, path in sizes.items())
        raise SpecError(f"all leaves need the same leading size to be sliced, but {told}")
    return next(iter(sizes), None), sliced


def spec_of(value: Any) -> Spec:
    """The spec of `value`, which is any element or dataset.

    >>> hr.spec_of({"x": [1.0, 2.0]})
    {'x': TensorSpec(shape=(2,), dtype=float32)}
    """
    return nests.map_leaves(_leaf_spec, value)


def _leaf_spec(leaf: Any) -> Spec:
    if isinstance(leaf, np.ndarray | np.generic):
        return TensorSpec(leaf.shape, leaf.dtype)
    if isinstance(leaf, HasSpec):
        return leaf._spec()
    if type(leaf) in PYTHON_NUMBERS or isinstance(leaf, list):
        return _leaf_spec(to_array(leaf))
    if is_tensor(leaf):
        array = on_host_if_possible(leaf)
        return TensorSpec(tuple(leaf.shape), string if array is leaf else array.dtype)
    return spec_of(dict(leaf)) if isinstance(leaf, Mapping) else TensorSpec((), string)
