"""Random access to a part of a `split`, whose row numbers are packed as offsets are."""

from __future__ import annotations

import numpy as np

from headrace._core.blocks import Block, Columns
from headrace._core.specs import Spec, TensorSpec
from headrace._formats.indexed.offsets import Offsets, packed
from headrace._ops.access import Access, Picked, access, blocked_by, no_access
from headrace._ops.indexed import Indexed, Which, indices
from headrace._ops.partition import Split
from headrace._plan.node import operator
from headrace._plan.protocol import ALL
from headrace._plan.run import Run

_ROWS_AT_ONCE = 1 << 16


@operator("members", stored=False)
class _Members(Indexed):
    offsets: Offsets

    def spec(self, guess: bool) -> Spec:
        return TensorSpec((), np.int64)

    def cardinality(self) -> int:
        return self.offsets.count

    def rows(self, run: Run, which: Which) -> Block:
        found = self.offsets.locate(np.ascontiguousarray(indices(which)))
        assert found
        return Columns(found[0], len(which))


@access.register
def _split(node: Split) -> Access:
    if node.key is not None:
        raise blocked_by(node)
    below = access(node.source)

    def members() -> _Members:
        if (size := below.size()) >= ALL:
            raise no_access("a split of a dataset that has no end")
        kept: tuple[int, _Members] | None = node.__dict__.get("_members")
        if not kept or kept[0] != size:
            firsts = range(0, size, _ROWS_AT_ONCE)
            runs = (at + node.choose(at, min(size - at, _ROWS_AT_ONCE)) for at in firsts)
            kept = node.__dict__["_members"] = size, _Members(packed(0, runs, size, None))
        return kept[1]

    return Access(lambda: members().size(), lambda numbers: below.rows(Picked(members(), numbers)))
