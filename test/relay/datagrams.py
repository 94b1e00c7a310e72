"""What a program sees of its UDP sockets, and which limits they get. See harness.py."""
from socket import (IPPROTO_IPV6, IPPROTO_UDP, MSG_DONTWAIT, MSG_ERRQUEUE, MSG_PEEK, MSG_TRUNC,
                    SOCK_DGRAM)

from harness import *

OTHER_HOST = "127.0.0.2"
IP_PKTINFO, IP_RECVERR, UDP_SEGMENT, UDP_GRO, MSG_WAITFORONE = 8, 11, 103, 104, 0x10000
IP_RECVTOS = 13
KB = DATA[:1000]


def bound(host=HOST):
    sock = socket.socket(AF_INET6 if ":" in host else AF_INET, SOCK_DGRAM)
    sock.setsockopt(SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    sock.bind((host, 0))
    return sock


def aimed(address):
    sock = socket.socket(AF_INET6 if ":" in address[0] else AF_INET, SOCK_DGRAM)
    sock.connect(address)
    return sock


def drain(sock):
    got = []
    with contextlib.suppress(BlockingIOError):
        while True:
            got.append(sock.recv(1 << 16, MSG_DONTWAIT))
    return got


@contextlib.contextmanager
def taking(least_s, most_s):
    began = time.monotonic()
    yield
    took(began, least_s, most_s)


def message_array(buffers, names):
    """For sendmmsg and recvmmsg. The second result keeps what the first points to."""
    parts = [ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(each), len(each)))
             for each in buffers]
    headers = b"".join(struct.pack("PIPNPNi0PI0P", ctypes.addressof(name), len(name),
                                   ctypes.addressof(part), 1, 0, 0, 0, 0)
                       for name, part in zip(names, parts))
    return ctypes.create_string_buffer(headers), parts


def send_batch(sock, addresses):
    names = [ctypes.create_string_buffer(struct.pack("H", AF_INET) + struct.pack("!H", port) +
                                         socket.inet_aton(host), 16) for host, port in addresses]
    buffers = [ctypes.create_string_buffer(KB, len(KB))] * len(names)
    headers, _parts = message_array(buffers, names)
    same(libc.sendmmsg(sock.fileno(), headers, len(names), 0), len(names))


def receive_batch(sock, count, flags=MSG_WAITFORONE):
    buffers = [ctypes.create_string_buffer(len(KB)) for _ in range(count)]
    names = [ctypes.create_string_buffer(16) for _ in range(count)]
    headers, _parts = message_array(buffers, names)
    return libc.recvmmsg(sock.fileno(), headers, count, flags, None)


def alone(half):
    """A scenario that needs nobody outside."""
    globals()[half.__name__.removesuffix("_inside")] = lambda: sys.exit(start(half).wait())
    return half


def check_control_messages(host, level, names, traffic_class):
    receiver, sender = bound(host), bound(host)
    for name in names:
        receiver.setsockopt(level, name, 1)
    sender.sendmsg([b"one", b"two"], [(level, traffic_class, struct.pack("i", 0x22))], 0,
                   receiver.getsockname())
    data, notes, flags, address = receiver.recvmsg(99, 999)
    same((data, flags, address), (b"onetwo", 0, sender.getsockname()))
    notes = {kind: value for _, kind, value in notes}
    same(notes.pop(traffic_class)[0], 0x22)
    assert socket.inet_pton(receiver.family, host) in notes.popitem()[1]


@alone
def control_messages_inside():
    check_control_messages(HOST, IPPROTO_IP, (IP_PKTINFO, IP_RECVTOS), socket.IP_TOS)


@alone
def ipv6_inside():
    check_control_messages("::1", IPPROTO_IPV6, (socket.IPV6_RECVPKTINFO, socket.IPV6_RECVTCLASS),
                           socket.IPV6_TCLASS)
    receiver = bound("::1")
    sender = aimed(receiver.getsockname())
    with taking(0.5, 0.9):
        for _ in range(60):
            sender.send(KB)
    with taking(0.5, 0.9):
        same([receive_batch(receiver, 10) for _ in range(6)], [10] * 6)


