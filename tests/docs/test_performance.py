"""The performance page is what the benchmarks' writer makes of their results."""

import re
import shutil
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from benchmarks import chart, harness, page, runner  # noqa: E402
from benchmarks.rows import memory  # noqa: E402

STORE = page.PAGE.with_suffix(".json")


def speed(name, ratio, **goals):
    seconds = {harness.OURS: 0.5, "slow": ratio, "fast": ratio / 2, harness.BARE: 0.02}
    return harness.Race(seconds, 100, "rows").row(name, f"Reading {name}", **goals)


def result(*rows, machine="a laptop"):
    return page.Result(machine, list(rows))


def text_in(folder):
    return (folder / page.PAGE.name).read_text("utf-8")


def test_the_page_and_its_chart_are_drawn_from_the_stored_results(tmp_path):
    shutil.copy(STORE, tmp_path)
    page.save(tmp_path, {})
    for name in (page.PAGE.name, "performance.svg"):
        assert (tmp_path / name).read_bytes() == page.PAGE.with_name(name).read_bytes(), (
            'run make bench ARGS="--docs --redraw"'
        )


def test_each_limit_belongs_to_a_row():
    results = page.from_json(STORE.read_text("utf-8"))
    names = [row.name for held in results.values() for row in held.rows if row.name]
    assert len(names) == len(set(names))
    assert tomllib.loads(page.LIMITS.read_text("utf-8")).keys() <= set(names)
    assert page.HEADLINES.keys() <= set(names)


def test_a_speed_should_be_above_its_goal_and_a_cost_below():
    rows = speed("a", 4, reach=2, aim=8), memory("Ten epochs", 120e6, 100e6, "for one", 1.1)
    assert page.report({"csv": result(*rows)}).splitlines()[2:] == [
        "| **Text files** |  |  |  |  |  |  |  |",
        "| Reading a | 200 rows/s | fast 50; slow 25 | **4x** | 2x met | 8x MISSED"
        " | 500 ms / 20 ms | Not profiled |",
        "| **Memory** |  |  |  |  |  |  |  |",
        "| Ten epochs | 120 MB | 100 MB for one | **1.2x** | ≤ 1.1x MISSED |  |  |  |",
    ]


def test_the_page_has_the_strongest_peer_and_no_goals():
    table = page.table({"csv": result(speed("a", 4, reach=2, aim=8))})
    assert table.splitlines()[3] == "| Reading a | 200 rows/s | fast 50 | 4.0x |"


def test_a_case_replaces_only_its_own_rows_and_names_another_machine(tmp_path):
    old = {name: result(speed(f"old {name}", 2)) for name in ("csv", "parquet", "unlisted")}
    page.save(tmp_path, old)
    page.save(tmp_path, {"csv": result(speed("new csv", 3), machine="a server")})
    text = text_in(tmp_path)
    assert re.findall(r"\| Reading (\w+ \w+)", text) == ["new csv", "old parquet", "old unlisted"]
    assert "Measured on a laptop. `csv`: a server." in text


def test_the_chart_has_bars_in_proportion_and_names_the_strongest_peer():
    picture = ElementTree.fromstring(chart.chart({"a < b": speed("a", 2), "c": speed("c", 10)}))
    ten, two = (float(bar.get("width")) for bar in picture.findall("{*}rect")[1:])
    assert ten == pytest.approx(5 * two, abs=0.3)
    labels = ["".join(text.itertext()) for text in picture.findall("{*}text")[1:]]
    assert labels == ["c", "10.0x fast", "a < b", "2.0x fast"]


def test_a_case_that_fails_or_lacks_its_input_keeps_its_rows_and_the_rest_run(
    tmp_path, monkeypatch
):
    endings = {"dying": "os._exit(1)", "lacking": "raise MissingInput('gone')", "sound": "return"}
    (tmp_path / "trial").mkdir()
    for name, ending in endings.items():
        (tmp_path / "trial" / f"{name}.py").write_text(
            "import os\nfrom benchmarks.data import MissingInput\nfrom benchmarks.rows import Row\n"
            f"def measure():\n    yield Row('Reading new {name}', '1 s')\n    {ending}\n"
        )
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    page.save(tmp_path, {name: result(speed(f"old {name}", 2)) for name in endings})
    assert runner.run(endings, tmp_path, "trial") == ["dying"]
    found = re.findall(r"\| Reading (\w+ \w+)", text_in(tmp_path))
    assert found == ["old dying", "old lacking", "new sound"]
