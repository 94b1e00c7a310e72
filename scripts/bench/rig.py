"""Runs the load generator against the server, under one limiter and over one path."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from arrivals import Trace
from tools import BUILD, KIB, OURS, PROGRAMS, Tool, has_namespaces, new_pool, output_of, prefix

# Only ever used inside two namespaces that hold nothing but the link between them.
ADDRESS = {"near": "192.0.2.1", "far": "192.0.2.2"}
ROUND_TRIP_MS = 40
RAISED_AT_S = 1
PATIENCE_S = 30


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Work:
    tool: Tool
    rate: int
    direction: str
    style: str = "blocking"
    size: int = 16 * KIB  # of a call; 0 mixes sizes
    flows: int = 1
    warm_s: float = 1
    window_s: float = 3
    path: str = "loopback"  # or "veth" or "long"
    cap: int = 2**62  # the most that the server sends each flow
    requests: bool = False
    raised_from: int = 0  # the limit until RAISED_AT_S
    settings: tuple[str, ...] = ()  # NAME=VALUE, without BWTHROTTLE_
    work_ms: float = 0  # after each call
    pool: str = ""
    start_s: float = 0  # on the monotonic clock, for runs that must coincide


@dataclass(frozen=True)
class Outcome:
    work: Work
    program: Trace
    server: Trace
    cpu_s: float
    wakeups: int
    calls: int
    requests_s: list[float]

    @property
    def receiver(self) -> Trace:
        return self.server if self.work.direction == "up" else self.program

    @property
    def achieved(self) -> float:
        return self.receiver.rate() / self.work.rate


class Child:
    """A process that talks in lines."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.process, self.input, self.output = process, process.stdin, process.stdout
        self.unread = b""

    def say(self, line: str) -> None:
        self.input.write(line.encode() + b"\n")

    def hear(self) -> str:
        while b"\n" not in self.unread:
            is_ready = select.select([self.output], [], [], PATIENCE_S)[0]
            more = self.output.read(2**20) if is_ready else b""
            if not more:
                raise RunFailed(f"no answer from {self.process.args!r}")
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        return line.decode()


@contextmanager
def child(*command: object) -> Iterator[Child]:
    words, pipe = list(map(str, command)), subprocess.PIPE
    with subprocess.Popen(words, 0, stdin=pipe, stdout=pipe, start_new_session=True) as process:
        talker = Child(process)
        try:
            yield talker
        finally:
            talker.input.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            if process.returncode != 0:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def namespace(stack: ExitStack) -> tuple[int, list[str]]:
    """A network namespace that ends with `stack`: its holder's id, and a prefix that enters it."""
    holder = stack.enter_context(child("unshare", "--net", "sh", "-c", "echo; exec cat"))
    holder.hear()
    return holder.process.pid, ["nsenter", f"--net=/proc/{holder.process.pid}/ns/net"]


def lay_path(stack: ExitStack, work: Work) -> tuple[str, list[str], list[str]]:
    """Returns the server's address, and the prefixes for the program and for the server."""
    if work.path == "loopback" and work.tool is not Tool.TBF:
        if not has_namespaces():
            return "127.0.0.1", [], []
        _, inside = namespace(stack)
        output_of(*inside, "ip", "link", "set", "lo", "up")
        return "127.0.0.1", inside, inside
    (_, near), (far_pid, far) = namespace(stack), namespace(stack)
    if work.path == "long":
        stack.enter_context(child(*near, PROGRAMS / "delay", ROUND_TRIP_MS // 2)).hear()
    else:
        output_of(*near, *"ip link add near type veth peer name far".split())
    output_of(*near, *f"ip link set far netns {far_pid}".split())
    for inside, end in ((near, "near"), (far, "far")):
        output_of(*inside, *f"ip address add {ADDRESS[end]}/30 dev {end}".split())
        output_of(*inside, *f"ip link set {end} txqueuelen 10000 up".split())
        if work.tool is Tool.TBF and (end == "near") == (work.direction == "up"):
            # One flow does best with a queue that drops nothing, and several with a short one.
            queue = "limit 64m" if work.flows == 1 else "latency 100ms"
            shape = f"rate {work.rate}bps burst {max(work.rate // 20, 1600)} {queue}"
            output_of(*inside, *f"tc qdisc add dev {end} root tbf {shape}".split())
    return ADDRESS["far"], near, far


def trace_of(report: Any, work: Work) -> Trace:
    samples = [(time_ns / 1e9, total) for time_ns, total in report["samples"]]
    return Trace(samples, report["flows"], work.warm_s, work.warm_s + work.window_s)


def run(work: Work) -> Outcome:
    pool = work.pool or new_pool()
    with ExitStack() as stack:
        host, near, far = lay_path(stack, work)
        server = stack.enter_context(
            child(*far, PROGRAMS / "server", host, work.direction, work.flows, work.cap)
        )
        port, echo_port = server.hear().split()
        load: list[object] = [
            *prefix(work.tool, work.raised_from or work.rate, pool),
            *(f"BWTHROTTLE_{setting}" for setting in work.settings),
            *(PROGRAMS / "load", host, port, echo_port if work.requests else 0),
            *(work.direction, work.style, work.flows, work.size, int(work.work_ms * 1000)),
            *(["pv", "-q", "-L", str(work.rate)] if work.tool is Tool.PV else []),
        ]
        program = stack.enter_context(child(*near, *load))
        program.hear()
        server.hear()

        start_s = work.start_s or time.monotonic() + 0.05 + work.flows * 5e-5
        if start_s < time.monotonic():
            raise RunFailed("the machine is too slow to set all runs up in time")
        marks = (0, work.warm_s, work.warm_s + work.window_s)
        for end in (server, program):
            end.say(" ".join(str(int((start_s + mark) * 1e9)) for mark in marks))
        if work.raised_from:
            time.sleep(max(0, start_s + RAISED_AT_S - time.monotonic()))
            output_of(BUILD / "bwthrottlectl", "set", pool, "--rate", str(work.rate))
        near_report, far_report = json.loads(program.hear()), json.loads(server.hear())
    return Outcome(
        work,
        trace_of(near_report, work),
        trace_of(far_report, work),
        near_report["cpu_ns"] / 1e9,
        near_report["wakeups"],
        near_report["calls"],
        [time_ns / 1e9 for time_ns in near_report["requests_ns"]],
    )


def run_all(works: Iterable[Work], at_once: int = 1) -> list[Outcome]:
    """A peer that crashes or hangs loses that one result. For libbwthrottle it fails the row."""

    def attempt(work: Work) -> Outcome | None:
        try:
            return run(work)
        except RunFailed:
            if work.tool in OURS:
                raise
            print(f"bench: left out, because it failed: {work}", file=sys.stderr)
            return None

    with ThreadPoolExecutor(at_once) as executor:
        return [outcome for outcome in executor.map(attempt, works) if outcome]
