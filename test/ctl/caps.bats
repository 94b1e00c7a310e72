#!/usr/bin/env bats
# Caps: quotas that are stored, and renew.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/ctl

BWTHROTTLE=$BUILD/bwthrottle

setup() {
    use_own_pools
    export TZ=UTC BWTHROTTLE__DIRECTORY=$PWD/pools
    mkdir pools
    FILE=$HOME/.local/state/bwthrottle/lte.cap
    random_file served 100000
    start_peer source served
    GET=("$PROGRAMS/download" "$PORT")
}

# through WAY QUOTA COMMAND...: in the pool "lte", by preload, relay or library.
through() {
    if [[ $1 == library ]]; then
        preloaded BWTHROTTLE_POOL=lte BWTHROTTLE_QUOTA="$2" "${@:3}"
    else
        "$BWTHROTTLE" --engine "$1" --pool lte --quota "$2" "${@:3}"
    fi
}

stored() {
    sed -n "s/^$1 //p" "$FILE"
}

# A logout or a reboot.
lose_pools() {
    rm -rf pools/*
}

# Prints the pid of the process that saves this test's cap.
saver() {
    local path
    grep -lsxF '(cap saver)' /proc/[0-9]*/comm | while read -r path; do
        ! grep -qsF "$PWD/pools/" "${path%comm}maps" || basename "${path%/comm}"
    done | grep .
}

has_no_saver() {
    ! saver
}

assert_lasts_and_stops() {
    through "$1" 250kB/month "${GET[@]}" >copy
    cmp served copy
    assert_equal "$(stored used)" 100000
    lose_pools
    through "$1" 250kB/month "${GET[@]}" >copy
    lose_pools
    through "$1" 250kB/month "${GET[@]}" >copy 2>log || true
    assert_equal "$(stored used)" 250000
    assert_between "$(wc -c <copy)" 1 50000
    assert_equal "$(grep -c '90%' log)" 1
    run ! through "$1" 250kB/month "${GET[@]}"
    assert_output --partial "has spent its cap"
    refute_output --partial "90%"
    await has_no_saver
    assert_equal "$(ls pools)" ""
}

@test "a cap lasts over runs and reboots, warns once and stops at the byte, under the library" {
    assert_lasts_and_stops preload
}

@test "so it does under the relay" {
    need_relay
    assert_lasts_and_stops relay
}

@test "so it does with LD_PRELOAD alone" {
    assert_lasts_and_stops library
}

@test "concurrent jobs of every kind, with or without the flag or a login's variables, count exactly" {
    local pids=() way
    need_relay
    through preload 1GB/month true
    for way in preload relay library preload relay library; do
        through $way 1GB/month sh -c '"$@" && "$@"' sh "${GET[@]}" >/dev/null &
        pids+=($!)
        XDG_STATE_HOME=$PWD/other env -i HOME="$HOME" BWTHROTTLE__DIRECTORY="$PWD/pools" \
            "$BWTHROTTLE" --pool lte "${GET[@]}" >/dev/null &
        pids+=($!)
    done
    wait "${pids[@]}"
    assert_equal "$(stored used)" 1800000
}

@test "the saver stores a count that has stood for seconds, and the program writes nothing" {
    need_tracing
    background strace -o trace -e trace=fsync,socket env LD_PRELOAD="$LIBRARY" BWTHROTTLE_POOL=lte \
        BWTHROTTLE_QUOTA=1GB/day "$PYTHON" -Sc 'import socket, sys, time
link = socket.create_connection(("127.0.0.1", sys.argv[1]))
while link.recv(1000):
    time.sleep(0.045)
time.sleep(60)' "$PORT"
    await grep -qs "^used 100000" "$FILE"
    run -1 grep fsync <(sed -n '/^socket(AF_INET/,$p' trace)
}

@test "the savers of short jobs do not pile up" {
    for _ in {1..60}; do
        through preload 1GB/day true
    done
    assert_between "$(saver | wc -l)" 0 8 "the number of savers"
}

@test "a power cut loses less than 5 s of traffic, even after the saver was killed" {
    local counted
    start_peer source /dev/zero
    downloader lte BWTHROTTLE_RATE=100kB BWTHROTTLE_QUOTA=1GB/week
    kill -KILL "$(saver)"
    await holds lte '.quota.used > 550000'
    counted=$(field lte .quota.used)
    stop_background
    lose_pools
    assert_between "$(stored used)" $((counted - 500000)) $((counted + 500000))
}

@test "what killed processes had counted is stored by whoever comes next" {
    member lte BWTHROTTLE_QUOTA=1GB/month BWTHROTTLE_LOG=off "$PYTHON" -Sc 'import socket, sys, time
socket.create_connection(("127.0.0.1", sys.argv[1])).makefile("rb").read()
time.sleep(60)' "$PORT"
    kill -KILL "$(saver)"
    await holds lte '.quota.used == 100000'
    stop_background
    assert_equal "$(field lte '[.running, .quota.used]')" "[false,100000]"
}

