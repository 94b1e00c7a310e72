"""Processes and network namespaces that end with the block that made them."""

import os
import select
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

PATIENCE_S = 30


class RunFailed(Exception):
    pass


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


@cache
def urgently(priority: int) -> list[str]:
    """A prefix that puts a command before all ordinary processes, where that is allowed."""
    words = ["chrt", "--rr", str(priority)]
    return words if subprocess.run([*words, "true"], capture_output=True).returncode == 0 else []


def processes_beside(pid: int) -> set[int]:
    """Those in its network namespace."""
    own = os.readlink(f"/proc/{pid}/ns/net")
    pids = set()
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with suppress(OSError):
            if os.readlink(link) == own:
                pids.add(int(link.parts[2]))
    return pids


def end_strays(holder_pid: int) -> None:
    """A relay or a server's session leaves its process group, and would wait for its peer."""
    for pid in processes_beside(holder_pid) - {holder_pid}:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def namespace(stack: ExitStack) -> tuple[int, list[str]]:
    """A network namespace that ends with `stack`: its holder's id, and a prefix that enters it."""
    holder = stack.enter_context(child("unshare", "--net", "sh", "-c", "echo; exec cat"))
    holder.hear()
    stack.callback(end_strays, holder.process.pid)
    return holder.process.pid, ["nsenter", f"--net=/proc/{holder.process.pid}/ns/net"]
