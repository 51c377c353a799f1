"""A plan as a table."""

from __future__ import annotations

from headrace._core import specs
from headrace._plan.describe import describe
from headrace._plan.node import INFINITE, UNKNOWN, Node
from headrace._plan.walks import shown_length, walk


class Printed(str):
    """Text that has just been printed, so that a prompt need not show it again."""

    __slots__ = ()

    def __repr__(self) -> str:
        return ""


def explain(last: Node) -> str:
    nodes = walk(last)
    number = {node: at for at, node in enumerate(nodes, 1)}
    table = [("#", "from", "spec", "cardinality", "resumes by", "stage")]
    table += [
        (
            str(number[node]),
            ",".join(str(number[part]) for part in node.inputs),
            _spec(node),
            {INFINITE: "infinite", UNKNOWN: "unknown"}.get(size := shown_length(node), str(size)),
            node.traits().resume.value,
            describe(node, exact=False),
        )
        for node in nodes
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _spec(node: Node) -> str:
    try:
        return specs.show(node.spec(guess=True))
    except (ValueError, OSError):  # The plan is worth seeing all the more.
        return specs.show(node.spec(guess=False))
