"""Writes the API reference in docs/api/ from the signatures and docstrings of the public names.

Run it with `make reference`, or as `python docs/reference.py` where the frameworks are installed.
"""

import enum
import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import headrace as hr

FOLDER = Path(__file__).parent / "api"
NOTICE = "<!-- `make reference` writes this page from the docstrings. Edit those instead. -->"
TITLES = {
    "dataset": "Dataset and its iterator",
    "files": "Readers, writers and parsers",
    "values": "Values, specs, schemas and errors",
    "formats": "Custom formats and testing",
    "frameworks": "Frameworks",
    "compat": "Compatibility with tf.data, petastorm and pycarbon",
    "commands": "Rules of the command line",
}
# A name's page follows from the module that defines it.
PAGE_OF = {
    "dataset": ("_dataset", "_plan"),
    "files": ("_sources", "_formats", "_images", "_storage"),
    "formats": ("formats", "testing"),
    "frameworks": ("bridges",),
    "compat": ("compat",),
}
BRIDGE = re.compile(r"Dataset\.(to_(?!json)|from_(tensorflow|ray))")
# Users get these from functions and methods, so their constructors are private.
NOT_CONSTRUCTED = {"Dataset", "DatasetIterator", "Optional", "Reader", "CarbonDataReader"}
# The other methods of these classes are called by the engine or by Hugging Face, not by users.
ONLY_MEMBERS = {
    "formats": {"decode_batch", "open_source", "read_rows", "cuts", "read_batches"},
    "bridges.transformers": set(),
}


class Entry(NamedTuple):
    page: str
    name: str
    value: Any


def modules() -> Iterator[tuple[str, ModuleType]]:
    for _, name, _ in pkgutil.walk_packages(hr.__path__, "headrace."):
        if "._" not in name:
            yield name.removeprefix("headrace."), importlib.import_module(name)


def names_in(module: ModuleType) -> list[str]:
    held = {name: value for name, value in vars(module).items() if name[0] != "_"}
    if hasattr(module, "__all__"):
        own = (name for name in held if getattr(held[name], "__module__", "") == module.__name__)
        return sorted({*module.__all__, *own}, key=str.lower)
    # petastorm's and pycarbon's small modules consist of imports.
    return sorted((name for name in held if callable(held[name])), key=str.lower)


def members(cls: type) -> list[str]:
    """The public attributes that headrace gives a class. A reader's are listed under `Dataset`."""
    ours = (base for base in cls.__mro__ if base.__module__.partition(".")[0] == "headrace")
    names = {name for base in ours for name in vars(base) if name[0] != "_"}
    if cls is not hr.Dataset and issubclass(cls, hr.Dataset):
        names -= set(dir(hr.Dataset))
    return sorted(names, key=str.lower)


def docstring(value: Any) -> str:
    """The text that `help` shows, without what Python makes up for dataclasses and tuples."""
    if inspect.isclass(value):
        text = inspect.cleandoc(vars(value).get("__doc__") or "")
        return "" if text.startswith(f"{value.__name__}(") else text
    described = inspect.isroutine(value) or inspect.ismodule(value) or isinstance(value, property)
    return inspect.cleandoc(value.__doc__ or "") if described else ""


def is_trainer(cls: type) -> bool:
    """A trainer's parameters are Hugging Face's, and change with its version."""
    return any(base.__name__ == "TrainerMixin" for base in cls.__mro__)


def signature(value: Any) -> inspect.Signature | None:
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception | enum.Enum)):
        return None
    if inspect.isclass(value) and (value.__name__ in NOT_CONSTRUCTED or is_trainer(value)):
        return None
    found = inspect.signature(value)
    kept = [each for name, each in found.parameters.items() if name != "self" and name[0] != "_"]
    return inspect.Signature([each.replace(annotation=each.empty) for each in kept])


