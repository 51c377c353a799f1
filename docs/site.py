"""Hooks for mkdocs: the README is the site's first page, and its table of pages is the menu."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")


def on_config(config: MkDocsConfig) -> None:
    _, *parts = re.split(r"^\| \*\*(.+?)\*\*", README, flags=re.MULTILINE)
    config.nav = [{"headrace": "index.md"}, {"Changelog": "CHANGELOG.md"}] + [
        {part: [{title: page} for title, page in re.findall(r"\[(.+?)\]\(docs/(.+?)\)", rows)]}
        for part, rows in zip(parts[::2], parts[1::2], strict=True)
    ]
    index = (ROOT / "docs/api/index.md").read_text("utf-8")
    pages = re.findall(r"^## \[(.+?)\]\((.+?)\)", index, re.MULTILINE)
    config.nav.append({"API": [{title: f"api/{page}"} for title, page in pages]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    files.append(File.generated(config, "index.md", content=README.replace("](docs/", "](")))
    changes = (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changes))
    for path in [ROOT / "LICENSE", *ROOT.glob("examples/**/*.py")]:
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"\]\(\.\./(?=examples/|CHANGELOG)", "](", markdown)
