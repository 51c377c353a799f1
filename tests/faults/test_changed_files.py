"""Files that shrink, grow, vanish or are replaced while they are read."""

import os
import shutil
from pathlib import Path

import pytest
from faults.readers import COUNT, NUMBERS, STREAMS, WHOLE, number, parquet

import headrace as hr
from headrace._core.settings import tuned
from headrace._storage.files import File
from headrace.compat import petastorm as ps


def grow(path):
    with open(path, "ab") as file:
        file.write(b"77\n")


def overwrite(path):
    status = os.stat(path)
    with open(path, "r+b") as file:
        file.write(b"7\n" * (status.st_size // 2))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 10**9))


def replace(path):
    """With the same size and time."""
    Path("other").write_bytes(b"7" * os.path.getsize(path))
    shutil.copystat(path, "other")
    os.replace("other", path)


def to_pipe(path):
    os.unlink(path)
    os.mkfifo(path)


def to_folder(path):
    os.unlink(path)
    os.mkdir(path)


CHANGES = {
    "shrinks": lambda path: os.truncate(path, os.path.getsize(path) // 2),
    "grows": grow,
    "vanishes": os.unlink,
    "is overwritten": overwrite,
    "is replaced": replace,
    "becomes a pipe": to_pipe,
    "becomes a folder": to_folder,
}
each_change = pytest.mark.parametrize("change", CHANGES)


@pytest.fixture(autouse=True)
def _small_blocks():
    with tuned(block_bytes=128, threads=2):
        yield


def until_error(elements, found):
    try:
        found.extend(map(number, elements))
    except hr.HeadraceError as error:
        return type(error), str(error)
    return None, ""


@each_change
@pytest.mark.parametrize("reader", STREAMS)
def test_a_stream_gives_the_old_rows_and_then_names_the_file(reader, change):
    write, read = STREAMS[reader]
    path = write()
    with iter(read(path)) as elements:
        found = [number(next(elements))]
        CHANGES[change](path)
        kind, message = until_error(elements, found)
    assert found == NUMBERS[: len(found)]
    if reader not in ("load", "cache"):
        assert issubclass(kind, hr.FileChangedError)
        assert issubclass(kind, hr.FormatError)
    elif change in ("shrinks", "is overwritten"):
        assert kind is hr.FormatError
    else:  # These hold their file open, and have checksums.
        assert (kind, len(found)) == (None, COUNT)
    assert not kind or message.startswith((f"{path}: ", f"{os.path.abspath(path)}: "))


@each_change
@pytest.mark.parametrize("reader", WHOLE)
def test_a_whole_file_is_never_read_in_two_versions(reader, change, monkeypatch):
    write, read = WHOLE[reader]
    path, real, waiting = write(), File.read, [CHANGES[change]]

    def read_then_change(file, start, stop):
        data = real(file, start, stop)
        if os.path.basename(file.path) == os.path.basename(path) and waiting:
            waiting.pop()(path)
        return data

    monkeypatch.setattr(File, "read", read_then_change)
    try:
        found = list(map(number, read(path)))
    except hr.FileChangedError as error:
        found = NUMBERS if os.path.basename(path) in str(error) else error
    assert (found, waiting) == (NUMBERS, [])


@each_change
def test_a_petastorm_reader(change):
    url = Path(path := parquet()).absolute().as_uri()
    with ps.make_batch_reader(url, shuffle_row_groups=False, workers_count=2) as reader:
        found = next(reader).n.tolist()
        CHANGES[change](path)
        kind, message = until_error((n for batch in reader for n in batch.n), found)
    assert found == NUMBERS[: len(found)]
    assert (kind, path in message) == (hr.FileChangedError, True)


@pytest.mark.parametrize("change", ["shrinks", "grows", "vanishes", "becomes a folder"])
def test_in_class_folders_a_changed_file_costs_only_itself(change):
    for n in range(200):
        (path := Path("classes", "ab"[n // 100], f"{n:03}.txt")).parent.mkdir(0o777, True, True)
        path.write_text(f"{n:03}\n" * 4)
    dataset, errors = hr.table_dataset_from_directory("classes", batch_size=None, shuffle=False), []
    with iter(dataset.ignore_errors(on_error=errors.append)) as elements:
        found = [next(elements)]
        CHANGES[change]("classes/b/190.txt")
        found += elements
    assert [table.ravel().tolist() for table, _ in found] == [
        [n] * 4 for n in range(200) if n != 190
    ]
    (error,) = errors
    assert isinstance(error, hr.HeadraceError)
    assert str(error).startswith("classes/b/190.txt")
