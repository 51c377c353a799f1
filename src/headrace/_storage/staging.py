"""A hidden local folder in which a write collects its files before they move into place."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from headrace._storage import output
from headrace._storage.folder import Folder, RemoteFolder, folders_of
from headrace._storage.leases import leased
from headrace._storage.output import STAGED
from headrace._storage.urls import join

_AT_FDCWD, _EXCHANGE = -100, 2


class Staging(Folder):
    """It stays locked while its writer runs, so that other writers do not remove it as stale."""

    def __init__(self, target: Folder) -> None:
        self._target = target
        self._process = os.getpid()
        remote = isinstance(target, RemoteFolder)
        self._beside = not remote and _can_be_replaced(target.path)
        if remote:
            home = tempfile.gettempdir()
        else:
            home = os.path.dirname(target.path) if self._beside else target.path
            other = target.path if self._beside else os.path.dirname(target.path)
            output.remove_stale(other, STAGED, shutil.rmtree)
        os.makedirs(home, exist_ok=True)
        output.remove_stale(home, STAGED, shutil.rmtree)
        path = join(home, output.temporary_name(STAGED))
        self._lock = _open_locked(path)[0]
        super().__init__(path)
        if remote:
            os.chmod(path, 0o700)
        elif os.path.isdir(target.path):
            _copy_access(target.path, path)

    @contextmanager
    def lock_target(self) -> Iterator[Callable[[], None]]:
        """Keeps other writers out of the target. Gives a function that raises if that is lost."""
        if not isinstance(self._target, RemoteFolder):
            descriptor, locked = _open_locked(self._target.path)
            try:
                if locked:
                    yield lambda: None
                    return
            finally:
                _release(descriptor)
        self._beside = False  # An exchange would remove the other writers' leases.
        with leased(self._target) as confirm:
            yield confirm

    def exchange(self, kept: Iterable[str]) -> bool:
        """Links the target's `kept` names, then swaps with it atomically. False if it cannot."""
        old = self._target.path
        # Another writer that is staging inside the target would lose its files.
        if not self._beside or any(output.is_temporary(n, STAGED) for n in os.listdir(old)):
            return False
        try:
            for name in kept:
                if name.endswith("/"):
                    os.makedirs(join(self.path, name), exist_ok=True)
                    _copy_access(join(old, name), join(self.path, name))
                else:
                    os.link(join(old, name), join(self.path, name), follow_symlinks=False)
        except OSError:
            return False
        self.sync(folders_of(self.names()))
        if not os.listdir(old):
            os.rename(self.path, old)
        elif not _exchange(self.path, old):
            return False
        self._target.sync([".."])
        return True

    def close(self) -> None:
        if os.getpid() == self._process:  # After a fork, the folder is still the parent's.
            shutil.rmtree(self.path, ignore_errors=True)
            _release(self._lock)


def _can_be_replaced(folder: str) -> bool:
    """The working folder cannot be, since this process would be left in the removed one."""
    return not os.path.exists(folder) or (
        not os.path.ismount(folder)
        and not _is_bind_mount(folder)
        and os.access(os.path.dirname(folder), os.W_OK)
        and os.access(folder, os.W_OK)
        and os.stat(folder).st_uid == os.geteuid()
        and not join(os.getcwd(), "").startswith(join(folder, ""))
    )


def _is_bind_mount(path: str) -> bool:
    """Whether it is mounted from its parent's own device, which `ismount` misses."""
    try:
        # Linux compares the mounts before it sees that "." cannot be renamed.
        os.rename(join(path, "."), join(os.path.dirname(path), "."))
    except OSError as error:
        return error.errno == errno.EXDEV
    return False


def _copy_access(source: str, target: str) -> None:
    status = os.stat(source)
    with suppress(PermissionError):
        os.chown(target, -1, status.st_gid)
    shutil.copystat(source, target)


def _open_locked(path: str) -> tuple[int, bool]:
    """Makes the folder if need be. Gives its descriptor, and whether its file system has locks."""
    while True:
        os.makedirs(path, exist_ok=True)
        with suppress(FileNotFoundError), ExitStack() as stack:
            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            locked = False
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                locked = True
            # Meanwhile another writer may have cleared or replaced it.
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                stack.pop_all()
                return descriptor, locked


def _release(descriptor: int) -> None:
    with suppress(OSError):  # Closing alone would leave the lock with any forked child.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def _exchange(first: str, second: str) -> bool:
    import ctypes

    system, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        return bool(system.renamex_np(a, b, _EXCHANGE) == 0)
    rename = getattr(system, "renameat2", None)
    return rename is not None and rename(_AT_FDCWD, a, _AT_FDCWD, b, _EXCHANGE) == 0
