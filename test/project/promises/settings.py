"""Usage: settings.py OLD_BUILD NEW_BUILD

Finds the launcher's flags in the old --help, and tries a range of values on each, as a flag and as
a variable. Whatever the old build accepts, the new one must accept and understand alike. Prints
each difference, and fails if there is one.
"""
import os
import re
import subprocess
import sys

OLD, NEW = sys.argv[1:]
VALUES = ["7", "0.5", "70000", "7k", "1.5M", "70kB", "7Mbit", "7 MiB/s", "7k:9k", "off", "pause",
          "70ms", "7s", "name", "lan,udp", "10.0.0.0/8:443=7k;loopback=9k", "00:00,7k",
          "192.0.2.1:443", "1.5%", "slow-4g", "/dev/null"]
# Some settings show only beside these.
CONTEXT = {"BWTHROTTLE_RATE": "3M", "BWTHROTTLE_QUOTA": "1G", "BWTHROTTLE_RETRY_CAPACITY": "33"}
FLAG_LINE = re.compile(r"^ +(?:(-\w), )?(--[a-z-]+)( \S+)?  +(.*)", re.MULTILINE)


def run(command, **variables):
    done = subprocess.run(command, env={**os.environ, **CONTEXT, **variables}, text=True,
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    return done.returncode, done.stdout, done.stderr


def explain(build, *words, **variables):
    """The numbers in the explanation, in order. Its wording is not promised."""
    status, text, warnings = run([f"{build}/bwthrottle", *words, "--explain"], **variables)
    return status, re.findall(r"\d+(?:\.\d+)?", text), warnings


def preload(build, **variables):
    status, _, warnings = run(["true"], LD_PRELOAD=f"{build}/libbwthrottle.so", **variables)
    return status, [], warnings


def is_within(some, others):
    rest = iter(others)
    return all(item in rest for item in some)


def compare(attempt, *words, **variables):
    """Returns whether the old build accepts this."""
    old_status, old_numbers, old_warnings = attempt(OLD, *words, **variables)
    if old_status != 0:
        return False
    status, numbers, warnings = attempt(NEW, *words, **variables)
    if status != 0 or not is_within(old_numbers, numbers) or (warnings and not old_warnings):
        faults.append(f"{attempt.__name__} {words or variables}: status {status}, "
                      f"{numbers} in place of {old_numbers}, says {warnings!r}")
    return True


def compare_setting(short, flag, value):
    if not compare(explain, f"{flag}={value}" if value else flag):
        return False
    for name in filter(None, (short, flag)):
        compare(explain, name, *filter(None, [value]))
    if flag in ("--profile", "--config", "--summary"):  # they had no variable
        return True
    variable = {"BWTHROTTLE_" + flag[2:].upper().replace("-", "_"): value or "1"}
    compare(explain, **variable)
    compare(preload, **variable)
    return True


os.mkdir("bwthrottle")
with open("bwthrottle/config", "w") as profiles:
    profiles.write("[name]\nup = 7k\n")
CONTEXT["XDG_CONFIG_HOME"] = os.getcwd()
faults = []
usage = run([f"{OLD}/bwthrottle", "--help"])[1]
flags = FLAG_LINE.findall(usage)
assert len(flags) == len(re.findall(r"^ +(-\w, )?--", usage, re.MULTILINE)) > 0, usage
for short, flag, argument, description in flags:
    if flag in ("--help", "--version"):
        faults += [name for name in (short, flag) if run([f"{NEW}/bwthrottle", name])[0] != 0]
        continue
    # A flag with a fixed choice lists it in its description.
    is_choice = argument.strip() in ("MODE", "LEVEL", "ENGINE")
    values = re.findall(r"\w+", description) if is_choice else VALUES if argument else [""]
    accepted = [value for value in values if compare_setting(short, flag, value)]
    assert accepted, f"no value suits {flag}; add one"
sys.exit("\n".join(faults) or None)
