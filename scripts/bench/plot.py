"""Rate over time as an SVG image: a panel for each limiter, all on one scale."""

import math
from collections.abc import Iterator
from html import escape

from arrivals import WINDOW_S
from tools import Tool

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 720, 44, 16, 36, 44
PANEL, CAPTION = 84, 30
OUR_COLOUR, PEER_COLOUR, GRID_COLOUR = "#0b62c4", "#c2570c", "#d5d9de"


def label(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} font-weight="{weight}">{escape(words)}</text>'


def panel(tool: str, rates: list[float], floor_y: float, top_rate: int) -> Iterator[str]:
    def y_of(rate: float) -> float:
        return floor_y - PANEL * rate / top_rate

    is_ours = tool == Tool.PRIVATE.value
    yield label(LEFT, floor_y - PANEL - 7, "libbwthrottle" if is_ours else tool, weight="bold")
    for rate in sorted({0, 1, top_rate}):
        yield f'<path d="M{LEFT} {y_of(rate):.1f}H{WIDTH - RIGHT}" stroke="{GRID_COLOUR}"/>'
        yield label(LEFT - 8, y_of(rate) + 4, str(rate), "end")
    step_x = (WIDTH - LEFT - RIGHT) / len(rates)
    steps = "".join(f"V{y_of(rate):.1f}h{step_x:.2f}" for rate in rates)
    pen = f'fill="none" stroke="{OUR_COLOUR if is_ours else PEER_COLOUR}" stroke-width="1.8"'
    yield f'<path d="M{LEFT} {y_of(rates[0]):.1f}{steps}" {pen}/>'


def plot(curves: dict[str, list[float]]) -> str:
    """`curves` holds MiB/s for each window."""
    top_rate = max(2, math.ceil(max(max(rates) for rates in curves.values())))
    floor_y = TOP + len(curves) * (PANEL + CAPTION)
    height = floor_y + BOTTOM
    title = "MiB/s at the receiver in 100 ms windows: limit 1 MiB/s, writes of 256 KiB"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#24292f">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        label(LEFT, 24, title),
    ]
    for i, (tool, rates) in enumerate(curves.items(), 1):
        parts += panel(tool, rates, TOP + i * (PANEL + CAPTION), top_rate)
    seconds = round(max(map(len, curves.values())) * WINDOW_S)
    for second in range(seconds + 1):
        x = LEFT + (WIDTH - LEFT - RIGHT) * second / seconds
        parts.append(label(x, floor_y + 24, f"{second} s", "middle"))
    return "\n".join([*parts, "</svg>\n"])
