# Other libraries and runtimes in the same process.

export BATS_TEST_TIMEOUT=300
load ../support/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    random_file original 170K
    start_peer source original
}

# with PRELOADS [NAME=VALUE...] COMMAND...
with() {
    at_fixed_addresses timeout -s KILL 30 env LD_PRELOAD="$1" "${@:2}"
}

# assert_download_is_limited PRELOADS [NAME=VALUE...] PROGRAM
assert_download_is_limited() {
    timed with "$1" BWTHROTTLE_RATE=200k "${@:2}" "$PORT" >copy 2>errors || fail "$(cat errors)"
    assert_equal "$(cat errors)" ''
    cmp original copy
    assert_took_about 800
}

# in_either_order LIBRARY [NAME=VALUE...] PROGRAM
in_either_order() {
    assert_download_is_limited "$LIBRARY $1" "${@:2}"
    assert_download_is_limited "$1 $LIBRARY" "${@:2}"
}

# find_library FILE: sets FOUND.
find_library() {
    FOUND=$(cc -print-file-name="$1")
    [[ $FOUND == /* ]] || skip "$1 is not installed"
}

@test "another library's constructor, fork handlers and destructor are limited" {
    local order
    for order in "$LIBRARY $PROGRAMS/libearly.so" "$PROGRAMS/libearly.so $LIBRARY"; do
        run with "$order" BWTHROTTLE_RATE=100000 bash -c '(true) && echo forked'
        assert_success_in_time
        assert_output $'loaded\nforked\nunloaded'
    done
}

@test "stdio on a socket is limited in another library's constructor" {
    timed run -0 with "$LIBRARY $PROGRAMS/libfirst.so" BWTHROTTLE_RATE=50000 /bin/true
    assert_took_about 750
}

@test "a member of a pool survives a sandbox from another library's constructor" {
    run -0 with "$LIBRARY $PROGRAMS/libfirst.so" FIRST_DOES=sandbox BWTHROTTLE_RATE=1M \
        BWTHROTTLE__DIRECTORY="$BATS_TEST_TMPDIR" BWTHROTTLE_POOL=early /bin/true
}

@test "an allocator may call hooked functions under its lock" {
    in_either_order "$PROGRAMS/liballocator.so" "$PROGRAMS/download"
}

@test "an allocator may wait for the limit under its lock" {
    timed run -0 with "$LIBRARY $PROGRAMS/liballocator.so" BWTHROTTLE_RATE=50000 \
        BWTHROTTLE_STATS=stats ALLOCATOR_REPORTS=1 shuf -i 1-10000 -o shuffled
    jq -e '.up.bytes >= 30000' stats
    assert_took_about "$(jq '.up.bytes / 50 - 50 | floor' stats)"
}

@test "a library that stops the program's clock does not stop the limiter's" {
    in_either_order "$PROGRAMS/libfrozen.so" "$PROGRAMS/download"
}

@test "a program with jemalloc is limited, in either order" {
    find_library libjemalloc.so.2
    in_either_order "$FOUND" MALLOC_CONF=background_thread:true "$PROGRAMS/download"
    run -0 with "$LIBRARY $FOUND" BWTHROTTLE_RATE=100000 "$PROGRAMS/forking" forked
}

@test "a program with AddressSanitizer is limited, in either order" {
    find_library libasan.so
    cc -fsanitize=address "$ROOT/test/support/programs/download.c" -o download
    assert_download_is_limited "$FOUND $LIBRARY" ./download
    assert_download_is_limited "$LIBRARY" ./download
}

@test "a program with a sanitizer's runtime linked in is limited" {
    need clang
    local sanitizer
    for sanitizer in address thread; do
        clang -fsanitize=$sanitizer "$ROOT/test/support/programs/download.c" -o download
        assert_download_is_limited "$LIBRARY" TSAN_OPTIONS=atexit_sleep_ms=0 ./download
    done
}

@test "a program that waits by a system call of its own gets its rate, and does not spin" {
    random_file served 315K
    start_peer source "$PWD/served"
    timed limited 300k "$PROGRAMS/inline_calls" wait "$PORT" >got 2>busy_ms
    cmp got served
    assert_took_about 1000
    assert_time "$(<busy_ms)" 0 200 "its processor time"
}
