"""Addresses, options and errors of connect and accept."""
from harness import *


def client_addresses(host=HOST):
    server, address = listen(host)
    child = start(client_addresses_inside, address)
    for _ in "blocking", "not blocking":
        peer, source = server.accept()
        same(hear(child), (source, peer.getsockname()))
    finish(child)


def client_addresses_inside(address):
    # The second joins an epoll set, and gets a second descriptor, before it connects.
    sock = dial(address)
    tell((sock.getsockname(), sock.getpeername()))
    sock = socket.socket(sock.family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    twin, epoll = sock.dup(), select.epoll()
    epoll.register(sock, select.EPOLLOUT | select.EPOLLET)
    epoll.poll(0)
    same(sock.connect_ex(address), errno.EINPROGRESS)
    same(epoll.poll(), [(sock.fileno(), select.EPOLLOUT)])
    same((error_of(sock), sock.connect_ex(address), sock.connect_ex(address)),
         (0, 0, errno.EISCONN))
    assert fcntl.fcntl(sock, fcntl.F_GETFL) & os.O_NONBLOCK
    tell((twin.getsockname(), twin.getpeername()))


def client_addresses_ipv6():
    client_addresses("::1")


def server_addresses(host=HOST):
    child = start(server_addresses_inside, host)
    address = hear(child)
    for _ in "blocking", "not blocking":
        sock = dial(address)
        same(hear(child), (sock.getsockname(), sock.getsockname(), sock.getpeername()))
        same(read_until_end(sock), (b"hello", 0))
    finish(child)


def server_addresses_inside(host):
    server, address = listen(host)
    server.setblocking(False)
    with fails_with(errno.EAGAIN):
        server.accept()
    server.setblocking(True)
    tell(address)
    for _ in "blocking", "not blocking":
        sock, source = server.accept()
        assert not sock.get_inheritable() and os.get_blocking(sock.fileno())
        tell((source, sock.getpeername(), sock.getsockname()))
        sock.sendall(b"hello")
        sock.close()
        server.settimeout(30)


def server_addresses_ipv6():
    server_addresses("::1")


def bound(host="127.0.0.1", source="127.0.0.7"):
    server, address = listen(host)
    child = start(bound_inside, address, source)
    peer, seen = server.accept()
    same(seen[:2], hear(child))
    converse(peer, False)
    finish(child)


def bound_inside(address, source):
    sock = socket.socket(AF_INET6 if ":" in source else AF_INET)
    sock.bind((source, 0))
    chosen = sock.getsockname()
    sock.connect(address)
    same((sock.getsockname(), sock.getsockopt(SOL_SOCKET, socket.SO_REUSEADDR)), (chosen, 0))
    tell(chosen[:2])
    converse(sock, True)


def bound_ipv6():
    bound("::1", "::1")


def other_interface():
    """Needs a network namespace of its own."""
    subprocess.run(["ip", "-batch", "-"], check=True, text=True, input="""
        link set lo up
        link add near type veth peer name far
        address add 192.0.2.1/24 dev near
        address add fe80::1/64 dev near nodad
        link set near up
        link set far up
        ntable change name arp_cache dev near retrans 50
    """)
    link_local = ("fe80::1", 0, 0, socket.if_nametoindex("near"))
    servers = [socket.create_server(("192.0.2.1", 0)),
               socket.create_server(link_local, family=AF_INET6)]
    child = start(other_interface_inside, [server.getsockname() for server in servers])
    for server in servers:
        converse(server.accept()[0], False)
    finish(child)


def other_interface_inside(addresses):
    for family, address in zip((AF_INET, AF_INET6), addresses):
        sock = socket.socket(family)
        sock.setsockopt(SOL_SOCKET, socket.SO_BINDTODEVICE, b"near")
        sock.connect(address)
        same(sock.getpeername(), address)
        converse(sock, True)
    same(socket.socket().connect_ex(("198.51.100.1", 80)), errno.ENETUNREACH)
    waiting = begin_dial(("192.0.2.2", 80))
    same(socket.socket().connect_ex(("192.0.2.2", 80)), errno.EHOSTUNREACH)
    assert is_writable(waiting, 30)
    same(error_of(waiting), errno.EHOSTUNREACH)


def moved_while_connecting():
    server, address, _filler = listen_slowly()
    child = start(moved_while_connecting_inside, address)
    hear(child)
    server.accept()
    converse(server.accept()[0], False)
    finish(child)


def moved_while_connecting_inside(address):
    with begin_dial(address) as first:
        sock = first.dup()
    tell("moved")
    sock.setblocking(True)
    converse(sock, True)


def options():
    child, peer = serve_child(options_inside)
    same(peer.recv(1), b"x")
    assert peer.getsockopt(IPPROTO_TCP, socket.TCP_MAXSEG) in range(900, 1001)
    peer.close()
    finish(child)


def options_inside(address):
    early = [(IPPROTO_IP, socket.IP_TTL, 9), (IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 7000)]
    late = [(SOL_SOCKET, socket.SO_KEEPALIVE, 1), (IPPROTO_TCP, socket.TCP_KEEPIDLE, 33)]
    sock = socket.socket()
    for option in *early, (IPPROTO_TCP, socket.TCP_MAXSEG, 1000):
        sock.setsockopt(*option)
    sock.setsockopt(SOL_SOCKET, socket.SO_RCVBUF, 50_000)
    sock.connect(address)
    for option in late:
        sock.setsockopt(*option)
    for level, name, value in *early, *late, (IPPROTO_TCP, socket.TCP_NODELAY, 0):
        same(sock.getsockopt(level, name), value)
    with fails_with(errno.EINVAL):
        sock.setsockopt(IPPROTO_TCP, socket.TCP_KEEPIDLE, -1)
    # The kernel's table shows the keep-alive timer (2) on the socket that faces the peer.
    ends = [f"0100007F:{end[1]:04X}" for end in (sock.getsockname(), address)]
    with open("/proc/net/tcp") as table:
        same([row.split()[5][:2] for row in table if row.split()[1:3] == ends], ["02"])
    sock.sendall(b"x")
    same(sock.recv(1), b"")
    same(sock.getsockopt(SOL_SOCKET, socket.SO_RCVBUF), 100_000)


def refused():
    _holder, address = closed_port()
    finish(start(refused_inside, address))


def refused_inside(address):
    sock = socket.socket()
    for _ in range(2):
        same(sock.connect_ex(address), errno.ECONNREFUSED)
    for learn in error_of, lambda sock: sock.connect_ex(address):
        waiting = begin_dial(address)
        assert is_writable(waiting, 30)
        same(learn(waiting), errno.ECONNREFUSED)
        same(error_of(waiting), 0)
    with fails_with(errno.ECONNREFUSED):
        begin_dial(address).recv(1)
    with fails_with(errno.ENOTCONN):
        sock.getpeername()
    for pointer, size, code in (8, 16, errno.EFAULT), (b"\2\0", 2, errno.EINVAL):
        same((libc.connect(sock.fileno(), pointer, size), ctypes.get_errno()), (-1, code))
    same((libc.connect(999, b"\2" + b"\0" * 15, 16), ctypes.get_errno()), (-1, errno.EBADF))
    # A failed connect leaves a port in the socket's name, which the socket no longer holds.
    squatter = socket.socket()
    with contextlib.suppress(OSError):
        squatter.bind((HOST, sock.getsockname()[1]))
    server, good = listen()
    sock.connect(good)
    same(server.accept()[1], sock.getsockname())


def slow_connects():
    late, late_address, _filler = listen_slowly()
    never, never_address, _other_filler = listen_slowly()
    _quick, quick_address = listen()
    child = start(slow_connects_inside, late_address, never_address, quick_address)
    hear(child)
    never.close()
    late.listen(8)
    late.accept()
    for _ in "blocking", "not blocking":
        same(read_until_end(late.accept()[0]), (b"hello", 0))
    finish(child)


def slow_connects_inside(late, never, quick):
    results = {}

    def block(address):
        with socket.socket() as sock:
            results[address] = sock.connect_ex(address) or sock.send(b"hello")

    threads = [threading.Thread(target=block, args=(each,)) for each in (late, never)]
    for thread in threads:
        thread.start()
    good, bad = begin_dial(late), begin_dial(never)
    dial(quick)
    assert not is_writable(good, 0.2) and not is_writable(bad, 0) and not results
    same(good.connect_ex(late), errno.EALREADY)
    with fails_with(errno.EAGAIN):
        good.send(b"early")
    tell("waiting")
    assert is_writable(good, 30) and is_writable(bad, 30)
    same((error_of(good), error_of(bad)), (0, errno.ECONNREFUSED))
    good.send(b"hello")
    good.close()
    for thread in threads:
        thread.join()
    same(results, {late: 5, never: errno.ECONNREFUSED})


def abandoned_connect():
    server, address, _filler = listen_slowly()
    child = start(abandoned_connect_inside, address)
    hear(child)
    time.sleep(0.3)
    server.accept()
    same(select.select([server], [], [], 1.2)[0], [])
    tell("done", child)
    finish(child)


def abandoned_connect_inside(address):
    begin_dial(address).close()
    tell("closed")
    hear()


def timeouts_and_signals():
    _server, address, _filler = listen_slowly()
    finish(start(timeouts_and_signals_inside, address))


def timeouts_and_signals_inside(address):
    brief = struct.pack("ll", 0, 100_000)
    server, own = listen()
    server.setsockopt(SOL_SOCKET, socket.SO_RCVTIMEO, brief)
    with fails_with(errno.EAGAIN):
        server.accept()
    sock = socket.socket()
    sock.setsockopt(SOL_SOCKET, socket.SO_SNDTIMEO, brief)
    same(sock.connect_ex(address), errno.EINPROGRESS)

    server, own = listen()
    sock = socket.socket()
    raw = struct.pack("H", AF_INET) + struct.pack("!H4s8x", address[1], socket.inet_aton(HOST))
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    same((libc.accept(server.fileno(), None, None), ctypes.get_errno()), (-1, errno.EINTR))
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    same((libc.connect(sock.fileno(), raw, 16), ctypes.get_errno()), (-1, errno.EINTR))
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    threading.Timer(0.3, dial, (own,)).start()
    assert libc.accept(server.fileno(), None, None) >= 0, ctypes.get_errno()


# The relay must be able to serve a call between two signals, also under emulation.
STORM_TURNS, STORM_PERIOD_S = (20, 0.01) if SLACK_S else (150, 0.0003)


def signal_storm():
    server, address = listen()
    child = start(signal_storm_inside, address)
    for _ in range(STORM_TURNS):
        peer, source = server.accept()
        same(read_until_end(peer), (repr(source).encode(), 0))
    finish(child)


def signal_storm_inside(address):
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.setitimer(signal.ITIMER_REAL, STORM_PERIOD_S, STORM_PERIOD_S)
    server, own = listen()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(STORM_TURNS):
        with dial(address) as sock, dial(own) as client:
            accepted, source = server.accept()
            same(source, client.getsockname())
            accepted.close()
            sock.sendall(repr(sock.getsockname()).encode())
    signal.setitimer(signal.ITIMER_REAL, 0)
    same(len(os.listdir("/proc/self/fd")), before)


def interrupting_signals():
    finish(start(interrupting_signals_inside))


def interrupting_signals_inside():
    """Python's handlers have no SA_RESTART, and it expects EINTR from none of these calls."""
    server, address = listen()
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    for turn in range(600):
        with socket.socket() as sock, socket.socket(socket.AF_UNIX) as local:
            local.bind("")
            sock.settimeout(5 if turn % 2 else None)
            sock.connect(address)
            sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)
            same(sock.send(b"x"), 1)
            accepted, source = server.accept()
            same(sock.getsockname(), source)
            accepted.close()
        select.epoll().close()
        with fails_with(errno.ENOENT):
            os.execv("/nonexistent", ["nothing"])
    signal.setitimer(signal.ITIMER_REAL, 0)


