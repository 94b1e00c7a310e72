#!/usr/bin/env bats
# Jobs that share a pool, and clients that share a server.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/ctl
load ../support/servers

BWTHROTTLE=$BUILD/bwthrottle

setup() {
    use_own_pools
    run_ahead
}

# job FILE PROCESSES FLAG...: a job in the pool "job", whose downloads from PORT all go to the file.
job() {
    background "$BWTHROTTLE" --pool job "${@:3}" sh -c \
        'for _ in $(seq "$2"); do "$0" "$1" & done; wait' "$PROGRAMS/download" "$PORT" "$2" >>"$1"
    await test -s "$1"
}

# assert_rates FILE=KIB_PER_S...: how fast each file grows, over the same stretches of time.
assert_rates() {
    local files=("${@%=*}") rates=("${@#*=}") before after start_ms span_ms i samples=() rate short=
    sleep 0.3
    # What the machine keeps from one job for a moment goes to another, so the median counts.
    for _ in 1 2 3 4 5; do
        mapfile -t before < <(stat -c %s "${files[@]}")
        start_ms=$(now_ms)
        sleep 0.5
        mapfile -t after < <(stat -c %s "${files[@]}")
        span_ms=$(($(now_ms) - start_ms))
        for i in "${!files[@]}"; do
            samples[i]+="$(((after[i] - before[i]) * 1000 / span_ms / 1024))"$'\n'
        done
    done
    for i in "${!files[@]}"; do
        rate=$(printf %s "${samples[i]}" | sort -n | sed -n 3p)
        assert_between "$rate" 0 $((rates[i] * 115 / 100 + 10)) "the KiB/s of ${files[i]}" || return
        ((rate >= rates[i] * 85 / 100 - 10)) || short="${files[i]} grew by $rate KiB/s in place of ${rates[i]}"
    done
    [[ -z $short ]] || too_slow "$short"
}

# jobs_share ENGINE SIGNAL
jobs_share() {
    start_peer source /dev/zero
    job one 1 --rate 900k --engine "$1"
    local first=$PID
    job twenty 20 --engine "$1"
    assert_rates one=450 twenty=450
    "$CTL" set job --job "$PID" --weight 2
    assert_rates one=300 twenty=600
    "$CTL" set "$first" --priority low
    assert_rates one=9 twenty=891
    kill "-$2" -- "-$PID"
    assert_rates one=900
}

@test "shares go by job, weight and priority, and a stopped job's goes to the others" {
    jobs_share preload STOP
}

@test "the same holds under the relay, and for a killed job" {
    need_relay
    jobs_share relay KILL
}

@test "a cap does not act as a weight" {
    start_peer source /dev/zero
    job capped 1 --rate 900k --per-conn 200k
    job second 1
    job third 1
    assert_rates capped=200 second=350 third=350
}

@test "without a launcher, a job is the first process that names the pool, with its descendants" {
    start_peer source /dev/zero
    background limited 800k BWTHROTTLE_POOL=job BWTHROTTLE_WEIGHT=3 \
        sh -c '"$0" "$1" & "$0" "$1" & wait' "$PROGRAMS/download" "$PORT" >>script
    await test -s script
    job other 1
    assert_rates script=600 other=200
    holds job '[.jobs[].weight] | sort == [1, 3]'
}

# fetch FILE FROM COUNT: that many downloads from that address, all into the file.
fetch() {
    for _ in $(seq "$3"); do
        background curl -sN --interface "$2" "http://127.0.0.1:$PORT/file" >>"$1"
    done
    await test -s "$1"
}

workers_limit_clients() {
    need nginx curl
    truncate -s 1G file
    prepare_nginx 8
    background "$BWTHROTTLE" --pool job --engine "$1" "$2" 300k "${NGINX[@]}"
    await_port "$PORT"
    fetch greedy 127.0.0.2 8
    fetch modest 127.0.0.3 1
    assert_rates greedy=300 modest=300
    "$CTL" set job "$2" 600k
    assert_rates greedy=600 modest=600
    holds job '[.peers[].address] | sort == ["127.0.0.2", "127.0.0.3"]'
    holds job '.up.waited_ms > 1000 and .jobs[0].up.waited_ms > 1000'
}

