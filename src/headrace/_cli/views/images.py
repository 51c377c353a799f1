"""Image files, in class folders or not, and WebDataset shards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from headrace._cli.fields import RawBatch, json_value
from headrace._cli.output import Report, with_progress
from headrace._cli.pictures import Picture, all_described, described, pictures_in, survey
from headrace._cli.summary import field_stats
from headrace._cli.views.view import ReadPrefix, View, call, is_folder, suffix_of
from headrace._core.arrays import encode, objects
from headrace._core.blocks import Failure
from headrace._core.errors import MissingFileError
from headrace._core.pool import in_order, thread_count
from headrace._core.properties import cached_property
from headrace._formats.tar.members import KEY
from headrace._images.pillow import is_image_name
from headrace._plan.protocol import ALL
from headrace._sources.folders import LabelledFiles
from headrace._sources.images import ImageFolderDataset, WebDataset, image_files
from headrace._storage.contents import contents_of
from headrace._storage.files import File
from headrace._storage.paths import expand

_FILES_AT_ONCE = 16
_SHOWN = ("file", "class", "format", "mode", "width", "height", "problem")
_MOST_CLASSES = 100_000


class ImagesView(View):
    name, title = "images", "images"
    takes, uniform, utf8 = (), True, False

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        """Each image may have a file of annotations beside it."""
        images = sum("." in path.rpartition("/")[2] and is_image_name(path) for path in files)
        return 0 < len(files) <= 2 * images and not self.options

    @cached_property
    def _classes(self) -> LabelledFiles | None:
        """If most of the images are in class folders."""
        with suppress(MissingFileError):
            if is_folder(self.path) and 2 * len((found := image_files(self.path)).paths) > len(
                self._all
            ):
                return found
        return None

    @cached_property
    def _files(self) -> tuple[Any, Any]:
        """The paths, and the name of each one's class."""
        if found := self._classes:
            return found.paths, objects(found.class_names)[found.labels]
        return objects(self._all), objects([""]).repeat(len(self._all))

    @cached_property
    def _all(self) -> list[str]:
        return list(filter(is_image_name, expand(self.paths)) if self.paths[1:] else self.paths)

    def call(self) -> str:
        if self._classes:
            return call(ImageFolderDataset.__name__, self.path, {})
        if is_folder(self.path):
            return call(
                "image_dataset_from_directory",
                self.path,
                {"labels": None, "batch_size": None, "verbose": False},
            )
        return call("Dataset.from_files", self.path, {}, "hr.formats.WholeFile(hr.decode_image)")

    def _read(self, rows: Any) -> Iterator[Picture]:
        paths, classes = (column[rows].tolist() for column in self._files)
        for at in range(0, len(paths), _FILES_AT_ONCE):
            some = slice(at, at + _FILES_AT_ONCE)
            yield from map(Picture, paths[some], classes[some], contents_of(paths[some]))

    def pictures(self, count: int) -> list[Picture]:
        """At even steps, so that the classes show in their proportions."""
        total = len(self._files[0])
        return list(self._read(np.arange(count := min(count, total)) * total // count))

    def _described(self) -> Iterator[Report]:
        return all_described(self._read(slice(None)), len(self._files[0]))

    def inspect(self) -> Report:
        report = survey(self._described())
        if found := self._classes:
            counts = np.bincount(found.labels, minlength=len(found.class_names)).tolist()
            report["classes"] = [
                {"class": name, "label": label, "files": counts[label]}
                for label, name in enumerate(found.class_names)
            ]
            if (outside := len(self._all) - len(found.paths)) > 0:
                report["notes"] = [f"it leaves out the images in no class folder: {outside:,}"]
        return report | {"bad": report.pop("bad"), "call": self.call()}

    def head(self, count: int) -> Report:
        images = list(all_described(self._read(slice(count)), None))
        names = [name for name in _SHOWN if any(image.get(name) for image in images)]
        return {"columns": names, "rows": [list(map(image.get, names)) for image in images]}

    def stats(self) -> Report:
        sides = ("width", "height")
        sizes = np.array([[each.get(side, np.nan) for side in sides] for each in self._described()])
        return field_stats([dict(zip(sides, sizes.T, strict=True))])

    def raw_batches(self) -> Iterator[RawBatch]:
        found, paths = self._classes, self._files[0]
        pictures = with_progress(self._read(slice(None)), len(paths), "images", lambda _: 1)
        for at in range(0, len(paths), _FILES_AT_ONCE):
            names, classes, contents = zip(*islice(pictures, _FILES_AT_ONCE), strict=True)
            for error in (each for each in contents if isinstance(each, Exception)):
                raise error
            batch = {"file": objects(map(encode, names)), "image": objects(contents)}
            if found:
                batch["label"] = found.labels[at : at + _FILES_AT_ONCE]
                batch["class"] = objects(map(encode, classes))
            yield batch


class ShardView(View):
    name, title, reader = "webdataset", "WebDataset shards", WebDataset
    suffixes = (".tar", ".tgz", ".tbz2", ".txz")
    takes, applies, utf8, may_hold_images = (), ("columns",), False, True

    def recognises(self, files: list[str], prefix: ReadPrefix) -> bool:
        """Each shard may have two files of metadata beside it."""
        return 0 < len(files) <= 3 * sum(suffix_of(path) in self.suffixes for path in files)

    def files(self) -> Iterator[File]:
        return map(File, self.dataset._node.files())

    def inspect(self) -> Report:
        members, classes, lost = Counter[str](), Counter[str](), list[Report]()

        def pictures() -> Iterator[Picture]:
            for item in self.items(ALL):
                if isinstance(item, Failure):
                    lost.append({"cannot be read": str(item.release())})
                    continue
                for sample in item.elements():
                    members.update(sample.keys())
                    if "cls" in sample and len(classes) < _MOST_CLASSES:
                        classes[json_value(sample["cls"]).strip()] += 1
                    yield from pictures_in(sample, 0)

        # The records have a progress bar already.
        images = survey(in_order(described, pictures(), thread_count()))
        facts: Report = {"samples": members.pop(KEY, 0)}
        facts["members"] = [{"member": name, "samples": count} for name, count in members.items()]
        names = sorted(classes, key=lambda name: (len(name), name))
        if classes:
            facts["classes"] = [{"class": name, "samples": classes[name]} for name in names]
        return self.report(**facts, **(images if images["images"] else {}), errors=lost)
