"""What planners may know of a stage. They ask this, and not its type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from headrace._core.blocks import Block


class Resume(Enum):
    SEEK = "seek"
    REPLAY = "replay"
    NEVER = "not at all"


class Traits(NamedTuple):
    """With the defaults, a stage is left where it is and sees every row."""

    resume: Resume = Resume.SEEK
    rereads: int = 0
    """If it replays: about how many rows, where that does not grow with the pass."""
    saves_values: bool = False
    """Its position may take up `Run.position_bytes`."""
    reorders: bool = False
    """It may put other rows at a position in another epoch."""
    pins_epoch: bool = False
    """Its input is always read as in the first epoch."""
    json_values: bool = False
    """Its rows may differ in their keys and nulls, and may still share a batch."""
    gives_nulls: bool = False
    """It may give None where its spec has a value."""
    may_drop_all: bool = False
    endless_if: Callable[[Sequence[bool]], bool] = all
    """Where its length is unknown: whether it is endless, given which of its inputs are."""

    # What it does to rows. Each of these lets some planner skip or move work.
    elementwise: bool = False
    """It gives a row or a failure for each row, whatever the rows around it are."""
    row_local: bool = False
    """What becomes of a row depends on that row alone, so it can run on any range of them."""
    keeps_rows: bool = False
    """It gives each row once, as one element, though perhaps in another order."""
    only_picks: bool = False
    """It picks and orders rows without reading them, so leaving some out saves little."""
    counts: bool = False
    """Its position only counts rows, and so holds for other rows too."""
    exact_partitions: bool = False
    """Its partitions together have the very elements of the whole. `row_local` implies it."""
    compares: bool = False
    """The values or sizes of its input's elements decide which rows there are."""
    expands: bool = False
    """It is elementwise and makes rows much larger, so a `shuffle` after it runs before it."""
    transparent: bool = False
    """It changes no element, and so states leave it out."""

    # What it is to the checks of epochs, seeds and ranks.
    shuffles: bool = False
    """It only shuffles, which a `global_shuffle` after it would undo."""
    shuffled_by_default: bool = False
    """It is a list of files that is shuffled because nobody said otherwise."""
    draws_per_row: bool = False
    """Its random numbers are keyed by a row's number, and go into the row and not the order."""
    batches: bool = False
    zips: bool = False
    lanes: bool = False
    limit: int | None = None
    """The rows after which it breaks its input's pass off."""
    part: tuple[int, int] | None = None
    """The count and index, if it gives one of several parts."""
    by_position: bool = False
    """It cuts that part by position, so all parts must draw alike before it."""

    # What `strict=False` may change.
    allows_changes: bool = False
    """Its own `changeable` fields, and those of later stages."""
    names: tuple[str, ...] = ()
    """Those of its inputs, which may come and go."""

    # What a source has.
    reads_files: bool = False
    reads_groups: bool = False
    """It reads whole groups of rows, so selecting fewer of those saves no reading."""
    sharded: bool = False
    """Another library has given it this rank's rows alone."""
    checksummed: bool = False
    """A state has a checksum of its rows, since only a replay can tell that they are the same."""
    identity: Callable[[], str] | None = None
    """Tells its data from other data, which a state compares as it does files."""
    held: Block | None = None
    """The rows that it keeps in memory."""
