#!/usr/bin/env bats
# Processes that share a limit.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/pools

# fetch POOL RATE
fetch() {
    limited "$2" BWTHROTTLE_POOL="$1" "$PROGRAMS/download" "$PORT" | cmp - served
}

fetch_four_at_once() {
    seq 4 | "$@" xargs -P4 -I{} sh -c '"$0" "$1" | cmp - served' "$PROGRAMS/download" "$PORT"
}

await_the_rest() {
    LEFT_KIB=$((300 - $(wc -c <got) / 1024))
    wait "$PID"
}

fetch_in_a_row() {
    for _ in {1..8}; do
        BWTHROTTLE_BURST=$1 fetch job 100k
    done
}

@test "four downloads under the launcher share one limit, and leave nothing behind" {
    serve 100K
    timed fetch_four_at_once "$BWTHROTTLE" --rate 400k
    assert_took_about 950
    assert_no_pools
}

@test "64 busy processes hold the rate together, in like shares" {
    run_ahead
    read -r total least most < <("$BWTHROTTLE" --rate 1280kB "$PROGRAMS/crowd" 64 3000)
    assert_rate_near "$total" 1280000 "the total rate"
    assert_between "$most" 0 22000 "the largest share of 20000"
    ((least >= 18000)) || too_slow "the least share of 20000 is $least"
}

@test "a joiner adopts the limit of a pool with an idle member, and gets all of it" {
    serve 200K
    hold_pool job 300k
    timed fetch job 100M
    assert_took_about 617
}

@test "the launcher says so when a running pool's limit is lower than its flags" {
    hold_pool job 300k
    run "$BWTHROTTLE" --pool job --down 100k --except lan true
    assert_success
    assert_output ""
    run "$BWTHROTTLE" --pool job --down 1M true
    assert_output --regexp 'in use with a lower limit .*up 300 KiB/s, down 300 KiB/s.*bwthrottlectl set job'
    run "$BWTHROTTLE" --pool job --rate 300KiB true
    assert_output ""
}

@test "once the last member was killed, the next joiner's limits apply" {
    hold_pool job 300k
    stop_background
    run "$BWTHROTTLE" --pool job --rate 2000B --stats stats true
    assert_output ""
    assert_limit stats 2000
}

@test "naming a pool that does not exist, with no limit, warns once" {
    run preloaded BWTHROTTLE_POOL=typo sh -c '/bin/true; exec /bin/true'
    assert_success
    assert_output 'bwthrottle: pool "typo" does not exist and no limit is given, so it starts unlimited'
}

@test "stopped and killed members hold up nobody" {
    serve 200K
    for signal in STOP KILL; do
        background "$BWTHROTTLE" --pool job --rate 400k "$PROGRAMS/crowd" 8 60000
        sleep 0.2
        kill "-$signal" -- "-$PID"
    done
    timed fetch job 400k
    assert_took_about 450
}

@test "processes in a row in an otherwise empty pool get no fresh burst" {
    serve 10K
    timed fetch_in_a_row 20k
    assert_took_about 600
}

@test "exec keeps a pool and its quota alive" {
    serve 6000
    run limited 1M BWTHROTTLE_POOL=job BWTHROTTLE_QUOTA=10000 \
        sh -c '"$0" "$1" >first; exec "$0" "$1" >second' "$PROGRAMS/download" "$PORT"
    assert_failure
    assert_equal "$(cat first second | wc -c)" 10000
}

@test "cron and a login meet in the same pool" {
    unset BWTHROTTLE__DIRECTORY
    name=test-$$-$SRANDOM
    XDG_RUNTIME_DIR=$PWD TMPDIR=$PWD hold_pool "$name" 1M
    env -i "$BWTHROTTLE" --pool "$name" --rate 9M --stats stats true 2>/dev/null
    stop_background
    "$BWTHROTTLE" --pool "$name" --rate 1M true
    assert_limit stats 1048576
}

@test "a damaged pool stops the program with the reason" {
    hold_pool job 300k
    truncate -s 700000 "$(pool_file job)"
    run -125 limited 1M BWTHROTTLE_POOL=job /bin/echo ran
    assert_output --regexp '^bwthrottle: pool "job" is refused: .*wrong size$'
    run -125 "$BWTHROTTLE" --pool job --rate 1M echo ran
    assert_output --partial "wrong size"
}

@test "a download survives the truncation of its pool, and stays limited" {
    serve 300K
    background "$BWTHROTTLE" --pool job --rate 300k "$PROGRAMS/download" "$PORT" >got 2>said
    await test -s got
    truncate -s 0 "$(pool_file job)"
    timed await_the_rest
    cmp got served
    grep -q truncated said
    assert_took_about $((LEFT_KIB * 10 / 3 - 50))
}

@test "a descendant whose pool is gone warns once and keeps the rate and rules" {
    serve 150K
    timed run "$BWTHROTTLE" --rate 100M --rules ":$PORT=300k" sh -c \
        'rm -r pools; exec env "$0" "$1" >got' \
        "$PROGRAMS/download" "$PORT"
    assert_equal "${#lines[@]}" 1
    assert_output --partial "cannot reach pool"
    cmp got served
    assert_took_about 450
}

