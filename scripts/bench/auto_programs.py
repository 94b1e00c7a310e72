"""`auto` with real programs, and with jobs that have no round trips of their own."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from auto_cell import BOTH_WAYS, LOOPBACK, PORTS, Figures, Run
from auto_links import DOWN_TIMES_UP, open_lopsided
from children import child
from home_link import FAR, UP_PORT
from tools import BUILD, PROGRAMS

SSH_PORT, WEB_PORT, TUNNEL_PORT, DATAGRAM_PORT = 2222, 8001, 9000, 9001
FRAGMENT_BYTES, FRAGMENT_RATE = 480_000, 500 * 1024
RCLONE = ("rclone", "-q", "--config", "/dev/null")


def open_with_folder(run: Run, file_bytes: int = 0) -> Path:
    """With `file_bytes`, its "from" has files of that size for a minute."""
    folder = Path(run.enter_context(TemporaryDirectory()))
    (folder / "from").mkdir()
    mbit = run.cell.mbit * (DOWN_TIMES_UP if run.cell.direction == "down" else 1)
    for number in range(int(60 * mbit * 1e6 / 8 / file_bytes) + 1 if file_bytes else 0):
        (folder / "from" / str(number)).write_bytes(os.urandom(file_bytes))
    open_lopsided(run)
    return folder


def serve(run: Run, *command: object) -> None:
    run.enter_context(child(*run.link.far, *command))


def serve_ssh(run: Run, folder: Path) -> Path:
    """Returns the key that it accepts."""
    key = folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    os.makedirs("/run/sshd", exist_ok=True)
    options = (
        *(f"ListenAddress {FAR}:{SSH_PORT}", f"HostKey {key}", f"AuthorizedKeysFile {key}.pub"),
        *("StrictModes no", "PidFile none", "LogLevel QUIET", "ClientAliveInterval 5"),
        "Subsystem sftp internal-sftp",
    )
    sshd = shutil.which("sshd") or "/usr/sbin/sshd"
    serve(run, sshd, "-D", "-f", "/dev/null", *(f"-o{option}" for option in options))
    run.until(1)
    return key


def measure(run: Run) -> Figures:
    rival_gets = run.meet_rival(40, 50)
    return {"alone": run.share(12, 40), "added": run.added_ms(12, 40), "rival gets": rival_gets}


def copy_over_sftp(run: Run) -> Figures:
    folder = open_with_folder(run, 3 * 2**20)
    files = folder / "from"
    remote = f":sftp,host={FAR},port={SSH_PORT},user=root,key_file={serve_ssh(run, folder)}:"
    ends = (files, f"{remote}{folder}/to") if run.cell.direction == "up" else (f"{remote}{files}", folder / "to")
    run.start(*run.launcher(BOTH_WAYS), *RCLONE, "copy", f"--transfers={run.cell.flows}", *ends)
    return measure(run)


def copy_small_files(run: Run) -> Figures:
    folder = open_with_folder(run, 30 * 1024)
    files = folder / "from"
    serve(run, *RCLONE, "serve", "webdav", f"--addr={FAR}:{WEB_PORT}", folder)
    run.until(3)
    ends = (files, ":webdav:to") if run.cell.direction == "up" else (":webdav:from", folder / "to")
    flags = (f"--transfers={run.cell.flows}", f"--webdav-url=http://{FAR}:{WEB_PORT}")
    run.start(*run.launcher(BOTH_WAYS), *RCLONE, "copy", *flags, *ends)
    return measure(run)


def use_tunnel(run: Run, is_inside: bool) -> Figures:
    key = serve_ssh(run, open_with_folder(run))
    way = run.cell.direction
    tunnel = (
        f"ssh -q -F none -i {key} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "
        f"-p {SSH_PORT} -N -L {TUNNEL_PORT}:{FAR}:{PORTS[way]} {FAR}"
    )
    job = f"sleep 2; {PROGRAMS}/bulk {LOOPBACK} {TUNNEL_PORT} {way} {run.cell.flows}"
    if not is_inside:
        run.start("sh", "-c", f"exec {tunnel}")
    run.start(*run.launcher(BOTH_WAYS), "sh", "-c", f"{tunnel} & {job}; kill -9 $!" if is_inside else job)
    return measure(run)


def send_datagrams(run: Run) -> Figures:
    """They heed no loss. Outside the job, a connection sends a line ten times a second."""
    open_lopsided(run)
    serve(run, "socat", "-u", f"UDP-RECV:{DATAGRAM_PORT}", "/dev/null")
    run.start("sh", "-c", f"while echo; do sleep 0.1; done | socat -u - TCP:{FAR}:{UP_PORT},nodelay")
    run.until(1)
    run.start(*run.limiter(), "socat", "-u", "-b1400", "/dev/zero", f"UDP:{FAR}:{DATAGRAM_PORT}")
    return measure(run)


def fetch_fragments(run: Run) -> Figures:
    """Under a fixed limit: the busiest 250 ms on the wire, as a multiple of it."""
    run.open()
    engine = "relay" if "relay" in run.cell.limiter else "preload"
    job = (PROGRAMS / "bulk", FAR, PORTS["down"], "down", run.cell.flows, FRAGMENT_BYTES)
    run.start(BUILD / "bwthrottle", f"--engine={engine}", f"--rate={FRAGMENT_RATE}", *job)
    run.until(20, every_s=0.025)
    busiest = max(run.share(start / 40, start / 40 + 0.25) for start in range(40, 780))
    to_limit = run.capacity() / FRAGMENT_RATE
    return {"busiest": busiest * to_limit, "alone": run.share(1, 20) * to_limit}


PROGRAM_SITUATIONS: dict[str, Callable[[Run], Figures]] = {
    "sftp": copy_over_sftp,
    "files": copy_small_files,
    "tunnel": lambda run: use_tunnel(run, True),
    "proxy": lambda run: use_tunnel(run, False),
    "datagrams": send_datagrams,
    "fragments": fetch_fragments,
}