@alone
def segments_inside():
    whole, apart, sender = bound(), bound(), bound()
    whole.setsockopt(IPPROTO_UDP, UDP_GRO, 1)
    segment = [(IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", 1000))]
    with taking(0.5, 0.9):
        sender.sendmsg([DATA[:50_000]], segment, 0, whole.getsockname())
        sender.sendmsg([DATA[:10_000]], segment, 0, apart.getsockname())
    with taking(0.4, 0.8):
        same(whole.recvmsg(1 << 16, 99)[:2],
             (DATA[:50_000], [(IPPROTO_UDP, UDP_GRO, struct.pack("i", 1000))]))
    same(drain(apart), [DATA[at:at + 1000] for at in range(0, 10_000, 1000)])


@alone
def odd_calls_inside():
    receiver = bound()
    sender = aimed(receiver.getsockname())
    with taking(0, 0.3):
        with fails_with(errno.EMSGSIZE):
            sender.send(DATA[:65_508])
    same(libc.sendmsg(sender.fileno(), 8, 0), -1)
    same(ctypes.get_errno(), errno.EFAULT)
    for data in b"", b"first", b"second", b"third", b"fourth":
        sender.send(data)
    same(os.read(receiver.fileno(), 0), b"")
    same(receiver.recv(9), b"")
    same(receiver.recvmsg(2)[::2], (b"fi", MSG_TRUNC))
    same(receive_batch(receiver, 2), 2)
    same([receiver.recv(9, MSG_PEEK), receiver.recv(9, MSG_PEEK), receiver.recv(9)], [b"fourth"] * 3)
    same(drain(receiver), [])
    with fails_with(errno.EAGAIN):
        os.preadv(receiver.fileno(), [bytearray(1)], -1, os.RWF_NOWAIT)
    receiver.setsockopt(SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 100_000))
    with taking(0.09, 0.3), fails_with(errno.EAGAIN):
        receiver.recv(1)
    threading.Timer(0.05, sender.shutdown, [socket.SHUT_RD]).start()
    same(sender.recv(1), b"")
    address = receiver.getsockname()
    receiver.close()
    socket.socket(type=SOCK_DGRAM).bind(address)


@alone
def icmp_inside():
    sock = aimed(bound().getsockname())
    for call in lambda: sock.recv(1), lambda: sock.send(b"x"):
        sock.send(b"x")
        with fails_with(errno.ECONNREFUSED):
            call()
    threading.Timer(0.05, sock.send, [b"x"]).start()
    with fails_with(errno.ECONNREFUSED):
        sock.recv(1)
    sock.setsockopt(IPPROTO_IP, IP_RECVERR, 1)
    sock.send(b"lost")
    data, notes = sock.recvmsg(9, 999, MSG_ERRQUEUE)[:2]
    same((data, struct.unpack_from("I", notes[0][2])), (b"lost", (errno.ECONNREFUSED,)))


@alone
def duplicates_inside():
    receiver = bound()
    sock = aimed(receiver.getsockname())
    copies = [libc.dup(sock.fileno()), fcntl.fcntl(sock, fcntl.F_DUPFD, 10), os.dup(sock.fileno())]
    same([os.get_inheritable(fd) for fd in (*copies, sock.fileno())], [True, True, False, False])
    sock.close()
    with taking(0.5, 0.9):
        for fd in copies * 15:
            select.select([], [fd], [])
            os.write(fd, KB)
        subprocess.run([sys.executable, "-ISc", f"import os\nfor _ in range(15): os.write({copies[0]}, b'x' * 1000)"],
                       pass_fds=copies[:1], check=True)
    same(len(drain(receiver)), 60)


@alone
def crowd_inside():
    receiver = bound()
    poller = select.epoll()
    poller.register(receiver)
    socks = [aimed(receiver.getsockname()) for _ in range(200)]
    with taking(0.5, 1):
        for sock in socks:
            os.write(sock.fileno(), KB[:300])


@alone
def other_files_inside():
    """They come to have the numbers that the relay watches."""
    near, far = socket.socketpair()
    with open("file", "w+b", buffering=0) as file, taking(0, 0.4):
        for number in range(900, 1000):
            os.write(os.dup2(file.fileno(), number), KB)
            os.write(os.dup2(near.fileno(), number), KB)
            same(os.read(os.dup2(far.fileno(), number), 2000), KB)
        file.seek(0)
        same(file.read(), KB * 100)


def send_to_each(addresses, least_s, most_s):
    sock = bound()
    with taking(least_s, most_s):
        for address in addresses:
            sock.sendto(KB, address)


@alone
def by_peer_inside():
    """HOST has 100 kB/s, and OTHER_HOST is far faster."""
    slow, fast = bound(), bound(OTHER_HOST)
    send_to_each([fast.getsockname()] * 100, 0, 0.3)
    send_to_each([slow.getsockname(), fast.getsockname()] * 40, 0.3, 0.65)
    with taking(0.3, 0.65):
        send_batch(bound(), [fast.getsockname(), slow.getsockname()] * 40)
    receiver = bound()
    for _ in range(40):
        fast.sendto(KB, receiver.getsockname())
        slow.sendto(KB, receiver.getsockname())
    with taking(0.3, 0.65):
        same([receive_batch(receiver, 10) for _ in range(4)], [10] * 4)
        same(len(drain(receiver)), 40)


@alone
def turns_inside():
    """HOST has 100 kB/s. A thread that floods OTHER_HOST by the same socket must not starve it."""
    slow, fast, sock = bound(), bound(OTHER_HOST), bound()
    done = threading.Event()

    def flood():
        deadline = time.monotonic() + 7
        while not done.is_set() and time.monotonic() < deadline:
            sock.sendto(KB, fast.getsockname())

    rival = threading.Thread(target=flood)
    rival.start()
    with taking(0.45, 0.9):
        for _ in range(6):
            sock.sendto(DATA[:10_000], slow.getsockname())
    done.set()
    rival.join()


@alone
def per_host_inside():
    one, other = bound(), bound(OTHER_HOST)
    send_to_each([one.getsockname(), other.getsockname()] * 60, 0.5, 0.9)


@alone
def per_conn_inside():
    receiver = bound()
    socks = [aimed(receiver.getsockname()) for _ in range(3)]
    with taking(0.5, 0.9):
        for sock in socks * 60:
            sock.send(KB)


def quota():
    """Of 10,500 bytes."""
    receiver = bound()
    finish(start(quota_inside, receiver.getsockname()))
    same(drain(receiver), [KB] * 10)


def quota_inside(address):
    sock = aimed(address)
    with fails_with(errno.EDQUOT):
        for _ in range(11):
            sock.send(KB)


def feed(half, count, pause_s=0.0):
    child = start(half)
    sender = aimed(hear(child))
    for _ in range(count):
        sender.send(KB)
        time.sleep(pause_s)
    tell(None, child)
    finish(child)


def quota_down():
    feed(quota_down_inside, 20)


def quota_down_inside():
    sock = bound()
    tell(sock.getsockname())
    hear()
    same([sock.recv(9999) for _ in range(11)], [KB] * 11)
    with fails_with(errno.EDQUOT):
        sock.recv(9999)


def filling_batch():
    feed(filling_batch_inside, 50, 0.002)


def filling_batch_inside():
    """The kernel waits for the rest of each batch, so the relay sees only its first datagram."""
    sock = bound()
    tell(sock.getsockname())
    same([receive_batch(sock, 25, 0) for _ in range(2)], [25, 25])
    same(drain(sock), [])
    hear()


def rivals():
    feed(rivals_inside, 50, 0.002)


def rivals_inside():
    sock = bound()
    got = []

    def work():
        while True:
            got.append(sock.recv(9999))

    for _ in range(4):
        threading.Thread(target=work, daemon=True).start()
    tell(sock.getsockname())
    await_true(lambda: len(got) == 50)
    same(drain(sock), [])
    hear()


def pause():
    receiver = bound()
    child = start(pause_inside, receiver.getsockname())
    address = receiver.recvfrom(9)[1]
    control("pause")
    receiver.sendto(b"down", address)
    tell(None, child)
    hear(child)
    time.sleep(0.2)
    same(drain(receiver), [])
    control("resume")
    finish(child)
    same(drain(receiver), [b"up"])


def pause_inside(address):
    sock = aimed(address)
    sock.send(b"hello")
    hear()
    for option, call in ((socket.SO_SNDTIMEO, lambda: sock.send(b"never")),
                         (socket.SO_RCVTIMEO, lambda: sock.recv(9))):
        sock.setsockopt(SOL_SOCKET, option, struct.pack("ll", 0, 100_000))
        with fails_with(errno.EAGAIN):
            call()
    tell(None)
    sock.send(b"up", MSG_DONTWAIT)
    same(sock.recv(9), b"down")


if __name__ == "__main__":
    main(globals())
