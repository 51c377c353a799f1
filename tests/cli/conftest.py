import json

import pytest

from headrace._cli import run


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def output(capsys):
    def of(*arguments):
        status = run(list(arguments))
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    return of


@pytest.fixture
def report(output):
    return lambda *arguments: json.loads(output(*arguments, "--json"), parse_constant=pytest.fail)


@pytest.fixture
def error(capsys):
    def of(*arguments, status=1):
        assert run(list(arguments)) == status
        out, err = capsys.readouterr()
        assert out == ""
        assert err.removesuffix("\n").isprintable()
        return err

    return of
