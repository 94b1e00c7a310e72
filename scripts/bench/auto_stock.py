"""Measures downloads under `--rate auto` on Debian 12's kernel. Usage: auto_stock.py [--inside]

Linux 6.1 averages all of a receiver's round trips, where 6.16 and later choose among them. The
emulated machine keeps its own clock, so this one's load does not show. --inside is the half that
runs there.
"""

import subprocess
import sys

from auto_cell import Cell
from auto_run import RESULTS, measure
from tools import BUILD, LIBRARY, PROGRAMS, ROOT

STOCK_RESULTS = RESULTS / "stock.out"
CELLS = (
    Cell("cubic", "down", 2, 40, 1),
    Cell("cubic", "down", 10, 10, 4),
    Cell("cubic", "down", 10, 40, 1),
    Cell("cubic", "down", 10, 40, 16),
    Cell("cubic", "down", 10, 150, 1),
    Cell("cubic", "down", 10, 40, 4, "relay"),
)


def read_programs() -> None:
    """A file's first read takes any time on that clock."""
    for path in (LIBRARY, BUILD / "bwthrottle", *(PROGRAMS / name for name in ("bulk", "household", "line"))):
        path.read_bytes()
    first_runs = ["unshare", "--net", "nsenter", "env", "sh", "-c", "ip link; cat /dev/null"]
    subprocess.run(first_runs, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    RESULTS.mkdir(exist_ok=True)
    if sys.argv[1:] == ["--inside"]:
        subprocess.run(["modprobe", "tun"], check=True)
        read_programs()
        for cell in CELLS:
            print(measure(cell), flush=True)
        return
    guest = [str(ROOT / "scripts/systems/guest"), "--root", "--own-clock"]
    lines = subprocess.run([*guest, "python3", "-B", __file__, "--inside"], stdout=subprocess.PIPE, text=True)
    print(lines.stdout, end="")
    lines.check_returncode()
    STOCK_RESULTS.write_text(lines.stdout)


if __name__ == "__main__":
    main()
