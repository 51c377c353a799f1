"""Small image files of many kinds, and Pillow's view of them."""

import io
import struct
import tarfile
import zlib

import numpy as np
from PIL import Image, ImageOps


def scene(height=48, width=64, seed=0, channels=3):
    """Slopes, edges and noise, in which a shift of one pixel shows."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (height // 6 + 1, width // 6 + 1, channels))
    blocks = coarse.repeat(6, 0).repeat(6, 1)[:height, :width]
    return (blocks + rng.normal(0, 12, blocks.shape)).clip(0, 255).astype(np.uint8)


def saved(image, format="JPEG", orientation=None, **options):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    if orientation:
        (exif := Image.Exif())[274] = orientation
        options["exif"] = exif
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def shown(data, mode="RGB"):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert(mode)


def resized(image, size):
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))


def distance(ours, theirs):
    theirs = np.asarray(theirs, float)
    assert ours.shape == theirs.shape or ours.shape == (*theirs.shape, 1)
    return np.abs(ours.reshape(theirs.shape) - theirs).mean()


def png_of(pixels, size=None, **chunks):
    """Pillow writes no 16-bit colour."""
    height, width, channels = pixels.shape
    colour = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    top = struct.pack(">IIBBBBB", *(size or (width, height)), 8 * pixels.itemsize, colour, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(f">u{pixels.itemsize}").tobytes() for row in pixels)
    parts = {"IHDR": top, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + name.encode() + data + zlib.crc32(name.encode() + data).to_bytes(4)
        for name, data in parts.items()
    )


def write_folders(top, classes=("cat", "dog"), files=6, format="JPEG"):
    for label, name in enumerate(classes):
        (top / name).mkdir(parents=True)
        for number in range(files):
            pixels = scene(30 + 3 * number, 50 - 2 * number, 100 * label + number)
            (top / name / f"{number}.{format.lower()}").write_bytes(saved(pixels, format))
    return top


def write_tar(path, members, format=tarfile.PAX_FORMAT, mode="w"):
    with tarfile.open(path, mode, format=format) as shard:
        for name, data in members:
            (info := tarfile.TarInfo(name)).size = len(data)
            shard.addfile(info, io.BytesIO(data))
    return path


def passing(dataset):
    """The elements, and the messages of the errors."""
    errors = []
    return list(dataset.ignore_errors(on_error=errors.append)), list(map(str, errors))
