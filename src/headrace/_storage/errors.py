"""The errors that local files and objects on a store have in common."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from headrace._core.errors import FileChangedError, FormatError, MissingFileError


class ContentChangedError(FileChangedError, FormatError):
    """The file no longer holds what its header promised."""


@contextmanager
def noticing_changes() -> Iterator[None]:
    """For where a reader's errors leave it. Within, a change must not pass for a bad record."""
    try:
        yield
    except FileChangedError as error:
        raise ContentChangedError(*error.args) from None


def missing(path: str) -> MissingFileError:
    return MissingFileError(f"{path or repr(path)}: no such file or folder")


def changed(path: str) -> FileChangedError:
    return FileChangedError(
        f"{path}: it was changed or replaced while being read. "
        "Wait until it is complete, or read a copy"
    )


def read_error(path: str, error: int) -> OSError:
    """The error for a read of a file that was there before. An errno of 0 means it has changed."""
    if error in (errno.ENOENT, errno.ENOTDIR):
        return FileChangedError(f"{path}: it was removed while being read")
    # A folder or a pipe has taken its name, or another client of NFS has replaced it.
    if error in (0, errno.EISDIR, errno.ESPIPE, errno.ESTALE):
        return changed(path)
    return OSError(error, os.strerror(error), path)
