"""Predicates, and running them on whole columns."""

from __future__ import annotations

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError
from headrace._plan.fields import function_name

_BUCKETS = 2**63 - 1
_COMBINED: Mapping[int, Callable[..., Array]] = {id(all): np.all, id(any): np.any}


class PredicateBase(ABC):
    """Chooses rows by some fields, before the others are decoded."""

    @abstractmethod
    def get_fields(self) -> set[str]:
        """The names of the fields that `do_include` needs."""

    @abstractmethod
    def do_include(self, values: Any) -> Any:
        """Whether to keep the row in this dict. A batch reader passes a DataFrame of rows."""


class _OfOneField(PredicateBase):
    """A predicate that can test a whole column at once."""

    _inclusion_values: Collection[Any]
    _predicate_field: str

    def get_fields(self) -> set[str]:
        return {self._predicate_field}

    def do_include(self, values: Any) -> bool:
        return bool(self._keeps([values[self._predicate_field]])[0])

    @abstractmethod
    def _keeps(self, values: Iterable[Any]) -> Array: ...

    def _arguments(self) -> Iterable[Any]:
        return self._inclusion_values


class in_set(_OfOneField):
    """The field's value is one of these."""

    def __init__(self, inclusion_values: Iterable[Any], predicate_field: str) -> None:
        self._inclusion_values = set(inclusion_values)
        self._predicate_field = predicate_field

    def _keeps(self, values: Iterable[Any]) -> Array:
        return np.fromiter(map(self._inclusion_values.__contains__, values), bool)


class in_intersection(_OfOneField):
    """The field is an array that holds one of these."""

    def __init__(self, inclusion_values: Iterable[Any], predicate_field: str) -> None:
        self._inclusion_values = list(inclusion_values)
        self._wanted = np.array(self._inclusion_values)
        self._predicate_field = predicate_field

    def _keeps(self, values: Iterable[Any]) -> Array:
        return np.fromiter(map(self._shares, values), bool)

    def _shares(self, value: Any) -> bool:
        if not isinstance(value, Iterable):
            raise ArgumentError(
                f"in_intersection needs an array, and {self._predicate_field!r} holds {value!r}"
            )
        return bool(np.isin(value, self._wanted).any())  # type: ignore[arg-type]


class in_pseudorandom_split(_OfOneField):
    """One of several disjoint subsets, by a hash of the field. They match petastorm's."""

    def __init__(
        self, fraction_list: Sequence[float], subset_index: int, predicate_field: str
    ) -> None:
        if not -len(fraction_list) <= subset_index < len(fraction_list):
            raise ArgumentError(
                f"subset_index must be from 0 to {len(fraction_list) - 1}, not {subset_index}"
            )
        self._predicate_field = predicate_field
        # From Python 3.12 on, `sum` rounds differently, which would move rows.
        sums = list(accumulate(fraction_list, initial=0))
        subset_index %= len(fraction_list)
        self._low, self._high = (sums[subset_index + end] * (_BUCKETS - 1) for end in (0, 1))

    def _keeps(self, values: Iterable[Any]) -> Array:
        digests = (hashlib.md5(_text(v).encode(), usedforsecurity=False).digest() for v in values)
        low, high = self._low, self._high
        return np.array([low <= n % _BUCKETS < high for n in map(int.from_bytes, digests)], bool)

    def _arguments(self) -> Iterable[Any]:
        return self._low, self._high


def _text(value: Any) -> str:
    """`str(value)` as petastorm's NumPy gives it. From 2.3 on, NumPy uses exponents sooner."""
    if type(value) in (np.float32, np.float16) and 1e3 <= abs(float(value)) < 1e16:
        return np.format_float_positional(value, trim="0")
    return str(value)


class in_lambda(PredicateBase):
    """The function returns true. It gets the fields' values in turn, then any `state_arg`."""

    def __init__(
        self, predicate_fields: list[str], predicate_func: Callable[..., Any], state_arg: Any = None
    ) -> None:
        if not isinstance(predicate_fields, list):
            raise ArgumentError(f"predicate_fields must be a list, not {predicate_fields!r}")
        self._predicate_fields = predicate_fields
        self._predicate_func = predicate_func
        self._state = () if state_arg is None else (state_arg,)

    def get_fields(self) -> set[str]:
        return set(self._predicate_fields)

    def do_include(self, values: Any) -> Any:
        given = map(values.__getitem__, self._predicate_fields)
        return self._predicate_func(*given, *self._state)


class in_negate(PredicateBase):
    """The rows that another predicate leaves out."""

    def __init__(self, predicate: PredicateBase) -> None:
        self._predicate = checked(predicate)

    def get_fields(self) -> set[str]:
        return self._predicate.get_fields()

    def do_include(self, values: Any) -> bool:
        return not self._predicate.do_include(values)


class in_reduce(PredicateBase):
    """Combines the list of these predicates' results with a function such as `all` or `any`."""

    def __init__(
        self, predicate_list: Iterable[PredicateBase], reduce_func: Callable[[list[Any]], Any]
    ) -> None:
        self._predicate_list = list(map(checked, predicate_list))
        self._reduce_func = reduce_func

    def get_fields(self) -> set[str]:
        return {name for part in self._predicate_list for name in part.get_fields()}

    def do_include(self, values: Any) -> Any:
        return self._reduce_func([part.do_include(values) for part in self._predicate_list])


def checked(predicate: Any) -> PredicateBase:
    if not isinstance(predicate, PredicateBase):
        raise ArgumentError(
            f"a predicate must derive from PredicateBase, and {predicate!r} does not. "
            "in_lambda makes one of a function"
        )
    return predicate


def mask_of(
    predicate: PredicateBase,
    column: Callable[[str, bool], Iterable[Any]],
    ask: Callable[[PredicateBase], Array],
) -> Array:
    """Which rows it keeps. The built-in predicates test `column(name, for_hashing)` at once, and
    `ask` calls the `do_include` of any other, or of a subclass that overrides it."""
    method = type(predicate).do_include
    if isinstance(predicate, _OfOneField) and method is _OfOneField.do_include:
        for_hashing = isinstance(predicate, in_pseudorandom_split)
        return predicate._keeps(column(predicate._predicate_field, for_hashing))
    if isinstance(predicate, in_negate) and method is in_negate.do_include:
        return ~mask_of(predicate._predicate, column, ask)
    if isinstance(predicate, in_reduce) and method is in_reduce.do_include:
        combine = _COMBINED.get(id(predicate._reduce_func))
        if combine and (parts := predicate._predicate_list):
            return combine([mask_of(part, column, ask) for part in parts], axis=0)
    return ask(predicate)


def outline(predicate: PredicateBase) -> str:
    """A description that identifies it in a saved state. A function is known by its name."""
    parts: list[Any] = sorted(predicate.get_fields())
    if isinstance(predicate, _OfOneField):
        parts.append(sum(map(zlib.crc32, map(str.encode, map(repr, predicate._arguments())))))
    elif isinstance(predicate, in_lambda):
        parts.append(function_name(predicate._predicate_func))
    elif isinstance(predicate, in_negate):
        parts.append(outline(predicate._predicate))
    elif isinstance(predicate, in_reduce):
        parts += function_name(predicate._reduce_func), *map(outline, predicate._predicate_list)
    return f"{type(predicate).__name__}({', '.join(map(str, parts))})"
