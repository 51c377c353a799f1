"""A row of the results, and the ways to write a figure."""

from __future__ import annotations

from dataclasses import dataclass

MEMORY, GIL = "Memory", "Share of CPU time with the GIL"
SLACK = 1.1
"""What "no more memory" allows for: threads and the allocator vary from run to run."""
STREAM_BYTES = 300e6
"""The most that a process may hold to stream a file."""


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    beside: str = ""
    ratio: float | None = None
    reach: float | None = None
    aim: float | None = None
    name: str = ""
    """Only a speed has one: its key in `limits.toml` and among the headlines. Its goals are
    the least that its ratio should be, where those of a cost are the most."""
    seconds: float | None = None
    """Of our best pass."""
    bare_seconds: float | None = None
    """To merely read the same bytes."""
    group: str = ""
    """By default, that of its case."""

    def strongest(self) -> str:
        """The first of the peers that it stands beside, with its figure."""
        return self.beside.partition("; ")[0]

    def meets(self, goal: float) -> bool:
        assert self.ratio is not None
        return self.ratio >= goal if self.name else self.ratio <= goal


def memory(work: str, peak: float, base: float, what: str, times: float = 1) -> Row:
    """`peak` may be `times` as many bytes as `base`, which `what` describes."""
    beside = f"{megabytes(base)} {what}"
    return Row(work, megabytes(peak), beside, peak / base, times, group=MEMORY)


def flat(base: float) -> float:
    """How many times `base` a longer stream may hold."""
    return min(SLACK, STREAM_BYTES / base)


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(seconds * 1000)} ms"


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"
