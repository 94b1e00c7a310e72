#!/usr/bin/env bats
# UDP under the relay. The scenarios are in datagrams.py.

load ../support/helpers
load ../support/servers
load helpers

# quietly NAME FLAG...: the scenario holds, and nothing is said.
quietly() {
    scenario datagrams "$@"
    assert_output ""
}

# assert_counted UP DOWN: by ./stats.
assert_counted() {
    assert_equal "$(jq -c '[.up.bytes, .down.bytes]' stats)" "[$1,$2]"
}

# holds_the_rate PROGRAM CALL...
holds_the_rate() {
    local call
    background "$PROGRAMS/udp_load" peer 2000000 >port
    await test -s port
    for call in "${@:2}"; do
        run relayed --rate 1000k "$1" "$call" "$(<port)" 500
        assert_success
        assert_output --regexp '^[0-9]+$'
        assert_rate_near "$output" 1000000 "the rate of $call"
    done
}

# weathers_a_storm PROGRAM: a call that is withdrawn just as it is answered pays twice.
weathers_a_storm() {
    run relayed --rate 20M --stats stats "$1" storm $((TEST_SLACK_MS == 0 ? 5000 : 500))
    assert_success
    local most=$((output * (TEST_SLACK_MS == 0 ? 102 : 115) / 100))
    assert_between "$(jq .up.bytes stats)" "$output" "$most"
    assert_between "$(jq .down.bytes stats)" "$output" "$most"
}

build_go_program() {
    need go
    [[ -e $STAGE/datagrams ]] ||
        GOCACHE=$BUILD/go-cache go build -o "$STAGE/datagrams" "$ROOT/test/relay/datagrams.go"
}

@test "every call that sends a datagram holds the rate" {
    holds_the_rate "$STAGE/udp_load" write writev send sendto sendmsg sendmmsg
}

@test "every call that receives a datagram holds the rate" {
    holds_the_rate "$STAGE/udp_load" read readv recv recvfrom recvmsg recvmmsg
}

@test "a storm of signals neither loses nor repeats a datagram" {
    weathers_a_storm "$STAGE/udp_load"
}

@test "the datagrams of a 32-bit program are limited and counted" {
    need_32_bits
    cc -m32 -static -D_GNU_SOURCE -idirafter "/usr/include/$(cc -dumpmachine)" -o load32 \
        "$ROOT/test/relay/programs/udp_load.c"
    holds_the_rate ./load32 sendmmsg recvmmsg
    weathers_a_storm ./load32
}

@test "a datagram's addresses and control messages are real" {
    quietly control_messages --rate 100k --stats stats
    assert_counted 6 6
}

@test "datagrams over IPv6 are real and limited" {
    need_ipv6
    quietly ipv6 --rate 100k
}

@test "segmented sends and coalesced receives pay for all their bytes" {
    quietly segments --rate 100k --stats stats
    assert_counted 60000 60000
}

@test "empty, oversized, cut and peeked datagrams, timeouts and shutdown are as in the kernel" {
    quietly odd_calls --rate 100k
}

@test "ICMP errors reach a send, a waiting receive and the error queue" {
    quietly icmp --rate 100k
}

@test "duplicates of a UDP socket are limited, in a child too" {
    quietly duplicates --up 100k
}

@test "a program with an epoll set has hundreds of UDP sockets limited" {
    (($(ulimit -Hn) >= 16384)) || skip "too few file descriptors are allowed"
    AROUND="prlimit --nofile=16384" quietly crowd --up 100k
}

@test "files and Unix sockets pass freely at the numbers that UDP sockets get" {
    quietly other_files --rate 10k --stats stats
    assert_counted 0 0
}

@test "rules and exceptions apply to each datagram, within a batch too" {
    quietly by_peer --rate 100k --except 127.0.0.2
    quietly by_peer --rate 50M --rules "127.0.0.1=100k"
}

@test "threads that send to peers of different rules by one socket take turns" {
    quietly turns --rate 50M --rules "127.0.0.1=100k"
}

@test "PER_HOST and PER_CONN apply to datagrams" {
    quietly per_host --per-host 100k
    quietly per_conn --per-conn 100k
}

@test "a quota refuses the datagram that does not fit, and lets the last one received overshoot" {
    scenario datagrams quota --quota 10500
    assert_output --partial "is spent"
    scenario datagrams quota_down --quota 10500
    assert_output --partial "is spent"
}