@test "a job that outlives its pool's file, as after a logout, goes on adding to the cap" {
    through preload 1GB/month sh -c '"$@"; rm -r pools/*; "$@"; "$@"' sh "${GET[@]}" >/dev/null
    assert_equal "$(stored used)" 300000
}

@test "the billing day renews a cap, also under a running job, and a clock that steps back does not" {
    need faketime
    faketime '2027-02-27 12:00' "$BWTHROTTLE" --pool lte --quota 1MB/month --quota-reset 31 "${GET[@]}" >/dev/null
    faketime '2027-01-10 12:00' "$BWTHROTTLE" --pool lte --quota 1MB/month "${GET[@]}" >/dev/null
    run -0 faketime '2027-02-27 23:00' "$CTL" status lte
    assert_line "quota     800 kB left of 1 MB/month"
    assert_line "renews    2027-02-28 00:00, in 60 min"
    await has_no_saver
    DONT_FAKE_MONOTONIC=1 faketime '2027-02-27 23:59:59' "$BWTHROTTLE" --pool lte sh -c \
        'until grep -q "^used 0" "$0"; do sleep 0.1; done; "$@"' "$FILE" "${GET[@]}" >/dev/null
    assert_equal "$(stored used) $(date -d "@$(stored renews)" +%F)" "100000 2027-03-31"
}

@test "a damaged or unwritable store stops a job with its path, and is left as it is" {
    local way
    through preload 1GB/month "${GET[@]}" >/dev/null
    sed -i 's/^used 1/used /' "$FILE"
    cp "$FILE" damaged
    for way in preload library; do
        run -125 through $way 1GB/month touch ran
        assert_output --partial "$FILE\" is damaged"
        BWTHROTTLE_STATE_DIR=$PWD/served/below run -125 through $way 1GB/month touch ran
        assert_output --partial "not a directory"
    done
    run -125 "$BWTHROTTLE" --pool lte touch ran
    run -1 "$CTL" status lte
    assert_output --partial "is damaged"
    run -1 "$CTL" set lte --quota 2GB/month
    cmp damaged "$FILE"
    assert [ ! -e ran ]
}

@test "a store that its owner cannot look into stops a job that gives no quota, but another's does not" {
    local as=() closed
    open_directory "$BWTHROTTLE" "$LIBRARY" "$CTL"
    cd "$OPEN_DIR"
    ((EUID != 0)) || as=("${AS_NOBODY[@]}")
    as+=(env HOME="$PWD/home" BWTHROTTLE__DIRECTORY="$PWD")
    "${as[@]}" ./bwthrottlectl set lte --quota 1GB/month
    for closed in home/.local/state/bwthrottle home; do
        chmod 0 $closed
        run "${as[@]}" ./bwthrottlectl status lte
        local shown=$output
        run "${as[@]}" ./bwthrottle --pool lte --rate 1M true
        chmod 700 $closed
        assert_failure 125
        assert_output --partial "permission denied"
        assert_regex "$shown" "permission denied"
    done
    ((EUID == 0)) || return 0
    chown 0 home
    run -0 "${as[@]}" ./bwthrottle --pool lte --rate 1M true
    assert_output ""
}

@test "root makes no directory in another user's home" {
    need_root
    mkdir theirs own
    chown nobody theirs
    printf 'root:x:0:0::%s:/bin/sh\n' "$PWD/own" >passwd
    unshare -m true || skip "needs a mount namespace"
    HOME=$PWD/theirs unshare -m sh -c 'mount --bind passwd /etc/passwd && exec "$@"' sh \
        "$BWTHROTTLE" --pool lte --quota 1GB/month true
    assert_equal "$(find theirs own -name '*.cap' -o -path 'theirs/*')" own/.local/state/bwthrottle/lte.cap
}

@test "a store that fails under a running job is reported, and gets the count once it is mended" {
    run -0 through preload 1GB/month sh -c 'mv "$0" good; : >"$0"; "$@" >/dev/null' "$FILE" "${GET[@]}"
    assert_output --regexp "^bwthrottle: the cap still holds, but .* is damaged[^:]*$"
    mv good "$FILE"
    assert_equal "$(field lte .quota.used)" 100000
}

@test "status shows a cap while nothing runs, and set changes it and keeps the count" {
    "$CTL" set lte --quota 150kB/week --quota-reset Sat
    assert_equal "$(ls pools)" ""
    "$BWTHROTTLE" --pool lte "${GET[@]}" >/dev/null
    run -0 "$CTL" set lte --quota 50GB
    assert_output --partial "quota is now 50 GB/week (was 150 kB/week)"
    run -0 through preload 1kB/day true
    assert_output --partial "keeps its cap"
    run -0 "$BWTHROTTLE" --pool lte --quota-rate 16k --explain
    assert_line --regexp '^stored cap +100 kB used .*; once it is spent, 16 KiB/s'
    run -0 "$CTL" status lte
    assert_line "pool      lte, not running"
    assert_line --regexp '^used +100 kB since 20'
    assert_line --regexp '^pace +[0-9.]+ [kM]B by then$'
    assert_equal "$(field lte '.quota | [.left, .period, .reset]')" '[49999900000,"week","Sat"]'
    run -0 "$CTL" list --prometheus
    assert_line 'bwthrottle_quota_left_bytes{pool="lte"} 49999900000'
    "$CTL" set lte --quota off
    run -1 "$CTL" status lte
    through preload 1MB/week true
    holds lte '.quota.left == 900000'
}

