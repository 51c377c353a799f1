"""`decode_images`."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from headrace._core import nests, specs
from headrace._core.arrays import Array, aligned
from headrace._core.blocks import Block, Columns, Item, Rows, around
from headrace._core.errors import ArgumentError, FormatError, SpecError
from headrace._core.origins import origin_of
from headrace._core.properties import cached_property
from headrace._core.specs import Spec, TensorSpec
from headrace._images.decoding import check_channels, check_dtype, encoded_in, name_in
from headrace._images.transform import FILTERS, FITS, Transform
from headrace._kernel.image import MOST_PIXELS, Options
from headrace._ops.drawing import Drawing
from headrace._ops.elementwise import Elementwise
from headrace._ops.fields import field_key, field_of, key_in, with_field
from headrace._ops.parallel import TaskResult, TaskSizer, mapped, run_in_parallel
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg, link
from headrace._plan.node import Node, Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._plan.walks import walk
from headrace._storage import contents

_TASK_SECONDS, _TASK_BLOCKS, _FIRST_ROWS = 0.06, 40, 4
"""A task is long, since handing one over holds the GIL."""
_MOST_BATCH_BYTES = 1 << 30


def _size(name: str, value: Any) -> tuple[int, ...]:
    size = checks.each(checks.positive)(name, value if np.ndim(value) else (value, value))
    if len(size) != 2:
        raise ArgumentError(f"{name} must be (height, width), not {value!r}")
    if math.prod(size) > MOST_PIXELS:
        raise ArgumentError(f"{name}={size} has more than the limit of {MOST_PIXELS:,} pixels")
    return size


def _bounds(name: str, value: Any) -> tuple[float, ...]:
    bounds = checks.each(checks.weight)(name, value)
    if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1]:
        raise ArgumentError(f"{name} must be (least, most), both above 0, not {value!r}")
    return bounds


def _per_channel(name: str, value: Any) -> tuple[float, ...]:
    return checks.each(checks.weight)(name, np.ravel(value).tolist())


@operator("decode_images")
class DecodeImages(Elementwise):
    field: str | int | None = arg(field_key, None)
    size: tuple[int, ...] | None = arg(checks.optional(_size), None)
    crop: str | None = arg(checks.optional(checks.one_of(*filter(None, FITS))), None)
    scale: tuple[float, ...] = arg(_bounds, (0.08, 1.0))
    ratio: tuple[float, ...] = arg(_bounds, (3 / 4, 4 / 3))
    flip: bool = arg(checks.flag, False)
    mean: tuple[float, ...] | None = arg(checks.optional(_per_channel), None)
    std: tuple[float, ...] | None = arg(checks.optional(_per_channel), None)
    channels: int = arg(check_channels, 3)
    dtype: Any = np.uint8
    layout: str = arg(checks.one_of("hwc", "chw"), "hwc")
    filter: str = arg(checks.one_of(*FILTERS), FILTERS[0])

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "dtype", check_dtype(self.dtype, self.channels))
        if self.crop and not self.size:
            raise ArgumentError("crop needs the size to resize to, such as size=(224, 224)")
        for name, given in ("mean", self.mean), ("std", self.std):
            if given is not None:
                self._check_statistic(name, given)
        self.spec(guess=False)

    def _check_statistic(self, name: str, given: tuple[float, ...]) -> None:
        if self.dtype.kind in "iu":
            raise ArgumentError(f"{name} needs a float dtype. Pass dtype=np.float32")
        if not self.channels or len(given) not in (1, self.channels):
            raise ArgumentError(f"{name} has {len(given)} numbers for channels={self.channels}")
        if name == "std" and not all(given):
            raise ArgumentError("std cannot be 0")
        if name == "mean" and max(given) > 1:
            raise ArgumentError(
                f"mean and std apply to values from 0 to 1, and mean is {given}. Divide both by 255"
            )

    @cached_property
    def _transform(self) -> Transform:
        return Transform(*(getattr(self, each.name) for each in fields(Transform)))

    @cached_property
    def _image_spec(self) -> Any:
        return TensorSpec(self._transform.shape(self.size, self.channels or None), self.dtype)

    def _reading(self) -> Node:
        return self.source

    def _numbers_and_rows(self, block: Block) -> tuple[Array, Block]:
        return np.zeros(len(block), np.int64), block

    def spec(self, guess: bool) -> Spec:
        return self._spec_for(self.source.spec(guess and self.field is not None))

    def _spec_for(self, given: Spec) -> Spec:
        if specs.is_unseen(given):
            return self._image_spec if self.field is None else given
        held = given if self.field is None else given[key_in(given, self.field)]
        if isinstance(held, dict) and "bytes" in held:
            held = held["bytes"] or held.get("path")
        if not specs.is_unseen(held) and not (
            isinstance(held, TensorSpec) and held.dtype.hasobject and not held.shape
        ):
            raise self._no_file(held, specs.show(held))
        return with_field(given, self.field, self._image_spec)

    def _no_file(self, held: Any, found: str) -> SpecError:
        what = "the element" if self.field is None else f"the field {self.field!r}"
        remedy = "Decode before batch. For a Hugging Face dataset, cast it to Image(decode=False)"
        if held is None:
            remedy = "Leave such rows out with filter or ignore_errors"
        elif nests.is_nest(held):
            remedy = f"Name one of {list(nests.keys_of(held))} with field="
        elif isinstance(held, str):
            remedy = "If that is a path, read the file with map"
        return SpecError(
            f"decode_images needs the bytes of a file, but {what} is {found}. {remedy}"
        )

    def traits(self) -> Traits:
        return super().traits()._replace(expands=True)

    def _key(self, run: Run) -> int:
        return 0

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        """Several tasks fill the rows of one array, which then becomes the batch as it is."""
        work = partial(self._decoded, self._transform.options(self._key(run)))
        threads, most = run.settings.threads, _TASK_BLOCKS * run.settings.block_bytes
        sizer, shape = TaskSizer(most, _TASK_SECONDS, _FIRST_ROWS), self._image_spec.shape
        row_bytes = 0 if None in shape else math.prod(shape) * self.dtype.itemsize
        batch = demand.want if 1 < demand.want * row_bytes <= _MOST_BATCH_BYTES else 1
        pulled = done = 0
        free, spare = np.empty(0), deque[Array](maxlen=2 + threads)

        def next_job(idle: bool) -> Chunks | None:
            nonlocal pulled, free
            # Small tasks at first, so that a short input still spreads over the threads.
            rows = min(sizer.rows, _FIRST_ROWS + done // (2 * threads))
            rows = min(rows, allowed := demand.most - (0 if idle else pulled - done))
            # The consumer wants what its batch lacks, which finds the borders after a failure too.
            left = len(free) or ((done + demand.want - pulled - 1) % batch + 1) * (batch > 1)
            rows = min(rows, left or rows)
            if rows <= 0 or not (chunk := source.gather(rows, allowed)):
                return None
            pulled += (count := len(chunk[0]))
            if row_bytes and not len(free):
                free = aligned((left or count, *shape), self.dtype, spare)
            out, free = free[:count], free[count:]
            return mapped(partial(work, out), *chunk)

        def note(made: TaskResult) -> None:
            if rows := sum(len(item) for item, _ in made.chunks):
                sizer.note(rows, made.size, made.seconds)

        # Every thread needs a task, however large the images are.
        roomy = replace(run.settings, queue_bytes=max(run.settings.queue_bytes, threads * most))
        with Cursor(self._reading(), run, at) as source:
            for chunk in run_in_parallel(
                replace(run, settings=roomy), next_job, threads, True, note
            ):
                done += len(chunk[0])
                yield chunk

    def _decoded(self, options: Options, out: Array, block: Block) -> Iterator[Item]:
        return self.annotate_errors(self._items(options, out, block))

    def _items(self, options: Options, out: Array, block: Block) -> Iterator[Item]:
        numbers, block = self._numbers_and_rows(block.owned())
        if len(out) and block.regular and (files := self._column(nest := block.columns())):
            problems = self._transform.fill(options, files, numbers, out)
            errors = {at: self._error(block, at, files[at], why) for at, why in problems.items()}
            yield from around(Columns(with_field(nest, self.field, out), len(block)), errors)
            return
        rows, files, errors = block.elements(), list[Any](), {}
        for at, row in enumerate(rows):
            try:
                files.append(self._file_in(row))
            except (SpecError, FormatError, OSError) as error:
                errors[at] = error
                files.append(b"")
        images, problems = self._images(options, files, numbers, out)
        for at in problems.keys() - errors.keys():
            errors[at] = self._error(block, at, files[at], problems[at])
        made = [
            None if at in errors else with_field(row, self.field, image)
            for at, (row, image) in enumerate(zip(rows, images, strict=True))
        ]
        yield from around(Rows(made), errors)

    def _images(
        self, options: Options, files: list[Any], numbers: Array, out: Array
    ) -> tuple[Iterable[Any], dict[int, str]]:
        if len(out):
            return out, self._transform.fill(options, files, numbers, out)
        images, problems = list[Any](), {}
        for at, (file, number) in enumerate(zip(files, numbers.tolist(), strict=True)):
            try:
                images.append(self._transform.one(options, file, number))
            except ValueError as error:
                problems[at] = str(error)
                images.append(None)
        return images, problems

    def _column(self, nest: Any) -> list[Any] | None:
        """The files of regular rows, if each is plainly there."""
        try:
            column = nest if self.field is None else nest[key_in(nest, self.field)]
        except SpecError:
            return None
        column = column.get("bytes") if isinstance(column, dict) else column
        files = column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else []
        return files if set(map(type, files)) == {bytes} and all(files) else None

    def _file_in(self, row: Any) -> bytes | memoryview:
        try:
            cell = row if self.field is None else row[key_in(row, self.field)]
        except SpecError as error:
            raise SpecError(f"{name}: {error}") if (name := name_in(row)) else error from None
        if (data := encoded_in(cell)) is None:
            if isinstance(cell, dict) and "bytes" in cell:
                cell = cell.get("path") if cell["bytes"] is None else cell["bytes"]
            raise self._no_file(cell, "None" if cell is None else f"a {type(cell).__name__}")
        return data

    def _error(self, block: Block, at: int, file: bytes, why: str) -> Exception:
        (row,) = block.cut(at, at + 1).elements()
        name = name_in(row if self.field is None else row[key_in(row, self.field)])
        name = name or origin_of(file)
        if not name and (name := name_in(row)) and "__key__" in row:
            name += f".{self.field}"
        if not name:
            paths, sizes = self.original._files
            name = " or ".join(contents.paths_with(file, paths, sizes)[:10])
            where = f" in {paths[0]}" if len(paths) == 1 else ""
            name = name or f"an image of {len(file):,} bytes{where}"
        return FormatError(f"{name}: {why}. ignore_errors() passes over this image")

    @cached_property
    def _files(self) -> tuple[list[str], Array]:
        paths = [path for node in walk(self) for path in node.files()]
        return paths, contents.sizes_of(paths)


@operator("decode_images_at_random")
class AugmentImages(Drawing, DecodeImages):
    """With a random crop or flip."""

    random_state: RandomState = link(kw_only=True)
    part: tuple[int, ...] = ()

    def label(self) -> str:
        return super().label().replace(self.kind, DecodeImages.kind)

    def _numbers_and_rows(self, block: Block) -> tuple[Array, Block]:
        return np.ascontiguousarray(field_of(block, 0).columns()), field_of(block, 1)

    def hoisted(self) -> Stage:
        return self._numbered(_NumberedImages)

    def _key(self, run: Run) -> int:
        return self._key_for(run, "decode_images")


class _NumberedImages(AugmentImages):
    """Its rows come with their numbers, so each keeps its draws when others are left out."""

    def _reading(self) -> Node:
        return self.source

    def spec(self, guess: bool) -> Spec:
        return self._spec_for(self.source.spec(guess and self.field is not None)[1])
