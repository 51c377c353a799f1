"""Every example in the manual and in the docstrings, each run in an empty folder."""

import doctest
import importlib
import pkgutil
import re
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import headrace as hr
from headrace import _lazy
from headrace._plan import node
from headrace._plan.stored import kinds

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _lazy.load_all()
    # The contributor's page registers a stage and a format.
    with patch.dict(node.KINDS), patch.dict(kinds.RECORDS), patch.dict(kinds.RECORD_NAMES):
        yield


def run(test):
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS, verbose=False)
    assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)
    return test.globs


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_page(page):
    text, scope = page.read_text(), {"__name__": "__main__"}
    warnings.filterwarnings("ignore", module="lightning")  # It has advice for every small job.
    for block in BLOCK.finditer(text):
        above = text.count("\n", 0, block.start(1))
        if block[1].startswith(">>>"):
            parser = doctest.DocTestParser()
            scope.update(run(parser.get_doctest(block[1], scope, page.name, str(page), above)))
        else:
            exec(compile("\n" * above + block[1], page, "exec"), scope)


def docstrings():
    for found in pkgutil.walk_packages(hr.__path__, "headrace."):
        module = importlib.import_module(found.name)
        tests = doctest.DocTestFinder().find(module, globs={"hr": hr, "np": np, "Path": Path})
        yield from (test for test in tests if test.examples)


@pytest.mark.parametrize("test", list(docstrings()), ids=lambda test: test.name)
def test_docstring(test):
    run(test)
