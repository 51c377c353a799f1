"""The datasets of image folders and of WebDataset shards."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from headrace._core.errors import ArgumentError
from headrace._dataset import Dataset
from headrace._formats.listing import Listing
from headrace._formats.tar.format import ReadShards, ShardFormat
from headrace._formats.whole_files import ReadContents
from headrace._images.pillow import is_image_name
from headrace._images.transform import FILTERS
from headrace._ops.images import DecodeImages
from headrace._plan import checks
from headrace._plan.node import Node
from headrace._sources.base import FileDataset
from headrace._sources.folders import ClassFolderDataset, LabelledFiles, keras_files, labelled_files
from headrace._storage.braces import expand_braces
from headrace._storage.paths import PathLike, as_patterns
from headrace._storage.urls import StorageOptions, Url

_CHANNELS = {"grayscale": 1, "rgb": 3, "rgba": 4}
_LAYOUTS = {"channels_last": "hwc", "channels_first": "chw"}


def image_files(
    directory: PathLike, class_names: Sequence[str] | None = None, options: StorageOptions = None
) -> LabelledFiles:
    return labelled_files(
        directory, class_names, options, lambda _, paths: list(filter(is_image_name, paths))
    )


class ImageFolderDataset(ClassFolderDataset):
    """`(bytes, label)` for each image under the class folders of `directory`, in sorted order.

    Files and `class_names` work as in `table_dataset_from_directory`. A file counts as an image if
    it has an image suffix or none. The dataset has `class_names`, `file_paths`, a length and random
    access. `shuffle`, `global_shuffle` and `for_rank` act on the paths, so a file is read only when
    it is needed.

    >>> from PIL import Image
    >>> for name in ("cat", "dog"):
    ...     Path("photos", name).mkdir(parents=True)
    ...     Image.new("RGB", (40, 30)).save(f"photos/{name}/1.jpg")
    >>> photos = hr.ImageFolderDataset("photos")
    >>> images, labels = next(iter(photos.decode_images(0, size=(8, 8)).batch(2)))
    >>> images.shape, labels.tolist(), photos.class_names
    ((2, 8, 8, 3), [0, 1], ['cat', 'dog'])
    """

    def __init__(
        self,
        directory: PathLike,
        *,
        class_names: Sequence[str] | None = None,
        name: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        files = image_files(directory, class_names, storage_options)
        remote = isinstance(files.directory, Url)
        self._node = ReadContents(Listing(files.paths, files.labels), remote, name=name)
        self._inputs = ()
        self.class_names, self.file_paths = files.class_names, files.paths.tolist()


def image_dataset_from_directory(
    directory: PathLike,
    labels: Literal["inferred"] | Sequence[int] | None = "inferred",
    label_mode: Literal["int", "categorical", "binary"] | None = "int",
    class_names: Sequence[str] | None = None,
    color_mode: Literal["grayscale", "rgb", "rgba"] = "rgb",
    batch_size: int | None = 32,
    image_size: int | Sequence[int] = (256, 256),
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: Literal["training", "validation", "both"] | None = None,
    interpolation: str = "bilinear",
    follow_links: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    data_format: Literal["channels_last", "channels_first"] | None = None,
    format: Literal["tf", "grain"] = "tf",
    verbose: bool = True,
    *,
    split_seed: int = 0,
    storage_options: StorageOptions = None,
) -> Any:
    """Keras's loader: batches of float32 images from 0 to 255, not antialiased, and their labels.

    `directory`, `labels`, `label_mode`, `class_names`, `color_mode`, `batch_size`, `image_size`,
    `interpolation`, `follow_links`, `crop_to_aspect_ratio`, `pad_to_aspect_ratio`, `data_format`
    and `verbose` mean what they do in Keras, and `format` has no effect.

    Unlike in Keras, the colours and file formats are those of `decode_image`, and `shuffle`,
    `seed`, `validation_split`, `subset` and `split_seed` work as in `table_dataset_from_directory`.
    So all files are permuted in each epoch, and the subsets differ from Keras's.

    >>> from PIL import Image
    >>> for name in ("day", "night"):
    ...     Path("skies", name).mkdir(parents=True)
    ...     Image.new("RGB", (40, 30)).save(f"skies/{name}/1.png")
    >>> skies = hr.image_dataset_from_directory("skies", image_size=(8, 8))
    Found 2 files belonging to 2 classes.
    >>> skies.element_spec[0]
    TensorSpec(shape=(None, 8, 8, 3), dtype=float32)
    """
    channels = _CHANNELS[checks.one_of(*_CHANNELS)("color_mode", color_mode)]
    method = checks.text("interpolation", interpolation).lower()
    checks.one_of(*FILTERS)("interpolation", method)
    checks.one_of("tf", "grain")("format", format)
    if data_format is None and (keras := sys.modules.get("keras")):
        data_format = keras.config.image_data_format()
    layout = _LAYOUTS[checks.one_of(*_LAYOUTS)("data_format", data_format or "channels_last")]
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ArgumentError("give crop_to_aspect_ratio or pad_to_aspect_ratio, but not both")
    crop = "center" if crop_to_aspect_ratio else "pad" if pad_to_aspect_ratio else None
    files = keras_files(
        directory, labels, label_mode, class_names, follow_links, is_image_name, storage_options
    )

    def read(paths: Node) -> Node:
        contents = ReadContents(paths, isinstance(files.directory, Url))
        return DecodeImages(
            files.with_label_mode(contents, label_mode),
            0 if files.class_names else None,
            image_size,  # type: ignore[arg-type]
            crop,
            std=(1 / 255,),
            channels=channels,
            dtype=np.float32,
            layout=layout,
            filter=method,
        )

    made = files.datasets(read, batch_size, shuffle, seed, validation_split, subset, split_seed)
    if verbose:
        files.report()
    return made


class WebDataset(FileDataset):
    """A dict for each sample of tar shards, with its `__key__` and `bytes` under each extension.

    A sample is the members that share a key, which is their path up to the first dot of the file
    name. Braces in `files`, as in `train-{000..123}.tar`, are expanded. Extensions are lower-cased.
    Folders, hidden files, files with no extension and `__meta__` entries are skipped. A member's
    name is never used as a path, and `pipe:` commands are not run.

    Local uncompressed shards are indexed, so they have a length and random access, and a sample's
    members may lie apart. Other shards have no length and are shuffled by groups, and a compressed
    one is read again to resume. There, members that lie apart are an error. It comes before the
    first sample if the first 8 MiB show it. Otherwise it comes at the sample's second part, and a
    pass that resumes between the parts misses it.

    A link or a repeated extension fails its sample. A damaged shard is one error for its remainder.

    >>> import tarfile
    >>> with tarfile.open("words-0.tar", "w") as shard:
    ...     for name, text in ("a.txt", "one"), ("a.cls", "1"):
    ...         _ = Path(name).write_text(text)
    ...         shard.add(name)
    >>> list(hr.WebDataset("words-{0..0}.tar"))
    [{'__key__': 'a', 'txt': b'one', 'cls': b'1'}]
    """

    def __init__(
        self,
        files: Any,
        *,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        if not isinstance(files, Dataset):
            given = as_patterns(files, storage_options)
            files = [path for pattern in given for path in _expanded(pattern)]
        self._read(
            files, ShardFormat(), None, num_parallel_reads, name, storage_options, ReadShards
        )


def _expanded(pattern: str) -> list[str]:
    if pattern.startswith("pipe:"):
        raise ArgumentError("WebDataset runs no commands. Give the shard's URL in place of pipe:")
    if "{" not in pattern:
        return [pattern]
    paths = expand_braces(pattern)
    return [Url(path, pattern.access) for path in paths] if isinstance(pattern, Url) else paths
