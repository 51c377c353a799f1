"""Header names, and finding the columns that a user names."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from headrace._core.errors import FormatError
from headrace._formats.table import sample
from headrace._formats.table.options import TableOptions
from headrace._formats.table.sample import Delimiter, LeadingLines, Line, LineSplitter

_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_SHOWN_NAMES = 20


class NameIndex:
    """Finds columns by name in the header of a table or of a CSV file."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._positions: dict[str, list[int]] = defaultdict(list)
        for at, name in enumerate(names):
            self._positions[normalized(name)].append(at)

    def find(self, name: str) -> list[int]:
        """An exact match wins over one in another letter case or with other spaces."""
        similar = self._positions[normalized(name)]
        return [at for at in similar if self.names[at] == name.strip()] or similar

    def __str__(self) -> str:
        shown = ", ".join(repr(name[:60]) for name in self.names[:_SHOWN_NAMES])
        return shown + ", ..." * (len(self.names) > _SHOWN_NAMES)


def split_names(splitter: LineSplitter, text: bytes, delimiter: Delimiter) -> Iterator[list[str]]:
    """The ways to split a line into names. Between spaces, a name may itself contain spaces."""
    options = splitter.options
    cells = splitter.syntax(delimiter).split(text)
    if delimiter is not None or options.widths is not None:
        names = [options.decode(cell).replace('""', '"') for cell in cells]
        while names and not names[-1]:
            names.pop()
        yield names
    if delimiter is None and cells:
        line = options.decode(text).strip()
        if '"' in line:
            yield [quoted.replace('""', '"') or word for quoted, word in _WORD.findall(line)]
        yield [options.decode(cell) for cell in cells]
        yield _WIDE_GAP.split(line)


@dataclass(frozen=True, slots=True)
class NamedHeader:
    """A line or a comment that has every name that was asked for."""

    line: Line
    """The header itself, or the line below the comment."""
    comment: bytes
    candidates: dict[Delimiter, list[list[str]]]
    """For each delimiter, the ways to split it that give all those names."""

    def indices(self, names: Sequence[str]) -> list[int]:
        """The positions of the requested columns, if the header is split into these names."""
        index, indices = NameIndex(names), []
        for column in self.line.options.columns or ():
            first, *others = index.find(column) if isinstance(column, str) else [column]
            if others:
                raise self.line.error(
                    f"the name {column!r} fits columns {first} and {others[0]}. "
                    "Give its index in columns"
                )
            indices.append(first)
        return indices


def find_header(leading: LeadingLines) -> NamedHeader | None:
    """None if the file has no lines to look at."""
    splitter = leading.splitter
    wanted = set(map(normalized, splitter.options.names))

    def candidates(text: bytes) -> dict[Delimiter, list[list[str]]]:
        found = defaultdict(list)
        for delimiter in splitter.delimiters_in(text):
            for names in split_names(splitter, text, delimiter):
                if wanted <= set(map(normalized, names)):
                    found[delimiter].append(names)
        return dict(found)

    seen: list[Line] = []
    for line in islice(leading, sample.MAX_TITLE_LINES):
        if found := candidates(line.text):
            return NamedHeader(line, b"", found)
        seen.append(line)
        if any(map(line.only_numbers, line.delimiters)):
            break
    for line in seen:
        for comment in reversed(line.comments):
            if found := candidates(_uncommented(comment, splitter.options)):
                return NamedHeader(line, comment, found)
    if seen:
        raise _not_found(splitter, seen)
    return None


def normalized(name: str) -> str:
    if name.isascii() and name.isalnum():
        return name.lower()
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _uncommented(comment: bytes, options: TableOptions) -> bytes:
    text = comment.lstrip()
    for marker in map(options.encode, options.comments):
        while text.startswith(marker):
            text = text[len(marker) :]
    return text


def _not_found(splitter: LineSplitter, seen: list[Line]) -> FormatError:
    headers = (
        (line, names)
        for line in seen
        if not any(map(line.half_numbers, line.delimiters))
        for names in islice(split_names(splitter, line.text, line.delimiters[0]), 1)
    )
    line, names = max(headers, key=lambda header: len(header[1]), default=(seen[0], []))
    index = NameIndex(names)
    lacking = next(name for name in splitter.options.names if not index.find(name))
    advice = f"The header has {index}" if names else "There is no header: give indices in columns"
    return line.error(f"no column is named {lacking!r}. {advice}")
