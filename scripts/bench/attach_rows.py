"""The rows of --attach, beside nftables' `limit`. The limited program has a cgroup of its own."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from children import RunFailed, child
from figures import Section, Target, at_most, within
from home_link import ADDRESS, Shape, ip, percentile
from rig import Work, lay_path
from tools import BUILD, KIB, PROGRAMS, ROOT, Tool, has_namespaces, new_pool, output_of

ATTACHED_AT_S = 1
# For a transfer that ran at full speed: what it had received out of order is delivered later.
SETTLING_S = 3
# For UDP and IPv6, which the benchmark's own programs do not speak.
MOVER = (sys.executable, "-S", ROOT / "test/attach/mover.py")
MOVER_PORT = 5010
IPV6 = {"near": "2001:db8::1", "far": "2001:db8::2"}


@dataclass(frozen=True)
class Case:
    tool: Tool
    rate: int
    direction: str
    flows: int
    path: str | Shape
    is_old: bool = False  # the limit comes when the transfer has run for a while
    transport: str = "tcp"
    is_ipv6: bool = False
    warm_s: float = 2
    window_s: float = 10

    def __str__(self) -> str:
        path = self.path if isinstance(self.path, str) else f"{self.path.round_trip_ms:g} ms"
        age = "old" if self.is_old else "new"
        kind = self.transport + "6" * self.is_ipv6
        return f"at {self.rate} B/s {self.direction}, {self.flows} {age} {kind}, {path}"


@dataclass(frozen=True)
class Result:
    case: Case
    achieved: float
    on_wire: float = 0  # payload that crossed the link, over what was delivered
    delay_ms: float = 0
    cpu_percent: float = 0  # of the helper


def cgroup_mount() -> str:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return next((mount[1] for mount in mounts if mount[2] == "cgroup2"), "")


def cpu_s(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


@contextmanager
def attached(rate: int, cgroup: str) -> Iterator[int]:
    command = [str(BUILD / "bwthrottle"), "--log=info", f"--rate={rate}", f"--attach={cgroup}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as helper:
        try:
            assert helper.stderr
            if not any("limiting" in line for line in helper.stderr):
                raise RunFailed("--attach did not start")
            yield helper.pid
        finally:
            helper.terminate()


def limit_with_nftables(inside: list[str], case: Case, port: str) -> None:
    """It counts whole packets, so it gets their headers on top. Its burst is a second."""
    hook, end = ("input", "sport") if case.direction == "down" else ("output", "dport")
    rule = f"tcp {end} {port} limit rate over {case.rate * 1500 // 1448} bytes/second drop"
    chain = f"chain limited {{ type filter hook {hook} priority 0; {rule}; }};"
    output_of(*inside, "nft", f"table inet bench {{ {chain} }}")


def sleep_until(time_s: float) -> None:
    time.sleep(max(0, time_s - time.monotonic()))


def enter(cgroup: str) -> list[str]:
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]


def run_movers(case: Case) -> Result:
    """The sender connects. One of datagrams offers twice the limit."""
    with ExitStack() as stack:
        cgroup = stack.enter_context(new_cgroup())
        reports = Path(stack.enter_context(TemporaryDirectory()))
        _, near, far, _ = lay_path(stack, Work(case.tool, 0, case.direction, path=case.path))
        ends = {"near": [*enter(cgroup), *near], "far": far}
        for end, inside in (("near", near), ("far", far)):
            ip(inside, f"address add {IPV6[end]}/64 dev {end} nodad")
        sender, receiver = ("near", "far") if case.direction == "up" else ("far", "near")
        host = (IPV6 if case.is_ipv6 else ADDRESS)[receiver]
        count = case.flows if case.transport == "tcp" else 2 * case.rate

        def start(end: str, role: str, side: str) -> None:
            words = (reports / role, role, case.transport, side, host, MOVER_PORT, count)
            mover = stack.enter_context(child(*ends[end], *MOVER, *words))
            while not (reports / role).exists():
                if mover.process.poll() is not None:
                    raise RunFailed(f"mover.py failed {case}")
                time.sleep(0.05)

        def received_after(seconds: float) -> list[int]:
            time.sleep(seconds)
            return list(map(int, (reports / "receive").read_text().split()))

        if not case.is_old:
            stack.enter_context(attached(case.rate, cgroup))
        start(receiver, "receive", "listen")
        start(sender, "send", "connect")
        if case.is_old:
            time.sleep(ATTACHED_AT_S)
            stack.enter_context(attached(case.rate, cgroup))
        from_ms, before, _ = received_after(case.warm_s + case.is_old * SETTLING_S)
        to_ms, after, _ = received_after(case.window_s)
    return Result(case, (after - before) * 1000 / max(to_ms - from_ms, 1) / case.rate)


def run(case: Case) -> Result:
    if case.transport == "udp" or case.is_ipv6:
        return run_movers(case)
    with ExitStack() as stack:
        cgroup = stack.enter_context(new_cgroup())
        host, near, far, link = lay_path(stack, Work(case.tool, 0, case.direction, path=case.path))
        serve = (PROGRAMS / "server", host, case.direction, case.flows, 2**62, 0)
        server = stack.enter_context(child(*far, *serve))
        port = server.hear().split()[0]

        def limit() -> int:
            if case.tool is Tool.ATTACH:
                return stack.enter_context(attached(case.rate, cgroup))
            limit_with_nftables(near, case, port)
            return 0

        helper = 0 if case.is_old else limit()
        load = (PROGRAMS / "load", host, port, 0, case.direction, "poll", case.flows, 64 * KIB, 0)
        program = stack.enter_context(child(*enter(cgroup), *near, *load))
        program.hear()
        server.hear()
        start_s = time.monotonic() + 0.1
        from_s = start_s + case.warm_s + case.is_old * (ATTACHED_AT_S + SETTLING_S)
        for end in (server, program):
            end.say(" ".join(str(int(s * 1e9)) for s in (start_s, from_s, from_s + case.window_s)))
        if case.is_old:
            sleep_until(start_s + ATTACHED_AT_S)
            helper = limit()
            if time.monotonic() > from_s:
                raise RunFailed("the machine is too slow to attach in time")

        def count(time_s: float) -> tuple[int, float]:
            sleep_until(time_s)
            crossed = getattr(link.count(), case.direction) if link else 0
            return crossed, cpu_s(helper) if helper else float("nan")

        before, after = count(from_s), count(from_s + case.window_s)
        reports = {"down": json.loads(program.hear()), "up": json.loads(server.hear())}
        delivered = max(1, sum(reports[case.direction]["flows"]))
        echoes = link.echoes() if link else []
        delays = [ms for sent_s, ms in echoes if from_s <= sent_s < from_s + case.window_s]
    return Result(
        case,
        delivered / case.window_s / case.rate,
        (after[0] - before[0]) / delivered,
        percentile(delays, 95) - (link.shape.round_trip_ms if link else 0),
        (after[1] - before[1]) / case.window_s * 100,
    )


@contextmanager
def new_cgroup() -> Iterator[str]:
    path = f"{cgroup_mount()}/{new_pool()}"
    os.mkdir(path)
    try:
        yield path
    finally:
        while "populated 1" in Path(path, "cgroup.events").read_text():
            time.sleep(0.05)
        os.rmdir(path)


def run_all(cases: list[Case], at_once: int) -> list[Result]:
    with ThreadPoolExecutor(at_once) as executor:
        return list(executor.map(run, cases))


def attach(short: bool) -> Section:
    def measure(rate: int, path: str | Shape, at_once: int, ways: str = "down up") -> list[Result]:
        grid = product(tools, ways.split(), counts, (False, True))
        cases = [Case(t, rate, way, n, path, old, window_s=window_s) for t, way, n, old in grid]
        return run_all(cases, at_once)

    def measure_kind(transport: str, is_ipv6: bool, rate: int, path: str | Shape) -> list[Result]:
        grid = product(("down", "up"), counts if transport == "tcp" else (1,), (False, True))
        kind = (transport, is_ipv6)
        return run_all([Case(Tool.ATTACH, rate, w, n, path, old, *kind) for w, n, old in grid], 6)

    def add(
        what: str, target: Target, digits: int, found: list[Result], of: Callable[[Result], float]
    ) -> None:
        section.add(what, target, digits, ((r.case.tool, str(r.case), of(r)) for r in found))

    section = Section()
    if not (has_namespaces() and cgroup_mount() and (BUILD / "bwthrottle-attach").exists()):
        return section
    tools = [Tool.ATTACH, *([Tool.NFTABLES] if shutil.which("nft") else [])]
    counts, window_s = ((8,), 3) if short else ((1, 8, 32), 10)
    home = measure(10**6, Shape(), 8)
    runs = {"1 MB/s, 10 Mbit link of 40 ms": home}
    if not short:
        runs["50 kB/s, 10 Mbit link of 40 ms"] = measure(50 * 10**3, Shape(), 12)
        runs["5 MB/s, 100 Mbit link of 150 ms"] = measure(5 * 10**6, Shape(100, 100, 150), 3)
        runs["1 MB/s, veth"] = measure(10**6, "veth", 6)
        runs["100 MB/s, veth"] = measure(10**8, "veth", 1)  # a run takes most of a core
        runs["1 MB/s over IPv6, 10 Mbit link of 40 ms"] = measure_kind("tcp", True, 10**6, Shape())
        for what, rate in (("50 kB/s", 50 * 10**3), ("5 MB/s", 5 * 10**6)):
            both = [r for v6 in (False, True) for r in measure_kind("udp", v6, rate, "veth")]
            runs[f"{what} of UDP over IPv4 and IPv6, veth"] = both
    for what, found in runs.items():
        add(f"delivered / set, {what}", within(3), 3, found, lambda r: r.achieved)
    for what, found in runs.items():
        down = [r for r in found if r.case.direction == "down" and r.on_wire > 0]
        add(f"downloaded on the wire / delivered, {what}", Target(), 2, down, lambda r: r.on_wire)
    for way in ("down", "up"):
        found = [r for r in home if r.case.direction == way]
        what = f"ms added to a neighbour by {way}loads at 80% of the link"
        add(what, at_most(25), 0, found, lambda r: r.delay_ms)
    add("% of a core for the helper at 1 MB/s", Target(), 1, home, lambda r: r.cpu_percent)
    return section
