"""Pickling a dataset, however long the chain of datasets that it was built from."""

from __future__ import annotations

from typing import Any

from headrace._plan.handle import Handle
from headrace._plan.node import Node
from headrace._plan.stored.encoding import attributes, inputs_first, made_from

_Entry = tuple[type[Handle], Node, list[int], dict[str, Any]]


def reduced(last: Handle) -> tuple[Any, ...]:
    """Stages go first, inputs before their readers, so that the pickler never has to descend."""
    nodes: list[Node] = []
    numbers: dict[Handle, int] = {}
    entries: list[_Entry] = []
    for item in inputs_first(last, made_from, set[Any]()):
        if isinstance(item, Node):
            nodes.append(item)
        else:
            numbers[item] = len(entries)
            inputs = [numbers[part] for part in item._inputs]
            entries.append((type(item), item._node, inputs, attributes(item)))
    return _rebuilt, (nodes, entries)


def _rebuilt(_: list[Node], entries: list[_Entry]) -> Handle:
    made: list[Handle] = []
    for cls, node, inputs, own in entries:
        dataset = object.__new__(cls)
        vars(dataset).update(own, _node=node, _inputs=tuple(made[at] for at in inputs))
        made.append(dataset)
    return made[-1]
