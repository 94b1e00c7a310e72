#!/usr/bin/python3
"""Usage: limits_walk.py BUILD SEED STEPS WAY...

Starts, ends and changes the jobs of one pool in a random order. After each step, every job's limit
must be the one that the table in docs/sharing.md gives, both by `status` and by a program in the job.
"""
import json
import os
import random
import shutil
import subprocess
import sys

BUILD, SEED, STEPS, WAYS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]
RATES = [100_000, 101_000, 300_000, None]
POOL = f"{os.environ['BWTHROTTLE__DIRECTORY']}/bwthrottle-{os.geteuid()}-walk"
chance = random.Random(SEED)
history = []


def lowest(*rates):
    return min((rate for rate in rates if rate), default=None)


def ctl(*words):
    return subprocess.run([f"{BUILD}/bwthrottlectl", *map(str, words)], capture_output=True, text=True)


class Job:
    """A shell that runs what it is sent."""

    def __init__(self, way, rate, own):
        self.way, self.own = way, own
        variables = dict(os.environ, BWTHROTTLE_POOL="walk", BWTHROTTLE_RATE=str(rate or ""), BWTHROTTLE_LOG="off")
        command = [f"{BUILD}/bwthrottle", "--engine", way, "sh"]
        if way == "library":
            variables["LD_PRELOAD"], command = f"{BUILD}/libbwthrottle.so", ["sh"]
        self.shell = subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask("echo ready")

    def ask(self, line):
        print(line, file=self.shell.stdin, flush=True)
        return self.shell.stdout.readline()

    def limit_of_a_step(self):
        return json.loads(self.ask("BWTHROTTLE_STATS=/dev/stdout /bin/true"))["down"]["limit"]

    def end(self):
        self.shell.stdin.close()
        self.shell.wait()


class Pool:
    def __init__(self):
        self.jobs, self.rate = [], None
        self.is_kept = self.has_cap = self.is_of_a_job = False

    def start(self):
        way, rate = chance.choice(WAYS), chance.choice(RATES)
        if self.is_kept or self.has_cap:
            own = rate
        elif self.jobs:
            own = rate if rate != self.rate else None
        else:
            own, self.rate, self.is_of_a_job = None, rate, rate is not None
        self.jobs.append(Job(way, rate, own))
        return way, rate

    def forget_if_empty(self):
        if not self.jobs and not self.is_kept:
            self.rate, self.is_of_a_job = None, False

    def end(self):
        if self.jobs:
            self.jobs.pop(chance.randrange(len(self.jobs))).end()
        self.forget_if_empty()

    def set_rate(self):
        self.rate = chance.choice(RATES)
        said = ctl("set", "walk", "--rate", self.rate or "off").stderr
        self.is_kept |= not self.jobs or (self.has_cap and not self.is_of_a_job)
        for job in self.jobs:
            wins = lowest(job.own, self.rate) != self.rate
            assert (f"job {job.shell.pid} " in said) == wins, said
        return self.rate

    def set_job(self):
        if self.jobs:
            job = chance.choice(self.jobs)
            job.own = chance.choice(RATES)
            ctl("set", "walk", "--job", job.shell.pid, "--rate", job.own or "off").check_returncode()
            return job.shell.pid, job.own

    def switch_cap(self):
        self.has_cap = not self.has_cap
        ctl("set", "walk", "--quota", "1GB/month" if self.has_cap else "off").check_returncode()
        return self.has_cap

    def remove(self):
        ctl("remove", "walk")
        self.is_kept = False
        self.forget_if_empty()

    def log_out(self):
        if all(job.way != "relay" for job in self.jobs):
            shutil.rmtree(POOL, ignore_errors=True)
            for job in self.jobs:
                job.limit_of_a_step()
            return True

    def check(self):
        shown = json.loads(ctl("status", "walk", "--json").stdout or '{"jobs": [], "kept": false}')
        assert shown["kept"] == self.is_kept, shown
        expected = {job.shell.pid: lowest(job.own, self.rate) for job in self.jobs}
        assert {job["pid"]: job["down"]["limit"] for job in shown["jobs"]} == expected, (shown, expected)
        for job in self.jobs:
            if job.way != "relay":
                assert job.limit_of_a_step() == expected[job.shell.pid], (job.shell.pid, expected)


pool = Pool()
steps = [pool.start] * 4 + [pool.end] * 4 + [pool.set_rate, pool.set_job, pool.switch_cap, pool.remove, pool.log_out]
try:
    for _ in range(STEPS):
        step = chance.choice(steps)
        history.append((step.__name__, step()))
        pool.check()
except AssertionError:
    print("seed", SEED, *history, sep="\n")
    raise
finally:
    for job in pool.jobs:
        job.end()
