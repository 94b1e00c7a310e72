# Bounds on times and rates. helpers.bash loads this.
#
# A busy machine can make a run slow, but never fast or wrong. So too_slow alone earns another try,
# and a test checks its bytes before its time. Call these from the test's own shell, not a subshell.

: "${TEST_TRIES:=4}"
# Added to every upper bound on a time, for an emulated machine.
: "${TEST_SLACK_MS:=0}"
# Later than this is a stall, such as a lost wake-up, which another try would hide.
STALL_MS=5000
# How a program or script says too_slow.
TOO_SLOW_STATUS=75

# Root can put a test ahead of whatever keeps the machine busy. One that compares shares needs that
# from its first try: what the machine keeps from one process goes to another.
run_ahead() {
    renice -n -15 $$ &>/dev/null || true
}

((${BATS_TEST_TRY_NUMBER:-1} == 1)) || run_ahead

# too_slow MESSAGE: fails the test, and has bats run it again from its setup.
too_slow() {
    if ((BATS_TEST_TRY_NUMBER < TEST_TRIES)); then
        # shellcheck disable=SC2034 # for bats
        BATS_TEST_RETRIES=$BATS_TEST_TRY_NUMBER
        echo "# too slow: $BATS_TEST_DESCRIPTION: ${1##*$'\n'}" >&3
        # The pause grows, so that the tries do not all meet one busy spell.
        sleep $((BATS_TEST_TRY_NUMBER - 1))
    fi
    fail "too slow on try $BATS_TEST_TRY_NUMBER: $1"
}

# After `run`, for a command that judges its own time.
# shellcheck disable=SC2154 # run sets them
assert_success_in_time() {
    ((status != TOO_SLOW_STATUS)) || too_slow "$output" || return
    assert_success
}

now_ms() {
    echo $((${EPOCHREALTIME//[!0-9]/} / 1000))
}

# timed COMMAND...: sets ELAPSED_MS. To capture output too: `timed run COMMAND...`.
timed() {
    local start_us=${EPOCHREALTIME//[!0-9]/} result=0
    "$@" || result=$?
    ELAPSED_MS=$(((${EPOCHREALTIME//[!0-9]/} - start_us) / 1000))
    return "$result"
}

# assert_time MS LOW_MS HIGH_MS [WHAT]
assert_time() {
    set -- "$1" "$2" $(($3 + TEST_SLACK_MS)) "${4-}"
    local message="${4:-the time} is $1 ms, outside $2 to $3"
    (($1 >= $2 && $1 <= $3 + STALL_MS)) || fail "$message" || return
    (($1 <= $3)) || too_slow "$message"
}

# assert_elapsed LOW_MS HIGH_MS
assert_elapsed() {
    assert_time "$ELAPSED_MS" "$1" "$2"
}

# assert_took_about MS [START_MS]: MS is what the bytes beyond the burst need at the rate. At two
# thirds of the rate they need 1.5 times that. START_MS allows for a program that is slow to start.
assert_took_about() {
    assert_elapsed $(($1 * 9 / 10)) $(($1 * 14 / 10 + ${2:-0}))
}

# assert_waited_about MS EXPECTED_MS: a program that the machine holds up may wait more, or less.
assert_waited_about() {
    (($1 >= $2 * 7 / 10 && $1 <= $2 * 13 / 10)) || too_slow "it waited $1 ms in place of $2"
}

# assert_rate_near RATE LIMIT [WHAT]: over half a second or more, of which a burst is a tenth.
assert_rate_near() {
    local message="${3:-the rate} is $1, for a limit of $2"
    (($1 * 100 <= $2 * 115)) || fail "$message" || return
    (($1 * 100 >= $2 * 85)) || too_slow "$message"
}
