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
    RELAY = "relay"
    ATTACH = "--attach"
    NONE = "no limiter"
    TRICKLE = "trickle"
    PV = "pv -L"
    TBF = "tc tbf"
    NFTABLES = "nftables"


OURS = (Tool.PRIVATE, Tool.SHARED)  # the shim
ENGINES = (*OURS, Tool.RELAY)


@cache
def has_namespaces() -> bool:
    return (
        os.geteuid() == 0
        and all(map(shutil.which, ("ip", "unshare", "nsenter")))
        and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0
    )


@cache
def has_relay() -> bool:
    command = [*prefix(Tool.RELAY, MIB), "true"]
    return subprocess.run(command, capture_output=True).returncode == 0


def available(*tools: Tool) -> list[Tool]:
    present = {
        Tool.RELAY: has_relay(),
        Tool.TRICKLE: shutil.which("trickle"),
        Tool.PV: shutil.which("pv"),
        Tool.TBF: has_namespaces() and shutil.which("tc"),
    }
    return [tool for tool in tools if present.get(tool, True)]


def new_pool() -> str:
    return f"bench-{secrets.token_hex(6)}"


def prefix(tool: Tool, rate: int, pool: str = "", settings: tuple[str, ...] = ()) -> list[str]:
    """What goes before a command. pv and tbf work outside the process.

    A setting is NAME=VALUE, without BWTHROTTLE_.
    """
    if tool is Tool.TRICKLE:
        # It keeps the rate in bytes in 32 bits.
        kib = str(min(rate, GIB) // KIB)
        return ["env", "trickle", "-s", "-u", kib, "-d", kib]
    if tool not in ENGINES:
        return ["env"]
    shared = [f"POOL={pool or new_pool()}"] if tool is not Tool.PRIVATE else []
    variables = [f"BWTHROTTLE_{setting}" for setting in (f"RATE={rate}", *shared, *settings)]
    if tool is Tool.RELAY:
        return ["env", *variables, str(BUILD / "bwthrottle"), "--engine", "relay"]
    return ["env", f"LD_PRELOAD={LIBRARY}", *variables]


def output_of(*command: str | Path) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout


def size_text(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size // unit} {name}"
    return f"{size} B"
