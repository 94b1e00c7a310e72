#!/usr/bin/env bats
# Real programs under the relay, its settings, and what it says about traffic that it cannot limit.
# shellcheck disable=SC2016 # the inner shells expand them
# shellcheck disable=SC2153 # start_peer sets PORT

load ../support/helpers
load helpers

build_go_program() {
    need go
    [[ -e $STAGE/fetch ]] ||
        GOCACHE=$BUILD/go-cache go build -o "$STAGE/fetch" "$ROOT/test/relay/fetch.go"
}

@test "a static program gets the relay without being asked, and is limited" {
    need busybox
    serve_file 200K
    timed run "${AS_USER[@]}" "$STAGE/bwthrottle" --rate 300k busybox wget -qO copy "$URL"
    assert_success
    assert_output ""
    cmp file copy
    assert_took_about 620
}

@test "a Go program's parallel downloads share one limit" {
    build_go_program
    serve_file 100K
    timed "${AS_USER[@]}" "$STAGE/bwthrottle" --rate 600k "$STAGE/fetch" get "$URL" copy 4
    for copy in copy.{0..3}; do cmp file "$copy"; done
    assert_took_about 620
}

@test "a Go program that closes with input unread loses nothing" {
    build_go_program
    scenario endings go_upload --rate 200k
    assert_output ""
}

@test "a Go server is limited, and ends on a signal to the launcher" {
    build_go_program
    random_file file 200K
    local port result=0
    port=$(free_port)
    background "${RELAY[@]}" --rate 300k "$STAGE/fetch" serve "127.0.0.1:$port" .
    await_port "$port"
    timed curl -sSfo copy "http://127.0.0.1:$port/file"
    cmp file copy
    assert_took_about 620
    kill "$PID"
    wait "$PID" || result=$?
    assert_equal "$result" 143
}

@test "restic's backup to rclone's server is limited and sound" {
    need restic rclone
    local port
    port=$(free_port)
    export RESTIC_PASSWORD=test RESTIC_REPOSITORY=rest:http://127.0.0.1:$port/
    random_file file 300K
    background rclone -q serve restic --addr "127.0.0.1:$port" repository
    await_port "$port"
    relayed restic -q --no-cache init
    relayed --up 400k --stats stats restic -q --no-cache backup file
    assert_between "$(jq .up.bytes stats)" 307200 400000
    relayed restic -q --no-cache dump latest /file | cmp file -
    assert_waited_about "$(jq '.up.waited_ms | floor' stats)" 700
}

@test "rclone is limited" {
    need rclone
    serve_file 615K
    timed relayed --rate 300k rclone -q copyurl "$URL" copy
    cmp file copy
    assert_took_about 2000
}

@test "a liburing program falls back, or has its ring's reads limited" {
    need_library liburing.h uring
    cc -o ring "$ROOT/test/relay/ring.c" -luring
    random_file file 150K
    start_peer source file
    [[ $(./ring "$PORT" 2>&1 >/dev/null) == "with a ring" ]] || skip "io_uring is not allowed"

    timed relayed --rate 300k ./ring "$PORT" >copy 2>said
    cmp file copy
    assert_equal "$(<said)" "without a ring"
    assert_took_about 450

    timed relayed --rate 300k --io-uring allow ./ring "$PORT" >copy 2>said
    cmp file copy
    assert_regex "$(<said)" '^bwthrottle: "ring" uses io_uring.*with a ring$'
    assert_took_about 450
}

@test "32-bit programs are relayed, through socketcall too" {
    need_32_bits
    # Debian keeps the kernel's x86 headers in the 64-bit directory alone.
    cc -m32 -static -D_GNU_SOURCE -idirafter "/usr/include/$(cc -dumpmachine)" -o load32 \
        "$ROOT/test/relay/programs/relay_load.c"
    run relayed --stats stats ./load32 self
    assert_success
    assert_output 8192
    assert_equal "$(jq -c '.exempt | .up + .down' stats)" 8192
}

@test "a thousand connections at once keep their data apart, in little memory" {
    (($(ulimit -Hn) > 2100)) || skip "too few file descriptors are allowed"
    background "$PROGRAMS/relay_load" echo >port
    await test -s port
    run relayed --rate 20M "$STAGE/relay_load" crowd "$(<port)" 1000
    assert_success
    assert_between "$output" 1 65536 "the relay's memory in KiB"
}

@test "rules, exceptions and the limit per connection apply" {
    serve_file 150K
    timed relayed --rate 1k --rules "127.0.0.1:$PORT=300k" curl -sSfo copy "$URL"
    assert_took_about 450
    timed relayed --rate 10M --per-conn 300k curl -sSfo copy "$URL"
    assert_took_about 450
    timed relayed --rate 1k --except loopback curl -sSfo copy "$URL"
    cmp file copy
    assert_elapsed 0 1000
}

