"""The rows that measure what a limiter costs. `short` trades precision for time."""

import os
import re
import shutil
import socket
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

from children import child
from figures import Section, Target, at_least, at_most, case_text, within
from rate_rows import grid
from rig import Outcome, Work, run_all
from tools import BUILD, ENGINES, GIB, KIB, LIBRARY, MIB, OURS, PROGRAMS, Tool
from tools import available, new_pool, output_of, prefix

NEVER_REACHED = 100 * GIB
SLICES_PER_S = 250
STYLES = ("blocking", "poll", "epoll")
PROBE = PROGRAMS / "probe"

# In the order in which `probe calls` makes them.
CALLS = ("file write", "file read", "socket write", "socket read", "socket send", "socket recv")
LOCK_OR_ALLOCATION = re.compile(r"^c?fn=.*(alloc|mutex|rwlock|spin_lock|sigmask)", re.MULTILINE)


def preloads() -> list[Tool]:
    return available(*OURS, Tool.TRICKLE)


def probe(tool: Tool, *arguments: object) -> list[str]:
    return [*prefix(tool, NEVER_REACHED), str(PROBE), *map(str, arguments)]


def profile(tool: Tool, rate: int, runs: int, *arguments: object) -> list[tuple[float, int]]:
    """For each marked run: the instructions of a call, and the lock and allocation functions."""
    with tempfile.TemporaryDirectory() as directory:
        count = output_of(
            *("env", "BWTHROTTLE_ENGINE=preload", "BWTHROTTLE_LOG=error"),  # valgrind is static
            *prefix(tool, rate),
            *"valgrind -q --tool=callgrind --dump-before=mark_run --compress-strings=no".split(),
            *(f"--callgrind-out-file={directory}/dump", str(PROBE), *map(str, arguments)),
        )
        dumps = [Path(f"{directory}/dump.{2 * i + 2}").read_text() for i in range(runs)]
    return [
        (
            int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0]) / int(count),
            len(set(LOCK_OR_ALLOCATION.findall(dump))),
        )
        for dump in dumps
    ]


def under_callgrind(tool: Tool, sockets: int) -> list[tuple[float, int]]:
    return profile(tool, NEVER_REACHED, len(CALLS), "calls", sockets)


def system_calls(tool: Tool, rate: int, runs: int, *arguments: object) -> list[float]:
    """For each marked run, those of one call."""
    with tempfile.NamedTemporaryFile("r") as log:
        command = (*prefix(tool, rate), str(PROBE), *map(str, arguments))
        count = output_of("strace", "-o", log.name, *command)
        marked = re.split(r"^getppid\(.*\n", log.read(), flags=re.MULTILINE)[-2 * runs :: 2]
    return [run.count("\n") / int(count) for run in marked]


def added_system_calls(tool: Tool) -> list[float]:
    return [count - 1 for count in system_calls(tool, NEVER_REACHED, len(CALLS), "calls", 2)]


def added_to_reply(tool: Tool, rate: int) -> list[float]:
    """Under epoll and under poll, with a buffer that is larger than the burst."""
    limited, bare = (system_calls(t, rate, 2, "replies", MIB) for t in (tool, Tool.NONE))
    return [a - b for a, b in zip(limited, bare)]


def instructions(short: bool) -> Section:
    section = Section()
    if not (shutil.which("valgrind") and shutil.which("strace")):
        return section
    bare = [cost for cost, _ in under_callgrind(Tool.NONE, 2)]
    locks = []
    for sockets in (2,) if short else (2, 10000):
        # trickle walks a list of all sockets in each call, which takes minutes under callgrind.
        found = [
            (tool, call, cost - bare_cost, locked)
            for tool in (preloads() if sockets == 2 else OURS)
            for call, bare_cost, (cost, locked) in zip(CALLS, bare, under_callgrind(tool, sockets))
        ]
        for kind, bound in (("file", 15), ("socket", 80)):
            values = ((t, call, round(added)) for t, call, added, _ in found if kind in call)
            measure = f"instructions added to a {kind} call, {sockets:,} sockets open"
            section.add(measure, at_most(bound), 0, values)
        locks += [(tool, call, locked) for tool, call, _, locked in found]
    own = profile(Tool.SHARED, NEVER_REACHED, len(CALLS), "own-calls", 2)
    inside = [
        (Tool.SHARED, call, round(cost - bare_cost))
        for call, bare_cost, (cost, _) in zip(CALLS, bare, own)
        if "socket" in call
    ]
    section.add("the same between two ends in one job", Target(), 0, inside)
    calls = ((t, call, n) for t in preloads() for call, n in zip(CALLS, added_system_calls(t)))
    section.add("system calls added to a call", at_most(0), 2, calls)
    section.add("lock and allocation functions called", at_most(0), 0, locks)
    return section


