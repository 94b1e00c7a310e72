"""What a program sees of a slow network. See harness.py. Its round trip is RTT_S unless a scenario
says otherwise."""
import statistics
from socket import IPPROTO_UDP, MSG_DONTWAIT, MSG_WAITALL, SOCK_DGRAM

from datagrams import (KB, UDP_SEGMENT, aimed, bound, check_control_messages, drain, message_array,
                       receive_batch, taking)
from harness import *

RTT_S = 0.2
EXCEPTED = "127.0.0.2"
IP_RECVTTL = 12


def trips(count):
    return taking(count * RTT_S - 0.002, (count + 0.4) * RTT_S)


def in_thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def echo(sock):
    sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with sock, contextlib.suppress(OSError):
        while data := sock.recv(1 << 16):
            sock.sendall(data)


def serve_echo(host=HOST):
    server, address = listen(host)
    in_thread(lambda: [in_thread(echo, sock) for sock, _ in iter(server.accept, None)])
    return address


def serve_datagram_echo(host=HOST):
    sock = bound(host)
    in_thread(lambda: [sock.sendto(*got) for got in iter(lambda: sock.recvfrom(1 << 16), None)])
    return sock.getsockname()[:2]


def ping(sock, data=b"ping"):
    sock.sendall(data)
    same(sock.recv(len(data), MSG_WAITALL), data)


def with_echoes(half):
    """The scenario's outer half is a stream echo and a datagram echo."""
    name = half.__name__.removesuffix("_inside")
    globals()[name] = lambda: finish(start(half, serve_echo(), serve_datagram_echo(), launcher))
    return half


def steer(command, verb, *flags):
    launcher[:] = command
    control(verb, *flags, *["--quiet"] * (verb == "set"))


@with_echoes
def round_trips_inside(address, *_):
    with trips(1):
        sock = dial(address)
    sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with trips(1):
        for i in range(50):
            sock.sendall(DATA[i * 100:][:100])
        same(sock.recv(5000, MSG_WAITALL), DATA[:5000])
    with trips(1):
        sock.shutdown(socket.SHUT_WR)
        same(sock.recv(1), b"")
    holder, closed = closed_port()
    with holder, trips(1), fails_with(errno.ECONNREFUSED):
        dial(closed)


def halves():
    child, sock = serve_child(halves_inside)
    sock.sendall(b"hello")
    sent = eval(sock.recv(99))
    took(sent, RTT_S / 2, RTT_S * 0.9)
    sock.sendall(DATA)
    reset(sock)
    tell(time.monotonic(), child)
    finish(child)


def halves_inside(address):
    with trips(2):
        sock = dial(address)
        same(sock.recv(5), b"hello")
    sock.sendall(repr(time.monotonic()).encode())
    same(read_until_end(sock), (DATA, errno.ECONNRESET))
    took(hear(), RTT_S * 0.4, RTT_S * 0.9)


def urgent():
    child, sock = serve_child(urgent_inside)
    select.select([], [], [sock])
    same(sock.recv(1, socket.MSG_OOB), b"!")
    same(read_until_end(sock), (b"beforeafter", 0))
    finish(child)


def urgent_inside(address):
    sock = dial(address)
    sock.send(b"before")
    sock.send(b"!", socket.MSG_OOB)
    sock.send(b"after")


def served():
    child = start(served_inside)
    address = hear(child)
    with trips(2):
        sock = dial(address)
        ping(sock)
    with trips(1):
        ping(sock)
    sock.close()
    finish(child)


def served_inside():
    server, address = listen()
    tell(address)
    echo(server.accept()[0])


def bulk():
    """At 4 MB/s, which is many socket buffers to a round trip."""
    child, sock = serve_child(bulk_inside)
    while sock.recv(1):
        sock.sendall(DATA * 12)
    finish(child)


def bulk_inside(address):
    sock = dial(address)
    # At first, windows of 10 to 320 segments take six round trips. The rest goes at the rate.
    for least_s in 7 * RTT_S + 0.3, RTT_S + 0.54:
        with taking(least_s, least_s + 0.26):
            sock.send(b"?")
            same(sock.recv(len(DATA) * 12, MSG_WAITALL), DATA * 12)


def small_page():
    child, sock = serve_child(small_page_inside)
    same(sock.recv(1), b"?")
    sock.sendall(DATA[:100_000])
    finish(child)


def small_page_inside(address):
    """On fast-4g, where real packets take 0.30 s."""
    with taking(0.28, 0.35):
        sock = dial(address)
        sock.send(b"?")
        same(sock.recv(100_000, MSG_WAITALL), DATA[:100_000])


