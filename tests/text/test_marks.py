import codecs
import gzip

import pytest

import headrace as hr
from headrace._core.settings import tuned
from headrace._formats.indexed import files as indexed

MARK = codecs.BOM_UTF8


@pytest.mark.parametrize("block_bytes", [2, 1 << 20])
@pytest.mark.parametrize("text", [b"", b"\n", b"a", b"a\r\nb\n" + MARK + b"c\n"])
def test_each_file_loses_its_mark_however_it_is_read(tmp_path, text, block_bytes):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_bytes(MARK + text)
    (tmp_path / "c.gz").write_bytes(gzip.compress(MARK + text))
    ds, expected = hr.TextLineDataset(tmp_path / "*.txt"), text.splitlines() * 2
    with tuned(block_bytes=block_bytes):
        assert list(ds) == list(hr.TextLineDataset([tmp_path / "c.gz"] * 2)) == expected
        assert [line for at in range(7) for line in ds.partition(7, at)] == expected
        assert sorted(ds.shuffle_splits(split_bytes=2, seed=0)) == sorted(expected)
        assert sorted(ds.global_shuffle(seed=0)) == sorted(expected)
        shares = (ds.partition(7, at).global_shuffle(seed=0) for at in range(7))
        assert sorted(line for share in shares for line in share) == sorted(expected)


def test_a_large_first_line_loses_it_in_random_access(tmp_path, monkeypatch):
    monkeypatch.setattr(indexed, "_MOST_BYTES", 4)
    (tmp_path / "a").write_bytes(MARK + b"first line\nsecond line\n")
    lines = hr.TextLineDataset(tmp_path / "a").global_shuffle(seed=0)
    assert sorted(lines) == [b"first line", b"second line"]


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("encoding", ["UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"])
def test_wide_text_is_refused_by_name(tmp_path, encoding, marked):
    stored = ("\ufeff" * marked + "a\r\nbé\r\nc\r\n").encode(encoding)
    name, path = encoding[:6] if marked else encoding, tmp_path / "a.txt"
    path.write_bytes(stored)
    (tmp_path / "a.gz").write_bytes(gzip.compress(stored))
    for read in (
        lambda: hr.read_text(path),
        lambda: hr.read_text(path, 9, 9),
        lambda: hr.read_text(tmp_path / "a.gz"),
        lambda: list(hr.TextLineDataset(path).global_shuffle(seed=0)),
    ):
        with pytest.raises(hr.FormatError, match=f":1: this is {name} text.*iconv -f {name} -t"):
            read()
    path.write_bytes(stored.decode(name).encode())
    assert hr.read_text(path).tolist() == [b"a", "bé".encode(), b"c"]


def test_lines_that_end_in_a_lone_cr_are_not_one_line(tmp_path):
    (path := tmp_path / "a").write_bytes(stored := b"a\rb\r" * 99)
    (tmp_path / "a.gz").write_bytes(gzip.compress(stored))
    for each in (path, tmp_path / "a.gz"):
        with pytest.raises(hr.FormatError, match="end in a lone"):
            hr.read_text(each)
    path.write_bytes(stored.replace(b"\r", b"\n"))
    assert hr.read_text(path).tolist() == [b"a", b"b"] * 99
    path.write_bytes(stored + b"\n")  # As a progress bar leaves it in a log.
    assert hr.read_text(path).tolist() == [stored[:-1]]