def redis_ratios(tools: list[Tool], rounds: int) -> list[tuple[Tool, str, float]]:
    def requests_per_s(tool: Tool) -> float:
        client = f"redis-benchmark -h 127.0.0.1 -p {port} -t get -n 10000 -c 10 --csv".split()
        return float(output_of(*prefix(tool, 100 * MIB), *client).splitlines()[-1].split('"')[3])

    def ratio(tool: Tool) -> float:
        before, limited, after = map(requests_per_s, (Tool.NONE, tool, Tool.NONE))
        return 2 * limited / (before + after)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with child("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "") as server:
        while "Ready to accept" not in server.hear():
            pass
        return [(t, "median", statistics.median(ratio(t) for _ in range(rounds))) for t in tools]


def replies(short: bool) -> Section:
    section = Section()
    if shutil.which("strace"):
        added = (
            (tool, f"{style} at {rate} B/s", count)
            for tool, rate in product(preloads(), (2 * MIB, 100 * MIB))
            for style, count in zip(("epoll", "poll"), added_to_reply(tool, rate))
            if tool in OURS or style == "poll"
        )
        section.add("system calls added to a request and its reply", at_most(0), 2, added)
    if shutil.which("redis-server") and shutil.which("redis-benchmark"):
        ratios = redis_ratios(available(*ENGINES, Tool.NONE, Tool.TRICKLE), 3 if short else 15)
        section.add("redis-benchmark's requests / no limiter", at_least(0.98), 3, ratios)
    return section


def crowd(short: bool) -> Section:
    section = Section()
    if not shutil.which("valgrind"):
        return section
    tools = OURS[:1] if short else OURS
    bare = profile(Tool.NONE, MIB, 1, "crowd", 1000)[0][0]
    few, many = (
        {tool: profile(tool, MIB, 1, "crowd", count)[0][0] - bare for tool in tools}
        for count in (1000, 10000)
    )
    for count, costs in (("1,000", few), ("10,000", many)):
        measure = f"instructions added to a send, {count} sockets"
        section.add(measure, Target(), 0, ((tool, "", costs[tool]) for tool in tools))
    growth = ((tool, "", many[tool] / few[tool]) for tool in tools)
    section.add("10,000 over 1,000", at_most(1.1), 2, growth)
    return section


def throughput(short: bool) -> Section:
    def ratio(tool: Tool, threads: int, size: int) -> float:
        ratios = output_of(*probe(tool, "speed", threads, size, 600 if short else 2000))
        return statistics.median(map(float, ratios.split()))

    section = Section()
    for size, threads in product((64 * KIB, 64), (1, 2)):
        # trickle cannot be set high enough for bulk, and its lists have no lock.
        tools = [*(preloads() if (size, threads) == (64, 1) else OURS), Tool.NONE]
        section.add(
            f"throughput / no shim, {'64-byte' if size == 64 else 'bulk'} calls, "
            + ("1 thread" if threads == 1 else "2 threads"),
            at_least(0.98),
            3,
            ((tool, "median", ratio(tool, threads, size)) for tool in tools),
        )
    return section


def over_timer_loop(limited: Outcome, timer: Outcome) -> float:
    return core_share(limited) / (timer.cpu_s / timer.calls * SLICES_PER_S)


def timer_loop(work: Work) -> Work:
    """Unlimited blocking calls that move a slice each, and sleep for as long."""
    size, pause_ms = work.rate // SLICES_PER_S, 1000 / SLICES_PER_S
    return replace(work, tool=Tool.NONE, style="blocking", size=size, work_ms=pause_ms)


def held_system_calls(tool: Tool) -> float:
    """Those of all its threads in a second. Without a limiter it is a timer loop."""
    timer = (MIB // SLICES_PER_S, 10**6 // SLICES_PER_S)
    arguments = map(str, timer if tool is Tool.NONE else (64 * KIB, 0))
    with tempfile.NamedTemporaryFile("r") as log:
        command = (*prefix(tool, MIB), str(PROBE), "upload", *arguments)
        sink, seconds = output_of("strace", "-f", "-o", log.name, *command).split()
        marked = re.split(r"^\d+ +getppid\(.*\n", log.read(), flags=re.MULTILINE)[-2]
    callers = re.findall(r"^(\d+) +\w+\(", marked, re.MULTILINE)
    return (len(callers) - callers.count(sink)) / float(seconds)


def core_share(outcome: Outcome) -> float:
    return outcome.cpu_s / outcome.work.window_s


def beside_trickle(short: bool) -> Section:
    section = Section()
    if shutil.which("strace"):
        counts = ((tool, "", held_system_calls(tool)) for tool in (*preloads(), Tool.NONE))
        section.add("system calls a second, one blocking upload", at_most(1000), 0, counts)
    works = [
        replace(work, settings=("BURST=1s",), warm_s=1.5, window_s=2 if short else 4)
        for work in grid(MIB, ("blocking",), (64 * KIB,))
        if work.tool in (*OURS, Tool.TRICKLE)
    ]
    runs = run_all(works)
    measure = "% of a core with `BURST=1s`, blocking calls"
    section.add_runs(measure, Target(), 3, runs, lambda o: 100 * core_share(o))
    # A run that has stalled would look cheap.
    section.add_runs("achieved / set in those", within(5), 2, runs, lambda o: o.achieved)
    peer = {o.work.direction: core_share(o) for o in runs if o.work.tool is Tool.TRICKLE}
    ours = [o for o in runs if o.work.tool in OURS and o.work.direction in peer]
    section.add_runs(
        "the same / trickle", at_most(1), 2, ours, lambda o: core_share(o) / peer[o.work.direction]
    )
    return section


def cpu(short: bool) -> Section:
    section = beside_trickle(short)
    works = list(grid(MIB, STYLES, (64 * KIB,)))
    # One at a time: on a core that others keep awake, a wake-up costs less.
    timed = [
        replace(work, warm_s=0.5, window_s=1.5)
        for work in works
        if work.tool is not Tool.TBF and (work.tool is Tool.PRIVATE or not short)
    ]
    pairs = [run_all((work, timer_loop(work))) for work in timed]
    pairs = [pair for pair in pairs if len(pair) == 2]
    measure = "% of a core, whole process, held at 1 MiB/s"
    every = [outcome for pair in pairs for outcome in pair]
    section.add_runs(measure, at_most(2), 2, every, lambda o: 100 * core_share(o))
    for style in STYLES:
        alike = (pair for pair in pairs if pair[0].work.style == style)
        ratios = ((pair[0].work.tool, case_text(pair[0]), over_timer_loop(*pair)) for pair in alike)
        section.add(f"the same / a timer loop, {style}", at_most(1.25), 2, ratios)
    inside = [outcome for outcome, _ in pairs if outcome.work.tool is not Tool.PV]
    section.add_runs(
        "wake-ups a second, held", Target(), 0, inside, lambda o: o.wakeups / o.work.window_s
    )
    ours = [work for work in works if work.tool in OURS]
    coarse = run_all((replace(work, settings=("BURST=1s",), warm_s=2) for work in ours), 6)
    section.add_runs(
        "the same with `BURST=1s`", at_most(20), 0, coarse, lambda o: o.wakeups / o.work.window_s
    )
    section.add_runs("achieved / set then", within(1), 3, coarse, lambda o: o.achieved)
    # The server falls silent after a third of a second.
    quiet = [
        replace(work, cap=MIB // 3, warm_s=2)
        for work in works
        if work.direction == "down" and work.tool in (*OURS, Tool.TRICKLE)
    ]
    section.add_runs("wake-ups in 3 s, idle", at_most(0), 0, run_all(quiet, 8), lambda o: o.wakeups)
    return section


def memory(short: bool) -> Section:
    def dirty_kib(tool: Tool, sockets: int) -> float:
        command = probe(tool, "memory", sockets)
        return statistics.median(int(output_of(*command)) for _ in range(1 if sockets else 9))

    # Until a fresh build is written back, its code counts as dirty too.
    for path in (LIBRARY, PROBE):
        with path.open() as file:
            os.fsync(file.fileno())
    count = 2000 if short else 10000
    idle, busy = (
        {tool: dirty_kib(tool, sockets) for tool in (*preloads(), Tool.NONE)}
        for sockets in (0, count)
    )
    section = Section()
    added = {tool: idle[tool] - idle[Tool.NONE] for tool in preloads()}
    section.add("dirty KiB added, no socket", at_most(64), 0, ((t, "", added[t]) for t in added))
    each = ((t, "", (busy[t] - busy[Tool.NONE] - added[t]) * KIB / count) for t in added)
    section.add(f"bytes a socket, with {count:,}", at_most(256), 0, each)
    return section


def handover_us(rounds: int) -> float:
    """What a static program's start and exit take longer under ENGINE=auto than under preload."""

    def took_us(engine: str) -> float:
        command = [*limited, f"BWTHROTTLE_ENGINE={engine}", "env", str(BUILD / "bench" / "nothing")]
        start_ns = time.perf_counter_ns()
        if os.waitpid(os.posix_spawnp("env", command, os.environ), 0)[1] != 0:
            raise ChildProcessError(f"{command} failed")
        return (time.perf_counter_ns() - start_ns) / 1000

    limited = [*prefix(Tool.SHARED, MIB, new_pool()), "BWTHROTTLE_LOG=off"]
    return statistics.median(took_us("auto") - took_us("preload") for _ in range(rounds))


def steps_ratio(rounds: int) -> float:
    """The time of a script's 500 runs of a static program under the launcher, over that without."""

    def took_ns(*launcher: str) -> int:
        start_ns = time.perf_counter_ns()
        output_of(*launcher, "bash", "-c", 'for _ in {1..500}; do "$0" true; done', busybox)
        return time.perf_counter_ns() - start_ns

    busybox = shutil.which("busybox") or "busybox"
    launcher = (str(BUILD / "bwthrottle"), "--rate", "1M")
    return statistics.median(took_ns(*launcher) / took_ns() for _ in range(rounds))


def start_costs(commands: list[list[str]], rounds: int) -> list[tuple[float, float]]:
    """For each prefix of `env`: the µs that it adds to /bin/true, and the ratio. They take turns.

    `env` itself is not run, since its own start would water the ratio down.
    """

    def took_us(command: list[str]) -> float:
        variables = dict(word.split("=", 1) for word in command if "=" in word)
        program, *arguments = [word for word in (*command[1:], "/bin/true") if "=" not in word]
        path = shutil.which(program) or program
        environment = {**plain, **variables}
        start_ns = time.perf_counter_ns()
        if os.waitpid(os.posix_spawn(path, [program, *arguments], environment), 0)[1] != 0:
            raise ChildProcessError(f"{command} failed")
        return (time.perf_counter_ns() - start_ns) / 1000

    plain = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    turns = [[(took_us(["env"]), took_us(each)) for each in commands] for _ in range(rounds)]
    return [
        (
            statistics.median(limited - bare for bare, limited in pairs),
            statistics.median(limited / bare for bare, limited in pairs),
        )
        for pairs in zip(*turns)
    ]


def startup(short: bool) -> Section:
    section = Section()
    rounds = 100 if short else 500
    pool = new_pool()
    tools = [*OURS, Tool.NONE, *available(Tool.TRICKLE)]
    launcher = ["env", str(BUILD / "bwthrottle"), "--rate", "1M"]
    commands = [*(prefix(tool, MIB, pool) for tool in tools), prefix(Tool.SHARED, MIB), launcher]
    with child(*prefix(Tool.SHARED, MIB, pool), "sh", "-c", "echo; read line") as member:
        member.hear()
        *costs, (alone_us, _), (launched_us, _) = start_costs(commands, rounds)
    added_us = {tool: added for tool, (added, _) in zip(tools, costs)}
    section.add("µs added to start and exit", Target(), 0, ((t, "", added_us[t]) for t in tools))
    for own, bound in ((Tool.PRIVATE, 1.25), (Tool.SHARED, 1.4)):
        ratios = ((t, "", r) for t, (_, r) in zip(tools, costs) if t is own or t not in OURS)
        section.add(f"start and exit / no limiter, {own.value}", at_most(bound), 2, ratios)
    section.add("µs added, as a pool's only member", Target(), 0, [(Tool.SHARED, "", alone_us)])
    section.add("µs added by the launcher", Target(), 0, [(Tool.SHARED, "", launched_us)])
    if Tool.TRICKLE in added_us:
        ratio = launched_us / added_us[Tool.TRICKLE]
        section.add("the same / trickle's", at_most(1), 2, [(Tool.SHARED, "", ratio)])
    handed = [(Tool.SHARED, "", handover_us(rounds))]
    section.add("µs added to an exec that is handed over", at_most(2000), 0, handed)
    steps = [(Tool.SHARED, "", steps_ratio(1 if short else 15))]
    section.add("500 static programs in a script / no limiter", at_most(3), 2, steps)
    return section
