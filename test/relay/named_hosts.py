"""Usage: named_hosts.py COMMAND...

In new mount and network namespaces: runs the command beside a web server of 50 kB on port 80.
/etc/hosts has filed.test. The name server has every other name under .test, behind an alias, and at
a new address for each question, but that all under .shared.test have the same.
"""
import http.server
import itertools
import socket
import struct
import subprocess
import sys
import threading

TYPE_A = b"\0\1"


def answer(sock):
    for number in itertools.count(1):
        query, client = sock.recvfrom(512)
        question = query[12:query.index(b"\0", 12) + 5]
        address = bytes([127, 2, 0, 1] if b"\6shared" in question else [127, 1, 0, number])
        alias = struct.pack("!HHHIH", 0xC00C, 5, 1, 60, 5) + b"\3cdn\0"
        records = [alias, b"\3cdn\0" + struct.pack("!HHIH", 1, 1, 60, 4) + address]
        records *= question[-4:-2] == TYPE_A
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        sock.sendto(b"".join([header, question, *records]), client)


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 50000\r\n\r\n" + b"x" * 50_000)


subprocess.run(["sh", "-ec", """ip link set lo up
    printf 'nameserver 127.0.0.1\\nsearch test\\n' >resolv.conf
    echo hosts: files dns >nsswitch.conf
    printf '127.0.0.1 localhost\\n127.3.0.1\\tother.test Filed.test # ours\\n' >hosts
    for file in resolv.conf nsswitch.conf hosts; do mount --bind $file /etc/$file; done"""],
               check=True)
names = socket.socket(type=socket.SOCK_DGRAM)
names.bind(("127.0.0.1", 53))
threading.Thread(target=answer, args=[names], daemon=True).start()
web = http.server.ThreadingHTTPServer(("", 80), Page)
web.handle_error = lambda *_: None
threading.Thread(target=web.serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:]))