def frozen():
    """Needs a cgroup of its own, in CGROUP."""
    def control_group(name, value):
        with open(f"{os.environ['CGROUP']}/{name}", "w") as file:
            file.write(value)

    def is_frozen():
        with open(f"{os.environ['CGROUP']}/cgroup.events") as events:
            return "frozen 1" in events.read()

    server, address, _filler = listen_slowly()
    child = start(frozen_inside, address, preexec_fn=lambda: control_group("cgroup.procs", "0"))
    own = hear(child)
    time.sleep(0.2)
    control_group("cgroup.freeze", "1")
    await_true(is_frozen)
    control_group("cgroup.freeze", "0")
    server.accept()
    converse(dial(own), True)
    converse(server.accept()[0], False)
    finish(child)


def frozen_inside(address):
    server, own = listen()
    client = threading.Thread(target=lambda: converse(dial(address), True))
    client.start()
    tell(own)
    converse(server.accept()[0], False)
    client.join()


def inherited_listener():
    server, address = listen()
    child = start(inherited_listener_inside, server.fileno(), pass_fds=[server.fileno()])
    converse(dial(address), True)
    finish(child)


def inherited_listener_inside(number):
    converse(socket.socket(fileno=number).accept()[0], False)


def no_room_for_descriptor():
    child = start(no_room_for_descriptor_inside)
    address = hear(child)
    socks = [dial(address) for _ in range(20)]
    before = len(os.listdir(f"/proc/{relay_of(child)}/fd"))
    tell("connected", child)
    hear(child)
    assert len(os.listdir(f"/proc/{relay_of(child)}/fd")) < before + 15
    tell("go on", child)
    for turn, sock in enumerate(socks):
        same(read_until_end(sock), (b"%d" % turn, 0))
    finish(child)


def no_room_for_descriptor_inside():
    server, address = listen()
    tell(address)
    hear()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (server.fileno() + 1, limits[1]))
    for _ in range(30):
        with fails_with(errno.EMFILE):
            server.accept()
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    tell("refused")
    hear()
    for turn in range(20):
        same(select.select([server], [], [], 5)[0], [server])
        server.accept()[0].sendall(b"%d" % turn)
    same(select.select([server], [], [], 0.1)[0], [])


main(globals())
