"""`from_ray`: Ray's blocks, streamed into a plan."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import field
from typing import Any
from uuid import UUID, uuid4

import ray

from headrace._core import nests, specs
from headrace._core.blocks import Item
from headrace._core.errors import ArgumentError, ArgumentTypeError, SpecError
from headrace._core.specs import Spec
from headrace._dataset import Dataset
from headrace._dataset.base import dataset_of
from headrace._plan.cursor import numbered
from headrace._plan.infer import inferred
from headrace._plan.node import Node, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Resume, Traits
from headrace.bridges._ray.tables import blocks_of, layout_of


@operator("from_ray", stored=False)
class FromRay(Node):
    data: Any
    identity: UUID = field(default_factory=uuid4)
    """What it holds cannot be seen, so no snapshot is taken for its own."""

    def spec(self, guess: bool) -> Spec:
        return inferred(self, self) if guess else specs.UNSEEN

    def traits(self) -> Traits:
        """Ray does not promise the same order twice, nor can its functions be looked into."""
        shard = isinstance(self.data, ray.data.DataIterator)
        return Traits(Resume.NEVER, gives_nulls=True, sharded=shard)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        return numbered(self, self.annotate_errors(self._items(run)), at, demand)

    def _items(self, run: Run) -> Generator[Item, None, None]:
        data = self.data
        if not ray.is_initialized():
            raise ArgumentError("from_ray needs a running Ray. Call ray.init first")
        if run.dry and not isinstance(data, ray.data.Dataset):
            raise SpecError(
                "looking at a shard of a Ray dataset would use up an epoch of it. "
                "Declare the spec with map(..., output_signature=)"
            )
        layout = None
        with closing(iter(data.iter_batches(batch_size=None, batch_format="pyarrow"))) as tables:
            for table in filter(len, tables):
                layout = layout or layout_of(table)
                if set(table.column_names) != set(columns := nests.leaves(layout)):
                    raise SpecError(
                        f"some blocks of the Ray dataset have the columns {columns} "
                        f"and others {table.column_names}. Choose some with select_columns"
                    )
                yield from blocks_of(table, layout)


def from_ray(ray_dataset: Any) -> Dataset:
    if not isinstance(ray_dataset, ray.data.Dataset | ray.data.DataIterator):
        raise ArgumentTypeError(
            "ray_dataset must be a ray.data.Dataset or DataIterator, "
            f"not {type(ray_dataset).__name__}"
        )
    return dataset_of(FromRay(ray_dataset))