@test "datagrams that the relay did not see coming are counted once" {
    local name
    for name in filling_batch rivals; do
        rm -f stats
        quietly "$name" --rate 1M --stats stats
        # Each of the rivals may have paid for one that is still to come.
        assert_between "$(jq .down.bytes stats)" 50000 54000 "the count of $name"
    done
}

@test "a pause holds datagrams both ways, and timeouts still run" {
    need_ctl
    quietly pause --rate 1M --pool "udp-$SRANDOM"
}

@test "under nested relays a datagram obeys both limits, and pays each once" {
    local inner=("$STAGE/bwthrottle" --engine relay)
    quietly segments --rate 100k --stats stats "${inner[@]}" --rate 9M
    assert_counted 60000 60000
    quietly duplicates --up 9M "${inner[@]}" --up 100k
    rm stats
    run relayed --rate 50M --stats stats "${inner[@]}" --rate 50M "$STAGE/udp_load" storm 1
    assert_success
    assert_between "$(jq .down.bytes stats)" 1200 2400
}

@test "Go's reads and writes on a connected UDP socket are limited, and keep their deadlines" {
    build_go_program
    start_peer udp-echo
    # Each datagram is held for longer than the relay keeps one of Go's calls.
    timed run relayed --rate 100k "$STAGE/datagrams" echo "$PORT" 6
    assert_success
    assert_output ""
    assert_took_about 620
    timed run relayed --rate 1k "$STAGE/datagrams" deadline "$PORT"
    assert_success
    assert_elapsed 200 600
}

@test "the resolvers of glibc, musl and Go work, are counted, and get no warning" {
    need ip musl-gcc
    need_namespaces
    build_go_program
    musl-gcc -static -x c -o musl - <<'END'
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
int main(int argc, char **argv) { puts(inet_ntoa(**(struct in_addr **)gethostbyname(argv[1])->h_addr_list)); }
END
    local resolver
    for resolver in "getent ahosts" ./musl "$STAGE/datagrams lookup"; do
        rm -f stats
        # shellcheck disable=SC2086 # its words are meant to split
        run "${AS_USER[@]}" unshare -Urnm "$PYTHON" -BS "$STAGE/resolving.py" \
            "$STAGE/bwthrottle" --engine relay --rate 100k --stats stats $resolver name.test
        assert_success
        assert_output --regexp '^127\.1\.2\.3'
        refute_output --partial bwthrottle
        assert_between "$(jq .down.bytes stats)" 40 400 "the count of $resolver"
    done
}

@test "Caddy's HTTP/3 is limited" {
    need caddy gtlsclient openssl
    random_file file 200K
    prepare_caddy
    background "${RELAY[@]}" --rate 200k "${CADDY[@]}" 2>said
    await grep -q "serving initial configuration" said
    timed "${HTTP3_GET[@]}"
    cmp file copies/file
    refute grep '^bwthrottle' said
    assert_took_about 1000
}

@test "a UDP socket at a number that is not watched is reported once" {
    local make="import os; sock = socket(type=SOCK_DGRAM)"
    warns_once "does not watch" "$make; os.dup2(sock.fileno(), 7); os.dup2(sock.fileno(), 8)"
    warns_once "does not watch" "$make; os.close(0); import ctypes
assert ctypes.CDLL(None).dup(sock.fileno()) == 0"
    warns_once "does not watch" "$make; a, b = socketpair(); send_fds(a, [b'x'], [sock.fileno()])
recv_fds(b, 1, 1); import time; time.sleep(1)"
    warns_once "does not watch" "$make" prlimit --nofile=256
    start_peer udp-echo
    run relayed --rate 1M true 7<>"/dev/udp/127.0.0.1/$PORT"
    assert_output --partial '"true" has a UDP socket'
}

@test "a socket that is not watched is still limited in calls with an address" {
    AROUND="prlimit --nofile=256" scenario datagrams per_host --per-host 100k
    assert_output --partial "does not watch"
}

@test "sendfile to a UDP socket works, and is reported" {
    warns_once "sendfile or splice" "import os; sock = socket(type=SOCK_DGRAM)
sock.bind(('127.0.0.1', 0)); sock.connect(sock.getsockname())
os.sendfile(sock.fileno(), os.open('/bin/sh', 0), 0, 4); assert sock.recv(9) == b'\x7fELF'"
}

@test "the relay starts with its own descriptors at watched numbers" {
    run "${AS_USER[@]}" "$PYTHON" -ISc "import os, sys
for fd in range(3, 930): os.dup2(0, fd)
os.execv(sys.argv[1], sys.argv[1:])" "$STAGE/bwthrottle" --engine relay --rate 1M echo ran </dev/null
    assert_success
    assert_output ran
}