@test "one address has one limit over all of nginx's workers, and set changes it" {
    workers_limit_clients preload --per-host
}

@test "so has a client under the relay" {
    need_relay
    workers_limit_clients relay --per-client
}

@test "set turns limits on and off under open sockets" {
    need nginx curl
    truncate -s 1G file
    prepare_nginx 2
    background "$BWTHROTTLE" --pool job --rate 1200k "${NGINX[@]}"
    await_port "$PORT"
    fetch two 127.0.0.2 2
    fetch one 127.0.0.3 1
    "$CTL" set job --per-client 200k
    assert_rates two=200 one=200
    "$CTL" set job --per-client off --per-conn 150k
    assert_rates two=300 one=150
}

@test "haproxy's clients are limited, and its backend is not" {
    need haproxy curl
    truncate -s 1G file
    start_peer http "$PWD"
    local backend=$PORT
    PORT=$(free_port)
    # It sends with MSG_MORE, so loopback's own segments would arrive five to the second.
    printf '%s\n' 'listen site' 'mode http' "bind 127.0.0.1:$PORT mss 1460" \
        "server origin 127.0.0.1:$backend" 'timeout connect 1m' 'timeout client 1m' 'timeout server 1m' >haproxy.cfg
    background "$BWTHROTTLE" --per-client 300k haproxy -db -n 100 -f haproxy.cfg
    await_port "$PORT"
    # One of them has the backend's address.
    fetch first 127.0.0.1 3
    fetch second 127.0.0.2 1
    fetch third 127.0.0.3 1
    assert_rates first=300 second=300 third=300
}

@test "status shows each job's share and every cap, as text, JSON and metrics" {
    start_peer source /dev/zero
    job first 2 --rate 900k --weight 7 --priority high --per-conn 100k --per-host 1M:2M
    local first=$PID
    job second 1 --per-conn 100k
    run -0 "$CTL" status job
    assert_line --regexp '^per-conn +100 KiB/s$'
    assert_line --regexp "^ +$first .* high +7 +sh$"
    assert_line --regexp '^ +per-host 1 MiB/s up, 2 MiB/s down$'
    assert_line --regexp "^ +$first .* 127.0.0.1$"
    assert_equal "$(field job ".jobs[] | select(.pid == $first) | [.weight, .priority, .down.per_host]")" \
        '[7,"high",2097152]'
    await holds job "[.processes[] | select(.job == $first and .program == \"download\")] | length == 2"
    run -0 "$CTL" status job --prometheus
    assert_line "bwthrottle_job_weight{pool=\"job\",pid=\"$first\",program=\"sh\"} 7"
    assert_line --regexp '^bwthrottle_peer_bytes_total.*"down".*address="127.0.0.1"} [1-9]'
}

@test "a limit that was set for every job reaches later ones, and --explain" {
    "$CTL" set job --per-client 50k
    run -0 "$BWTHROTTLE" --pool job --explain
    assert_line --regexp '^per client +50 KiB/s'
    run -0 "$BWTHROTTLE" --pool job sh -c '"$0" set job -q --job $$ --per-conn 7k && "$1" --explain' \
        "$CTL" "$BWTHROTTLE"
    assert_line --regexp '^per client +50 KiB/s'
    assert_line --regexp '^per connection +7 KiB/s'
}

@test "set refuses a share that it cannot place, and changes nothing" {
    member job BWTHROTTLE_RATE=1M sleep 60
    run -2 "$CTL" set job --weight 2
    assert_output --partial "need --job PID"
    run -2 "$CTL" set job --job "$PID" --weight 1001
    assert_output --partial "from 1 to 1000"
    run -2 "$CTL" set job --job "$PID" --priority urgent
    run -1 "$CTL" set job --rate 5k --job $$ --weight 2
    assert_output --partial "no job of this pool has the process $$"
    run -1 "$CTL" set other --job "$PID" --weight 2
    holds job '.up.limit == 1048576 and .jobs[0].weight == 1'
}

