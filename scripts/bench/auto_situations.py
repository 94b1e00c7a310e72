"""What happens to an `auto` job with bulk streams on a steady link."""

import os
import signal
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from auto_cell import LOOPBACK, PORTS, Figures, Run
from children import child, processes_beside
from home_link import DOWN_PORT, RIVAL_PORT, UP_PORT
from tools import PROGRAMS, new_pool

# For a transfer on loopback, which would take whole cores from the links.
ORDINARILY = ("chrt", "--other", "0")


def meet_rival(run: Run, congestion: str, *more: object, **fields: Any) -> Figures:
    run.open(**fields)
    run.start_job(*more)
    run.until(16)
    run.link.change(congestion=congestion, rival=run.cell.direction)
    run.until(26)
    run.link.change(rival="none")
    run.until(38)
    return {
        "alone": run.share(8, 16),
        "added": run.added_ms(8, 16),
        "rival gets": run.share(19, 26, "rival_"),
        "we keep": run.share(19, 26),
        "afterwards": run.share(34, 38),
    }


def meet_rival_briefly(run: Run) -> Figures:
    run.open()
    run.start_job()
    run.until(7)
    run.link.change(rival=run.cell.direction)
    run.until(12)
    run.link.change(rival="none")
    run.until(20)
    return {
        "alone": run.share(4, 7),
        "added": run.added_ms(4, 7, 50),
        "rival gets": run.share(10, 12, "rival_"),
        "afterwards": run.share(18, 20),
    }


def come_late(run: Run) -> Figures:
    run.open(rival=run.cell.direction)
    run.until(6)
    run.start_job()
    run.until(36)
    return {"rival gets": run.share(9, 36, "rival_"), "we keep": run.share(9, 36)}


def change_capacity(run: Run) -> Figures:
    run.open()
    run.start_job()
    run.until(12)
    run.set_capacity(0.5)
    run.until(22)
    run.set_capacity(1)
    run.until(36)
    return {
        "halved": 2 * run.share(15, 22),
        "added": run.added_ms(15, 22),
        "doubled": run.share(30, 36),
    }


def stay_alone(run: Run, **fields: Any) -> Figures:
    run.open(**fields)
    run.start_job()
    run.until(30)
    return {"alone": run.share(8, 30), "added": run.added_ms(8, 30)}


def change_route(run: Run) -> Figures:
    run.open()
    run.start_job()
    run.until(12)
    run.link.change(round_trip_ms=run.cell.round_trip_ms + 80)
    run.until(36)
    return {"afterwards": run.share(27, 36)}


def sleep_and_wake(run: Run, capacity: float, more_ms: float) -> Figures:
    """The job's address and connections stay, so nothing tells it that the link is another."""
    run.open()
    others = near_processes(run)
    run.start_job()
    run.until(9)
    with ExitStack() as asleep:
        for pid in near_processes(run) - others:
            os.kill(pid, signal.SIGSTOP)
            asleep.callback(os.kill, pid, signal.SIGCONT)
        run.until(14)
        run.set_capacity(capacity)
        run.link.change(round_trip_ms=run.cell.round_trip_ms + more_ms)
    run.until(38)
    return {
        "at once": run.share(15, 19) / capacity,
        "afterwards": run.share(32, 38) / capacity,
        "added": run.added_ms(32, 38) - more_ms,
    }


def share_with_loopback(run: Run) -> Figures:
    run.open()
    serve = (PROGRAMS / "household", "serve", LOOPBACK, DOWN_PORT, UP_PORT, RIVAL_PORT)
    run.enter_context(child(*run.link.near, *ORDINARILY, *serve)).hear()
    pool = (f"POOL={new_pool()}",)
    job = (PROGRAMS / "bulk", LOOPBACK, PORTS[run.cell.direction], run.cell.direction, run.cell.flows)
    run.start(*ORDINARILY, *run.limiter(pool), *job)
    run.until(5)
    run.start_job(settings=pool)
    run.until(23)
    run.link.change(rival=run.cell.direction)
    run.until(36)
    return {
        "alone": run.share(13, 23),
        "added": run.added_ms(13, 23),
        "rival gets": run.share(26, 36, "rival_"),
    }


def meet_higher_priority(run: Run) -> Figures:
    run.open()
    pool = f"POOL={new_pool()}"
    run.start_job(settings=(pool, "PRIORITY=low"))
    run.until(12)
    run.start_job(as_rival=True, settings=(pool,))
    run.until(30)
    return {"higher": run.share(16, 30, "rival_"), "added": run.added_ms(16, 30)}


def near_processes(run: Run) -> set[int]:
    """A job's are those that came with it. Its relay is no descendant."""
    return processes_beside(run.link.line_pid)


def cpu_s(pids: set[int]) -> float:
    """Of the threads that they have now."""
    files = (file for pid in pids for file in Path(f"/proc/{pid}").glob("task/*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def count_cost(run: Run) -> Figures:
    run.open()
    others = near_processes(run)
    run.start_job()
    run.until(8)
    pids = near_processes(run) - others
    before_s = cpu_s(pids)
    run.until(30)
    return {"core": (cpu_s(pids) - before_s) / 22}


def meet_twin(run: Run) -> Figures:
    run.open()
    run.start_job()
    run.until(10)
    run.start_job(as_rival=True)
    run.until(38)
    first, second = run.share(18, 38), run.share(18, 38, "rival_")
    return {"first": first, "second": second, "lesser": min(first, second)}


STEADY_SITUATIONS: dict[str, Callable[[Run], Figures]] = {
    "cubic": lambda run: meet_rival(run, "cubic"),
    "bbr": lambda run: meet_rival(run, "bbr"),
    "shallow": lambda run: meet_rival(run, "cubic", queue_ms=10),
    "brief": meet_rival_briefly,
    "late": come_late,
    "capacity": change_capacity,
    "loss": lambda run: stay_alone(run, loss_percent=1),
    "jitter": lambda run: stay_alone(run, jitter_ms=20),
    "short": lambda run: meet_rival(run, "cubic", 200_000),
    "route": change_route,
    "idle": lambda run: sleep_and_wake(run, 1, 0),
    "wake": lambda run: sleep_and_wake(run, 0.5, 80),
    "loopback": share_with_loopback,
    "priority": meet_higher_priority,
    "cost": count_cost,
    "twins": meet_twin,
}
