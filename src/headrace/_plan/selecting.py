"""Picking rows by position: a worker's, a rank's, a Ray task's, or those of a permutation.

`Strides` ascend, so any plan can give them, if need be by making every row. Other indices come from
a source of row numbers, and are only for a plan with a `row_count`.

A process cannot know of a failure in work that it skips. So here a failure always takes up one
position, and stands for the whole of a batch. How far down the strides pass must not depend on
their period, or the output after a failure would.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from headrace._core.blocks import Failure
from headrace._core.errors import ArgumentError
from headrace._plan.cursor import Cursor, counting, picking
from headrace._plan.indices import Strides
from headrace._plan.node import Node, Stage, operator
from headrace._plan.protocol import Chunks, Demand, Position
from headrace._plan.run import Run
from headrace._plan.traits import Resume
from headrace._plan.walks import walk


def select(node: Node, indices: Strides | Node) -> Node:
    if selected := node.select(indices):
        return selected
    assert isinstance(indices, Strides)
    hoisted = node.hoisted()
    return select(hoisted, indices) if hoisted else KeepRows(node, indices, origin=node.origin)


def count_rows(node: Node, read: bool = True) -> int:
    """`Node.row_count`, which raises where there is no random access."""
    if (size := node.row_count(read)) is not None:
        return size
    traits, remedy = node.traits(), f"Put global_shuffle before {node.kind}"
    if traits.batches:
        remedy += " (for class folders, with batch_size=None)"
    elif traits.shuffles and traits.keeps_rows:  # To move it would mix rows that were apart.
        remedy = "Leave shuffle out, and hold rows apart with split"
    else:
        remedy += " or cache between them"
    raise no_access(f"{node.where()},", remedy if node.inputs else "Put cache after it")


def no_access(what: str, remedy: str = "") -> ArgumentError:
    return ArgumentError(
        f"global_shuffle needs random access, which {what} does not give. "
        + (f"{remedy}, or use" if remedy else "Use")
        + " shuffle, with shuffle_splits before it for files"
    )


def _require_alike(last: Node) -> None:
    for node in walk(last):
        if node.traits().resume is Resume.NEVER:
            raise ArgumentError(
                f"{node.where()}, cannot repeat its output, so several "
                "workers would lose some rows and give others twice. Use at most one worker, or "
                "do without pipes and deterministic=False"
            )


@operator("dealt", stored=False)
class KeepRows(Stage):
    strides: Strides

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
                    # This row is one that `skip` leaves out, and it would not count a failure.
                    raise item.release()
                kept = strides.count(done + size) - first
                if kept == size:
                    yield item, counting(after, done)
                elif kept and not isinstance(item, Failure):
                    rows = strides.positions(np.arange(first, first + kept)) - done
                    yield item.take(rows), picking(counting(after, done), rows)
                done += size
        strides.tell(done)
