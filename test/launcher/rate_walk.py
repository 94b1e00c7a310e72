"""Changes a pool's rate at random under one open connection, and checks that each rate holds.

Usage: rate_walk.py BUILD ENGINE up|down SEED WALKS

A walk is a few quick changes and then a measured one. The first is fixed: it leaves a window
smaller than loopback's own segments. The program counts a download itself, since its peer runs
ahead by the buffers.
"""
import mmap
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time

KIB = 1024
RATES = [20, 100, 200, 500, 2000, 5000, 20000]
FIRST_WALK = [5000, 100, 200, 5000]
STEP_S, SETTLE_S, MEASURE_S = 0.2, 0.4, 0.5
TOO_SLOW_STATUS = 75


def count(sock, counter):
    while chunk := sock.recv(32 * KIB):
        counter[0] += len(chunk)


def flood(sock, _counter):
    while True:
        sock.sendall(bytes(32 * KIB))


def open_counter(path):
    with open(path, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")


def until_reset(work, *arguments):
    try:
        work(*arguments)
    except ConnectionError:
        pass


def walk(build, pool, counter, rates):
    for rate in rates:
        time.sleep(STEP_S)
        subprocess.run([f"{build}/bwthrottlectl", "set", pool, "-q", "--rate", f"{rate}k"], check=True)
    time.sleep(SETTLE_S)
    before, began = counter[0], time.monotonic()
    time.sleep(MEASURE_S)
    share = (counter[0] - before) / (time.monotonic() - began) / KIB / rates[-1]
    if not 0.85 <= share <= 1.15:
        print(f"after {rates} KiB/s, it moves {share:.2f} of the last")
        sys.exit(TOO_SLOW_STATUS if 0.6 < share < 1 else 1)


def main(build, engine, direction, seed, walks):
    dice, pool = random.Random(int(seed)), f"walk-{os.getpid()}"
    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.NamedTemporaryFile() as file:
        file.truncate(8)
        counter = open_counter(file.name)
        job = subprocess.Popen([f"{build}/bwthrottle", "--engine", engine, "--pool", pool, "--rate", "100k",
                                "--log", "off", sys.executable, "-BS", __file__, "inside", direction,
                                str(server.getsockname()[1]), file.name])
        try:
            work = count if direction == "up" else flood
            threading.Thread(target=until_reset, args=(work, server.accept()[0], counter), daemon=True).start()
            walk(build, pool, counter, FIRST_WALK)
            for _ in range(int(walks)):
                walk(build, pool, counter, dice.choices(RATES, k=4) + [dice.choice(RATES[3:])])
        finally:
            job.kill()
            job.wait()
            subprocess.run([f"{build}/bwthrottlectl", "remove", pool], capture_output=True)


if sys.argv[1] == "inside":
    (flood if sys.argv[2] == "up" else count)(
        socket.create_connection(("127.0.0.1", int(sys.argv[3]))), open_counter(sys.argv[4]))
else:
    main(*sys.argv[1:])
