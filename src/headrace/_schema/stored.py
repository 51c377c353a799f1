"""The pickles in a dataset's `_common_metadata`: the schema, and the indexes of row groups."""

from __future__ import annotations

import pickle
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np

from headrace._core.errors import ArgumentError, FormatError
from headrace._schema import codecs, spark, unpickling
from headrace._schema.field import CLASSES, UnischemaField, class_name, shape_of
from headrace._schema.unischema import Unischema
from headrace._schema.unpickling import DICT, SET, Global, Instance, Name, expect, type_name

T = TypeVar("T")

COMMON = "_common_metadata"
HIDDEN_KEY = b"headrace.hidden_files.v1"
"""Lists the files that a write has yet to commit or to remove."""
SCHEMA_KEY = b"dataset-toolkit.unischema.v1"
COUNTS_KEY = b"dataset-toolkit.num_row_groups_per_file.v1"
INDEX_KEY = b"dataset-toolkit.rowgroups_index.v1"

MAX_SCHEMA_BYTES = 16 << 20
MAX_INDEX_BYTES = 128 << 20
_MAX_RANK = 64

_SCALAR_TYPES = "_headrace_scalar_types_v1"
"""An attribute of ours, which petastorm ignores. It keeps pyspark's classes out of the pickle."""

_UNISCHEMA, _CODECS = "petastorm.unischema", "petastorm.codecs"
_INDEXERS, _SPARK = "petastorm.etl.rowgroup_indexers", "pyspark.sql.types"
_SCHEMA, _FIELD = (_UNISCHEMA, "Unischema"), (_UNISCHEMA, "UnischemaField")
_BY_VALUE, _NOT_NULL = (_INDEXERS, "SingleFieldIndexer"), (_INDEXERS, "FieldNotNullIndexer")
_ORDERED, _DEFAULT = ("collections", "OrderedDict"), ("collections", "defaultdict")
_RESTORE, _REBUILD = ("pyspark.serializers", "_restore"), ("copyreg", "_reconstructor")
_SCALAR, _DTYPE = ("numpy.core.multiarray", "scalar"), ("numpy", "dtype")
_CODEC_NAMES = [(_CODECS, cls.__name__) for cls in codecs.BUILT_IN.values()]

_ALLOWED = {
    *(_SCHEMA, _FIELD, _BY_VALUE, _NOT_NULL, _ORDERED, _DEFAULT, _RESTORE, _REBUILD),
    *(_SCALAR, _DTYPE, SET, ("builtins", "tuple"), *CLASSES, *_CODEC_NAMES),
    *((_SPARK, name) for name in (*spark.TYPES, *spark.UNTYPED)),
}
_RENAMED = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "numpy._core.multiarray": "numpy.core.multiarray",
    **{
        module.replace("petastorm", f"{old}dataset_toolkit"): module
        for module in (_UNISCHEMA, _CODECS, _INDEXERS)
        for old in ("", "av.ml.", "av.experimental.deepdrive.")
    },
}


def _allowed(module: str, name: str) -> Name:
    found = _RENAMED.get(module, module), name
    if found not in _ALLOWED:
        raise ValueError(
            f"the pickle asks for {f'{module[:100]}.{name[:100]}'!r}, which is not one of the "
            "names that a schema or an index needs. It was not loaded"
        )
    return found


@dataclass(frozen=True, slots=True, eq=False)
class RowGroupIndex:
    """Which row groups hold each value of a column, or else hold any value that is not null.

    Its names are petastorm's, since a user's own selector gets it.
    """

    index_name: str
    column_names: list[str]
    _groups: dict[Any, set[int]] | set[int]

    def get_row_group_indexes(self, value_key: Any = None) -> set[int]:
        if isinstance(self._groups, set):
            return set(self._groups)
        return set(self._groups.get(_key(value_key), ()))


