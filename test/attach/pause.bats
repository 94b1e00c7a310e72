#!/usr/bin/env bats
# It waits for a minute, and so has a file to itself.

export BATS_TEST_TIMEOUT=150
load ../support/helpers
load attach

@test "no connection dies of a pause of a minute, little passes, and all go on afterwards" {
    local name
    attach "$TARGET" --pool held --rate 1MB
    flow in down tcp 127.0.0.1 32
    flow out up tcp 127.0.0.1 32
    sleep 1
    "$CTL" pause held
    sleep 5
    measure 55 in out
    # For each connection, 32 KiB in twelve seconds, and a segment in three.
    assert_between "${RATES[in]}" 0 $((32 * 35000 / 12))
    assert_between "${RATES[out]}" 0 $((32 * 1500 / 3))
    "$CTL" resume held
    sleep 7
    measure 3 in out
    for name in in out; do assert_rate_near "${RATES[$name]}" 1000000 "$name"; done
    assert_equal "$(cut -d' ' -f3 in in.sender out out.sender | xargs)" "0 0 0 0"
}
