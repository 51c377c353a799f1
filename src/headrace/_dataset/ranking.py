"""The methods of `Dataset` that share global batches among the ranks of a distributed job."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from headrace._dataset.base import dataset_of
from headrace._ops.ranks.for_rank import ForRank
from headrace._ops.ranks.lanes import Lanes
from headrace._plan import checks
from headrace._plan.handle import Handle, node_of

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Ranking(Handle):
    def for_rank(
        self, rank: int, world_size: int, pad: bool = False, name: str | None = None
    ) -> Dataset:
        """This rank's slice of every global batch. All ranks take equally many steps.

        The slices of a short batch differ by one row, and it is dropped only if it has fewer rows
        than there are ranks. With `pad` it is filled, and each element is `(batch, mask)`. A `map`
        between `batch` and this runs on whole batches, so put one that is costly after this.

        >>> list(hr.Dataset.range(7).batch(4).for_rank(1, 2))
        [array([2, 3]), array([6])]
        >>> list(hr.Dataset.range(3).batch(4).for_rank(1, 2, pad=True))
        [(array([2, 2]), array([ True, False]))]
        """
        node = ForRank(self._node, rank, world_size, pad, name=name)
        node.require_own_lanes()
        if node.world_size > 1 and (waste := node.placeholder.waste()):
            warnings.warn(f"for_rank cannot be pushed down: {waste}", stacklevel=2)
        return dataset_of(node, self)

    @staticmethod
    def from_lanes(
        count: int, make_lane: Callable[[int], Dataset], name: str | None = None
    ) -> Dataset:
        """Global batches, each joined from a batch of every `make_lane(index)`, until all end.

        After `for_rank`, a rank runs only its own lanes.

        >>> rows = hr.Dataset.range(8)
        >>> list(hr.Dataset.from_lanes(2, lambda index: rows.partition(2, index).batch(2)))
        [array([0, 1, 4, 5]), array([2, 3, 6, 7])]
        """
        checks.function("make_lane", make_lane)
        inputs = [make_lane(index) for index in range(checks.positive("count", count))]
        lanes = tuple(node_of("what make_lane returns", lane) for lane in inputs)
        node = Lanes(lanes, name=name)
        node.require_even()
        return dataset_of(node, *inputs)
