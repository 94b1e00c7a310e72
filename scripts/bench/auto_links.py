"""`auto` on links whose delay or capacity moves by itself, and beside traffic that goes the other way."""

import os
import random
import subprocess
import time
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean

from auto_cell import BOTH_WAYS, OPPOSITE, PORTS, Figures, Run
from home_link import FAR, PAYLOAD_SHARE, RIVAL_PORT
from tools import PROGRAMS

# A folder with one NAME.up and one NAME.down in the format of mahimahi's traces.
RECORDINGS = os.environ.get("RECORDINGS")
DOWN_TIMES_UP = 5
VIDEO_EVERY_S, VIDEO_SHARE = 4, 0.25


def open_lopsided(run: Run) -> None:
    """The cell's rate is the uplink's."""
    run.open(down_mbit=DOWN_TIMES_UP * run.cell.mbit)


def move_round_trip(run: Run, every_s: int, more_ms: Callable[[int], float]) -> Figures:
    run.open()
    trips_ms = [run.cell.round_trip_ms + more_ms(number) for number in range(60 // every_s)]
    run.plan = [(i * every_s, partial(run.link.change, round_trip_ms=ms)) for i, ms in enumerate(trips_ms)]
    run.start_job()
    rival_gets = run.meet_rival(50, 60)
    start_s = run.counts[0].time_s
    run.echoes = [
        echo._replace(round_trip_ms=echo.round_trip_ms - trips_ms[number] + run.cell.round_trip_ms)
        for echo in run.echoes
        if 0 <= (number := int((echo.sent_s - start_s) / every_s)) < len(trips_ms)
        and (echo.sent_s - start_s) % every_s > 0.3  # the change has been made by then
    ]
    return {"alone": run.share(8, 50), "added": run.added_ms(8, 50), "rival gets": rival_gets}


def wander(run: Run) -> Figures:
    return move_round_trip(run, 1, lambda _: random.uniform(0, 40))


def step(run: Run) -> Figures:
    return move_round_trip(run, 15, lambda number: number % 2 * random.uniform(20, 40))


def open_cellular(run: Run) -> Callable[[float, float], float]:
    """Returns what the recording could carry between two times, in the units of a share."""
    way = run.cell.direction
    path = next(Path(RECORDINGS or ".").resolve().glob(f"*.{way}"))
    times_ms = list(map(int, path.read_text().split()))
    mbit = len(times_ms) * 1500 * 8e-3 / times_ms[-1]
    run.open(**{f"{way}_trace": str(path), f"{way}_mbit": mbit})

    def offered(from_s: float, to_s: float) -> float:
        packets = bisect_left(times_ms, 1000 * to_s) - bisect_left(times_ms, 1000 * from_s)
        return packets * 1500 * PAYLOAD_SHARE / (to_s - from_s) / run.capacity()

    return offered


def drive(run: Run) -> Figures:
    """With no flows, it shows the delay of the recording's own outages."""
    offered = open_cellular(run)
    if run.cell.flows:
        run.start_job()
    run.until(120)
    return {
        "alone": run.share(8, 120) / offered(8, 120),
        "added": run.added_ms(8, 120),
        "usually added": run.added_ms(8, 120, 50),
    }


def drive_beside_rival(run: Run) -> Figures:
    offered = open_cellular(run)
    run.start_job()
    return {"rival gets": run.meet_rival(35, 55) / offered(38, 55)}


def fetch_s(run: Run, size: int) -> float:
    start_s = time.monotonic()
    fetch = f"printf d | socat -t60 - TCP:{FAR}:{RIVAL_PORT},shut-none,readbytes={size} >/dev/null"
    subprocess.run([*run.link.near, "sh", "-c", fetch], check=True, timeout=60)
    return time.monotonic() - start_s


def meet_video(run: Run) -> Figures:
    """A neighbour fetches a piece every few seconds. With no flows, it has the link to itself."""
    open_lopsided(run)
    size = round(run.capacity("down") * VIDEO_EVERY_S * VIDEO_SHARE)
    fetches: list[Future[float]] = []
    with ThreadPoolExecutor() as player:
        for time_s in range(6, 38, VIDEO_EVERY_S):
            run.plan.append((time_s, lambda: fetches.append(player.submit(fetch_s, run, size))))
        if run.cell.flows:
            run.start_job()
        rival_gets = run.meet_rival(38, 48)
    piece_ms = 1000 * mean(fetch.result() for fetch in fetches)
    return {"alone": run.share(8, 38), "piece": piece_ms, "rival gets": rival_gets}


def meet_opposite(run: Run) -> Figures:
    """An unlimited flow keeps the other way's queue full."""
    open_lopsided(run)
    run.start_job()
    run.until(10)
    run.link.change(rival=OPPOSITE[run.cell.direction])
    run.until(36)
    run.link.change(rival="both")
    run.until(48)
    return {"alone": run.share(13, 36), "we keep": run.share(39, 48)}


def go_both_ways(run: Run) -> Figures:
    """The rival comes in the cell's direction."""
    open_lopsided(run)
    jobs = (f"{PROGRAMS}/bulk {FAR} {port} {way} {run.cell.flows} <&3" for way, port in PORTS.items())
    run.start(*run.launcher(BOTH_WAYS), "sh", "-c", "exec 3<&0; " + " & ".join(jobs))
    rival_gets = run.meet_rival(36, 46)
    shares = {way: run.share(10, 36, way=way) for way in PORTS}
    return {**shares, "added": run.added_ms(10, 36), "rival gets": rival_gets}


def begin(run: Run) -> Figures:
    run.open()
    run.until(0.5)
    run.start_job()
    run.until(8)
    return {"added": run.added_ms(0, 8, 99.9)}


def move_little(run: Run) -> Figures:
    """Until 3 MB have crossed."""
    run.open()
    way, start_s = run.cell.direction, time.monotonic()
    run.start_job()
    while getattr(run.link.count(), way) < 3e6 and time.monotonic() < start_s + 60:
        time.sleep(0.01)
    return {"took": 1000 * (time.monotonic() - start_s)}


LINK_SITUATIONS: dict[str, Callable[[Run], Figures]] = {
    "wander": wander,
    "steps": step,
    "cellular": drive,
    "cellular-rival": drive_beside_rival,
    "video": meet_video,
    "opposite": meet_opposite,
    "both": go_both_ways,
    "start": begin,
    "little": move_little,
}
