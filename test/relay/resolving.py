"""Usage: resolving.py COMMAND...

In new mount and network namespaces: runs the command with a name server that gives ADDRESS for
every name.
"""
import socket
import struct
import subprocess
import sys
import threading

ADDRESS = "127.1.2.3"
TYPE_A = b"\0\1"


def serve(sock):
    while True:
        query, client = sock.recvfrom(512)
        question = query[12:query.index(b"\0", 12) + 5]
        answers = [struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(ADDRESS)]
        answers *= question[-4:-2] == TYPE_A
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(answers), 0, 0)
        sock.sendto(b"".join([header, question, *answers]), client)


subprocess.run(["sh", "-ec", """ip link set lo up
    echo nameserver 127.0.0.1 >resolv.conf
    echo hosts: dns >nsswitch.conf
    for file in resolv.conf nsswitch.conf; do mount --bind $file /etc/$file; done"""], check=True)
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
threading.Thread(target=serve, args=[server], daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:]))
