"""The types that stored data may name. Looking one up imports none of the user's modules."""

from __future__ import annotations

import sys
from collections import namedtuple
from functools import lru_cache
from inspect import getattr_static
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from headrace._core import specs
from headrace._plan.handle import Handle
from headrace._plan.random_state import RandomState
from headrace._storage.urls import Url

MAX_DEPTH = 64
"""How deeply values may nest."""

STORED_NAMES = {"random_state": "chance", "inner_random_state": "inner_chance"}
"""The fields that plans and fingerprints spell otherwise."""
FIELD_NAMES = {stored: name for name, stored in STORED_NAMES.items()}

RECORDS: dict[str, type] = {}
RECORD_NAMES: dict[type, str] = {}


def record(name: str, cls: type) -> None:
    """Lets plans hold this dataclass as data. It must accept its own fields as keywords, and
    check them if it has a `__post_init__`. `name` is stored, so it can never change."""
    RECORDS[name], RECORD_NAMES[cls] = cls, name


record("url", Url)
record("chance", RandomState)
record("tensor_spec", specs.TensorSpec)
record("sparse_spec", specs.SparseTensorSpec)
record("ragged_spec", specs.RaggedTensorSpec)
record("ragged_row_spec", specs.RaggedRowSpec)
record("dataset_spec", specs.DatasetSpec)
record("optional_spec", specs.OptionalSpec)
record("stacked_spec", specs.Stacked)
record("unseen_spec", specs.Unseen)


def python_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def dtype_form(dtype: np.dtype[Any]) -> Any:
    if dtype.fields is not None:
        parts = [dtype.fields[name] for name in dtype.names or ()]
        return {
            "names": list(dtype.names or ()),
            "formats": [dtype_form(part[0]) for part in parts],
            "offsets": [part[1] for part in parts],
            "itemsize": dtype.itemsize,
        }
    if dtype.subdtype is not None:
        return [dtype_form(dtype.base), list(dtype.shape)]
    if dtype.type.__module__ == "ml_dtypes":
        return f"ml_dtypes.{dtype.name}"
    return "T" if dtype.kind == "T" else dtype.str


def dtype_from(form: Any) -> np.dtype[Any]:
    if isinstance(form, dict):
        form = form | {"formats": list(map(dtype_from, form["formats"]))}
    elif isinstance(form, list):
        form = (dtype_from(form[0]), tuple(form[1]))
    elif form.startswith("ml_dtypes."):
        import ml_dtypes  # noqa: F401  It tells NumPy these names.

        form = form.removeprefix("ml_dtypes.")
    dtype: np.dtype[Any] = np.dtype(form)
    return dtype


_written: WeakValueDictionary[tuple[str, ...], type] = WeakValueDictionary()
"""A class that was defined in a function cannot be found by its name."""


def namedtuple_form(cls: Any) -> list[str]:
    form = [cls.__module__, cls.__name__, *cls._fields]
    _written[tuple(form)] = cls
    return form


def namedtuple_from(form: list[str]) -> Any:
    """The user's own class if this process has it, and otherwise one with the same fields."""
    module, name, *names = form
    found = _written.get(tuple(form)) or getattr_static(sys.modules.get(module), name, None)
    if (
        isinstance(found, type)
        and issubclass(found, tuple)
        and getattr(found, "_fields", None) == tuple(names)
        and "__call__" not in dir(found)  # It could stand in for a function.
    ):
        return found
    return _stand_in(*form)


@lru_cache(maxsize=1024)
def _stand_in(module: str, name: str, *names: str) -> Any:
    return namedtuple(name, names, rename=True, module=module)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("headrace.")


def dataset_class_name(cls: type) -> str:
    return next(filter(_is_ours, cls.__mro__)).__name__


def dataset_class(name: str) -> type[Handle]:
    classes = [Handle._public]
    for cls in classes:
        if cls.__name__ == name:
            return cls
        classes += filter(_is_ours, cls.__subclasses__())
    return Handle._public
