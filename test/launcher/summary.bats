#!/usr/bin/env bats
# --summary: one line for a whole job.

load ../support/helpers
load ../support/pools

# assert_summary FILE FILTER VALUE: the file is one line, of which jq makes that.
assert_summary() {
    assert_equal "$(wc -l <"$1")" 1
    assert_equal "$(jq -c "$2" "$1")" "$3"
}

# Sets FETCH to a shell command that downloads 50,000 bytes.
serve_steps() {
    serve 50000
    FETCH="$PROGRAMS/download $PORT >/dev/null"
}

@test "a script of three steps leaves one line, with its traffic, status and time" {
    serve_steps
    local before=$EPOCHSECONDS
    run -3 "$BWTHROTTLE" --down 200kB --summary run.jsonl sh -c "$FETCH; $FETCH; $FETCH; exit 3"
    assert_output ""
    assert_summary run.jsonl '[.version, .program, .pool, .status, .signal, .up.limit, .up.bytes]' \
        '[1,"sh",null,3,null,null,0]'
    assert_summary run.jsonl '[.down.limit, .down.bytes]' '[200000,150000]'
    assert_between "$(jq '.started | fromdate' run.jsonl)" "$before" "$EPOCHSECONDS"
    assert_time "$(jq '.seconds * 1000 | round' run.jsonl)" 630 1100
    assert_time "$(jq .down.waited_ms run.jsonl)" 350 1100
    "$BWTHROTTLE" --summary run.jsonl true
    assert_equal "$(jq -c .status run.jsonl | xargs)" "3 0"
    assert_no_pools
}

@test "each byte counts once under the relay, and with a launcher for it inside the job" {
    need_relay
    serve_steps
    "$BWTHROTTLE" --engine relay --rate 5M --summary relay.jsonl sh -c "$FETCH; $FETCH"
    assert_summary relay.jsonl .down.bytes 100000
    "$BWTHROTTLE" --rate 5M --summary mixed.jsonl sh -c "$FETCH; $BWTHROTTLE --engine relay $FETCH"
    assert_summary mixed.jsonl .down.bytes 100000
}

@test "other jobs of the pool and exempt peers are left out" {
    serve_steps
    local other=$FETCH exempt=$PORT
    start_peer source "$PWD/served"
    background "$BWTHROTTLE" --pool p --rate 1M --except ":$exempt" sh -c \
        "while :; do $PROGRAMS/download $PORT >/dev/null; : >busy; done"
    await test -e busy
    "$BWTHROTTLE" --pool p --except ":$exempt" --summary run.jsonl sh -c "$other; $PROGRAMS/download $PORT >/dev/null"
    assert_summary run.jsonl '[.pool, .down.limit, .down.bytes]' '["p",1048576,50000]'
}

@test "an inner launcher's traffic counts for both, in the same pool or another" {
    serve_steps
    "$BWTHROTTLE" --pool p --rate 5M --summary outer.jsonl sh -c "
        $BWTHROTTLE --pool p --summary same.jsonl $FETCH &
        $BWTHROTTLE --pool p --weight 5 $FETCH &
        $BWTHROTTLE --rate 1M --summary other.jsonl $FETCH &
        $FETCH; wait"
    assert_summary outer.jsonl '[.down.limit, .down.bytes]' '[5242880,200000]'
    assert_summary same.jsonl '[.down.limit, .down.bytes]' '[5242880,50000]'
    assert_summary other.jsonl '[.down.limit, .down.bytes]' '[1048576,50000]'
}

@test "inner jobs that start at the same moment all count" {
    serve_steps
    "$BWTHROTTLE" --pool p --rate 50M --summary outer.jsonl sh -c "
        for weight in $(seq -s ' ' 2 61); do $BWTHROTTLE --pool p --weight \$weight $FETCH & done; wait"
    assert_summary outer.jsonl .down.bytes 3000000
}

