"""What the parts of `Dataset` share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from headrace._dataset import lazy
from headrace._dataset.options import applied
from headrace._plan.fields import require_allowed
from headrace._plan.handle import Handle, wrap
from headrace._plan.node import Node

if TYPE_CHECKING:
    from headrace._dataset import Dataset


def dataset_of(node: Node, *inputs: Handle) -> Dataset:
    require_allowed(node.depth)
    options: dict[str, Any] = {}
    for dataset in inputs:
        if dataset._options:
            options |= dataset._options
    if options:
        node = applied(options, node, everywhere=len(inputs) > 1)
    made: Dataset = wrap(lazy.fetching_last(node), inputs)
    if options:
        made._options = options
    return made
