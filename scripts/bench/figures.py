"""One line of the results: what was measured, its target, and each limiter's values."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field

from rig import Outcome
from tools import ENGINES, PROGRAMS, Tool

RESULTS = PROGRAMS / "results"


@dataclass(frozen=True)
class Target:
    text: str = ""
    low: float = -math.inf
    high: float = math.inf


def at_most(bound: float) -> Target:
    return Target(f"≤ {bound:g}", high=bound)


def at_least(bound: float) -> Target:
    return Target(f"≥ {bound:g}", low=bound)


def within(percent: float) -> Target:
    return Target(f"1 ± {percent / 100:g}", 1 - percent / 100, 1 + percent / 100)


@dataclass(frozen=True)
class Figure:
    measure: str
    target: str
    cells: dict[str, str]  # by tool
    misses: dict[str, list[str]]  # by tool: the cases


@dataclass
class Chart:
    file: str
    title: str
    step_s: float
    marks: list[int]  # on the vertical axis
    curves: dict[str, list[float]] = field(default_factory=dict)  # by tool: a value for each step


@dataclass
class Section:
    """All that one row of the benchmark found."""

    figures: list[Figure] = field(default_factory=list)
    chart: Chart | None = None
    text: str = ""  # the output of a benchmark that has its own make target
    machine: str = ""
    is_short: bool = False

    def add(
        self, measure: str, target: Target, digits: int, values: Iterable[tuple[Tool, str, float]]
    ) -> None:
        """A cell shows the range of one tool's values, so the worst case is always in sight."""
        by_tool: dict[Tool, list[float]] = {}
        misses: dict[str, list[str]] = {}
        for tool, case, value in values:
            if not math.isnan(value):
                by_tool.setdefault(tool, []).append(value)
            if tool in (*ENGINES, Tool.ATTACH) and not target.low <= value <= target.high:
                misses.setdefault(tool.value, []).append(f"{value:.{digits + 1}f} {case}".strip())
        cells = {tool.value: range_text(found, digits) for tool, found in by_tool.items()}
        if cells or misses:
            self.figures.append(Figure(measure, target.text, cells, misses))

    def add_runs(
        self,
        measure: str,
        target: Target,
        digits: int,
        outcomes: Iterable[Outcome],
        value: Callable[[Outcome], float],
    ) -> None:
        self.add(measure, target, digits, ((o.work.tool, case_text(o), value(o)) for o in outcomes))

    def save(self, row: str) -> None:
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / f"{row}.json").write_text(json.dumps(asdict(self)))


def load_section(row: str) -> Section:
    stored = json.loads((RESULTS / f"{row}.json").read_text())
    figures = [Figure(**figure) for figure in stored.pop("figures")]
    chart = stored.pop("chart")
    return Section(figures, chart and Chart(**chart), **stored)


def case_text(outcome: Outcome) -> str:
    work = outcome.work
    calls = f"{work.flows} x {work.style}, size {work.size or 'mixed'}"
    return f"at {work.rate} B/s {work.direction}, {calls}"


def range_text(values: list[float], digits: int) -> str:
    def text(value: float) -> str:
        places = 0 if value >= 100 else min(digits, 1) if value >= 10 else digits
        return f"{round(value, places) + 0.0:,.{places}f}"

    low, high = text(min(values)), text(max(values))
    return low if low == high else f"{low}–{high}"


def table(figures: list[Figure]) -> str:
    """Markdown that also lines up in a terminal. It has a column for each tool that took part."""
    tools = [tool.value for tool in Tool if any(tool.value in f.cells for f in figures)]
    rows = [["Measure", "Target", *tools]]
    for figure in figures:
        cells = [figure.cells.get(t, "") + (" **missed**" * (t in figure.misses)) for t in tools]
        rows.append([figure.measure, figure.target, *cells])
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
