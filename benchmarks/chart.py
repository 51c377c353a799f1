"""The speed ratios as an SVG, on a logarithmic scale. The same rows always give the same text."""

import math
from collections.abc import Mapping
from html import escape

from benchmarks.rows import Row, figure

WIDTH, LEFT, RIGHT, TOP, LINE = 760, 200, 60, 58, 16
INK, FAINT, GRID, GOOD, BAD = "#222", "#777", "#e4e4e4", "#1565c0", "#d84315"


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}"{style and " "}{style}>{escape(words)}</text>'


def _line(x: float, y: float, right: float, down: float, colour: str, width: int = 1) -> str:
    path = f"M{x:.1f} {y:.0f}l{right:.1f} {down:.0f}"
    return f'<path d="{path}" stroke="{colour}" stroke-width="{width}"/>'


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4" fill="{colour}"/>'


def _reach(x: float, y: float) -> str:
    return _line(x, y - 6, 0, 12, INK, 2)


def _aim(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 5:.0f}l5 5l-5 5l-5 -5z" fill="#fff" stroke="{INK}"/>'


def _legend(y: float) -> list[str]:
    marks = {
        LEFT: (_dot(LEFT, y, GOOD), "measured"),
        LEFT + 100: (_dot(LEFT + 100, y, BAD), "below its reach"),
        LEFT + 230: (_reach(LEFT + 230, y), "reach"),
        LEFT + 310: (_aim(LEFT + 310, y), "aim"),
    }
    return [part for x, (mark, words) in marks.items() for part in (mark, _text(x + 10, y, words))]


def chart(groups: Mapping[str, list[Row]]) -> str:
    speeds = {title: [row for row in rows if row.name] for title, rows in groups.items()}
    speeds = {title: rows for title, rows in speeds.items() if rows}
    shown = [row for rows in speeds.values() for row in rows]
    values = [1, *(value for row in shown for value in (row.ratio, row.reach, row.aim) if value)]
    low, high = min(values) / 1.3, max(values) * 1.3

    def x_of(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(ratio / low, high / low)

    bottom = TOP + LINE * (len(shown) + len(speeds))
    parts = [_text(8, 16, "Speed over the fastest peer's", 'font-weight="bold"'), *_legend(16)]
    for tick in (step * 10.0**power for power in range(-3, 4) for step in (1, 2, 5)):
        if low <= tick <= high:
            x = x_of(tick)
            parts.append(_line(x, TOP - 8, 0, bottom - TOP, FAINT if tick == 1 else GRID))
            parts += (_text(x, y, f"{tick:g}x", 'text-anchor="middle"') for y in (42, bottom))
    y = TOP
    for title, rows in speeds.items():
        parts.append(_text(8, y, title, 'font-weight="bold"'))
        for row in rows:
            assert row.ratio
            y += LINE
            colour = GOOD if row.reach is None or row.meets(row.reach) else BAD
            parts.append(_text(18, y, row.name))
            parts.append(_line(LEFT, y, WIDTH - LEFT - RIGHT, 0, GRID))
            parts.append(_line(x_of(1), y, x_of(row.ratio) - x_of(1), 0, colour))
            goals = (row.aim, _aim), (row.reach, _reach)
            parts += (mark(x_of(goal), y) for goal, mark in goals if goal)
            parts.append(_dot(x_of(row.ratio), y, colour))
            style = f'text-anchor="end" fill="{colour}"'
            parts.append(_text(WIDTH - 8, y, f"{figure(row.ratio)}x", style))
        y += LINE
    size = f'width="{WIDTH}" height="{bottom + LINE}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {bottom + LINE}"'
        f' font-family="sans-serif" font-size="11" fill="{INK}">'
    )
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