@test "a job that cannot be counted has null for its traffic, never 0" {
    need_relay
    run -0 "$BWTHROTTLE" --pool p --rate 5M --engine relay "$BWTHROTTLE" --pool p --summary inner.jsonl true
    assert_output --partial "cannot count this job apart"
    assert_summary inner.jsonl '[.status, .up, .down]' '[0,null,null]'
    run -1 "$BWTHROTTLE" --disable --summary exempt.jsonl false
    assert_summary exempt.jsonl '[.status, .up, .down]' '[1,null,null]'
}

@test "a command that is killed, or is not found, has its line too" {
    background "$BWTHROTTLE" --rate 1M --summary killed.jsonl sh -c ': >begun; exec sleep 30'
    await test -e begun
    kill -TERM "$PID"
    wait "$PID" || assert_equal $? 143
    assert_summary killed.jsonl '[.status, .signal]' '[143,15]'
    run -127 "$BWTHROTTLE" --rate 1M --summary missing.jsonl $'no\n"such'
    assert_summary missing.jsonl '[.status, .program]' '[127,"no\n\"such"]'
}

@test "- prints a readable line on stderr" {
    serve_steps
    run -0 --separate-stderr "$BWTHROTTLE" --down 5MB --summary - sh -c "$FETCH"
    assert_output ""
    # shellcheck disable=SC2154 # run sets it
    assert_regex "$stderr" '^bwthrottle: "sh" ended with status 0 after [0-9.]+ m?s: up 0 B \(unlimited\), down 50 kB \(limit 5 MB/s'
}

@test "a file that cannot be opened stops the command, and one that fills up does not change its status" {
    run -125 "$BWTHROTTLE" --rate 1M --summary missing/run.jsonl touch ran
    assert_output "bwthrottle: --summary: cannot write to missing/run.jsonl: No such file or directory"
    assert [ ! -e ran ]
    run -0 "$BWTHROTTLE" --rate 1M --summary /dev/full true
    assert_output --partial "cannot write to /dev/full: No space left on device"
}

@test "a profile can ask for it, and an empty flag cancels that" {
    printf '[default]\nSummary = ~/runs.jsonl # each run\n' >config
    run -0 "$BWTHROTTLE" --config config --progress --explain
    assert_line "summary         from config:2: [default] summary"
    assert_line "progress        from the flag --progress"
    HOME=$PWD "$BWTHROTTLE" --config config true
    HOME=$PWD "$BWTHROTTLE" --config config --rate 1M --summary '' false || true
    assert_summary runs.jsonl .status 0
}

@test "what a command leaves running gets a second line when it ends, and holds up nobody" {
    local engine
    need_relay
    serve 50000
    for engine in preload relay; do
        rm -f runs go
        # shellcheck disable=SC2016 # the inner shell expands them
        assert_equal "$("$BWTHROTTLE" --engine $engine --rate 10M --summary runs sh -c '"$@" >/dev/null
            (until [ -e go ]; do sleep 0.05; done; "$@"; "$@") </dev/null >/dev/null 2>&1 3>&- &
            echo started' sh "$PROGRAMS/download" "$PORT" 3>&-)" started
        assert_equal "$(jq -c '[.down.bytes, .background]' runs)" '[50000,false]'
        touch go
        await grep -q '"background":true' runs
        assert_equal "$(jq -sc 'map(.down.bytes)' runs)" '[50000,100000]'
    done
    run -0 "$BWTHROTTLE" --rate 10M --summary - sh -c 'sleep 1 >/dev/null 2>&1 3>&- &'
    assert_output --partial "has left processes running"
}

@test "the launcher keeps no pipe or lock that its command has let go of" {
    mkfifo pipe
    background sh -c 'cat pipe; touch read'
    # shellcheck disable=SC2016 # the inner shell expands it
    run -0 timeout -s KILL 10 sh -c 'exec 9>lock; flock 9; exec "$0" -r 1M --summary summary sh -c \
        "exec >&- 9>&-; until [ -e read ] && flock -n lock true; do sleep 0.02; done" >pipe' "$BWTHROTTLE"
}

@test "its command may be in a new process namespace" {
    need_root
    unshare -pf true 2>/dev/null || skip "process namespaces are not allowed"
    run -0 unshare -p "$BWTHROTTLE" -r 1M --summary summary echo ran
    assert_output ran
}
