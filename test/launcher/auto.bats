#!/usr/bin/env bats
# --rate auto with real programs: on loopback, where only its bounds limit it, and on the home link.

load ../support/helpers
load ../support/ctl

BWTHROTTLE=$BUILD/bwthrottle

setup() {
    use_own_pools
}

# assert_reaches_its_maximum ENGINE FROM TO: the addresses are socat's.
assert_reaches_its_maximum() {
    background "$BWTHROTTLE" --engine "$1" --pool job --rate auto --auto-max 300k socat -u "$2" "$3"
    await holds job '.up.limit == 307200 or .down.limit == 307200'
    local moved='.up.bytes + .down.bytes' before start_ms
    start_ms=$(now_ms)
    before=$(field job "$moved")
    sleep 1
    assert_rate_near $((($(field job "$moved") - before) * 1000 / ($(now_ms) - start_ms))) 307200
}

@test "an upload grows to --auto-max" {
    start_peer sink stored
    assert_reaches_its_maximum preload OPEN:/dev/zero "TCP:127.0.0.1:$PORT"
}

@test "a download under the relay grows to --auto-max" {
    need_relay
    start_peer source /dev/zero
    assert_reaches_its_maximum relay "TCP:127.0.0.1:$PORT" OPEN:/dev/null
}

@test "with LD_PRELOAD alone, data arrives whole in both directions and at the maximum" {
    head -c 600K /dev/urandom >sent
    start_peer echo
    timed limited auto BWTHROTTLE_AUTO_MIN=500k BWTHROTTLE_AUTO_MAX=600k \
        socat -t5 - "TCP:127.0.0.1:$PORT" <sent >got
    cmp sent got
    assert_elapsed 900 1700
}

@test "status, its JSON and its metrics show the rate and the delay" {
    start_peer source /dev/zero
    downloader job BWTHROTTLE_DOWN=auto BWTHROTTLE_AUTO_MAX=300k BWTHROTTLE_AUTO_DELAY=20ms
    await holds job '.down.limit == 307200 and .down.auto.delay_us != null'
    assert_equal "$(field job '[.up.auto, (.down.auto | .min, .max, .target_delay_us)]')" \
        '[null,16384,307200,20000]'
    run -0 "$CTL" status job
    assert_line --regexp '^down +[0-9.]+ KiB/s \(auto\)'
    assert_line --regexp '^auto +down delay [0-9.]+ ms; from 16 KiB/s to 300 KiB/s, for a delay of 20 ms'
    run -0 "$CTL" status job --prometheus
    assert_line 'bwthrottle_auto{pool="job",direction="up"} 0'
    assert_line 'bwthrottle_auto{pool="job",direction="down"} 1'
    assert_line --regexp '^bwthrottle_auto_delay_seconds\{pool="job",direction="down"\} 0\.[0-9]+$'
}

@test "--progress shows the rate and the delay" {
    start_peer source /dev/zero
    run -0 on_terminal "'$BWTHROTTLE' --down auto --auto-min 200k --auto-max 200k --progress \
        socat -u TCP:127.0.0.1:$PORT,readbytes=200000 OPEN:/dev/null"
    assert_output --regexp 'of 200 KiB/s auto, delay [0-9.]+ ms'
}

