#!/usr/bin/env bats
# --attach holds the rate, harms no connection, and leaves nothing behind.

load ../support/helpers
load attach

@test "new connections are held in both directions, over IPv4 and IPv6" {
    need_ipv6
    attach "$TARGET" --rate 400kB:700kB
    flow in down tcp ::1 8
    flow out up tcp 127.0.0.1 8
    sleep 1
    measure 3 in out
    assert_rate_near "${RATES[in]}" 700000
    assert_rate_near "${RATES[out]}" 400000
}

@test "connections from before are held too" {
    need_ipv6
    flow in down tcp
    flow out up tcp ::1
    attach "$TARGET" --rate 2MB
    assert_held in 2000000
    assert_held out 2000000
}

# On veth they were offered wide windows, and on the home link they have lost packets.
@test "a crowd of downloads that ran at full speed is delivered at its rate" {
    local percent
    need_home_link
    run -0 env PYTHONPATH="$ROOT/scripts/bench" BUILD="$BUILD" "$PYTHON" -Bc '
from attach_rows import Case, Shape, Tool, run_all
paths = [(10**6, "veth"), (10**6, "veth"), (50_000, Shape())]
for result in run_all([Case(Tool.ATTACH, rate, "down", 32, path, True) for rate, path in paths], 3):
    print(round(result.achieved * 100))'
    assert_equal "${#lines[@]}" 3
    for percent in "${lines[@]}"; do assert_between "$percent" 90 110; done
}

@test "UDP is held in both directions, and its sender sees no error" {
    need_ipv6
    flow in down udp 127.0.0.1 600000
    attach "$TARGET" --rate 200kB
    flow out up udp ::1 600000
    sleep 1
    measure 3 in out out.sender
    assert_rate_near "${RATES[in]}" 200000
    assert_rate_near "${RATES[out]}" 200000
}

@test "a download is slowed by its window, so little is sent twice" {
    need ss
    attach "$TARGET" --rate 1MB
    flow in down tcp
    assert_held in 1000000
    run -0 ss -Htin state established "sport = :$PORT"
    assert_regex "$output" 'snd_wnd:[0-9]{1,6}\b'
    [[ ! $output =~ bytes_retrans:([0-9]+) ]] ||
        assert_between "${BASH_REMATCH[1]}" 0 $(($(received in) * 3 / 100))
}

@test "small exchanges get by beside a flood" {
    attach "$TARGET" --rate 100kB
    flow flood up udp 127.0.0.1 1000000
    flow light up udp 127.0.0.1 2000
    measure 4 light
    assert_between "${RATES[light]}" 1700 2300
}

@test "full speed returns when the helper ends, however it ends, and no program stays in the kernel" {
    local signal ids id
    for signal in KILL TERM; do
        attach "$TARGET" --rate 300kB
        flow "in$signal" down tcp
        flow "out$signal" up tcp
        await is_below "in$signal" 450000
        ids=$(awk '$1 == "prog_id:" { print $2 }' "/proc/$HELPER/fdinfo/"*)
        assert [ "$ids" ]
        stop_helper "$signal"
        await is_unlimited "in$signal"
        await is_unlimited "out$signal"
        for id in $ids; do await "$PROGRAMS/can_attach" "$id"; done
        stop_background
    done
    assert_equal "$HELPER_STATUS" 0
    run -0 "$CTL" list
    assert_output ''
}

@test "a helper that is stopped does not cut the target off, and takes up again" {
    attach "$TARGET" --rate 500kB
    flow in down tcp
    kill -STOP "$HELPER"
    await is_unlimited in
    kill -CONT "$HELPER"
    assert_held in 500000
}
