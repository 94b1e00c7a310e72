#!/usr/bin/env bats
# What earlier releases stored opens whole. promises/README.md says how each sample was made.

load ../support/helpers
load ../support/ctl

SAMPLES=$BATS_TEST_DIRNAME/promises

setup() {
    use_own_pools
    export TZ=UTC BWTHROTTLE_STATE_DIR=$PWD/state
    POOL=bwthrottle-$EUID-job
    random_file served 100K
    start_peer source served
    GET=("$PROGRAMS/download" "$PORT")
}

# unpack LAYOUT
unpack() {
    [[ $(printf '\1\0' | od -An -td2) -eq 1 ]] || skip "the samples are little-endian"
    rm -rf "$POOL" state
    mkdir -m 700 "$POOL"
    (umask 77 && gzip -dc "$SAMPLES/layout-$1.pool.gz" >"$POOL/pool")
}

# Prints a line for each value in the JSON.
flatten() {
    jq -c 'paths(type != "object" and type != "array") as $path | [$path, getpath($path)]' | sort
}

# assert_status_has FILE: all that the release which made the pool said about it.
assert_status_has() {
    "$CTL" status job --json | flatten >now
    assert_equal "$(flatten <"$1" | comm -23 - now)" ""
}

@test "a kept pool of layout 1 or 2 is migrated with its limits, its counts and its pause" {
    local layout
    for layout in 1 2; do
        unpack $layout
        assert_status_has "$SAMPLES/layout-$layout.json"
        # Only the totals end with a logout.
        rm -r "$POOL"
        jq 'del(.up, .down | .bytes, .waited_ms)' "$SAMPLES/layout-$layout.json" >lasting.json
        assert_status_has lasting.json
    done
}

@test "jobs that meet an old kept pool at once migrate it, and keep to its rate" {
    local pids=() copy
    unpack 1
    for copy in 1 2 3; do
        background "$BUILD/bwthrottle" --pool job "${GET[@]}" >copy$copy
        pids+=("$PID")
    done
    await holds job '.jobs | length == 3'
    assert [ -e state/job.pool ]
    assert [ ! -s copy1 ]
    "$CTL" resume job
    timed wait "${pids[@]}"
    assert_took_about 1450
    cmp served copy3
}

@test "an old pool that still has a member is refused with the remedy, and left as it is" {
    unpack 2
    cp "$POOL/pool" before
    background "$PYTHON" -Sc 'import fcntl, sys, time
pool = open(sys.argv[1], "r+")
fcntl.lockf(pool, fcntl.LOCK_EX, 1, 7)
open("locked", "w")
time.sleep(60)' "$POOL/pool"
    await test -e locked
    run -125 "$BUILD/bwthrottle" --pool job touch ran
    assert_output --partial "earlier bwthrottle still run in it; let them end"
    run -1 "$CTL" set job --rate 1M
    run -1 "$CTL" list
    cmp before "$POOL/pool"
    kill -KILL "$PID"
    await holds job '.kept'
}

@test "a cap's file of each version opens with its count and its terms, and is added to" {
    local version
    need faketime
    mkdir state
    for version in 1 2; do
        cp "$SAMPLES/version-$version.cap" state/lte$version.cap
        faketime '2027-01-01' "$BUILD/bwthrottle" --pool lte$version "${GET[@]}" >copy
        faketime '2027-01-01' "$CTL" status lte$version --json >status.json
        assert_equal "$(jq -c '.quota | [.limit, .used, .period, .renews]' status.json)" \
            '[50000000000,1336967,"month","2027-01-15T00:00:00Z"]'
    done
    assert_equal "$(jq -c '.quota | [.direction, .device]' status.json)" '["down",null]'
}

@test "a kept pool's file of version 1 opens with its limits" {
    mkdir state
    cp "$SAMPLES/version-1.pool" state/job.pool
    jq 'del(.up, .down | .bytes, .waited_ms) | del(.quota)' "$SAMPLES/layout-2.json" >lasting.json
    assert_status_has lasting.json
}

@test "a kept pool's files of versions 2 and 3 open with the fault, and each way's latency and loss" {
    local version
    mkdir state
    for version in 2 3; do
        cp "$SAMPLES/version-$version.pool" "state/job$version.pool"
        run -0 "$BUILD/bwthrottlectl" status "job$version"
        assert_line "network   latency 30 ms:10 ms, loss 1%:2%, fault reset:65536B for 10%"
    done
}

@test "a kept pool's file is written as its latest sample is" {
    "$BUILD/bwthrottlectl" set job --latency 30ms:10ms --loss 1%:2% --fault reset:64k --fault-share 10%
    diff <(grep -v '^seed \|^check ' state/job.pool) <(grep -v '^seed \|^check ' "$SAMPLES/version-3.pool")
    run -1 env LC_ALL=C grep '[^ -~]' state/job.pool
}
