"""Measures how jobs share a pool and how clients share a server, in both engines.

Usage: sharing.py [WORD...], for the rows whose names have one of the words.
"""

import os
import resource
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from children import Child, child

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
RATE = 2**20
CLIENT_RATE = 200 * 1024
PEER_RATE = 2000
WINDOW_S = 0.05
DOWNLOADS = 'for _ in $(seq "$2"); do "$0" "$1" & done; wait'
NGINX = """daemon off; user root; pid pid; worker_processes 8; events { worker_connections 9000; }
http { client_body_temp_path t; fastcgi_temp_path t; proxy_temp_path t; scgi_temp_path t;
uwsgi_temp_path t; access_log off; sendfile on;
server { listen 127.0.0.1:PORT reuseport backlog=4096; root .; } }"""
HAPROXY = """listen site
mode http
bind 127.0.0.1:PORT
server origin 127.0.0.1:ORIGIN
timeout connect 1m
timeout client 1m
timeout server 1m
"""
REQUEST = b"GET /file HTTP/1.0\r\n\r\n"


def drain(sources: list[int], seconds: float) -> list[float]:
    """Reads from the descriptors for that long, and returns the rate of each."""
    counts, began = dict.fromkeys(sources, 0), time.monotonic()
    while (left := began + seconds - time.monotonic()) > 0:
        for source in select.select(sources, [], [], left)[0]:
            counts[source] += len(os.read(source, 2**20))
    return [count / (time.monotonic() - began) for count in counts.values()]


def settled_rates(sources: list[int], seconds: float = 8) -> list[float]:
    drain(sources, 2)
    return drain(sources, seconds)


def spread(ratios: Iterable[float]) -> str:
    ordered = sorted(ratios)
    return f"{ordered[0]:.3f} to {ordered[-1]:.3f}"


class Pool:
    """Jobs that download from one endless server into pipes."""

    def __init__(self, stack: ExitStack, engine: str) -> None:
        self.stack, self.engine = stack, engine
        self.port = stack.enter_context(child(BUILD / "test/peer", "source", "/dev/zero")).hear()
        self.jobs: list[Child] = []

    def add(self, processes: int, *flags: object) -> Child:
        launcher = [BUILD / "bwthrottle", "--engine", self.engine, "--pool", "bench", "-r", RATE]
        script = ["sh", "-c", DOWNLOADS, BUILD / "test/download", self.port, processes]
        self.jobs.append(self.stack.enter_context(child(*launcher, *flags, *script)))
        self.jobs[-1].output.read(1)
        return self.jobs[-1]

    def pipes(self) -> list[int]:
        return [job.output.fileno() for job in self.jobs]

    def beside(self, *shares: float) -> str:
        return spread(rate / share for rate, share in zip(settled_rates(self.pipes()), shares))

    def ms_until_ahead(self, gainer: int) -> float:
        """When the first window began in which that job had 85% of the rate."""
        steps: list[float] = []
        while len(steps) < 500 and sum(steps[-5:]) < 5 * 0.85 * RATE:
            steps.append(drain(self.pipes(), WINDOW_S / 5)[gainer])
        return max(len(steps) - 5, 0) * WINDOW_S / 5 * 1000


def one_beside_twenty(stack: ExitStack, engine: str) -> str:
    pool = Pool(stack, engine)
    pool.add(1)
    pool.add(20)
    return pool.beside(RATE / 2, RATE / 2)


def capped_beside_two(stack: ExitStack, engine: str) -> str:
    pool = Pool(stack, engine)
    pool.add(1, "--per-conn", CLIENT_RATE)
    pool.add(1)
    pool.add(1)
    return pool.beside(CLIENT_RATE, *[(RATE - CLIENT_RATE) / 2] * 2)


def weighted(stack: ExitStack, engine: str) -> str:
    pool = Pool(stack, engine)
    for processes, weight in (4, 1), (1, 3), (2, 6):
        pool.add(processes, "--weight", weight)
    return pool.beside(RATE * 0.1, RATE * 0.3, RATE * 0.6)


def outranked(stack: ExitStack, engine: str) -> str:
    pool = Pool(stack, engine)
    pool.add(1, "--priority", "low")
    pool.add(1)
    kept = settled_rates(pool.pipes())[0] / RATE
    takes_back, gives_way = [], []
    for _ in range(7):
        os.killpg(pool.jobs.pop().process.pid, signal.SIGKILL)
        takes_back.append(pool.ms_until_ahead(0))
        drain(pool.pipes(), 0.7)
        pool.add(1)
        gives_way.append(pool.ms_until_ahead(1))
        drain(pool.pipes(), 0.7)
    return f"{kept:.1%}; {max(gives_way):.0f} ms; {max(takes_back):.0f} ms"


def sixty_four(stack: ExitStack, engine: str) -> str:
    pool = Pool(stack, engine)
    for _ in range(64):
        pool.add(1)
        drain(pool.pipes(), 0.01)
    rates = settled_rates(pool.pipes(), 20)
    return f"{sum(rates) / RATE:.3f}; {spread(rate * 64 / RATE for rate in rates)}"


