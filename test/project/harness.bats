#!/usr/bin/env bats
# The harnesses try a test again when it is too slow, and for no other fault.

load ../support/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# assert_bats STATUS TRIES BODY: the body sees the number of its try as $try.
assert_bats() {
    : >tries
    # shellcheck disable=SC2016 # the inner test expands it
    printf '%s\n' "load '$ROOT/test/support/helpers'" '@test "inner" {' \
        'echo >>tries; try=$(wc -l <tries)' "$3" '}' >inner.bats
    run "-$1" env -i PATH="${PATH#"$BATS_LIBEXEC":}" BATS_LIB_PATH="$BATS_LIB_PATH" TEST_TRIES=2 \
        bats inner.bats 3>&-
    assert_equal "$(wc -l <tries)" "$2"
}

# assert_scenario STATUS TRIES BODY: as a whole test, and as one of its cases.
assert_scenario() {
    local name
    cc -D_GNU_SOURCE -I"$ROOT" -pthread -x c - -ldl -lrt -o inner <<END
#include "test/shim/scenario/scenario.h"
static void body(int index)
{
    int fd = open("tries", O_WRONLY | O_APPEND);
    int try = write(fd, "\\n", 1) == 1 ? (int)lseek(fd, 0, SEEK_END) : index;
    $3
}
TEST(whole) { body(0); }
TEST(cases) { each_case(1, body); }
END
    for name in whole cases; do
        : >tries
        TEST_TRIES=2 run "-$1" ./inner "$name"
        assert_equal "$(wc -l <tries)" "$2"
    done
}

# shellcheck disable=SC2016 # the inner test expands it
@test "a bats test that is too slow gets its tries, and fails if all are" {
    assert_bats 0 2 'ELAPSED_MS=$((2000 / try)); assert_took_about 1000'
    assert_bats 1 2 'ELAPSED_MS=1500; assert_took_about 1000'
    assert_bats 1 2 'assert_rate_near 667 1000'
    assert_bats 1 2 'run exit 75; assert_success_in_time'
}

@test "a bats test that is too fast, stalls or fails otherwise gets one try" {
    assert_bats 1 1 'ELAPSED_MS=850; assert_took_about 1000'
    assert_bats 1 1 'ELAPSED_MS=7000; assert_took_about 1000'
    assert_bats 1 1 'assert_rate_near 1200 1000'
    assert_bats 1 1 'run exit 139; assert_success_in_time'
}

# shellcheck disable=SC2016 # the inner test expands it
@test "a run fails once its tests have together been tried again more often than its budget" {
    printf '%s\n' "load '$ROOT/test/support/helpers'" \
        '@test "one" { ((BATS_TEST_TRY_NUMBER > 1)) || too_slow late; }' \
        '@test "two" { ((BATS_TEST_TRY_NUMBER > 1)) || too_slow late; }' >inner.bats
    local alone=(env -i PATH="${PATH#"$BATS_LIBEXEC":}" BATS_LIB_PATH="$BATS_LIB_PATH")
    run -0 "${alone[@]}" RETRY_BUDGET=2 "$ROOT/scripts/run-tests" --prebuilt "$PWD/inner.bats" 3>&-
    run -1 "${alone[@]}" RETRY_BUDGET=1 "$ROOT/scripts/run-tests" --prebuilt "$PWD/inner.bats" 3>&-
    assert_line "2 tries were too slow, and RETRY_BUDGET allows 1"
}

@test "a scenario that is too slow gets its tries, also where a child of it was" {
    assert_scenario 0 2 'CHECK_TOOK(now_ms() - (try == 1 ? 2000 : 0), 0, 1000);'
    assert_scenario 1 2 'if (fork() == 0) CHECK_TOOK(now_ms() - 2000, 0, 1000); else wait(NULL);'
}

@test "a scenario that is too fast, stalls, or is slow and then crashes gets one try" {
    assert_scenario 1 1 'CHECK_TOOK(now_ms(), 4000, 5000);'
    assert_scenario 1 1 'CHECK_TOOK(now_ms() - 7000, 0, 1000);'
    assert_scenario 1 1 'CHECK_TOOK(now_ms() - 2000, 0, 1000); raise(SIGKILL);'
}