@test "raising a spent cap frees a download that --quota-rate had slowed" {
    start_peer source /dev/zero
    downloader lte BWTHROTTLE_RATE=2MB BWTHROTTLE_QUOTA=50kB/month BWTHROTTLE_QUOTA_RATE=1k 2>/dev/null
    await holds lte '.quota.left == 0'
    sleep 0.3
    holds lte '.quota.used < 70000'
    "$CTL" set lte --quota 1GB
    await holds lte '.quota.used > 500000'
}

@test "a quota or a cap that is set in the middle of a download stops it, under either engine" {
    local engine quota
    need_relay
    start_peer source /dev/zero
    for engine in preload relay; do
        for quota in 2MB 2MB/day; do
            background "$BWTHROTTLE" --engine $engine --pool lte --rate off \
                "$PROGRAMS/download" "$PORT" >/dev/null 2>&1
            await holds lte '.down.bytes > 0'
            "$CTL" set lte --quota $quota
            await test ! -e "/proc/$PID/fd/0"
            wait "$PID" || true
            await test ! -e "pools/bwthrottle-$EUID-lte"
        done
        holds lte '.quota.used == 2000000'
        await has_no_saver
        rm "$FILE"
    done
}

@test "a step that has become another user counts, though it cannot write the file" {
    need_root
    need setpriv
    open_directory "$BWTHROTTLE" "$LIBRARY" "$PROGRAMS/download"
    run -0 "$OPEN_DIR/bwthrottle" --pool lte --quota 1GB/month "${AS_NOBODY[@]}" sh -c \
        '"$@" >/dev/null' sh "$OPEN_DIR/download" "$PORT"
    assert_output ""
    await grep -q "^used 100000" "$FILE"
}

@test "a program sees no child and no descriptor of the saver's, and its pipe closes with it" {
    local probe='import os
print(os.listdir("/proc/self/fd"))
try: os.wait()
except ChildProcessError: print("no child")'
    member lte BWTHROTTLE_RATE=1M sleep 60
    assert_equal "$(through library 1GB/month "$PYTHON" -Sc "$probe")" "$("$PYTHON" -Sc "$probe")"
    saver
}

@test "a cap needs a pool's name, and a billing day that suits its period" {
    run -125 "$BWTHROTTLE" --quota 1GB/month true
    assert_output --partial "add --pool"
    run -125 through preload 1GB/month --quota-reset Mon true
    assert_output --partial '--quota-reset="Mon": a quota for each month renews on a day of the month'
    run -125 through preload 1GB/year true
    assert_output --partial "/day, /week or /month"
    run -1 "$CTL" set lte --quota-reset 15
    assert_output --partial "no cap"
}

@test "once a job's pool has got a cap, that job keeps its rate and binds no newcomer" {
    local way first sink
    need_relay
    start_peer sink stored
    sink=$PORT
    start_peer source /dev/zero
    for way in preload relay; do
        background "$BUILD/bwthrottle" --engine $way --pool $way --rate 100k \
            socat -u OPEN:/dev/zero "TCP:127.0.0.1:$sink"
        first=$PID
        await holds $way '.up.bytes > 0'
        "$CTL" set $way --quota 1GB/month
        timed "$BUILD/bwthrottle" --pool $way --rate 1M \
            socat -u "TCP:127.0.0.1:$PORT,readbytes=576000" OPEN:/dev/null
        assert_took_about 500 200
        assert_sends_at $way 102400
        kill "$first"
    done
}

# assert_sends_at POOL RATE
assert_sends_at() {
    local start_ms before
    start_ms=$(now_ms)
    before=$(field "$1" .up.bytes)
    sleep 1
    assert_rate_near $((($(field "$1" .up.bytes) - before) * 1000 / ($(now_ms) - start_ms))) "$2"
}

@test "a rate that set gave a job's pool stays the pool's when that gets a cap" {
    member job BWTHROTTLE_RATE=100k sleep 60
    "$CTL" set job --rate 200k
    "$BUILD/bwthrottle" --pool job --quota 1GB/month true
    assert_equal "$(field job '[.down.limit, .jobs[0].down.own_limit]')" '[204800,null]'
}

@test "a job's rate that became its own by a cap still holds for a step that finds the pool gone" {
    random_file served 45K
    start_peer source served
    mkfifo go
    # shellcheck disable=SC2016 # the inner shell expands it
    background "$BUILD/bwthrottle" --pool job --rate 100k sh -c ': <go; env' >environment
    local first=$PID inherited
    await holds job '.jobs | length == 1'
    "$BUILD/bwthrottle" --pool job --quota 1GB/month true
    : >go
    wait "$first"
    mapfile -t inherited < <(grep -E '^(BWTHROTTLE|LD_PRELOAD)' environment)
    timed env "${inherited[@]}" "$PROGRAMS/download" "$PORT" >copy
    assert_took_about 400 200
}