def _key(value: Any) -> Any:
    """Equal for equal values, whether Python 2 wrote text as bytes, and in any unit of time."""
    if isinstance(value, date | np.datetime64):
        time = np.datetime64(value)
        return "time", np.datetime_as_string(time, "auto")
    if isinstance(value, np.timedelta64):
        return "span", float(value / np.timedelta64(1, "ns"))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return value.encode("utf-8", "surrogatepass")
    # Large numbers become text, since a crafted file could give many numbers the same hash.
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**64):
        number = Decimal(value)
        if not number.is_finite() or abs(number.adjusted()) > 100:
            return "number", str(number)
        top, bottom = number.as_integer_ratio()
        if bottom == 1 and abs(top) < 2**64:
            return top
        return float(number) if Decimal(float(number)) == number else ("number", f"{top}/{bottom}")
    return ("complex", repr(value)) if isinstance(value, complex) else value


class _Interpreter:
    """Makes our objects from the description of a pickle."""

    def __init__(self, size: int) -> None:
        # A pickle can refer to one large part many times over.
        self._left = 16 * size + 1000

    def _counted(self, items: Any) -> Any:
        self._left -= len(items)
        if self._left < 0:
            raise ValueError("the pickle repeats its parts more often than real metadata does")
        return items

    def _object(self, value: Any, *names: Name) -> Instance:
        made: Instance = expect(value, Instance)
        if made.name == _REBUILD:
            cls, _, content = made.arguments
            arguments = () if content is None else expect(content, tuple)
            made = Instance(expect(cls, Global).name, arguments, made.state)
        elif made.name == _RESTORE:
            name, _, values = made.arguments
            if expect(name, str) != "UnischemaField":
                raise ValueError(f"the pickle asks pyspark to restore {name[:100]!r}")
            made = Instance(_FIELD, expect(values, tuple))
        if names and made.name not in names:
            raise ValueError(f"the pickle has {type_name(made)} in place of {names[0][1]}")
        return made

    def _pairs(self, value: Any) -> list[Any]:
        made = self._object(value, DICT, _ORDERED, _DEFAULT)
        items = self._counted(made.items)
        pairs = list(zip(items[::2], items[1::2], strict=True))
        if made.name == _ORDERED and made.arguments:
            return [*self._counted(expect(made.arguments[0], list)), *pairs]
        return pairs

    def _named(self, value: Any) -> dict[str, Any]:
        pairs = [] if value is None else self._pairs(value)
        return {self._counted(expect(name, str)): part for name, part in pairs}

    def _sequence(self, value: Any) -> tuple[Any, ...]:
        return tuple(self._counted(value if type(value) is list else expect(value, tuple)))

    def schema(self, root: Any) -> Unischema:
        state = self._named(self._object(root, _SCHEMA).state)
        typed = self._named(state.get(_SCALAR_TYPES))
        fields = [self._field(part, typed) for part in self._named(state["_fields"]).values()]
        return Unischema(expect(state["_name"], str), fields)

    def _field(self, value: Any, typed: dict[str, Any]) -> UnischemaField:
        name, dtype, shape, codec, nullable = self._object(value, _FIELD).arguments
        name = self._counted(expect(name, str))
        if isinstance(dtype, Instance):
            cls: Any = self._dtype(dtype).type
        elif (cls := CLASSES.get(expect(dtype, Global).name)) is None:
            raise ValueError(f"field {name!r} has {type_name(dtype)} as its dtype")
        sizes = () if shape is None else self._sequence(shape)
        if len(sizes) > _MAX_RANK:
            raise ValueError(f"field {name!r} has more than {_MAX_RANK} dimensions")
        sizes = tuple(None if size is None else self._integer(size) for size in sizes)
        if name in typed:
            kind = self._sequence(typed[name])
            plain = (expect(kind[0], str), *map(self._integer, kind[1:])) if kind else ()
            codec = codecs.ScalarCodec(spark.from_plain(plain))
        elif codec is not None:
            codec = self._codec(codec)
        sizes = tuple(None if size == -1 else size for size in sizes)
        return UnischemaField(name, cls, sizes, codec, bool(nullable and self._integer(nullable)))

    def _codec(self, value: Any) -> Any:
        made = self._object(value, *_CODEC_NAMES)
        state = self._named(made.state)
        if made.name[1] == "ScalarCodec":
            return codecs.ScalarCodec(self._spark_type(state.get("_spark_type")))
        if made.name[1] == "CompressedImageCodec":
            name = expect(state.get("_image_codec", state.get("_format")), str)[:40]
            quality = self._value(state.get("_quality", 80))
            return codecs.CompressedImageCodec(name, min(max(int(quality), 0), 100))
        return getattr(codecs, made.name[1])()

    def _spark_type(self, value: Any) -> spark.DataType | None:
        if value is None:
            return None
        # The class in place of an instance is a mistake that petastorm's reader never notices.
        made = Instance(value.name) if isinstance(value, Global) else self._object(value)
        module, name = made.name
        if module != _SPARK:
            raise ValueError(f"the pickle has {type_name(made)} in place of a Spark type")
        if name == "DecimalType":
            state = self._named(made.state)
            sizes = state.get("precision", 10), state.get("scale", 0)
            return spark.DecimalType(*map(self._integer, sizes))
        return spark.TYPES[name]() if name in spark.TYPES else None

    def indexes(self, root: Any) -> dict[str, RowGroupIndex]:
        return {name: self._index(name, part) for name, part in self._named(root).items()}

    def _index(self, name: str, value: Any) -> RowGroupIndex:
        made = self._object(value, _BY_VALUE, _NOT_NULL)
        state = self._named(made.state)
        column, data = expect(state["_column_name"], str), state["_index_data"]
        if made.name == _NOT_NULL:
            return RowGroupIndex(name, [column], set(self._numbers(data)))
        groups: dict[Any, set[int]] = {}
        for key, numbers in self._pairs(data):
            groups.setdefault(_key(self._value(key)), set()).update(self._numbers(numbers))
        return RowGroupIndex(name, [column], groups)

    def _numbers(self, value: Any) -> Iterable[int]:
        made = self._object(value, SET)
        given = self._sequence(made.arguments[0]) if made.arguments else ()
        return map(self._integer, (*given, *self._counted(made.items)))

    def _integer(self, value: Any) -> int:
        value = self._value(value)
        if not isinstance(value, int | np.integer | np.bool_) or abs(int(value)) >= 2**63:
            raise ValueError(f"the pickle has {type_name(value)} in place of a 64-bit integer")
        return int(value)

    def _value(self, value: Any) -> Any:
        if isinstance(value, str | bytes):
            return self._counted(value)
        if isinstance(value, int) and value.bit_length() > 128:
            raise ValueError("the pickle has an integer of more than 128 bits")
        if value is None or isinstance(value, int | float):
            return value
        made = self._object(value, _SCALAR, ("decimal", "Decimal"))
        if made.name != _SCALAR:
            (digits,) = made.arguments
            if len(expect(digits, str)) > 100:
                raise ValueError("the pickle has a Decimal of more than 100 digits")
            return Decimal(digits)
        dtype, raw = self._dtype(made.arguments[0]), self._counted(made.arguments[1])
        raw = raw.encode("latin1") if isinstance(raw, str) else expect(raw, bytes)
        if dtype.kind == "U":
            return raw.decode("utf-32-be" if dtype.byteorder == ">" else "utf-32-le").rstrip("\0")
        if dtype.kind == "S":
            return raw.rstrip(b"\0")
        (scalar,) = np.frombuffer(raw[: dtype.itemsize + 1], dtype)
        return scalar

    def _dtype(self, value: Any) -> np.dtype[Any]:
        made = self._object(value, _DTYPE)
        code, state = expect(made.arguments[0], str), expect(made.state, tuple)
        unit = ""
        if code in ("M8", "m8"):
            name, step = self._sequence(state[8][1])[:2]
            name = name[:9].decode() if isinstance(name, bytes) else expect(name, str)[:9]
            unit = "" if name == "generic" else f"[{self._integer(step)}{name}]"
        code = f"{expect(state[1], str)[:2]}{code[:12]}{unit}"
        if not re.fullmatch(r"[<>|=][biufcSUMm]\d{1,8}(\[\d+[a-zA-Z]+\])?", code, re.ASCII):
            raise ValueError(f"the pickle has the dtype {code!r}, which is not a plain one")
        return np.dtype(code)


