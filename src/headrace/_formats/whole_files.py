"""The stages that turn `(path, label)` into a file's bytes and a label of the wanted form."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import field

import numpy as np

from headrace._core.arrays import objects
from headrace._core.blocks import Block, Columns, Item, around
from headrace._core.errors import ArgumentError
from headrace._core.specs import Spec, TensorSpec, string
from headrace._formats.lines import wide_text
from headrace._ops.elementwise import Elementwise
from headrace._ops.parallel import TaskSizer, parallel_map
from headrace._plan import checks
from headrace._plan.cursor import Cursor
from headrace._plan.fields import arg
from headrace._plan.node import operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Traits
from headrace._storage.contents import contents_of
from headrace._storage.remote.store import REQUESTS

_TASK_BLOCKS, _TASK_SECONDS, _FIRST_FILES = 12, 0.02, 8


@operator("read_contents")
class ReadContents(Elementwise):
    remote: bool = field(metadata={"tuning": True})

    def __post_init__(self) -> None:
        super().__post_init__()
        match self.source.spec(guess=False):
            case (TensorSpec(shape=(), dtype=dtype), TensorSpec()) if dtype == string:
                return
        raise ArgumentError("read_contents and its input do not fit together")

    def traits(self) -> Traits:
        return super().traits()._replace(reads_files=True, expands=True)

    def spec(self, guess: bool) -> Spec:
        return self.source.spec(guess)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        threads, first = run.settings.threads, _FIRST_FILES
        sizer = TaskSizer(_TASK_BLOCKS * run.settings.block_bytes, _TASK_SECONDS, first)
        if self.remote:  # Each file gets a task, since it mostly waits.
            threads, sizer, first = REQUESTS, TaskSizer(0, 0), 1
        with Cursor(self.source, run, at) as source:
            yield from parallel_map(run, source, demand, self._read, threads, sizer, first=first)

    def _contents(self, paths: list[str]) -> list[bytes | Exception]:
        return contents_of(paths)

    def _read(self, block: Block) -> Iterator[Item]:
        paths, labels = block.columns()
        contents = self._contents(paths.tolist())
        errors = {at: each for at, each in enumerate(contents) if isinstance(each, Exception)}
        made = Columns((objects(contents, len(block)), labels.copy()), len(block))
        return self.annotate_errors(around(made, errors))


@operator("read_texts")
class ReadTexts(ReadContents):
    max_length: int | None = arg(checks.optional(checks.at_least(0)), None)

    def _contents(self, paths: list[str]) -> list[bytes | Exception]:
        return list(map(self._text, paths, contents_of(paths, may_be_empty=True)))

    def _text(self, path: str, content: bytes | Exception) -> bytes | Exception:
        if isinstance(content, Exception):
            return content
        return wide_text(path, content) or content.removeprefix(BOM_UTF8)[: self.max_length]


@operator("encode_labels")
class EncodeLabels(Elementwise):
    """Keras's `label_mode`, where None leaves the label out."""

    mode: str | None = arg(checks.optional(checks.one_of("categorical", "binary")))
    classes: int = arg(checks.at_least(0))

    def spec(self, guess: bool) -> Spec:
        content, width = self.source.spec(guess)[0], 1 if self.mode == "binary" else self.classes
        return (content, TensorSpec((width,), np.float32)) if self.mode else content

    def transform(self, block: Block) -> Block:
        contents, labels = block.columns()
        if not self.mode:
            return Columns(contents, len(block))
        ones = [1] if self.mode == "binary" else np.arange(self.classes)
        return Columns((contents, (labels[:, None] == ones).astype(np.float32)), len(block))
