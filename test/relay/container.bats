#!/usr/bin/env bats
# The relay under the refusals of a default container, where it cannot copy a program's descriptors.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load helpers

contained() {
    AROUND="$STAGE/withhold container" like_the_kernel "$@"
}

# Docker's root has few capabilities.
as_contained_root() {
    need_root
    AS_USER=("$STAGE/withhold" container setpriv --inh-caps -all --bounding-set
        "-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,+net_bind_service")
}

@test "connects, accepts, addresses and options are as the kernel's" {
    for name in client_addresses server_addresses slow_connects timeouts_and_signals \
        no_room_for_descriptor; do
        contained connecting "$name"
    done
}

@test "a call that never blocks does not fail because of a signal" {
    ((TEST_SLACK_MS == 0)) || skip "an emulated machine cannot fetch a socket between two of them"
    contained connecting interrupting_signals
}

@test "a storm of signals loses no connection and leaks no descriptor" {
    for kind in restart interrupt; do
        run -0 "${AS_USER[@]}" "$STAGE/withhold" container "$STAGE/bwthrottle" --engine relay \
            --rate 100M "$STAGE/relay_storm" "$kind" 100
    done
}

@test "threads that are killed, or exec, while their sockets are fetched do not hang the relay" {
    contained steps threads_cut_short
}

@test "whatever reaches a peer without the relay reaches it with it" {
    run -0 "${AS_USER[@]}" "$STAGE/withhold" container "$PYTHON" -BS "$STAGE/differential.py" \
        2001 12 "$STAGE/bwthrottle" --engine relay
}

@test "a static step keeps to the quota, as a user and as root" {
    need busybox
    serve_file 200K
    for _ in user root; do
        run "${AS_USER[@]}" "$STAGE/withhold" container "$STAGE/bwthrottle" --quota 100kB \
            sh -c 'busybox wget -qO- "$0" 2>/dev/null | wc -c' "$URL"
        assert_between "${lines[-1]}" 99000 100000
        as_contained_root
    done
}

@test "a slow network holds under root for a program that becomes another user" {
    need curl
    serve_file 1K
    as_contained_root
    timed run -0 "${AS_USER[@]}" "$STAGE/bwthrottle" --latency 200ms "${AS_NOBODY[@]}" curl -so got "$URL"
    assert_output ""
    cmp got file
    assert_took_about 400 200
}

@test "datagrams are limited, keep their port on a slow network, and free it when closed" {
    need busybox
    need_namespaces
    AROUND="unshare -Urnm $STAGE/withhold pidfd_getfd" scenario supervision name_lookup --latency 1ms
    contained steps rebound_port
}

@test "a 32-bit program is limited" {
    need_32_bits
    cc -m32 -static -idirafter "/usr/include/$(cc -print-multiarch)" \
        "$ROOT/test/support/programs/download.c" -o narrow
    random_file file 150K
    start_peer source file
    timed run -0 "${AS_USER[@]}" "$STAGE/withhold" container "$STAGE/bwthrottle" -r 300k \
        sh -c './narrow "$0" >got' "$PORT"
    assert_output ""
    cmp got file
    assert_took_about 450
}

@test "a launcher inside another holds the narrower limit" {
    need curl
    serve_file 150K
    timed run -0 "${AS_USER[@]}" "$STAGE/withhold" container "$STAGE/bwthrottle" --engine relay -r 10M \
        "$STAGE/bwthrottle" --engine relay -r 300k curl -so got "$URL"
    assert_output ""
    cmp got file
    assert_took_about 450
}

@test "the outer one does not warn of a process that the inner one has adopted" {
    need curl
    serve_file 300K
    run -0 "${AS_USER[@]}" "$STAGE/withhold" container "$STAGE/bwthrottle" --engine relay -r 10M \
        "$STAGE/bwthrottle" --engine relay -r 300k sh -c '(curl -s "$0" &) | cmp - file' "$URL"
    assert_output ""
}
