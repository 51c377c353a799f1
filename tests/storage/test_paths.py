import os
from pathlib import Path

import numpy as np
import pytest

from headrace._core.errors import ArgumentError, ArgumentTypeError
from headrace._storage.paths import as_patterns, compression_of, expand


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def touch(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).touch()

    return touch


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.txt", ["B.txt", "a.txt"]),
        ("?.csv", ["c.csv"]),
        ("[ac].*", ["a.txt", "c.csv"]),
        ("./a.*", ["./a.txt"]),
        (".h*", [".hidden.txt"]),
        ("d", ["d/e/y.txt", "d/x.txt"]),
        ("d/", ["d/e/y.txt", "d/x.txt"]),
        ("*/", ["d/e/y.txt", "d/x.txt"]),
        ("d/*", ["d/e/y.txt", "d/x.txt"]),
        ("d/**", ["d/e/y.txt", "d/x.txt"]),
        ("*/x.txt", ["d/x.txt"]),
        ("**/*.txt", ["B.txt", "a.txt", "d/e/y.txt", "d/x.txt"]),
        ("**/**/y.txt", ["d/e/y.txt"]),
    ],
)
def test_globs_and_folders(make, pattern, expected):
    make("a.txt", "B.txt", "c.csv", ".hidden.txt", "d/x.txt", "d/e/y.txt")
    make("d/.DS_Store", "d/Thumbs.db", "d/.git/z.txt")
    assert expand([pattern]) == expected
    assert expand([f"{Path.cwd()}/{pattern}"]) == [f"{Path.cwd()}/{path}" for path in expected]


def test_a_path_that_exists_is_that_path(make):
    make("a[1].txt", "a1.txt", "run[2]/x.txt", "run2/y.txt", "star*", "starry")
    assert expand(["a[1].txt", "star*"]) == ["a[1].txt", "star*"]
    assert expand(["run[2]", "run[2]/*.txt", "r*]/*"]) == ["run[2]/x.txt"] * 3


def test_a_list_keeps_its_order_and_repeats(make):
    make("a", "b")
    assert expand(["b", "-", "a", "b"]) == ["b", "-", "a", "b"]


def test_links_are_followed_but_not_in_circles(make):
    make("d/x", "other/y")
    os.symlink("../other", "d/link")
    os.symlink(".", "d/loop")
    assert expand(["d"]) == expand(["d/**/?"]) == ["d/link/y", "d/x"]


def test_a_broken_link_is_not_dropped(make):
    make("d/x")
    os.symlink("gone", "d/y")
    assert expand(["d"]) == expand(["d/*"]) == ["d/x", "d/y"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("absent.txt", "no such file"),
        ("", "no such file"),
        ("*.csv", "no file matches"),
        ("absent/**/*", "no file matches"),
        ("empty", "no files here"),
    ],
)
def test_nothing_to_read_is_an_error(make, pattern, message):
    make("a.txt", "empty/.keep")
    with pytest.raises(FileNotFoundError, match=message):
        expand([pattern])


def test_every_way_to_name_files():
    for one in ("a", b"a", Path("a"), np.str_("a"), np.array("a"), np.array([b"a"], object)):
        assert as_patterns(one) == ("a",)
    assert as_patterns([Path("b"), b"a"]) == ("b", "a")
    assert as_patterns({"b", "c", "a"}) == ("a", "b", "c")
    assert os.fsencode(as_patterns(b"\xff")[0]) == b"\xff"


def test_what_is_not_a_path():
    with pytest.raises(ArgumentTypeError, match="not int"):
        as_patterns([3])
    with pytest.raises(ArgumentError, match="NUL"):
        as_patterns("a\0b")


def test_only_the_last_suffix_of_the_name_counts():
    names = ["a.txt.GZ", "a.gz.txt", "a.gz/b", "gz", "z"]
    assert [compression_of(name) for name in names] == ["GZIP", "", "", "", ""]
