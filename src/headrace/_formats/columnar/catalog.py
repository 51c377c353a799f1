"""What a columnar format provides: a schema, and groups of rows to read columns of."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from headrace._core.arrays import Array
from headrace._core.errors import ArgumentError
from headrace._formats import arrow
from headrace._formats.columnar.filters import Filters
from headrace._formats.columnar.matching import Bounds, Conditions, Expression, Matcher
from headrace._plan.protocol import ALL

if TYPE_CHECKING:
    from headrace._schema.unischema import Unischema


@dataclass(frozen=True, slots=True)
class Group:
    """Rows that are stored together, and are read by one thread."""

    path: str
    number: int
    """Within its file."""
    rows: int
    partition: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    """The unescaped text of each `field=value` folder above the file."""
    first: int = 0
    """The number of its first row within its file."""


@dataclass(frozen=True, slots=True)
class Wanted:
    """A format may leave out the rows that lie outside of this range, or that cannot match."""

    start: int
    stop: int
    matcher: Matcher | None
    block_bytes: int | None
    """About how large a piece may be."""
    threads: bool
    """Whether a large group may be spread over several."""


Pieces = Generator[tuple[int, int, dict[str, Any]], None, None]
"""In order: the number of a row within its group, how many rows start there, and their arrays."""


class Catalog(ABC):
    """A table as it was when it was first looked at. Making one reads nothing.

    A format gives the abstract parts, and `bounds` if it has statistics. Threads may share one.
    """

    def __init__(self) -> None:
        self._matchers: dict[int, tuple[Filters, Matcher]] = {}

    @property
    @abstractmethod
    def files(self, in_state: bool = False) -> Sequence[str]:
        """The data files, in order. This opens none."""

    @property
    @abstractmethod
    def schema(self) -> Any:
        """The `pyarrow.Schema` of the stored values, with the partition columns first."""

    @property
    @abstractmethod
    def metadata(self) -> Mapping[bytes, bytes]:
        """What is stored for the table as a whole."""

    @property
    @abstractmethod
    def unischema(self) -> Unischema | None: ...

    @property
    def companions(self) -> Sequence[str]:
        """The other files that decide which rows there are."""
        return ()

    @property
    def nulls_are_nan(self) -> bool:
        """Whether its writer stores NaN and NaT as nulls, as pandas does."""
        return False

    @property
    def partition_names(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def groups_in(self, path: str) -> Sequence[Group]:
        """Raises if this file could not be opened, which spoils no other."""

    @abstractmethod
    def pieces(self, group: Group, columns: Sequence[str], wanted: Wanted) -> Pieces:
        """With the types of `schema`. There is at least one column, and none is among `folders`."""

    def folders(self, group: Group) -> Mapping[str, Any]:
        """An array of one cell for each column that the group's path gives."""
        return {}

    def stamp(self, path: str) -> str | None:
        """What a file was like when it was opened, as `plan.state.stamp_of` tells it."""
        return None

    def bounds(self, group: Group, column: str) -> Bounds:
        return Bounds()

    @property
    def groups(self) -> Sequence[Group]:
        """Through the files in order, as petastorm numbers them."""
        kept: dict[str, list[Group]] = self.__dict__
        if "_groups" not in kept:
            kept["_groups"] = [group for path in self.files for group in self.groups_in(path)]
        return kept["_groups"]

    def require(self, columns: Iterable[str]) -> None:
        """Raises unless these columns can be read."""
        names = self.schema.names
        known = set(names)
        for name in columns:
            if name not in known:
                shown = get_close_matches(name, names, 20, 0) if len(names) > 20 else names
                raise ArgumentError(
                    f"{self.files[0]}: there is no column {name!r}. It has "
                    + ", ".join(map(repr, shown))
                    + " and more" * (len(shown) < len(names))
                )

    def matcher(self, filters: Filters) -> Matcher:
        # By identity, since a long list of values is slow to hash.
        if id(filters) not in self._matchers:
            self.require(condition[0] for all_of in filters.any_of for condition in all_of)
            made: Matcher = (
                Expression(filters.expression, self.schema)
                if filters.expression
                else Conditions(filters, self.schema)
            )
            self.require(made.columns)
            self._matchers[id(filters)] = filters, made
        return self._matchers[id(filters)][1]

    def may_match(self, group: Group, filters: Filters | None) -> bool:
        """False only if no row passes. It reads no rows."""
        return filters is None or self.matcher(filters).may_pass(
            self.folders(group), lambda column: self.bounds(group, column)
        )

    def read(
        self,
        group: Group,
        columns: Sequence[str] | None,
        filters: Filters | None = None,
        block_bytes: int | None = None,
    ) -> Generator[Any, None, None]:
        """The stored values of the rows that pass, as record batches, none of which is empty."""
        columns = self.schema.names if columns is None else list(columns)
        self.require(columns)
        with closing(self.scan(group, columns, filters, block_bytes)) as found:
            for rows, cells in found:
                yield pa.record_batch(cells or {"": pa.nulls(len(rows))}).select(columns)

    def scan(
        self,
        group: Group,
        columns: Sequence[str],
        filters: Filters | None = None,
        block_bytes: int | None = None,
        start: int = 0,
        stop: int = ALL,
        threads: bool = False,
    ) -> Generator[tuple[range | Array, dict[str, Any]], None, None]:
        """As `read`, from row `start` to `stop`: the rows' numbers, and each column's array."""
        matcher = self.matcher(filters) if filters else None
        tested = matcher.columns if matcher else []
        wanted = Wanted(start, stop, matcher, block_bytes, threads)
        with closing(self._cells(group, [*dict.fromkeys([*columns, *tested])], wanted)) as pieces:
            for done, count, cells in pieces:
                low, high = max(start - done, 0), min(stop - done, count)
                rows: range | Array = range(done + low, done + high)
                if low < high and high - low < count:
                    cells = {name: array[low:high] for name, array in cells.items()}
                kept = {name: cells[name] for name in columns}
                if matcher and low < high:
                    passed = matcher.rows({name: cells[name] for name in tested}, high - low)
                    if not passed.all():
                        rows, mask = np.flatnonzero(passed) + done + low, arrow.flag_array(passed)
                        kept = {name: arrow.filtered(array, mask) for name, array in kept.items()}
                if len(rows):
                    yield rows, kept
                if done + count >= stop:
                    return

    def _cells(self, group: Group, columns: list[str], wanted: Wanted) -> Pieces:
        folders = {name: cell for name, cell in self.folders(group).items() if name in columns}

        def repeated(count: int) -> dict[str, Any]:
            return {name: pa.repeat(cell[0], count) for name, cell in folders.items()}

        if stored := [name for name in columns if name not in folders]:
            with closing(self.pieces(group, stored, wanted)) as pieces:
                for done, count, cells in pieces:
                    yield done, count, cells | repeated(count)
            return
        step = max((wanted.block_bytes or ALL) // 32, 1)
        for done in range(0, group.rows, step):
            yield done, (count := min(step, group.rows - done)), repeated(count)
