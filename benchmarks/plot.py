"""Draws the ratios in files of results as an SVG, with a panel for each model."""

import math
import statistics
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

from results import Results, ratios
from rows import ROWS

COLORS = {"q8": "#0072b2", "q4": "#e69f00", "none": "#009e73"}
LEFT, TOP, PANEL, GAP, LINE = 225, 62, 300, 45, 34
BOTTOM = TOP + LINE * len(ROWS)


def text(x: float, y: float, words: str, anchor: str = "start", color: str = "#222") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{color}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{color}"/>'


def panel(results: Results, left: float) -> Iterator[str]:
    every = [
        it for rows in results.pairs.values() for pairs in rows.values() for it in ratios(pairs)
    ]
    most = math.ceil(max([*every, *(row.target for row in ROWS.values())]))
    unit = PANEL / most
    yield text(left, TOP - 10, results.model)
    for tick in range(0, most + 1, math.ceil(most / 8)):
        yield box(left + tick * unit, TOP, 1, BOTTOM - TOP, "#ddd")
        yield text(left + tick * unit, BOTTOM + 15, f"{tick}x", "middle")
    for line, (key, row) in enumerate(ROWS.items()):
        top, height = TOP + line * LINE + 4, (LINE - 8) / max(len(results.pairs), 1)
        for place, (method, rows) in enumerate(results.pairs.items()):
            if key in rows:
                each, y = ratios(rows[key]), top + place * height
                low, ratio, high = min(each), statistics.median(each), max(each)
                yield box(left, y, ratio * unit, height - 1, COLORS[method])
                yield box(left + low * unit, y + height / 2 - 1, (high - low) * unit, 1, "#222")
                yield text(left + high * unit + 4, y + height - 2, f"{ratio:.1f}")
        if row.target:
            yield box(left + row.target * unit - 1, top - 2, 2, LINE - 5, "#c00")


def draw(models: list[Results]) -> str:
    width, height = LEFT + len(models) * (PANEL + GAP), BOTTOM + 25
    parts = [
        box(0, 0, width, height, "#fff"),
        text(10, 20, "assay's speed over the fastest peer's"),
    ]
    methods = dict.fromkeys(method for it in models for method in it.pairs)
    legend = {method: COLORS[method] for method in methods} | {"target": "#c00"}
    for place, (name, color) in enumerate(legend.items()):
        parts += [box(LEFT + 70 * place, 10, 11, 11, color), text(LEFT + 70 * place + 15, 20, name)]
    for line, row in enumerate(ROWS.values()):
        parts.append(text(LEFT - 8, TOP + (line + 0.6) * LINE, row.name.strip("`"), "end"))
    for place, results in enumerate(models):
        parts += panel(results, LEFT + place * (PANEL + GAP))
    frame = f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    print(draw([Results.read(Path(file)) for file in sys.argv[1:]]), end="")
