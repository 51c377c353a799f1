import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.indexed import files as indexed
from headrace._formats.indexed import scanning
from headrace._storage import offsets

LINES = [b"%d" % n**2 for n in range(600)]


@pytest.fixture(autouse=True)
def _data(_in_an_empty_folder):
    Path("data").mkdir()
    Path("data/a.txt").write_bytes(b"\n".join(LINES))


@pytest.fixture
def scans(monkeypatch):
    made, scanned = [], indexed.scanned
    monkeypatch.setattr(indexed, "scanned", lambda *given: made.append(1) or scanned(*given))
    return made


def shuffled():
    return hr.TextLineDataset("data/a.txt").global_shuffle(0)


def index():
    (path,) = Path("cache/offsets").iterdir()
    return path


def test_it_is_built_once(scans):
    assert list(shuffled()) == list(shuffled()) != LINES
    assert len(scans) == 1
    assert os.listdir("data") == ["a.txt"]


@pytest.mark.parametrize("longest", [1, 255, 256, 70_000])
def test_it_takes_under_eight_bytes_a_record(longest):
    Path("data/a.txt").write_bytes(b"x" * longest + b"\n" * 1000)
    assert len(shuffled()) == 1000
    assert index().stat().st_size < 5.2 * 1000


def test_offsets_beyond_four_gigabytes():
    starts = np.cumsum([5, 2**33, 1, 2**40, *range(1, 20)])
    found = offsets.packed(1, np.split(starts, [1, 3]), 2**41, None).locate(np.arange(len(starts)))
    np.testing.assert_equal(found, (starts, [*starts[1:], 2**41]))


def test_a_file_rewritten_at_the_same_size_and_time_is_indexed_anew():
    dataset, before = shuffled(), os.stat("data/a.txt")
    assert sorted(dataset) == sorted(LINES)
    for turn in range(1, 6):
        lines = [b"%b" % line[::-1] for line in LINES[turn * 50 :] + LINES[: turn * 50]]
        Path("data/a.txt").write_bytes(b"\n".join(lines))
        os.utime("data/a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
        assert sorted(dataset if turn % 2 else shuffled()) == sorted(lines)
        assert index().exists()


def test_a_file_is_not_scanned_in_the_clock_tick_of_its_last_write(monkeypatch):
    monkeypatch.setattr(scanning, "_FINE_TICK_SECONDS", 0.2)
    assert len(shuffled()) == len(LINES)
    assert time.time() - os.stat("data/a.txt").st_ctime > 0.19


def test_other_options_have_their_own_index():
    for skipped in (0, 3, 0):
        table = hr.TableDataset("data/a.txt", skip_rows=skipped)
        assert len(table.global_shuffle()) == len(LINES) - skipped


def test_a_cut_or_damaged_index_is_rebuilt(scans):
    expected, good = list(shuffled()), index().read_bytes()
    spoilt = [good[:size] for size in (0, 10, 50, 128, len(good) - 64, len(good) - 1)]
    spoilt += [good + b"\0", good[:-128] + good[-64:] + good[-128:-64], good[:-64] + bytes(64)]
    for at in (*range(0, 140, 3), len(good) // 2, len(good) - 1):
        spoilt.append(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
    for content in spoilt:
        index().write_bytes(content)
        assert list(shuffled()) == expected
        assert index().read_bytes() == good
    assert len(scans) == 1 + len(spoilt)


@pytest.mark.parametrize("held_bytes", [0, 1 << 20])
@pytest.mark.parametrize("spoil", [os.unlink, lambda path: os.truncate(path, 200)])
def test_an_index_may_be_spoilt_while_in_use(monkeypatch, spoil, held_bytes):
    expected = list(shuffled())
    monkeypatch.setattr(offsets, "_HELD_BYTES", held_bytes)
    with tuned(block_bytes=64, threads=1), iter(shuffled()) as iterator:
        first = next(iterator)
        spoil(index())
        assert [first, *iterator] == expected


def test_indexes_that_nothing_opens_are_removed():
    assert len(shuffled()) == len(LINES)
    used, folder = index(), index().parent
    for name, days in (used.name, 40), ("old.offsets", 31), ("young.offsets", 29), ("notes", 40):
        (folder / name).touch()
        os.utime(folder / name, (time.time() - days * 86400,) * 2)
    assert len(shuffled()) == len(LINES)
    code = "import headrace as hr; len(hr.TableDataset('data/a.txt').global_shuffle())"
    subprocess.run([sys.executable, "-c", code], check=True)
    left = set(os.listdir(folder))
    assert len(left) == 4
    assert left > {used.name, "young.offsets", "notes"}


def test_an_index_of_a_newer_version_is_refused_and_kept(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(offsets, "_VERSION", offsets._VERSION + 1)
        list(shuffled())
    stored = index().read_bytes()
    with pytest.raises(hr.FormatError, match=r"\.offsets: .* version 2, .* Upgrade headrace"):
        list(shuffled().ignore_errors())
    assert index().read_bytes() == stored


def test_an_index_of_an_older_version_is_rebuilt(monkeypatch, scans):
    with monkeypatch.context() as older:
        older.setattr(offsets, "_VERSION", offsets._VERSION - 1)
        expected = list(shuffled())
    assert list(shuffled()) == expected
    assert len(scans) == 2


def test_threads_that_start_at_once_scan_once(scans):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: list(shuffled()), range(4)))
    assert found == [list(shuffled())] * 4
    assert len(scans) == 1


RANK = """
import fcntl, sys, headrace as hr
if sys.argv[1] == "unlocked":
    def flock(*_): raise OSError("no locks")
    fcntl.flock = flock
print(flush=True)
sys.stdin.read()
sys.stdout.buffer.write(b" ".join(hr.TextLineDataset("data/a.txt").global_shuffle(0)))
"""


def test_processes_that_build_at_once_leave_one_whole_index(scans):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    ways = ("locked", "unlocked", "unlocked")
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, way], **pipes) for way in ways]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.stdin.close()
    for rank in ranks:
        with rank:
            found = rank.stdout.read().split()
        assert found == [LINES[row] for row in hr.Dataset.range(len(LINES)).global_shuffle(0)]
    assert list(shuffled()) == found
    assert index().suffix == ".offsets"
    assert not scans


def test_a_read_only_data_folder():
    os.chmod("data/a.txt", 0o444)
    os.chmod("data", 0o555)
    before = os.stat("data").st_mtime_ns
    assert sorted(shuffled()) == sorted(LINES)
    assert os.stat("data").st_mtime_ns == before


def test_without_a_cache_folder_the_index_stays_in_memory(scans):
    Path("cache").write_text("Nobody can make a folder here, not even root.")
    dataset = shuffled()
    assert sorted(dataset) == sorted(dataset) == sorted(LINES)
    assert len(scans) == 1


def test_the_default_cache_folder(monkeypatch):
    monkeypatch.delenv("HEADRACE_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("home"))
    assert len(shuffled()) == len(LINES)
    assert len(os.listdir("home/headrace/offsets")) == 1


@pytest.mark.parametrize("change", [os.unlink, lambda path: os.truncate(path, 9)])
def test_a_file_that_changes_in_a_pass_is_an_error(change):
    with tuned(block_bytes=64), iter(shuffled()) as iterator:
        next(iterator)
        state = iterator.state_dict()
        change("data/a.txt")
        with pytest.raises(hr.FileChangedError, match=r"a\.txt"):
            list(iterator)
    with pytest.raises((hr.StateError, hr.FileChangedError, FileNotFoundError), match=r"a\.txt"):
        iter(shuffled()).load_state_dict(state)
