"""Sockets that move as much as they may, each in a thread of its own.

  greedy.py serve                     prints its port, then feeds and drains clients
  greedy.py rates SECONDS SOCKET...   prints the bytes per second of each socket
  greedy.py drain SOCKET...           runs until all have failed; prints their bytes and errors

A SOCKET is send:HOST:PORT or recv:HOST:PORT over TCP, or sendto:HOST:PORT over UDP. HOST is the
last number of a loopback address, from 1 to 3.
"""
import errno
import socket
import sys
import threading
import time

CHUNK = bytes(4096)
DATAGRAM = bytes(1000)
WARM_UP_S = 0.25


def start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def feed(client):
    try:
        while True:
            client.sendall(CHUNK * 16)
    except OSError:
        pass


def drain_client(client):
    try:
        while client.recv(1 << 20):
            pass
    except OSError:
        pass


def accept_clients(listener):
    while True:
        client, _ = listener.accept()
        start(feed, client)
        start(drain_client, client)


def serve():
    port = 0
    for host in (1, 2, 3):
        listener = socket.create_server((f"127.0.0.{host}", port))
        port = listener.getsockname()[1]
        start(accept_clients, listener)
    print(port, flush=True)
    threading.Event().wait()


class Mover:
    def __init__(self, description):
        call, host, port = description.split(":")
        peer = (f"127.0.0.{host}", int(port))
        if call == "sendto":
            sock = socket.socket(type=socket.SOCK_DGRAM)
        else:
            sock = socket.create_connection(peer)
        self.move = {
            "send": lambda: sock.send(CHUNK),
            "recv": lambda: len(sock.recv(len(CHUNK))),
            "sendto": lambda: sock.sendto(DATAGRAM, peer),
        }[call]
        self.progress = (0, time.monotonic())
        self.error = None

    def run(self):
        try:
            while count := self.move():
                self.progress = (self.progress[0] + count, time.monotonic())
            self.error = "EOF"
        except OSError as error:
            self.error = errno.errorcode[error.errno]


def rates(seconds, movers):
    for mover in movers:
        start(mover.run)
    time.sleep(WARM_UP_S)
    firsts = [mover.progress for mover in movers]
    time.sleep(seconds)
    lasts = [mover.progress for mover in movers]
    # From the end of one call to the end of another, so that no call is counted in part.
    print(*(round((b - a) / (u - t)) if b > a else 0 for (a, t), (b, u) in zip(firsts, lasts)))


def drain(movers):
    for thread in [start(mover.run) for mover in movers]:
        thread.join()
    print(sum(mover.progress[0] for mover in movers), *sorted({mover.error for mover in movers}))


if sys.argv[1] == "serve":
    serve()
elif sys.argv[1] == "rates":
    rates(float(sys.argv[2]), [Mover(argument) for argument in sys.argv[3:]])
else:
    drain([Mover(argument) for argument in sys.argv[2:]])
