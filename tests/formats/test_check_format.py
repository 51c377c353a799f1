"""`check_format` passes the built-in readers, and says what is wrong with a broken one."""

import gzip
import threading
from dataclasses import dataclass

import pytest

import headrace as hr
from headrace._dataset.base import dataset_of
from headrace._formats.files import ReadFiles
from headrace._formats.lines import LineFormat, LineReader
from headrace.testing import check_format


@pytest.fixture
def files(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("".join(f"{n},{ord(name)},0\n" for n in range(40)))
    return str(tmp_path / "*.txt")


@pytest.mark.parametrize("reader", [hr.TextLineDataset, hr.TableDataset, hr.CsvDataset])
def test_sound_readers_pass_with_a_bad_row_and_a_compressed_file(reader, files, tmp_path):
    with open(tmp_path / "b.txt", "a") as file:
        file.write("1,2,3,4\n4,5,6\n")
    check_format(reader, files)
    (tmp_path / "c.txt").write_bytes(gzip.compress(b"6,7,8\n" * 20))
    check_format(reader, files)


def test_files_with_no_element_prove_nothing(tmp_path):
    (tmp_path / "empty.txt").touch()
    with pytest.raises(AssertionError, match="no element to compare"):
        check_format(hr.TextLineDataset, tmp_path / "empty.txt")


def reading_with(read):
    class Broken(LineReader):
        pass

    Broken.read = read

    @dataclass(frozen=True)
    class BrokenFormat(LineFormat):
        def open(self, file):
            return Broken(file)

    return lambda files: dataset_of(ReadFiles((files,), format=BrokenFormat()))


def test_a_reader_that_repeats_a_line_where_blocks_meet(files):
    broken = reading_with(lambda self, start, stop: LineReader.read(self, start, stop + 1))
    with pytest.raises(AssertionError, match=r"blocks of \d+ bytes, element \d+ is b'.*', not b'"):
        check_format(broken, files)


def test_a_reader_that_fails_on_other_threads(files):
    def read(self, start, stop):
        main = threading.current_thread() is threading.main_thread()
        return LineReader.read(self, start, stop) if main else []

    with pytest.raises(AssertionError, match=r"with \d threads"):
        check_format(reading_with(read), files)


def test_a_function_that_keeps_a_count_does_not_resume(files):
    def numbered(files):
        numbers = iter(range(10**6))
        return hr.TextLineDataset(files).map(lambda line: next(numbers))

    with pytest.raises(AssertionError, match=r"resumed .*after 1 elements, element 1 is"):
        check_format(numbered, files)


def test_partitions_that_lose_a_line(files, monkeypatch):
    partition = hr.Dataset.partition
    monkeypatch.setattr(hr.Dataset, "partition", lambda *given: partition(*given).skip(1))
    with pytest.raises(AssertionError, match="with 2 partitions, b'0,97,0' comes 0 times, not 1"):
        check_format(hr.TextLineDataset, files)


def test_random_access_that_gives_other_lines(files, monkeypatch):
    shuffle = hr.Dataset.global_shuffle

    def other_lines(dataset, seed, **options):
        return shuffle(dataset.skip(1).concatenate(dataset.take(1)), seed, **options)

    monkeypatch.setattr(hr.Dataset, "global_shuffle", other_lines)
    with pytest.raises(AssertionError, match="by random access, element 0 is"):
        check_format(hr.TextLineDataset, files)
