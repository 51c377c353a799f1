"""A full disk and a kill, for the writers that tests/stored/test_faults.py does not have."""

import json
import os
import resource
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
from faults.watching import output_of
from faults.writers import WRITERS

import headrace as hr


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    output_of("writers", folder=(folder := tmp_path_factory.mktemp("writers")))
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_is_named_and_changes_nothing(report, writer):
    found = report[writer]["full"]
    assert (found["status"], found["whole"], found["litter"]) == (0, True, [])
    if writer == "offset index":  # It stays in memory.
        assert not found["error"]
    else:
        assert found["error"].startswith("True ")
        assert "File too large: " in found["error"]  # The name follows.


@pytest.mark.parametrize("writer", WRITERS)
def test_a_kill_changes_nothing_and_the_next_writer_clears_up(report, writer):
    found = report[writer]["killed"]
    assert (found["status"], found["whole"]) == (-signal.SIGXFSZ, True)
    assert found["litter"]
    assert report[writer]["litter afterwards"] == []


def test_an_upload_with_no_room_names_the_temporary_folder_and_keeps_the_old_object(tmp_path):
    url, limits = f"memory:/{tmp_path}/a", resource.getrlimit(resource.RLIMIT_FSIZE)
    hr.write_literal(url, np.arange(3))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as raised:
            hr.write_literal(url, np.arange(200_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.filename == tempfile.gettempdir()
    assert hr.read_literal(url).tolist() == [0, 1, 2]


def test_a_large_folder_is_not_listed_for_each_write_but_is_still_cleared(monkeypatch):
    for number in range(640):
        Path(f"{number}.txt").touch()
    listings, real = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listings.append(path) or real(path))
    for number in range(12):
        hr.write_literal(f"{number}.txt", np.zeros(1))
        if not number:
            (left := Path(".headrace-0123456789abcdef.partial")).touch()
    assert (len(listings), left.exists()) == (2, False)
