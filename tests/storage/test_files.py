import os
import sys
from pathlib import Path

import numpy as np
import pytest

from headrace._core.errors import ArgumentError, ArgumentTypeError, FileChangedError, HeadraceError
from headrace._storage.files import File

DATA = b"0123456789abcdefghijklm"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.txt").write_bytes(DATA)
    return tmp_path / "a.txt"


def test_every_range(path):
    file = File(str(path))
    for start in range(len(DATA) + 3):
        for stop in range(start, len(DATA) + 3):
            assert file.read(start, stop) == DATA[start:stop]
            buffer = np.zeros(stop - start, np.uint8)
            assert buffer[: file.read_into(buffer, start)].tobytes() == DATA[start:stop]


@pytest.mark.parametrize("size", [1, 7, 100])
def test_a_stream_keeps_to_its_piece_size(path, size):
    pieces = list(File(str(path)).stream(size))
    assert b"".join(pieces) == DATA
    assert all(1 <= len(piece) <= size for piece in pieces)


def test_an_empty_file_has_ranges_and_no_pieces(path):
    path.write_bytes(b"")
    file = File(str(path))
    assert (file.ranged, file.byte_range(3, 5), list(file.stream(4))) == (True, (0, 0), [])


def test_a_users_range_is_clipped(path):
    file = File(str(path))
    assert file.byte_range(0, -1) == (0, len(DATA))
    assert file.byte_range(np.uint8(3), np.int64(sys.maxsize)) == (3, len(DATA))
    assert file.byte_range(10**30, 1) == (len(DATA), len(DATA))


@pytest.mark.parametrize(
    ("offset", "length", "error", "message"),
    [
        (-1, 1, ArgumentError, "offset must be 0 or more"),
        (0, -2, ArgumentError, "length must be -1 or more"),
        (1.0, 1, ArgumentTypeError, "offset is a whole number"),
        (0, None, ArgumentTypeError, "length is a whole number"),
        (True, 1, ArgumentTypeError, "offset is a whole number"),
        (np.array(1.5), 1, ArgumentTypeError, "offset is a whole number"),
    ],
)
def test_a_bad_range_is_named(path, offset, length, error, message):
    with pytest.raises(error, match=message):
        File(str(path)).byte_range(offset, length)


def replace_with_a_twin(path):
    status, twin = path.stat(), path.with_name("twin")
    twin.write_bytes(DATA[::-1])
    os.utime(twin, ns=(status.st_atime_ns, status.st_mtime_ns))
    twin.replace(path)


@pytest.mark.parametrize(
    "change",
    [
        Path.unlink,
        replace_with_a_twin,
        lambda path: path.write_bytes(DATA[:5]),
        lambda path: path.write_bytes(DATA * 2),
        lambda path: os.utime(path, (1, 1)),
    ],
)
def test_a_file_that_changes_is_an_error(path, change):
    file = File(str(path))
    change(path)
    with pytest.raises(FileChangedError, match=r"a\.txt"):
        file.read(0, 3)
    with pytest.raises(FileChangedError, match=r"a\.txt"):
        file.read_into(bytearray(3), 0)


def test_what_is_not_a_file(path):
    for absent in (f"{path}.not", f"{path}/below", ""):
        with pytest.raises(FileNotFoundError, match="no such file") as caught:
            File(absent)
        assert isinstance(caught.value, HeadraceError)
    with pytest.raises(ArgumentError, match="this is a folder"):
        File(str(path.parent))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_file_that_misreports_its_size_is_streamed():
    assert b"".join(File("/proc/self/cmdline").stream(8)) == Path("/proc/self/cmdline").read_bytes()
