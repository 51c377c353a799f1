"""The bytes of one array, which may be a whole file, a compressed one, or a member of a zip."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial

from headrace._core.errors import FormatError
from headrace._formats.arrays.stored import Pieces
from headrace._schema.npy import NpyHeader, header_bytes, parse_header
from headrace._storage.files import File

_MOST_HEADER_BYTES = 1 << 16
_FIRST_BYTES = 1 << 12
_PIECE_BYTES = 1 << 18


def pieces_of(file: File, extent: range) -> Pieces:
    """The first is small, since often only a header is wanted."""
    start, stop = min(extent.start + _FIRST_BYTES, extent.stop), extent.stop
    yield file.read_exactly(extent.start, start)
    (file := file.clone()).expect(start, stop)
    for at in range(start, stop, _PIECE_BYTES):
        yield file.read(at, min(at + _PIECE_BYTES, stop))


class Content:
    def __init__(
        self, file: File, where: str, pieces: Callable[[], Pieces], extent: range | None = None
    ) -> None:
        """`extent` is where it lies in the file, if it is stored as it is."""
        self.file, self.where, self.pieces, self.extent = file, where, pieces, extent
        top, rest = b"", pieces()
        for piece in rest:
            top += piece
            if len(top) >= min(header_bytes(top) or 12, _MOST_HEADER_BYTES):
                break
        if file.size is None:
            self.pieces = partial(_continued, top, rest)
        else:
            rest.close()
        self.top = top[: header_bytes(top) or 12]

    @staticmethod
    def of(file: File) -> Content:
        if not file.ranged:
            return Content(file, file.path, partial(file.stream, _PIECE_BYTES, binary=True))
        extent = range(file.size or 0)
        return Content(file, file.path, partial(pieces_of, file, extent), extent)

    def header(self) -> NpyHeader:
        try:
            if (size := header_bytes(self.top)) is None:
                raise ValueError(f"this is not a NumPy file: it starts with {self.top!r}")
            if size > min(len(self.top), _MOST_HEADER_BYTES):
                raise ValueError(
                    f"the .npy header is cut short, or longer than {_MOST_HEADER_BYTES:,} bytes"
                )
            return parse_header(self.top)
        except ValueError as error:
            raise FormatError(f"{self.where}: {error}") from None

    def check_size(self, header: NpyHeader, size: int) -> None:
        if size != header.size:
            found = f"it has only {size:,}. It was cut short, or is still being written"
            more = "it has more. Were several arrays saved to one file? Save each to its own"
            raise FormatError(
                f"{self.where}: its header promises {header.dtype} of shape {header.shape}, "
                f"which ends at byte {header.size:,}, but {found if size < header.size else more}"
            )

    def checked(self, check: Callable[[int], None], most: float = float("inf")) -> Pieces:
        """`check` gets their size at the end, or as soon as that passes `most`."""
        size = 0
        with closing(self.pieces()) as pieces:
            for piece in pieces:
                if (size := size + len(piece)) > most:
                    break
                yield piece
        check(size)


def _continued(top: bytes, rest: Pieces) -> Pieces:
    """A pipe cannot be read again."""
    yield top
    yield from rest
