"""Reading and writing a zip archive that holds one file."""

from __future__ import annotations

import io
import lzma
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from headrace._core.errors import FormatError, HeadraceError
from headrace._storage.compression import ZIP, detect_signature, wrong_format
from headrace._storage.hidden import auxiliary_files, is_hidden
from headrace._storage.ranges import RangeFile, Read

_PIECE_BYTES = 1 << 18
# zipfile limits how much comes out at once only for these. The others get little at a time.
_BOUNDED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_LEAST_BYTES = 1 << 12
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)


@contextmanager
def opened_zip(path: str, read: Read, size: int) -> Iterator[zipfile.ZipFile]:
    stored = RangeFile(read, size)
    try:
        with zipfile.ZipFile(stored) as archive:
            yield archive
    except HeadraceError:
        raise
    except NotImplementedError as error:
        raise FormatError(f"{path}: this zip cannot be read ({error}). Unpack it first") from None
    except _DAMAGE as error:
        raise stored.failure or FormatError(
            f"{path}: this zip is damaged or cut short ({error or 'it ends early'})"
        ) from None


def _starts_the_file(archive: zipfile.ZipFile) -> bool:
    return min((member.header_offset for member in archive.infolist()), default=0) <= 4


def is_zip(read: Read, size: int) -> bool:
    """Whether it has a directory, and that leads back to its first byte.

    A file of records that are each a zip also ends in a directory, which covers only the last.
    """
    try:
        with opened_zip("", read, size) as archive:
            return _starts_the_file(archive)
    except FormatError:
        return False


def only_file(path: str, read: Read, size: int | None) -> Generator[bytes, None, None]:
    """The content, in pieces that are never empty."""
    if size is None:
        raise FormatError(
            f"{path}: a zip is read from its end, which a pipe does not allow. Save it to a file"
        )
    if detect_signature(top := read(0, 10)) != ZIP:
        raise wrong_format(path, ZIP, top)
    with opened_zip(path, read, size) as archive:
        member = _only_member(path, archive)
        if member.flag_bits & 1:
            raise FormatError(f"{path}: this zip is encrypted. Unpack it first")
        step = _PIECE_BYTES if member.compress_type in _BOUNDED else _LEAST_BYTES
        with archive.open(member) as content:
            while piece := content.read(step):
                yield piece


def _only_member(path: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """As in a folder, hidden and auxiliary files do not count."""
    if not _starts_the_file(archive):
        raise FormatError(f"{path}: this is several zips, joined. Read them as separate files")
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if len(members) > 1:
        members = [member for member in members if not is_hidden_member(member.filename)]
        auxiliary = auxiliary_files([member.filename for member in members], any_text=True)
        members = [member for member in members if member.filename not in auxiliary]
    if len(members) == 1:
        return members[0]
    names = [member.filename for member in members]
    if not names:
        raise FormatError(f"{path}: this zip holds no data file")
    if "xl/workbook.xml" in names or {"mimetype", "content.xml"} <= set(names):
        raise FormatError(f"{path}: this is an office document. Save it as CSV or as text")
    shown = ", ".join(map(repr, names[:3])) + ", ..." * (len(names) > 3)
    raise FormatError(
        f"{path}: this zip holds {len(names):,} files ({shown}), and only a zip of one can be "
        "read. Unpack it first"
    )


def is_hidden_member(path: str) -> bool:
    return any(is_hidden(part) for part in path.split("/") if part not in ("", ".", ".."))


class ZipCompressor:
    """Makes an archive of one file."""

    def __init__(self, path: str) -> None:
        self._sink = io.BytesIO()
        # Without `seek`, zipfile never rewrites bytes that were already handed out.
        sink: Any = SimpleNamespace(write=self._sink.write, flush=self._sink.flush)
        self._archive = zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        # The reader would skip a member with a hidden name.
        stem = PurePath(path).stem
        name = stem if stem.isprintable() and not is_hidden(stem) else "data"
        self._member = self._archive.open(name, "w", force_zip64=True)

    def _drain(self) -> bytes:
        data = self._sink.getvalue()
        self._sink.seek(0)
        self._sink.truncate()
        return data

    def compress(self, data: bytes | memoryview, /) -> bytes:
        self._member.write(data)
        return self._drain()

    def flush(self) -> bytes:
        self._member.close()
        self._archive.close()
        return self._drain()

    __del__ = flush  # An archive that is left open would warn.
