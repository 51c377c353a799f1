"""The typed schema of a dataset whose rows hold arrays and images."""

from __future__ import annotations

import re
from collections import OrderedDict, namedtuple
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._core.packages import needing
from headrace._plan.stored.kinds import record
from headrace._schema import codecs, spark
from headrace._schema.field import CLASSES, class_name, dtype_of, shape_of
from headrace._schema.field import UnischemaField as UnischemaField

sorts_fields: Callable[[], bool] = bool
"""Whether new schemas are sorted by name, which `compat.petastorm` has a switch for."""

_row_types: WeakValueDictionary[tuple[str, ...], Any] = WeakValueDictionary()


def row_type(name: str, names: Iterable[str]) -> Any:
    """The one namedtuple class for this name and these fields. Its rows can be pickled.

    A field whose name cannot be an attribute is named by its position, as in `_3`.
    """
    key = (name, *names)
    if (cls := _row_types.get(key)) is None:
        word = re.sub(r"\W", "_", name, flags=re.ASCII)
        make: Any = namedtuple
        try:
            cls = make(word, key[1:], rename=True, module=__name__)
        except ValueError:
            cls = make(f"Row_{word}", key[1:], rename=True, module=__name__)
        cls.__reduce__ = lambda row: (_row, (key, tuple(row)))
        cls = _row_types.setdefault(key, cls)
    return cls


