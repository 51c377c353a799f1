"""The headline speeds as a bar chart in SVG. The same rows always give the same text."""

from collections.abc import Mapping
from html import escape

from benchmarks.rows import Row

WIDTH, LEFT, RIGHT, TOP, LINE = 720, 250, 190, 40, 24
INK, FAINT, BAR = "#222", "#666", "#1565c0"


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}"{style and " "}{style}>{words}</text>'


def chart(rows: Mapping[str, Row]) -> str:
    """A bar for each label, from the longest down."""
    ratios = {label: row.ratio or 0 for label, row in rows.items()}
    scale, height = (WIDTH - LEFT - RIGHT) / max([1, *ratios.values()]), TOP + LINE * len(rows)
    title = "Speed over that of the fastest alternative, on the same files and cores"
    parts = [_text(8, 14, title, 'font-weight="bold"')]
    for at, label in enumerate(sorted(ratios, key=lambda label: -ratios[label])):
        y, width = TOP + LINE * at, scale * ratios[label]
        peer = escape(rows[label].strongest().rpartition(" ")[0].removesuffix(" untuned"))
        figure = f'{ratios[label]:.1f}x <tspan fill="{FAINT}">{peer.partition(",")[0]}</tspan>'
        parts += [
            _text(LEFT - 8, y, escape(label), 'text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y - 8}" width="{width:.1f}" height="16" fill="{BAR}"/>',
            _text(LEFT + max(width, scale) + 6, y, figure),
        ]
    parts.append(f'<path d="M{LEFT + scale:.1f} {TOP - 12}V{height - 12}" stroke="{INK}"/>')
    size = f'width="{WIDTH}" height="{height}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height}"'
        f' font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
