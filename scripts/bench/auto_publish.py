"""Copies the results of auto_run.py into a page, and draws its plot: auto_publish.py PAGE PLOT"""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean

from auto_cell import LIMITERS, Cell, Figures
from auto_run import DIRECTIONS, RESULTS, parse_cell
from auto_stock import STOCK_RESULTS
from figures import range_text
from plot import GRID_COLOUR, LEFT, OUR_COLOUR, PEER_COLOUR, RIGHT, WIDTH, label
from publish import fill

Results = dict[Cell, list[Figures]]  # of each run
UNITS = {"added": 1, "usually added": 1, "piece": 1, "took": 1}  # the others are shares, in percent

PLOTTED = Cell("cubic", "down", 10, 40, 1)
PANEL, HEIGHT = 110, 350
RIVAL_COLUMNS = {
    "alone": "Alone, % (≥ 90)",
    "added": "Added, ms (≤ 25)",
    "rival gets": "Rival gets, % (≥ 85)",
    "afterwards": "Afterwards, % (≥ 90)",
}
# A situation, its figure, whether that is taken against no limiter, and the row's heading.
OTHER_ROWS = (
    ("late", "rival gets", False, "the queue is full before we start: rival gets, % (≥ 85)"),
    ("capacity", "halved", False, "capacity halves: share from 3 s later, %"),
    ("capacity", "added", False, "the same: added, ms (≤ 25)"),
    ("capacity", "doubled", False, "capacity doubles: share from 8 s later, % (≥ 90)"),
    ("shallow", "alone", False, "a queue of 10 ms: alone, %"),
    ("shallow", "rival gets", False, "the same, beside CUBIC: rival gets, %"),
    ("shallow", "we keep", False, "the same: we keep, %"),
    ("loss", "alone", True, "1% random loss: % of no limiter (≥ 70)"),
    ("jitter", "alone", True, "20 ms of jitter each way: % of no limiter (≥ 70)"),
    ("route", "afterwards", False, "a route 80 ms longer: share from 15 s later, %"),
    ("wake", "afterwards", False, "waking on a link half as fast and 80 ms longer: share from 18 s later, %"),
    ("twins", "lesser", False, "a second `auto` job: the lesser share from 8 s later, % (≥ 30)"),
    ("idle", "at once", False, "after 5 s idle: share from 1 s later, %"),
    ("short", "alone", True, "a new connection every 200 kB: % of no limiter"),
    ("short", "added", False, "the same: added, ms"),
    ("short", "rival gets", False, "the same, beside CUBIC: rival gets, %"),
    ("loopback", "alone", False, "a loopback peer is in the pool first: share, %"),
    ("loopback", "added", False, "the same: added, ms"),
    ("loopback", "rival gets", False, "the same, beside CUBIC: rival gets, %"),
    ("priority", "higher", False, "a job joins one of low priority: its share from 4 s later, %"),
)
# A situation, its figure and the row's heading.
RESTLESS_ROWS = (
    ("wander", "alone", "the round trip wanders from 40 to 80 ms: share, % (≥ 80)"),
    ("wander", "added", "the same: added, ms"),
    ("wander", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("steps", "alone", "it steps by 20 to 40 ms every 15 s: share, % (≥ 90)"),
    ("steps", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("cellular", "alone", "the capacity follows a cellular recording: share, % (≥ 70)"),
    ("cellular", "added", "the same: added, ms (a third of no limiter's)"),
    ("cellular", "usually added", "the same: the median added, ms"),
    ("cellular-rival", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("video", "alone", "beside a video that comes the other way: share, % (≥ 75)"),
    ("video", "piece", "the same: a piece of the video takes, ms"),
    ("video", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("opposite", "alone", "beside an endless transfer the other way: share, %"),
    ("opposite", "we keep", "the same, once a rival comes our way too: we keep, %"),
    ("both", "up", "the job goes both ways: share up, % (≥ 80)"),
    ("both", "down", "the same: share down, % (≥ 80)"),
    ("both", "added", "the same: added, ms (≤ 30)"),
    ("both", "rival gets", "the same: a rival in the column's direction gets, % (≥ 85)"),
    ("start", "added", "the start, at 4 and 20 Mbit: the most that is added, ms (≤ 60 up)"),
    ("little", "took", "3 MB at 100 Mbit take, ms (≤ 1,200 up)"),
)
PROGRAM_ROWS = (
    ("sftp", "alone", "rclone over sftp: share, % (≥ 90)"),
    ("sftp", "added", "the same: added, ms"),
    ("sftp", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("files", "alone", "rclone with files of 30 kB: share, %"),
    ("files", "added", "the same: added, ms (≤ 25)"),
    ("files", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("tunnel", "alone", "through `ssh -L` inside the job: share, %"),
    ("tunnel", "added", "the same: added, ms (≤ 25)"),
    ("tunnel", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("proxy", "alone", "through `ssh -L` outside the job: share, % (≥ 90)"),
    ("proxy", "added", "the same: added, ms (≤ 25)"),
    ("proxy", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("datagrams", "alone", "only UDP, beside a connection that sends a line every 100 ms: share, % (≥ 90)"),
    ("datagrams", "added", "the same: added, ms (≤ 25)"),
    ("datagrams", "rival gets", "the same: a rival gets, % (≥ 85)"),
    ("fragments", "busiest", "four workers fetch fragments under a fixed 500 KiB/s: the busiest 250 ms, % of that (≤ 200)"),
)


def row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def table(headings: Iterable[str], rows: Iterable[str]) -> str:
    heading = row(*headings)
    return "\n".join([heading, "|---" * (heading.count("|") - 1) + "|", *rows])


def shown(name: str, values: list[float]) -> str:
    return range_text([value * UNITS.get(name, 100) for value in values], 0) if values else ""


def group_of(cell: Cell) -> tuple[str, ...]:
    limiter = {"none": "no limiter", "fixed": "fixed, 95%"}.get(cell.limiter, f"auto, {cell.limiter}")
    return limiter, cell.direction, f"{cell.mbit:g}"


def rival_table(results: Results, situation: str, by_flows: bool) -> str:
    groups: dict[tuple[str, ...], list[Figures]] = {}
    for cell in sorted(results, key=lambda c: (LIMITERS.index(c.limiter), c.direction != "up", c.mbit, c.flows)):
        if cell.situation == situation:
            groups.setdefault(group_of(cell) + (str(cell.flows),) * by_flows, []).extend(results[cell])
    rows = (
        row(*group, *(shown(name, [run[name] for run in runs]) for name in RIVAL_COLUMNS))
        for group, runs in groups.items()
    )
    return table(["Limit", "Way", "Mbit", *["Flows"] * by_flows, *RIVAL_COLUMNS.values()], rows)


def other_table(results: Results) -> str:
    columns = [(way, limiter) for way in DIRECTIONS for limiter in ("shim", "relay")]

    def values(situation: str, name: str, is_relative: bool, column: tuple[str, str]) -> list[float]:
        return [
            run[name] / (mean(bare[name] for bare in results[replace(cell, limiter="none")]) if is_relative else 1)
            for cell, runs in results.items()
            if (cell.situation, cell.direction, cell.limiter) == (situation, *column)
            for run in runs
        ]

    rows = (
        row(heading, *(shown(name, values(situation, name, is_relative, each)) for each in columns))
        for situation, name, is_relative, heading in OTHER_ROWS
    )
    return table(["Situation", *(", ".join(column) for column in columns)], rows)


def situation_table(results: Results, rows: Iterable[tuple[str, str, str]]) -> str:
    """The last column is for comparison: the job without a limiter, and the link without the job."""
    columns = [(way, limiter) for way in DIRECTIONS for limiter in ("shim", "relay")]

    def figure(situation: str, name: str, column: tuple[str, str], has_job: bool = True) -> str:
        wanted = (situation, *column, has_job)
        cells = (cell for cell in results if (cell.situation, cell.direction, cell.limiter, cell.flows > 0) == wanted)
        return shown(name, [run[name] for cell in cells for run in results[cell]])

    def comparisons(situation: str, name: str) -> Iterator[str]:
        for way in DIRECTIONS:
            if bare := figure(situation, name, (way, "none")):
                yield f"{way}, no limiter: {bare}"
            if name in UNITS and (idle := figure(situation, name, (way, "none"), has_job=False)):
                yield f"{way}, no job: {idle}"

    lines = (
        row(heading, *(figure(situation, name, each) for each in columns), "; ".join(comparisons(situation, name)))
        for situation, name, heading in rows
    )
    return table(["Situation", *(", ".join(column) for column in columns), "Compare"], lines)


def cost_table(results: Results) -> str:
    def percent(way: str, flows: int, limiter: str) -> str:
        return range_text([100 * run["core"] for run in results[Cell("cost", way, 10, 40, flows, limiter)]], 1)

    limiters = ("shim", "fixed", "relay", "fixed-relay")
    rows = (
        row(way, str(flows), *(percent(way, flows, limiter) for limiter in limiters))
        for way in DIRECTIONS
        for flows in (1, 16)
    )
    return table(["Way", "Flows", "Shim, auto", "Shim, fixed", "Relay, auto", "Relay, fixed"], rows)


def stock_table() -> str:
    runs: dict[Cell, list[Figures]] = {}
    for run in map(json.loads, STOCK_RESULTS.read_text().splitlines()):
        runs.setdefault(parse_cell(run["cell"]), []).append(run)
    rows = (
        row(
            *(cell.limiter, f"{cell.mbit:g}", f"{cell.round_trip_ms:g}", str(cell.flows)),
            *(shown(name, [run[name] for run in runs[cell]]) for name in RIVAL_COLUMNS),
        )
        for cell in runs
    )
    return table(["Engine", "Mbit", "Round trip, ms", "Flows", *RIVAL_COLUMNS.values()], rows)


def panel(floor_y: int, top: int, times_s: list[float], curves: dict[str, list[float]]) -> Iterator[str]:
    for value in (0, top // 2, top):
        y = floor_y - PANEL * value / top
        yield f'<path d="M{LEFT} {y:.1f}H{WIDTH - RIGHT}" stroke="{GRID_COLOUR}"/>'
        yield label(LEFT - 8, y + 4, str(value), "end")
    for colour, values in curves.items():
        points = " ".join(
            f"{x_of(time_s, times_s):.1f},{floor_y - PANEL * value / top:.1f}"
            for time_s, value in zip(times_s, values)
            if not math.isnan(value)
        )
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.8"/>'


def x_of(time_s: float, times_s: list[float]) -> float:
    return LEFT + (WIDTH - LEFT - RIGHT) * time_s / times_s[-1]


def plot(curves: list[list[float]]) -> str:
    times_s, ours, rivals, delays_ms = ([point[i] for point in curves] for i in range(4))
    shares = {PEER_COLOUR: [100 * x for x in rivals], OUR_COLOUR: [100 * x for x in ours]}
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13" fill="#24292f">',
        "<title>A download under --rate auto, as a rival comes and goes</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        label(LEFT, 24, "% of a 10 Mbit link: --rate auto in blue, a CUBIC download in orange", weight="bold"),
        *panel(150, 100, times_s, shares),
        label(LEFT, 190, "ms added to a neighbour's round trip", weight="bold"),
        *panel(315, 400, times_s, {"#24292f": delays_ms}),
        *(label(x_of(s, times_s), 338, f"{s} s", "middle") for s in range(0, int(times_s[-1]), 5)),
    ]
    return "\n".join([*parts, "</svg>\n"])


def main(page_path: Path, plot_path: Path) -> None:
    stored = {
        parse_cell(path.stem): [json.loads(line) for line in path.read_text().splitlines()]
        for path in RESULTS.glob("*.jsonl")
    }
    if PLOTTED not in stored:
        sys.exit("auto_publish: there are no results; run `make bench-auto` first")
    results = {cell: [run["figures"] for run in runs] for cell, runs in stored.items()}
    page = fill(page_path.read_text(), "cubic", rival_table(results, "cubic", True))
    page = fill(page, "bbr", rival_table(results, "bbr", False))
    page = fill(page, "restless", situation_table(results, RESTLESS_ROWS))
    page = fill(page, "programs", situation_table(results, PROGRAM_ROWS))
    page = fill(page, "cost", cost_table(results))
    if STOCK_RESULTS.exists():
        page = fill(page, "stock", stock_table())
    page_path.write_text(fill(page, "others", other_table(results)))
    plot_path.write_text(plot(stored[PLOTTED][0]["curves"]))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
