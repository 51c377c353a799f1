from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Integers: TypeAlias = NDArray[np.int64]
_Asked: TypeAlias = tuple[bytes, int, int | None, bool]
_Parsed: TypeAlias = tuple[Any, _Integers, Any]

def scan(
    data: bytes | memoryview, limit: int, portable: bool = False
) -> tuple[_Integers, _Integers, list[int], bool]:
    """The whole TFRecords at the start of `data`, up to one that is longer than `limit`.

    Gives where their data starts and ends, which of them fail their checksum, and whether a length
    that fails its own follows. `portable` does without the processor's CRC32C instruction.
    """

def frame(record: bytes, portable: bool = False) -> bytes:
    """`record` with its length and both checksums."""

def parse(
    batch: list[bytes],
    features: tuple[_Asked, ...],
    outs: Sequence[NDArray[Any] | None] | None,
    portable: bool = False,
) -> tuple[list[_Parsed | None], tuple[int, int, int | None, int, int] | None] | None:
    """Decodes Examples, or gives None if one is not `bytes`. native/records/example.h has more.

    A feature is `(key, kind, count, has_default)`; with a count, its numbers go to its out. Gives
    `(values, absent, None)` for each whose out is not complete, and `(values, lengths, None)` for
    each without a count. Without `outs` it decodes feature lists, each to `(values, lengths,
    steps)`, padded if it has a count. A fault is `(problem, record, feature, found, step)`.
    No other thread may have the two lists.
    """

def parse_spans(
    buffer: Any,
    starts: NDArray[Any],
    ends: NDArray[Any],
    features: tuple[_Asked, ...],
    outs: Sequence[NDArray[Any] | None],
) -> tuple[list[_Parsed | None], tuple[int, int, int | None, int, int] | None]:
    """As `parse`, for records that lie in one buffer."""

def features_in(record: bytes) -> list[tuple[bytes, int]] | int:
    """The key and kind of each entry of an Example, or the offset at which it is malformed."""

def places(lengths: _Integers) -> _Integers:
    """For each value of rows of these lengths, its row and then its place in the row."""

def fields_in(message: bytes | memoryview) -> list[tuple[int, int, int]] | int:
    """Each field's number, and where its value starts and ends. Or the offset of a fault."""

def unpack_varints(packed: bytes) -> _Integers | None: ...
def pack_varints(values: _Integers) -> bytes: ...
