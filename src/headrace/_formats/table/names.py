"""Header names, and the columns that a user means by them."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from headrace._core.errors import FormatError
from headrace._formats.table.lines import Delimiter, Line, LineSplitter
from headrace._formats.table.options import TableOptions
from headrace._formats.table.sample import MAX_TITLE_LINES, LeadingLines

_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_WIDE_GAP = re.compile(r"\s{2,}|\t")
_SHOWN_NAMES = 20


def split_names(splitter: LineSplitter, text: bytes, delimiter: Delimiter) -> Iterator[list[str]]:
    """The ways to read a line as names. Between blanks, a name may have blanks of its own."""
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


def find_header(leading: LeadingLines, splitter: LineSplitter) -> NamedHeader | None:
    """None if the file has no lines to look at."""
    wanted = {normalized(name) for name in splitter.options.names}

    def candidates(text: bytes) -> dict[Delimiter, list[list[str]]]:
        found = {
            d: [
                names
                for names in split_names(splitter, text, d)
                if wanted <= set(map(normalized, names))
            ]
            for d in splitter.delimiters_in(text)
        }
        return {delimiter: variants for delimiter, variants in found.items() if variants}

    seen: list[Line] = []
    for line in islice(leading, MAX_TITLE_LINES):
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
        raise _not_found(leading.path, splitter, seen)
    return None


def indices(where: str, columns: Sequence[int | str], names: Sequence[str]) -> list[int]:
    """An exact match wins over one in another letter case or with other blanks."""
    exact, loose = defaultdict(list), defaultdict(list)
    wanted = {normalized(column) for column in columns if isinstance(column, str)}
    for index, name in enumerate(names):
        if (key := normalized(name)) in wanted:
            exact[name].append(index)
            loose[key].append(index)
    result = []
    for column in columns:
        found = (
            exact[column.strip()] or loose[normalized(column)]
            if isinstance(column, str)
            else [column]
        )
        if len(found) > 1:
            raise FormatError(
                f"{where}: the name {column!r} fits columns {found[0]} and {found[1]}. "
                "Give its index in columns"
            )
        result.append(found[0])
    return result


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


def _not_found(path: str, splitter: LineSplitter, seen: list[Line]) -> FormatError:
    wanted = splitter.options.names
    headers = (
        (line.number, names)
        for line in seen
        if not any(map(line.half_numbers, line.delimiters))
        for names in islice(split_names(splitter, line.text, line.delimiters[0]), 1)
    )
    number, names = max(headers, key=lambda header: len(header[1]), default=(seen[0].number, []))
    present = set(map(normalized, names))
    lacking = next(name for name in wanted if normalized(name) not in present)
    shown = ", ".join(repr(name[:60]) for name in names[:_SHOWN_NAMES])
    shown += ", ..." * (len(names) > _SHOWN_NAMES)
    advice = f"The header has {shown}" if names else "There is no header: give indices in columns"
    return FormatError(f"{path}:{number}: no column is named {lacking!r}. {advice}")