def _load(what: str, pickled: bytes, limit: int, read: Callable[[_Interpreter, Any], T]) -> T:
    try:
        if len(pickled) > limit:
            raise ValueError(f"the pickle has {len(pickled):,} bytes, and the limit is {limit:,}")
        return read(_Interpreter(len(pickled)), unpickling.describe(pickled, _allowed))
    except KeyError as error:
        raise FormatError(f"{what} cannot be read: it lacks {str(error)[:100]}") from None
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise FormatError(f"{what} cannot be read: {str(error)[:400]}") from None


def load_schema(pickled: bytes, where: str = COMMON) -> Unischema:
    return _load(f"{where}: the stored Unischema", pickled, MAX_SCHEMA_BYTES, _Interpreter.schema)


def load_indexes(pickled: bytes, where: str = COMMON) -> dict[str, RowGroupIndex]:
    return _load(f"{where}: the stored indexes", pickled, MAX_INDEX_BYTES, _Interpreter.indexes)


def dump_schema(schema: Unischema) -> bytes:
    """A protocol 2 pickle, with the names that petastorm and NumPy 1 know, and none of pyspark."""
    fields = OrderedDict((name, _described(field)) for name, field in schema.fields.items())
    typed = {
        name: spark.plain(field.codec.spark_type)
        for name, field in schema.fields.items()
        if type(field.codec) is codecs.ScalarCodec
    }
    # Fields are attributes too, but must not hide a method of petastorm's class.
    attributes = {name: form for name, form in fields.items() if not hasattr(Unischema, name)}
    state = attributes | {"_name": schema._name, "_fields": fields, _SCALAR_TYPES: typed}
    return pickle.PROTO + b"\x02" + _dump(Instance(_SCHEMA, state=state)) + pickle.STOP


