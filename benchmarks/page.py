"""The performance page's table and chart, and the stored results that they are drawn from."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.rows import MEMORY, Row, duration, figure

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
        "row_groups",
        "petastorm",
        "carbon",
        "carbon_sdk",
    ),
    "Operators": ("slices", "lambdas", "operators", "ragged", "sources", "tokens"),
    "Programs of tf.data": ("from_tfdata",),
    "Frameworks": ("bridges", "workers"),
    "Remote files": ("remote",),
    "Many machines": ("global_shuffle", "ranks", "ray_data", "lanes"),
    "Other": (),
    "Ten times the input": ("ten_times",),
    MEMORY: ("table_memory", "engine_memory"),
    "CPU time with the GIL": (),
    "Importing": ("importing",),
}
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


def table(results: Mapping[str, Result]) -> str:
    limits = tomllib.loads(LIMITS.read_text("utf-8"))
    lines = [list(HEADINGS), ["---"] * len(HEADINGS)]
    for title, rows in _grouped(results).items():
        lines.append([f"**{title}**"] + [""] * (len(HEADINGS) - 1))
        lines += (_cells(row, limits) for row in rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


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
    image = f"![Each speed ratio of the table, with its reach and aim]({picture.name})"
    block = "\n".join(["", _machines(results), "", image, "", table(results), ""])
    texts = {
        store: to_json(results),
        picture: chart(_grouped(results)),
        page: above + BEGIN + block + END + below,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        unfinished = path.with_suffix(".unfinished")
        unfinished.write_text(text, "utf-8")
        unfinished.replace(path)
