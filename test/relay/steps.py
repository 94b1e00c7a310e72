"""Steps of a job, as their parent and the rest of the machine see them."""
import shutil

from harness import *

BUSYBOX = os.path.realpath(shutil.which("busybox") or "busybox")
F_GETPIPE_SZ = 1032


def step(script, *before, **options):
    """Returns once the script has written a line."""
    process = subprocess.Popen([*before, BUSYBOX, "sh", "-c", script], stdin=subprocess.PIPE,
                               stdout=subprocess.PIPE, text=True, **options)
    process.line = process.stdout.readline().strip()
    return process


def idle_step(*before, **options):
    return step("echo; read line", *before, **options)


def identity():
    finish(start(identity_inside))


def identity_inside():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    process = step("kill -USR1 $PPID; echo $$ $PPID; read line")
    same(process.line, f"{process.pid} {os.getpid()}")
    same(os.readlink(f"/proc/{process.pid}/exe"), BUSYBOX)
    same(signal.sigtimedwait([signal.SIGUSR1], 5).si_pid, process.pid)
    relay_for(process.pid)
    process.communicate()
    for _ in range(5):
        holder, address = closed_port()
        holder.close()
        server = subprocess.Popen([BUSYBOX, "httpd", "-f", "-p", "%s:%d" % address])
        await_true(lambda: any(row[1].endswith(":%04X" % address[1]) and row[3] == "0A"
                               for row in tcp_table().values()))
        time.sleep(0.05)
        server.kill()
        server.wait()
        socket.create_server(address).close()


def processor_ns(pid):
    with open(f"/proc/{pid}/schedstat") as figures:
        return int(figures.read().split()[0])


def one_relay():
    child = start(one_relay_inside)
    relay = hear(child)
    finish(child)
    await_true(lambda: not is_running(relay))


def one_relay_inside():
    steps = [idle_step() for _ in range(30)]
    relay = relay_for(steps[0].pid)
    assert all(watches(relay, each.pid) for each in steps)
    time.sleep(1)
    before = processor_ns(relay)
    time.sleep(1)
    assert processor_ns(relay) - before < 20e6 + 1e8 * SLACK_S
    for each in steps:
        each.communicate()
    time.sleep(0.4)
    last = idle_step()
    same(relay_for(last.pid), relay)
    last.communicate()
    tell(relay)


def other_relays():
    finish(start(other_relays_inside))


def other_relays_inside():
    own = {**os.environ, "BWTHROTTLE_RATE": "1k"}
    steps = [idle_step(), idle_step("nice"), idle_step("nice"), idle_step(env=own),
             idle_step(env=own), idle_step("setpriv", "--no-new-privs"), idle_step("chrt", "-i", "0")]
    relays = [relay_for(each.pid) for each in steps]
    same(relays[1], relays[2])
    has_none = libc.prctl(39, 0, 0, 0, 0) == 0  # PR_GET_NO_NEW_PRIVS
    same(len(set(relays)), 5 + has_none)
    for each in steps:
        each.communicate()


def stranger():
    finish(start(stranger_inside))


def stranger_inside():
    """The name of the door is public, and its secret is not."""
    member = idle_step()
    owner, name, secret = os.environ["BWTHROTTLE__RELAY"].split("-")
    outsider = idle_step(env={**os.environ, "BWTHROTTLE__RELAY": f"{owner}-{name}-{int(secret) ^ 1}"})
    assert not watches(relay_for(member.pid), outsider.pid)
    for each in member, outsider:
        each.communicate()


def in_place():
    finish(start(in_place_inside))


def variables_of_step():
    text = subprocess.check_output([BUSYBOX, "env"], text=True)
    return {line.split("=")[0]: line for line in text.splitlines()}


def in_place_inside():
    """Its job has a copy of the launcher, which is spoilt once the first step has the relay."""
    by_launcher = variables_of_step()
    os.replace(shutil.copy("/bin/false", "spoilt"), "bwthrottle")
    same(variables_of_step(), by_launcher)
    assert "libbwthrottle-restart.so" in by_launcher["LD_PRELOAD"]
    assert "libbwthrottle.so" not in by_launcher["LD_PRELOAD"]
    same(step("grep Seccomp: /proc/$$/status").line, "Seccomp:\t2")


def failing_execs():
    finish(start(failing_execs_inside))


def failing_execs_inside():
    member = idle_step()
    with fails_with(errno.E2BIG):
        os.execv(BUSYBOX, ["true", "x" * 200000])
    with open(shutil.copy(BUSYBOX, "true"), "ab"):
        failed = subprocess.run(["./true"], stderr=subprocess.PIPE, text=True)
    same((failed.returncode, failed.stderr),
         (126, 'bwthrottle: cannot run "./true": it is open for writing\n'))
    member.communicate()


def ended_while_entering():
    finish(start(ended_while_entering_inside))


def ended_while_entering_inside():
    member = idle_step()
    libc.signal(signal.SIGTERM, libc._exit)
    for turn in range(300):
        ready, is_ready = os.pipe()
        if (child := os.fork()) == 0:
            os.write(is_ready, b"x")
            os.execv(BUSYBOX, ["sleep", "30"])
        os.read(ready, 1)
        due = time.monotonic() + turn * 4e-6
        while time.monotonic() < due:
            pass
        os.kill(child, signal.SIGTERM)
        ending = os.pidfd_open(child)
        has_ended = select.select([ending], [], [], 5 + SLACK_S)[0]
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        assert has_ended
        for fd in ready, is_ready, ending:
            os.close(fd)
    member.communicate()


