import os
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from headrace._core.settings import tuned


@pytest.fixture
def drawn(output, monkeypatch):
    """Runs `plot`, and gives the figure that it saved."""
    figures, save = [], Figure.savefig

    def saving(figure, *arguments, **options):
        figures.append(figure)
        save(figure, *arguments, **options)

    def figure_of(*arguments):
        output("plot", *arguments)
        return figures.pop()

    monkeypatch.setattr(Figure, "savefig", saving)
    return figure_of


def test_a_long_table_is_thinned_and_keeps_every_peak(drawn):
    y = np.random.default_rng(0).normal(size=60_000)
    peaks = np.arange(7, len(y), 997)
    y[peaks] = 50 * (-1.0) ** peaks
    y[8] = np.nan
    np.savetxt("a.txt", y, "%.3f")
    with tuned(block_bytes=30_000):
        (panel,) = drawn("a.txt", "a.png").axes
    x, shown = panel.lines[0].get_data()
    assert len(x) < 10_000
    assert x[np.abs(shown) == 50].tolist() == peaks.tolist()
    assert imread("a.png").std() > 0


def test_classes_and_names_that_look_like_mathtext(drawn):
    names = [r"$\bad{$", "_under"]
    for level, name in enumerate(names, 1):
        os.makedirs(f"data/{name}")
        for index in range(4):
            Path(f"data/{name}/{index}.txt").write_text(f"k $^$\n1 {level}\n100 {index + 1}\n")
    figure = drawn("data", "a.svg", "--x=k", "--log-x", "--samples=2")
    (panel,) = figure.axes
    assert [text.get_text() for text in figure.legends[0].get_texts()] == names
    assert (panel.get_title("left"), panel.get_xscale()) == ("$^$", "log")
    assert [line.get_ydata().tolist() for line in panel.lines] == [[1, 1], [1, 3], [2, 1], [2, 3]]
    assert len({line.get_color() for line in panel.lines}) == 2
    assert "mathdefault" not in Path("a.svg").read_text()


def test_csv_against_dates_that_are_not_in_order(drawn):
    Path("a.csv").write_text("day,who,n\n2024-01-02,a,1\n2024-01-01,b,2\n2024-01-03,c,3\n")
    (panel,) = drawn("a.csv", "a.pdf", "--x=day").axes
    assert (panel.lines[0].get_linestyle(), panel.lines[0].get_xdata().dtype) == ("None", "M8[D]")


def test_refusals(error, monkeypatch):
    Path("a.txt").write_text("1 2\n")
    Path("words").write_text("only some words\n")
    assert ".png" in error("plot", "a.txt", "a.txt")
    assert "They are 0, 1" in error("plot", "a.txt", "a.png", "--x=z")
    assert "no column of numbers" in error("plot", "words", "a.png")
    Path("huge").write_text("1e308\n-1e308\n")
    assert "cannot be drawn" in error("plot", "huge", "a.png")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install 'headrace[plot]'" in error("plot", "a.txt", "a.png")
    assert not Path("a.png").exists()
