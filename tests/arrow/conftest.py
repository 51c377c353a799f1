import pytest

from headrace._formats.ipc import file


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr(file, "_GROUP_BYTES", 300)
