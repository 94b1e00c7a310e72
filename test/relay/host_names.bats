#!/usr/bin/env bats
# Host names in rules and exceptions, under both engines. See named_hosts.py for the names.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load helpers

# named FLAG... COMMAND...
named() {
    "${AS_USER[@]}" unshare -Urnm true || skip "needs user namespaces"
    "${AS_USER[@]}" unshare -Urnm "$PYTHON" -BS "$STAGE/named_hosts.py" "$STAGE/bwthrottle" "$@"
}

# Prints for each host whether its page was slow, in one process.
PACES='
import sys, time, urllib.request
for host in sys.argv[1:]:
    began = time.time()
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://" + host).read()
    print("slow" if time.time() - began > 0.35 else "fast", end=" ")'

@test "a name matches what the program was given for it, also when that rotates" {
    for engine in preload relay; do
        run -0 named --engine "$engine" --rules 'PAY.test:80=100kB; *.api.test=100kB; filed.test=100kB' \
            "$PYTHON" -c "$PACES" pay.test db.test pay.test eu.api.test api.test filed.test
        assert_output "slow fast slow slow fast slow "
    done
}

@test "an exception by name does not free another name at the same address" {
    for engine in preload relay; do
        run -0 named --engine "$engine" --rate 100kB --except a.shared.test \
            "$PYTHON" -c "$PACES" a.shared.test b.shared.test a.shared.test
        assert_output "fast slow fast "
    done
}

@test "a name matches through Go's own resolver, its search domains, TCP and /etc/hosts" {
    need go
    GOCACHE=$BUILD/go-cache go build -o fetch "$ROOT/test/relay/fetch.go"
    run named --rules 'pay.test fault=refuse; db fault=refuse; filed.test fault=refuse; long.test fault=refuse' \
        env -u http_proxy -u HTTP_PROXY GODEBUG=netdns=go \
        sh -c 'for host; do ./fetch get "http://$host" got 1 2>/dev/null; printf "$? "; done' - \
        pay.test free.test pay.test db filed.test long.test
    assert_output "1 0 1 1 1 1 "
}

@test "a name matches through c-ares" {
    need node
    for engine in preload relay; do
        run -0 named --engine "$engine" --rules 'pay.test=100kB' node -e '
const [dns, net, { once }] = ["dns/promises", "net", "events"].map(require);
(async () => {
  for (const name of ["pay.test", "free.test"]) {
    const [address] = await dns.resolve4(name), began = Date.now();
    await once(net.connect(80, address).end("GET / HTTP/1.0\r\n\r\n").resume(), "end");
    console.log(Date.now() - began > 350 ? "slow" : "fast");
  }
})()'
        assert_output $'slow\nfast'
    done
}

@test "an answer counts only if it comes from a name server's port" {
    for engine in preload relay; do
        run -0 named --engine "$engine" --rules 'pay.test=100kB' "$PYTHON" -c '
import socket
asker = socket.socket(type=socket.SOCK_DGRAM)
question = b"\3pay\4test\0\0\1\0\1"
for port, address in (5300, "127.0.0.77"), (53, "127.0.0.78"):
    sender = socket.socket(type=socket.SOCK_DGRAM)
    sender.bind(("127.0.0.79", port))
    asker.sendto(bytes.fromhex("0001 0100 0001 0000 0000 0000") + question, ("127.0.0.79", 53))
    sender.sendto(bytes.fromhex("0001 8180 0001 0001 0000 0000") + question +
                  bytes.fromhex("c00c 0001 0001 00000009 0004") + socket.inet_aton(address),
                  ("127.0.0.1", asker.getsockname()[1]))
    asker.recvfrom(512)'"$PACES" 127.0.0.77 127.0.0.78
        assert_output "fast slow "
    done
}

@test "set --match finds a name that was looked up before" {
    need_ctl
    for engine in preload relay; do
        run -0 named --engine "$engine" --pool "names-$SRANDOM" --rate 100M "$PYTHON" -c '
import os, socket, subprocess, sys, time
sock = socket.create_connection(("pay.test", 80))
subprocess.run([sys.argv[1], "set", str(os.getpid()), "-q", "--match=pay.test", "--up=100kB"], check=True)
began = time.time()
sock.sendall(b"GET / HTTP/1.0\r\nFill: " + b"x" * 60000 + b"\r\n\r\n")
sock.recv(1)
print(time.time() - began > 0.4)' "$STAGE/bwthrottlectl"
        assert_output True
    done
}

@test "a name that never matched gets one line at the end" {
    for engine in preload relay; do
        run -0 named --engine "$engine" --rules 'pay.test=1M; typo.test:80=1M; typo.test:81=1M' \
            "$PYTHON" -c "$PACES" pay.test
        assert_output "fast bwthrottle: the host name typo.test never matched a peer; --explain shows what it stands for"
    done
}

@test "but not a profile's exception, which most commands never meet" {
    echo 'except = db.test' >config
    run -0 named --config config --rate 1M true
    assert_output ""
    run -0 named --except db.test --rate 1M true
    assert_output --partial "db.test never matched"
    echo 'only = db.test' >config
    run -0 named --config config --rate 1M true
    assert_output --partial "db.test never matched"
}

@test "--explain shows what a name stands for, and what it gets" {
    run -0 named --rules 'filed.test:80 latency=5ms up=1k' --explain filed.test:80
    assert_line "name            filed.test is now 127.3.0.1"
    assert_line "network         latency 5 ms"
    assert_line --regexp "^gets +up 1 KiB/s .*, down unlimited"
}
