#!/usr/bin/env bats
# Rules, further limits, timetables and quotas with real programs.
#
# To measure and not just test: RULES_SECONDS=10 bats --show-output-of-passing-tests
# shellcheck disable=SC2154 # bats sets $stderr

load ../support/helpers
load ../support/servers

GREEDY=("$PYTHON" -S "$ROOT/test/shim/programs/greedy.py")
: "${RULES_SECONDS:=0.8}"

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    export BWTHROTTLE__DIRECTORY=$BATS_TEST_TMPDIR HOME=$BATS_TEST_TMPDIR
    background "${GREEDY[@]}" serve >port
    await test -s port
    PORT=$(<port)
}

# under ENGINE NAME=VALUE... -- COMMAND...: ENGINE is library, preload or relay.
under() {
    local engine=$1 settings=()
    shift
    while [[ $1 != -- ]]; do
        settings+=("BWTHROTTLE_$1")
        shift
    done
    if [[ $engine == library ]]; then
        preloaded "${settings[@]}" "${@:2}"
    else
        env "${settings[@]}" "$BUILD/bwthrottle" --engine "$engine" "$@"
    fi
}

# measure ENGINE NAME=VALUE... -- CALL:HOST...: sets RATES, one for each socket.
measure() {
    local settings=()
    while [[ $1 != -- ]]; do
        settings+=("$1")
        shift
    done
    shift
    read -ra RATES < <(under "${settings[@]}" -- \
        "${GREEDY[@]}" rates "$RULES_SECONDS" "${@/%/:$PORT}")
    assert_equal "${#RATES[@]}" "$#"
}

# assert_rate EXPECTED INDEX...: of those sockets together.
assert_rate() {
    local expected=$1 sum=0 index
    for index in "${@:2}"; do
        sum=$((sum + RATES[index]))
    done
    echo "sockets ${*:2}: $sum B/s for a limit of $expected"
    assert_rate_near "$sum" "$expected" "the rate of sockets ${*:2}"
}

# noon_in SECONDS [NOW_S]: prints a TZ in which it will then be 12:00.
noon_in() {
    local offset_s=$(((${2:-$EPOCHSECONDS} + $1 + 43200) % 86400))
    printf 'ABC%d:%02d:%02d' $((offset_s / 3600)) $((offset_s / 60 % 60)) $((offset_s % 60))
}

# at_noon COMMAND...: runs it shortly before 12:00, and sets LATE_MS to how long after that it ended.
at_noon() {
    local now_s=$EPOCHSECONDS
    TZ=$(noon_in 2 "$now_s") "$@"
    LATE_MS=$(($(now_ms) - (now_s + 2) * 1000))
}

assert_ended_at_noon() {
    assert_time "$LATE_MS" 0 300 "the delay after 12:00"
}

rules_replace_the_main_limit() {
    measure "$1" RATE=200kB RULES="127.0.0.2=600kB; 127.0.0.3:$PORT=off:400kB" -- \
        recv:1 recv:2 recv:2 recv:3
    assert_rate 200000 0
    assert_rate 600000 1 2
    assert_rate 400000 3
}

further_limits_apply_on_top() {
    measure "$1" RATE=500kB PER_CONN=100kB -- recv:1 recv:1
    assert_rate 100000 0
    assert_rate 100000 1
    measure "$1" RATE=500kB PER_CONN=100kB -- recv:1{,,,,,,,}
    assert_rate 500000 {0..7}
    measure "$1" RATE=2MB PER_HOST=300kB -- recv:1 recv:1 recv:2
    assert_rate 300000 0 1
    assert_rate 300000 2
}

timetable_turns_over() {
    start_peer http .
    random_file file 200K
    at_noon under "$1" SCHEDULE='00:00,1k 12:00,off' -- \
        curl -sS -o copy "http://127.0.0.1:$PORT/file"
    cmp file copy
    assert_ended_at_noon
}

quota_stops_at_the_exact_byte() {
    random_file file 1M
    start_peer source file
    run under "$1" QUOTA=300001 -- socat -u "TCP:127.0.0.1:$PORT" CREATE:copy
    assert_equal "$(grep -c 'quota of .* is spent' <<<"$output")" 1
    cmp copy <(head -c 300001 file)
}

