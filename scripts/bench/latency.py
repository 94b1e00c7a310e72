"""Measures the accuracy and the cost of --latency, beside real packets in a tun delay line.

The second needs root, and is left out without it.
"""

import os
import resource
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from children import child
from crossings import CROSSING, LOOPBACK, Load, Times, run_load, slowed
from home_link import FAR, HomeLink, Shape, percentile
from tools import has_namespaces

BULK_BYTES = 50_000_000
BULK_MBIT = 100


class Run(NamedTuple):
    times: Times
    processor_ms: float  # of whatever delays the traffic
    wall_ms: float


def timed(load: Callable[[], Times], processor_ms: Callable[[], float]) -> Run:
    before_ms, began = processor_ms(), time.monotonic()
    times = load()
    return Run(times, processor_ms() - before_ms, (time.monotonic() - began) * 1000)


def children_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


def through_relay(latency_ms: int, load: Load, mbit: int = 0) -> Run:
    # With a summary the launcher stays, so its relay is counted among our children.
    prefix = slowed(f"--latency={latency_ms}ms", f"--rate={mbit}Mbit", "--summary=/dev/null")
    with child(CROSSING, "serve", LOOPBACK) as server:
        port = server.hear()
        run = timed(lambda: run_load(prefix, LOOPBACK, port, load), children_ms)
    return run._replace(processor_ms=run.processor_ms - run.times["processor"][0])


def through_tun(latency_ms: int, load: Load, mbit: int = 0) -> Run:
    shape = Shape(down_mbit=mbit, up_mbit=mbit, round_trip_ms=latency_ms)
    with HomeLink(shape) as link, child(*link.far, CROSSING, "serve", FAR) as server:
        port, account = server.hear(), Path(f"/proc/{link.line_pid}/schedstat")
        run = timed(
            lambda: run_load(link.near, FAR, port, load),
            lambda: int(account.read_text().split()[0]) / 1e6,
        )
    return run


def describe_delay(run: Run, latency_ms: int) -> str:
    errors = [time_ms - latency_ms for time_ms in run.times["exchange"]]
    share = 100 * run.processor_ms / run.wall_ms
    return f"{median(errors):+.2f}, {percentile(errors, 99):+.1f} ms; {share:.1f}%"


def describe_bulk(run: Run) -> str:
    share = 100 * run.processor_ms / run.wall_ms
    return f"{BULK_BYTES * 8 / 1000 / run.times['exchange'][0]:.1f} Mbit/s; {share:.1f}%"


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    ways = [through_relay, *[through_tun] * (has_namespaces() and os.path.exists("/dev/net/tun"))]
    print("| Round trip | Load | Relay | tun |\n|---|---|---|---|")
    for latency_ms, what, load in (
        (2, "1 connection", Load("kept", 1, 500, 100, 5)),
        (2, "1 UDP socket", Load("udp", 1, 500, 100, 5)),
        (2, "1,000 connections", Load("kept", 1000, 8, 100, 500)),
        (100, "1,000 connections", Load("kept", 1000, 8, 100, 500)),
        (5000, "1,000 connections", Load("kept", 1000, 1, 100, 500)),
    ):
        cells = (describe_delay(way(latency_ms, load), latency_ms) for way in ways)
        print(f"| {latency_ms:,} ms | {what} |", " | ".join(cells), "|", flush=True)
    bulk = Load("kept", 1, 1, BULK_BYTES, 0)
    cells = (describe_bulk(way(100, bulk, BULK_MBIT)) for way in ways)
    print(f"| 100 ms | 50 MB at {BULK_MBIT} Mbit/s |", " | ".join(cells), "|")


main()
