# Calls, descriptors and event loops under a limit. Each program holds many scenarios.

export BATS_TEST_TIMEOUT=120
load helpers

# as_the_kernel PROGRAM [RATE BURST]: its scenarios hold without the shim, and then under a limit.
# To run one alone, give the program a part of its name.
as_the_kernel() {
    run -0 "$1"
    run -0 limited "${2:-200000}" BWTHROTTLE_BURST="${3:-4096}" "$1"
}

@test "every call that moves bytes is limited" {
    as_the_kernel "$PROGRAMS/transfer_calls"
}

@test "the scenarios notice a limit that is not held" {
    run -1 preloaded BWTHROTTLE_DISABLE=1 BWTHROTTLE_RATE=2000 "$PROGRAMS/transfer_calls" limited
    refute_line --regexp '^ok [^#]*$'
}

@test "a socket is limited however it arrived, and through stdio" {
    as_the_kernel "$PROGRAMS/descriptors"
}

@test "IO_URING=allow lets a program have its ring, with a warning" {
    run -0 limited 1M BWTHROTTLE_IO_URING=allow "$PROGRAMS/descriptors" io_uring
    [[ $output != *'# skip'* ]] || skip "the kernel refuses io_uring"
    assert_output --partial 'io_uring is not limited'
}

@test "bash's /dev/tcp is limited in both directions" {
    cd "$BATS_TEST_TMPDIR"
    head -c 22500 /dev/urandom | base64 -w 0 >original
    start_peer sink copy
    # shellcheck disable=SC2016 # the inner shell expands it
    timed limited 100kB bash -c 'printf %s "$(<original)" >"/dev/tcp/127.0.0.1/$0"' "$PORT"
    assert_took_about 250
    await cmp -s original copy

    start_peer source original
    # shellcheck disable=SC2016
    timed limited 100kB bash -c 'read -rN 30000 <"/dev/tcp/127.0.0.1/$0"; echo -n "$REPLY"' \
        "$PORT" >downloaded
    assert_took_about 250
    cmp original downloaded
}
