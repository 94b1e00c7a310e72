"""What a connection carries, and how it ends."""
from harness import *


def half_close():
    child, peer = serve_child(half_close_inside)
    same(read_until_end(peer), (b"question", 0))
    peer.sendall(DATA)
    peer.close()
    finish(child)


def half_close_inside(address):
    sock = dial(address)
    sock.sendall(b"question")
    sock.shutdown(socket.SHUT_WR)
    same(read_until_end(sock), (DATA, 0))


def reset_by_peer():
    child, peer = serve_child(reset_by_peer_inside)
    hear(child)
    peer.sendall(DATA[:20_000])
    reset(peer)
    finish(child)


def reset_by_peer_inside(address):
    sock = dial(address)
    tell("connected")
    same(read_until_end(sock), (DATA[:20_000], errno.ECONNRESET))


def reset_during_write():
    child, peer = serve_child(reset_during_write_inside)
    peer.recv(1)
    reset(peer)
    finish(child)


def reset_during_write_inside(address):
    sock = dial(address)
    with fails_with(errno.ECONNRESET):
        while True:
            sock.sendall(DATA)


def reset_by_program():
    child, peer = serve_child(reset_by_program_inside)
    same(read_until_end(peer), (b"hello", errno.ECONNRESET))
    finish(child)


def reset_by_program_inside(address):
    sock = dial(address)
    sock.sendall(b"hello")
    reset(sock)


def urgent_data():
    child, peer = serve_child(urgent_data_inside)
    select.select([], [], [peer])
    same(peer.recv(1, socket.MSG_OOB), b"!")
    same(read_until_end(peer), (b"beforeafter", 0))
    finish(child)


def urgent_data_inside(address):
    sock = dial(address)
    sock.send(b"before!", socket.MSG_OOB)
    sock.send(b"after")


def fast_open():
    server, address = listen()
    child = start(fast_open_inside, address)
    for _ in "sendto", "sendmsg", "TCP_FASTOPEN_CONNECT":
        same(read_until_end(server.accept()[0]), (DATA[:60_000], 0))
    finish(child)


def fast_open_inside(address):
    with socket.socket() as sock:
        sock.sendall(DATA[sock.sendto(DATA[:100], socket.MSG_FASTOPEN, address):60_000])
    with socket.socket() as sock:
        sock.sendall(DATA[sock.sendmsg([DATA[:100]], [], socket.MSG_FASTOPEN, address):60_000])
    with socket.socket() as sock:
        sock.setsockopt(IPPROTO_TCP, 30, 1)
        sock.connect(address)
        sock.sendall(DATA[:60_000])


def unix_sockets():
    finish(start(unix_sockets_inside))


def unix_sockets_inside():
    server = socket.socket(socket.AF_UNIX)
    server.bind("")
    server.listen()
    client = socket.socket(socket.AF_UNIX)
    client.connect(server.getsockname())
    accepted = server.accept()[0]
    credentials = client.getsockopt(SOL_SOCKET, socket.SO_PEERCRED, 12)
    same(struct.unpack("iii", credentials)[0], os.getpid())
    relay = relay_for(os.getpid())
    os.kill(relay, signal.SIGSTOP)
    client.sendall(DATA[:50_000])
    client.sendmsg([b"end"])
    same(accepted.recv(50_003, socket.MSG_WAITALL), DATA[:50_000] + b"end")
    os.kill(relay, signal.SIGCONT)


def delivery():
    child, peer = serve_child(delivery_inside)
    same(hear(child), "written")
    # A reply to a closed socket must not cost the bytes that it still holds.
    peer.sendall(b"thanks")
    finish(child, 7)
    peer.setblocking(False)
    same(read_until_end(peer)[0], DATA[:12_000])


def delivery_inside(address):
    with dial(address) as sock:
        sock.sendall(DATA[:12_000])
    tell("written")
    os._exit(7)


def closed_while_paused():
    child, peer = serve_child(closed_while_paused_inside)
    control("pause")
    tell("paused", child)
    written, program = hear(child)

    def program_has_sent_all():
        with open("/proc/net/tcp") as table:
            return all(row.split()[4].startswith("00000000") for row in table
                       if row.split()[1].endswith(f":{program:04X}"))

    await_true(program_has_sent_all)
    same(child.poll(), None)
    control("resume")
    same(read_until_end(peer), ((50 * DATA)[:written], 0))
    finish(child)


def closed_while_paused_inside(address):
    sock = dial(address)
    hear()
    sock.setblocking(False)
    written = 0
    while is_writable(sock, 0.1):
        written += sock.send(DATA[written % len(DATA):])
    tell((written, link_ends(sock)[0][1]))


