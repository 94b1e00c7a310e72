"""Runs a command behind an emulated home link, and prints what crosses it and a neighbour's delay.

The far side is 192.0.2.2, where port 5001 sends without end and port 5002 discards. It needs root,
and `make bench-programs`. For example:

    scripts/home-link --seconds 9 --at 3:rival=down --at 6:rival=none,down_mbit=5 -- \\
        build/bwthrottle --rate 8Mbit socat -u TCP:192.0.2.2:5001 /dev/null
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import Any

from children import RunFailed
from home_link import RIVALS, Count, HomeLink, Shape, percentile

FIELDS = {field.name: field for field in fields(Shape)}
RATES = ("down", "up", "rival_down", "rival_up")
COLUMNS = ("second", *(f"{name}_mbit" for name in RATES), "drops", "echo_p50_ms", "echo_p95_ms")


def amount(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more")


def value_of(name: str, text: str) -> Any:
    if name not in FIELDS:
        raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(FIELDS)}")
    if name == "rival" and text not in RIVALS:
        raise argparse.ArgumentTypeError(f"the rival {text!r} is not one of {', '.join(RIVALS)}")
    return text if FIELDS[name].type is str else amount(text)


def change(text: str) -> tuple[float, dict[str, Any]]:
    second, _, pairs = text.partition(":")
    parts = (pair.replace("-", "_").partition("=") for pair in pairs.split(","))
    return amount(second), {name: value_of(name, value) for name, _, value in parts}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "home-link", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, field in FIELDS.items():
        parser.add_argument(
            "--" + name.replace("_", "-"),
            type=lambda text, name=name: value_of(name, text),  # type: ignore[misc]
            default=field.default,
            help=f"default {'none' if field.default == '' else field.default}" + f"; or {', '.join(RIVALS)}" * (name == "rival"),
        )
    add = parser.add_argument
    add("--at", type=change, action="append", default=[], metavar="SECOND:NAME=VALUE,...")
    add("--seconds", type=amount, default=math.inf, help="ends the command after that time")
    add("--every", type=amount, default=1, metavar="SECONDS", help="between lines; default 1")
    add("--far", metavar="COMMAND", help="a shell command to run at the far side meanwhile")
    add("--json", action="store_true", help="prints each line as an object")
    add("command", nargs="+")
    arguments = parser.parse_args()
    if arguments.every == 0:
        parser.error("--every must be more than 0")
    return arguments


@contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, stdout=sys.stderr, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def line_between(link: HomeLink, before: Count, after: Count) -> list[float]:
    seconds = after.time_s - before.time_s
    rates = [(getattr(after, name) - getattr(before, name)) * 8e-6 / seconds for name in RATES]
    drops = after.drops_down + after.drops_up - before.drops_down - before.drops_up
    times = [ms for sent_s, ms in link.echoes() if sent_s + ms / 1000 >= before.time_s]
    return [*rates, drops, percentile(times, 50), percentile(times, 95)]


def show(values: list[float], as_json: bool) -> None:
    named = {name: None if math.isnan(v) else round(v, 3) for name, v in zip(COLUMNS, values)}
    cells = (f"{value:{len(name)}.{2 * (name != 'drops')}f}" for name, value in zip(COLUMNS, values))
    print(json.dumps(named) if as_json else "  ".join(cells), flush=True)


def watch(link: HomeLink, process: subprocess.Popen[bytes], arguments: argparse.Namespace) -> int:
    """Returns the command's status, or 0 if its time ran out."""
    timetable: list[tuple[float, dict[str, Any]]] = arguments.at
    changes = sorted(timetable, key=lambda change: change[0])
    start = before = link.count()
    lines = 0
    while True:
        line_s = min((lines + 1) * arguments.every, arguments.seconds)
        next_s = min(line_s, changes[0][0]) if changes else line_s
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(max(0, start.time_s + next_s - time.monotonic()))
            return status if status >= 0 else 128 - status
        if next_s < line_s:
            link.change(**changes.pop(0)[1])
            continue
        after = link.count()
        show([line_s, *line_between(link, before, after)], arguments.json)
        before, lines = after, lines + 1
        if line_s == arguments.seconds:
            return 0


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        with HomeLink(Shape(**{name: getattr(arguments, name) for name in FIELDS})) as link:
            if arguments.far:
                link.enter_context(running([*link.far, "sh", "-c", arguments.far]))
            if not arguments.json:
                print("  ".join(COLUMNS))
            process = link.enter_context(running([*link.near, *arguments.command]))
            status = watch(link, process, arguments)
    except (RunFailed, OSError, subprocess.SubprocessError) as error:
        print(f"home-link: {error}", file=sys.stderr)
        return 125
    return status


if __name__ == "__main__":
    sys.exit(main())
