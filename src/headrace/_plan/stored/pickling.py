"""Pickling a dataset, however long the chain of datasets that it was built from."""

from __future__ import annotations

import io
import pickle
from typing import Any

from headrace._plan.handle import Handle
from headrace._plan.node import Node
from headrace._plan.stored.encoding import attributes, made_from
from headrace._plan.stored.kinds import FIELD_NAMES
from headrace._plan.walks import inputs_first

_Entry = tuple[type[Handle], Node, list[int], dict[str, Any]]


_MOVED = {
    "_storage.urls.Access": "_storage.urls.Credentials",
    "_storage.urls.Facts": "_storage.urls.ObjectMetadata",
    "_formats.csv.columns.Column": "_formats.csv.columns.Converter",
    "_formats.csv.evidence.Evidence": "_formats.csv.inference.TypeStats",
    "_formats.csv.spelling.Style": "_formats.csv.parsing.NumberStyle",
    "_plan.chance.Chance": "_plan.random_state.RandomState",
    "_ops.partition.Shard": "_ops.shard.Shard",
    "_ops.partition.Split": "_ops.split.Split",
    "_ops.indexed.Slices": "_ops.memory.Slices",
    "_ops.indexed.SparseSlices": "_ops.memory.SparseSlices",
    "_ops.indexed.Stored": "_ops.memory.Stored",
    "_ops.indexed.Tensors": "_ops.memory.Tensors",
}
"""A plan pickles its functions with the datasets that they hold, and so names our classes."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == "_unpickle" and module.startswith("headrace._plan."):
            return _node
        if moved := _MOVED.get(f"{module}.{name}".removeprefix("headrace.")):
            module, _, name = f"headrace.{moved}".rpartition(".")
        return super().find_class(module, name)


def loads(data: bytes | memoryview) -> Any:
    """For a pickle in a stored plan, which an earlier release may have made."""
    return _Unpickler(io.BytesIO(data)).load()


def _node(cls: type[Node], links: dict[str, Any], pickled: bytes) -> Node:
    given = links | loads(pickled)
    return cls(**{FIELD_NAMES.get(name, name): value for name, value in given.items()})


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
