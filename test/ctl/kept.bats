#!/usr/bin/env bats
# A job's own limits beside those of its pool.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/ctl

setup() {
    use_own_pools
    need_relay
    random_file served 100000
    start_peer source served
    GET=("$PROGRAMS/download" "$PORT")
}

@test "a job's quota covers all its steps, and is gone for the next job" {
    local way
    "$CTL" set job --rate 50M
    for way in preload relay library; do
        in_job $way BWTHROTTLE_QUOTA=150kB sh -c '"$@"; exec "$@"' sh "${GET[@]}" >copy 2>log || true
        assert_between "$(wc -c <copy)" 100001 150000
        run -1 grep -E "in use|ignoring" log
        in_job $way "${GET[@]}" | cmp served -
    done
    assert_equal "$(field job .down.bytes)" 750000
    assert_equal "$("$CTL" list --json | jq -c 'map(.pool)')" '["job"]'
}

@test "a job's exceptions free it from the kept rate, and its rules hold as well" {
    local way
    "$CTL" set job --rate 1k
    member job sleep 60
    for way in preload relay library; do
        timed in_job $way BWTHROTTLE_EXCEPT=loopback "${GET[@]}" >copy
        assert_elapsed 0 2000
        run -124 in_job $way BWTHROTTLE_RULES=loopback=off timeout 0.5 sh -c '"$@" >copy' sh "${GET[@]}"
    done
    run -0 "$BUILD/bwthrottle" --pool job --except loopback --explain 127.0.0.1:80
    assert_line --regexp '^gets +unlimited'
    run -0 "$BUILD/bwthrottle" --pool job --explain 127.0.0.1:80
    assert_line --regexp '^gets +1 KiB/s'
    "$CTL" set job --rate 50M
    for way in preload relay library; do
        timed in_job $way BWTHROTTLE_RULES=loopback=200kB "${GET[@]}" >copy
        cmp served copy
        assert_took_about 450 200
    done
}

@test "a job's timetable applies beside the kept rate, and a pause holds against its rules" {
    "$CTL" set job --rate 50M
    timed in_job preload BWTHROTTLE_SCHEDULE=00:00,200kB "${GET[@]}" >copy
    assert_took_about 450 200
    "$CTL" pause job
    run -124 in_job preload BWTHROTTLE_RULES=loopback=off timeout 0.5 "${GET[@]}"
    assert_output "bwthrottle: pool \"job\" is paused, so this job's traffic waits for bwthrottlectl resume job"
}

@test "a job's own quota holds beside the pool's cap" {
    "$CTL" set job --quota 1GB/month
    in_job preload BWTHROTTLE_QUOTA=50kB "${GET[@]}" >copy || true
    assert_equal "$(field job '.quota | [.used, .limit]')" "[50000,1000000000]"
}

@test "a job whose rate is above the kept one is told so" {
    "$CTL" set job --rate 1k
    run -0 "$BUILD/bwthrottle" --pool job --rate 1M true
    assert_output --regexp 'is kept with a lower limit .*1 KiB/s.*bwthrottlectl set job'
}

@test "a job's own rate holds in a kept pool, whatever that was given" {
    local way rate
    "$CTL" set job --per-client 50M
    for way in preload relay library; do
        timed in_job $way BWTHROTTLE_RATE=200kB sh -c '"$@"; true' sh "${GET[@]}" >copy 2>log
        cmp served copy
        assert_took_about 450 200
        assert_equal "$(<log)" ''
    done
    for rate in off 1M; do
        "$CTL" set job --rate $rate
        run -0 "$BUILD/bwthrottle" --pool job --rate 2k --explain 127.0.0.1:80
        assert_line --regexp '^gets +2 KiB/s'
        assert_line --regexp '^in all +2 KiB/s'
        refute_line --regexp '^gets +unlimited'
        timed in_job preload BWTHROTTLE_RATE=200kB "${GET[@]}" >copy
        assert_took_about 450 200
    done
}

@test "a job's own rate and exceptions hold while another job runs in the cap's pool" {
    export BWTHROTTLE_STATE_DIR=$PWD/state
    "$CTL" set job --quota 1GB/month
    member job sleep 60
    timed in_job preload BWTHROTTLE_RATE=200kB "${GET[@]}" >copy
    assert_took_about 450 200
    in_job preload BWTHROTTLE_EXCEPT=loopback "${GET[@]}" | cmp served -
    assert_equal "$(field job .down.bytes)" 100000
}

@test "jobs that type the same rate in a kept pool each get it" {
    "$CTL" set job --per-client 50M
    background in_job preload BWTHROTTLE_RATE=100kB "${GET[@]}" >first
    timed in_job library BWTHROTTLE_RATE=100kB "${GET[@]}" >copy
    assert_took_about 950 200
}

