"""The leaves that are not arrays, and how a Python value becomes an element."""

from __future__ import annotations

import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._core import arrays, casts, nests, specs
from headrace._core.arrays import WHOLE_FLOATS, Array, encode, encoded, objects, to_array
from headrace._core.composite import Composite
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.packages import is_a
from headrace._core.ragged import RaggedTensor
from headrace._core.sparse import SparseTensor
from headrace._core.specs import HasSpec, Spec, TensorSpec, from_tensorflow, spec_of, string
from headrace._core.tensors import on_host_if_possible

SCALARS = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefdgFDGmM")
"""NumPy's scalar types, which are immutable and need no converting."""
PYTHON_NUMBERS = arrays.PYTHON_NUMBERS
_UNITLESS = SCALARS - {np.datetime64, np.timedelta64}
_TEXTS = frozenset({bytes, str})
_ATOMS = SCALARS | _TEXTS
_FIXED = _ATOMS | PYTHON_NUMBERS
_USUAL = (np.ndarray, tuple, int, float, np.generic, bytes, list, dict)
"""Ruling these out is faster than asking whether a value is a `Mapping`."""
_COPIED = (np.void, bytearray, Composite)
_COMPOSITES: dict[str, Any] = {
    "SparseTensor": SparseTensor,
    "SparseTensorValue": SparseTensor,
    "RaggedTensor": RaggedTensor,
}
"""By TensorFlow's names. It has the same names for their components."""
_OWN = _ATOMS | {np.ndarray}
_MAY_BE_VIEWS = (np.ndarray, np.void)


class DatasetValue(HasSpec):
    """The base class of datasets, by which this layer knows one among the leaves."""

    __slots__ = ()

    @property
    @abstractmethod
    def element_spec(self) -> Spec: ...

    @abstractmethod
    def _held_bytes(self) -> int: ...

    def _spec(self) -> specs.DatasetSpec:
        return specs.DatasetSpec(self.element_spec)


class Optional(HasSpec):
    """An element or its absence, with a spec in both cases. Make one with `from_value` or `empty`.

    >>> hr.Optional.from_value(3).get_value()
    np.int32(3)
    >>> hr.Optional.empty(hr.TensorSpec((), np.int32)).has_value()
    False
    """

    __slots__ = ("_held", "_known")

    def __init__(self, held: tuple[Any, ...], known: Spec | Callable[[], Spec] = None) -> None:
        """`known` is the spec of an empty one, or a function where learning that takes a run."""
        self._held = held
        self._known = known

    @staticmethod
    def from_value(value: Any) -> Optional:
        return Optional((convert(value),))

    @staticmethod
    def empty(element_spec: Spec) -> Optional:
        return Optional((), specs.check_spec("element_spec", element_spec))

    def has_value(self) -> bool:
        return bool(self._held)

    def get_value(self) -> Any:
        if not self._held:
            raise ArgumentError("this Optional is empty. Ask has_value() first")
        return self._held[0]

    @property
    def element_spec(self) -> Spec:
        if self._held:
            return spec_of(self._held[0])
        return self._known() if callable(self._known) else self._known

    def _spec(self) -> specs.OptionalSpec:
        return specs.OptionalSpec(self.element_spec)

    def __repr__(self) -> str:
        if self._held:
            return f"Optional.from_value({self._held[0]!r})"
        return f"Optional.empty({self.element_spec!r})"


def map_given(fn: Callable[[Any], Any], value: Any) -> Any:
    """As `map_leaves`, for a user's value, where one of TensorFlow's namedtuples is a leaf."""
    if not isinstance(value, tuple | dict) or type(value).__name__ == "SparseTensorValue":
        return None if value is None else fn(value)
    return nests.rebuild(value, [map_given(fn, part) for part in nests.parts_of(value)])


def convert(value: Any) -> Any:
    """A user's argument as an element that shares no memory with it."""
    return map_given(_argument, value)


def _argument(leaf: Any) -> Any:
    leaf = _result(leaf)
    if isinstance(leaf, np.ndarray) and leaf.dtype == string:
        return encoded(leaf)
    return convert(leaf) if type(leaf) is dict else encode(leaf)


def convert_result(value: Any) -> Any:
    """As `convert`, but a `str` stays one. The copy is needed: a function may reuse its buffer."""
    return map_given(_result, value)


