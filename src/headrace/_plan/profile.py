"""Where a pipeline's time goes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from time import perf_counter

from headrace._core.blocks import Failure
from headrace._plan.cursor import Cursor
from headrace._plan.epochs import dry_run
from headrace._plan.node import Node
from headrace._plan.protocol import ALL
from headrace._plan.ranks import ranked
from headrace._plan.recorder import Recorder
from headrace._plan.walks import walk


@dataclass(frozen=True)
class StageProfile:
    name: str
    origin: str
    """The user's line that added it."""
    rows: int
    seconds: float
    """Its own work, summed over threads."""


@dataclass(frozen=True, repr=False)
class Profile:
    """What `Dataset.profile` measured. Printing it gives a table."""

    stages: tuple[StageProfile, ...]
    elements: int
    seconds: float
    bottleneck: StageProfile
    advice: str

    def __repr__(self) -> str:
        total = sum(stage.seconds for stage in self.stages) or 1.0
        width = max(5, *(len(stage.name) for stage in self.stages))
        rows = (
            f"{s.name:{width}}  {s.rows:>11,}  {s.seconds:>8.3f}  {s.seconds / total:>5.0%}"
            for s in self.stages
        )
        slowest = self.bottleneck
        return "\n".join(
            [
                f"{'stage':{width}}  {'rows':>11}  {'seconds':>8}  share",
                *rows,
                f"{self.elements:,} elements in {self.seconds:.3f} s.",
                f"The bottleneck is {slowest.name}, added at {slowest.origin}. {self.advice}",
            ]
        )


def profile(last: Node, count: int | None, seconds: float) -> Profile:
    nodes = walk(last)
    recorder = Recorder(nodes)
    elements, limit, start = 0, count or ALL, perf_counter()
    with replace(dry_run(last), recorder=recorder).scope() as run, Cursor(last, run) as cursor:
        while elements < limit and perf_counter() - start < seconds:
            chunk = cursor.pull(1, limit - elements)
            if chunk is None:
                break
            if isinstance(chunk[0], Failure):
                raise chunk[0].release()
            elements += len(chunk[0])
        spent = perf_counter() - start
    stages = {
        n: StageProfile(n.label(), n.origin, recorder.rows[n], recorder.seconds[n]) for n in nodes
    }
    slowest = max(nodes, key=lambda node: stages[node].seconds)
    advice = _advice(slowest)
    if (rank := ranked(last)) and (note := rank.note()):
        advice = f"for_rank {note}. {advice}"
    return Profile(tuple(stages.values()), elements, spent, stages[slowest], advice)


def _advice(node: Node) -> str:
    """What to try when this stage is the slowest, by the options that it has."""
    given, traits, tips = node.arguments(), node.traits(), []
    if given.get("vectorized") is False:
        tips.append("If it can take many rows at once, pass vectorized=True.")
    if given.get("processes"):
        tips.append("Raise num_parallel_calls.")
    elif given.get("num_parallel_calls", 0) in (None, 1):
        plain = ", with processes=True for plain Python" * ("processes" in given)
        tips.append(f"Pass num_parallel_calls=hr.AUTOTUNE{plain}.")
    elif "processes" in given:
        tips.append("If it holds the GIL, as plain Python does, pass processes=True.")
    elif traits.row_local and traits.may_drop_all and "map_func" in given:
        tips.append("Make each inner dataset longer, or use interleave with num_parallel_calls.")
    if traits.shuffles:
        tips.append("Shuffle before the stages that make elements large, or use a smaller buffer.")
    elif node.functions() and not node.inputs:
        tips.append("Yield many rows at once and unbatch, or move its work to a parallel map.")
    elif traits.expands and traits.elementwise:
        tips.append("It runs on all cores. Give it more, or store the images at a smaller size.")
    elif traits.reads_files:
        tips.append("Read only the columns that you need. If the rows fit, put cache() after it.")
    elif node.functions():
        tips.append("If its results can be kept, put cache() after it.")
    return " ".join(tips) or (
        "It runs no code of yours. Batch earlier, so that it handles fewer elements, and end the "
        "pipeline with prefetch, so that it runs while your model does."
    )