@test "sockets that match a rule share its limit in place of the main one" {
    rules_replace_the_main_limit library
}

@test "the last of 1,024 rules is found" {
    measure library RULES="$(printf '10.0.0.1:%d=1k;' {1..1023})loopback=300kB" -- send:1
    assert_rate 300000 0
}

@test "an exempt peer is free of every limit and of the quota" {
    start_peer http .
    random_file file 1M
    under library RATE=1k PER_CONN=1k PER_HOST=1k QUOTA=1k EXCEPT=lan,loopback STATS=stats -- \
        curl -sS -m 20 -o copy "http://127.0.0.1:$PORT/file"
    cmp file copy
    jq -e '.quota.left == 1024 and .down.bytes == 0 and .exempt.down > 1048576' stats
}

@test "a server's sockets are matched by its own port" {
    random_file file 200K
    PORT=$(free_port)
    background preloaded BWTHROTTLE_RULES=":$PORT=200k" \
        socat -u OPEN:file "TCP-LISTEN:$PORT,bind=127.0.0.1"
    await grep -qs ":$(printf %04X "$PORT") 0*:0000 0A" /proc/net/tcp
    timed socat -u "TCP:127.0.0.1:$PORT" CREATE:copy
    cmp file copy
    assert_took_about 950
}

@test "an unconnected UDP socket is matched for each datagram, in both directions" {
    start_peer udp-echo
    local ruled=$PORT
    start_peer udp-echo
    timed under library RULES="udp:$ruled=50kB" EXCEPT=":$PORT" RATE=1 STATS=stats -- \
        "$PYTHON" -Sc 'import socket, sys
sock = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(40):
    for port, size in (sys.argv[1], 1000), (sys.argv[2], 700):
        sock.sendto(bytes(size), ("127.0.0.1", int(port)))
        assert len(sock.recv(2000)) == size' "$ruled" "$PORT"
    jq -e '.rules[0].up.bytes == 40000 and .rules[0].down.bytes == 40000 and
        .exempt == {up: 28000, down: 28000}' stats
    assert_took_about 750
}

@test "an exempt datagram passes a paused main limit, also for a socket that is polled" {
    start_peer udp-echo
    run -0 under library SCHEDULE=00:00,pause EXCEPT=udp -- "$PYTHON" -Sc 'import socket, sys
sock = socket.socket(type=socket.SOCK_DGRAM)
sock.settimeout(10)
sock.sendto(bytes(400), ("127.0.0.1", int(sys.argv[1])))
print(len(sock.recv(9999)))' "$PORT"
    assert_output 400
}

@test "limits for each connection and each host apply on top of the total" {
    further_limits_apply_on_top library
}

@test "processes in a pool share a rule's limit" {
    random_file file 200K
    start_peer source file
    # shellcheck disable=SC2016 # the inner shell expands it
    timed under library POOL=rules RULES=loopback=400k -- \
        sh -c '"$@" >one & "$@" >two && wait $!' job "$PROGRAMS/download" "$PORT"
    cmp file one
    cmp file two
    assert_took_about 950
}

@test "an nginx worker holds the connections of one client host to its limit" {
    need nginx
    random_file file 150K
    prepare_nginx
    background preloaded BWTHROTTLE_PER_HOST=300k "${NGINX[@]}"
    await grep -qs ":$(printf %04X "$PORT") 0*:0000 0A" /proc/net/tcp
    local url=http://127.0.0.1:$PORT/file
    timed curl --no-progress-meter -Z --parallel-immediate --interface 127.0.0.2 \
        -o one "$url" -o two "$url"
    cmp file one
    cmp file two
    assert_took_about 950
}

@test "a timetable turns over in the middle of a download" {
    timetable_turns_over library
}

@test "a timetable's pause ends on time for a call that is asleep" {
    at_noon run -0 under library SCHEDULE='00:00,pause 12:00,1M' QUOTA=10000 \
        LOG=off -- "${GREEDY[@]}" drain "send:1:$PORT"
    assert_output "10000 EDQUOT"
    assert_ended_at_noon
}

