"""Questions about a whole plan."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import filterfalse
from operator import attrgetter
from typing import TypeVar

from headrace._plan.fields import per_node
from headrace._plan.node import INFINITE, UNKNOWN, Node

T = TypeVar("T")


def inputs_first(last: T, inputs: Callable[[T], Iterable[T]], seen: set[T]) -> Iterator[T]:
    """What leads to `last` and is not in `seen`, to which it is added. It uses no recursion."""
    pending = [last]
    while pending:
        if unseen := list(filterfalse(seen.__contains__, inputs(pending[-1]))):
            pending += reversed(unseen)
        elif (item := pending.pop()) not in seen:
            seen.add(item)
            yield item


def walk(last: Node) -> list[Node]:
    """Each node of a plan once, with inputs before what reads them."""
    return list(inputs_first(last, attrgetter("inputs"), set()))


def finder(test: Callable[[Node], object]) -> Callable[[Node], Node | None]:
    """Finds the first stage of a plan's `walk` that passes a test whose answers never change. Each
    stage keeps what was found, so asking at every stage takes one walk in all."""

    @per_node
    def kept(last: Node) -> Node | bool:
        """True stands for `last`, since a stage that kept itself would not be freed at once."""
        for node in last.inputs:
            if found := first(node):
                return found
        return bool(test(last))

    def first(last: Node) -> Node | None:
        found = kept(last)
        return last if found is True else found or None

    return first


def replaced(last: Node, new: Mapping[Node, Node]) -> Node:
    """The plan with other stages in the place of the keys of `new`."""
    made = dict(new)
    for node in walk(last) if new else ():
        if node not in new and any(part in made for part in node.inputs):
            made[node] = node.altered(**node.with_inputs(made))
    return made.get(last, last)


def unpinned(last: Node) -> Iterator[Node]:
    """The stages that follow the epoch, which those before a cache do not."""
    pending, seen = [last], {last}
    while pending:
        yield (node := pending.pop())
        if not node.traits().pins_epoch:
            pending += (part for part in node.inputs if part not in seen)
            seen.update(node.inputs)


def reordering(last: Node) -> Node | None:
    """A stage that makes this plan's order differ from one epoch to the next."""
    return next((node for node in unpinned(last) if node.traits().reorders), None)


@finder
def unseeded(node: Node) -> bool:
    """A stage that gives the plan another order in each process."""
    random_state = getattr(node, "random_state", None)
    return bool(random_state and random_state.drawn and not node.traits().draws_per_row)


def shown_length(last: Node) -> int:
    """The cardinality as users and frameworks are told it. As in tf.data, it stays unknown where a
    stage might leave out all but a few of an endless input's elements."""
    if (size := last.cardinality()) != UNKNOWN or not is_endless(last):
        return size
    thinned = any(node.traits().may_drop_all and is_endless(node) for node in walk(last))
    return UNKNOWN if thinned else INFINITE


def is_endless(last: Node) -> bool:
    """Also where the length counts as unknown, as after `filter`. Later stages must not work
    out a length from this, or `split` and `for_rank` would pick other rows than they have."""
    if (size := last.cardinality()) != UNKNOWN:
        return size == INFINITE
    return bool(last.inputs) and last.traits().endless_if(list(map(is_endless, last.inputs)))


def stored_stages(last: Node) -> list[Node]:
    """Those that a state knows of."""
    return [node for node in walk(last) if not node.traits().transparent]


def held_bytes(last: Node) -> int:
    """About how much data the plan keeps alive."""
    blocks = (node.traits().held for node in (walk(last) if last.inputs else [last]))
    return sum(block.nbytes for block in blocks if block)
