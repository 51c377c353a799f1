"""The performance page's table and chart, and the stored results that they are drawn from."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.rows import GIL, MEMORY, Row, duration, figure

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
LIMITS = Path(__file__).with_name("limits.toml")
BEGIN, END = "<!-- `make bench` writes from here -->\n", "<!-- to here -->\n"
HEADINGS = (
    "Work",
    "headrace",
    "Beside",
    "Ratio",
    "Reach",
    "Aim",
    "A pass / its bytes alone",
    "What limits it",
)
GROUPS = {
    "Text files": (
        "class_folders",
        "read_table",
        "reference_job",
        "text_lines",
        "csv",
        "json_lines",
        "literal",
    ),
    "Images": ("images",),
    "Binary files": (
        "arrays",
        "tfrecord",
        "fixed_length",
        "parquet",
        "parquet_files",
        "row_groups",
        "petastorm",
        "carbon",
        "carbon_sdk",
    ),
    "Operators": (
        "slices",
        "lambdas",
        "random_map",
        "free_threaded",
        "operators",
        "ragged",
        "sources",
        "tokens",
    ),
    "Programs of tf.data": ("from_tfdata",),
    "Frameworks": ("bridges", "workers"),
    "Remote files": ("remote",),
    "Many machines": ("global_shuffle", "ranks", "ray_data", "lanes"),
    "Other": (),
    "Ten times the input": ("ten_times",),
    MEMORY: ("table_memory", "engine_memory"),
    GIL: ("gil",),
    "Importing": ("importing",),
}
HEADLINES = {
    "class folders": "Class folders of small tables",
    "TFRecord": "TFRecord files of Examples",
    "read_table, %.4f": "One large numeric table",
    "CSV, first pass": "CSV, with no types given",
    "JSON numbers": "JSON Lines of numbers",
    "JSON documents": "JSON Lines of documents",
    ".npy, rows of 128 bytes": "Shuffled rows of a .npy file",
    "images": "JPEG files to random crops",
    "Parquet, small groups": "Parquet, in groups of 131,072 rows",
}
"""The rows of the chart, by name, and their labels."""
_GROUP_OF = {case: title for title, cases in GROUPS.items() for case in cases}


@dataclass(frozen=True)
class Result:
    """Of one case."""

    machine: str
    rows: list[Row]


def from_json(text: str) -> dict[str, Result]:
    return {
        case: Result(held["machine"], [Row(**row) for row in held["rows"]])
        for case, held in json.loads(text).items()
    }


def to_json(results: Mapping[str, Result]) -> str:
    return json.dumps({case: asdict(results[case]) for case in in_order(results)}, indent=1) + "\n"


def in_order(cases: Iterable[str]) -> list[str]:
    cases = set(cases)
    return [case for case in _GROUP_OF if case in cases] + sorted(cases - _GROUP_OF.keys())


def _grouped(results: Mapping[str, Result]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {title: [] for title in GROUPS}
    for case in in_order(results):
        for row in results[case].rows:
            groups[row.group or _GROUP_OF.get(case, "Other")].append(row)
    return {title: rows for title, rows in groups.items() if rows}


def _cells(row: Row, limits: Mapping[str, str]) -> list[str]:
    def verdict(goal: float | None) -> str:
        if goal is None:
            return ""
        return f"{'' if row.name else '≤ '}{figure(goal)}x {'met' if row.meets(goal) else 'MISSED'}"

    ratio = "" if row.ratio is None else f"**{figure(row.ratio)}x**"
    cells = [row.work, row.ours, row.beside, ratio, verdict(row.reach), verdict(row.aim)]
    if row.seconds is None:
        return [*cells, "", ""]
    bare = "none" if row.bare_seconds is None else duration(row.bare_seconds)
    return [*cells, f"{duration(row.seconds)} / {bare}", limits.get(row.name, "Not profiled")]


def _table(
    results: Mapping[str, Result], headings: Sequence[str], cells: Callable[[Row], list[str]]
) -> str:
    lines = [list(headings), ["---"] * len(headings)]
    for title, rows in _grouped(results).items():
        lines.append([f"**{title}**"] + [""] * (len(headings) - 1))
        lines += map(cells, rows)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def report(results: Mapping[str, Result]) -> str:
    """For developers: each row with all its peers, its goals and what limits it."""
    limits = tomllib.loads(LIMITS.read_text("utf-8"))
    return _table(results, HEADINGS, lambda row: _cells(row, limits))


def table(results: Mapping[str, Result]) -> str:
    """For users: each row beside its strongest peer."""

    def cells(row: Row) -> list[str]:
        if row.ratio is None or row.group == GIL:
            return [row.work, row.ours, "", ""]
        return [row.work, row.ours, row.strongest(), f"{row.ratio:.{1 + (row.ratio < 2)}f}x"]

    return _table(results, HEADINGS[:4], cells)


def _machines(results: Mapping[str, Result]) -> str:
    cases: dict[str, list[str]] = {}
    for case in in_order(results):
        cases.setdefault(results[case].machine, []).append(f"`{case}`")
    ranked = sorted(cases, key=lambda machine: -len(cases[machine]))
    others = (f"{', '.join(cases[machine])}: {machine}." for machine in ranked[1:])
    return " ".join([*(f"Measured on {machine}." for machine in ranked[:1]), *others])


def save(folder: Path, new: Mapping[str, Result]) -> None:
    """Writes the page into `folder`, with `new` in place of what those cases had there before."""
    above, rest = PAGE.read_text("utf-8").split(BEGIN)
    _, below = rest.split(END)
    page = folder / PAGE.name
    store, picture = page.with_suffix(".json"), page.with_suffix(".svg")
    results = (from_json(store.read_text("utf-8")) if store.exists() else {}) | dict(new)
    image = f"![The headline ratios of the table]({picture.name})"
    block = "\n".join(["", _machines(results), "", image, "", table(results), ""])
    named = {row.name: row for result in results.values() for row in result.rows}
    texts = {
        store: to_json(results),
        picture: chart({label: named[name] for name, label in HEADLINES.items() if name in named}),
        page: above + BEGIN + block + END + below,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        unfinished = path.with_suffix(".unfinished")
        unfinished.write_text(text, "utf-8")
        unfinished.replace(path)
