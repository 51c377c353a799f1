"""The formats that Pillow reads for us, without its silent conversions."""

from __future__ import annotations

import io
import re
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from headrace._core.arrays import Array
from headrace._core.limits import SizeCheck
from headrace._images import png

_SIGNATURES = re.compile(
    rb"(?P<Jpeg>\xff\xd8\xff)|(?P<Png>\x89PNG\r\n\x1a\n)|(?P<Tiff>II[*+]\0|MM\0[*+])|(?P<Bmp>BM)"
    rb"|(?P<WebP>RIFF....WEBP)|(?P<Gif>GIF8[79]a)|(?P<Ppm>P[1-6]\s)|(?P<Avif>....ftypavi[fs])",
    re.DOTALL,
)
"""Only these are tried: Pillow hands some other formats to outside programs."""

_NAMES = re.compile(
    r"[^.]*|.*\.(jpe?g|jpe|jfif|mpo|a?png|webp|tiff?|bmp|gif|p[bgnp]m|avif|hei[cf]|jp2|jxl)",
    re.DOTALL | re.IGNORECASE,
)
_CONVERTED = {"1": "L", "P": "RGB", "PA": "RGBA", "CMYK": "RGB", "YCbCr": "RGB", "RGBX": "RGB"}
_PIXEL_BYTES = {"L": 1, "LA": 2, "RGB": 3, "RGBA": 4, "I;16": 2, "I;16B": 2, "I": 4, "F": 4}
_BITS_PER_SAMPLE, _ORIENTATION, _SAMPLE_FORMAT = 258, 274, 339


def is_image_name(path: str) -> bool:
    """Also where the format is not read, so that such an image is an error and not a silent gap."""
    return bool(_NAMES.fullmatch(path, path.rfind("/") + 1))


def is_image(data: bytes | memoryview) -> bool:
    found = _SIGNATURES.match(top := bytes(data[:16]))
    # The signatures of BMP and PPM can be the start of a text.
    return bool(found) and not (top[:1] in b"BP" and bytes(data[:1024]).isascii() and 0 not in top)


def kind_of(data: bytes | memoryview) -> tuple[str, str]:
    """The format and Pillow's mode, of a file that has been read."""
    with _opener(format_of(data))(io.BytesIO(data)) as file:
        return file.format, file.mode


def _opener(name: str) -> Any:
    try:
        return getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    except ImportError:
        raise ValueError(f"{name.upper()} needs a later Pillow: pip install -U pillow") from None


def format_of(data: bytes | memoryview) -> str:
    """The name of its plugin."""
    if found := _SIGNATURES.match(top := bytes(data[:16])):
        return str(found.lastgroup)
    if top[4:8] == b"ftyp":
        raise ValueError("this is HEIC or a video, which is not read. Convert it to JPEG")
    raise ValueError(
        "this is not a PNG, JPEG, WebP, TIFF, BMP, GIF, PPM or AVIF file: it "
        + (f"starts with {top!r}" if top else "is empty")
    )


def read(name: str, data: bytes | memoryview, check: SizeCheck, raw: bool) -> tuple[Array, int]:
    """The first frame, and its orientation. Pillow itself turns a TIFF upright, and the kernel
    finds that of a JPEG."""
    if name == "WebP":  # Pillow allocates a WebP image as soon as it opens the file.
        check(*_webp_size(bytes(data[:30])), 3, len(data))
    try:
        if name == "Png":
            png.verify(data)
        with _opener(name)(stream := _Strict(data)) as file:
            if (mode := _CONVERTED.get(file.mode, file.mode)) not in _PIXEL_BYTES:
                raise ValueError(f"its colours are {file.mode}, which is not read. Save it as RGB")
            check(file.height, file.width, _PIXEL_BYTES[mode], len(data))
            samples = _wide_tiff(file, data) if name == "Tiff" else None
            if samples is None:
                stream.load(file)
                samples = _samples(file, data, mode, raw)
            orientation = 1 if name == "Jpeg" else orientation_in(file.info.get("exif"))
            return samples.reshape(*samples.shape[:2], -1), orientation
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # Pillow raises many kinds.
        raise ValueError(
            f"the {name.upper()} file is damaged, or of a rare kind: {error}"
        ) from None


class _Strict(io.BytesIO):
    """Many programs tell Pillow to fill up a cut file, which is one switch for the process."""

    _loading = False

    def load(self, file: Any) -> None:
        from PIL import ImageFile

        self._loading = ImageFile.LOAD_TRUNCATED_IMAGES
        file.load()
        self._loading = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not (piece := super().read(size)) and size and self._loading:
            raise ValueError("the image is cut short")
        return piece


def _webp_size(top: bytes) -> tuple[int, int]:
    layouts = {b"VP8X": (24, 24, 24, 1), b"VP8L": (21, 14, 14, 1)}
    start, bits, gap, least = layouts.get(top[12:16], (26, 14, 16, 0))
    sizes, mask = int.from_bytes(top[start:], "little"), (1 << bits) - 1
    return (sizes >> gap & mask) + least, (sizes & mask) + least


def _samples(file: Any, data: bytes | memoryview, mode: str, raw: bool) -> Array:
    if file.mode == "P" and file.has_transparency_data:
        mode = "RGBA"
    samples = np.array(file if raw or mode == file.mode else file.convert(mode))
    if file.format == "PPM" and mode == "I":
        return samples.astype(np.uint16)
    if samples.dtype == bool:
        return (samples.view(np.uint8) > 0).view(np.uint8)
    if raw and file.format == "PNG" and mode == "L":  # Pillow stretches 2 and 4 bits to 8.
        samples //= 255 // ((1 << data[24]) - 1)
    return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def _wide_tiff(file: Any, data: bytes | memoryview) -> Array | None:
    """Pillow keeps only the high byte of 16-bit colours. Told the other byte order, it gives the
    low one. None for a file that it reads exactly."""
    bits = max(file.tag_v2.get(_BITS_PER_SAMPLE, (8,)))
    kind = file.tag_v2.get(_SAMPLE_FORMAT, (1,))[0]
    exact = bits <= 8 or len(file.getbands()) == 1
    if exact and (file.mode, kind) not in (("L", 2), ("I", 1)):
        return None
    layout = file.tile[0][3][0]
    if not re.fullmatch("RGBA?;16[LBN]", layout) or file.tag_v2.get(284, 1) != 1:
        raise ValueError(f"a TIFF with such {bits}-bit samples cannot be read exactly. Use PNG")
    other = layout[:-1] + ("L" if layout[-1] == "B" else "B")
    with type(file)(stream := _Strict(data)) as low:
        low.tile = [tile._replace(args=(other, *tile[3][1:])) for tile in low.tile]
        stream.load(low)
        samples: Array = np.array(file, np.uint16) << 8 | np.asarray(low)
        return samples


def orientation_in(exif: bytes | None) -> int:
    if not exif:
        return 1
    from PIL import Image

    with suppress(Exception):  # A viewer passes over damaged metadata too.
        (tags := Image.Exif()).load(exif)
        if (orientation := tags.get(_ORIENTATION, 1)) in range(1, 9):
            return int(orientation)
    return 1
