"""A network for each peer, and faults. See harness.py. The inner half steers its own pool."""
import json
from socket import MSG_WAITALL

from datagrams import KB, aimed, taking
from harness import *
from network import in_thread, ping, serve_datagram_echo, serve_echo, steer

OTHER = "127.0.0.2"


def serve_data():
    def send(sock):
        with sock, contextlib.suppress(OSError):
            sock.sendall(DATA)

    server, address = listen()
    in_thread(lambda: [in_thread(send, sock) for sock, _ in iter(server.accept, None)])
    return address


def with_servers(half):
    """The outer half is an echo at each of two addresses, and a server that sends DATA."""
    name = half.__name__.removesuffix("_inside")
    globals()[name] = lambda: finish(
        start(half, serve_echo(), serve_echo(OTHER), serve_data(), launcher))
    return half


def port_of(address):
    return f":{address[1]}"


@with_servers
def apart_inside(near, far, *_):
    """The job has 100 ms, and OTHER 300 ms."""
    for address, seconds in (near, 0.1), (far, 0.3):
        with taking(2 * seconds, 2 * seconds + 0.09):
            ping(dial(address))


@with_servers
def only_inside(near, far, *_):
    with taking(0, 0.15):
        ping(dial(near))
    with taking(0.4, 0.5):
        ping(dial(far))


def ways():
    child, sock = serve_child(ways_inside)
    took(eval(sock.recv(99)), 0.3, 0.36)
    sock.sendall(repr(time.monotonic()).encode())
    finish(child)


def ways_inside(address):
    sock = dial(address)
    sock.sendall(repr(time.monotonic()).encode())
    took(eval(sock.recv(99)), 0.05, 0.11)


@with_servers
def live_inside(near, far, _, command):
    one, other = dial(near), dial(far)
    steer(command, "set", "--match", OTHER, "--latency", "200ms")
    with taking(0.2, 0.29):
        ping(one)
        ping(other)
    steer(command, "set", "--match", OTHER, "--down", "100kB")
    with taking(0.55, 1):
        ping(other, DATA[:50_000])
    steer(command, "unset", "--match", OTHER)
    with taking(0, 0.15):
        ping(other, DATA[:50_000])


@with_servers
def outage_inside(near, far, _, command):
    one, other = dial(near), dial(far)
    steer(command, "offline", "--match", port_of(far))
    with fails_with(errno.ENETUNREACH):
        dial(far)
    other.send(b"?")
    ping(one)
    same(select.select([other], [], [], 0.2)[0], [])
    steer(command, "online", "--match", port_of(far))
    same(other.recv(1), b"?")

    steer(command, "reset", "--match", port_of(far))
    with taking(0, 0.1), fails_with(errno.ECONNRESET):
        other.recv(1)
    ping(one)
    ping(dial(far))
    steer(command, "reset")
    with fails_with(errno.ECONNRESET):
        ping(one)


def check_faults(connect, command):
    def under(fault):
        steer(command, "set", "--fault", fault)
        return connect()

    for size in 0, 1, 65536, len(DATA) - 1:
        same(read_until_end(under(f"close:{size}")), (DATA[:size], 0))
    for size in 1, 65536, len(DATA):
        same(read_until_end(under(f"reset:{size}")), (DATA[:size], errno.ECONNRESET))
    same(read_until_end(under("reset:1M")), (DATA, 0))
    with fails_with(errno.ECONNRESET):
        under("reset").recv(1)

    sock = under("stall:1000")
    same(sock.recv(1000, MSG_WAITALL), DATA[:1000])
    same(select.select([sock], [], [], 0.3)[0], [])
    steer(command, "set", "--fault", "none")
    same(read_until_end(sock), (DATA[1000:], 0))

    sock = under("slow-close:300ms")
    same(sock.recv(len(DATA), MSG_WAITALL), DATA)
    with taking(0.25, 0.4):
        same(sock.recv(1), b"")
    same(select.select([under("stall")], [], [], 0.1)[0], [])