def _row(key: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return row_type(key[0], key[1:])._make(values)


@dataclass(init=False, repr=False, eq=False)
class Unischema:
    """A schema called `name` with the given `fields`, in petastorm's format.

    Each field is also an attribute, unless the schema already has one of that name.

    petastorm stores the schema as a pickle. headrace reads its instructions as data, and imports
    and calls nothing that they name. A pickle that names anything beyond petastorm's classes,
    Spark's types, NumPy's scalar types and a few containers raises `FormatError`. So a codec class
    of your own can be neither stored nor loaded.

    >>> schema = hr.Unischema("Frames", [hr.UnischemaField("id", np.int64, ())])
    >>> schema.make_namedtuple(id=7)
    Frames(id=7)
    """

    _plain: Any
    """The form that a stored plan holds, since a plan cannot store classes as data."""

    def __init__(
        self, name: str = "", fields: Iterable[UnischemaField] = (), *, _plain: Any = None
    ) -> None:
        if _plain is not None:
            name, fields = _plain[0], map(_field_from, _plain[1])
        if not isinstance(name, str):
            raise ArgumentTypeError(f"a Unischema's name must be a string, not {name!r}")
        self._name = name
        self._fields: OrderedDict[str, UnischemaField] = OrderedDict()
        self._row_type: Any = None
        for field in fields:
            _check(field)
            if self._fields.setdefault(field.name, field) != field:
                raise ArgumentError(f"the schema {name!r} has two fields called {field.name!r}")
        if _plain is None and sorts_fields():
            self._fields = OrderedDict(sorted(self._fields.items()))

    @property
    def fields(self) -> OrderedDict[str, UnischemaField]:
        return self._fields

    def __getattr__(self, name: str) -> Any:
        if name == "_plain":
            return self._name, tuple(map(_plain_field, self._fields.values()))
        if name in vars(self).get("_fields", ()):
            return self._fields[name]
        raise AttributeError(f"the schema has no field {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._name, list(self._fields.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unischema) and self.__reduce__()[1] == other.__reduce__()[1]

    def __hash__(self) -> int:
        return hash((self._name, *self._fields))

    def __repr__(self) -> str:
        lines = "".join(f"    {_show(field)},\n" for field in self._fields.values())
        return f"Unischema({self._name!r}, [\n{lines}])"

    def create_schema_view(self, fields: Iterable[UnischemaField | str]) -> Unischema:
        """A schema of the given `fields`, then of those whose whole name a regex among them
        matches.
        """
        wanted = [fields] if isinstance(fields, str | UnischemaField) else list(fields)
        if not all(isinstance(one, str | UnischemaField) for one in wanted):
            raise ArgumentError("a view is made of UnischemaFields and regular expressions")
        names = [one.name for one in wanted if isinstance(one, UnischemaField)]
        if unknown := sorted(set(names) - set(self._fields)):
            raise ArgumentError(
                f"field {unknown[0]!r} does not belong to the schema {self._name!r}, "
                f"which has {list(self._fields)}"
            )
        if isinstance(fields, set | frozenset):
            names = list(filter(set(names).__contains__, self._fields))
        matched = match_unischema_fields(self, [one for one in wanted if isinstance(one, str)])
        return Unischema(f"{self._name}_view", [*map(self._fields.__getitem__, names), *matched])

    def _get_namedtuple(self) -> Any:
        if self._row_type is None:
            self._row_type = row_type(self._name, self._fields)
        return self._row_type

    def make_namedtuple(self, /, **values: Any) -> Any:
        """A row of these `values`, which can be pickled. Equal schemas give the same class."""
        if values.keys() != self._fields.keys():
            raise ArgumentTypeError(f"expected the fields {list(self._fields)}, got {list(values)}")
        return self._get_namedtuple()._make(map(values.__getitem__, self._fields))

    def make_namedtuple_tf(self, /, *values: Any, **named: Any) -> Any:
        return self._get_namedtuple()(*values, **named)

    def as_spark_schema(self) -> Any:
        """A `StructType`. This alone needs pyspark."""
        with needing("pyspark", "as_spark_schema"):
            types = import_module("pyspark.sql.types")
        return types.StructType([_spark_field(types, field) for field in self._fields.values()])

    @classmethod
    def from_arrow_schema(cls, dataset: Any, omit_unsupported_fields: bool = False) -> Unischema:
        """A schema for the plain columns of `dataset`: an Arrow schema, or anything with
        `.schema`.

        No column is left out, whatever `omit_unsupported_fields` says. Partition fields come first,
        and structs and maps are objects.
        """
        from headrace._schema.arrow_types import element_class

        schema = getattr(dataset, "schema", dataset)
        first = list(getattr(dataset, "partition_names", ()))
        columns = [*map(schema.field, first), *(c for c in schema if c.name not in first)]
        fields = [UnischemaField(c.name, *element_class(c.type), None, c.nullable) for c in columns]
        return cls("inferred_schema", fields)


record("unischema", Unischema)


def match_unischema_fields(schema: Unischema, field_regex: Iterable[str]) -> list[UnischemaField]:
    """The fields whose whole name one of the regular expressions matches, in schema order."""
    patterns = compiled([field_regex] if isinstance(field_regex, str) else field_regex or ())
    return [f for name, f in schema.fields.items() if any(p.fullmatch(name) for p in patterns)]


def compiled(regexes: Iterable[str]) -> list[re.Pattern[str]]:
    try:
        return list(map(re.compile, regexes))
    except re.error as error:
        raise ArgumentError(f"{error.pattern!r} is not a regular expression: {error}") from None


def sorted_by_name(schema: Unischema) -> Unischema:
    return Unischema(schema._name, map(schema.fields.__getitem__, sorted(schema.fields)))


def _check(field: Any) -> None:
    if not isinstance(field, UnischemaField) or not isinstance(field.name, str):
        raise ArgumentTypeError(f"a Unischema is made of named UnischemaFields, not {field!r}")
    dtype_of(field)
    sizes = () if field.shape is None else field.shape
    if not isinstance(sizes, tuple | list) or not all(
        size is None or (isinstance(size, int | np.integer) and size >= 0) for size in sizes
    ):
        raise ArgumentError(
            f"field {field.name!r}: shape must be a tuple of sizes and None, not {field.shape!r}"
        )
    if isinstance(field.codec, type) or not (field.codec is None or hasattr(field.codec, "decode")):
        raise ArgumentTypeError(
            f"field {field.name!r}: codec must be None, or one such as NdarrayCodec(), "
            f"not {field.codec!r}"
        )


def _show(field: UnischemaField) -> str:
    dtype = getattr(field.numpy_dtype, "__name__", field.numpy_dtype)
    parts = [repr(field.name), str(dtype), str(field.shape)]
    parts += [repr(field.codec)] * (field.codec is not None) + ["nullable=True"] * field.nullable
    return f"UnischemaField({', '.join(parts)})"


def _plain_field(field: UnischemaField) -> tuple[Any, ...]:
    codec = field.codec
    for name, cls in codecs.BUILT_IN.items():
        if type(codec) is cls:
            given = spark.plain(codec.spark_type) if name == "scalar" else vars(codec).values()
            codec = (name, *given)
    given = field.numpy_dtype
    dtype = class_name(field) if isinstance(given, type) else dtype_of(field)
    return field.name, dtype, shape_of(field), codec, bool(field.nullable)


def _field_from(plain: tuple[Any, ...]) -> UnischemaField:
    name, dtype, shape, codec, nullable = plain
    if isinstance(codec, tuple):
        given = [spark.from_plain(codec[1:])] if codec[0] == "scalar" else codec[1:]
        codec = codecs.BUILT_IN[codec[0]](*given)
    dtype = CLASSES[dtype] if isinstance(dtype, tuple) else dtype
    return UnischemaField(name, dtype, shape, codec, nullable)


_SPARK_TYPES = {
    **{"b1": "Boolean", "i1": "Byte", "i2": "Short", "i4": "Integer", "i8": "Long"},
    **{"u1": "Short", "u2": "Integer", "u4": "Long", "u8": "Long", "f2": "Float", "f4": "Float"},
    **{"f8": "Double", "U0": "String", "S0": "Binary", "M8": "Timestamp"},
}


def _spark_field(types: Any, field: UnischemaField) -> Any:
    """`types` is the module `pyspark.sql.types`."""
    given = field.codec and field.codec.spark_dtype()
    if given is None and field.numpy_dtype is Decimal:
        given = spark.DecimalType(38, 18)
    elif given is None:
        dtype = dtype_of(field)
        name = _SPARK_TYPES.get(f"{dtype.kind}{dtype.itemsize}")
        if name is None or field.shape:
            raise ArgumentError(f"field {field.name!r} needs a codec to have a Spark type")
        given = spark.TYPES[f"{name}Type"]()
    if isinstance(given, spark.DataType):
        name, *sizes = spark.plain(given)
        given = getattr(types, name)(*sizes)
    return types.StructField(field.name, given, field.nullable)