def entries() -> Iterator[Entry]:
    """Each public function, class, documented member and module, under the first of its names."""
    seen: set[int] = set()

    def expand(page: str, name: str, value: Any, only: set[str] | None = None) -> Iterator[Entry]:
        if not callable(value) or id(value) in seen:
            return
        seen.add(id(value))
        yield Entry(page, name, value)
        for member in members(value) if inspect.isclass(value) else ():
            found, path = getattr(value, member), f"{name}.{member}"
            wanted = only is None or (member in only and member in vars(value))
            if wanted and docstring(found):
                yield Entry("frameworks" if BRIDGE.match(path) else page, path, found)

    def page_of(module: str) -> str:
        top = module.removeprefix("headrace.").partition(".")[0]
        return next((page for page, tops in PAGE_OF.items() if top in tops), "values")

    for name in sorted(hr.__all__, key=str.lower):
        value = getattr(hr, name)
        yield from expand(page_of(getattr(value, "__module__", "")), name, value)
    for path, module in modules():
        yield Entry(page_of(path), f"headrace.{path}", module)
        for name in names_in(module):
            short = f"{path.rpartition('.')[2]}.{name}"
            yield from expand(page_of(path), short, getattr(module, name), ONLY_MEMBERS.get(path))


def call(name: str, value: Any) -> str:
    text = str(signature(value) or "")
    text = re.sub(r"<class '(?:numpy\.(\w+)|[\w.]*?(\w+))'>", class_name, text)
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", text)


def class_name(match: re.Match[str]) -> str:
    return f"np.{match[1]}" if match[1] else match[2]


def markdown(text: str) -> str:
    text = re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
    return re.sub(r"\bdocs/([\w-]+\.md)", r"[\g<0>](../\1)", text)


def section(entry: Entry, described: set[str]) -> Iterator[str]:
    _, name, value = entry
    is_member = name.rpartition(".")[0] in described and not inspect.ismodule(value)
    yield f"{'###' if is_member else '##'} {name}"
    if signature(value) is not None:
        line = call(name.rpartition(".")[2], value)
        wrapped = textwrap.fill(line, 96, subsequent_indent="    ", break_on_hyphens=False)
        yield f"```text\n{wrapped}\n```"
    yield markdown(docstring(value))
    if inspect.ismodule(value):
        yield from listed("Names", names_in(value))
    elif inspect.isclass(value) and not name.startswith(("formats.", "transformers.")):
        if issubclass(value, Exception):
            yield from listed("Derives from", [base.__name__ for base in value.__bases__])
        rest = [member for member in members(value) if f"{name}.{member}" not in described]
        yield from listed("Members", [call(member, getattr(value, member)) for member in rest])


def listed(label: str, names: list[str]) -> Iterator[str]:
    if names:
        yield f"{label}: {', '.join(f'`{name}`' for name in names)}."


def link(entry: Entry) -> str:
    return f"[`{entry.name}`]({entry.page}.md#{entry.name.replace('.', '').lower()})"


def pages() -> dict[str, str]:
    """The text of each file of the reference, by its name."""
    found = list(entries())
    described = {entry.name for entry in found}
    parts = {page: [f"# {title}"] for page, title in TITLES.items()}
    for entry in found:
        parts[entry.page] += section(entry, described)
    parts["commands"].append(markdown(docstring(importlib.import_module("headrace._cli"))))
    parts["index"] = ["# API reference", markdown(docstring(hr))]
    for page, title in TITLES.items():
        shown = [entry for entry in found if entry.page == page and in_index(entry)]
        parts["index"] += [f"## [{title}]({page}.md)", ",\n".join(map(link, shown))]
    return {
        f"{page}.md": "\n\n".join([NOTICE, *filter(None, texts)]) + "\n"
        for page, texts in parts.items()
    }


def in_index(entry: Entry) -> bool:
    if entry.page == "compat":
        return inspect.ismodule(entry.value) and entry.name.count(".") == 2
    owner = entry.name.rpartition(".")[0]
    return owner in ("", "Dataset", "formats", "testing", "tensorflow", "transformers")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text, "utf-8")
