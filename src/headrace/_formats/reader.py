"""What a format gives to the engine: a reader for each file, and perhaps random access."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

from headrace._core.arrays import Array
from headrace._core.blocks import Item
from headrace._core.errors import FormatError
from headrace._core.specs import Spec, show
from headrace._storage.files import File, identity
from headrace._storage.urls import Url

MAX_RECORD_BYTES = 1 << 30


class Format:
    """The base of all formats. To add one, subclass `Records`, `Rows` or `Stream`.

    A built-in format is a frozen dataclass of its options, which are checked when it is made.
    States and offset indexes hold the name of its class, so that name can never change.
    """

    __slots__ = ()

    any_text = False
    """Whether a folder's README and the like are data too."""
    only_counts = False
    """Whether its reader gives only the numbers of rows, which a later stage reads."""
    divides_rows = False
    """Whether partitions may share a file that cannot be split, and each keep some of its rows."""
    user_framed = False
    """Whether a user's code decides what a record is, so that no count of them may be stored."""

    @property
    def compression(self) -> str | None:
        """As `File` takes it: None goes by the name and the content, and "" is none."""
        return None

    @property
    def splittable(self) -> bool:
        """Whether a record of an uncompressed file can be found from any offset."""
        return True

    @property
    def spec(self) -> Spec | None:
        """The spec of every record, if the options alone fix it."""
        return None

    @property
    def compares_files(self) -> bool:
        """Whether each file's reader is checked against that of the first."""
        return self.spec is None

    def open(self, file: File) -> Reader:
        raise NotImplementedError

    def random_access(self, paths: Sequence[str]) -> RandomAccess | None:
        """Without it, the engine counts the records of each split, and reads whole splits."""
        return None

    def learned(self, stamps: Iterable[tuple[str, object]]) -> object:
        """What decides whether these versions of files open, besides their content and the options.
        A stored count of their records holds only while this is the same."""
        return None

    def locate(self, file: File, start: int, number: int) -> str:
        """Names a record for a message. `number` counts those that begin at or after `start`."""
        return f"{file.path}, record {number} (counting from 0)"

    def label(self) -> str:
        return type(self).__name__


class RandomAccess:
    """The records of a list of files, by number. Many threads may read at once."""

    count: int
    size: int
    """About how many bytes `read` gives for all the records."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths, self._identities = paths, list(map(identity, paths))
        self.remote = any(isinstance(path, Url) for path in paths)

    def is_current(self) -> bool:
        """Whether the files are as they were when this was made."""
        return self._identities == list(map(identity, self._paths))

    def groups(self) -> tuple[Array, Array] | None:
        """Where rows are cheap only together: the row after each group, and the group's bytes in
        memory. These are read by `read_group`. See `RowGroups` for the rules."""
        return None

    def splittable(self, file: int) -> bool:
        """As the `Reader` of the file with this number is."""
        raise NotImplementedError

    def before(self, file: int, offset: int) -> int:
        """How many records of all the files begin before this offset of one."""
        raise NotImplementedError

    def read(self, numbers: Array, block_bytes: int) -> Iterator[Item]:
        raise NotImplementedError

    def read_group(self, numbers: Array, block_bytes: int, lane: object) -> Iterator[Item]:
        """Ascending rows of one group. The same lane may go on to ask for later ones."""
        return self.read(numbers, block_bytes)


class Reader:
    """One file, whose header or first bytes have been looked at.

    A record belongs to the split that holds its first byte. A bad record is one `Failure` among
    the blocks, and reading continues after it, so the items are the same however the file is cut.
    An exception means that the rest of the file is lost.
    """

    def __init__(self, file: File, splittable: bool = True) -> None:
        self.file = file
        self.splittable = splittable and file.ranged
        """Whether `read` works. Otherwise the file is one split, for `stream`."""

    def read(self, start: int, stop: int) -> Iterable[Item]:
        """The records that begin in these bytes. Many threads call this at once."""
        raise NotImplementedError

    def read_within(
        self, start: int, stop: int, borders: tuple[int, int]
    ) -> Iterable[Item | RecordOffset]:
        """As `read`. A reader that moves cuts to cheap places leaves a partition's `borders`.
        One for which the first record is dear to find yields its `RecordOffset` before it."""
        return self.read(start, stop)

    def split_bytes(self, block_bytes: int) -> int:
        """The most that one task should read of a local file. A short one gets smaller splits."""
        return block_bytes

    def note_record(self, place: RecordOffset) -> None:
        """On resuming, it is told of that record, unless the file has changed."""

    def stream(self, block_bytes: int) -> Generator[Item, None, None]:
        """Every record, in order and in bounded memory. Called at most once."""
        raise NotImplementedError

    def stream_from(
        self, place: RecordOffset | None, block_bytes: int
    ) -> Generator[Item | RecordOffset, None, None]:
        """As `stream`. A reader that can seek yields the `RecordOffset` of an item before it, and
        is given that back on resuming. Any other is read again from its start."""
        return self.stream(block_bytes)

    # The rest is only for a format that `compares_files`.

    spec: Spec | None = None
    """The spec of its records, or None if the file has no record."""
    names: Sequence[str] | None = None
    """The names of its columns, where `spec` does not show them."""

    def where(self) -> str:
        """`path:line` of the first record, for a message about `spec`."""
        return self.file.path

    def has_spec(self, shown: str) -> bool:
        return self.spec is None or show(self.spec) == shown

    def refuse_reordered(self, expected: Sequence[str] | None, other: str) -> None:
        """Raises if its columns are in another order than those `expected` from `other`."""


class RecordOffset(NamedTuple):
    """Where a record starts. In a compressed file, `offset` counts the bytes of the content."""

    number: int = 0
    offset: int = 0

    def error(self, path: str, problem: str) -> FormatError:
        return FormatError(
            f"{path}: record {self.number} (counting from 0), at byte {self.offset}: {problem}"
        )

    def lost(self, path: str, cause: FormatError) -> FormatError:
        """The error for a record that is lost because the compressed stream is damaged."""
        detail = str(cause).removeprefix(f"{path}: ")
        return self.error(path, f"it cannot be read, because of what is at the file's {detail}")
