"""How the values of a field are kept in the cells of a column."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError, ArgumentTypeError, FormatError, SpecError
from headrace._core.spans import Spans
from headrace._schema import casting, spark
from headrace._schema.field import UnischemaField

IMAGE_FORMATS = ("png", "jpeg", "jpg", "tiff", "tif", "bmp", "webp")


class DataframeColumnCodec(ABC):
    """The base of the codecs."""

    @abstractmethod
    def encode(self, unischema_field: UnischemaField, value: Any) -> Any:
        """The cell for one value."""

    @abstractmethod
    def decode(self, unischema_field: UnischemaField, value: Any) -> Any:
        """The value of one cell."""

    def spark_dtype(self) -> Any:
        return spark.BinaryType()


@dataclass(frozen=True, repr=False)
class ScalarCodec(DataframeColumnCodec):
    """Stores a number, string, `Decimal` or time as a plain Parquet value.

    `spark_type`, from pyspark or `headrace.compat.petastorm`, sets the type of the column. Without
    it, a `Decimal` has 20 digits before the point and 18 after, and a time is in microseconds.
    """

    spark_type: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "spark_type", spark.stand_in(self.spark_type))

    def __repr__(self) -> str:
        return f"ScalarCodec({self.spark_type or ''})"

    @property
    def _is_plain(self) -> bool:
        """A subclass may have its own `encode` and `decode`, which must then be called."""
        return type(self) is ScalarCodec

    def spark_dtype(self) -> Any:
        return self.spark_type

    def encode(self, unischema_field: UnischemaField, value: Any) -> Any:
        from headrace._schema.columns import UnfitValue, encode_column

        try:
            return encode_column(unischema_field._replace(codec=self), [value])[0].as_py()
        except UnfitValue as error:
            raise SpecError(str(error)) from None

    def decode(self, unischema_field: UnischemaField, value: Any) -> Any:
        import pyarrow as pa

        from headrace._schema.columns import decode_column

        cells = pa.array(np.array([value]) if isinstance(value, np.generic) else [value])
        values, failed = decode_column(unischema_field._replace(codec=self), cells)
        if failed:
            raise FormatError(f"field {unischema_field.name!r}: {failed[0]}")
        cls = unischema_field.numpy_dtype
        is_string = isinstance(values[0], str | bytes) and cls in (np.str_, np.bytes_)
        return cls(values[0]) if is_string else values[0]


class CellFormat(NamedTuple):
    pack: Callable[[Array], bytes]
    unpack: Callable[[bytes | memoryview], Array]
    unpack_alike: Callable[[Spans], Array | None] = lambda cells: None
    """All cells as one array, or None if they must be unpacked one by one."""


class ArrayCodec(DataframeColumnCodec):
    """A codec whose cells are whole files."""

    @abstractmethod
    def _file_format(self) -> CellFormat: ...

    def _inherits(self, method: str) -> bool:
        return getattr(type(self), method) is getattr(ArrayCodec, method)

    def encode(self, unischema_field: UnischemaField, value: Any) -> bytes:
        try:
            return self._file_format().pack(casting.as_array(unischema_field, value))
        except ValueError as error:
            raise SpecError(f"field {unischema_field.name!r}: {error}") from None

    def decode(self, unischema_field: UnischemaField, value: Any) -> Array:
        try:
            return self._file_format().unpack(memoryview(value).cast("B"))
        except ValueError as error:
            raise FormatError(f"field {unischema_field.name!r}: {error}") from None


@dataclass(frozen=True)
class NdarrayCodec(ArrayCodec):
    """An array, as a `.npy` file."""

    def _file_format(self) -> CellFormat:
        from headrace._schema import npy

        return CellFormat(npy.pack, npy.unpack, npy.unpack_alike)


@dataclass(frozen=True)
class CompressedNdarrayCodec(ArrayCodec):
    """An array, as a deflated `.npz` file."""

    def _file_format(self) -> CellFormat:
        from headrace._schema import npy

        return CellFormat(npy.pack_zipped, npy.unpack_zipped)


@dataclass(frozen=True)
class CompressedImageCodec(ArrayCodec):
    """Stores a grey `(H, W)`, RGB `(H, W, 3)` or RGBA `(H, W, 4)` image as a file.

    `image_codec` is `"png"` (uint8 or uint16), `"jpeg"` or `"bmp"` (uint8), `"tiff"` (uint8, or
    grey uint16 or float32), or `"webp"` (RGB uint8). RGBA needs PNG or TIFF. Only JPEG is lossy, by
    `quality`.

    Reading goes by the bytes, as in `decode_image`, but the image keeps its own channels and is not
    turned upright. A palette becomes RGB, or RGBA if it has transparency.
    """

    image_codec: str = "png"
    quality: int = 80

    def __post_init__(self) -> None:
        if not isinstance(self.image_codec, str) or not isinstance(self.quality, int | np.integer):
            raise ArgumentTypeError("CompressedImageCodec takes a format's name and an integer")
        if not 0 <= self.quality <= 100:
            raise ArgumentError(f"quality must be from 0 to 100, not {self.quality}")
        object.__setattr__(self, "image_codec", self.image_codec.removeprefix(".").lower())
        object.__setattr__(self, "quality", int(self.quality))
        if self.image_codec not in IMAGE_FORMATS:
            raise ArgumentError(
                f"image_codec must be one of {', '.join(IMAGE_FORMATS)}, "
                f"not {self.image_codec[:40]!r}"
            )

    def _file_format(self) -> CellFormat:
        from headrace._images import png
        from headrace._schema import images

        pack = partial(images.pack, name=self.image_codec, quality=self.quality)
        return CellFormat(pack, images.unpack, png.unpack_alike)


BUILT_IN: dict[str, Any] = {
    "scalar": ScalarCodec,
    "npy": NdarrayCodec,
    "npz": CompressedNdarrayCodec,
    "image": CompressedImageCodec,
}
"""By the names that stored plans have for them."""
