"""worker.py PORT FLOWS WORK_MS BYTES: downloads BYTES, and works after each read."""

import selectors
import socket
import sys
import time

port, flows, work_ms, wanted = map(int, sys.argv[1:])
sockets = [socket.create_connection(("127.0.0.1", port)) for _ in range(flows)]
selector = selectors.EpollSelector()
for each in sockets:
    each.setblocking(flows == 1)
    selector.register(each, selectors.EVENT_READ)

start = last = time.monotonic()
longest_gap = 0
while wanted > 0:
    for each in sockets if flows == 1 else [key.fileobj for key, _ in selector.select()]:
        wanted -= len(each.recv(1 << 18))
        now = time.monotonic()
        longest_gap, last = max(longest_gap, now - last), now
        if wanted <= 0:
            break
        time.sleep(work_ms / 1000)
print(int((last - start) * 1000), int(longest_gap * 1000))
