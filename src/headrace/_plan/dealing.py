"""What `Node.select` falls back on: making every row, and keeping some."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError
from headrace._plan.cursor import Cursor, counting, picking
from headrace._plan.node import UNKNOWN, Node, Resume, Stage, operator, walk
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.turns import Turns


def _require_alike(last: Node) -> None:
    for node in walk(last):
        if node.resume() is Resume.NEVER:
            raise ArgumentError(
                f"{node.label()}, added at {node.origin}, cannot repeat its output, so several "
                "workers would lose some rows and give others twice. Use at most one worker, or "
                "do without pipes and deterministic=False"
            )


@operator("dealt", stored=False)
class Dealt(Stage):
    turns: Turns

    def cardinality(self) -> int:
        return UNKNOWN

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, done = at or (None, 0)
        turns = self.turns
        if turns.shared:
            _require_alike(self.source)
            run = replace(run.vetted_by(_require_alike), twinned=True)
        with Cursor(self.source, run, upstream) as source:
            while done < turns.end:
                first = turns.count(done)
                want = turns.position(first + demand.want - 1) + 1 - done
                if not (chunk := source.pull(want, turns.end - done)):
                    break
                item, after = chunk
                size = len(item)
                if isinstance(item, Failure) and done < turns.begin and not turns.anew:
                    # No one has this turn, and `skip` would not have counted the failure.
                    raise item.release()
                kept = turns.count(done + size) - first
                if kept == size:
                    yield item, counting(after, done)
                elif kept and not isinstance(item, Failure):
                    rows = turns.positions(np.arange(first, first + kept)) - done
                    yield item.take(rows), picking(counting(after, done), rows)
                done += size
        turns.tell(done)
