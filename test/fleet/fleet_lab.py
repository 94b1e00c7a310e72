#!/usr/bin/python3
"""Usage: fleet_lab.py [--long] BUILD

Five hosts, each in a network namespace, send through one bridge under one fleet rate. The rates
are those that the receiver counts. Everything lives in namespaces that end with this script.

The quick form waits until each state shows, with margins for a busy machine. The long form holds
the total to 3% and each change to its deadline.
"""

import bisect
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time

RATE = 5_000_000
HOSTS = range(5)
EQUAL = RATE / len(HOSTS)
HUB = "10.77.0.254"
REDIS_PORT, SINK_PORT = 6379, 9000
WINDOW_S = 1.0
BURST_S = 0.05
UNSHARE = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc".split()

PACED_SENDER = f"""
import itertools, socket, sys, time
peer = socket.create_connection(("{HUB}", {SINK_PORT}))
lump, start = bytes(int(float(sys.argv[1]) / 50)), time.monotonic()
for count in itertools.count():
    peer.sendall(lump)
    time.sleep(max(0, start + count / 50 - time.monotonic()))
"""


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


class Sink(threading.Thread):
    """Takes whatever the hosts send, and keeps a history of each one's total."""

    def __init__(self):
        super().__init__(daemon=True)
        self.listener = socket.create_server((HUB, SINK_PORT))
        self.history = [(time.monotonic(), [0] * len(HOSTS))]
        self.start()

    def run(self):
        selector = selectors.DefaultSelector()
        selector.register(self.listener, selectors.EVENT_READ)
        totals, room = [0] * len(HOSTS), bytearray(1 << 22)
        while True:
            for key, _ in selector.select(0):
                if key.fileobj is self.listener:
                    peer, (address, _) = self.listener.accept()
                    selector.register(peer, selectors.EVENT_READ, int(address.split(".")[3]) - 1)
                elif count := key.fileobj.recv_into(room):
                    totals[key.data] += count
                else:
                    selector.unregister(key.fileobj).fileobj.close()
            self.history.append((time.monotonic(), list(totals)))
            time.sleep(0.01)

    def rates(self, start):
        """Each host's rate in the window from `start`, once that has passed."""
        while self.history[-1][0] < start + WINDOW_S:
            time.sleep(0.02)
        (then, before), (now, after) = (
            self.history[bisect.bisect_left(self.history, (moment,))]
            for moment in (start, start + WINDOW_S)
        )
        return [(b - a) / max(now - then, WINDOW_S / 2) for a, b in zip(before, after)]


class Host:
    def __init__(self, index, build, scratch):
        self.name, self.address, self.build = f"host{index}", f"10.77.0.{index + 1}", build
        self.directory = os.path.join(scratch, self.name)
        os.mkdir(self.directory)
        self.agent = self.sender = None
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec sleep inf"], stdout=subprocess.PIPE
        )
        holder.stdout.readline()
        self.enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        inside = " ".join(self.enter)
        shell(f"""ip link add name {self.name} master hub up type veth peer name eth0 netns {holder.pid}
                  {inside} ip address add {self.address}/24 dev eth0
                  {inside} ip link set eth0 up""")

    def command(self, *words):
        return [*self.enter, "env", f"BWTHROTTLE__DIRECTORY={self.directory}",
                f"BWTHROTTLE_STATE_DIR={self.directory}", *words]

    def ctl(self, *words):
        return self.command(f"{self.build}/bwthrottlectl", *words)

    def fleet(self, *words):
        return self.ctl("fleet", "--redis", f"redis://{HUB}", "--group", "lab", *words)

    def start_agent(self):
        with open(f"{self.directory}/log", "a") as log:
            command = self.fleet("job", "--host", self.name, "--rate", str(RATE))
            self.agent = subprocess.Popen(command, stderr=log)
        while subprocess.run(self.ctl("status", "job"), capture_output=True).returncode:
            assert self.agent.poll() is None, self.log()

    def send(self, rate=None):
        """Sends at that rate, or all that it can."""
        self.go_idle()
        greedy = ["socat", "-u", "-b65536", "OPEN:/dev/zero", f"TCP:{HUB}:{SINK_PORT},nodelay"]
        paced = [sys.executable, "-c", PACED_SENDER, str(rate)]
        shim = [f"LD_PRELOAD={self.build}/libbwthrottle.so", "BWTHROTTLE_POOL=job"]
        self.sender = subprocess.Popen(self.command(*shim, *(paced if rate else greedy)))

    def go_idle(self):
        if self.sender:
            self.sender.kill()
            self.sender.wait()

    def log(self):
        with open(f"{self.directory}/log") as log:
            return log.read().splitlines()


