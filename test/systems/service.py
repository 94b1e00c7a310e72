#!/usr/bin/python3 -IS
"""A daemon that speaks systemd's protocols, and reports in files in its working directory.

It downloads from SOURCE_PORT if that is set, serves the socket that it was activated with, feeds
the watchdog, and counts the SIGTERMs that come within two seconds of the first.
"""

import os
import signal
import socket
import threading
import time

SERVED_BYTES = 600_000


def report(name, *values):
    with open(name + ".part", "w") as file:
        print(*values, file=file)
    os.rename(name + ".part", name)


def notify(message):
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(message, address.replace("@", "\0", 1))


def is_named_by(variable):
    return os.environ.get(variable) == str(os.getpid())


def download():
    with socket.create_connection(("127.0.0.1", int(os.environ["SOURCE_PORT"]))) as source:
        start, total = time.monotonic(), 0
        while data := source.recv(65536):
            total += len(data)
        report("downloaded", total, int((time.monotonic() - start) * 1000))


def serve():
    listener = socket.socket(fileno=3)
    while True:
        with listener.accept()[0] as client:
            client.sendall(bytes(SERVED_BYTES))


def feed_watchdog():
    while not os.path.exists("hang"):
        notify(b"WATCHDOG=1")
        time.sleep(0.3)


def main():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    jobs = {
        download: "SOURCE_PORT" in os.environ,
        serve: is_named_by("LISTEN_PID"),
        feed_watchdog: is_named_by("WATCHDOG_PID"),
    }
    for job, wanted in jobs.items():
        if wanted:
            threading.Thread(target=job, daemon=True).start()
    report("started", os.getpid())
    notify(b"READY=1")
    signal.sigwait([signal.SIGTERM])
    count = 1
    while signal.sigtimedwait([signal.SIGTERM], 2):
        count += 1
    report("terminations", count)


main()
