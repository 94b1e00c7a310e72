#!/usr/bin/env bats
# The retry budget. Each test has a network namespace to itself, so the kernel's count of the
# connections opened there says exactly how many attempts reached the network.

load ../support/helpers

CLOSED=7001
SILENT=7002

setup() {
    need unshare nsenter ip
    unshare --net true 2>/dev/null || skip "cannot make a network namespace"
    local ready=$BATS_TEST_TMPDIR/ready
    # shellcheck disable=SC2016 # the inner shell expands it
    background unshare --net sh -c 'ip link set lo up && : >"$1" && exec sleep 100' sh "$ready"
    HOLDER=$PID
    await test -e "$ready"
    INSIDE=(nsenter --net="/proc/$HOLDER/ns/net")
    COUNTED=0
}

# budgeted [NAME=VALUE...] COMMAND...: the long window keeps a busy machine from freeing an attempt.
budgeted() {
    "${INSIDE[@]}" env LD_PRELOAD="$LIBRARY" BWTHROTTLE_RETRY_CAPACITY=20 \
        BWTHROTTLE_RETRY_WINDOW=1m BWTHROTTLE_LOG=error "$@"
}

# assert_sent COUNT: since the last call.
assert_sent() {
    local total
    total=$(awk '/^Tcp: [0-9]/ { print $6 }' "/proc/$HOLDER/net/snmp")
    assert_equal "$((total - COUNTED))" "$1"
    COUNTED=$total
}

# silence [ip|ip6]: drops the packets to SILENT, of one family or both.
silence() {
    need nft
    "${INSIDE[@]}" nft "add table ${1:-inet} t;
        add chain ${1:-inet} t c { type filter hook input priority 0; };
        add rule ${1:-inet} t c tcp dport $SILENT drop" || skip "the kernel has no nftables"
}

# serve PORT: accepts connections in both families.
serve() {
    background "${INSIDE[@]}" "$PYTHON" -c '
import socket, sys
server = socket.create_server(("", int(sys.argv[1])), family=socket.AF_INET6,
                              dualstack_ipv6=True, backlog=1000)
while True:
    with server.accept()[0] as client:
        try:
            client.recv(4096)
            client.send(b"HTTP/1.0 200 OK\r\n\r\nhello\n")
        except OSError:
            pass' "$1"
    await grep -qs ":$(printf %04X "$1") " "/proc/$HOLDER/net/tcp6"
}

@test "without a capacity every attempt reaches the network" {
    budgeted BWTHROTTLE_RETRY_CAPACITY= "$PROGRAMS/redial" blocking $CLOSED 200
    assert_sent 200
}

@test "5 of 200 attempts at a closed port are sent, however the program learns the outcome" {
    for way in blocking copy so-error early-so-error again send read poll; do
        echo "$way"
        run -0 budgeted "$PROGRAMS/redial" "$way" $CLOSED 200
        assert_output "200 Connection refused"
        assert_sent 5
    done
}

@test "the budget works beside a rate" {
    for way in blocking so-error send read; do
        run -0 budgeted BWTHROTTLE_RATE=100k "$PROGRAMS/redial" "$way" $CLOSED 200
        assert_output "200 Connection refused"
        assert_sent 5
    done
}

@test "even an empty budget never refuses a server that is up" {
    need_ipv6
    serve 7003
    for way in blocking copy so-error early-so-error again send read poll; do
        echo "$way"
        run -0 budgeted BWTHROTTLE_RETRY_CAPACITY=0 "$PROGRAMS/redial" "$way" 7003 20
        assert_output "20 Success"
    done
}

@test "an abandoned attempt is a timeout, and the retry after it costs double" {
    silence
    for way in so-error again poll alarm; do
        echo "$way"
        run -0 budgeted "$PROGRAMS/redial" "$way" $SILENT 50
        assert_output $'3 Gave up\n47 Connection timed out'
        assert_sent 3
    done
}

@test "a timeout by the kernel is one too" {
    silence
    run -0 budgeted BWTHROTTLE_RETRY_CAPACITY=9 "$PYTHON" -c "
import errno, socket
for _ in range(20):
    with socket.socket() as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 100)
        assert client.connect_ex(('127.0.0.1', $SILENT)) == errno.ETIMEDOUT"
    assert_sent 1
}

@test "closing one copy of a connecting socket abandons nothing" {
    silence
    run -0 budgeted "$PROGRAMS/redial" hand-on $SILENT 20
    assert_sent 20
}

@test "a spent budget refuses neither datagrams nor a socket that is already connected" {
    run -0 budgeted "$PYTHON" -c "
import errno, os, socket
address = ('127.0.0.1', $CLOSED)
with socket.create_server(address) as server:
    connected = socket.create_connection(address)
    accepted = server.accept()
for _ in range(10):
    assert socket.socket().connect_ex(address) == errno.ECONNREFUSED
assert connected.connect_ex(address) == errno.EISCONN
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.connect(address)
stream = socket.socket()
os.dup2(datagrams.fileno(), stream.fileno())
stream.connect(address)
assert socket.socket().connect_ex(address) == errno.ECONNREFUSED"
    assert_sent 6
}

