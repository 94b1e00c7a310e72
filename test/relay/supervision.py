"""The relay process, and the budgets that it keeps."""
import pty
import shlex

from harness import *


def descendant():
    server, address = listen()
    child = start(descendant_inside, address, stderr=subprocess.STDOUT)
    relay, _ = hear(child), child.stdout.read()
    finish(child)
    same(read_until_end(server.accept()[0]), (b"hello", 0))
    assert is_running(relay)
    began = time.monotonic()
    tell("go on", child)
    same(read_until_end(server.accept()[0]), (DATA[:60_000], 0))
    took(began, 0.48, 0.75)
    await_true(lambda: not is_running(relay))


def descendant_inside(address):
    sock = dial(address)
    tell(relay_for(os.getpid()))
    if os.fork():
        return
    os.setsid()
    os.closerange(1, 3)
    sock.sendall(b"hello")
    sock.close()
    hear()
    dial(address).sendall(DATA[:60_000])


def relay_death():
    child, peer = serve_child(relay_death_inside)
    peer.sendall(b"partial")
    hear(child)
    os.kill(relay_of(child), signal.SIGKILL)
    same(read_until_end(peer)[1], errno.ECONNRESET)
    same(hear(child), errno.ECONNRESET)
    finish(child, 125)


def relay_death_inside(address):
    sock = dial(address)
    tell(sock.recv(7, socket.MSG_WAITALL))
    tell(read_until_end(sock)[1])


def strangers():
    server, address, _filler = listen_slowly()
    child = start(strangers_inside, address)
    program, inner = hear(child)
    assert not listens(relay_of(child))
    for target in inner, program:
        with fails_with(errno.ECONNREFUSED):
            dial(target)
    for host in inner[0], "0.0.0.0":
        stranger = socket.socket()
        stranger.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
        stranger.setsockopt(SOL_SOCKET, socket.SO_REUSEPORT, 1)
        with fails_with(errno.EADDRINUSE):
            stranger.bind((host, inner[1]))
    server.accept()
    same(read_until_end(server.accept()[0]), (b"hello", 0))
    finish(child)


def strangers_inside(address):
    sock = begin_dial(address)
    tell(link_ends(sock))
    assert is_writable(sock, 30)
    sock.send(b"hello")


def terminal():
    """A job of an interactive shell reads the terminal, stops, continues and is interrupted."""
    shell, screen = pty.fork()
    if shell == 0:
        os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"],
                   {**os.environ, "HISTFILE": "", "PS1": "ready "})

    def expect(wanted):
        shown = b""
        while wanted not in shown:
            shown += os.read(screen, 4096)

    os.write(screen, shlex.join([*launcher, "tr", "a-z", "A-Z"]).encode() + b"\n")
    for keys, shown in ((b"one\n", b"ONE"), (b"\x1a", b"Stopped"), (b"fg\n", b"A-Z"),
                        (b"two\n", b"TWO"), (b"\x03", b"ready"), (b"echo is $?\n", b"is 130")):
        os.write(screen, keys)
        expect(shown)


def quota():
    server, address = listen()
    child = start(quota_inside, address)
    peer = server.accept()[0]
    peer.recv(1000, socket.MSG_WAITALL)
    peer.sendall(DATA[:50_000])
    finish(child)


def quota_inside(address):
    sock = dial(address)
    sock.sendall(b"x" * 1000)
    watch = select.poll()
    watch.register(sock, 0)
    watch.poll()
    same(error_of(sock), errno.EDQUOT)
    same(len(read_until_end(sock)[0]), 29_000)
    same(socket.socket().connect_ex(address), errno.EDQUOT)


def quota_after_exit():
    child, peer = serve_child(quota_after_exit_inside)
    same(read_until_end(peer), (DATA[:2000], errno.ECONNRESET))
    finish(child, 125)


def quota_after_exit_inside(address):
    dial(address).sendall(DATA[:3000])