@with_servers
def faults_inside(near, _, source, command):
    check_faults(lambda: dial(source), command)
    steer(command, "set", "--fault", "reset:1")
    sock = begin_dial(source)
    time.sleep(0.2)
    same(error_of(sock), 0)
    sock.setblocking(True)
    same(read_until_end(sock), (DATA[:1], errno.ECONNRESET))

    steer(command, "set", "--fault", "reset")
    connected = 0
    for _ in range(10):
        sock = begin_dial(near)
        is_writable(sock, 1)
        time.sleep(0.002)
        if error_of(sock) == 0:  # unless this process had no core for 50 ms
            connected += 1
            sock.setblocking(True)
            with fails_with(errno.ECONNRESET):
                ping(sock)
    assert connected >= 7, connected

    steer(command, "set", "--fault", "refuse")
    with fails_with(errno.ECONNREFUSED):
        dial(near)
    sock = begin_dial(near)
    is_writable(sock, 1)
    same(error_of(sock), errno.ECONNREFUSED)

    for fault, error in ("reset:300ms", errno.ECONNRESET), ("close:300ms", 0):
        steer(command, "set", "--fault", fault)
        with taking(0.295, 0.37):
            sock = dial(near)
            ping(sock)
            same(read_until_end(sock), (b"", error))

    steer(command, "set", "--fault", "slice:700")
    sock, got = dial(source), b""
    time.sleep(0.1)
    while chunk := sock.recv(1 << 16):
        assert len(chunk) <= 700, len(chunk)
        got += chunk
    same(got, DATA)


def own_faults():
    finish(start(own_faults_inside, launcher))


def own_faults_inside(command):
    address = serve_data()
    check_faults(lambda: dial(address), command)


def served_faults():
    child = start(served_faults_inside)
    address = hear(child)
    check_faults(lambda: dial(address), list(launcher))
    tell("done", child)
    finish(child)


def served_faults_inside():
    tell(serve_data())
    hear()


def shares():
    def run(seed):
        child = start(shares_inside, address, seed, launcher)
        pattern = hear(child)
        finish(child)
        with open("summary") as file:
            summary = json.loads(file.readlines()[-1])
        good = sum(pattern)
        same(summary["rules"][0], dict(match="tcp", up_bytes=4 * good, down_bytes=4 * good,
                                       connections=good, failed_connects=200 - good,
                                       faults=200 - good))
        assert 25 <= 200 - good <= 75, good
        return pattern, summary["seed"]

    address = serve_echo()
    pattern, seed = run(None)
    same(run(seed), (pattern, seed))
    assert run(seed + 1)[0] != pattern


def shares_inside(address, seed, command):
    def works():
        with contextlib.suppress(ConnectionRefusedError), dial(address) as sock:
            ping(sock)
            return True
        return False

    if seed is not None:
        steer(command, "set", "--network-seed", str(seed))
    tell([works() for _ in range(200)])


@with_servers
def scenario_inside(near, *_):
    """It is online for the last 300 ms of each second."""
    def await_change(is_online):
        while True:
            with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as sock:
                if (sock.connect_ex(near) != errno.ENETUNREACH) == is_online:
                    return time.monotonic()
            time.sleep(0.001)

    with fails_with(errno.ENETUNREACH):
        dial(near)
    began = await_change(True)
    for is_online, seconds in (False, 0.3), (True, 1), (False, 1.3):
        await_change(is_online)
        took(began, seconds - 0.015, seconds + 0.015)


def trace():
    def flood(sock):
        with contextlib.suppress(OSError):
            while True:
                sock.sendall(DATA)

    server, address = listen()
    in_thread(lambda: [in_thread(flood, sock) for sock, _ in iter(server.accept, None)])
    finish(start(trace_inside, address, serve_datagram_echo()))


def trace_inside(address, datagram_address):
    """Down, each second has 500 chances in its first half. Up, there is one in each 10 ms."""
    socks, got = [dial(address), dial(address)], [0, 0]
    sock = aimed(datagram_address)
    while select.select(socks, [], [], 0.2)[0]:  # until the first gap
        for each in select.select(socks, [], [], 0)[0]:
            each.recv(1 << 20)
    ready = select.select(socks, [], [])[0]
    with taking(0.68, 0.75):
        while ready:
            for each in ready:
                got[socks.index(each)] += len(each.recv(1 << 20))
            ready = select.select(socks, [], [], 0.2)[0]
    assert 735_000 <= sum(got) <= 750_000 and min(got) > 250_000, got
    for each in socks:
        each.close()
    with taking(0.39, 1.1):
        for _ in range(60):
            sock.send(KB)
        same([sock.recv(2000) for _ in range(60)], [KB] * 60)


def trace_up():
    """One chance in each 20 ms. The server delays its ACKs, as one does that also answers."""
    child, sock = serve_child(trace_up_inside)
    sizes = []
    while sum(sizes) < 50 * 1500:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)
        sizes.append(len(sock.recv(1 << 20)))
    finish(child)
    assert sizes.count(1500) >= 35, sizes


def trace_up_inside(address):
    with dial(address) as sock:
        sock.sendall(bytes(50 * 1500))


if __name__ == "__main__":
    main(globals())
