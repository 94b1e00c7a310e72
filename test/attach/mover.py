"""Endless traffic on loopback: mover.py NAME send|receive tcp|udp listen|connect HOST PORT [COUNT]

COUNT is the number of connections, or for a UDP sender its bytes a second. Twenty times a second
the file NAME gets the time in ms, the bytes received and the connections that have ended. The bytes
of a stream follow a pattern, and the program fails if one is wrong.
"""

import os
import selectors
import socket
import sys
import time

name, role, transport, side, host, port, *rest = sys.argv[1:]
count = int(rest[0]) if rest else 1
family = socket.AF_INET6 if ":" in host else socket.AF_INET
address = (host, int(port))
PERIOD, CHUNK, DATAGRAM = 251, 65536, 1000
PATTERN = bytes(range(PERIOD)) * (CHUNK // PERIOD + 2)
selector = selectors.DefaultSelector()
offsets = {}
received = ended = 0


def watch(connection):
    connection.setblocking(False)
    offsets[connection] = 0
    selector.register(connection, selectors.EVENT_WRITE if role == "send" else selectors.EVENT_READ)


def move(connection):
    global received
    start = offsets[connection] % PERIOD
    if role == "send":
        offsets[connection] += connection.send(PATTERN[start : start + CHUNK])
        return
    data = connection.recv(CHUNK)
    if not data:
        raise ConnectionError
    assert transport == "udp" or data == PATTERN[start : start + len(data)], "a byte is wrong"
    offsets[connection] += len(data)
    received += len(data)


def report():
    with open(f"{name}.new", "w") as file:
        print(int(time.monotonic() * 1000), received, ended, file=file)
    os.replace(f"{name}.new", name)


listener = None
if transport == "udp":
    datagrams = socket.socket(family, socket.SOCK_DGRAM)
    if role == "receive":
        datagrams.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**20)
        datagrams.bind(address)
        watch(datagrams)
elif side == "listen":
    listener = socket.create_server(address, family=family)
    selector.register(listener, selectors.EVENT_READ)
else:
    for _ in range(count):
        watch(socket.create_connection(address))

reported = sent = 0
start = time.monotonic()
while time.monotonic() < start + 300:
    if transport == "udp" and role == "send":
        while sent < (time.monotonic() - start) * count:
            sent += datagrams.sendto(PATTERN[:DATAGRAM], address)
    for key, _ in selector.select(0.01):
        try:
            watch(listener.accept()[0]) if key.fileobj is listener else move(key.fileobj)
        except BlockingIOError:
            pass
        except OSError:
            ended += 1
            selector.unregister(key.fileobj)
    if time.monotonic() > reported + 0.05:
        reported = time.monotonic()
        report()