@test "curl is held to the budget" {
    need curl
    run -7 budgeted curl -sS "http://127.0.0.1:$CLOSED/[1-200]"
    assert_equal "$(grep -c '^curl: (7)' <<<"$output")" 200
    assert_sent 5
}

@test "Python is held to the budget, blocking, with a timeout and under asyncio" {
    for call in "socket.create_connection(address)" "socket.create_connection(address, 5)" \
        "loop.run_until_complete(asyncio.open_connection(*address))"; do
        run -0 budgeted "$PYTHON" -c "
import asyncio, socket
address, loop, refused = ('127.0.0.1', $CLOSED), asyncio.new_event_loop(), 0
for _ in range(200):
    try:
        $call
    except ConnectionRefusedError:
        refused += 1
print(refused)"
        assert_output 200
        assert_sent 5
    done
}

@test "Node is held to the budget" {
    need node
    run -0 budgeted node -e "
let refused = 0;
(function dial() {
    require('net').connect($CLOSED, '127.0.0.1').on('error', (error) => {
        if (error.code === 'ECONNREFUSED' && ++refused < 200) dial();
        else console.log(refused);
    });
})();"
    assert_output 200
    assert_sent 5
}

@test "redis-cli is held to the budget" {
    need redis-cli
    run budgeted redis-cli -h 127.0.0.1 -p $CLOSED < <(printf 'PING\n%.0s' {1..200})
    assert_between "$(grep -c 'Connection refused' <<<"$output")" 200 402 "the count of errors"
    assert_sent 5
}

@test "a server that comes back is found again, with one line for the outage and one for its end" {
    for timeout in None 5; do
        run -0 budgeted BWTHROTTLE_LOG= BWTHROTTLE_RETRY_WINDOW=500ms "$PYTHON" -c "
import socket, time
address = ('127.0.0.1', $CLOSED)
def connects():
    with socket.socket() as client:
        client.settimeout($timeout)
        return client.connect_ex(address) == 0
assert not any(connects() for _ in range(20))
server = socket.create_server(address)
while not connects():
    time.sleep(0.01)
assert all(connects() for _ in range(20))"
        assert_equal "${#lines[@]}" 2
        assert_line -n 0 -p "budget for 127.0.0.1:$CLOSED ran out (connection refused)"
        assert_line -n 1 -p "budget for 127.0.0.1:$CLOSED recovered"
    done
}

@test "the IPv6 attempt that loses curl's race is no failure" {
    need curl
    need_ipv6
    silence ip6
    serve $SILENT
    run -0 budgeted BWTHROTTLE_RETRY_CAPACITY=0 curl -sS --happy-eyeballs-timeout-ms 20 \
        --resolve "both.test:$SILENT:[::1],127.0.0.1" "http://both.test:$SILENT/[1-4]"
    assert_sent 8
}

@test "nor is the one that Node closes before it tries IPv4" {
    need node
    need_ipv6
    node -e 'process.exit(net.getDefaultAutoSelectFamily ? 0 : 1)' || skip "Node is too old to race"
    silence ip6
    serve $SILENT
    run -0 budgeted BWTHROTTLE_RETRY_CAPACITY=0 node -e "
const addresses = [{address: '::1', family: 6}, {address: '127.0.0.1', family: 4}];
(function dial(left) {
    const client = require('net').connect({
        host: 'both.test', port: $SILENT, autoSelectFamily: true,
        autoSelectFamilyAttemptTimeout: 20, lookup: (name, options, done) => done(null, addresses),
    }, () => { client.destroy(); if (left > 1) dial(left - 1); });
})(4);"
    assert_sent 8
}

@test "STATS reports attempts, retries and refusals" {
    need jq
    budgeted BWTHROTTLE_STATS="$BATS_TEST_TMPDIR/stats" "$PROGRAMS/redial" so-error $CLOSED 200
    run -0 jq -c '.retry | [.attempts, .retries, .refusals]' "$BATS_TEST_TMPDIR/stats"
    assert_output "[200,4,195]"
}

@test "the budget adds no system call to a connect that succeeds" {
    need_tracing
    need_ipv6
    serve 7003
    calls() {
        "${INSIDE[@]}" strace -E LD_PRELOAD="$LIBRARY" -E BWTHROTTLE_RETRY_CAPACITY="$2" \
            "$PROGRAMS/redial" "$1" 7003 20 2>&1 | sed -n '/^socket(/,$s/(.*//p'
    }
    for way in blocking so-error again send; do
        run -0 calls "$way" 20
        assert_line connect
        assert_output "$(calls "$way" off)"
    done
}

@test "100,000 failed destinations stay under 16 MiB" {
    run -0 budgeted "$PROGRAMS/redial" sweep $CLOSED 100000
    assert_line -n 0 "100000 Connection refused"
    assert_between "${lines[1]}" 4096 16383 "the peak KiB of the whole process"
}