class Lab:
    def __init__(self, build, scratch, is_long):
        shell(f"""ip link set lo up
                  ip link add name hub up type bridge
                  ip address add {HUB}/24 dev hub
                  nft 'add table inet lab; add chain inet lab in {{ type filter hook input priority 0; }}'""")
        self.scratch, self.is_long, self.has_failed = scratch, is_long, False
        self.tolerance = 0.03 if is_long else 0.1
        self.hosts = [Host(index, build, scratch) for index in HOSTS]
        self.sink = Sink()
        self.start_redis()

    def start_redis(self):
        command = ["redis-server", "--bind", HUB, "--protected-mode", "no", "--save", ""]
        self.redis = subprocess.Popen([*command, "--dir", self.scratch, "--logfile", "log"])
        while subprocess.run(["redis-cli", "-h", HUB, "ping"], capture_output=True).returncode:
            assert self.redis.poll() is None, "redis-server does not start"

    def stop_redis(self):
        self.redis.kill()
        self.redis.wait()

    def cut_off(self, *indexes):
        """Drops what these hosts say to Redis, and only these."""
        shell("nft flush chain inet lab in")
        for index in indexes:
            source = self.hosts[index].address
            shell(f"nft add rule inet lab in ip saddr {source} tcp dport {REDIS_PORT} drop")

    def matches(self, rates, expected):
        total = sum(expected)
        return abs(sum(rates) - total) <= self.tolerance * total and all(
            abs(got - wanted) <= min(self.tolerance * total, 0.15 * max(wanted, EQUAL))
            for got, wanted in zip(rates, expected)
        )

    def expect(self, event, expected, deadline_s=3.0, ceiling=RATE):
        """Waits until the rates stay as expected. No window on the way may pass the ceiling."""
        began = start = time.monotonic()
        hold_s = 2.0 if self.is_long else 0
        settled, peak = None, 0
        while start < began + 12 and (settled is None or start <= settled + hold_s):
            rates = self.sink.rates(start)
            peak = max(peak, sum(rates))
            settled = (settled or start) if self.matches(rates, expected) else None
            start += 0.1
        took_s = (settled or start) - began
        is_good = settled is not None and (took_s <= deadline_s or not self.is_long)
        is_good &= peak <= ceiling * (1 + BURST_S / WINDOW_S + self.tolerance)
        self.has_failed |= not is_good
        shares = " ".join(f"{100 * rate / RATE:5.1f}" for rate in rates)
        print(f"{event:<34} {took_s:4.1f} s {100 * sum(rates) / RATE:6.1f} {100 * peak / RATE:6.1f}"
              f"  {shares}  {'ok' if is_good else 'FAILED'}", flush=True)


def partition(lab):
    hosts = lab.hosts
    for host in hosts:
        host.start_agent()
    for host in hosts[:2]:
        host.send()
    lab.expect("a new group, two hosts busy", [RATE / 2] * 2 + [0] * 3)
    hosts[1].go_idle()
    lab.expect("one goes idle", [RATE, 0, 0, 0, 0])
    lab.cut_off(0)
    for host in hosts[1:]:
        host.send()
    lab.expect("it is cut off, the others wake", [EQUAL] + [RATE / 4] * 4, ceiling=RATE + EQUAL)
    lab.cut_off()
    lab.expect("it is back", [EQUAL] * 5, ceiling=RATE + EQUAL)
    log = hosts[0].log()
    assert sum("cannot use Redis" in line for line in log) == sum("again" in line for line in log) > 0
    assert len(log) == 2 or not lab.is_long, log


def changes(lab):
    hosts = lab.hosts
    hosts[3].send(0.05 * RATE)
    hosts[4].send(0.11 * RATE)
    lab.expect("two slow down to 5% and 11%", [0.28 * RATE] * 3 + [0.05 * RATE, 0.11 * RATE])
    hosts[3].send()
    hosts[4].send()
    lab.expect("they speed up", [EQUAL] * 5)
    hosts[4].agent.terminate()
    lab.expect("one leaves", [RATE / 4] * 4 + [0])
    hosts[4].start_agent()
    lab.expect("one joins", [EQUAL] * 5)
    hosts[4].agent.kill()
    hosts[4].go_idle()
    lab.expect("one loses power", [RATE / 4] * 4 + [0])
    hosts[4].start_agent()
    for rate, event in ((RATE // 2, "the rate is halved"), (RATE, "the rate is restored")):
        subprocess.run(hosts[1].fleet("--set-rate", str(rate)), check=True)
        lab.expect(event, [rate / 4] * 4 + [0])


def faults(lab):
    hosts = lab.hosts
    for host in hosts[2:]:
        host.go_idle()
    two_busy, two_equal = [RATE / 2] * 2 + [0] * 3, [EQUAL] * 2 + [0] * 3
    lab.expect("two go idle", two_busy)
    lab.redis.send_signal(signal.SIGSTOP)
    lab.expect("Redis hangs", two_equal)
    lab.redis.send_signal(signal.SIGCONT)
    lab.expect("Redis goes on", two_busy)
    lab.stop_redis()
    lab.expect("Redis is down", two_equal)
    lab.start_redis()
    lab.expect("Redis is back, empty", two_busy)
    lab.stop_redis()
    lab.start_redis()
    lab.expect("Redis restarts at once, empty", two_busy)
    hosts[0].agent.kill()
    lab.expect("a busy host's agent is killed", [EQUAL, RATE, 0, 0, 0], ceiling=RATE + EQUAL)
    hosts[0].start_agent()
    lab.expect("it is restarted", two_busy, ceiling=RATE + EQUAL)
    for host in hosts[2:]:
        host.send()
    lab.expect("three wake", [EQUAL] * 5)
    lab.cut_off(0, 1, 2, 3)
    lab.expect("all but one are cut off", [EQUAL] * 4 + [RATE], ceiling=RATE + 4 * EQUAL)
    lab.cut_off()
    lab.expect("they are back", [EQUAL] * 5, ceiling=RATE + 4 * EQUAL)


def main():
    if sys.argv[1] != "--inside":
        with tempfile.TemporaryDirectory() as scratch:
            inside = [sys.executable, __file__, "--inside", scratch, *sys.argv[1:]]
            return subprocess.run([*UNSHARE, *inside]).returncode
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    os.environ.pop("REDISCLI_AUTH", None)
    lab = Lab(os.path.abspath(sys.argv[-1]), sys.argv[2], "--long" in sys.argv)
    print(f"{'event':<34} {'after':>6} {'total':>6} {'peak':>6}  each host, in % of the rate")
    partition(lab)
    if lab.is_long:
        changes(lab)
        faults(lab)
    return lab.has_failed


sys.exit(main())
