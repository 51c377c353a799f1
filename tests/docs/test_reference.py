"""The manual names all that is public, and its links lead somewhere."""

import importlib
import inspect
import pickle
import pkgutil
import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

import headrace as hr

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs/api.md").read_text()


def rows_under(heading):
    """The names in the first two cells of each row."""
    section = REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.MULTILINE)
    return [[re.findall(r"`([\w.]+)[^`]*`", cell) for cell in row] for row in rows]


def named_under(*headings):
    return {name for heading in headings for names, _ in rows_under(heading) for name in names}


def test_the_reference_and_the_package_have_the_same_names():
    named = named_under("Files", "Schemas", "Values and specs", "Errors")
    assert named | {"Dataset", "DatasetIterator", "HeadraceError", "formats"} == set(hr.__all__)


def test_the_reference_has_the_members_of_each_class():
    listed = {name: set(members) for names, members in rows_under("Members") for name in names}
    found = {}
    for name in set(hr.__all__) - {"DatasetIterator"}:
        if inspect.isclass(cls := getattr(hr, name)):
            bases = [
                base for base in (hr.Dataset, tuple, OSError, ImportError) if issubclass(cls, base)
            ]
            inherited = {member for base in (Exception, *bases) for member in dir(base)}
            if members := {member for member in dir(cls) if member[0] != "_"} - inherited:
                found[name] = members
    assert listed == found


def test_every_other_module_is_private():
    due = {f"compat.{name}": set(names) for (name,), names in rows_under("`headrace.compat`")}
    for top in "compat.petastorm", "compat.pycarbon":
        due[top] = set().union(*(names for name, names in due.items() if name.startswith(top)))
    for module in "bridges.tensorflow", "bridges.transformers", "formats":
        due[module] = named_under(f"`headrace.{module}`")
    due["testing"] = set(
        re.findall(r"`(\w+)\(", REFERENCE.split("`headrace.testing` has")[1].split("\n\n")[0])
    )
    found = {}
    for _, name, _ in pkgutil.walk_packages(hr.__path__, "headrace."):
        if "._" not in name:
            held = vars(importlib.import_module(name))
            own = {key for key, value in held.items() if getattr(value, "__module__", "") == name}
            if name.startswith("headrace.compat.") and "__all__" not in held:
                own = {key for key, value in held.items() if callable(value)}
            if names := {*held.get("__all__", ()), *(key for key in own if key[0] != "_")}:
                found[name.removeprefix("headrace.")] = names
    assert found == due


def test_an_error_goes_by_its_public_name():
    error = pickle.loads(pickle.dumps(hr.FormatError("bad")))
    assert traceback.format_exception_only(error) == ["headrace.FormatError: bad\n"]


def calls_under(heading):
    """The names in a section's first column, with the names of their parameters."""
    section = REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(?:Dataset\.)?(\w+)(.*?)` \|", section, re.MULTILINE)
    return {name: re.findall(r"(?:\(|, )\**([a-z]\w*)", call) for name, call in rows}


def parameters(member):
    if isinstance(member, property):
        return []
    return [name for name in inspect.signature(member).parameters if name not in ("self", "name")]


@pytest.mark.parametrize("cls", [hr.Dataset, hr.DatasetIterator])
def test_the_reference_has_every_method_as_it_is(cls):
    public = {name: parameters(getattr(cls, name)) for name in dir(cls) if name[0] != "_"}
    assert calls_under(f"`{cls.__name__}`") == public


def test_the_reference_has_the_readers_as_they_are():
    readers = calls_under("Files")
    assert "read_table" in readers
    assert readers == {name: parameters(getattr(hr, name)) for name in readers}


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = (page.parent / path if path else page).read_text()
        headings = re.findall(r"^#+ (.*)", target.lower(), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings)]


def test_the_manual_builds_as_a_site(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    first = (tmp_path / "index.html").read_text()
    assert [page for page in PAGES[1:] if first.count(f'href="{page.stem}/"') < 2] == []
