import io
import struct

import numpy as np
import pytest
from images.pictures import distance, png_of, saved, scene, shown
from PIL import Image, ImageFile

import headrace as hr
from headrace._kernel import image as kernel

JPEGS = [
    {"subsampling": 0, "quality": 100},
    {"subsampling": 1, "optimize": True},
    {"subsampling": 2, "quality": 10},
    {"progressive": True, "quality": 90},
    {"restart_marker_blocks": 3},
    {"restart_marker_rows": 1, "progressive": True},
    {"keep_rgb": True, "subsampling": 0},
]


@pytest.mark.parametrize("options", JPEGS, ids=str)
def test_a_jpeg_has_pillows_very_pixels(decoder, options):
    for seed, (height, width, channels) in enumerate([(1, 1, 3), (37, 51, 3), (50, 17, 1)]):
        data = saved(scene(height, width, seed, channels), **options)
        for count, mode in (1, "L"), (3, "RGB"), (4, "RGBA"):
            assert distance(hr.decode_image(data, count), shown(data, mode)) == 0


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF"])
def test_other_formats(format):
    if f".{format.lower()}" not in Image.registered_extensions():
        pytest.skip("this Pillow lacks it")
    data = saved(scene(), format)
    assert distance(hr.decode_image(data), shown(data)) == 0
    assert distance(hr.decode_image(bytearray(data), 1), shown(data, "L")) == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_it_is_upright(decoder, format):
    for orientation in range(1, 9):
        data = saved(scene(), format, orientation)
        image = hr.decode_image(data)
        assert image.shape == ((48, 64, 3) if orientation < 5 else (64, 48, 3))
        assert distance(image, shown(data)) == 0
        if format != "TIFF":
            stored = Image.open(io.BytesIO(data))
            assert distance(hr.decode_image(data, exif=False), stored) == 0


def test_damaged_exif_is_passed_over():
    for format in "JPEG", "PNG", "WEBP":
        for exif in b"Exif\0\0MM\0*\xff\xff\xff\xf0", b"Exif\0\0II*\0\x08\0\0\0\xff\xffabc":
            assert hr.decode_image(saved(scene(), format, exif=exif)).shape == (48, 64, 3)


def test_cmyk_is_converted(decoder):
    data = saved(Image.new("RGB", (16, 16), (200, 30, 90)).convert("CMYK"), quality=100)
    assert np.abs(hr.decode_image(data)[8, 8].astype(int) - (200, 30, 90)).max() <= 1
    assert hr.decode_image(data, 0).shape == (16, 16, 4)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "RGB", "L"])
def test_alpha_is_laid_on_white(mode):
    pixels = scene(channels=4)
    image = Image.fromarray(pixels).convert(mode)
    clear = {"transparency": image.getpixel((0, 0))} if mode in ("RGB", "L") else {}
    data = saved(image, "PNG", **clear)
    rgba = shown(data, "RGBA")
    assert np.asarray(rgba)[..., 3].min() == 0 or mode == "P"
    expected = Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB")
    assert np.abs(hr.decode_image(data).astype(int) - expected).max() <= 1
    assert distance(hr.decode_image(data, 4), rgba) == 0


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_sixteen_bits_are_kept_or_scaled(channels):
    pixels = np.random.default_rng(0).integers(0, 1 << 16, (5, 7, channels), np.uint16)
    data, own = png_of(pixels), 4 if channels == 2 else channels
    np.testing.assert_array_equal(hr.decode_image(data, 0), pixels, strict=True)
    wide = hr.decode_image(data, own)
    np.testing.assert_array_equal(wide[..., [0, -1]], pixels[..., [0, -1]], strict=True)
    np.testing.assert_array_equal(hr.decode_image(data, own, dtype=np.uint8), np.rint(wide / 257))
    np.testing.assert_array_equal(hr.decode_image(data, own, dtype="float64"), wide / 65535)