def last_descriptor():
    finish(start(last_descriptor_inside))


def last_descriptor_inside():
    idle_step().communicate()
    before = libc.prctl(39, 0, 0, 0, 0)  # PR_GET_NO_NEW_PRIVS
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with fails_with(errno.EMFILE):
        while last := os.open("/dev/null", os.O_RDONLY):
            pass
    os.close(last)
    code = f"import ctypes, sys; sys.exit(ctypes.CDLL(None).prctl(39, 0, 0, 0, 0) != {before})"
    os.execv(BUSYBOX, ["env", sys.executable, "-Sc", code])


def descriptors_on_their_way():
    finish(start(descriptors_on_their_way_inside))


def descriptors_on_their_way_inside():
    """As in a burst of steps, each of which has sent its stderr."""
    member = idle_step()
    ours, theirs = socket.socketpair()
    socket.send_fds(ours, [b"x"], [0] * 100)
    waiting = subprocess.Popen(["bash", "-c", 'ulimit -Sn 64; "$0" grep Seccomp: /proc/self/status',
                                BUSYBOX], stdout=subprocess.PIPE, text=True)
    time.sleep(0.3)
    theirs.close()
    same(waiting.communicate(timeout=5 + SLACK_S)[0], "Seccomp:\t2\n")
    member.communicate()


def late_step():
    _server, address = listen()
    finish(start(late_step_inside, address))


def late_step_inside(address):
    """By now an idle job's scans are over a second apart."""
    member = idle_step()
    time.sleep(2.6)
    ours, theirs = socket.socketpair()
    socket.send_fds(ours, [b"x"], [(connection := dial(address)).fileno()])
    subprocess.run(["./receiver"], stdin=theirs, check=True)
    member.communicate()


def slow_exec():
    _server, address = listen()
    finish(start(slow_exec_inside, address))


def slow_exec_inside(address):
    member = idle_step()
    with dial(address):  # closed on exec
        same(os.spawnv(os.P_WAIT, BUSYBOX, ["true"]), 0)
    member.communicate()


def low_limits():
    _server, address = listen(backlog=512)
    finish(start(low_limits_inside, address))


def low_limits_inside(address):
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    code = f"import socket; held = [socket.create_connection({address}) for _ in range(110)]"
    subprocess.run([BUSYBOX, "env", sys.executable, "-Sc", code], check=True)


def held_exit():
    child, peer = serve_child(held_exit_inside)
    began = time.monotonic()
    same(child.wait(), 7)
    peer.setblocking(False)
    same(read_until_end(peer), (DATA[:8000], 0))
    same(child.stdout.read(), "")
    assert time.monotonic() - began > 0.25


def held_exit_inside(address):
    sock = dial(address)
    sock.sendall(DATA[:8000])
    threading.Timer(0.1, tell, ["too late"]).start()
    os._exit(7)


def exit_cut_short():
    child, peer = serve_child(exit_cut_short_inside)
    await_true(lambda: state_of(child.pid) == "t")
    began = time.monotonic()
    child.terminate()
    same(child.wait(), 7)
    took(began, 0, 0.3)
    same(read_until_end(peer), (DATA[:4000], 0))


def exit_cut_short_inside(address):
    dial(address).sendall(DATA[:4000])
    os._exit(7)


def end_of_container():
    launcher[:0] = ["unshare", "-Urpf", "--mount-proc"]
    child, peer = serve_child(end_of_container_inside)
    finish(child)
    same(read_until_end(peer), (DATA[:8000], 0))


def end_of_container_inside(address):
    same(os.getpid(), 1)
    sock = dial(address)
    sock.sendall(DATA[:8000])
    os._exit(0)


def go_and_dead_relay():
    child = subprocess.Popen([*launcher, "./wait"], stdout=subprocess.PIPE, text=True)
    children.append(child)
    hear(child)
    os.kill(relay_of(child), signal.SIGKILL)
    finish(child, -signal.SIGKILL)


def rebound_port():
    finish(start(rebound_port_inside))


def rebound_port_inside():
    address = (HOST, 0)
    for _ in range(20):
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.bind(address)
            address = sock.getsockname()
            sock.sendto(b"hello", address)
            same(sock.recvfrom(10), (b"hello", address))


def threads_cut_short():
    for turn in range(20):
        child = start(threads_cut_short_inside, turn % 2)
        hear(child)
        if turn % 2 == 0:
            time.sleep(random.random() / 100)
            child.kill()
        finish(child, 0 if turn % 2 else -signal.SIGKILL)


def threads_cut_short_inside(execs):
    def set_options():
        while True:
            with socket.socket() as sock:
                sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)

    for _ in range(3):
        threading.Thread(target=set_options).start()
    tell("busy")
    if execs:
        threading.Timer(random.random() / 100, os.execv, ["/bin/true", ["true"]]).start()
    set_options()


def full_stderr():
    finish(start(full_stderr_inside))


def full_stderr_inside():
    """A warning that finds no room holds up no other step, and arrives."""
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, F_GETPIPE_SZ)))
    code = ("import ctypes, socket, sys; ctypes.CDLL(None).socket(socket.AF_PACKET, 3, 0); "
            "print(flush=True); sys.stdin.read()")
    warned = step(f'exec {sys.executable} -Sc "{code}"', stderr=writing)
    os.close(writing)
    idle_step().communicate()
    said = b""
    while b"does not limit" not in said:
        said += os.read(reading, 1 << 20)
    warned.communicate()


main(globals())
