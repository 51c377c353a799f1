"""`for_rank`, which rewrites the plan before it so that a rank makes only its own slices.

The stages between it and the batches are taken off. Those that count go back on first, and then
those that work on each batch. A `map` among them gets whole batches, which are sliced after it.
"""

from __future__ import annotations

from dataclasses import field, replace
from functools import partial
from typing import cast

from headrace._core import specs
from headrace._core.errors import ArgumentError, SpecError
from headrace._core.properties import cached_property
from headrace._core.specs import Spec
from headrace._ops.bases import SameLength
from headrace._ops.batch import Batch, Batching, Rebatch, Unbatch
from headrace._ops.elementwise import Elementwise
from headrace._ops.filter import IgnoreErrors
from headrace._ops.global_shuffle import GlobalShuffle, placeholder_plan
from headrace._ops.group import Buckets
from headrace._ops.padding import PaddedBatch, RaggedBatch, SparseBatch, is_fixed
from headrace._ops.ranks.lanes import Lanes, RankLanes, batch_sizes, batchings
from headrace._ops.ranks.rows import Counted, Streamed, obstacle, rows_before
from headrace._ops.ranks.slicing import DropShort, RankInfo, Sliced
from headrace._ops.take import Repeat, Skip, Take
from headrace._plan import checks
from headrace._plan.changes import allows_changes, counted_in_batches
from headrace._plan.cursor import Cursor, passed_on
from headrace._plan.fields import arg
from headrace._plan.indices import EVERY, Strides
from headrace._plan.node import INFINITE, UNKNOWN, Node, Stage, operator
from headrace._plan.protocol import ALL, After, Chunks, Demand, Position
from headrace._plan.ranks import Ranked, ranked, stepping
from headrace._plan.run import Run
from headrace._plan.selecting import select
from headrace._plan.traits import Resume
from headrace._plan.walks import is_endless, replaced, walk

_WITHIN_BATCH = "Use ignore_errors(within_batch=True), directly after batch"


