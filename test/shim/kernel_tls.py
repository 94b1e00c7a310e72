"""Scenarios for sockets whose TLS the kernel does: kernel_tls.py NAME...

Each holds on the bare kernel, and must hold under a limit. The far end is another program,
started here. With RATE in the environment, the near end must also keep to that many bytes a second.
"""

import errno
import os
import random
import select
import socket
import struct
import subprocess
import sys
import time

SOL_TLS, TCP_ULP, TX, RX, SET_TYPE = 282, 31, 1, 2, 1
ALERT, HANDSHAKE, DATA = 21, 22, 23
RECORD_MAX = 16384
RATE = int(os.environ.get("RATE", 0))
PAYLOAD = random.Random(1).randbytes(400_000)
# TLS 1.3 and AES-128-GCM, then the IV, key, salt and sequence number.
KEYS = struct.pack("HH", 0x0304, 51) + bytes(8) + bytes(range(16)) + bytes(12)
MIXED = [(DATA, 30_000), (HANDSHAKE, 6000), (DATA, 100), (HANDSHAKE, RECORD_MAX), (DATA, 50_000),
         (HANDSHAKE, 5), (DATA, 1), (ALERT, 2)]


def secure(sock):
    sock.setsockopt(socket.IPPROTO_TCP, TCP_ULP, b"tls")
    for way in TX, RX:
        sock.setsockopt(SOL_TLS, way, KEYS)
    return sock


def send(sock, kind, data):
    while data:
        select.select([], [sock], [])
        try:
            sent = sock.sendmsg([data], [(SOL_TLS, SET_TYPE, bytes([kind]))])
        except BlockingIOError:
            continue
        assert kind == DATA or sent == len(data), f"{sent} of {len(data)} bytes of type {kind}"
        data = data[sent:]


def send_all(sock, records):
    offset = 0
    for kind, size in records:
        send(sock, kind, PAYLOAD[offset:offset + size])
        offset += size


def receive_all(sock, size=65536, flags=0):
    """Returns the types and sizes up to the end of the stream, with runs of data as one."""
    records, offset = [], 0
    while True:
        if not sock.getblocking():
            assert select.select([sock], [], [], 30)[0], "never ready"
        try:
            data, control, _, _ = sock.recvmsg(size, 64, flags)
        except BlockingIOError:
            continue
        if not data:
            return records
        assert data == PAYLOAD[offset:offset + len(data)], f"wrong bytes at {offset}"
        offset += len(data)
        kind = control[0][2][0]
        before = records.pop()[1] if kind == DATA and records and records[-1][0] == DATA else 0
        records.append((kind, before + len(data)))


def far_end():
    """Announces a port, and then evaluates each line of its input."""
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    sock = secure(listener.accept()[0])
    print("secure", flush=True)
    for line in sys.stdin:
        print(repr(eval(line)), flush=True)


class Link:
    def __init__(self, blocking=True):
        self.far = subprocess.Popen([sys.executable, "-IS", __file__, "far_end"], text=True,
                                    env={"BWTHROTTLE_DISABLE": "1"},
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.near = secure(socket.create_connection(("127.0.0.1", int(self.answer()))))
        self.near.setblocking(blocking)
        self.answer()

    def tell(self, expression):
        print(expression, file=self.far.stdin, flush=True)
        self.start = time.monotonic()

    def answer(self):
        return self.far.stdout.readline().strip()

    def feed(self, records):
        self.tell(f"send_all(sock, {records}), sock.shutdown(socket.SHUT_WR)")

    def check_paced(self, size):
        took, due = time.monotonic() - self.start, size / RATE if RATE else 0
        # The burst, and the last records, which are paid for afterwards.
        least = due - 0.1 - 3 * RECORD_MAX / RATE if RATE else 0
        assert least <= took <= 2 * due + 10, f"{size} bytes took {took:.2f} s"


def total(records):
    return sum(size for _, size in records)


def check_upload(blocking):
    link = Link(blocking)
    link.tell("receive_all(sock)")
    send_all(link.near, MIXED)
    link.check_paced(total(MIXED))
    link.near.shutdown(socket.SHUT_WR)
    assert (got := link.answer()) == repr(MIXED), got


def check_download(blocking, **how):
    link = Link(blocking)
    link.feed(MIXED)
    assert (got := receive_all(link.near, **how)) == MIXED, got
    link.check_paced(total(MIXED))


def upload():
    check_upload(True)


def nonblocking_upload():
    check_upload(False)


def download():
    check_download(True)


def nonblocking_download():
    check_download(False)


def download_waiting_for_all():
    check_download(True, size=len(PAYLOAD), flags=socket.MSG_WAITALL)


def all_is_received_past_the_hang_up():
    link = Link()
    link.feed([(DATA, 60_000)])
    link.answer()
    assert link.near.recv(40_000, socket.MSG_WAITALL) == PAYLOAD[:40_000]
    assert link.near.recv(20_000, socket.MSG_WAITALL) == PAYLOAD[40_000:60_000]


def a_peek_is_received_whole():
    link = Link()
    link.tell(f"send_all(sock, {[(DATA, 40_000)]})")
    link.answer()
    while len(link.near.recv(40_000, socket.MSG_PEEK)) < 40_000:
        time.sleep(0.05)
    assert link.near.recv(40_000) == PAYLOAD[:40_000]


def an_inherited_socket_is_known_for_what_it_is():
    link = Link()
    link.feed(MIXED)
    subprocess.run([sys.executable, "-IS", __file__, "heir"], stdin=link.near, check=True)


def heir():
    assert (got := receive_all(socket.socket(fileno=0))) == MIXED, got


def a_silent_peer_times_out():
    link = Link()
    link.near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 300_000))
    start = time.monotonic()
    try:
        link.near.recvmsg(100, 64)
    except BlockingIOError:
        assert 0.28 <= time.monotonic() - start < 5
    else:
        raise AssertionError("something came")


def a_file_is_sent():
    link = Link()
    link.tell("receive_all(sock)")
    with os.fdopen(os.memfd_create("payload"), "w+b") as file:
        file.write(PAYLOAD[:150_000])
        file.seek(0)
        assert link.near.sendfile(file) == 150_000
    link.check_paced(150_000)
    link.near.shutdown(socket.SHUT_WR)
    assert (got := link.answer()) == repr([(DATA, 150_000)]), got


def a_quota_ends_within_a_record():
    """Needs a quota of 20,000 bytes."""
    link, received = Link(), 0
    link.feed([(DATA, 30_000)])
    link.answer()
    try:
        while data := link.near.recv(65536):
            received += len(data)
    except OSError as error:
        assert error.errno == errno.EDQUOT, error
    assert received == 20_000, received


def is_offered():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        secure(socket.create_connection(listener.getsockname()))


for name in sys.argv[1:]:
    globals()[name]()
