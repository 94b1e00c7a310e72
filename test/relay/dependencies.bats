#!/usr/bin/env bats
# A network for each peer, faults, scenarios and traces. Most of it is in dependencies.py.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load helpers

# holds NAME FLAG...: the scenario holds in a pool of its own, and nothing is said.
holds() {
    need_ctl
    scenario dependencies "$@" --pool "dependencies-$SRANDOM"
    assert_output ""
}

# refused TEXT FLAG...
refused() {
    run -125 relayed "${@:2}" touch ran
    assert_output --partial "$1"
    [[ ! -e ran ]]
}

@test "a rule has its own latency, and takes the rest from the job" {
    holds apart --latency 100ms --rules '127.0.0.2 latency=300ms; 127.0.0.1 rate=1M'
}

@test "--only leaves every other peer alone" {
    holds only --latency 200ms --only 127.0.0.2
}

@test "each way has its own latency" {
    holds ways --rules 'tcp latency=300ms:50ms'
}

@test "open connections follow set --match and unset" {
    holds live --rate 100M
}

@test "offline and reset take a match" {
    holds outage --rate 100M
}

@test "each fault is exact to the byte" {
    holds faults --latency 0
}

@test "and so it is behind a latency and a limit, in a default container" {
    AROUND="$STAGE/withhold container" holds faults --latency 10ms --rate 20M
}

@test "the side that connected sees a fault once, also from a server in the job" {
    holds own_faults --latency 0
    holds served_faults --latency 0
}

@test "the summary counts the faults, and its seed repeats them" {
    holds shares --summary summary --rules 'tcp fault=refuse fault-share=25%'
}

@test "a scenario keeps time and repeats, as an editor on Windows saves it" {
    printf '\xef\xbb\xbf# a tunnel\r\n0 offline --match "loopback"\r\n\r\n700 ms: online # out\r\n1s repeat' >steps
    holds scenario --scenario steps
}

@test "a bad scenario is refused with its line before the job starts" {
    need_ctl
    printf '1s offline\n\n2s set --latency 5\n' >steps
    refused 'line 3, "2s set --latency 5": --latency="5": a bare number' --scenario steps
    printf '2s offline\n1s online\n' >steps
    refused 'line 2, "1s online": it is earlier' --scenario steps
    printf '2s remove\n' >steps
    refused 'remove cannot stand in a scenario' --scenario steps
    refused 'too large; the most is 1 MiB' --scenario /dev/zero
    refused 'No such file' --scenario missing
}

@test "a scenario ends with its command, and is not its child" {
    need_ctl
    echo '1h offline' >steps
    # The player has the same stderr, whose end run waits for.
    run -1 relayed --scenario steps "$PYTHON" -c 'import os; os.wait()'
    assert_output --partial ChildProcessError
}

@test "it goes on for what the command leaves running, with stdin closed too, and says nothing" {
    need_ctl
    need curl
    serve_file 1K
    printf '0 offline\n0.5s online\n' >steps
    run -0 bash -c '"$@" <&-' - "${RELAY[@]}" --pool "late-$SRANDOM" --scenario steps \
        sh -c '(sleep 1; curl -so got "$0"; : >ended) >/dev/null 2>&1 &' "$URL" 3>&-
    assert_output ""
    await test -e ended
    cmp file got
}

@test "a command that is killed in an outage keeps no reader waiting" {
    need_ctl
    start_peer echo
    printf '0.3s offline\n1.5s online\n' >steps
    timed run relayed --scenario steps "$PYTHON" -Sc 'import os, socket, sys, time
link = socket.create_connection(("127.0.0.1", sys.argv[1]))
time.sleep(0.5); link.send(b"x"); os.kill(os.getpid(), 9)' "$PORT" 3>&-
    assert_took_about 500 700
}

@test "play ends with the pool's last job, and keeps no pool" {
    need_ctl
    local pool=played-$SRANDOM
    printf '0.5s set --latency 100ms\n1s repeat\n' >steps
    run -1 timeout 10 "${AS_USER[@]}" sh -c '"$0" --pool "$1" --latency 0 sh -c ": >begun; sleep 0.2" &
        until [ -e begun ]; do sleep 0.01; done; "$0"ctl play "$1" --scenario steps' "$STAGE/bwthrottle" "$pool"
    run -1 "${AS_USER[@]}" "$STAGE/bwthrottlectl" status "$pool"
}

@test "a rule or an outage for a port that --only leaves out gets a warning" {
    need_ctl
    run -0 relayed --only :80 --rules ':81 fault=refuse' true
    assert_output --regexp '^bwthrottle: rule 1 \(:81\) never applies.*ONLY'
    run -0 relayed --pool "only-$SRANDOM" --latency 0 --only :80 --rules 'loopback latency=1ms' \
        sh -c '"$0" offline $$ --match :80; "$0" offline $$ --match :81' "$STAGE/bwthrottlectl"
    assert_output --regexp '^bwthrottlectl: --only leaves out [^'$'\n'']*$'
}

@test "connections and datagrams share a trace" {
    { seq 499 && echo 1000; } >down
    echo 10 >up
    holds trace --trace-down down --trace-up up
}

@test "a server gets an upload packet by packet, as the trace has it" {
    echo 20 >up
    holds trace_up --trace-up up
}

@test "a bad trace is refused with its line before the job starts" {
    printf '1\n2\nthree\n' >down
    refused 'down: line 3, "three": a whole number' --trace-down down
    refused 'too large; the most is 64 MiB' --trace-up /dev/zero
}

@test "a rule with a rate replaces --per-client for its peers, under both engines" {
    need_ctl
    need curl
    random_file file 300K
    for engine in preload relay; do
        pool=clients-$SRANDOM log=$engine.log
        "${AS_USER[@]}" "$STAGE/bwthrottle" --engine "$engine" --pool "$pool" --per-client 10k \
            "$PYTHON" -um http.server -b 127.0.0.1 0 >"$log" 2>/dev/null 3>&- &
        server=$!
        until chosen=$(grep -oP 'port \K\d+' "$log"); do sleep 0.05; done
        (sleep 0.3 && "${AS_USER[@]}" "$STAGE/bwthrottlectl" set "$pool" -q --match 127.0.0.1 --rate 400k) 3>&- &
        timed run curl -sm 5 -o got "127.0.0.1:$chosen/file"
        kill "$server"
        cmp got file
        assert_took_about 1050 250
    done
}

@test "once its rules are gone, --network off lets a pool's jobs run without the relay" {
    need_ctl
    local pool=cleared-$SRANDOM ctl=("${AS_USER[@]}" "$STAGE/bwthrottlectl")
    "${ctl[@]}" set "$pool" -q --rate 1M
    "${ctl[@]}" set "$pool" -q --match :5432 --latency 5ms
    "${ctl[@]}" set "$pool" -q --network off
    run -0 "${ctl[@]}" status "$pool" --json
    assert_equal "$(jq -c '[.network.latency_ms, .rules[0].network]' <<<"$output")" '[0,"latency=5 ms"]'
    "${ctl[@]}" unset "$pool" --match :5432
    "${ctl[@]}" set "$pool" -q --network off
    run -0 "${ctl[@]}" status "$pool" --json
    "${ctl[@]}" remove "$pool"
    assert_equal "$(jq -c '[.network, .rules]' <<<"$output")" '[null,[]]'
}