# A limit on descriptors that leaves no room to carry a pool.
NO_ROOM=(prlimit --nofile=900)

@test "a step that changes user shares the job's limit with the other steps" {
    open_to_all
    serve 100K
    timed run -0 "$OPEN_DIR/bwthrottle" --rate 300k sh -c \
        '"$0" "$1" >/dev/null & p=$1; shift; "$@" "$0" "$p" >/dev/null; wait' \
        "$OPEN_DIR/download" "$PORT" "${AS_NOBODY[@]}"
    assert_output ""
    assert_took_about 617
}

@test "a step under sudo stays in the pool through closed descriptors, is listed and obeys a pause" {
    open_to_all
    need sudo jq
    need_ctl
    serve 100K
    "$BUILD/bwthrottlectl" set job --rate 1M
    "$BUILD/bwthrottlectl" pause job
    background "$OPEN_DIR/bwthrottle" --pool job sudo -u '#65534' "$PYTHON" -S -c \
        'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))' \
        "$OPEN_DIR/download" "$PORT" >got
    is_listed() {
        "$BUILD/bwthrottlectl" status job --json | jq -e '.processes[] | select(.program == "download")'
    }
    await is_listed
    sleep 0.3
    assert_equal "$(wc -c <got)" 0
    "$BUILD/bwthrottlectl" resume job
    wait "$PID"
    cmp got served
}

@test "a script may use the number that its pool is carried by, and stays in the pool" {
    open_to_all
    install -m 666 /dev/null "$OPEN_DIR/out"
    run -0 "$OPEN_DIR/bwthrottle" --pool job -r 1M "${AS_NOBODY[@]}" bash -c \
        'exec 1000>"$0"; echo precious >&1000; ls -l /proc/self/fd/' "$OPEN_DIR/out"
    assert_equal "$(<"$OPEN_DIR/out")" precious
    assert_output --regexp '1001 -> [^ ]*-job/pool'
    refute_output --partial bwthrottle:
}

@test "a carried pool cannot be opened by its user, and is kept from programs outside the job" {
    open_to_all
    local step=("$OPEN_DIR/bwthrottle" --pool job -r 1M "${AS_NOBODY[@]}")
    run -0 "${step[@]}" ls -l /proc/self/fd/
    assert_output --partial "-job/pool"
    run ! "${step[@]}" bash -c ': <"/proc/$$/fd/1000"'
    assert_output --partial "Permission denied"
    run -0 "${step[@]}" env BWTHROTTLE_DISABLE=1 ls -l /proc/self/fd/
    refute_output --partial "-job/pool"
}

@test "descendants that lost the pool warn once and share the same rate" {
    open_to_all
    serve 50K
    timed run "${NO_ROOM[@]}" "$OPEN_DIR/bwthrottle" --rate 300k "${AS_NOBODY[@]}" env -C / sh -c \
        'for i in 1 2 3 4; do "$0" "$1" >/dev/null & done; wait' "$OPEN_DIR/download" "$PORT"
    assert_success
    assert_equal "${#lines[@]}" 1
    assert_output --partial "belongs to another user"
    assert_took_about 617
}

@test "descendants that lose the pool one after another get no fresh quota or burst" {
    open_to_all
    serve 100K
    local twice=("${NO_ROOM[@]}" sh -c '"$@"; "$@"' - "${AS_NOBODY[@]}" "$OPEN_DIR/download" "$PORT")
    for _ in first_job next_job; do
        "$OPEN_DIR/bwthrottle" --pool job --quota 150k "${twice[@]}" >got || true
        assert_equal "$(wc -c <got)" 153600
    done
    timed "$OPEN_DIR/bwthrottle" -r 200k --burst 100k "${twice[@]}" >got
    assert_took_about 500
}

@test "a member that gave no limit hands the pool's rate to another user" {
    open_to_all
    serve 150K
    hold_pool job 300k
    timed env LD_PRELOAD="$OPEN_DIR/libbwthrottle.so" BWTHROTTLE_POOL=job \
        "${NO_ROOM[@]}" "${AS_NOBODY[@]}" "$OPEN_DIR/download" "$PORT" >got 2>said
    grep -q "cannot reach pool" said
    assert_took_about 450
}

@test "each user has pools of their own" {
    open_to_all
    hold_pool job 300k
    run "${AS_NOBODY[@]}" "$OPEN_DIR/bwthrottle" --pool job --rate 2M --stats - true
    assert_success
    assert_output --partial "2 MiB/s"
}

@test "a pool reaches into new user and pid namespaces" {
    open_to_all
    "${AS_NOBODY[@]}" unshare -Urpf true || skip "user namespaces are not allowed"
    run "${AS_NOBODY[@]}" "$OPEN_DIR/bwthrottle" --pool job --rate 2M \
        unshare -Urpf grep -c bwthrottle-65534-job/pool /proc/self/maps
    assert_output 1
}
