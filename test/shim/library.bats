# The library as a user meets it: which traffic a setting limits, and what it reports.

load ../support/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    random_file original 200K
}

# download [NAME=VALUE...]: exactly the file's bytes, with no protocol around them.
download() {
    start_peer source original
    timed run -0 --separate-stderr preloaded "$@" dd bs=64K of=copy status=none \
        <"/dev/tcp/127.0.0.1/$PORT"
    cmp original copy
    assert_output ''
    # shellcheck disable=SC2154 # set by run
    output=$stderr
}

assert_unlimited() {
    assert_elapsed 0 1000
}

@test "the library needs libc alone" {
    run -0 readelf --dynamic "$LIBRARY"
    assert_line --regexp 'NEEDED.*\[libc\.so'
    run -1 grep -vE '\[(libc|libdl|libpthread|ld-linux[^.]*)\.so' <(grep NEEDED <<<"$output")
}

@test "with no limit set, everything passes at once and in silence" {
    random_file original 32M
    download
    assert_output ''
    assert_unlimited
}

@test "with no limit set, the library adds no system call to a transfer" {
    need_tracing
    start_peer source original
    strace -o trace -E LD_PRELOAD="$LIBRARY" dd bs=1K of=copy status=none \
        <"/dev/tcp/127.0.0.1/$PORT"
    cmp original copy
    run -0 sed -n '/^write(1/,/^read(0, ""/p' trace
    assert [ "${#lines[@]}" -ge 400 ]
    run -1 grep -vE '^(read|write)\(' <<<"$output"
}

@test "a lone held upload makes under four system calls a piece, and needs no thread" {
    need_tracing
    random_file original 1M
    start_peer sink copy
    strace -f -o trace -E LD_PRELOAD="$LIBRARY" -E BWTHROTTLE_RATE=1MiB \
        dd bs=64K if=original status=none >"/dev/tcp/127.0.0.1/$PORT"
    sed -i -n '/ write(1,/,$p' trace
    local pieces
    pieces=$(grep -cE ' (write|sendto)\(1,' trace)
    # A wake-up that comes very late sends the flow to the queue.
    ((pieces >= 200)) || too_slow "there were only $pieces pieces"
    ! grep -q ' clone' trace || too_slow "it started a thread"
    (($(wc -l <trace) < 4 * pieces)) || too_slow "$(wc -l <trace) calls for $pieces pieces"
}

@test "an upload limit leaves downloads alone" {
    download BWTHROTTLE_UP=1k
    assert_unlimited
}

@test "a download limit leaves uploads alone" {
    start_peer sink copy
    timed preloaded BWTHROTTLE_DOWN=1k cat original >"/dev/tcp/127.0.0.1/$PORT"
    await cmp -s original copy
    assert_unlimited
}

@test "DOWN beats RATE" {
    download BWTHROTTLE_RATE=1k BWTHROTTLE_DOWN=400k
    assert_took_about 450
}

@test "a burst passes at once, and the rest at the rate" {
    download BWTHROTTLE_RATE=10k BWTHROTTLE_BURST=195k
    assert_took_about 500
}

@test "files, pipes and Unix sockets are never limited" {
    timed limited 1k "$PYTHON" -c '
import os, socket
data = open("original", "rb").read(30000)
left, right = socket.socketpair()
for source, sink in os.pipe(), (left.fileno(), right.fileno()):
    assert os.write(sink, data) == len(data)
    assert os.read(source, len(data)) == data'
    assert_unlimited
}

@test "STATS appends a JSON line with each run's limits, bytes and waiting time" {
    need jq
    download BWTHROTTLE_DOWN=400k BWTHROTTLE_STATS=stats
    download BWTHROTTLE_STATS=stats
    run -0 jq -c '[.up.limit, .up.bytes, .up.waited_ms, .down.limit, .down.bytes]' stats
    assert_output $'[null,0,0,409600,204800]\n[null,0,0,null,204800]'
    assert_equal "$(wc -l <stats)" 2
    assert_waited_about "$(jq -s '.[0].down.waited_ms | floor' stats)" 450
}

@test "STATS=- prints one readable line on stderr" {
    start_peer source original
    limited 10M BWTHROTTLE_STATS=- socat -u "TCP:127.0.0.1:$PORT" - >copy 2>messages
    cmp original copy
    run -0 cat messages
    assert_equal "${#lines[@]}" 1
    assert_output --regexp '^bwthrottle: .*200 KiB'
}

@test "LOG=info names the limit on stderr" {
    download BWTHROTTLE_RATE=10M BWTHROTTLE_LOG=info
    assert_output --regexp '^bwthrottle: .*10 MiB/s'
}

@test "LOG=off silences warnings" {
    run -0 limited 1M BWTHROTTLE_RTAE=1 true
    assert_output --partial BWTHROTTLE_RTAE
    run -0 limited 1M BWTHROTTLE_RTAE=1 BWTHROTTLE_LOG=off true
    assert_output ''
}

@test "LOG_FILE takes the messages from stderr and keeps what it held" {
    echo earlier >log
    download BWTHROTTLE_RATE=10M BWTHROTTLE_LOG=info BWTHROTTLE_LOG_FILE=log
    assert_output ''
    run -0 cat log
    assert_line --index 0 earlier
    assert_line --index 1 --partial 'bwthrottle: '
}

@test "a bad limit stops the program before it does anything" {
    run -125 limited fast touch started
    assert_output --regexp 'BWTHROTTLE_RATE.*"fast"'
    assert [ ! -e started ]
}

@test "the demo shows a download at the limit" {
    run -0 "$ROOT/scripts/demo"
    assert_line 'Both copies match the original.'
    [[ ${lines[-2]} =~ \ ([0-9]+)\ KiB/s$ ]]
    assert_rate_near "${BASH_REMATCH[1]}" 512 "the rate in KiB/s"
}

@test "under a limit that is not reached, it adds no system call to an event loop's request and reply" {
    need_tracing
    "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || skip "the benchmark needs Python 3.10"
    run -0 env PYTHONPATH="$ROOT/scripts/bench" "$PYTHON" -Bc 'from cost_rows import *
print(round(500 * max(added_to_reply(Tool.SHARED, 10 * MIB))))'
    # An exchange that the machine holds up for long takes the slow path, of about ten calls.
    assert_between "$output" -10 100 "the calls added to 500 exchanges"
    ((output <= 10)) || too_slow "$output calls were added to 500 exchanges"
}
