#!/usr/bin/env bats
# What bwthrottlectl shows of a job under the relay.
# shellcheck disable=SC2016 # the inner shells and jq expand their own

load ../support/helpers
load ../support/ctl

setup() {
    need_relay
    need_relay_apart
    use_own_pools
    RELAY=("$BUILD/bwthrottle" --engine relay)
    cp "$PROGRAMS/download" fetcher
    start_peer source /dev/zero
}

# A scan of the sockets rests for up to 500 times as long as it took.
need_frequent_scans() {
    ((TEST_SLACK_MS == 0)) || skip "an emulated machine scans the sockets too rarely"
}

# lists POOL NAMES: in alphabetical order, with commas.
lists() {
    holds "$1" "[.processes[].program] | sort | join(\",\") == \"$2\""
}

# of POOL PROGRAM FILTER
of() {
    field "$1" ".processes[] | select(.program == \"$2\") | $3"
}

@test "each program of a script is listed once, with its own pid, bytes and time waited" {
    need_frequent_scans
    local tcp_port=$PORT
    start_peer udp-echo
    background "${RELAY[@]}" --pool job --rate 200k sh -c '
        ./fetcher "$1" >/dev/null & echo $! >fetcher.pid
        "$0" sendto "$2" 60000 & echo $! >sender.pid
        sleep 60 & echo $! >sleep.pid
        wait' "$PROGRAMS/udp_load" "$tcp_port" "$PORT"
    await lists job fetcher,sh,sleep,udp_load
    await holds job '.down.bytes > 100000'
    "$CTL" pause job
    sleep 0.2
    assert_equal "$(of job sh .pid)" "$PID"
    assert_equal "$(of job fetcher '[.pid, .up.bytes, .down.bytes]')" \
        "[$(<fetcher.pid),0,$(field job .down.bytes)]"
    assert_equal "$(of job udp_load '[.pid, .up.bytes, .down.bytes]')" \
        "[$(<sender.pid),$(field job .up.bytes),0]"
    assert_equal "$(of job sh '[.up.bytes, .down.bytes, .up.waited_ms, .down.waited_ms]')" "[0,0,0,0]"
    assert_equal "$(of job fetcher .up.waited_ms) $(of job udp_load .down.waited_ms)" "0 0"

    local waited='[.processes[] | .up.waited_ms + .down.waited_ms | select(. > 0)] | join(" ")'
    local before after began_ms
    began_ms=$(now_ms)
    read -ra before < <(field job "$waited")
    sleep 1
    local paused_ms=$(($(now_ms) - began_ms))
    read -ra after < <(field job "$waited")
    assert_equal "${#after[@]}" 2
    assert_waited_about $((after[0] - before[0])) "$paused_ms"
    assert_waited_about $((after[1] - before[1])) "$paused_ms"

    for pid in "$PID" "$(<fetcher.pid)" "$(<sleep.pid)"; do
        assert_equal "$(field "$pid" .pool)" job
    done
    "$CTL" resume job
    kill "$(<fetcher.pid)" "$(<sender.pid)"
    await lists job sh,sleep
}

@test "a connection that a process leaves to its child is put down to the child" {
    need_frequent_scans
    background "${RELAY[@]}" --pool job --rate 200k bash -c \
        'exec 3<>"/dev/tcp/127.0.0.1/$0"; sleep 0.4; cat <&3 >/dev/null & exec 3<&-; wait' "$PORT"
    await holds job 'any(.processes[]; .program == "cat" and .down.bytes > 20000)'
}

@test "so it is when the child is in the middle of an exec" {
    need_frequent_scans
    background "${RELAY[@]}" --pool job --rate 2M bash -c 'for _ in {1..12}; do
        exec 3<>"/dev/tcp/127.0.0.1/$0"; cat <&3 >/dev/null & exec 3<&-; done; wait' "$PORT"
    await holds job '[.processes[] | select(.program == "cat" and .down.bytes > 0)] | length == 12'
}

@test "a program is listed in each pool, and shows its traffic in the innermost" {
    background "$BUILD/bwthrottle" --pool outer --rate 1M "${RELAY[@]}" --pool inner --rate 200k \
        ./fetcher "$PORT" >/dev/null
    await holds inner 'any(.processes[]; .program == "fetcher" and .down.bytes > 0)'
    lists outer fetcher
    assert_equal "$(of outer fetcher .down.bytes)" 0
    assert_equal "$(field "$(of inner fetcher .pid)" .pool)" inner
}

@test "a launcher that stays is listed under its own name, and lets its pool be slowed" {
    background "${RELAY[@]}" --pool job --rate 200k --summary summary ./fetcher "$PORT" >/dev/null
    await lists job bwthrottle,fetcher
    "$CTL" set job --latency 10ms
}

@test "the slots go with the job, and STATS still has its total" {
    random_file file 30K
    start_peer source file
    "${RELAY[@]}" --stats stats --rate 50M sh -c './fetcher "$0"; ./fetcher "$0"' "$PORT" >/dev/null
    assert_equal "$(jq .down.bytes stats)" 61440
    sleep 0.1
    run -0 "$CTL" list
    assert_output ""
}

@test "a relay that has changed its user lists its programs in the pool that it carries" {
    need_root
    open_directory "$BUILD"/bwthrottle "$BUILD"/libbwthrottle*.so fetcher
    export BWTHROTTLE__DIRECTORY=$OPEN_DIR
    background "$OPEN_DIR/bwthrottle" --pool job --rate 200k "${AS_NOBODY[@]}" \
        env -C / BWTHROTTLE_ENGINE=relay "$OPEN_DIR/fetcher" "$PORT" >/dev/null
    await holds job 'any(.processes[]; .program == "fetcher" and .down.bytes > 0)'
    lists job fetcher
    assert_equal "$(awk '/^Seccomp:/ { print $2 }' "/proc/$(of job fetcher .pid)/status")" 2
}