def _result(leaf: Any) -> Any:
    kind = type(leaf)
    if kind is np.ndarray or kind is np.memmap:
        if leaf.dtype.kind in "OSUT":
            array = _copy_leaf(leaf) if leaf.dtype == string else encoded(leaf)
        else:
            array = np.array(leaf, order="C")
        return array if array.ndim else array[()]
    if kind in SCALARS or kind in _TEXTS:
        return leaf
    if kind is int and -(2**31) <= leaf < 2**31:
        return np.int32(leaf)
    if kind is float and -WHOLE_FLOATS <= leaf <= WHOLE_FLOATS:
        return np.float32(leaf)
    if kind in PYTHON_NUMBERS:
        return to_array(leaf)[()]
    if isinstance(leaf, list):
        return to_array(list(map(_result, leaf)) if leaf and from_tensorflow(leaf[0]) else leaf)
    if kind is np.str_ or kind is np.bytes_:
        return leaf.item()
    if isinstance(leaf, Mapping):
        return convert_result(dict(leaf))
    if is_a(leaf, "keras", "Variable"):
        return _result(leaf.numpy())
    return _of_tensorflow(leaf) if from_tensorflow(leaf) else _copy_leaf(leaf)


def _of_tensorflow(leaf: Any) -> Any:
    """A ported function may go on using TensorFlow's ops, whose tensors are tf.data's elements."""
    if composite := _COMPOSITES.get(type(leaf).__name__):
        return composite(*(_result(getattr(leaf, name)) for name in composite._names))
    return _result(leaf.numpy()) if hasattr(leaf, "numpy") and hasattr(leaf, "shape") else leaf


def copy(element: Any) -> Any:
    """An element that can be written to without changing this one."""
    kind = type(element)
    if kind is np.ndarray and not element.dtype.hasobject:
        return element.copy()
    if kind in _ATOMS:
        return element
    return nests.map_leaves(copy, element) if nests.is_nest(element) else _copy_leaf(element)


