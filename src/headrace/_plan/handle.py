"""The part of `Dataset` that the engine needs, where datasets are elements."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from headrace._core.errors import ArgumentTypeError
from headrace._core.specs import Spec, from_tensorflow
from headrace._core.values import DatasetValue
from headrace._plan.node import Node
from headrace._plan.walks import held_bytes


class Handle(DatasetValue):
    _node: Node
    _inputs: tuple[Any, ...]
    _options: Mapping[str, Any] = MappingProxyType({})
    """Those of `with_options`, which each dataset passes on to the next."""

    _public: ClassVar[type[Handle]]
    """`Dataset`, which lies in a higher layer and sets this."""

    @property
    def element_spec(self) -> Spec:
        """The spec of each element. After a function with no `output_signature`, it is a guess
        made by running the first few elements."""
        return self._node.spec(guess=True)

    def _held_bytes(self) -> int:
        return held_bytes(self._node)


def wrap(node: Node, inputs: tuple[Any, ...] = ()) -> Any:
    """A `Dataset` of `node`."""
    handle = object.__new__(Handle._public)
    handle._node, handle._inputs = node, inputs
    return handle


def node_of(name: str, dataset: Any) -> Node:
    # The first test is the faster, and this runs for each element of a `flat_map`.
    if type(dataset) is not Handle._public and not isinstance(dataset, Handle):
        cure = ". Dataset.from_tensorflow makes one of tf.data's" * from_tensorflow(dataset)
        raise ArgumentTypeError(
            f"{name} must be a headrace Dataset, not {type(dataset).__name__}{cure}"
        )
    node: Node = dataset._node
    return node
