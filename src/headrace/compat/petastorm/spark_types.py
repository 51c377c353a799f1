"""In the place of `pyspark.sql.types`, for `ScalarCodec`."""

from headrace._schema.spark import BinaryType as BinaryType
from headrace._schema.spark import BooleanType as BooleanType
from headrace._schema.spark import ByteType as ByteType
from headrace._schema.spark import DateType as DateType
from headrace._schema.spark import DecimalType as DecimalType
from headrace._schema.spark import DoubleType as DoubleType
from headrace._schema.spark import FloatType as FloatType
from headrace._schema.spark import IntegerType as IntegerType
from headrace._schema.spark import LongType as LongType
from headrace._schema.spark import ShortType as ShortType
from headrace._schema.spark import StringType as StringType
from headrace._schema.spark import TimestampNTZType as TimestampNTZType
from headrace._schema.spark import TimestampType as TimestampType
