"""The limiters under test, and how to put a command under each."""

import os
import secrets
import shutil
import subprocess
from enum import Enum
from functools import cache
from pathlib import Path

KIB, MIB, GIB = 2**10, 2**20, 2**30
ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
PROGRAMS = BUILD / "bench"
LIBRARY = BUILD / "libbwthrottle.so"


class Tool(str, Enum):
    PRIVATE = "private pool"
    SHARED = "shared pool"
    NONE = "no limiter"
    TRICKLE = "trickle"
    PV = "pv -L"
    TBF = "tc tbf"


OURS = (Tool.PRIVATE, Tool.SHARED)


@cache
def has_namespaces() -> bool:
    return (
        os.geteuid() == 0
        and all(map(shutil.which, ("ip", "unshare", "nsenter")))
        and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0
    )


def available(*tools: Tool) -> list[Tool]:
    present = {
        Tool.TRICKLE: shutil.which("trickle"),
        Tool.PV: shutil.which("pv"),
        Tool.TBF: has_namespaces() and shutil.which("tc"),
    }
    return [tool for tool in tools if present.get(tool, True)]


def new_pool() -> str:
    return f"bench-{secrets.token_hex(6)}"


def prefix(tool: Tool, rate: int, pool: str = "") -> list[str]:
    """What goes before a command. pv and tbf work outside the process."""
    if tool is Tool.TRICKLE:
        # It keeps the rate in bytes in 32 bits.
        kib = str(min(rate, GIB) // KIB)
        return ["env", "trickle", "-s", "-u", kib, "-d", kib]
    if tool not in OURS:
        return ["env"]
    shared = [f"BWTHROTTLE_POOL={pool or new_pool()}"] if tool is Tool.SHARED else []
    return ["env", f"LD_PRELOAD={LIBRARY}", f"BWTHROTTLE_RATE={rate}", *shared]


def output_of(*command: str | Path) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout


def size_text(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size // unit} {name}"
    return f"{size} B"
