# Pools on a file system that has filled up. There, touching a hole of a mapped file raises SIGBUS.

load ../support/helpers
load ../support/ctl

setup() {
    use_own_pools
    unshare --map-root-user --mount true 2>/dev/null || skip "user namespaces are not allowed"
    mkdir small
    background unshare --map-root-user --mount sh -c \
        'mount -t tmpfs -o size=2m small small && touch mounted && exec sleep 600'
    await test -e mounted
    export BWTHROTTLE__DIRECTORY=/proc/$PID/root$PWD/small
}

fill() {
    run -1 dd if=/dev/zero of="$BWTHROTTLE__DIRECTORY/filler" bs=4k
    assert_output --partial "No space left"
}

start_redis() {
    need redis-server
    background redis-server --port 0 --unixsocket "$PWD/socket" --save '' --logfile redis.log
    await test -S socket
    AGENT=("$CTL" fleet job --redis "unix://$PWD/socket" --group uplink --rate 1M)
}

@test "every command works on a pool whose file system is full" {
    background limited 100k BWTHROTTLE_POOL=job BWTHROTTLE_RULES=':443=1M' BWTHROTTLE_QUOTA=1G sleep 60
    # Not through bwthrottlectl, whose first look would fill the holes while there is room.
    await test -e "$BWTHROTTLE__DIRECTORY/bwthrottle-$EUID-job"
    fill
    run -0 "$CTL" list
    assert_line --partial job
    run -0 "$CTL" status job
    run -0 "$CTL" status "$PID" --prometheus
    "$CTL" set job --rate 1M --burst 8k
    holds job '.down.limit == 1048576'
    "$CTL" pause job
    "$CTL" resume job
    run -0 script -qec "TERM=xterm $CTL top job" /dev/null < <(sleep 1 && echo q)
    assert_output --partial sleep
    run -0 "$CTL" remove job
}

@test "programs still join a pool whose file system is full, and share its limit" {
    "$CTL" set job --rate 200k
    random_file original 110K
    start_peer source original
    fill
    timed "$BUILD/bwthrottle" --pool job sh -c '"$@" >first & "$@" >second; wait' - \
        "$PROGRAMS/download" "$PORT" 2>errors
    cmp original first
    cmp original second
    assert_equal "$(<errors)" ""
    holds job ".down.bytes == 2 * 110 * 1024"
    assert_took_about 1050 200
}

@test "what needs a new pool on a full file system says so, and leaves nothing" {
    fill
    run -1 "$CTL" set job --rate 1M
    assert_output --partial "the file system is full"
    run -125 "$BUILD/bwthrottle" --pool job --rate 1M true
    assert_output --partial "the file system is full"
    run -125 limited 1M BWTHROTTLE_POOL=job true
    assert_output --partial "the file system is full"
    assert_equal "$(ls "$BWTHROTTLE__DIRECTORY")" filler
}

@test "a fleet agent does not start on a full file system, and leaves the pool as it was" {
    start_redis
    "$CTL" set job --rate 200k
    fill
    run -1 timeout 20 "${AGENT[@]}"
    assert_output --regexp "room for a fleet agent: the file system is full"
    holds job '.down.limit == 204800 and .fleet == null'
}

@test "a fleet agent goes on when the file system fills up, while its group grows" {
    local host
    start_redis
    background "${AGENT[@]}" 2>log
    await holds job '.fleet.state == "connected"'
    fill
    # Enough hosts for their list to reach pages that were not in use.
    for host in {1..30}; do
        mkdir "$host"
        BWTHROTTLE__DIRECTORY=$PWD/$host background "${AGENT[@]}" --host "$host" 2>/dev/null
    done
    await holds job '.fleet.hosts | length == 31'
    run -1 grep truncated log
}