def run_ahead():
    child, peer = serve_child(run_ahead_inside)
    received = []
    threading.Thread(target=lambda: [received.append(len(chunk)) for chunk in
                                     iter(lambda: peer.recv(1 << 16), b"")]).start()
    written = hear(child)
    assert written - sum(received) < 40_000, (written, sum(received))
    finish(child)


def run_ahead_inside(address):
    sock = dial(address)
    sock.sendall(DATA[:100_000])
    tell(100_000)


def raised_limit():
    child, peer = serve_child(raised_limit_inside)
    peer.recv(1)
    began = time.monotonic()
    control("set", "--rate", "off")
    received = 1
    while chunk := peer.recv(1 << 20):
        received += len(chunk)
    same(received, 100 * len(DATA))
    took(began, 0, 1)
    finish(child)


def raised_limit_inside(address):
    dial(address).sendall(100 * DATA)


def inherited_connection():
    server, address = listen()
    for shuts_down in True, False:
        with dial(address) as sock:
            sock.setblocking(shuts_down)
            child = start(inherited_connection_inside, sock.fileno(), sock.getsockname(), address,
                          shuts_down, pass_fds=[sock.fileno()])
        peer = server.accept()[0]
        same(read_until_end(peer), (DATA[:3000], 0))
        if shuts_down:
            peer.sendall(DATA)
            peer.close()
        tell("end", child)
        finish(child)


def inherited_connection_inside(fd, local, peer, shuts_down):
    same(os.get_blocking(fd), shuts_down)
    with socket.socket(fileno=fd) as sock:
        same((sock.getsockname(), sock.getpeername()), (local, peer))
        sock.sendall(DATA[:3000])
        if shuts_down:
            sock.shutdown(socket.SHUT_WR)
            same(read_until_end(sock), (DATA, 0))
    hear()


def inherited_reset():
    server, address = listen()
    sock = dial(address)
    child = start(inherited_reset_inside, sock.fileno(), pass_fds=[sock.fileno()])
    peer = server.accept()[0]
    hear(child)
    peer.sendall(DATA[:20_000])
    reset(peer)
    finish(child)


def inherited_reset_inside(fd):
    tell("ready")
    same(read_until_end(socket.socket(fileno=fd)), (DATA[:20_000], errno.ECONNRESET))


def probes_window(sock):
    """If a segment had been dropped, its timer would be the one for sending that again."""
    return tcp_table()[os.fstat(sock.fileno()).st_ino][5][:2] == "04"


def short_writes_while_paused():
    child, peer = serve_child(short_writes_while_paused_inside)
    control("pause")
    tell("paused", child)
    written, was_probing = hear(child)
    control("resume")
    assert was_probing
    same(read_until_end(peer), (bytes(written), 0))
    finish(child)


def short_writes_while_paused_inside(address):
    """Each is acknowledged by itself, and the kernel rounds up the window that it then offers."""
    sock = dial(address)
    hear()
    sock.setblocking(False)
    written = 0
    while written < 120_000 and is_writable(sock, 0.3):
        written += sock.send(bytes(8000 if written < 64_000 else 500))
        time.sleep(0.05)
    tell((written, probes_window(sock)))


def small_buffers():
    server = socket.socket()
    server.setsockopt(SOL_SOCKET, socket.SO_RCVBUF, 4096)
    server.bind((HOST, 0))
    server.listen()
    child = start(small_buffers_inside, server.getsockname())
    hear(child)
    for _ in range(2):
        read_until_end(server.accept()[0])
    finish(child)


def small_buffers_inside(address):
    """A writer with a small buffer learns soon that its peer has stopped."""
    for is_early in True, False:
        sock = socket.socket()
        if is_early:
            sock.setsockopt(SOL_SOCKET, socket.SO_SNDBUF, 4096)
        sock.connect(address)
        if not is_early:
            sock.setsockopt(SOL_SOCKET, socket.SO_SNDBUF, 4096)
        sock.setblocking(False)
        sent = 0
        while is_writable(sock, 0.3):
            sent += sock.send(DATA[:8192])
        assert sent < 150_000, sent
        assert probes_window(sock)
        sock.close()
    tell("held")


def reset_at_once(sock):
    sock.setsockopt(SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def own_reset():
    finish(start(own_reset_inside))


def own_reset_inside():
    server, address = listen()
    for _ in range(20):
        client = dial(address)
        accepted = server.accept()[0]
        client.send(b"hello")
        reset_at_once(client)
        with fails_with(errno.ENOTCONN):
            accepted.getpeername()
        same(accepted.recv(10, socket.MSG_DONTWAIT), b"hello")


main(globals())