@test "a job that joins another's pool is held to both rates, and gets none of its exceptions" {
    local way
    member job BWTHROTTLE_RATE=1M BWTHROTTLE_EXCEPT=loopback sleep 60
    for way in preload relay library; do
        timed in_job $way BWTHROTTLE_RATE=200kB sh -c '"$@"; true' sh "${GET[@]}" >copy
        assert_took_about 450 200
    done
    "$CTL" set job --rate 200kB
    timed in_job preload BWTHROTTLE_RATE=5M "${GET[@]}" >copy
    assert_took_about 450 200
    assert_equal "$(field job .down.bytes)" 400000
}

@test "a step that names its job's pool again is held to what it types" {
    local outer inner
    for outer in preload relay library; do
        for inner in "$BUILD/bwthrottle" "env LD_PRELOAD=$LIBRARY"; do
            # shellcheck disable=SC2086 # several words
            timed in_job $outer BWTHROTTLE_RATE=5M env BWTHROTTLE_POOL=job BWTHROTTLE_RATE=200kB $inner \
                sh -c '"$@"; true' sh "${GET[@]}" >copy
            cmp served copy
            assert_took_about 450 200
        done
    done
}

@test "the table holds over random orders of starts, ends, changes and logouts" {
    "$BATS_TEST_DIRNAME/limits_walk.py" "$BUILD" 1 120 preload library
    rm -r .local bwthrottle-*
    "$BATS_TEST_DIRNAME/limits_walk.py" "$BUILD" 2 120 preload relay library
}

await_more_bytes() {
    await holds job ".jobs[0].down.bytes > $(field job ".jobs[0].down.bytes + $1")"
}

@test "set --job changes a running job's own rate, whether or not it typed one" {
    local engine rate
    start_peer source /dev/zero
    "$CTL" set job --rate 50M
    for engine in preload relay; do
        for rate in off 2k; do
            background "$BUILD/bwthrottle" --engine $engine --pool job --rate $rate "$PROGRAMS/download" "$PORT" \
                >/dev/null 2>&1
            await holds job '.jobs | length == 1 and .[0].down.bytes > 0'
            "$CTL" set job --job "$PID" --down 200kB
            sleep 0.3
            timed await_more_bytes 150000
            assert_took_about 750 250
            holds job '.down.limit == 52428800 and .jobs[0].down.limit == 200000'
            kill "$PID"
            await holds job '.jobs == []'
        done
    done
}

@test "a limit on each socket that is set for a kept pool lifts no job's own" {
    "$CTL" set job --rate 50M
    member job BWTHROTTLE_PER_CONN=10k sleep 60
    run -0 "$CTL" set job --per-conn 1M
    assert_output --partial "is still held to its own limits (per-conn 10 KiB/s)"
    "$CTL" set job --per-conn 5k
    holds job '.jobs[0].down.per_conn == 5120'
    "$CTL" set job --job "$PID" --per-conn 2M
    holds job '.jobs[0].down.per_conn == 2097152'
}

@test "the exceptions of the job that starts a cap's pool free no other job" {
    local way
    "$CTL" set job --quota 1GB/month
    member job BWTHROTTLE_EXCEPT=loopback sleep 60
    for way in preload relay library; do
        in_job $way "${GET[@]}" | cmp served -
        in_job $way BWTHROTTLE_EXCEPT=loopback "${GET[@]}" | cmp served -
    done
    assert_equal "$(field job .quota.used)" 300000
}

@test "a job's timetable holds in a cap's pool that another job has given rules" {
    "$CTL" set job --quota 1GB/month
    member job BWTHROTTLE_RULES=:1=1k sleep 60
    timed in_job library BWTHROTTLE_SCHEDULE=00:00,200kB "${GET[@]}" >copy
    assert_took_about 450 200
}

@test "only the jobs that give a quota rate go on past the cap" {
    local way
    "$CTL" set job --rate 50M --quota 150kB/month
    member job BWTHROTTLE_QUOTA_RATE=off sleep 60
    in_job preload "${GET[@]}" | cmp served -
    for way in preload relay library; do
        in_job $way sh -c '"$@"; true' sh "${GET[@]}" >>rest 2>/dev/null
    done
    assert_equal "$(wc -c <rest)" 50000
    for way in preload relay library; do
        timed in_job $way BWTHROTTLE_QUOTA_RATE=200kB sh -c '"$@"; true' sh "${GET[@]}" >copy 2>log
        cmp served copy
        assert_took_about 450 200
        run -1 grep ignoring log
    done
}

@test "past the cap, each job goes on at its own quota rate" {
    "$CTL" set job --rate 50M --quota 1kB/month
    member job BWTHROTTLE_QUOTA_RATE=1k sleep 60
    timed in_job preload BWTHROTTLE_QUOTA_RATE=200kB "${GET[@]}" >copy
    assert_took_about 450 200
    holds job '.jobs[0].down.quota_rate == 1024'
}

@test "a job that typed its pool's quota stops there, though the first job goes on" {
    member job BWTHROTTLE_QUOTA=50kB BWTHROTTLE_QUOTA_RATE=1M sleep 60
    in_job preload BWTHROTTLE_QUOTA=50kB "${GET[@]}" >copy 2>log || true
    assert_equal "$(wc -c <copy)" 50000
    in_job preload "${GET[@]}" 2>log | cmp served -
}