@test "an accepted connection matches a rule by its local port" {
    run relayed --rate 1k --rules "127.0.0.1:1024-65535=1M" --stats stats "$STAGE/relay_load" self
    assert_success
    assert_time "$(jq '.up.waited_ms + .down.waited_ms | floor' stats)" 0 50 "the wait"
}

@test "launchers of either engine nest, the narrower limit holds, and no byte is charged twice" {
    serve_file 150K
    local engines
    for engines in relay,relay relay,preload preload,relay; do
        local outer=("${AS_USER[@]}" "$STAGE/bwthrottle" --engine "${engines%,*}")
        local inner=("$STAGE/bwthrottle" --engine "${engines#*,}")
        timed "${outer[@]}" --rate 300k "${inner[@]}" --rate 9M curl -sSfo copy "$URL"
        assert_took_about 450
        # The file fits the quota once, but not twice.
        timed run "${outer[@]}" --quota 160k "${inner[@]}" --rate 300k curl -sSfo copy "$URL"
        assert_success
        assert_output ""
        cmp file copy
        assert_took_about 450
    done
}

@test "a relay inside a relay keeps addresses and errors real" {
    for name in client_addresses server_addresses refused; do
        like_the_kernel connecting "$name" "$STAGE/bwthrottle" --engine relay --rate 2M
    done
}

@test "a socket of a family other than IP is reported, unless it stays on this host" {
    local make="import ctypes; ctypes.CDLL(None).socket"
    warns_once "other than TCP" "$make(AF_PACKET, SOCK_DGRAM, 0)"
    run relayed --rate 1M "$PYTHON" -ISc "from socket import *; $make(AF_ALG, SOCK_SEQPACKET, 0)"
    assert_success
    assert_output ""
}

@test "a UDP socket that only asks for a route is not reported" {
    run relayed --rate 1M "$PYTHON" -ISc \
        "from socket import *; socket(type=SOCK_DGRAM).connect(('127.0.0.1', 9))"
    assert_success
    assert_output ""
}

@test "a process that is not dumpable keeps its network, and is reported once" {
    start_peer echo
    warns_once "cannot be inspected" "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
for _ in range(3): socket().connect(('127.0.0.1', $PORT))"
}

@test "a relay run by root lends no privilege to a process that gave it up" {
    need_root
    start_peer echo
    run "$STAGE/bwthrottle" --engine relay --rate 1M setpriv --reuid 65534 "$PYTHON" -ISc "
from socket import *
sock = socket()
sock.connect(('127.0.0.1', $PORT))
sock.setsockopt(SOL_SOCKET, SO_MARK, 5)"
    assert_output --partial PermissionError
}

@test "a process in another network namespace keeps its network, and is reported" {
    need ip
    need_namespaces
    run relayed --rate 1M unshare -Urn sh -c 'ip link set lo up && "$0" self' "$STAGE/relay_load"
    assert_success
    assert_output --partial "another network namespace"
}

@test "where the kernel or a sandbox forbids it, the command does not start" {
    need_tracing
    local fault
    for fault in "seccomp:error=EINVAL|gVisor" "seccomp:error=EPERM|a sandbox forbids" \
        "seccomp:error=EBUSY|another supervisor.*WSL2"; do
        run -125 strace -fqo /dev/null -e "inject=${fault%|*}" "${RELAY[@]}" --rate 1M touch ran
        assert_output --regexp "^bwthrottle: cannot start the relay: .*${fault#*|}"
        [[ ! -e ran ]]
    done
}

@test "without a loopback interface, the command does not start" {
    need_namespaces
    run -125 "${AS_USER[@]}" unshare -Urn "$STAGE/bwthrottle" --engine relay --rate 1M touch ran
    assert_output --partial "loopback interface"
    [[ ! -e ran ]]
}

@test "the launcher ends with the command's status or signal" {
    run -42 relayed --rate 1M sh -c 'exit 42'
    run -127 relayed --rate 1M ./missing
    run -137 relayed --rate 1M sh -c 'kill -KILL $$'
}

@test "the command gets the caller's descriptors, signal state and limits, and no others" {
    local show='ls /proc/$$/fd; grep -E "^Sig(Blk|Ign)" /proc/self/status; ulimit -Sn'
    ulimit -Sn 500
    assert_equal "$(relayed --rate 1M sh -c "$show" <&- | without_libc_signals)" \
        "$("${AS_USER[@]}" sh -c "$show" <&- | without_libc_signals)"
}

@test "a reader sees the end when the command closes its output" {
    mkfifo gate
    background sh -c 'exec "$@" >gate' sh "${RELAY[@]}" --rate 1M sh -c 'exec sleep 60 >&-'
    timeout 10 cat gate
}

@test "killing the launcher kills the command" {
    background "${RELAY[@]}" --rate 1M sh -c 'echo $$ >pid; exec sleep 60'
    await test -s pid
    kill -KILL "$PID"
    await test ! -e "/proc/$(<pid)"
}
