"""The reference is current and covers all that is public, and the manual's links resolve."""

import inspect
import pickle
import re
import runpy
import subprocess
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest

import headrace as hr

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GENERATED = sorted(ROOT.glob("docs/api/*.md"))
reference = SimpleNamespace(**runpy.run_path(ROOT / "docs/reference.py"))


def without_code(text):
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def quoted_in(text):
    """The words in backticks, apart from those of examples."""
    prose = re.sub(r"^>>> .*(\n.+)*", "", without_code(text), flags=re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", prose))))


def test_the_reference_is_current():
    committed = {page.name: page.read_text() for page in GENERATED}
    assert committed == reference.pages(), "Run `make reference`"


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text() for page in GENERATED)
    sections = dict(re.findall(r"^##+ (\S+)\n(.*?)(?=^#|\Z)", text, re.MULTILINE | re.DOTALL))
    constants = quoted_in(hr.__doc__.partition("The constants are")[2])
    for name in set(hr.__all__) - {"formats"}:
        value = getattr(hr, name)
        assert name in (sections if callable(value) else constants)
        if inspect.isclass(value) and (value is hr.Dataset or not issubclass(value, hr.Dataset)):
            inherited = {*dir(OSError), *dir(ImportError), *dir(tuple)}
            for member in {member for member in dir(value) if member[0] != "_"} - inherited:
                assert f"{name}.{member}" in sections or member in quoted_in(sections[name])
    for path, module in reference.modules():
        assert {*getattr(module, "__all__", ())} <= quoted_in(sections[f"headrace.{path}"])


def test_the_docstrings_describe_every_parameter():
    """Those that many calls share are described once. `compat` has its originals' parameters."""
    shared = set(re.findall(r"^- `(\w+)`:", hr.__doc__.partition("An element is")[0], re.M))
    assert "storage_options" in shared
    missing = {}
    for page, name, value in reference.entries():
        if page == "compat" or inspect.ismodule(value):
            continue
        text, signature = reference.docstring(value), reference.signature(value)
        assert text, name
        if signature and (lacking := set(signature.parameters) - shared - quoted_in(text)):
            missing[name] = lacking
    assert missing == {}


def test_only_these_modules_are_public():
    tops = {re.sub(r"(compat\.\w+).*", r"\1", path) for path, _ in reference.modules()}
    assert tops == {
        *("formats", "testing", "bridges", "bridges.tensorflow", "bridges.transformers"),
        *("compat", "compat.petastorm", "compat.pycarbon", "compat.tfdata"),
    }


@pytest.mark.parametrize("package", ["compat.petastorm", "compat.pycarbon"])
def test_a_compatible_package_has_the_names_of_its_modules(package):
    names = {path: reference.names_in(module) for path, module in reference.modules()}
    below = {name for path in names if path.startswith(f"{package}.") for name in names[path]}
    assert set(names[package]) == below


def test_an_error_goes_by_its_public_name():
    error = pickle.loads(pickle.dumps(hr.FormatError("bad")))
    assert traceback.format_exception_only(error) == ["headrace.FormatError: bad\n"]


def test_the_readme_has_three_examples():
    assert PAGES[0].read_text().count("```python\n") == 3


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", *GENERATED], ids=lambda page: page.name
)
def test_links(page):
    prose = without_code(page.read_text())
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = (page.parent / path if path else page).read_text()
        headings = re.findall(r"^#+ (.*)", without_code(target).lower(), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)]


def test_the_source_names_only_pages_that_exist():
    for folder in "src", "examples", "fuzz", "benchmarks":
        for source in (ROOT / folder).rglob("*.py"):
            for page in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text()):
                assert (ROOT / page).is_file(), source


def test_the_manual_builds_as_a_site(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    first = (tmp_path / "index.html").read_text()
    assert [page for page in PAGES[1:] if first.count(f'href="{page.stem}/"') < 2] == []
