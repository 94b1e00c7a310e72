"""A home link between two network namespaces: a modem with a deep queue, and a long path.

    with HomeLink(Shape(down_mbit=10)) as link:
        subprocess.Popen([*link.near, "socat", "-u", f"TCP:{FAR}:{DOWN_PORT}", "/dev/null"])
        link.change(round_trip_ms=120, rival="down")
        print(link.count().down, link.echoes())

Any number of links can stand at once. It needs root, and /dev/net/tun.
"""

import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from children import child, namespace, urgently
from tools import PROGRAMS

# Only ever used inside two namespaces that hold nothing but the link between them.
ADDRESS = {"near": "192.0.2.1", "far": "192.0.2.2"}
FAR = ADDRESS["far"]
DOWN_PORT, UP_PORT, RIVAL_PORT = 5001, 5002, 5003
RIVALS = {"none": (), "down": ("down",), "up": ("up",), "both": ("down", "up")}
PAYLOAD_SHARE = 1448 / 1500  # of a full TCP packet with timestamps


@dataclass(frozen=True)
class Shape:
    down_mbit: float = 10  # of whole IP packets; 0 for no bottleneck
    up_mbit: float = 10
    round_trip_ms: float = 40
    queue_ms: float = 400
    loss_percent: float = 0  # each way, at random
    jitter_ms: float = 0  # the most that a packet is late, each way
    rival: str = "none"  # an unlimited TCP flow: one of RIVALS
    congestion: str = "cubic"  # of new connections, at both ends; "" for the system's
    down_trace: str = ""  # a recording that the capacity follows; down_mbit then sizes the queue
    up_trace: str = ""


class Count(NamedTuple):
    """Bytes of payload that have crossed, resent ones included, and packets that were dropped."""

    time_s: float  # on the monotonic clock
    stalled_ms: int  # for which the machine has held the link up
    down: int
    rival_down: int  # with the neighbour's echoes
    drops_down: int
    up: int
    rival_up: int
    drops_up: int


class Echo(NamedTuple):
    sent_s: float  # on the monotonic clock
    round_trip_ms: float


def ip(inside: list[str], *commands: str) -> None:
    subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def join(near: list[str], far: list[str], far_pid: int) -> None:
    """Brings up the devices "near" and "far", both of which start in the near namespace."""
    ip(near, f"link set far netns {far_pid}")
    for inside, end in ((near, "near"), (far, "far")):
        address = f"address add {ADDRESS[end]}/30 dev {end}"
        ip(inside, "link set lo up", address, f"link set {end} txqueuelen 10000 up")


def percentile(values: list[float], percent: float) -> float:
    return sorted(values)[int(len(values) * percent / 100)] if values else float("nan")


class HomeLink(ExitStack):
    """`near` and `far` go before a command, to run it at that end.

    With `is_urgent`, the machine's other work delays neither the link nor what runs on it. That
    suits only a link that is too slow to keep a core busy.
    """

    def __init__(self, shape: Shape = Shape(), is_urgent: bool = False) -> None:
        super().__init__()
        self.shape = shape
        self._for_programs, self._for_link = (urgently(5), urgently(6)) if is_urgent else ([], [])
        self._echoes: list[Echo] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            (_, near), (far_pid, far) = namespace(stack), namespace(stack)
            self.near, self.far = [*near, *self._for_programs], [*far, *self._for_programs]
            self._line = stack.enter_context(child(*near, *self._for_link, PROGRAMS / "line", RIVAL_PORT))
            self._line.hear()
            self.line_pid = self._line.process.pid
            join(near, far, far_pid)
            serve = (PROGRAMS / "household", "serve", FAR, DOWN_PORT, UP_PORT, RIVAL_PORT)
            stack.enter_context(child(*far, *self._for_link, *serve)).hear()
            self._rivals = stack.enter_context(ExitStack())
            self._apply(Shape(rival="none", congestion=""))
            self._neighbour = stack.enter_context(child(*self._household("neighbour")))
            self._neighbour.hear()
            self.push(stack.pop_all())
        return self

    def change(self, **fields: Any) -> None:
        """Takes the fields of Shape, and applies them at once."""
        before, self.shape = self.shape, replace(self.shape, **fields)
        self._apply(before)

    def count(self) -> Count:
        self._line.say("count")
        time_ns, *totals = map(int, self._line.hear().split())
        return Count(time_ns / 1e9, *totals)

    def echoes(self) -> list[Echo]:
        """All of the neighbour's that have returned. It sends one every 20 ms."""
        self._neighbour.say("")
        words = list(map(int, self._neighbour.hear().split()))
        self._echoes += [Echo(a / 1e9, b / 1e6) for a, b in zip(words[::2], words[1::2])]
        return list(self._echoes)

    def _household(self, role: str) -> list[object]:
        return [*self.near, *self._for_link, PROGRAMS / "household", role, FAR, RIVAL_PORT]

    def _apply(self, before: Shape) -> None:
        shape = self.shape
        numbers = (
            *(shape.down_mbit * 1e6, shape.up_mbit * 1e6, shape.round_trip_ms * 1e3),
            *(shape.queue_ms * 1e3, shape.loss_percent * 1e4, shape.jitter_ms * 1e3),
        )
        self._line.say("shape " + " ".join(str(round(number)) for number in numbers))
        self._line.hear()
        for direction in ("down", "up"):
            path = getattr(shape, f"{direction}_trace")
            if path != getattr(before, f"{direction}_trace"):
                self._line.say(f"trace {direction} {path}")
                self._line.hear()
        if shape.congestion != before.congestion:
            choice = f"congctl {shape.congestion}" if shape.congestion else ""
            ip(self.near, f"route replace {FAR} dev near {choice}")
            ip(self.far, f"route replace {ADDRESS['near']} dev far {choice}")
        if shape.rival != before.rival:
            self._rivals.close()
            for direction in RIVALS[shape.rival]:
                self._rivals.enter_context(child(*self._household(direction)))
