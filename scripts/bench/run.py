"""Measures the chosen rows, prints each result beside its target, and keeps it for publish.py."""

import argparse
import os
import platform
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import attach_rows
import cost_rows
import link_rows
import member_rows
import rate_rows
from figures import RESULTS, Section, table
from children import RunFailed
from tools import ROOT, Tool, available, output_of

DESCRIPTORS_NEEDED = 10200


def make_target(name: str) -> Callable[[bool], Section]:
    return lambda short: Section(text=output_of("make", "-s", "-C", ROOT, name).rstrip())


ROWS: dict[str, tuple[str, Callable[[bool], Section]]] = {
    "accuracy": ("Accuracy", rate_rows.accuracy),
    "busy": ("Accuracy with every core busy", rate_rows.busy),
    "limits": ("Other limits, and many processes", rate_rows.limits),
    "working": ("Programs that work between their calls", rate_rows.working),
    "members": ("Members that come and go", member_rows.members),
    "smoothness": ("Smoothness", rate_rows.smoothness),
    "fairness": ("Fairness", rate_rows.fairness),
    "latency": ("Latency", rate_rows.latency),
    "wire": ("Downloads on the wire", link_rows.wire),
    "neighbour": ("A neighbour's delay", link_rows.neighbour),
    "path": ("Long paths, and limits that change", link_rows.path),
    "instructions": ("Cost of a call", cost_rows.instructions),
    "replies": ("Requests and replies in an event loop", cost_rows.replies),
    "throughput": ("Throughput under a limit that is never reached", cost_rows.throughput),
    "cpu": ("CPU", cost_rows.cpu),
    "sockets": ("Many sockets in one epoll loop at 16 MiB/s", rate_rows.sockets),
    "crowd": ("Cost of a turn among many sockets", cost_rows.crowd),
    "memory": ("Memory", cost_rows.memory),
    "startup": ("Start-up", cost_rows.startup),
    "attach": ("Programs that already run", attach_rows.attach),
    "relay": ("The relay", make_target("bench-relay")),
    "fleet": ("A fleet", make_target("bench-fleet")),
}


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {models[0] if models else platform.machine()}, "
        f"Linux {platform.release().split('-')[0]}, {' '.join(platform.libc_ver())}"
    )


def measure(row: str, short: bool) -> bool:
    """False if the row could not be measured. A missed target is a result, not a failure."""
    title, function = ROWS[row]
    start_s = time.monotonic()
    (RESULTS / f"{row}.json").unlink(missing_ok=True)
    try:
        section = function(short)
    except (RunFailed, OSError, subprocess.SubprocessError) as error:
        print(f"bench: {row} failed: {error}", file=sys.stderr)
        return False
    if not (section.figures or section.text):
        print(f"bench: {row} skipped: its tools are not installed", file=sys.stderr)
        return True
    section.machine, section.is_short = describe_machine(), short
    section.save(row)
    print(f"\n{title} ({row}, {time.monotonic() - start_s:.0f} s)\n")
    print(section.text or table(section.figures))
    for figure in section.figures:
        for tool, cases in figure.misses.items():
            for case in cases:
                print(f"missed: {figure.measure}: {tool}: {case}")
    sys.stdout.flush()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="fewer and shorter runs")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=" ".join(ROWS))
    arguments = parser.parse_args()
    rows = " ".join(arguments.rows).lower().replace(",", " ").split() or list(ROWS)
    for row in rows:
        if row not in ROWS:
            parser.error(f"there is no row {row!r}; the rows are: {' '.join(ROWS)}")

    for name in list(os.environ):
        if name == "LD_PRELOAD" or name.startswith("BWTHROTTLE_"):
            del os.environ[name]
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, DESCRIPTORS_NEEDED), hard))
    for tool in Tool:
        if not available(tool):
            print(f"bench: {tool.value} skipped: not installed, or needs root", file=sys.stderr)
    return 0 if all([measure(row, arguments.short) for row in rows]) else 1


if __name__ == "__main__":
    sys.exit(main())
