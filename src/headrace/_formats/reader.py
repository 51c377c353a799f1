"""What a format provides to be read in splits."""

from __future__ import annotations

from collections.abc import Generator
from typing import Protocol

from headrace._core.blocks import Item
from headrace._core.specs import Spec
from headrace._storage.files import File


class Reader(Protocol):
    """One file, after all that its top decides has been decided.

    A record belongs to the split that holds its first byte. A bad record is one `Failure` among
    the blocks, and reading goes on behind it, so the items are the same however the file is cut.
    An exception means that the rest of the file is lost.
    """

    @property
    def splittable(self) -> bool:
        """Whether `read` works. Otherwise the file is one split, for `stream`."""

    @property
    def spec(self) -> Spec | None:
        """The spec of its records; None if it has none to tell by."""

    def where(self) -> str:
        """`path:line` of the first record, for a message about `spec`."""

    def read(self, start: int, stop: int) -> list[Item]:
        """The records that begin in these bytes. Many threads call this at once."""

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        """Every record, in order and in bounded memory. Called at most once."""


class Format(Protocol):
    """A frozen dataclass of a format's options, which are checked when it is made."""

    @property
    def compression(self) -> str | None:
        """What `File` is told: None goes by the suffix."""

    @property
    def spec(self) -> Spec | None:
        """The spec of every record, if the options alone fix it."""

    def open(self, file: File) -> Reader: ...
