"""Traffic at a known rate on loopback: steady.py MODE PORT [NUMBER]. It prints once it has begun.

sink    reads from every connection, and takes datagrams
tcp     sends NUMBER bytes a second on one connection; udp does so in datagrams
brief   does so on connections of 40 ms each, one after another
idle    holds NUMBER connections open
"""

import resource
import selectors
import socket
import sys
import time

mode, address = sys.argv[1], ("127.0.0.1", int(sys.argv[2]))
number = int(sys.argv[3]) if len(sys.argv) > 3 else 0
_, most = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
PIECE = bytes(1000)
CATCH_UP_S = 0.025  # a sender that was held up for longer falls short, and never runs fast
end = time.monotonic() + 120


def sink():
    selector = selectors.DefaultSelector()
    listener = socket.create_server(address, backlog=2000)
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(address)
    for each in (listener, datagrams):
        selector.register(each, selectors.EVENT_READ)
    print("begun", flush=True)
    while time.monotonic() < end:
        for key, _ in selector.select(1):
            if key.fileobj is listener:
                selector.register(listener.accept()[0], selectors.EVENT_READ)
            elif not key.fileobj.recv(2**20):
                selector.unregister(key.fileobj)
                key.fileobj.close()


def connect():
    connection = socket.socket(type=socket.SOCK_DGRAM if mode == "udp" else socket.SOCK_STREAM)
    connection.connect(address)
    return connection


def send():
    connection, sent = connect(), 0
    start = opened = time.monotonic()
    print("begun", flush=True)
    while (now := time.monotonic()) < end:
        if mode == "brief" and now > opened + 0.04:
            connection.close()
            connection, opened = connect(), now
        sent = max(sent, (now - start - CATCH_UP_S) * number)
        while sent < (now - start) * number:
            sent += connection.send(PIECE)
        time.sleep(0.005)


if mode == "sink":
    sink()
elif mode == "idle":
    held = [connect() for _ in range(number)]
    print("begun", flush=True)
    time.sleep(120)
else:
    send()