@contextmanager
def server(engine: str, rate: int, command: Callable[[int], list[object]]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = int(probe.getsockname()[1])
    limit = [BUILD / "bwthrottle", "--engine", engine, "--per-client", f"{rate}B"]
    with child(*limit, *command(port)):
        time.sleep(3)
        yield port


def nginx(port: int) -> list[object]:
    Path("nginx.conf").write_text(NGINX.replace("PORT", str(port)))
    return ["nginx", "-p", Path.cwd(), "-c", "nginx.conf", "-e", "error.log"]


def call(stack: ExitStack, port: int, peer: int, request: bytes) -> int:
    source = (f"127.{peer // 250}.0.{peer % 250 + 1}", 0)
    caller = stack.enter_context(socket.create_connection(("127.0.0.1", port), None, source))
    caller.sendall(request)
    return caller.fileno()


def clients_beside(stack: ExitStack, port: int, request: bytes) -> str:
    """The first of three clients has eight connections."""
    rates = settled_rates([call(stack, port, peer, request) for peer in [0] * 8 + [1, 2]])
    return spread(rate / CLIENT_RATE for rate in [sum(rates[:8]), *rates[8:]])


def nginx_clients(stack: ExitStack, engine: str) -> str:
    return clients_beside(stack, stack.enter_context(server(engine, CLIENT_RATE, nginx)), REQUEST)


def haproxy_clients(stack: ExitStack, engine: str) -> str:
    origin = stack.enter_context(child(BUILD / "test/peer", "http", ".")).hear()

    def haproxy(port: int) -> list[object]:
        Path("haproxy.cfg").write_text(HAPROXY.replace("PORT", str(port)).replace("ORIGIN", origin))
        return ["haproxy", "-db", "-n", 100, "-f", "haproxy.cfg"]

    return clients_beside(stack, stack.enter_context(server(engine, CLIENT_RATE, haproxy)), REQUEST)


def postgres_clients(stack: ExitStack, engine: str) -> str:
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"))
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] * (os.getuid() == 0)
    subprocess.check_output([*nobody, tools / "initdb", "-Atrust", "-Utest", "-N", engine])
    with open(f"{engine}/pg_hba.conf", "a") as rules:
        rules.write("host all all 127.0.0.0/8 trust\n")

    def postgres(port: int) -> list[object]:
        quiet = ["-c", "log_min_messages=panic"]
        return [*nobody, tools / "postgres", "-D", engine, "-h127.0.0.1", "-p", port, "-k.", *quiet]

    def message(body: bytes) -> bytes:
        return (len(body) + 4).to_bytes(4, "big") + body

    request = message(b"\0\3\0\0user\0test\0database\0postgres\0\0")
    request += b"Q" + message(b"copy (select repeat('x', 999), generate_series(1, 1e9)) to stdout\0")
    port = stack.enter_context(server(engine, CLIENT_RATE, postgres))
    return clients_beside(stack, port, request)


def many_peers(stack: ExitStack, engine: str) -> str:
    """Reading is rare, to leave the cores to the server. One relay has fewer descriptors."""
    peers = 10_000 if engine == "preload" else 4000
    port = stack.enter_context(server(engine, PEER_RATE, nginx))
    # Every tenth peer has four connections, and so most likely several workers.
    callers = [
        [call(stack, port, peer, REQUEST) for _ in range(1 if peer % 10 else 4)]
        for peer in range(peers)
    ]

    totals = [0] * peers

    def read_all() -> list[tuple[int, float]]:
        marks = []
        for peer, sources in enumerate(callers):
            for source in sources:
                with suppress(BlockingIOError):
                    totals[peer] += len(os.read(source, 2**17))
            marks.append((totals[peer], time.monotonic()))
        return marks

    for sources in callers:
        for source in sources:
            os.set_blocking(source, False)
    marks = []
    for _ in range(10):
        time.sleep(8)
        marks.append(read_all())
    ratios = [(b[0] - a[0]) / (b[1] - a[1]) / PEER_RATE for a, b in zip(marks[1], marks[-1])]
    return f"{spread(ratios)} ({peers:,} peers)"


ROWS: dict[str, Callable[[ExitStack, str], str]] = {
    "a job of 1 process beside one of 20": one_beside_twenty,
    "a job with `--per-conn 200k` beside two others": capped_beside_two,
    "weights 1, 3 and 6, with 4, 1 and 2 processes": weighted,
    "a low priority: what it keeps; gives way in; takes the rate back in": outranked,
    "64 busy jobs: the total; each": sixty_four,
    "clients of nginx with 8 workers": nginx_clients,
    "clients of haproxy": haproxy_clients,
    "clients of PostgreSQL": postgres_clients,
    "many peers of nginx with 8 workers, at 2 kB/s each": many_peers,
}


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print("| Case | Preload | Relay |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.chmod(directory, 0o1777)
        os.environ["BWTHROTTLE__DIRECTORY"] = os.environ["BWTHROTTLE_STATE_DIR"] = directory
        with open("file", "wb") as served:
            served.truncate(2**30)
        for name, measure in ROWS.items():
            if not any(word in name for word in sys.argv[1:] or [""]):
                continue
            cells = []
            for engine in "preload", "relay":
                with ExitStack() as stack:
                    cells.append(measure(stack, engine))
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


main()
