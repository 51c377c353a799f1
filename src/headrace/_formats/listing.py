"""A list of files as a source."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import field

from headrace._core.arrays import Array, objects
from headrace._core.blocks import Block, Columns
from headrace._core.errors import ArgumentError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec, TensorSpec, string
from headrace._ops.memory import InMemory
from headrace._plan.node import operator
from headrace._plan.traits import Traits
from headrace._storage.urls import address_of


@operator("list_files")
class Listing(InMemory):
    # A state knows the files by their own list, so that it can be moved with them.
    paths: Array = field(metadata={"tuning": True})
    """As bytes, or as str where there are labels. URLs stay what they are."""
    labels: Array | None = None
    shuffle: bool | None = field(default=None, kw_only=True, metadata={"tuning": True})
    """What `list_files` was told. A stage after this one does the shuffling."""

    def __post_init__(self) -> None:
        super().__post_init__()
        named = all(isinstance(path, str | bytes) for path in self.paths)
        if not named or (self.labels is not None and len(self.labels) != len(self.paths)):
            raise ArgumentError("the paths and the labels do not fit together")

    def traits(self) -> Traits:
        by_default = self.shuffle is None and self.labels is None
        return super().traits()._replace(shuffled_by_default=by_default)

    def spec(self, guess: bool) -> Spec:
        path = TensorSpec((), string)
        return path if self.labels is None else (path, TensorSpec((), self.labels.dtype))

    @cached_property
    def _elements(self) -> Array:
        return objects([os.fsencode(address_of(path)) for path in self.paths])

    def block(self) -> Block:
        data = self._elements if self.labels is None else (self.paths, self.labels)
        return Columns(data, len(self.paths), shared=True)

    def files(self, in_state: bool = False) -> Sequence[str]:
        return [path if isinstance(path, str) else os.fsdecode(path) for path in self.paths]