def retry_budget():
    _holder, address = closed_port()
    finish(start(retry_budget_inside, address))


def retry_budget_inside(address):
    for _ in range(100):
        same(socket.socket().connect_ex(address), errno.ECONNREFUSED)
        sock = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        result = sock.connect_ex(address)
        if result == errno.EINPROGRESS and is_writable(sock, 30):
            result = error_of(sock)
        same(result, errno.ECONNREFUSED)


def retry_after_giving_up():
    _server, address, _filler = listen_slowly()
    finish(start(retry_after_giving_up_inside, address))


def retry_after_giving_up_inside(address):
    for _ in range(3):
        with begin_dial(address) as sock:
            assert not is_writable(sock, 0.4)
    same(socket.socket().connect_ex(address), errno.ETIMEDOUT)


def name_lookup():
    """Needs network and mount namespaces of its own."""
    subprocess.run("ip link set lo up && echo nameserver 127.0.0.1 >resolv.conf && "
                   "mount --bind resolv.conf /etc/resolv.conf", shell=True, check=True)
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((HOST, 53))

    def answer():
        record = bytes.fromhex("c00c 0001 0001 00000001 0004 c0000207")
        while True:
            query, client = server.recvfrom(512)
            question = query[12:query.index(0, 12) + 5]
            count = question.endswith(b"\0\1\0\1")
            header = query[:2] + struct.pack("!5H", 0x8180, 1, count, 0, 0)
            server.sendto(header + question + count * record, client)

    threading.Thread(target=answer, daemon=True).start()
    for command in ["getent", "ahosts", "host.test"], ["busybox", "nslookup", "host.test"]:
        done = subprocess.run([*launcher, *command], capture_output=True, text=True, check=True)
        assert "192.0.2.7" in done.stdout, done
        same(done.stderr, "")
    finish(start(name_lookup_inside))


def name_lookup_inside():
    """Python's handlers lack SA_RESTART, and libc makes the resolver's calls itself."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    for _ in range(500):
        same(socket.getaddrinfo("host.test.", 80, AF_INET)[0][4], ("192.0.2.7", 80))
        same(socket.gethostbyname_ex("host.test.")[2], ["192.0.2.7"])
    signal.setitimer(signal.ITIMER_REAL, 0)


def port_given_up():
    """Needs a network namespace of its own, where no other connection shares the port."""
    subprocess.run("ip link set lo up", shell=True, check=True)
    server, address, filler = listen_slowly()
    child = start(port_given_up_inside, address)
    port = hear(child)
    os.kill(relay_of(child), signal.SIGSTOP)
    try:
        tell("close", child)
        hear(child)
        successor = socket.create_server(port)
        server.accept()
        peer = server.accept()[0]
    finally:
        os.kill(relay_of(child), signal.SIGCONT)
    same(select.select([successor, peer], [], [])[0], [peer])
    same(select.select([successor], [], [], 0)[0], [])
    tell("end", child)
    finish(child)


def port_given_up_inside(address):
    sock = begin_dial(address)
    tell(link_ends(sock)[0])
    hear()
    os.dup2(0, sock.detach())  # a close would be announced, and wait for the relay
    tell("closed")
    hear()


def passed_in():
    server, address = listen()
    ours, theirs = socket.socketpair()
    child = start(passed_in_inside, theirs.fileno(), pass_fds=[theirs.fileno()],
                  stderr=subprocess.PIPE)
    hear(child)
    with dial(address) as sock:
        socket.send_fds(ours, [b"x"], [sock.fileno()])
    assert "has a network socket from outside the job" in child.stderr.readline()
    tell("end", child)
    finish(child)


def passed_in_inside(channel):
    def in_a_child():
        if os.fork() == 0:
            tell("ready")
            socket.recv_fds(socket.socket(fileno=channel), 1, 1)
            hear()
            os._exit(0)
        os.wait()

    threading.Thread(target=in_a_child).start()


main(globals())
