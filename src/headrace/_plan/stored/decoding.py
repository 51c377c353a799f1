"""The values that `encoding` wrote. The input may be hostile, so it can only name known types."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from itertools import chain, pairwise
from numbers import Integral
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from headrace._core import nests
from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns, Rows
from headrace._core.composite import Composite
from headrace._core.errors import ArgumentError, FormatError
from headrace._core.ragged import RaggedTensor
from headrace._core.spans import Spans
from headrace._core.sparse import SparseTensor
from headrace._core.values import Optional
from headrace._lazy import load_all
from headrace._plan.fields import require_allowed
from headrace._plan.handle import Handle
from headrace._plan.node import KINDS, Node
from headrace._plan.random_state import RandomState
from headrace._plan.stored import kinds

_PLAIN = frozenset({type(None), bool, int, float, str})


class Refusal(ArgumentError):
    """Sound data that is not to be loaded here."""


@contextmanager
def reporting(error_for: Callable[[str], FormatError]) -> Iterator[None]:
    """Damage can surface as any error of the type that it is handed to."""
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:
        why = " ".join([f"{type(error).__name__}: {error}"[:400], *getattr(error, "__notes__", ())])
        raise error_for(why) from error


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(what)


def _known(table: dict[str, Any], name: str, what: str) -> Any:
    _require(
        name in table,
        f"there is no {what} {name!r}, unless a newer headrace has it, or a module to import first",
    )
    return table[name]


class Decoder:
    """A subclass says where the bytes are, and whether code may be loaded."""

    def __init__(self) -> None:
        load_all()
        self._parts: list[Any] = []
        self._depth = 0
        self.stage = "a dataset's attribute"
        """What is being decoded, for a message."""

    def buffer(self, form: Any) -> Array:
        """Bytes that can be written to."""
        raise NotImplementedError

    def code(self, form: Any) -> Any:
        raise ValueError("it holds code")

    def document(self, parts: list[Any], root: Any) -> Any:
        for part in parts:
            self._parts.append(self.value(part))
        return self.value(root)

    def value(self, form: Any) -> Any:
        if type(form) in _PLAIN:
            return form
        # One more than is written, for the part that holds a stage's arguments.
        _require(self._depth <= kinds.MAX_DEPTH, f"values nest over {kinds.MAX_DEPTH} levels deep")
        self._depth += 1
        if type(form) is list:
            value = tuple(map(self.value, form))
        else:
            ((name, content),) = form.items()
            value = _known(_FORMS, name, "form of value")(self, content)
        self._depth -= 1
        return value

    def _column(self, form: Any) -> Any:
        """A list, or a 1-D array."""
        if type(form) is list:
            return form if _PLAIN.issuperset(map(type, form)) else list(map(self.value, form))
        ((name, content),) = form.items()
        return _known(_COLUMNS, name, "form of column")(self, content)

    def _array(self, content: Any) -> Array:
        dtype, shape, data = kinds.dtype_from(content[0]), content[1], self.buffer(content[2])
        _require(not dtype.hasobject, "an array of objects is given as raw memory")
        _require(math.prod(map(int, shape)) * dtype.itemsize == len(data), "an array is cut short")
        return np.ndarray(shape, dtype, data)

    def _objects(self, content: Any) -> Array:
        dtype, cells = kinds.dtype_from(content[0]), self._column(content[2])
        _require(dtype.hasobject, "an array of numbers is given as objects")
        if not (isinstance(cells, np.ndarray) and cells.dtype == object):
            cells = objects(cells, len(cells))
        array: Array = cells if dtype.kind == "O" else np.array(cells.tolist(), dtype)
        return array.reshape(content[1])

    def _array_in(self, form: Any) -> Array:
        """An array that is part of another form, and so does not count as a level of nesting."""
        return self._array(form["array"]) if "array" in form else self._objects(form["objects"])

    def _strings(self, content: Any) -> Array:
        sizes, data = self._array_in(content[0]).astype(np.int64), self.buffer(content[1])
        ends = np.cumsum(sizes)
        fits = 0 <= sizes.min() <= sizes.max() <= len(data) == ends[-1]
        _require(fits and sizes.ndim == 1, "the sizes of strings do not add up")
        return Spans(data.data, ends - sizes, ends).columns()

    def _ragged(self, content: Any) -> list[Array]:
        shapes, cells = map(self._array_in, content)
        _require(shapes.size > 0, "arrays have no shapes")
        bounds = [0, *np.cumsum(shapes.prod(axis=1)).tolist()]
        _require(shapes.min() >= 0 and bounds[-1] == len(cells), "shapes do not add up")
        arrays = [cells[start:stop] for start, stop in pairwise(bounds)]
        if shapes.shape[1] == 1:
            return arrays
        return list(map(np.ndarray.reshape, arrays, shapes.tolist()))

    def _nests(self, content: Any) -> list[Any]:
        self._depth += 1
        outline = self.value(content[0])
        rows = zip(*map(self._column, content[1]), strict=True)
        self._depth -= 1
        return list(rows) if type(outline) is tuple else [nests.rebuild(outline, r) for r in rows]

    def _columns(self, content: Any) -> Block:
        data, length = self.value(content[0]), content[1]
        whole = type(length) is int and all(len(leaf) == length for leaf in nests.leaves(data))
        _require(whole, "the columns of a block differ in length")
        return Columns(data, length)

    def _namedtuple(self, content: Any) -> Any:
        cls, parts = kinds.namedtuple_from(content[0]), list(map(self.value, content[1]))
        _require(len(parts) == len(cls._fields), "a namedtuple has the wrong length")
        return tuple.__new__(cls, parts)

    def _part(self, number: Any) -> Any:
        return self._run(number, number + 1)[0]

    def _run(self, start: int, stop: int) -> list[Any]:
        made = 0 <= start < stop <= len(self._parts)
        _require(made, f"part {stop - 1} is used before it is made")
        return self._parts[start:stop]

    def _arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        return {kinds.FIELD_NAMES.get(name, name): self.value(form) for name, form in given.items()}

    def _record(self, content: Any) -> Any:
        cls, arguments = _known(kinds.RECORDS, content[0], "record"), self._arguments(content[1])
        if cls is RandomState or not hasattr(cls, "__post_init__"):  # The others check their own.
            _require_types(cls, arguments)
        return cls(**arguments)

    def _stage(self, content: Any) -> Any:
        kind, given = content
        self.stage = f"{kind}, added at {given.get('origin', 'an unknown line')}"
        try:
            cls, arguments = _known(KINDS, kind, "stage"), self._arguments(given)
            _require_types(cls, arguments)
            # The stage keeps its blocks.
            arguments |= {key: v.lent() for key, v in arguments.items() if isinstance(v, Block)}
            stage = cls(**arguments)
            require_allowed(stage.depth)
            return stage
        except Exception as error:
            if not isinstance(error, Refusal):
                error.add_note(f"(in the stage {self.stage})")
            raise

    def _dataset(self, content: Any) -> Handle:
        name, numbers, given = content
        node, *inputs = map(self._part, numbers)
        sound = isinstance(node, Node) and all(isinstance(part, Handle) for part in inputs)
        _require(sound, "a dataset is not made of a stage and datasets")
        self.stage = f"an attribute of the dataset of {node.kind}"
        dataset = object.__new__(kinds.dataset_class(name))
        vars(dataset).update(self._arguments(given))
        dataset._node, dataset._inputs = node, tuple(inputs)
        return dataset


_Form = Callable[[Decoder, Any], Any]

_FORMS: dict[str, _Form] = {
    "array": Decoder._array,
    "bytes": lambda d, content: d.buffer(content).tobytes(),
    "code": lambda d, content: d.code(content),
    "columns": Decoder._columns,
    "complex": lambda d, content: complex(*d.value(content)),
    "dataset": Decoder._dataset,
    "dict": lambda d, content: {d.value(key): d.value(part) for key, part in content},
    "dtype": lambda _, content: kinds.dtype_from(content),
    "empty_optional": lambda d, content: Optional.empty(d.value(content)),
    "float": lambda _, content: float(content),
    "int": lambda _, content: int(content, 16),
    "list": lambda d, content: list(d._column(content)),
    "namedtuple": Decoder._namedtuple,
    "objects": Decoder._objects,
    "optional": lambda d, content: Optional((d.value(content),)),
    "part": Decoder._part,
    "parts": lambda d, content: tuple(chain.from_iterable(d._run(*run) for run in content)),
    "ragged_tensor": lambda d, content: _composite(RaggedTensor, d.value(content)),
    "range": lambda d, content: range(*d.value(content)),
    "record": Decoder._record,
    "rows": lambda d, content: Rows(list(d._column(content))),
    "scalar": lambda d, content: d._array_in(content)[()],
    "sparse": lambda d, content: _composite(SparseTensor, d.value(content)),
    "stage": Decoder._stage,
    "text": lambda d, content: d.buffer(content).tobytes().decode("utf-8", "surrogatepass"),
}

_COLUMNS: dict[str, _Form] = {
    "nests": Decoder._nests,
    "ragged": Decoder._ragged,
    "scalars": Decoder._array_in,
    "strings": Decoder._strings,
}


def _composite(kind: type[Composite], components: Any) -> Composite:
    # The constructor checks the values, but would turn `str` into `bytes`.
    return kind(*components)._with_values(components[kind._names.index("values")])


@cache
def _trusted(cls: Any) -> list[tuple[str, Any, Any]]:
    hints = get_type_hints(cls)
    return [(f.name, f.type, hints[f.name]) for f in fields(cls) if "check" not in f.metadata]


def _is_a(value: Any, hint: Any) -> bool:
    hint = getattr(hint, "__value__", hint)  # Of an alias.
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_is_a(value, part) for part in parts)
    if kind is tuple and isinstance(value, tuple):
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(_is_a, value, parts))
    return kind is Any or isinstance(value, Integral if kind is int else kind)


def _require_types(cls: Any, arguments: dict[str, Any]) -> None:
    """Holds stored fields to their annotations, where their class takes them on trust."""
    for name, spelled, hint in _trusted(cls):
        if name in arguments and not _is_a(arguments[name], hint):
            raise ValueError(f"{name} is not of the type {spelled}")