@pytest.mark.parametrize("order", "<>")
def test_a_tiff_of_sixteen_bit_colours(order):
    pixels = np.random.default_rng(0).integers(0, 1 << 16, (5, 7, 3), np.uint16)
    tags = {256: 7, 257: 5, 258: 16, 262: 2, 273: 98, 277: 3, 279: pixels.nbytes}
    data = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    data += b"".join(
        struct.pack(f"{order}HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items()
    )
    data += bytes(4) + pixels.astype(f"{order}u2").tobytes()
    np.testing.assert_array_equal(hr.decode_image(data), pixels, strict=True)


def test_stored_samples_are_never_scaled():
    classes = np.arange(12, dtype=np.uint8).reshape(3, 4)
    (mask := Image.fromarray(classes)).putpalette(scene(1, 12).tobytes())
    for format in "PNG", "BMP", "TIFF":
        for dtype in np.uint8, np.uint16, np.int64, np.float32:
            found = hr.decode_image(saved(mask, format), 0, dtype=dtype)
            np.testing.assert_array_equal(found, classes[..., None].astype(dtype), strict=True)
    assert hr.decode_image(saved(Image.fromarray(classes > 5), "PNG"), 0).sum() == 6
    with pytest.raises(hr.FormatError, match=r"Pass dtype=np\.uint16"):
        hr.decode_image(png_of(np.full((1, 1, 1), 300, np.uint16)), 0, dtype=np.uint8)


def test_samples_of_no_known_range_are_not_clipped():
    depths = np.array([[0.5, 40]], np.float32)
    data = saved(Image.fromarray(depths), "TIFF")
    np.testing.assert_array_equal(hr.decode_image(data, 1)[..., 0], depths, strict=True)
    with pytest.raises(hr.FormatError, match=r"go from 0\.5 to 40"):
        hr.decode_image(data, dtype=np.uint8)


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM"])
def test_a_cut_file_is_an_error_whatever_pillow_was_told(decoder, monkeypatch, format, lenient):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    data = saved(scene(), format)
    assert hr.decode_image(data).shape == (48, 64, 3)
    for size in 0, 5, 30, len(data) // 2, len(data) - 20:
        with pytest.raises(hr.FormatError):
            hr.decode_image(data[:size])


@pytest.mark.parametrize("options", JPEGS, ids=str)
def test_damage_within_a_jpeg_is_an_error(decoder, options):
    data = saved(scene(96, 128), **options)
    at = len(data) * 3 // 4
    for bad in data[:at] + data[-2:], data[:at] + data[at + 150 :], data[:at] + data[at - 150 :]:
        with pytest.raises(hr.FormatError, match="JPEG"):
            hr.decode_image(bad)


def test_a_jpeg_whose_end_became_zeros(decoder):
    data = saved(scene())
    for end in b"", data[-2:]:
        with pytest.raises(hr.FormatError, match="JPEG"):
            hr.decode_image(data[:-200] + bytes(5000) + end)


def test_what_cameras_add_is_no_damage(decoder):
    data = saved(scene())
    scan = data.index(b"\xff\xda")
    thumbnail = saved(scene(8, 8))
    for odd in (
        data + b"trailer\xff\xd8",
        data[:-2] + bytes(40) + data[-2:],
        data[:-2] + b"\xff\xff\xff" + data[-2:],
        data[:scan] + b"\0\0\0" + data[scan:],
        data[: scan + 11] + b"\0\0\0" + data[scan + 14 :],
        data[:2] + b"\xff\xe5" + (len(thumbnail) + 2).to_bytes(2) + thumbnail + data[2:],
        # Motion JPEG leaves out the usual Huffman tables.
        data[: data.index(b"\xff\xc4")] + data[scan:],
    ):
        assert distance(hr.decode_image(odd), shown(data)) == 0


def test_a_huge_header_is_refused(decoder):
    jpeg = saved(scene())
    at = jpeg.index(b"\xff\xc0") + 5
    gif, bmp = saved(scene(), "GIF"), saved(scene(), "BMP")
    for data in (
        jpeg[:at] + b"\xf0\0\xf0\0" + jpeg[at + 4 :],
        png_of(scene(), (60_000, 60_000)),
        gif[:6] + b"\0\xf0\0\xf0" + gif[10:],
        bmp[:18] + struct.pack("<II", 60_000, 60_000) + bmp[26:],
    ):
        with pytest.raises(hr.FormatError, match=f"the limit is {kernel.MOST_PIXELS:,}"):
            hr.decode_image(data)


def test_what_is_no_image():
    with pytest.raises(hr.FormatError, match="starts with b'<html>"):
        hr.decode_image(b"<html>Not found</html>")
    with pytest.raises(hr.FormatError, match=r"^a\.heic: this is HEIC"):
        hr.decode_image({"bytes": b"\0\0\0\x18ftypheic", "path": "a.heic"})
    with pytest.raises(hr.ArgumentTypeError, match="read_bytes"):
        hr.decode_image("a.jpg")
    for options in {"channels": 2}, {"dtype": np.int32}:
        with pytest.raises(hr.ArgumentError):
            hr.decode_image(saved(scene()), **options)