# wake_ups PID
wake_ups() {
    awk '/ctxt_switches/ { sum += $2 } END { print sum }' /proc/"$1"/task/*/status
}

@test "a job that has gone idle is not woken" {
    start_peer sink stored
    background env LD_PRELOAD="$LIBRARY" BWTHROTTLE_RATE=auto "$PYTHON" -c '
import signal, socket, sys
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
link.sendall(bytes(50_000))
open("idle", "w")
signal.pause()' "$PORT"
    await test -e idle
    await grep -q '^Threads:.1$' "/proc/$PID/status"
    sleep 0.2
    local before
    before=$(wake_ups "$PID")
    sleep 1
    assert_equal "$(wake_ups "$PID")" "$before"
}

@test "a job's own timetable brings auto into a kept pool, under that pool's limit" {
    "$CTL" set job --rate 300k
    start_peer source /dev/zero
    timed run -0 "$BWTHROTTLE" --pool job --schedule 00:00,auto --auto-min 100k --auto-max 100k \
        socat -u "TCP:127.0.0.1:$PORT,readbytes=107520" OPEN:/dev/null
    assert_output ""
    assert_took_about 1000
}

@test "set turns it on and off in a running job" {
    start_peer source /dev/zero
    downloader job BWTHROTTLE_RATE=50k BWTHROTTLE_AUTO_MAX=300k
    run -0 "$CTL" set job --down auto
    assert_output --partial "down is now auto (was 50 KiB/s)"
    await holds job '.down.limit == 307200 and .up.limit == 51200'
    "$CTL" set job --rate 70k
    sleep 0.5
    assert_equal "$(field job '[.down.limit, .down.auto]')" '[71680,null]'
}

@test "set changes the bounds of a running auto, and leaves those that it is not given" {
    start_peer source /dev/zero
    downloader job BWTHROTTLE_DOWN=auto BWTHROTTLE_AUTO_MAX=300k BWTHROTTLE_AUTO_DELAY=20ms
    await holds job '.down.limit == 307200'
    run -0 "$CTL" set job --auto-max 100k
    assert_output --regexp ': auto-max is now 100 KiB/s \(was 300 KiB/s\)$'
    await holds job '.down.limit == 102400'
    "$CTL" set job --auto-min 400k --auto-max 500k
    await holds job '.down.limit == 512000'
    assert_equal "$(field job '.down.auto | [.min, .max, .target_delay_us]')" '[409600,512000,20000]'
    "$CTL" set job --auto-max off --auto-delay 5ms
    assert_equal "$(field job '.down.auto | [.min, .max, .target_delay_us]')" '[409600,null,5000]'
}

@test "set changes nothing for bounds that contradict the pool's, and says when they lie idle" {
    "$CTL" set job --rate auto --auto-max 100k
    run -1 "$CTL" set job --auto-min 200k --burst 1s
    assert_output --partial "200 KiB/s, which is above the 100 KiB/s"
    assert_equal "$(field job '.down.auto | [.min, .max]')" '[16384,102400]'
    run -2 "$CTL" set job --auto-delay 5s
    assert_output --partial "from 1ms to 1s"
    run -0 "$CTL" set job --rate 1M --auto-max 200k
    assert_line --partial "only while the pool's rate is auto"
}

@test "a second job that asks for auto joins without a warning, and one with other bounds keeps them" {
    "$CTL" set job --rate auto
    run -0 "$BWTHROTTLE" --pool job --rate auto --auto-min 16k true
    assert_output ""
    run -0 "$BWTHROTTLE" --pool job --rate auto --auto-max 20k --stats stats true
    assert_equal "$(jq .down.limit stats)" 20480
}

@test "UDP alone is held at the starting rate, with one warning that states it" {
    need_home_link # where no other connection could lend its round trips
    head -c 200K /dev/zero >sent
    timed run -0 unshare --net sh -c 'ip link set lo up && exec "$@"' - \
        env LD_PRELOAD="$LIBRARY" BWTHROTTLE_RATE=auto:off socat -u -b1024 OPEN:sent UDP-SENDTO:127.0.0.1:9
    assert_equal "${#lines[@]}" 1
    assert_output --partial "no TCP traffic to measure the link by, and holds uploads at 64 KiB/s"
    assert_took_about 3075
}

@test "a job that talks only to this machine is told once that the link is out of sight" {
    start_peer source /dev/zero
    run -124 timeout 6.5 "$BWTHROTTLE" --down auto --auto-max 300k socat -u "TCP:127.0.0.1:$PORT" OPEN:/dev/null
    assert_equal "${#lines[@]}" 1
    assert_output --partial "only peers on this machine"
    assert_output --partial "downloads may take all of --auto-max, 300 KiB/s"
}

# up_the_home_link SCRIPT: runs it for 9 s, and sets $output to the mean Mbit and the median round
# trip of the last 4.
up_the_home_link() {
    need_home_link
    run_ahead
    run -0 --separate-stderr "$ROOT/scripts/home-link" --json --up-mbit 4 --seconds 9 -- sh -c "$1"
    output=$(jq -sc '.[5:] | {mbit: (map(.up_mbit) | add / 4), ms: (map(.echo_p50_ms) | add / 4)}' <<<"$output")
}

# A queue means that it sent too fast, which earns no other try.
assert_fills_the_uplink_gently() {
    jq -e '.ms < 75' <<<"$output" || fail "$output" || return
    jq -e '.mbit > 3' <<<"$output" || too_slow "$output"
}

@test "datagrams go by the round trips of a connection outside the job" {
    up_the_home_link "while echo; do sleep 0.1; done | socat -u - TCP:192.0.2.2:5002,nodelay &
        '$BWTHROTTLE' --up auto socat -u -b1400 /dev/zero UDP-SENDTO:192.0.2.2:9"
    assert_fills_the_uplink_gently
}

@test "an upload through a proxy outside the job goes by the proxy's round trips" {
    up_the_home_link "socat -u TCP-LISTEN:9000,bind=127.0.0.1 TCP:192.0.2.2:5002 &
        '$BWTHROTTLE' --up auto socat -u /dev/zero TCP:127.0.0.1:9000,retry=50,interval=0.05"
    assert_fills_the_uplink_gently
}

@test "a proxy inside the job fills the uplink at a rate that counts each byte once" {
    up_the_home_link "'$BWTHROTTLE' --pool job --up auto sh -c '
            socat -u TCP-LISTEN:9000,bind=127.0.0.1 TCP:192.0.2.2:5002 &
            socat -u /dev/zero TCP:127.0.0.1:9000,retry=50,interval=0.05' &
        sleep 8; '$CTL' status job --json >status; wait"
    assert_fills_the_uplink_gently
    jq -e '.. | .up? | objects | .limit < 650000' status
}

@test "a fleet refuses auto by name" {
    run -2 "$CTL" fleet job --redis "redis://127.0.0.1:$(free_port)" --group office --rate auto
    assert_output --partial "a fleet cannot share auto"
    "$CTL" set job --up auto
    run -1 "$CTL" fleet job --redis "redis://127.0.0.1:$(free_port)" --group office --rate 1M
    assert_output --partial "the pool's rate is auto"
}

@test "on the home link it fills the link, yields to a rival and returns, both ways in both engines" {
    need_home_link
    need_relay
    run_ahead
    run -0 env BUILD="$BUILD" "$PYTHON" -B "$ROOT/scripts/bench/auto_run.py" \
        brief,{up,down},4,30,2,{shim,relay}
    jq -se 'length == 4 and all(.added < 40 and ."rival gets" > 0.8)' <<<"$output" || fail "$output"
    jq -se 'all(.alone > 0.8 and .afterwards > 0.7)' <<<"$output" || too_slow "$output"
}
