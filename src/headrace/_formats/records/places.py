"""What the record formats share: their limit, their spec, and how they name a record."""

from __future__ import annotations

from typing import NamedTuple

from headrace._core.errors import FormatError
from headrace._core.specs import TensorSpec, string

MAX_RECORD_BYTES = 1 << 30
SPEC = TensorSpec((), string)


class Place(NamedTuple):
    """Where a record starts. In a compressed file, `offset` counts the bytes of the content."""

    number: int = 0
    offset: int = 0

    def error(self, path: str, problem: str) -> FormatError:
        return FormatError(
            f"{path}: record {self.number} (counting from 0), at byte {self.offset}: {problem}"
        )

    def lost(self, path: str, cause: FormatError) -> FormatError:
        """For an error of the compressed stream around the records."""
        detail = str(cause).removeprefix(f"{path}: ")
        return self.error(path, f"it cannot be read, because of what is at the file's {detail}")
