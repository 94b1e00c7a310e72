#!/usr/bin/env bats
# What was set outlasts a logout, and no surroundings hide a cap without a word.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/ctl

setup() {
    use_own_pools
    need_relay
    export BWTHROTTLE__DIRECTORY=$PWD/pools
    mkdir pools
    STORE=$HOME/.local/state/bwthrottle
    random_file served 100000
    start_peer source served
    GET=("$PROGRAMS/download" "$PORT")
}

log_out() {
    rm -rf pools/*
}

@test "a kept pool's rate holds after a logout, until remove" {
    local way
    "$CTL" set job --rate 200kB
    for way in preload relay library; do
        log_out
        timed in_job $way "${GET[@]}" >copy 2>log
        assert_took_about 450 200
        assert_equal "$(<log)" ""
    done
    log_out
    run -0 "$BUILD/bwthrottle" --pool job --explain
    assert_line --regexp '^down +200 kB/s'
    run -0 "$CTL" list
    assert_line --regexp '^job .*200 kB/s .* kept$'
    log_out
    "$CTL" remove job
    assert_equal "$("$CTL" list --json)" '[]'
    assert_equal "$(ls "$STORE")" job.lock
}

@test "so does all else that it was given, and a later change keeps the rest" {
    "$CTL" set job --up auto --down 1M --auto-max 2M --burst 1s --per-host 5k --latency 20ms --loss 1%
    "$CTL" pause job
    "$CTL" offline job
    "$CTL" status job --json >before
    log_out
    "$CTL" set job --down 2M
    log_out
    "$CTL" set job --down 1M
    assert_equal "$("$CTL" status job --json)" "$(<before)"
}

@test "a share that was set before its fault outlasts a logout" {
    "$CTL" set job --rate 1M --fault-share 25%
    log_out
    run -0 "$CTL" set job --fault reset
    assert_output --partial 'fault reset for 25%'
}

@test "a kept pool's quota keeps its count over a logout, and goes with remove" {
    "$CTL" set job --quota 150kB
    in_job preload "${GET[@]}" >copy
    log_out
    in_job relay "${GET[@]}" >copy || true
    assert_equal "$(field job '.quota | [.used, .period]')" '[150000,null]'
    "$CTL" set job --quota 250kB
    in_job library "${GET[@]}" | cmp served -
    "$CTL" remove job
    in_job library BWTHROTTLE_RATE=1G "${GET[@]}" | cmp served -
    assert_equal "$(ls "$STORE")" job.lock
}

@test "a rate that is set while a job runs under a cap is kept too" {
    "$CTL" set job --quota 1GB/month
    member job BWTHROTTLE_RATE=5k sleep 60
    "$CTL" set job --down 1M
    stop_background
    log_out
    holds job '.kept and .down.limit == 1048576 and .up.limit == null'
}

@test "a kept pool's file that is damaged or too new stops a job, and remove drops it" {
    "$CTL" set job --rate 1k
    log_out
    sed -i 's/^up 1/up 9/' "$STORE/job.pool"
    run -125 in_job preload touch ran
    assert_output --partial "$STORE/job.pool\" is damaged"
    sed -i '1s/3$/4/' "$STORE/job.pool"
    run -125 in_job library touch ran
    assert_output --partial "only a newer bwthrottle"
    run -1 "$CTL" set job --rate 2k
    "$CTL" remove job
    assert [ ! -e ran ]
    assert [ ! -e "$STORE/job.pool" ]
}

@test "set says so where it cannot store a pool, which holds until the logout" {
    run -0 "$CTL" set job --rate 1k --state-dir "$PWD/served/below" -q
    assert_output --partial "holds only until a logout or a reboot"
    holds job '.down.limit == 1024'
}

@test "a script keeps its count when its pool's file is deleted, again and again" {
    local way shell
    for way in preload relay library; do
        for shell in bash dash; do
            in_job $way BWTHROTTLE_QUOTA=350kB $shell -c \
                '"$@"; rm -r pools/*; ("$@"; "$@"); rm -rf pools/*; "$@"; "$@"; true' sh "${GET[@]}" >copy 2>log
            assert_between "$(wc -c <copy)" 300001 350000
            run -1 grep "cannot reach" log
        done
    done
}

@test "a running download brings its pool back, and obeys set there" {
    local engine
    start_peer source /dev/zero
    for engine in preload relay; do
        background "$BUILD/bwthrottle" --engine $engine --pool job --rate 100k --quota 1GB \
            "$PROGRAMS/download" "$PORT" >/dev/null
        await holds job '.quota.used > 100000'
        log_out
        await holds job ".jobs[0].pid == $PID"
        holds job '.quota.used > 100000 and .down.limit == 102400'
        await holds job 'any(.processes[]; .program == "download")'
        "$CTL" set job --rate 10M
        await holds job '.quota.used > 10000000'
        kill "$PID"
        wait "$PID" || true
    done
}

@test "a job from before a logout joins the kept pool that a newcomer has made again" {
    start_peer source /dev/zero
    "$CTL" set job --rate 100k --quota 1GB/month
    downloader job
    kill -STOP "$PID"
    log_out
    "$CTL" set job --rate 10M
    kill -CONT "$PID"
    await holds job ".jobs[0].pid == $PID and .quota.used > 5000000"
}

@test "a job keeps its own limit if another has taken its pool's name after a logout" {
    mkfifo go
    background in_job preload BWTHROTTLE_RATE=200kB sh -c 'read -r _ <go; "$@" >copy; true' sh "${GET[@]}" 2>log
    local first=$PID
    await holds job '.processes[0].program == "sh"'
    log_out
    member job BWTHROTTLE_RATE=1G sleep 60
    echo >go
    timed wait "$first"
    assert_took_about 450 200
    cmp served copy
}

@test "a process that merely cannot see its pool's file makes no second one" {
    need_root
    unshare -m true || skip "needs a mount namespace"
    run -0 in_job preload BWTHROTTLE_RATE=1M unshare -m "$PYTHON" -Sc 'import ctypes, os
assert ctypes.CDLL(None).mount(b"none", b"pools", b"tmpfs", 0, None) == 0
os.fork() or os._exit(0)
print(os.listdir("pools"))'
    assert_output "[]"
}

@test "a fleet agent brings its pool back" {
    need redis-server
    background redis-server --port 0 --unixsocket socket --save '' --logfile redis.log
    await test -S socket
    background "$CTL" fleet job --redis "unix://$PWD/socket" --group all --rate 100k 2>log
    await holds job '.fleet.state == "connected"'
    log_out
    await holds job '.fleet.state == "connected" and .down.limit <= 102400'
    kill "$PID"
    wait "$PID"
    assert [ ! -e "$STORE/job.pool" ]
}

# as_account COMMAND...: as a user whose home is ./homes/own, by ./passwd or ./userdb.
as_account() {
    unshare -m sh -c 'mount --bind passwd /etc/passwd && mount --bind nsswitch /etc/nsswitch.conf &&
        mount -t tmpfs none /run && cp -r userdb /run && exec "$@"' sh \
        setpriv --reuid 61701 --regid 61701 --clear-groups env BWTHROTTLE__DIRECTORY="$PWD" "$@"
}

make_account() {
    need_root
    need setpriv
    unshare -m true || skip "needs a mount namespace"
    open_directory "$BUILD/bwthrottle" "$LIBRARY" "$CTL" "$PROGRAMS/download"
    cd "$OPEN_DIR" || return
    mkdir -m 755 userdb homes
    install -d -o 61701 homes/own
    echo "own:x:61701:61701::$PWD/homes/own:/bin/sh" >passwd
    echo 'passwd: files systemd' >nsswitch
    chmod 644 passwd nsswitch
    as_account HOME="$PWD/homes/own" ./bwthrottlectl set job --quota 50kB/month
}

assert_cap_is_found() {
    local home
    for home in /root / ""; do
        as_account HOME="$PWD/homes/own" ./bwthrottlectl set job --quota-used 0
        assert_equal "$(as_account HOME=$home ./bwthrottle --pool job ./download "$PORT" | wc -c)" 50000
        assert_equal "$(as_account HOME=$home LD_PRELOAD="$PWD/libbwthrottle.so" BWTHROTTLE_POOL=job \
            ./download "$PORT" | wc -c)" 0
    done
}

@test "a cap is found under another user's HOME, and under none" {
    make_account
    assert_cap_is_found
}

@test "so it is for an account that /etc/passwd lacks" {
    make_account
    : >passwd
    echo '{"userName":"own","uid":61701,"gid":61701,"homeDirectory":"'"$PWD"'/homes/own"}' >userdb/own.user
    ln -s own.user userdb/61701.user
    chmod 644 userdb/own.user
    as_account getent passwd 61701 || skip "libnss-systemd is not installed"
    assert_cap_is_found
}

@test "where the home is hidden, a job says once that caps cannot be seen" {
    make_account
    local job=(as_account HOME="$PWD/homes/own" ./bwthrottle --pool job --rate 1M sh -c '/bin/true; /bin/true')
    chmod 0 homes
    run -0 "${job[@]}"
    assert_output --regexp $'^[^\n]*may have a cap .* cannot be seen from here[^\n]*$'
    chmod 755 homes
    mv homes/own homes/away
    run -0 "${job[@]}"
    assert_output --partial "cannot be seen from here"
}

@test "status has the true count while the disk is full" {
    need_root
    unshare -m true || skip "needs a mount namespace"
    mkdir disk
    BWTHROTTLE_STATE_DIR=$PWD/disk run unshare -m sh -c 'mount -t tmpfs -o size=64k none disk
        "$0/bwthrottle" --pool job --quota 1GB/day sh -c "cat /dev/zero >disk/filler; \"\$@\"" sh "$@" >/dev/null 2>&1
        "$0/bwthrottlectl" status job --json' "$BUILD" "${GET[@]}"
    assert_failure 1
    assert_output --partial '"used":100000'
    assert_output --partial "the file system is full"
}

@test "jobs in pid namespaces of their own stay apart" {
    local weight first
    need_root
    unshare -pf --mount-proc true || skip "needs a pid namespace"
    for weight in 1 2; do
        background unshare -pf --mount-proc "$BUILD/bwthrottle" --pool job --rate 1M --weight $weight sleep 60
        await holds job "[.processes[] | select(.program == \"sleep\")] | length == $weight"
    done
    first=$(field job '.jobs[] | select(.weight == 1) | .pid')
    assert_equal "$(<"/proc/$first/comm")" sleep
    "$CTL" set "$first" --weight 9
    assert_equal "$(field job '[.jobs[].weight] | sort')" '[2,9]'
    run -0 unshare -pf --mount-proc "$CTL" status job --prometheus
    assert_equal "$(grep -c '^bwthrottle_job_weight.*pid="1",pid_namespace=' <<<"$output")" 2
}
