import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr("headrace._formats.arrays.file.GROUP_BYTES", 256)
