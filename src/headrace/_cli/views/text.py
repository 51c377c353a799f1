"""Lines of plain text."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from headrace._cli.fields import Batch, plain
from headrace._cli.output import Report, printable
from headrace._cli.summary import Summary
from headrace._cli.views.table import has_a_row
from headrace._cli.views.view import Top, View, all_blocks, all_columns, call, first_records
from headrace._core.arrays import objects
from headrace._formats.lines import LineFormat, LineReader

_COMMENT = re.compile(rb"#[^\r\n]*")
_WORD = re.compile(rb"[^\s,;|]+")
_NUMBER = re.compile(rb'["+.-]*\d[-+.\dEeDd"]*')


class Text(View):
    title = "plain text"
    takes = frozenset()

    def recognises(self, top: Top) -> bool:
        """Mostly words, and no row of numbers. Anything else may be a table with a fault."""
        if self.strays() or b"\0" in top():
            return False
        words = _WORD.findall(_COMMENT.sub(b"", top()))
        numbers = sum(1 for word in words if _NUMBER.fullmatch(word))
        return 2 * numbers < len(words) and not has_a_row(self.path, self.options)

    def inspect(self) -> Report:
        plainly = len(self.paths) == 1 and not self.options
        return {
            **self.stored(),
            "shape": (sum(map(len, all_blocks(self._readers()))),),
            "dtype": "string",
            "call": call("read_text" if plainly else "TextLineDataset", self.path, self.options),
        }

    def stats(self) -> Report:
        summary = Summary(["bytes in a line"])
        for block in all_blocks(self._readers()):
            summary.add(np.fromiter(map(len, block.elements()), np.int64)[:, None])
        return {"rows": summary.rows, "columns": summary.records()}

    def head(self, count: int) -> Report:
        lines = first_records(self._readers(), count)
        return {"rows": list(map(plain, lines))}

    def print_head(self, head: Report) -> None:
        for line in head["rows"]:
            print(printable(line))

    def batches(self) -> Iterator[Batch]:
        return ({"line": objects(lines)} for lines in self.records())

    def records(self) -> Iterator[list[bytes]]:
        return (lines.tolist() for lines in all_columns(self._readers(), objects([])))

    def _readers(self) -> Iterator[LineReader]:
        return map(LineFormat().open, self.files())
