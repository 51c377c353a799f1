"""Stand-ins for the Spark types that a `ScalarCodec` names, so that Spark is not needed."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import Any, ClassVar

from headrace._core.errors import ArgumentError, ArgumentTypeError


@dataclass(frozen=True)
class DataType:
    _sql: ClassVar[str]
    _arrow: ClassVar[str]

    def __init_subclass__(cls, sql: str, arrow: str) -> None:
        """Takes the type's name in Spark SQL, and in pyarrow."""
        cls._sql, cls._arrow = sql, arrow

    def simpleString(self) -> str:
        sizes = ",".join(map(str, astuple(self)))
        return f"{self._sql}({sizes})" if sizes else self._sql


class BooleanType(DataType, sql="boolean", arrow="bool"): ...


class ByteType(DataType, sql="tinyint", arrow="int8"): ...


class ShortType(DataType, sql="smallint", arrow="int16"): ...


class IntegerType(DataType, sql="int", arrow="int32"): ...


class LongType(DataType, sql="bigint", arrow="int64"): ...


class FloatType(DataType, sql="float", arrow="float32"): ...


class DoubleType(DataType, sql="double", arrow="float64"): ...


class StringType(DataType, sql="string", arrow="string"): ...


class BinaryType(DataType, sql="binary", arrow="binary"): ...


class DateType(DataType, sql="date", arrow="date32"): ...


class TimestampType(DataType, sql="timestamp", arrow="timestamp[us]"): ...


class TimestampNTZType(DataType, sql="timestamp_ntz", arrow="timestamp[us]"): ...


@dataclass(frozen=True)
class DecimalType(DataType, sql="decimal", arrow="decimal128"):
    precision: int = 10
    scale: int = 0

    def __post_init__(self) -> None:
        whole = type(self.precision) is int and type(self.scale) is int
        if not (whole and 1 <= self.precision <= 38 and 0 <= self.scale <= self.precision):
            raise ArgumentError(
                "a DecimalType has a precision from 1 to 38, and a scale from 0 to the precision"
            )


TYPES: dict[str, type[DataType]] = {cls.__name__: cls for cls in DataType.__subclasses__()}
TYPES |= {"CharType": StringType, "VarcharType": StringType}

UNTYPED = frozenset(
    {"NullType", "ArrayType", "MapType", "StructType", "StructField"}
    | {"DayTimeIntervalType", "YearMonthIntervalType", "CalendarIntervalType"}
)
"""With one of these, the field's dtype alone decides."""


def stand_in(spark_type: Any) -> DataType | None:
    """Our class for a pyspark type. It is recognised by name, so that pyspark is not imported."""
    if spark_type is None or isinstance(spark_type, DataType):
        return spark_type
    name = type(spark_type).__name__
    if name == "DecimalType":
        return DecimalType(spark_type.precision, spark_type.scale)
    if name in TYPES:
        return TYPES[name]()
    if name in UNTYPED:
        return None
    raise ArgumentTypeError(
        f"ScalarCodec takes nothing, or a Spark type such as IntegerType(), not {spark_type!r}"
    )


def plain(spark_type: DataType | None) -> tuple[Any, ...]:
    return () if spark_type is None else (type(spark_type).__name__, *astuple(spark_type))


def from_plain(form: tuple[Any, ...]) -> DataType | None:
    return TYPES[form[0]](*form[1:]) if form else None
