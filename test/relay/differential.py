"""The relay against the bare kernel. Usage: differential.py FIRST_SEED COUNT LAUNCHER...

Each seed is a program that writes, reads or ignores its input, and ends in some way, with a peer that
reads all it can. It runs once bare and once under the relay. What the peer got bare, it must get
under the relay, and the launcher must end as the program did and say nothing.

A program with an epoll set that is killed may lose bytes, if it leaves input unread and writes more
than a peer's buffer holds: in all if the set is level-triggered, and else in one piece. The launcher
must then say so, and fail.
"""
import concurrent.futures
import contextlib
import os
import pathlib
import random
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time

HOST = "127.0.0.1"
PEER_BUFFER_BYTES = 100_000
SEEDS_PER_EXCUSE = 250
RUNS_AT_ONCE = 1 if int(os.environ.get("TEST_SLACK_MS", 0)) else 4  # more swamp an emulated machine
STALL_S = 15
BARE_RERUNS = 20


def draw(seed):
    dice = random.Random(seed)
    size = int(2 ** dice.uniform(4, 19.5))
    plan = {
        "size": size,
        "rate": max(20_000, int(size / dice.uniform(0.1, 0.6))),
        "piece": dice.choice([size, size // 7 + 1, 16_384, 1000]),
        "accepts": dice.random() < 0.3,
        "waits_by": dice.choice(["blocking", "blocking", "poll", "edges", "levels"]),
        "input": dice.choice(["none", "read", "unread", "unread", "trickle", "late"]),
        "moves": dice.choice([None, None, None, "dup", "fork"]),
        "ending": dice.choice(["close", "close", "exit", "kill", "shutdown", "abort"]),
        "pause_s": dice.choice([0, 0, 0.001, 0.02]),
    }
    return plan, dice.randbytes(size)


def make_writer(sock, waits_by):
    sock.setblocking(waits_by == "blocking")
    if waits_by in ("edges", "levels"):
        watch = select.epoll()
        watch.register(sock, select.EPOLLOUT | (select.EPOLLET if waits_by == "edges" else 0))
    else:
        watch = select.poll()
        watch.register(sock, select.POLLOUT)

    def write(data):
        while data:
            try:
                data = data[sock.send(data):]
            except BlockingIOError:
                watch.poll()

    return write


def program(seed, port):
    plan, data = draw(seed)
    if plan["accepts"]:
        listener = socket.create_server((HOST, 0))
        print(listener.getsockname()[1], flush=True)
        sock = listener.accept()[0]
    else:
        sock = socket.create_connection((HOST, port))
    if plan["moves"] == "dup":
        with sock:
            sock = sock.dup()
    elif plan["moves"] == "fork" and os.fork():
        sock.close()
        os._exit(os.waitstatus_to_exitcode(os.wait()[1]) & 0x7F)
    write = make_writer(sock, plan["waits_by"])
    write(b"?")
    if plan["input"] in ("read", "unread", "trickle"):
        select.select([sock], [], [])
    if plan["input"] == "read":
        sock.recv(100)
    for start in range(0, len(data), plan["piece"]):
        write(data[start:start + plan["piece"]])
        # Slower than the peer reads, so that the kernel alone seldom has bytes to lose.
        time.sleep(min(plan["piece"], len(data) - start - 1) / 20e6)
    if plan["pause_s"]:
        time.sleep(plan["pause_s"])
    if plan["ending"] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if plan["ending"] == "abort":
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if plan["ending"] == "shutdown":
        sock.shutdown(socket.SHUT_WR)
    if plan["ending"] != "exit":
        sock.close()
        time.sleep(0.01)
    os._exit(0)


def trickle(sock, done):
    with contextlib.suppress(OSError):
        while not done.wait(0.003):
            sock.send(b"more")


def peer(sock, plan):
    got, done = bytearray(), threading.Event()
    sock.settimeout(30)
    sock.recv(1)
    if plan["input"] in ("read", "unread", "trickle"):
        sock.send(b"ticket")
    if plan["input"] == "trickle":
        threading.Thread(target=trickle, args=(sock, done)).start()
    is_late = plan["input"] == "late"
    try:
        with contextlib.suppress(ConnectionError):
            while chunk := sock.recv(1 << 20):
                got += chunk
                if is_late and len(got) > plan["size"] * 0.8:
                    is_late = False
                    with contextlib.suppress(ConnectionError):
                        sock.send(b"thanks")
    finally:
        done.set()
    return got


def run(seed, launcher):
    plan, _ = draw(seed)
    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(30)
        child = subprocess.Popen(
            [*launcher, sys.executable, "-BS", __file__, "program", str(seed),
             str(listener.getsockname()[1])], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            with (socket.create_connection((HOST, int(child.stdout.readline())))
                  if plan["accepts"] else listener.accept()[0]) as sock:
                got = peer(sock, plan)
            said = child.communicate(timeout=30)[1].decode()
        finally:
            child.kill()
    return got, child.returncode, said


def compare(seed, launcher):
    """Returns "same", "reported", "both lose", "excused", or what is wrong."""
    plan, data = draw(seed)
    bare, bare_status, _ = run(seed, [])
    began = time.monotonic()
    got, status, said = run(seed, [*launcher, "--rate", f"{plan['rate']}B"])
    if time.monotonic() - began > STALL_S:
        return f"seed {seed}: {plan}: it stalled"
    if got == data and (status, said) == (bare_status, ""):
        return "same"
    is_reported = "probably lost" in said and status == (bare_status or 125)
    at_risk = {"levels": plan["size"], "edges": plan["piece"]}.get(plan["waits_by"], 0)
    is_exposed = at_risk > PEER_BUFFER_BYTES and plan["ending"] == "kill"
    if data.startswith(got) and is_reported and is_exposed:
        return "reported" if bare == data else "both lose"
    # Nagle's algorithm holds short writes back in a killed program's socket, with or without a relay.
    # How many depends on when the peer acknowledges, so one bare run does not tell.
    if plan["ending"] == "kill" and data.startswith(got) and (status, said) == (bare_status, ""):
        if got.startswith(bare):
            return "both lose"
        if any(got.startswith(run(seed, [])[0]) for _ in range(BARE_RERUNS)):
            return "excused"
    kept = tempfile.mkdtemp(prefix=f"differential-{seed}-", dir="/var/tmp")
    for name, content in ("written", data), ("relayed", got), ("bare", bare), ("said", said.encode()):
        pathlib.Path(kept, name).write_bytes(content)
    return (f"seed {seed}: {plan}: the peer got {len(got)} bytes, and {len(bare)} bare; "
            f"status {status}, and {bare_status} bare; {said!r}; see {kept}")


def main(first, count, launcher):
    with concurrent.futures.ThreadPoolExecutor(RUNS_AT_ONCE) as pool:
        verdicts = list(pool.map(lambda seed: compare(seed, launcher), range(first, first + count)))
    wrong = [verdict for verdict in verdicts if verdict.startswith("seed")]
    excused = [first + at for at, verdict in enumerate(verdicts) if verdict == "excused"]
    if len(excused) > 1 + count // SEEDS_PER_EXCUSE:
        wrong.append(f"too many seeds lost more than their first bare run: {excused}")
    print(*wrong, ", ".join(f"{kind}: {verdicts.count(kind)}"
                            for kind in ("same", "reported", "both lose", "excused")), sep="\n")
    sys.exit(bool(wrong))


if sys.argv[1] == "program":
    program(int(sys.argv[2]), int(sys.argv[3]))
main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
