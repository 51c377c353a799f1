"""The keys of a dataset's rows, and where each file has those columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from headrace._core.errors import FormatError
from headrace._formats.csv.dialect import CsvDialect
from headrace._formats.csv.options import CsvOptions
from headrace._formats.table.names import NameIndex


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Numbers repeated names as pandas does: a, a.1, a.2."""
    taken, counts, distinct = set(names), Counter[str](), []
    for name in names:
        while counts[name] and f"{name}.{counts[name]}" in taken:
            counts[name] += 1
        distinct.append(f"{name}.{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return tuple(distinct)


class _HeaderNames(NameIndex):
    def __init__(self, path: str, dialect: CsvDialect) -> None:
        super().__init__(_distinct(dialect.names))
        self.where = f"{path}:{dialect.line}"

    def position(self, column: int | str, since: str = "") -> int:
        if isinstance(column, int):
            if not -len(self.names) <= column < len(self.names):
                raise self.error(f"columns has {column}, and there are {len(self.names)} columns")
            return column % len(self.names)
        if not (found := self.find(column)):
            raise self.error(f"no column is named {column!r}{since}. The header has {self}")
        if len(found) > 1:
            raise self.error(f"{column!r} fits several names. Spell it as the header does")
        return found[0]

    def error(self, message: str) -> FormatError:
        return FormatError(f"{self.where}: {message}")


@dataclass(frozen=True, slots=True)
class Keys:
    """The first file gives the keys. In the others, columns are found by name."""

    keys: tuple[str, ...]
    names: tuple[str, ...]
    """The whole header of the first file."""
    positions: tuple[int, ...]
    where: str
    every: bool

    @classmethod
    def of(cls, path: str, dialect: CsvDialect, options: CsvOptions) -> Keys:
        names = _HeaderNames(path, dialect)
        given = {names.position(name): name for name in reversed(options.given_names)}
        positions = tuple(map(names.position, options.columns or range(len(dialect.names))))
        keys = _distinct([given.get(at, dialect.names[at]) for at in positions])
        return cls(keys, dialect.names, positions, names.where, options.columns is None)

    @property
    def named(self) -> list[str]:
        """The names that a header should have: not those made up for columns without one."""
        return [self.names[at] for at in self.positions if self.names[at] != f"column_{at}"]

    def positions_in(self, path: str, dialect: CsvDialect) -> Sequence[int]:
        if dialect.names == self.names:
            return self.positions
        names = _HeaderNames(path, dialect)
        first, since = _distinct(self.names), f", as one is in {self.where}"
        positions = [names.position(first[at], since) for at in self.positions]
        if len(set(positions)) < len(positions):
            raise names.error(f"two columns of {self.where} have one name here")
        if self.every and (others := set(range(len(dialect.names))) - set(positions)):
            raise names.error(
                f"the column {dialect.names[min(others)]!r} is not in {self.where}. "
                "Choose those that all the files have with columns"
            )
        return positions
