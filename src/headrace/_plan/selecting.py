"""What `Node.select` falls back on: making every row, and keeping some."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError
from headrace._plan.cursor import Cursor, counting, picking
from headrace._plan.indices import Strides
from headrace._plan.node import UNKNOWN, Node, Resume, Stage, operator, walk
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run


def _require_alike(last: Node) -> None:
    for node in walk(last):
        if node.resume() is Resume.NEVER:
            raise ArgumentError(
                f"{node.label()}, added at {node.origin}, cannot repeat its output, so several "
                "workers would lose some rows and give others twice. Use at most one worker, or "
                "do without pipes and deterministic=False"
            )


@operator("dealt", stored=False)
class KeepRows(Stage):
    strides: Strides

    def cardinality(self) -> int:
        return UNKNOWN

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        upstream, done = at or (None, 0)
        strides = self.strides
        if strides.shared:
            _require_alike(self.source)
            run = replace(run.validated_by(_require_alike), replicated=True)
        with Cursor(self.source, run, upstream) as source:
            while done < strides.end:
                first = strides.count(done)
                want = strides.position(first + demand.want - 1) + 1 - done
                if not (chunk := source.pull(want, strides.end - done)):
                    break
                item, after = chunk
                size = len(item)
                if isinstance(item, Failure) and done < strides.begin and not strides.anew:
                    # No one has this turn, and `skip` would not have counted the failure.
                    raise item.release()
                kept = strides.count(done + size) - first
                if kept == size:
                    yield item, counting(after, done)
                elif kept and not isinstance(item, Failure):
                    rows = strides.positions(np.arange(first, first + kept)) - done
                    yield item.take(rows), picking(counting(after, done), rows)
                done += size
        strides.tell(done)
