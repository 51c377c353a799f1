"""What the elementwise stages that draw for each row share."""

from __future__ import annotations

from headrace._ops.elementwise import Elementwise
from headrace._ops.shard import partitioned
from headrace._ops.zip import Enumerate
from headrace._plan.fields import per_node
from headrace._plan.indices import Share
from headrace._plan.node import Node, Stage
from headrace._plan.random_state import RandomState
from headrace._plan.run import Run
from headrace._plan.traits import Traits


class Drawing(Elementwise):
    """A row's draws are keyed on its number. An operator lists this as its first base, and declares
    the two fields itself, so that they keep their place among its own."""

    random_state: RandomState
    part: tuple[int, ...]
    """Which share this runs on, so that the shares' draws differ."""

    def traits(self) -> Traits:
        return super().traits()._replace(draws_per_row=True, row_local=False)

    def partition(self, share: Share) -> Node | None:
        return partitioned(self, share, part=(*self.part, share.total, share.number))

    @per_node
    def _reading(self) -> Node:
        return Enumerate(self.source)

    def _numbered(self, kind: type[Stage]) -> Stage:
        """As a stage of that kind, whose rows come with their numbers."""
        given = self.arguments()
        given["source"] = self._reading()
        return self.copied_as(kind(**given))

    def _key_for(self, run: Run, name: str) -> int:
        return run.key(self.random_state, name, *self.part, *run.salts.get(self.random_state, ()))