@operator("for_rank")
class ForRank(Ranked):
    pad: bool = arg(checks.flag, False)
    same_shapes: bool = field(default=False, metadata={"check": checks.flag, "elastic": True})

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.rank < self.world_size:
            raise ArgumentError(
                f"rank must be from 0 to {self.world_size - 1} where world_size is "
                f"{self.world_size}, not {self.rank}"
            )
        if earlier := ranked(self.source):
            raise ArgumentError(f"these batches are a rank's already, since {earlier.origin}")
        self._require_dividing()
        try:
            specs.unbatched((base := self._layers[0]).spec(guess=False))
        except SpecError as error:
            raise ArgumentError(
                f"for_rank cannot slice what {base.label()} gives: {error}. Put it after for_rank"
            ) from None
        _require_alike(self.source)

    def require_own_lanes(self) -> None:
        base, _, working = self._layers
        stage = next((stage for stage in working if not stage.traits().transparent), None)
        if stage and isinstance(base, Lanes) and self.world_size > 1:
            raise ArgumentError(
                f"{stage.where()}, works on whole batches, so every rank "
                "would have to run all the lanes. Put it after for_rank, or in each lane"
            )

    @cached_property
    def placeholder(self) -> ForRank:
        return cast(ForRank, placeholder_plan(self))

    def _require_dividing(self) -> None:
        if not (found := batchings(self.source)):
            raise ArgumentError(
                "for_rank slices global batches, so it must follow batch or from_lanes. "
                "If the elements are batches already, add rebatch"
            )
        for stage in found:
            lanes = isinstance(stage, Lanes)
            for size in [len(stage.inputs)] if lanes else batch_sizes(stage):
                if size % self.world_size:
                    by_tokens = isinstance(stage, Buckets) and bool(stage.max_tokens)
                    raise ArgumentError(
                        f"the {'lane count' if lanes else 'batch size'} {size}, given at "
                        f"{stage.origin}, does not divide among world_size={self.world_size} ranks"
                        + f". Give it batch_size_multiple={self.world_size}"
                        * by_tokens
                    )

    @cached_property
    def _layers(self) -> tuple[Node, list[Stage], list[Stage]]:
        """What makes the batches, and the stages after it that count and that work, in order."""
        base, counting, working = self.source, list[Stage](), list[Stage]()
        while isinstance(base, Stage) and (traits := base.traits()).counts:
            if traits.elementwise and not traits.draws_per_row:
                working.insert(0, base)
            elif not traits.keeps_rows:
                counting.insert(0, base)
            else:
                break
            base = base.source
        return base, counting, working

    def _runs_all_lanes(self) -> bool:
        """Whether only running all lanes tells how many steps there are."""
        base, counting, _ = self._layers
        first = next((stage for stage in counting if not isinstance(stage, Skip)), None)
        assert isinstance(base, Lanes)
        steps = base.steps(RankInfo.of(0, 1, self.pad))
        return steps == UNKNOWN and not (isinstance(first, Take) and first.count >= 0)

    def waste(self) -> str | None:
        """Why this rank does other ranks' work too, if it does."""
        base = self._layers[0]
        if isinstance(base, Lanes):
            return (
                "the lanes' lengths are not known, so each rank runs all lanes to end at the same "
                "step. Put repeat() in each lane, or take(steps) before for_rank"
                if self._runs_all_lanes()
                else None
            )
        whole = f"each rank makes the whole of every batch for {base.where()}. "
        if isinstance(base, Buckets):
            return whole + "It needs the length of every row, so put a costly map after for_rank"
        if isinstance(base, IgnoreErrors):
            return whole + _WITHIN_BATCH
        if not isinstance(base, Batching) or not (_divides(base) or _has_open_size(base)):
            return (
                whole + "Only take, skip, repeat, map and prefetch are passed on the way to batch"
            )
        if stage := obstacle(rows_before(base)):
            work = "reads all files in" if stage.traits().reads_files else "runs all rows through"
            return f"each rank {work} {stage.where()}. " + (
                _WITHIN_BATCH
                if isinstance(stage, IgnoreErrors)
                else "Use global_shuffle directly on the source, or from_lanes"
            )
        return None

    def warning(self) -> str:
        """What can be told while the plan is built, when no file is read."""
        waste = self.placeholder.waste() if self.world_size > 1 else None
        return f"cannot be pushed down: {waste}" if waste else ""

    def note(self) -> str:
        if (warning := self.warning()) or self.world_size == 1:
            return warning
        shuffles = (node for node in walk(self) if isinstance(node, GlobalShuffle))
        if isinstance(self._layers[0], Lanes) or not any(node.row_groups() for node in shuffles):
            return ""
        return (
            "has each rank read all the groups of global_shuffle. To divide them, use from_lanes, "
            "with partition before global_shuffle in each lane"
        )

    @cached_property
    def lowered(self) -> Node:
        """The plan that this rank runs. Its stages are the same at every world size, so that its
        positions have one form."""
        base, _, working = self._layers
        rank_info = own = RankInfo.of(self.rank, self.world_size, self.pad)
        sees_all = any(not stage.traits().transparent for stage in working)
        if sees_all or (self.same_shapes and _has_open_size(base)):
            rank_info = own.whole()
        node: Node
        if isinstance(base, Lanes):
            runs_all = self._runs_all_lanes() or (rank_info.world_size == 1 and not rank_info.pad)
            node = self._counted(base.stand_in(RankLanes(base, rank_info, runs_all)), False)
        elif isinstance(base, Batching) and _divides(base):
            node = self._from_rows(base, rank_info)
        elif isinstance(base, Batching) and _has_open_size(base):
            node = OwnPadding(self._from_rows(base, rank_info), self._from_batches(rank_info))
        else:
            node = self._from_batches(rank_info)
        for stage in working:
            node = stage.altered(source=node)
        return node if rank_info == own else self.stand_in(Sliced(node, own, batch_sizes(base), 0))

    def _from_rows(self, base: Batching, rank_info: RankInfo) -> Node:
        # A last batch that is dropped still counts for a `take` or `skip` after `repeat`.
        repeats = [isinstance(stage, Repeat) for stage in self._layers[1]]
        marks = self._may_drop() and repeats != sorted(repeats)
        rows = rows_before(base)
        total = rows.cardinality()
        counted = total == INFINITE or (total != UNKNOWN and not obstacle(rows))
        # The position of `Counted` has a count of rows, which depends on the batch size.
        slices = (Counted if counted and not allows_changes(rows) else Streamed)(
            rows, base, rank_info, marks
        )
        return self._counted(self.stand_in(slices), marks)

    def _from_batches(self, rank_info: RankInfo) -> Node:
        base, marks = self._layers[0], self._may_drop()
        slices = Sliced(
            counted_in_batches(base), rank_info, batch_sizes(base), _short(base) * marks
        )
        return self._counted(self.stand_in(slices), marks)

    def _counted(self, node: Node, marks: bool) -> Node:
        for stage in self._layers[1]:
            node = stage.altered(source=node)
        return DropShort(node) if marks else node

    def require_equal_steps(self, regrouping: Batching) -> None:
        """For a later stage that cuts a rank's rows into other batches."""
        placeholder, (base, counting, _) = self.placeholder, self._layers
        if self.world_size > 1 and _has_gaps(self) and not (self.pad or is_endless(regrouping)):
            raise ArgumentError(
                f"{regrouping.kind} after for_rank can give the ranks different numbers of steps, "
                "which hangs the job, since ignore_errors makes some slices shorter. Leave it out"
            )
        if self.world_size == 1 or isinstance(base, Lanes) or not placeholder._may_drop():
            return
        if isinstance(base, Batching) and (rest := _last_rows(base)) is not None:
            if rest < self.world_size or not rest % self.world_size:
                return
            # The first rank has one row more than the last.
            rows, (size, *others) = rows_before(base).cardinality(), regrouping.sizes()
            same = (rows // self.world_size + regrouping.drop_remainder) % size > 0
            if same and not (counting or others):
                return
        if not is_endless(regrouping):
            raise ArgumentError(
                f"{regrouping.kind} after for_rank can give the ranks different numbers of steps, "
                "which hangs the job, since the slices of a last batch differ by a row. Pass "
                f"drop_remainder=True to the {base.where()}."
            )

    def _may_drop(self) -> bool:
        return not self.pad and not all(
            isinstance(stage, Batching) and _last_rows(stage) == 0
            for stage in batchings(self.source)
        )

    def spec(self, guess: bool) -> Spec:
        return (self if guess else self.placeholder).lowered.spec(guess)

    def cardinality(self) -> int:
        batches = self.source.cardinality()
        if isinstance(self._layers[0], Lanes):
            return self.lowered.cardinality()
        if batches < 0 or self.pad or self.world_size == 1:
            return batches
        dropped = self._dropped(self.source, batches)
        return UNKNOWN if dropped is None else batches - dropped

    def _dropped(self, node: Node, count: int) -> int | None:
        """How many of the first `count` batches have fewer rows than ranks, if that can be told."""
        if isinstance(node, Lanes):
            return None
        if isinstance(node, Batching):
            rows = _last_rows(node)
            return rows and int(count == node.cardinality() and rows < self.world_size)
        if isinstance(node, Take | Elementwise):
            return self._dropped(node.source, count)
        if not isinstance(node, Skip | Repeat) or not count:
            return None if count and self._may_drop() else 0
        if isinstance(node, Skip):
            all_, skipped = (self._dropped(node.source, node.count + n) for n in (count, 0))
            return None if all_ is None or skipped is None else all_ - skipped
        length = node.source.cardinality()
        if length == UNKNOWN:
            return None if self._may_drop() else 0
        passes, rest = divmod(count, ALL if length == INFINITE else length)
        each, last = self._dropped(node.source, length), self._dropped(node.source, rest)
        return None if each is None or last is None else passes * each + last

    def expanded(self) -> Node:
        """The plan that `select` is passed to."""
        return Validated(self.lowered)

    def select(self, indices: Strides | Node) -> Node:
        return select(self.expanded(), indices)

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        done = at["step"] if at else 0
        with Cursor(self.select(EVERY), run, at and at["at"]) as source:
            while chunk := source.pull(demand.want, demand.most):
                yield chunk[0], stepping(chunk[1], EVERY, done)
                done += len(chunk[0])


@operator("vetted", stored=False)
class Validated(SameLength):
    """Checks the datasets that functions make as `ForRank` checks the plan."""

    def select(self, indices: Strides | Node) -> Node:
        return Validated(select(self.source, indices))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        run = replace(run.validated_by(_require_alike), replicated=True)
        return passed_on(self.source, run, at, demand)


@operator("own_padding", stored=False)
class OwnPadding(SameLength):
    """Slices that are each padded by themselves. Their positions are `{"own": ...}`.

    Release 0.1.0 cut them from whole batches. A pass from one of its positions goes on that way.
    """

    earlier: Node

    def select(self, indices: Strides | Node) -> Node:
        return OwnPadding(select(self.source, indices), select(self.earlier, indices))

    def chunks(self, run: Run, at: Position, demand: Demand) -> Chunks:
        if at is not None and not isinstance(at, dict):
            yield from passed_on(self.earlier, run, at, demand)
            return
        with Cursor(self.source, run, at and at["own"]) as source:
            while chunk := source.pull(demand.want, demand.most):
                yield chunk[0], partial(_own_at, chunk[1])


def _own_at(after: After, rows: int) -> Position:
    return {"own": after(rows)}


def with_same_shapes(last: Node) -> Node:
    """For a framework that joins the ranks' slices into one array."""
    padded = (n for n in walk(last) if isinstance(n, ForRank) and _has_open_size(n._layers[0]))
    return replaced(last, {node: node.altered(same_shapes=True) for node in padded})


def regrouped(batching: Batching) -> Batching:
    """Refuses batches of a rank's rows that would put the ranks out of step."""
    rows = batching.reading()
    while isinstance(rows, Elementwise):
        rows = rows.source
    if isinstance(rows, Unbatch) and isinstance(node := ranked(rows), ForRank):
        node.require_equal_steps(batching)
    return batching


def _require_alike(last: Node) -> None:
    """Refuses a plan that would give the ranks different global batches."""
    for node in walk(last):
        random_state = getattr(node, "random_state", None)
        if random_state and random_state.drawn:
            raise ArgumentError(
                f"for_rank needs the same draws on all ranks, but the {node.label()} made at "
                f"{node.origin} has no seed. Pass seed= there"
            )
        if node.traits().resume is Resume.NEVER:
            raise ArgumentError(
                "for_rank needs the same rows in the same order on all ranks, which a pipe or "
                f"deterministic=False does not give, as in {node.where()}."
            )


def _divides(batch: Batching) -> bool:
    """Whether a slice of its batch is the batch of a slice of the rows."""
    if isinstance(batch, PaddedBatch):
        return is_fixed(batch.padded_shapes)
    return type(batch) in (Batch, RaggedBatch, Rebatch) and len(batch.sizes()) == 1


def _has_open_size(batch: Node) -> bool:
    """Whether it would divide, but that the longest row decides a size."""
    if isinstance(batch, PaddedBatch):
        return not is_fixed(batch.padded_shapes)
    return isinstance(batch, SparseBatch)


def _has_gaps(last: Node) -> bool:
    return any(isinstance(stage, Batching) and stage.has_gaps for stage in batchings(last))


def _short(node: Node) -> int:
    """How many short batches the stages that cut them can leave in a pass."""
    if batchings(node) == [node]:
        if isinstance(node, Lanes):
            return len(node.lanes)
        return len(node.bucket_batch_sizes) if isinstance(node, Buckets) else 1
    each = sum(map(_short, node.inputs)) if batchings(node) else 0
    return each * node._passes if isinstance(node, Repeat) else each


def _last_rows(batch: Batching) -> int | None:
    """The rows of a short last batch: 0 if there is none, and None if only reading tells."""
    rows = 0 if batch.drop_remainder else rows_before(batch).cardinality()
    if rows in (0, INFINITE):
        return 0
    return None if rows == UNKNOWN or len(batch.sizes()) > 1 else rows % batch.sizes()[0]