@test "a quota stops a download at the exact byte and warns once" {
    quota_stops_at_the_exact_byte library
}

@test "a download of exactly the quota ends well" {
    random_file file 100000
    start_peer source file
    under library QUOTA=100000 -- socat -u "TCP:127.0.0.1:$PORT" CREATE:copy
    cmp file copy
}

@test "a quota is exact across the threads and processes of a job, in both directions" {
    # shellcheck disable=SC2016 # the inner shell expands it
    run -0 --separate-stderr under preload QUOTA=3000017 RATE=10M -- \
        sh -c '"$@" >one & "$@" >two; wait' job "${GREEDY[@]}" drain {send,recv}:{1,2}:"$PORT"
    assert_equal "$(awk '{ sum += $1 } END { print sum, $2, NF }' one two)" "3000017 EDQUOT 2"
    assert_equal "$(grep -c 'is spent' <<<"$stderr")" 1
}

@test "datagrams are never cut at the end of a quota" {
    run -0 under library QUOTA=10500 LOG=off -- "${GREEDY[@]}" drain "sendto:1:$PORT"
    assert_output "10000 EDQUOT"
}

@test "after the quota, QUOTA_RATE holds" {
    measure library QUOTA=500k QUOTA_RATE=200kB LOG=off -- send:1 recv:1
    assert_rate 200000 0
    assert_rate 200000 1
}

@test "status shows a rule's traffic and the quota left, and a set outlasts a joiner" {
    need_ctl
    background preloaded TZ="$(noon_in -600)" BWTHROTTLE_POOL=job BWTHROTTLE_QUOTA=5000 \
        BWTHROTTLE_SCHEDULE='00:00,1k 12:00,2k' BWTHROTTLE_RULES=udp=1M sleep 60
    await "$BUILD/bwthrottlectl" status job
    "$BUILD/bwthrottlectl" set job --up 3k
    TZ=$(noon_in 600) under library POOL=job -- \
        socat -u -b 1000 OPEN:/dev/zero,readbytes=2000 "UDP-SENDTO:127.0.0.1:$PORT"
    "$BUILD/bwthrottlectl" status job --json | jq -e '.up.limit == 3072 and .down.limit == 2048 and
        .rules[0].up.bytes == 2000 and .quota.left == 3000'
}

@test "the launcher explains what a destination would get" {
    run -0 "$BUILD/bwthrottle" --rate 8Mbit --rules 'lan=10M' --per-conn 2M --explain 10.0.0.7:22
    assert_line "up              1 MB/s (976.56 KiB/s, 1000000 B/s, 8 Mbit/s)"
    assert_line --partial "rule 1 (lan): 10 MiB/s"
    assert_line "gets            2 MiB/s (2097152 B/s, 16.78 Mbit/s) each way"
}

@test "a timetable and its time zone survive a cleared environment" {
    start_peer http .
    random_file file 100K
    TZ=$(noon_in -60) timed under preload SCHEDULE='00:00,1B 12:00,200k 12:30,1B' -- \
        env -i curl -sS -m 20 -o copy "http://127.0.0.1:$PORT/file"
    assert_took_about 450
}

@test "the relay obeys rules" {
    need_relay
    rules_replace_the_main_limit relay
}

@test "the relay obeys limits for each connection and each host" {
    need_relay
    further_limits_apply_on_top relay
}

@test "a relay within a relay of the same pool keeps its limit for each connection" {
    need_relay
    local relay=("$BUILD/bwthrottle" --engine relay --pool job)
    read -ra RATES < <("${relay[@]}" -r 10M "${relay[@]}" --per-conn 100kB \
        "${GREEDY[@]}" rates "$RULES_SECONDS" "recv:1:$PORT")
    assert_rate 100000 0
}

@test "the relay turns a timetable over" {
    need_relay
    timetable_turns_over relay
}

@test "the relay stops a download at the exact byte of a quota" {
    need_relay
    quota_stops_at_the_exact_byte relay
}

@test "a quota survives cancelled threads, and its end leaves no program waiting" {
    run -0 preloaded BWTHROTTLE_QUOTA=100000 "$PROGRAMS/spent_quota"
}
