import io
import struct
import zlib

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import headrace as hr
from headrace._schema.columns import decode_column

RANDOM = np.random.default_rng(0)
PASSES = ["0088", "0488", "4084", "0244", "2042", "0122", "1021"]


def field_for(image, name="png"):
    return hr.UnischemaField("x", image.dtype.type, image.shape, hr.CompressedImageCodec(name))


def decode(cell):
    return hr.CompressedImageCodec().decode(hr.UnischemaField("x", np.uint8, ()), cell)


def noise(shape, dtype=np.uint8):
    return RANDOM.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def filtered(image, first):
    """By the PNG specification, with each filter in turn."""
    rows = image.astype(f">u{image.itemsize}", "C").reshape(len(image), -1).view("u1").astype(int)
    step = rows.shape[1] // image.shape[1]
    padded = np.pad(rows, ((1, 0), (step, 0)))
    near = left, up, corner = np.stack(
        [padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]]
    )
    paeth = np.choose(abs(left + up - corner - near).argmin(0), near)
    guesses = [0 * up, left, up, (left + up) // 2, paeth]
    kinds = [(first + y) % 5 for y in range(len(rows))]
    return b"".join(bytes([k, *(rows[y] - guesses[k][y]) % 256]) for y, k in enumerate(kinds))


def png_of(data, width, height, depth=8, colour=0, interlaced=False):
    top = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(data)
    chunks = [b"IHDR" + top, b"tEXta\0b", b"IDAT" + data[:5], b"IDAT" + data[5:], b"IEND"]
    framed = ((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def written(image, first=0, interlaced=False):
    steps = [map(int, digits) for digits in (PASSES if interlaced else ["0011"])]
    parts = [image[y::down, x::across] for y, x, down, across in steps]
    data = b"".join(filtered(part, first) for part in parts if part.size)
    return png_of(data, *image.shape[1::-1], 8 * image.itemsize, 2 * (image.ndim - 2), interlaced)


def by_pillow(image, name):
    file = io.BytesIO()
    image.save(file, name)
    return file.getvalue()


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (33, 47), (2, 1, 3), (31, 19, 3)])
def test_every_filter_is_exact(shape, dtype, interlaced):
    # Few values make ties, on which Paeth's order matters.
    images = np.stack([noise(shape, dtype) >> (6 * (n % 2)) for n in range(10)])
    cells = [written(image, n, interlaced) for n, image in enumerate(images)]
    values, failed = decode_column(field_for(images[0]), pa.array(cells))
    np.testing.assert_array_equal(values, images, strict=True)
    assert not failed
    if dtype is np.uint8:
        assert np.array_equal(Image.open(io.BytesIO(cells[0])), images[0])


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        *(("png", s, d) for s in [(5, 7), (5, 7, 3)] for d in (np.uint8, np.uint16)),
        *((name, (5, 7, 3), np.uint8) for name in ("tiff", "bmp", "webp")),
        ("bmp", (5, 7), np.uint8),
        ("tiff", (5, 7), np.uint16),
    ],
)
def test_lossless_formats(name, shape, dtype):
    image = noise(shape, dtype)[::-1]
    field = field_for(image, name)
    cell = field.codec.encode(field, image)
    np.testing.assert_array_equal(decode(cell), image, strict=True)
    cut = image >> 8 if (dtype, len(shape)) == (np.uint16, 3) else image
    assert np.array_equal(Image.open(io.BytesIO(cell)), cut)


def test_a_grey_webp_is_grey():
    image, file = noise((4, 5)), io.BytesIO()
    Image.fromarray(image).save(file, "webp", lossless=True)
    values, _ = decode_column(field_for(image), pa.array([file.getvalue()]))
    assert np.array_equal(values, [image])


def test_the_shape_is_checked_before_the_pixels():
    _, failed = decode_column(field_for(noise((2, 2))), pa.array([png_of(b"", 9, 9)] * 2))
    assert failed == dict.fromkeys([0, 1], "expected the shape (2, 2), got (9, 9)")


def test_a_palette_gives_its_colours():
    image = Image.fromarray(noise((6, 6, 3))).quantize(16)
    assert np.array_equal(decode(by_pillow(image, "png")), image.convert("RGB"))


def test_any_damage_to_a_png_is_found():
    image = noise((3, 3))
    sound = written(image)
    cells = [sound[:n] for n in range(len(sound))]
    cells += [sound[:n] + bytes([sound[n] ^ 1]) + sound[n + 1 :] for n in range(len(sound))]
    values, failed = decode_column(field_for(image), pa.array([*cells, sound]))
    assert list(failed) == list(range(len(cells)))
    assert np.array_equal(values[-1], image)


@pytest.mark.parametrize(("name", "dtype"), [("png", "u1"), ("png", "u2"), ("tiff", "u1")])
def test_alpha_is_kept(name, dtype):
    field = field_for(image := noise((5, 7, 4), dtype), name)
    cells = pa.array([field.codec.encode(field, image)] * 2)
    values, failed = decode_column(field, cells)
    assert not failed
    np.testing.assert_array_equal(values[1], image, strict=True)


JPEG = by_pillow(Image.fromarray(noise((17, 19, 3))), "jpeg")


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        (png_of(b"", 50_000, 50_000), "limit is 256 MiB"),
        (png_of(b"", 50_000, 50_000, depth=1), "limit is 256 MiB"),
        (png_of(b"", 5000, 5000), "too short"),
        (png_of(bytes(10**6), 1, 1), "not of the size"),
        (png_of(b"\x05\0", 1, 1), "unknown filter"),
        (JPEG.replace(b"\x08\0\x11\0\x13", b"\x08\xf0\0\xf0\0"), "limit is 256 MiB"),
        (b"RIFF\0\0\0\0WEBPVP8X" + bytes(8) + b"\0\xf0\0" * 2, "limit is 256 MiB"),
        (b"RIFF\0\0\0\0WEBPVP8L" + bytes(5) + b"\xff" * 4, "limit is 256 MiB"),
        (JPEG[:-100], "damaged"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not a PNG, JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(cell, why):
    with pytest.raises(hr.FormatError, match=why):
        decode(cell)