@test "a job's bytes count once, under the relay, an inner launcher or a quota of its own" {
    need_relay
    random_file served 50000
    start_peer source "$PWD/served"
    "$CTL" set -q job --rate 5M
    local flags
    for flags in '--engine relay' "$BWTHROTTLE --rate 2M" '--quota 1GB'; do
        # shellcheck disable=SC2086 # several words
        run -0 "$BWTHROTTLE" --pool job $flags sh -c '"$0" "$1" >/dev/null; "$2" status job --json' \
            "$PROGRAMS/download" "$PORT" "$CTL"
        assert_equal "$flags: $(jq -c '[.jobs[].down.bytes]' <<<"$output")" "$flags: [50000]"
    done
}

@test "a limit that is set while a socket is connecting holds for it" {
    run -0 "$BWTHROTTLE" --pool job --rate 20M "$PYTHON" -S -c 'import select, socket, subprocess, sys, time
listener = socket.create_server(("127.0.0.1", 0), backlog=0)
first = socket.create_connection(listener.getsockname())
late = socket.socket()
late.setblocking(False)
late.connect_ex(listener.getsockname())
subprocess.run([sys.argv[1], "set", "job", "-q", "--per-host", "100kB:off"], check=True)
first.send(b"x")
listener.accept()
late.setblocking(True)
select.select([], [late], [])
began = time.monotonic()
late.sendall(bytes(45000))
print(round((time.monotonic() - began) * 1000))' "$CTL"
    assert_time "$output" 330 700
}

# hold_records TYPE COUNT: locks the first job records of the pool "job".
hold_records() {
    background "$PYTHON" -S -c 'import fcntl, sys, time
pool = open(sys.argv[1], "r+b")
fcntl.lockf(pool, getattr(fcntl, sys.argv[2]), int(sys.argv[3]), 2049)
print(flush=True)
time.sleep(60)' "bwthrottle-$EUID-job/pool" "$@" >held
    await test -s held
}

serve_for_400ms_at_200k() {
    random_file served 90K
    start_peer source served
}

@test "a job that finds no free record has the limits that were set for every job" {
    serve_for_400ms_at_200k
    "$CTL" set job --rate 20M --per-conn 200k
    hold_records LOCK_SH 1023
    timed "$BWTHROTTLE" --pool job "$PROGRAMS/download" "$PORT" >copy
    assert_took_about 400
}

@test "a job whose record is held by a stopped process goes on in another, with the same limits" {
    "$CTL" set job --rate 20M
    "$BWTHROTTLE" --pool job sh -c '"$0" set job --job $$ --per-conn 200k --rate 3M; env' "$CTL" |
        grep -E '^(BWTHROTTLE|LD_PRELOAD)' >environment
    hold_records LOCK_EX 1
    mapfile -t inherited <environment
    background env "${inherited[@]}" sleep 60
    await holds job '.jobs | any(.program == "sleep" and .down.per_conn == 204800 and
        .down.own_limit == 3145728)'
}

@test "a job that began inside another keeps its limits when the pool's file is truncated" {
    serve_for_400ms_at_200k
    timed "$BWTHROTTLE" --pool job --rate 20M --log error env BWTHROTTLE_POOL=job \
        BWTHROTTLE_PER_CONN=200k "$PYTHON" -S -c 'import os, socket, sys
os.truncate(sys.argv[1], 0)
server = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
while server.recv(65536): pass' "bwthrottle-$EUID-job/pool" "$PORT"
    assert_took_about 400 200
}

@test "a step that changed its user stays in its job when its pool's descriptor has to move" {
    need_root
    need setpriv
    open_directory "$BWTHROTTLE" "$LIBRARY"
    background "$OPEN_DIR/bwthrottle" --pool job --rate 1M "${AS_NOBODY[@]}" "$PYTHON" -S -c \
        'import os, time; os.dup2(1, 1000); print(flush=True); time.sleep(60)' >moved
    await test -s moved
    holds job "[.jobs[].pid, .processes[].pid] == [$PID, $PID]"
}
