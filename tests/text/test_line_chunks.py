"""The chunker that all text formats share, against Python's own splitting of lines."""

import random
import re

import pytest

from headrace._formats import line_chunks
from headrace._storage.files import File

LIMIT = 12


@pytest.fixture(params=range(20))
def file(request, tmp_path):
    parts = [b"a", b"bcd", b"\n", b"\r", b"\r\n", b"e" * 30]
    text = b"".join(random.Random(request.param).choices(parts, [9, 5, 4, 2, 2, 1], k=50))
    (tmp_path / "t.txt").write_bytes(text)
    return File(str(tmp_path / "t.txt"))


def lines_of(text, lone_cr):
    return text.splitlines(keepends=True) if lone_cr else re.findall(rb".*\n|.+", text)


@pytest.mark.parametrize("lone_cr", [True, False])
def test_a_stream_gives_whole_lines_and_shortens_only_those_past_the_limit(file, lone_cr):
    def marked(lines):
        return [line if len(line.rstrip(b"\r\n")) <= LIMIT else None for line in lines]

    expected = marked(lines_of(file.read(0, file.size), lone_cr))
    for size in (1, 2, 7, 1000):
        chunks = line_chunks.stream_lines(file, size, LIMIT, lone_cr)
        lines = [line for chunk in chunks for line in lines_of(chunk, lone_cr)]
        assert marked(lines) == expected
        assert max(map(len, lines)) < LIMIT + size + 10


@pytest.mark.parametrize("lone_cr", [True, False])
def test_line_numbers(file, monkeypatch, lone_cr):
    monkeypatch.setattr(line_chunks, "_SCAN_BYTES", 5)
    starts, offset = {}, 0
    for number, line in enumerate(lines_of(file.read(0, file.size), lone_cr), 1):
        starts[offset], offset = number, offset + len(line)
    assert {at: line_chunks.line_number(file, at, lone_cr) for at in reversed(starts)} == starts
