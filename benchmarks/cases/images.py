"""JPEG files to random crops, from class folders and from tar shards."""

import io
import math
import random
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import headrace as hr
from benchmarks.data import generated
from benchmarks.gil import gil_share
from benchmarks.harness import Job, apart, peak_memory, race, reading
from benchmarks.rows import SLACK, Row, memory
from benchmarks.tfdata import settings_of

FILES, CLASSES, SHARDS, SIDE, BATCH, WORKERS = 4096, 16, 8, 224, 64, 2
NORMALISED = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "dtype": np.float32}


def _write_folders(top: Path) -> None:
    """Parts of matplotlib's sample photograph, with grain that brings them to ImageNet's size."""
    from matplotlib import cbook

    photo = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    rng = np.random.default_rng(0)
    for number in range(FILES):
        width, height = (500, 375) if number % 4 else (375, 500)
        left, down = (int(rng.integers(room)) for room in np.subtract(photo.size, (width, height)))
        pixels = np.asarray(photo.crop((left, down, left + width, down + height)))
        pixels = pixels + rng.normal(0, rng.uniform(0, 12), (height, width, 1))
        (folder := top / f"{number % CLASSES:02}").mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        image.save(folder / f"{number}.jpg", quality=95)


def _write_shards(folders: Path, top: Path) -> None:
    import webdataset

    top.mkdir()
    with webdataset.ShardWriter(f"{top}/%03d.tar", FILES // SHARDS, verbose=0) as shards:
        for path in sorted(folders.glob("*/*"), key=lambda path: int(path.stem)):
            shards.write({"__key__": path.stem, "jpg": path.read_bytes(), "cls": path.parent.name})


def _link_tenfold(small: Path, top: Path) -> None:
    for path in filter(Path.is_file, small.rglob("*")):
        (folder := top / path.parent.relative_to(small)).mkdir(parents=True, exist_ok=True)
        for copy in range(10):
            (folder / f"{copy}-{path.name}").hardlink_to(path)


def _augmented(files: hr.Dataset, field: int | str, **options: Any) -> hr.Dataset:
    crops: Any = {"size": (SIDE, SIDE), "crop": "random_resized", "flip": True, "seed": 0}
    return files.decode_images(field, **crops | options).batch(BATCH)


def _from_folders(top: Path, **options: Any) -> hr.Dataset:
    return _augmented(hr.ImageFolderDataset(top).global_shuffle(seed=0), 0, **options)


def _from_shards(top: Path) -> hr.Dataset:
    batches = _augmented(hr.WebDataset(top).global_shuffle(seed=0), "jpg")
    return batches.map(lambda batch: (batch["jpg"], batch["cls"].astype(np.int32)))


def _with_pillow(file: Any) -> NDArray[Any]:
    """What torchvision's RandomResizedCrop, RandomHorizontalFlip and PILToTensor do."""
    image = Image.open(file).convert("RGB")
    for _ in range(10):
        area = image.width * image.height * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if width <= image.width and height <= image.height:
            left, top = (random.randint(0, n) for n in (image.width - width, image.height - height))
            image = image.crop((left, top, left + width, top + height))
            break
    image = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    flipped = random.random() < 0.5
    return np.array(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flipped else image)


def _loader(dataset: Any, **options: Any) -> Job:
    import torch

    loader = torch.utils.data.DataLoader(
        dataset,
        BATCH,
        num_workers=WORKERS,
        persistent_workers=True,
        multiprocessing_context="fork",
        **options,
    )
    return loader.__iter__  # type: ignore[no-any-return]


class _Folder:
    def __init__(self, top: Path) -> None:
        self.paths = sorted(top.glob("*/*"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, at: int) -> tuple[NDArray[Any], int]:
        return _with_pillow(self.paths[at]), int(self.paths[at].parent.name)


def _tfdata(top: Path) -> dict[str, Job]:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)

    def decoded(path: Any, label: Any) -> Any:
        data = tf.io.read_file(path)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(data),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        box = tf.concat([start[:2], size[:2]], 0)
        image = tf.image.decode_and_crop_jpeg(data, box, channels=3, dct_method="INTEGER_FAST")
        image = tf.cast(tf.image.resize(image, (SIDE, SIDE)), tf.uint8)
        return tf.image.random_flip_left_right(image), label

    paths, options = _Folder(top).paths, tf.data.Options()
    options.threading.private_threadpool_size = WORKERS
    options.threading.max_intra_op_parallelism = 1
    files = tf.data.Dataset.from_tensor_slices(
        (list(map(str, paths)), [int(path.parent.name) for path in paths])
    ).shuffle(len(paths))
    tuned, by_hand = (
        files.map(decoded, calls, deterministic=False)
        .batch(BATCH)
        .prefetch(2)
        .with_options(options)
        for calls in (tf.data.AUTOTUNE, 2 * WORKERS)
    )
    return settings_of(tuned, by_hand=by_hand)


def _labels(batches: list[Any]) -> NDArray[Any]:
    """Each has its own random crops, so `_check_pixels` compares those."""
    for images, _ in batches:
        np.testing.assert_equal(sorted(images.shape[1:]), [3, SIDE, SIDE])
    return np.bincount(np.concatenate([np.asarray(labels) for _, labels in batches]))


def _check_pixels(top: Path) -> None:
    files = hr.ImageFolderDataset(top).take(BATCH)
    for (data, _), (ours, _) in zip(files, files.decode_images(0, size=(SIDE, SIDE)), strict=True):
        theirs = Image.open(io.BytesIO(data)).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        np.testing.assert_array_less(np.abs(ours - np.asarray(theirs, float)).mean(), 1)


def _race(ours: hr.Dataset, peers: dict[str, Job], top: Path) -> Any:
    return race(ours.__iter__, peers, FILES, "images", content=_labels, bare=reading(top))


def _beside_tfdata(top: Path) -> Row:
    work = "Class folders of JPEG files to flipped random crops of 224, in uint8 batches"
    return _race(_from_folders(top), _tfdata(top), top).row("images", work, reach=1.2, aim=1.7)  # type: ignore[no-any-return]


def _beside_pillow(folders: Path, shards: Path) -> list[Row]:
    import webdataset

    peers = {"DataLoader with Pillow": _loader(_Folder(folders), shuffle=True)}
    result = _race(_from_folders(folders), peers, folders)
    rows = [result.row("images, DataLoader", "The same", reach=3, aim=4)]
    samples = webdataset.WebDataset(sorted(map(str, shards.iterdir())), shardshuffle=SHARDS)
    samples = samples.shuffle(1000 // WORKERS).map(
        lambda sample: (_with_pillow(io.BytesIO(sample["jpg"])), int(sample["cls"]))
    )
    result = _race(_from_shards(shards), {"webdataset with Pillow": _loader(samples)}, shards)
    return [*rows, result.row("images, tar", "The same from tar shards", reach=3, aim=4.5)]


def _whole_pass(build: Callable[[Path], hr.Dataset], top: Path) -> None:
    deque(build(top), maxlen=0)


def measure() -> Iterator[Row]:
    folders = generated("photographs", _write_folders)
    shards = generated("photographs-in-shards", partial(_write_shards, folders))
    _check_pixels(folders)
    yield apart(_beside_tfdata, folders)
    yield from apart(_beside_pillow, folders, shards)
    floats = _from_folders(folders, layout="chw", **NORMALISED)
    result = _race(floats, {"our uint8": _from_folders(folders).__iter__}, folders)
    work = "Class folders to normalised float32, channels first"
    yield result.row("images, float32", work, reach=0.85, aim=0.95)
    builds: dict[str, Any] = {"class folders": _from_folders, "tar shards": _from_shards}
    for (name, build), top in zip(builds.items(), (folders, shards), strict=True):
        yield gil_share(f"Images from {name}", partial(build, top), most=0.03)
        large = generated(f"ten-times-{top.name}", partial(_link_tenfold, top))
        base, peak = (peak_memory(_whole_pass, build, each) for each in (top, large))
        yield memory(f"{10 * FILES:,} images from {name}", peak, base, "at a tenth", SLACK)