def _described(field: UnischemaField) -> Instance:
    codec, kind = field.codec, type(field.codec)
    if codec is None or kind is codecs.ScalarCodec:
        form = None
    elif kind is codecs.CompressedImageCodec:
        state = {"_image_codec": f".{codec.image_codec}", "_quality": codec.quality}
        form = Instance((_CODECS, kind.__name__), state=state)
    elif kind in codecs.BUILT_IN.values():
        form = Instance((_CODECS, kind.__name__))
    else:
        raise ArgumentError(
            f"field {field.name!r}: a stored schema can name only the four built-in codecs, "
            f"not {kind.__name__}"
        )
    dtype = Global(class_name(field))
    return Instance(_FIELD, (field.name, dtype, shape_of(field), form, bool(field.nullable)))


def _dump(value: Any) -> bytes:
    """`pickle` itself would import each class that it names."""
    if isinstance(value, Global):
        return pickle.GLOBAL + "{}\n{}\n".format(*value.name).encode()
    if isinstance(value, Instance):
        made = _dump(Global(value.name)) + _dump(value.arguments) + pickle.NEWOBJ
        return made + _dump(value.state) + pickle.BUILD if value.state else made
    if isinstance(value, dict):
        empty = pickle.EMPTY_DICT
        if isinstance(value, OrderedDict):
            empty = _dump(Global(_ORDERED)) + pickle.EMPTY_TUPLE + pickle.REDUCE
        pairs = b"".join(_dump(name) + _dump(part) for name, part in value.items())
        return empty + pickle.MARK + pairs + pickle.SETITEMS
    if isinstance(value, tuple):
        return pickle.MARK + b"".join(map(_dump, value)) + pickle.TUPLE
    if isinstance(value, str):
        text = value.encode()
        return pickle.BINUNICODE + len(text).to_bytes(4, "little") + text
    return pickle.dumps(value, 2)[2:-1]
