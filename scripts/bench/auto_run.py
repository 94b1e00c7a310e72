"""Measures `--rate auto` on the home link: auto_run.py [CELL...]

A cell is SITUATION,DIRECTION,MBIT,ROUND_TRIP_MS,FLOWS,LIMITER, or a pattern such as 'bbr,down,*' for
some of the usual ones. Each run prints a line of JSON, and adds one to the cell's file for
auto_publish.py. It needs root. RUNS=3 repeats each cell, TRACE=1 logs each step of the job beside
that file, and RECORDINGS=FOLDER adds the cellular cells. With TRIES=5, a run in which the machine
holds the link up for 0.3 s in all is begun again, up to four times.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from fnmatch import fnmatch
from itertools import product

from auto_cell import LIMITERS, Cell, Run, Stalled
from auto_links import LINK_SITUATIONS, RECORDINGS
from auto_programs import PROGRAM_SITUATIONS
from auto_situations import STEADY_SITUATIONS
from tools import PROGRAMS

SITUATIONS = STEADY_SITUATIONS | LINK_SITUATIONS | PROGRAM_SITUATIONS
RESULTS = PROGRAMS / "auto"
DIRECTIONS = ("up", "down")
CURVE_STEP_S = 0.4
# Links at once on two cores, before the emulation's own lateness shows as delay.
LIGHT_LINKS, HEAVY_LINKS = 14, 3
# To set many up at once would hold up those that are running.
STARTING, START_GAP_S = threading.Lock(), 0.4


def steady_cells() -> Iterator[Cell]:
    for way, mbit in product(DIRECTIONS, (2, 10, 100)):
        for trip_ms, flows in product((10, 40, 150), (1, 16)):
            yield Cell("cubic", way, mbit, trip_ms, flows)
        for trip_ms in (10, 150):
            yield Cell("bbr", way, mbit, trip_ms, 4)
        yield Cell("cubic", way, mbit, 40, 4, "relay")
    for way in DIRECTIONS:
        for situation in sorted(STEADY_SITUATIONS.keys() - {"brief", "cubic", "cost"}):
            yield Cell(situation, way, 10, 40, 1)
            yield Cell(situation, way, 10, 40, 4, "relay")
        for limiter in ("none", "fixed"):
            yield Cell("cubic", way, 10, 40, 1, limiter)
        for situation, flows in product(("loss", "jitter", "short"), (1, 4)):
            yield Cell(situation, way, 10, 40, flows, "none")
        for flows, limiter in product((1, 16), set(LIMITERS) - {"none"}):
            yield Cell("cost", way, 10, 40, flows, limiter)


def restless_cells() -> Iterator[Cell]:
    for way, (flows, limiter) in product(DIRECTIONS, ((1, "shim"), (4, "relay"))):
        recorded = ("cellular", "cellular-rival") if RECORDINGS else ()
        for situation in (*recorded, "wander", "steps", "both", "tunnel", "proxy", "opposite"):
            yield Cell(situation, way, 4, 40, flows, limiter)
        yield Cell("little", way, 100, 40, flows, limiter)
        for mbit in (4, 20):
            yield Cell("start", way, mbit, 40, flows, limiter)
    for way in DIRECTIONS:
        for situation in ("sftp", "files"):
            yield Cell(situation, way, 4, 40, 4, "relay")
            yield Cell(situation, way, 4, 40, 4, "none")
        yield Cell("opposite", way, 4, 40, 1, "none")
        if RECORDINGS:
            yield Cell("cellular", way, 4, 40, 1, "none")
            yield Cell("cellular", way, 4, 40, 0, "none")
    for flows, limiter in ((1, "shim"), (4, "relay"), (0, "none")):
        yield Cell("video", "up", 4, 40, flows, limiter)
    for limiter in ("shim", "relay"):
        yield Cell("datagrams", "up", 4, 40, 1, limiter)
        yield Cell("fragments", "down", 50, 40, 4, limiter)


def usual_cells() -> list[Cell]:
    return [*restless_cells(), *steady_cells()]


def parse_cell(text: str) -> Cell:
    situation, way, mbit, trip_ms, flows, limiter = text.split(",")
    if situation not in SITUATIONS or way not in DIRECTIONS or limiter not in LIMITERS:
        raise ValueError(text)
    return Cell(situation, way, float(mbit), float(trip_ms), int(flows), limiter)


def cells_for(pattern: str) -> list[Cell]:
    try:
        return [cell for cell in usual_cells() if fnmatch(str(cell), pattern)] or [parse_cell(pattern)]
    except ValueError:
        sys.exit(f"{pattern!r} names no cell; the situations are {', '.join(SITUATIONS)}\n\n{__doc__}")


def attempt(cell: Cell, number: int, may_give_up: bool) -> str:
    log = RESULTS / f"{cell}.{number}.log"
    log.unlink(missing_ok=True)
    with STARTING:
        time.sleep(START_GAP_S)
    is_traced = os.environ.get("TRACE") and cell.situation != "cost"
    with Run(cell, log if is_traced else None, may_give_up) as run:
        figures = {name: round(value, 4) for name, value in SITUATIONS[cell.situation](run).items()}
    result = {"figures": figures, "curves": run.curves(CURVE_STEP_S)}
    with (RESULTS / f"{cell}.jsonl").open("a") as runs:
        print(json.dumps(result), file=runs)
    return json.dumps({"cell": str(cell), **figures, "stalled": run.counts[-1].stalled_ms})


def measure(cell: Cell, number: int = 0) -> str:
    for _ in range(int(os.environ.get("TRIES", 1)) - 1):
        with suppress(Stalled):
            return attempt(cell, number, True)
        print(f"{cell}: the machine held the link up", file=sys.stderr, flush=True)
    return attempt(cell, number, False)


def is_heavy(cell: Cell) -> bool:
    return cell.mbit > 20 or cell.situation in ("sftp", "files")


def main(patterns: list[str]) -> None:
    cells = list(dict.fromkeys(cell for pattern in patterns for cell in cells_for(pattern)))
    RESULTS.mkdir(exist_ok=True)
    for cell in cells:
        (RESULTS / f"{cell}.jsonl").unlink(missing_ok=True)
    numbers = range(int(os.environ.get("RUNS", 1)))
    with ThreadPoolExecutor(LIGHT_LINKS) as light, ThreadPoolExecutor(HEAVY_LINKS) as heavy:
        runs = [
            (heavy if is_heavy(cell) else light).submit(measure, cell, number)
            for number in numbers
            for cell in cells
        ]
        for run in as_completed(runs):
            print(run.result(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
