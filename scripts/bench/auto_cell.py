"""One cell of the benchmark of `auto`: a home link, a job on it, and what is measured."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from children import Child, child
from home_link import DOWN_PORT, FAR, PAYLOAD_SHARE, RIVAL_PORT, UP_PORT
from home_link import Count, Echo, HomeLink, Shape, percentile
from tools import BUILD, LIBRARY, PROGRAMS

COUNT_EVERY_S = 0.1
STALLED_MOST_MS = 300
FIXED_SHARE = 0.95  # of the link's payload: the best that a fixed limit can do for a neighbour
LIMITERS = ("shim", "relay", "fixed", "fixed-relay", "none")
LOOPBACK = "127.0.0.1"
PORTS = {"up": UP_PORT, "down": DOWN_PORT}
BOTH_WAYS = ("UP=auto", "DOWN=auto")
OPPOSITE = {"up": "down", "down": "up"}


class Stalled(Exception):
    """The machine has held the link up, so the run says little about the job."""


@dataclass(frozen=True)
class Cell:
    situation: str
    direction: str = "up"
    mbit: float = 10
    round_trip_ms: float = 40
    flows: int = 1
    limiter: str = "shim"  # one of LIMITERS

    def __str__(self) -> str:
        link = f"{self.mbit:g},{self.round_trip_ms:g}"
        return f"{self.situation},{self.direction},{link},{self.flows},{self.limiter}"


@dataclass
class Run(ExitStack):
    """One link. Times are in seconds from its start."""

    cell: Cell
    log: Path | None = None
    may_give_up: bool = False
    counts: list[Count] = field(default_factory=list)
    echoes: list[Echo] = field(default_factory=list)
    plan: list[tuple[float, Callable[[], object]]] = field(default_factory=list)  # in order of time

    def __post_init__(self) -> None:
        super().__init__()

    def open(self, **fields: Any) -> None:
        mbit = self.cell.mbit
        self.first_shape = replace(Shape(mbit, mbit, self.cell.round_trip_ms), **fields)
        self.link = self.enter_context(HomeLink(self.first_shape, is_urgent=True))
        self.counts.append(self.link.count())

    def limiter(self, settings: tuple[str, ...] = ()) -> list[object]:
        limiter = self.cell.limiter
        if limiter == "none":
            return []
        rate = round(FIXED_SHARE * self.capacity()) if "fixed" in limiter else "auto"
        logging = ("LOG=debug", f"LOG_FILE={self.log}") if self.log else ()
        limit = f"{self.cell.direction.upper()}={rate}"
        variables = [f"BWTHROTTLE_{each}" for each in (limit, *logging, *settings)]
        if "relay" in limiter:
            return ["env", *variables, BUILD / "bwthrottle", "--engine=relay"]
        return ["env", *variables, f"LD_PRELOAD={LIBRARY}"]

    def launcher(self, settings: tuple[str, ...] = ()) -> list[object]:
        """As `limiter`, but a job's processes share one rate, and Go programs are reached."""
        words = self.limiter(settings)
        return [*words[:-1], BUILD / "bwthrottle"] if self.cell.limiter == "shim" else words

    def curves(self, every_s: float) -> list[list[float]]:
        """Rows of a time, our share, the rival's, and the median delay added."""
        steps = int((self.counts[-1].time_s - self.counts[0].time_s) / every_s)
        spans = [(step * every_s, (step + 1) * every_s) for step in range(steps)]
        return [
            [span[0], self.share(*span), self.share(*span, "rival_"), self.added_ms(*span, 50)]
            for span in spans
        ]

    def start_job(self, *more: object, as_rival: bool = False, settings: tuple[str, ...] = ()) -> Child:
        cell = self.cell
        port = RIVAL_PORT if as_rival else PORTS[cell.direction]
        job = (PROGRAMS / "bulk", FAR, port, cell.direction, cell.flows, *more)
        return self.start(*self.limiter(settings), *job)

    def start(self, *command: object) -> Child:
        return self.enter_context(child(*self.link.near, *command))

    def meet_rival(self, from_s: float, to_s: float) -> float:
        """Returns what an unlimited flow gets from 3 s after its start."""
        self.until(from_s)
        self.link.change(rival=self.cell.direction)
        self.until(to_s)
        return self.share(from_s + 3, to_s, "rival_")

    def until(self, time_s: float, every_s: float = COUNT_EVERY_S) -> None:
        while time.monotonic() < self.counts[0].time_s + time_s:
            time.sleep(every_s)
            self.counts.append(self.link.count())
            if self.may_give_up and self.counts[-1].stalled_ms > STALLED_MOST_MS:
                raise Stalled
            while self.plan and self.counts[0].time_s + self.plan[0][0] <= time.monotonic():
                self.plan.pop(0)[1]()
        self.echoes = self.link.echoes()

    def set_capacity(self, times: float) -> None:
        self.link.change(down_mbit=times * self.cell.mbit, up_mbit=times * self.cell.mbit)

    def capacity(self, way: str = "") -> float:
        """Bytes of payload a second, at first."""
        mbit: float = getattr(self.first_shape, f"{way or self.cell.direction}_mbit")
        return mbit * 1e6 / 8 * PAYLOAD_SHARE

    def count_at(self, time_s: float) -> Count:
        return self.counts[bisect_left(self.counts, (self.counts[0].time_s + time_s,), hi=len(self.counts) - 1)]

    def share(self, from_s: float, to_s: float, whose: str = "", way: str = "") -> float:
        first, last = self.count_at(from_s), self.count_at(to_s)
        name = whose + (way or self.cell.direction)
        moved: int = getattr(last, name) - getattr(first, name)
        return moved / (last.time_s - first.time_s) / self.capacity(way) if last != first else math.nan

    def added_ms(self, from_s: float, to_s: float, percent: float = 95) -> float:
        """To the neighbour's round trip."""
        start_s = self.counts[0].time_s
        times = [ms for sent_s, ms in self.echoes if from_s <= sent_s - start_s < to_s]
        return percentile(times, percent) - self.cell.round_trip_ms


Figures = dict[str, float]