@test "a job that joins a paused pool is told why it waits" {
    "$CTL" set job --rate 1M
    "$CTL" pause job
    run -0 in_job preload true
    assert_output --regexp '^bwthrottle: pool "job" is paused.*bwthrottlectl resume job$'
    "$CTL" resume job
    run -0 in_job preload true
    assert_output ""
}

@test "a step inside a job that stops at the cap may ask to go on" {
    "$CTL" set job --rate 50M --quota 1kB/month
    in_job preload "$BUILD/bwthrottle" --pool job --quota-rate 1M "${GET[@]}" | cmp served -
    in_job library env BWTHROTTLE_QUOTA_RATE=1M "${GET[@]}" | cmp served -
}

@test "exceptions from before a pool had its cap free no later job" {
    member job BWTHROTTLE_RATE=1M BWTHROTTLE_EXCEPT=loopback sleep 60
    in_job library BWTHROTTLE_QUOTA=1GB/month "${GET[@]}" >copy
    assert_equal "$(field job .quota.used)" 100000
}

@test "set PID changes the named pool's cap, and --explain has no other job's limits" {
    "$CTL" set job --quota 1GB/month
    member job BWTHROTTLE_RULES=loopback=20k sleep 60
    member job BWTHROTTLE_RATE=1M sleep 60
    "$CTL" set "$PID" --quota 2GB/month
    assert_equal "$(field job .quota.limit)" 2000000000
    run -0 "$BUILD/bwthrottle" --pool job --rules :1=1M --explain=127.0.0.1:80
    assert_line --regexp '^in all +unlimited'
}

@test "status and set show the limits that a job has brought itself" {
    "$CTL" set job --per-client 50M
    start_peer source /dev/zero
    downloader job BWTHROTTLE_DOWN=100k BWTHROTTLE_EXCEPT=lan
    await holds job '.processes[0].down | .bytes > 0 and .waited_ms > 0'
    run -0 "$CTL" status job
    assert_line --regexp "^ +its own: down 100 KiB/s, except lan\$"
    holds job '.jobs[0] | .down.limit == 102400 and .down.own_limit == 102400 and .up.limit == null'
    run -0 "$CTL" status job --prometheus
    assert_line --regexp '^bwthrottle_job_rate_limit_bytes_per_second.*"down".* 102400$'
    run -0 "$CTL" set job --rate 1M
    assert_line --regexp "job $PID .* is still held to its own limits \(down 100 KiB/s, except lan\)"
    run -0 "$CTL" set job --rate 10k
    refute_output --partial "still held"
}

@test "a running quota that becomes a cap keeps its count" {
    member job BWTHROTTLE_QUOTA=1MB sleep 60
    in_job preload "${GET[@]}" >copy
    run -0 "$CTL" set job --quota 1MB/month
    assert_output --partial "900 kB left of 1 MB"
}

@test "a job's own network holds in a kept pool that has none" {
    "$CTL" set job --rate 50M
    timed in_job relay BWTHROTTLE_LATENCY=300ms "${GET[@]}" >copy 2>log
    cmp served copy
    assert_elapsed 550 2500
    assert_equal "$(<log)" ''
}

@test "set says that a job's own network still holds, and takes it away with --job" {
    "$CTL" set job --rate 50M
    background "$BUILD/bwthrottle" --pool job --latency 300ms sleep 60
    await holds job 'any(.processes[]; .program == "sleep")'
    run -0 "$CTL" set job --network off
    assert_output --partial "is still held to its own limits (network latency 300 ms)"
    run -0 "$CTL" set job --job "$PID" --network off
    assert_output --partial "network is now none"
    run -0 "$CTL" set job --network off
    refute_output --partial "still held"
}

@test "set PID reaches the kept pool, or the job's own rate if it has one" {
    "$CTL" set job --per-client 50M
    member job BWTHROTTLE_EXCEPT=lan sleep 60
    local plain=$PID
    member job BWTHROTTLE_RATE=1M sleep 60
    run -0 "$CTL" set "$PID" --weight 5
    assert_output --regexp 'pool job \(.*weight is now 5'
    run -0 "$CTL" set "$PID" --rate 2M
    assert_output --regexp 'pool run-.*up is now 2 MiB/s \(was 1 MiB/s\)'
    run -0 "$CTL" set "$plain" --rate 3M
    assert_output --regexp 'pool job \(.*up is now 3 MiB/s'
}

@test "switching off a quota that does not exist keeps no pool" {
    run -0 "$CTL" set job --quota off
    assert_equal "$("$CTL" list --json)" '[]'
}

@test "ending a preset lifts its rates, but not the user's own" {
    "$CTL" set job --network slow-4g --up 10k
    run -0 "$CTL" set job --network off
    assert_output --partial 'down is now unlimited'
    refute_output --partial 'up is now'
}

@test "list marks a pool that is on auto, or offline" {
    "$CTL" set job --rate auto
    "$CTL" offline job
    run -0 "$CTL" list
    assert_line --regexp '^job .* kept auto offline$'
}