def _copy_leaf(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        if leaf.dtype == string and not _TEXTS.issuperset(map(type, leaf.flat)):
            return objects(map(copy, leaf.flat), leaf.size).reshape(leaf.shape)
        return leaf.copy()
    if isinstance(leaf, _COPIED):
        return leaf.copy()
    if type(leaf) is list:  # A cell of an object array.
        return leaf.copy() if _FIXED.issuperset(map(type, leaf)) else list(map(copy, leaf))
    if isinstance(leaf, Optional):
        return Optional(copy(leaf._held), leaf._known)
    if hasattr(type(leaf), "__torch_function__") and hasattr(leaf, "clone"):
        return leaf.clone()  # The other frameworks' tensors cannot be written to.
    return leaf


def detached(element: Any) -> Any:
    """With a copy for each view, since a row of an array keeps its whole block alive."""
    if isinstance(element, _MAY_BE_VIEWS):
        return element if element.base is None else element.copy()
    if nests.is_nest(element):
        return nests.map_leaves(detached, element)
    return element


def all_detached(elements: list[Any]) -> list[Any]:
    if _ATOMS.issuperset(map(type, elements)):
        return elements
    return list(map(detached, elements))


def size_of(element: Any) -> int:
    """About how many bytes an element keeps alive."""
    if isinstance(element, np.ndarray):
        if not element.dtype.hasobject:
            return element.nbytes
        items = element.ravel().tolist()
        if _TEXTS.issuperset(map(type, items)):
            return sum(map(len, items)) + 48 * len(items)
        return sum(map(size_of, items))
    if type(element) in SCALARS:
        return 40
    if type(element) in _TEXTS:
        return len(element) + 48
    if nests.is_nest(element):
        return 64 + sum(map(size_of, nests.parts_of(element)))
    if isinstance(element, Optional):
        return size_of(element._held)
    if isinstance(element, DatasetValue):
        return 512 + element._held_bytes()
    # Composites and other libraries' tensors have `nbytes`.
    told = getattr(element, "nbytes", None)
    return told + 32 if isinstance(told, int) else sys.getsizeof(element)


def conform(spec: Spec, value: Any, exact: bool, path: str = "") -> Any:
    """`value` as a new element cast to `spec`. Raises if its nest or a shape differs, or with
    `exact`, if a cast to integers would change it."""
    if not isinstance(value, _USUAL):
        if isinstance(value, Mapping):
            value = dict(value)
        elif hasattr(value, "detach"):
            value = on_host_if_possible(value)
    if isinstance(spec, TensorSpec) and value is not None and not isinstance(value, dict):
        return _cast(spec, value, exact, path)
    if isinstance(spec, tuple) and isinstance(value, list | tuple) and len(value) == len(spec):
        parts = zip(spec, value, nests.labels_of(spec), strict=True)
        return nests.rebuild(spec, [conform(s, v, exact, f"{path}[{at!r}]") for s, v, at in parts])
    if from_tensorflow(value):
        value = _of_tensorflow(value)
    nests.check_level(spec, value, path)
    if isinstance(spec, dict):
        return {
            key: conform(part, value[key], exact, f"{path}[{key!r}]") for key, part in spec.items()
        }
    if isinstance(spec, specs.DatasetSpec) and isinstance(value, DatasetValue):
        return value  # Its spec might take a run to learn.
    specs.require_compatible(spec, spec_of(value), path)
    return copy(value)


def _cast(spec: TensorSpec, value: Any, exact: bool, path: str) -> Any:
    if isinstance(value, HasSpec):
        raise specs.mismatch(path, spec, spec_of(value))
    if spec.dtype == string:
        cast = _result(list(value) if isinstance(value, tuple) else value)
        if isinstance(cast, np.ndarray | np.generic) and cast.dtype != string:
            if cast.size:
                raise specs.mismatch(path, spec, spec_of(cast))
            cast = cast.astype(object)
        shape = cast.shape if isinstance(cast, np.ndarray) else ()
    else:
        try:
            array = casts.cast(value, spec.dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise SpecError(f"{nests.field_name(path)} cannot become {spec}: {error}") from None
        kind = spec.dtype.kind
        may_differ = kind == "b" or (kind in "iu" and type(value) not in casts.INTEGERS)
        if exact and may_differ and not np.array_equal(array, value):
            raise specs.mismatch(path, spec, spec_of(np.asarray(value)))
        cast, shape = array if array.ndim else array[()], array.shape
    if shape != spec.shape:
        specs.require_compatible(spec, TensorSpec(shape, spec.dtype), path)
    return cast


def stack(elements: Sequence[Any], path: str = "") -> Any:
    """One batch. Raises `SpecError` unless the elements' nests, shapes and dtypes agree."""
    return nests.combine(stack_leaves, elements, path)


def stack_leaves(leaves: Sequence[Any], path: str) -> Any:
    kinds = set(map(type, leaves))
    if len(kinds) == 1 and kinds <= _UNITLESS:
        return np.fromiter(leaves, kinds.pop(), len(leaves))
    if kinds == {np.int64, np.float64}:
        floats = np.fromiter(leaves, np.float64, len(leaves))
        if not (abs(floats) >= casts.WHOLE_DOUBLES).any():
            return floats
    if not kinds <= _OWN and any(hasattr(kind, "__dlpack__") for kind in kinds - _OWN):
        leaves = list(map(on_host_if_possible, leaves))
        kinds = set(map(type, leaves))
    if len(kinds) == 1 and isinstance(leaves[0], Composite):
        return leaves[0]._stack(leaves, path)
    if not any(issubclass(kind, np.generic | Composite) or kind is np.ndarray for kind in kinds):
        return objects(leaves, len(leaves))
    if not all(issubclass(kind, np.generic) or kind is np.ndarray for kind in kinds):
        raise _unequal(leaves, path)
    if len({leaf.shape for leaf in leaves}) > 1:
        raise _unequal(leaves, path)
    return np.array(leaves, casts.common_dtype(leaves, path))


def _unequal(leaves: Sequence[Any], path: str) -> SpecError:
    first = spec_of(leaves[0])
    at, other = next((at, s) for at, s in enumerate(map(spec_of, leaves)) if s != first)
    return SpecError(
        f"{nests.field_name(path)} is {first} in the batch's first element, but {other} in its "
        f"element {at}. padded_batch takes elements of several shapes, as does ragged_batch"
    )


def join_leaves(parts: Sequence[Array], path: str) -> Array:
    """Dense batches as one."""
    if len({part.shape[1:] for part in parts}) > 1:
        raise _unequal([row for part in parts for row in part], path)
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    whole = arrays.aligned(shape, casts.common_dtype(parts, path))
    return np.concatenate(parts, out=whole, casting="unsafe")  # An empty part may be float32.
