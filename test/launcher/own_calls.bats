#!/usr/bin/env bats
# Dynamically linked programs with system calls of their own.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/pools

# Its number comes from a register, so no search finds it.
UNFORESEEN=$PROGRAMS/inline_calls

# build NAME PADDING: a downloader whose recvfrom is its own, with that many bytes of other code.
build() {
    [[ $(uname -m) == @(x86_64|aarch64) ]] || skip "no such code is searched for on this machine"
    cc -O2 -DPADDING="\"$2\"" "$ROOT/test/launcher/own_recvfrom.c" -o "$1"
}

@test "one that names a socket call is handed over and limited, whether it is small or large" {
    need_relay
    serve 150K
    build small 0
    build large 200000
    for program in small large large; do
        timed run -0 "$BWTHROTTLE" -r 300k sh -c '"$0" "$1" >got' "./$program" "$PORT"
        assert_output ""
        cmp got served
        assert_took_about 450
    done
}

@test "a file that changes is searched again" {
    need_relay
    build other 200000
    cp /bin/bash program
    run -0 "$BWTHROTTLE" -r 1M ./program -c 'grep ^Seccomp: /proc/self/status'
    assert_output "$(grep ^Seccomp: /proc/self/status)"
    cat other >program
    serve 1K
    run -0 "$BWTHROTTLE" -r 1M --engine preload sh -c './program "$0" >got' "$PORT"
    assert_output --regexp '^bwthrottle: "program" uses sockets by system calls of its own.*--engine relay$'
}

@test "bytes that pass by another route go to the totals, and get one line for the job" {
    need jq
    serve 200K
    run -0 "$BWTHROTTLE" -r 10k --stats stats sh -c '"$0" read "$1" >one; "$0" read "$1" >two' \
        "$UNFORESEEN" "$PORT"
    assert_output --regexp '^bwthrottle: "inline_calls" has moved bytes that were not limited.*--engine relay$'
    assert_equal "${#lines[@]}" 1
    assert_between "$(jq -s 'map(.down.bytes) | add' stats)" 409600 409602
}

@test "they spend the quota" {
    serve 200K
    run "$BWTHROTTLE" --quota 150K sh -c '"$0" read "$2" >one; "$1" "$2" >two' \
        "$UNFORESEEN" "$PROGRAMS/download" "$PORT"
    assert_failure
    cmp one served
    [[ ! -s two ]]
}

@test "excepted traffic gets no line, nor do bytes that another process of the job has counted" {
    serve 200K
    run -0 "$BWTHROTTLE" -r 1M --except loopback sh -c '"$0" read "$1" >got' "$UNFORESEEN" "$PORT"
    assert_output ""
    run -0 "$BWTHROTTLE" -r 10M bash -c 'exec 5</dev/tcp/127.0.0.1/$0; cat <&5 >got; exec 5<&-' "$PORT"
    assert_output ""
    cmp got served
    run -0 "$BWTHROTTLE" -r 10M "$PYTHON" -Sc 'import os, socket, sys
ours, theirs = socket.socketpair()
if os.fork() == 0:
    passed = socket.socket(fileno=socket.recv_fds(theirs, 1, 1)[1][0])
    passed.recv(204800, socket.MSG_WAITALL)
    os._exit(0)
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as sock:
    socket.send_fds(ours, [b"x"], [sock.fileno()])
    os.wait()' "$PORT"
    assert_output ""
}

@test "nor do the bytes of a socket that went to that process through sendmmsg" {
    serve 200K
    run -0 "$BWTHROTTLE" -r 10M "$PYTHON" -Sc 'import ctypes, os, socket, struct, sys
ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
if os.fork() == 0:
    passed = socket.socket(fileno=socket.recv_fds(theirs, 1, 1)[1][0])
    passed.recv(204800, socket.MSG_WAITALL)
    os._exit(0)
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as sock:
    rights = struct.pack("Niii", socket.CMSG_LEN(4), socket.SOL_SOCKET, socket.SCM_RIGHTS, sock.fileno())
    control = ctypes.create_string_buffer(rights, socket.CMSG_SPACE(4))
    message = struct.pack("PIPNPNi0PI0P", 0, 0, 0, 0, ctypes.addressof(control), len(control), 0, 0)
    assert ctypes.CDLL(None).sendmmsg(ours.fileno(), ctypes.create_string_buffer(message), 1, 0) == 1
    os.wait()' "$PORT"
    assert_output ""
}

@test "nor does a send that is blocked halfway as the process ends, or input that was never read" {
    run -0 "$BWTHROTTLE" --rate 1G "$PYTHON" -Sc 'import os, socket, threading, time
listener = socket.create_server(("127.0.0.1", 0))
sock = socket.create_connection(listener.getsockname())
unread = listener.accept()
threading.Thread(target=sock.sendall, args=[bytes(64 << 20)], daemon=True).start()
time.sleep(0.3)
os._exit(0)'
    assert_output ""
}

@test "nor does a receive that has got half of its pieces by then" {
    serve 2M
    run -0 "$BWTHROTTLE" --rate 1M "$PYTHON" -Sc 'import os, socket, sys, threading, time
sock = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
threading.Thread(target=sock.recv, args=[2 << 20, socket.MSG_WAITALL], daemon=True).start()
time.sleep(0.3)
os._exit(0)' "$PORT"
    assert_output ""
}

@test "nor does a socket that comes after one whose reader was still waiting at its close" {
    run -0 "$BWTHROTTLE" -r 2M "$PYTHON" -Sc 'import socket, threading, time
server = socket.create_server(("127.0.0.1", 0))
first = socket.create_connection(server.getsockname())
first_peer = server.accept()[0]
reader = threading.Thread(target=first.recv, args=[1 << 20, socket.MSG_WAITALL])
reader.start()
time.sleep(0.3)
first.close()
second = socket.create_connection(server.getsockname())
second_peer = server.accept()[0]
first_peer.close()
reader.join()
for _ in range(60):
    second_peer.sendall(bytes(20000))
    second.recv(20000, socket.MSG_WAITALL)
second.close()'
    assert_output ""
}
