"""Runs a scenario. Usage: FILE.py NAME [LAUNCHER...]

A scenario has two halves. NAME runs in this process, unlimited, and starts NAME_inside under the
launcher. Without a launcher the kernel alone is put to the test, which shows that a scenario asks
only for what the kernel does.
"""
import contextlib
import ctypes
import errno
import fcntl
import os
import random
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
import time
from socket import AF_INET, AF_INET6, IPPROTO_IP, IPPROTO_TCP, SOL_SOCKET

HOST = "127.0.0.1"
STALL_S = 5
SLACK_S = int(os.environ.get("TEST_SLACK_MS", 0)) / 1000  # on an emulated machine
TOO_SLOW_STATUS = 75
DATA = random.Random(1).randbytes(200_000)
libc = ctypes.CDLL(None, use_errno=True)
launcher = sys.argv[2:]
children = []


def same(got, wanted):
    assert got == wanted, f"got {str(got)[:200]}, wanted {str(wanted)[:200]}"


def took(began, least_s, most_s):
    """Late earns another try (see timing.bash), so check the bytes first."""
    seconds = time.monotonic() - began
    most_s += SLACK_S
    message = f"took {seconds:.3f} s, outside {least_s} to {most_s}"
    assert least_s <= seconds <= most_s + STALL_S, message
    if seconds > most_s:
        print(message, file=sys.stderr)
        sys.exit(TOO_SLOW_STATUS)


@contextlib.contextmanager
def fails_with(*codes):
    try:
        yield
    except OSError as error:
        assert error.errno in codes, error
    else:
        raise AssertionError(f"no error, wanted {[errno.errorcode[code] for code in codes]}")


def start(half, *arguments, **options):
    command = [*launcher, sys.executable, "-BS", sys.argv[0], half.__name__, repr(arguments)]
    children.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                     text=True, **options))
    return children[-1]


def tell(value, child=None):
    print(repr(value), file=child.stdin if child else sys.stdout, flush=True)


def hear(child=None):
    return eval((child.stdout if child else sys.stdin).readline())


def finish(child, status=0):
    if child.wait() == TOO_SLOW_STATUS != status:
        sys.exit(TOO_SLOW_STATUS)
    same(child.returncode, status)


def listen(host=HOST, backlog=128):
    server = socket.create_server((host, 0), family=AF_INET6 if ":" in host else AF_INET,
                                  backlog=backlog)
    return server, server.getsockname()[:2]


def listen_slowly():
    """A listener whose queue is full, so that it ignores a connect until it accepts."""
    server, address = listen(backlog=0)
    return server, address, socket.create_connection(address)


def closed_port():
    holder = socket.socket()
    holder.bind((HOST, 0))
    return holder, holder.getsockname()


def serve_child(half, *arguments, **options):
    server, address = listen()
    child = start(half, address, *arguments, **options)
    return child, server.accept()[0]


def dial(address):
    sock = socket.socket(AF_INET6 if ":" in address[0] else AF_INET)
    sock.connect(address)
    return sock


def begin_dial(address):
    sock = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    same(sock.connect_ex(address), errno.EINPROGRESS)
    return sock


def is_writable(sock, seconds):
    return bool(select.select([], [sock], [], seconds)[1])


def error_of(sock):
    return sock.getsockopt(SOL_SOCKET, socket.SO_ERROR)


def read_until_end(sock):
    """All that arrives, and the errno that ended it or 0."""
    got = b""
    try:
        while chunk := sock.recv(1 << 16):
            got += chunk
    except OSError as error:
        return got, error.errno
    return got, 0


def reset(sock):
    while fcntl.ioctl(sock, termios.TIOCOUTQ, b"\0" * 4) != b"\0" * 4:
        time.sleep(0.01)
    sock.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def converse(sock, speaks_first, size=60_000):
    """Both ways, and for longer than the relay takes to check on the program's socket."""
    if speaks_first:
        sock.sendall(DATA[:size])
    same(sock.recv(size, socket.MSG_WAITALL), DATA[:size])
    if not speaks_first:
        sock.sendall(DATA[:size])


def watches(relay, pid):
    """Whether it has a pidfd for that process."""
    with contextlib.suppress(OSError):
        for fd in os.listdir(f"/proc/{relay}/fdinfo"):
            with contextlib.suppress(OSError), open(f"/proc/{relay}/fdinfo/{fd}") as info:
                if f"\nPid:\t{pid}\n" in info.read():
                    return True
    return False


def relay_for(pid):
    return next(int(other) for other in os.listdir("/proc")
                if other.isdigit() and watches(other, pid))


def relay_of(child):
    """It is the first child of a launcher that has stayed."""
    if os.readlink(f"/proc/{child.pid}/exe").endswith("/bwthrottle"):
        with open(f"/proc/{child.pid}/task/{child.pid}/children") as listing:
            return int(listing.read().split()[0])
    return relay_for(child.pid)


def control(verb, *flags):
    """Changes the pool that is the launcher's last argument."""
    subprocess.run([launcher[0] + "ctl", verb, launcher[-1], *flags], check=True,
                   stdout=subprocess.DEVNULL)


def tcp_table():
    with open("/proc/net/tcp") as table:
        return {int(row[9]): row for row in map(str.split, list(table)[1:])}


def link_ends(sock):
    """The addresses that the kernel has for the socket, which the relay hides."""
    return [(socket.inet_ntoa(struct.pack("I", int(end[:8], 16))), int(end[9:], 16))
            for end in tcp_table()[os.fstat(sock.fileno()).st_ino][1:3]]


def listens(pid):
    files = {os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")}
    return any(row[3] == "0A" and f"socket:[{inode}]" in files
               for inode, row in tcp_table().items())


def await_true(condition):
    while not condition():
        time.sleep(0.01)


def state_of(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0]


def is_running(pid):
    try:
        return state_of(pid) != "Z"
    except OSError:
        return False


def main(scenarios):
    half = scenarios[sys.argv[1]]
    if half.__name__.endswith("_inside"):
        half(*eval(sys.argv[2]))
        return
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("timed out"))
    signal.alarm(300 if SLACK_S else 30)
    try:
        half()
    finally:
        for child in children:
            child.kill()
