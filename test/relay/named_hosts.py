"""Usage: named_hosts.py COMMAND...

In new mount and network namespaces: runs the command beside a web server of 50 kB on port 80.
/etc/hosts has filed.test. The name server has every other name under .test, behind an alias, and at
a new address for each question, but that all under .shared.test have the same. It gives
long.test only over TCP.
"""
import http.server
import itertools
import socketserver
import struct
import subprocess
import sys
import threading

TYPE_A = b"\0\1"
numbers = itertools.count(1)


def answer(query, is_stream):
    question = query[12:query.index(b"\0", 12) + 5]
    address = bytes([127, 2, 0, 1] if b"\6shared" in question else [127, 1, 0, next(numbers)])
    alias = struct.pack("!HHHIH", 0xC00C, 5, 1, 60, 5) + b"\3cdn\0"
    records = [alias, b"\3cdn\0" + struct.pack("!HHIH", 1, 1, 60, 4) + address]
    is_cut = b"\4long" in question and not is_stream
    records *= question[-4:-2] == TYPE_A and not is_cut
    header = query[:2] + struct.pack("!5H", 0x8180 | is_cut << 9, 1, len(records), 0, 0)
    return b"".join([header, question, *records])


class Datagram(socketserver.DatagramRequestHandler):
    def handle(self):
        self.wfile.write(answer(self.packet, False))


class Stream(socketserver.StreamRequestHandler):
    def handle(self):
        reply = answer(self.rfile.read(int.from_bytes(self.rfile.read(2), "big")), True)
        self.wfile.write(struct.pack("!H", len(reply)) + reply)


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 50000\r\n\r\n" + b"x" * 50_000)


subprocess.run(["sh", "-ec", """ip link set lo up
    printf 'nameserver 127.0.0.1\\nsearch test\\n' >resolv.conf
    echo hosts: files dns >nsswitch.conf
    printf '127.0.0.1 localhost\\n127.3.0.1\\tother.test Filed.test # ours\\n' >hosts
    for file in resolv.conf nsswitch.conf hosts; do mount --bind $file /etc/$file; done"""],
               check=True)
web = http.server.ThreadingHTTPServer(("", 80), Page)
web.handle_error = lambda *_: None
for server in (web, socketserver.UDPServer(("127.0.0.1", 53), Datagram),
               socketserver.TCPServer(("127.0.0.1", 53), Stream)):
    threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:]))