@with_echoes
def timeouts_inside(address, _, command):
    sending, idle, patient = (dial(address) for _ in range(3))
    sending.setsockopt(IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 500)
    idle.setsockopt(SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT:
        idle.setsockopt(IPPROTO_TCP, option, 1)
    ping(idle)
    with taking(1.95, 2.4):
        steer(command, "offline")
        with taking(0, 0.2), fails_with(errno.ENETUNREACH):
            bound().sendto(b"a question", (HOST, 53))
        with taking(0.5, 0.8):
            sending.send(b"?")
            select.select([sending], [], [])
        select.select([idle], [], [])
    same([error_of(sock) for sock in (sending, idle)], [errno.ETIMEDOUT] * 2)
    steer(command, "online")
    ping(patient)


def push_back():
    """With crossings of up to half a minute, set in mid-run. A latency would bring a window."""
    child, sock = serve_child(push_back_inside)
    hear(child)
    control("set", "--jitter", "60s", "--network-seed", "1", "--quiet")
    tell("write", child)
    written = hear(child)
    assert 60 << 20 < written < 80 << 20, written
    with open(f"/proc/{relay_of(child)}/status") as status:
        peak_kib = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak_kib < 80 << 10, peak_kib
    os.kill(relay_of(child), signal.SIGKILL)
    sock.close()


def push_back_inside(address):
    sock, written = dial(address), 0
    tell("connected")
    hear()
    sock.setblocking(False)
    while written < 200 << 20 and is_writable(sock, 0.5):
        written += sock.send(DATA)
    tell(written)


def own_server():
    """Up at 50 kB/s, and down at 400 kB/s."""
    finish(start(own_server_inside))


def own_server_inside():
    server, address = listen()
    with trips(1):
        client = dial(address)
    accepted = server.accept()[0]
    for least_s in 4 * RTT_S + 0.1, RTT_S + 0.44:  # the first opens the window
        with taking(least_s, least_s + 0.21):
            client.send(b"?")
            accepted.recv(1)
            in_thread(accepted.sendall, DATA)
            same(client.recv(len(DATA), MSG_WAITALL), DATA)

    service = bound()
    sock = aimed(service.getsockname())
    with taking(RTT_S + 0.09, RTT_S + 0.3):
        sock.send(b"?")
        asker = service.recvfrom(1)[1]
        for _ in range(60):
            service.sendto(KB, asker)
        same([sock.recv(2000) for _ in range(60)], [KB] * 60)


def excepted():
    finish(start(excepted_inside, serve_echo(EXCEPTED), serve_datagram_echo(EXCEPTED), launcher))


def excepted_inside(address, datagram_address, command):
    steer(command, "offline")
    with taking(0, RTT_S * 0.9):
        ping(dial(address), DATA[:60_000])
        ping(aimed(datagram_address))
    with fails_with(errno.ENETUNREACH):
        dial((HOST, address[1]))


@with_echoes
def live_inside(address, datagram_address, command):
    """It starts without a slow network."""
    socks = dial(address), aimed(datagram_address)
    for flags, count in (("--latency", "200ms"), 1), (("--network", "off"), 0):
        steer(command, "set", *flags)
        for sock in socks:
            with trips(count):
                ping(sock)
    steer(command, "set", "--loss", "100%")
    for sock in socks:
        sock.send(b"late")
    same(select.select(socks, [], [], 0.2)[0], [])
    steer(command, "set", "--loss", "0%")
    same(socks[0].recv(4), b"late")
    ping(socks[1])


@with_echoes
def outage_inside(address, datagram_address, command):
    """For longer than the relay waits for a side that takes nothing."""
    sock, datagrams = dial(address), aimed(datagram_address)
    sock.sendall(DATA[:20_000])
    steer(command, "offline")
    with fails_with(errno.ENETUNREACH):
        dial(address)
    datagrams.send(b"dropped")
    writer = in_thread(lambda: (sock.sendall(DATA[20_000:]), sock.shutdown(socket.SHUT_WR)))
    time.sleep(RTT_S)
    got = b"".join(drain(sock))
    same(select.select([sock, datagrams], [], [], 2.2)[0], [])
    steer(command, "online")
    same(read_until_end(sock), (DATA[len(got):], 0))
    same(got, DATA[:len(got)])
    writer.join()
    ping(datagrams)


def ending_offline():
    child, sock = serve_child(ending_offline_inside, launcher, b"")
    with taking(0, 3):
        finish(child)
    same(read_until_end(sock), (b"", 0))


def ending_offline_inside(address, command, last_words):
    sock = dial(address)
    steer(command, "offline")
    sock.sendall(last_words)
    tell("written")


def last_words_offline():
    child, sock = serve_child(ending_offline_inside, launcher, DATA[:3000])
    hear(child)
    same(select.select([sock], [], [], 0.5)[0], [])
    control("online")
    same(read_until_end(sock), (DATA[:3000], 0))
    finish(child)


@with_echoes
def loss_ends_inside(address, _, command):
    socks = [dial(address) for _ in range(10)]
    steer(command, "set", "--loss", "90%")
    for sock in socks:
        sock.sendall(b"ping")
    pending = [begin_dial(address) for _ in range(10)]
    time.sleep(0.3)
    steer(command, "set", "--loss", "0%")
    with taking(0, 2):
        for sock in socks:
            same(select.select([sock], [], [], STALL_S)[0] and sock.recv(4), b"ping")
        same([is_writable(sock, STALL_S) for sock in pending], [True] * 10)


def own_client():
    """Each client has 200 kB/s."""
    finish(start(own_client_inside))


def own_client_inside():
    server, address = listen()
    client = dial(address)
    with taking(0.9, 1.3):
        in_thread(server.accept()[0].sendall, DATA)
        same(client.recv(len(DATA), MSG_WAITALL), DATA)


@with_echoes
def changed_socket_inside(_, address, __):
    """Each answer comes to the port that asked."""
    def moved(sock):
        with sock:
            return sock.dup()

    def shut(sock):
        sock.shutdown(socket.SHUT_WR)
        return sock

    def segmenting(sock):
        sock.setsockopt(IPPROTO_UDP, UDP_SEGMENT, 2)
        return sock

    for change in moved, shut, segmenting:
        sock = aimed(address)
        sock.send(b"whole")
        sock = change(sock)
        same(select.select([sock], [], [], STALL_S)[0] and sock.recv(9), b"whole")
        same(sock.getsockopt(SOL_SOCKET, socket.SO_REUSEADDR), 0)
    sock = aimed(address)
    if os.fork() == 0:
        sock.send(b"forked")
        os._exit(0)
    same(select.select([sock], [], [], STALL_S)[0] and sock.recv(9), b"forked")


@with_echoes
def changing_class_inside(_, address, __):
    sock, answers = bound(), []
    sock.settimeout(1)
    for i in range(1500):
        sock.setsockopt(IPPROTO_IP, socket.IP_TOS, i % 2 * 32)
        sock.sendto(b"?", address)
        while select.select([sock], [], [], 0.0003)[0]:
            answers.append(sock.recv(1))
    while len(answers) < 1500:
        answers.append(sock.recv(1))


def hop_limits():
    sock = bound()
    sock.setsockopt(IPPROTO_IP, IP_RECVTTL, 1)
    child = start(hop_limits_inside, sock.getsockname())
    same([sock.recvmsg(1, 99)[1][0][2][0] for _ in range(3)], [1, 2, 3])
    tell("done", child)
    finish(child)


def hop_limits_inside(address):
    sock = aimed(address)
    for hops in 1, 2, 3:
        sock.setsockopt(IPPROTO_IP, socket.IP_TTL, hops)
        sock.send(b"?")
    hear()


@with_echoes
def same_port_inside(_, address, __):
    sock = socket.socket(type=SOCK_DGRAM)
    sock.bind((EXCEPTED, address[1]))
    with trips(1):
        sock.sendto(b"?", address)
        sock.recv(1)


def select_offline():
    child = start(select_offline_inside)
    address = hear(child)
    control("offline")
    aimed(address).send(b"?")
    same(select.select([child.stdout], [], [], STALL_S)[0] and hear(child), "returned")
    finish(child)


def select_offline_inside():
    sock = bound()
    tell(sock.getsockname())
    select.select([sock], [], [])
    sock.recv(1)
    tell("returned")


def quota():
    """Of 30 kB, which is spent while its bytes are on their way."""
    child, sock = serve_child(quota_inside)
    same(read_until_end(sock), (DATA[:30_000], errno.ECONNRESET))
    finish(child)


def quota_inside(address):
    sock = dial(address)
    with fails_with(errno.ECONNRESET, errno.EPIPE):
        sock.sendall(DATA)
        sock.recv(1)


@with_echoes
def jitter_inside(address, *_):
    """With a round trip of 30 ms, give or take 20."""
    sock, times = dial(address), []
    sock.setsockopt(IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for _ in range(25):
        began = time.monotonic()
        ping(sock)
        times.append(time.monotonic() - began)
    assert min(times) >= 0.010 and statistics.stdev(times) > 0.004, times
    took(time.monotonic() - statistics.median(times), 0.022, 0.040)
    for i in range(300):
        sock.sendall(DATA[i * 10:][:10])
        time.sleep(0.0005)
    same(sock.recv(3000, MSG_WAITALL), DATA[:3000])


@with_echoes
def lossy_stream_inside(address, *_):
    """With 3% lost and a round trip of 20 ms: about seven segments to a round trip."""
    sock = dial(address)
    with taking(0.25, 2.5):
        ping(sock, DATA)


@with_echoes
def datagram_trips_inside(_, address, *__):
    sock = aimed(address)
    with trips(1):
        with taking(0, RTT_S / 2):
            for i in range(50):
                sock.send(DATA[i:][:i])
        same([sock.recv(99) for _ in range(50)], [DATA[i:][:i] for i in range(50)])

    buffers = [ctypes.create_string_buffer(KB[:size], size) for size in (10, 20, 30)]
    name = ctypes.create_string_buffer(struct.pack("H", AF_INET) + struct.pack("!H", address[1]) +
                                       socket.inet_aton(HOST), 16)
    headers, _parts = message_array(buffers, [name] * 3)
    with trips(1):
        same(libc.sendmmsg(sock.fileno(), headers, 3, 0), 3)
        same([header[-1] for header in struct.iter_unpack("PIPNPNi0PI0P", headers.raw[:-1])],
             [10, 20, 30])
        sock.sendmsg([DATA[:2500]], [(IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", 1000))])
        same([len(sock.recv(9999)) for _ in range(6)], [10, 20, 30, 1000, 1000, 500])
    with trips(1):
        check_control_messages(HOST, IPPROTO_IP, (8, 13), socket.IP_TOS)


def datagram_errors():
    finish(start(datagram_errors_inside))


def datagram_errors_inside():
    sock = socket.socket(type=SOCK_DGRAM)
    with fails_with(errno.EDESTADDRREQ):
        sock.send(b"x")
    with fails_with(errno.EACCES):
        sock.sendto(b"x", ("127.255.255.255", 9))
    with fails_with(errno.EMSGSIZE):
        sock.sendto(DATA[:65_508], (HOST, 9))
    with bound() as gone:
        sock.connect(gone.getsockname())
    with trips(1), fails_with(errno.ECONNREFUSED):
        sock.send(b"x")
        sock.recv(1)


def parting_datagram():
    receiver = bound()
    child = start(parting_datagram_inside, receiver.getsockname())
    sender, sent = hear(child)
    finish(child)
    same(receiver.recvfrom(99, MSG_DONTWAIT), (b"bye", sender))
    took(sent, RTT_S, 2 * RTT_S)


def parting_datagram_inside(address):
    sent = time.monotonic()
    with bound() as sock:
        sock.sendto(b"bye", address)
        own = sock.getsockname()
    with socket.socket(type=SOCK_DGRAM) as again:
        again.bind(own)
    tell((own, sent))


def lose_some(how):
    """Which of 400 numbered datagrams reach the peer, and which of 400 reach the program."""
    peer = bound()
    child = start(lose_some_inside, peer.getsockname(), how)
    address = hear(child)
    for i in range(400):
        peer.sendto(b"%d" % i, address)
    tell("sent", child)
    received = hear(child)
    finish(child)
    return drain(peer), received


def lose_some_inside(address, how):
    sock = aimed(address)
    sock.setsockopt(SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    if how == "batches":
        for _ in range(10):
            sock.sendmsg([DATA[:400]], [(IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", 10))])
    else:
        for i in range(400):
            sock.send(b"%d" % i)
    tell(sock.getsockname())
    hear()
    tell(range(sum(iter(lambda: receive_batch(sock, 16, MSG_DONTWAIT), -1))) if how == "batches"
         else drain(sock))


def datagram_loss():
    """With 25% lost, under a seed."""
    first, batches = lose_some("singly"), lose_some("batches")
    for survivors in (*first, *batches):
        assert 265 < len(survivors) < 335, len(survivors)
    assert first[0] != first[1] and len(batches[0]) % 40 != 0
    same(lose_some("singly"), first)
    launcher[-1] += "1"
    assert lose_some("singly") != first


@with_echoes
def select_then_block_inside(_, address, *__):
    """With 30% lost each way. A reply that vanished after the select would hang it."""
    sock, answers = aimed(address), 0
    for _ in range(40):
        sock.send(b"ping")
        if select.select([sock], [], [], 0.03)[0]:
            answers += sock.recv(9) == b"ping"
    assert 12 <= answers <= 28, answers


if __name__ == "__main__":
    main(globals())
