"""What the parts of `Dataset` share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from headrace._ops.source.stages import fetching_last
from headrace._plan.fields import require_allowed
from headrace._plan.handle import Handle, wrap
from headrace._plan.node import Node

if TYPE_CHECKING:
    from headrace._dataset import Dataset


def dataset_of(node: Node, *inputs: Handle) -> Dataset:
    require_allowed(node.depth)
    made: Dataset = wrap(fetching_last(node), inputs)
    return made
