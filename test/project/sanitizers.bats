# The unit tests once more under each sanitizer, and a short run of every fuzzer.

export BATS_TEST_TIMEOUT=500
load ../support/helpers

setup() {
    cd "$ROOT" || return
}

sanitized() {
    at_fixed_addresses nice "$@"
}

# run_each FLAVOUR SOURCE...
run_each() {
    local source
    nice make -s BUILD="$BUILD" "unit-tests-$1"
    for source in "${@:2}"; do
        run sanitized "$BUILD/$1/unit/$(basename "$source" .c)"
        assert_success
    done
}

@test "the unit tests are clean under AddressSanitizer and UndefinedBehaviorSanitizer" {
    run_each asan test/*/unit/*.c
}

@test "the threaded unit tests are clean under ThreadSanitizer" {
    run_each tsan test/*/unit/*thread*.c
}

@test "no fuzzer finds a fault in a short run" {
    need clang
    nice make -s BUILD="$BUILD" fuzz-build
    run sanitized scripts/fuzz 1
    assert_success
}

@test "the shim is clean under both sanitizers through transfers, event loops and signals" {
    local shim=$BUILD/asan/libbwthrottle.so runtime
    runtime=$(cc -print-file-name=libasan.so)
    nice make -s BUILD="$BUILD" shim-asan
    under() {
        sanitized timeout -s KILL 100 env LD_PRELOAD="$shim $runtime" ASAN_OPTIONS=detect_leaks=0 \
            BWTHROTTLE_RATE=100000 "$@"
    }
    run -0 under "$PROGRAMS/interrupted"
    run -0 under "$PROGRAMS/racing"
    run -0 under BWTHROTTLE_RATE=200000 BWTHROTTLE_BURST=4096 "$PROGRAMS/epoll_sets"
    cd "$BATS_TEST_TMPDIR"
    random_file original 55K
    start_peer source original
    timed under "$PROGRAMS/download" "$PORT" >copy
    cmp original copy
    assert_took_about 500
}
