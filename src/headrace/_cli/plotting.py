"""`plot`, and its figure of curves: a panel for each column, and a colour for each class."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any, NamedTuple

from headrace._cli.curves import MAX_COLUMNS, Curves, curves_of
from headrace._cli.grid import GridOptions, grid_of
from headrace._cli.output import printable, shortened
from headrace._cli.views.classes import ClassFoldersView
from headrace._cli.views.table import TableView
from headrace._cli.views.view import View
from headrace._core.errors import ArgumentError
from headrace._storage.atomic import AtomicWrite

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
# Names come from files, so a $ in one must not start mathtext.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "axes.grid": True, "grid.alpha": 0.3}
_MAX_CLASSES = 200
_LEGEND_ROWS = 20
_FEW_POINTS = 100


class AxisOptions(NamedTuple):
    x: str | None
    log_x: bool
    log_y: bool


def plot(view: View, path: str, axes: AxisOptions, samples: int, grid: GridOptions) -> list[str]:
    """Returns what the user should know about the picture."""
    format = PurePath(path.lower()).suffix[1:]
    if format not in _FORMATS:
        raise ArgumentError(f"{path}: the name of a picture ends in .{', .'.join(_FORMATS)}")
    if find_spec("matplotlib") is None:
        raise ArgumentError("plot needs matplotlib: pip install 'headrace[plot]'")
    import matplotlib

    notes, drawn = list[str](), io.BytesIO()
    # Naming columns asks for their curves.
    pictures = (
        [] if axes.x or "columns" in view.options or view.is_pipe else view.pictures(grid.images)
    )
    if {"size", "flip"} & {name for name, value in grid.augmentation.items() if value} and not any(
        isinstance(picture.content, bytes) for picture in pictures
    ):
        raise ArgumentError(f"{view.path}: --size, --crop and --flip are for image files")
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Data has no positive values")
        if pictures:
            figure = grid_of(view.path, pictures, grid, notes)
        else:
            figure = _curves(view, axes, samples, notes)
        figure.savefig(drawn, format=format)
    with AtomicWrite(path) as file:
        file.write(drawn.getbuffer())
    return notes


def _curves(view: View, axes: AxisOptions, samples: int, notes: list[str]) -> Any:
    groups = {
        name: [curves_of(one.batches(), axes.x, one.path) for one in views]
        for name, views in _classes(view, samples).items()
    }
    every = [curves for group in groups.values() for curves in group]
    points = [point for curves in every for point in curves.points.values()]
    logarithmic = [x for _, x, _ in points if axes.log_x] + [y for *_, y in points if axes.log_y]
    if any(curves.more_columns for curves in every):
        notes.append(f"it shows the first {MAX_COLUMNS} columns: see --columns")
    if any((values <= 0).any() for values in logarithmic):
        notes.append("a logarithmic axis leaves out the values that are not above 0")
    return figure_of(view.path, groups, axes)


def _classes(view: View, samples: int) -> Mapping[str, Sequence[View]]:
    if isinstance(view, TableView | ClassFoldersView):
        # Drawing needs no guard against rounding, which a dtype turns off.
        view = type(view)(view.path, {"dtype": "float64", **view.options}, view.paths)
    if not isinstance(view, ClassFoldersView):
        return {"": [view]}
    chosen = view.sample(samples)
    if len(chosen) > _MAX_CLASSES:
        raise ArgumentError(
            f"{view.path}: it has {len(chosen):,} classes, and a picture takes {_MAX_CLASSES}"
        )
    return chosen


def figure_of(title: str, groups: dict[str, list[Curves]], axes: AxisOptions) -> Any:
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter

    first = next(iter(groups.values()))[0]
    across = 1 if len(first.points) <= 4 else 2
    down = math.ceil(len(first.points) / across)
    legend_columns = 0 if "" in groups else math.ceil(len(groups) / _LEGEND_ROWS)
    size = 6 + 3 * across + 1.5 * legend_columns, max(1 + 1.8 * down, 5)
    figure = Figure(size, dpi=120, layout="constrained")
    figure.suptitle(_label(title, 80))
    panels: list[Any] = []
    for index, name in enumerate(first.points):
        panel = figure.add_subplot(down, across, index + 1, sharex=panels[0] if panels else None)
        panel.set_title(_label(name), loc="left", fontsize="medium")
        if index >= len(first.points) - across:
            panel.set_xlabel("row" if axes.x is None else _label(axes.x))
        panels.append(panel)

    handles = []
    for index, group in enumerate(groups.values()):
        few = len(groups) <= 10
        colour = colormaps["tab10"](index) if few else colormaps["turbo"](index / len(groups))
        for curves in group:
            # A file may have the same columns in another order, or no names for them.
            names = first.points if first.points.keys() == curves.points.keys() else curves.points
            for panel, name in zip(panels, names, strict=False):
                _, x, y = curves.points[name]
                (line,) = panel.plot(
                    x,
                    y,
                    ".-" if curves.ordered else ".",
                    color=colour,
                    linewidth=1,
                    markersize=5 if len(y) <= _FEW_POINTS else 1.5 if curves.ordered else 3,
                    alpha=0.75 if legend_columns else 1,
                )
        handles.append(line)
    for panel in panels:
        for axis, log in ((panel.xaxis, axes.log_x), (panel.yaxis, axes.log_y)):
            if log:
                getattr(panel, f"set_{axis.axis_name}scale")("log", nonpositive="mask")
                # The usual ticks of a logarithmic axis need mathtext, which is turned off.
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(LogFormatter())
    if legend_columns:
        legend = figure.legend(
            handles, ["?"] * len(handles), loc="outside right upper", ncols=legend_columns
        )
        # The names are set afterwards, since a legend may drop one that starts with an underscore.
        for text, name in zip(legend.get_texts(), groups, strict=True):
            text.set_text(_label(name, 30))
    return figure


def _label(text: str, most: int = 50) -> str:
    return shortened(printable(text), most)
