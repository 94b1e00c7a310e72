# Spin searches every interleaving of test/core/queue.pml.

load ../support/helpers

# search [MACRO]
search() {
    need spin
    cd "$BATS_TEST_TMPDIR" || return
    spin ${1:+"-D$1"} -a "$ROOT/test/core/queue.pml"
    nice cc -w -DSAFETY -DBFS pan.c -o pan
    run -0 nice ./pan -w20 -n
}

@test "no interleaving loses a wake-up or a token" {
    search
    assert_output --partial 'errors: 0'
    refute_output --regexp 'Search not completed|too small'
}

@test "the model loses a wake-up if a wake leaves the futex word unchanged" {
    search BREAK_WAKE_WORD
    assert_output --partial 'pan:1: invalid end state'
}

@test "the model loses a wake-up if a withdrawal wakes nobody" {
    search BREAK_CANCEL_WAKE
    assert_output --partial 'pan:1: invalid end state'
}

@test "the model loses a wake-up if a request does not ring the refiller's alarm" {
    search BREAK_ALARM
    assert_output --partial 'pan:1: invalid end state'
}

@test "the model loses a wake-up if the refiller leaves without a last look" {
    search BREAK_LEAVING
    assert_output --partial 'pan:1: invalid end state'
}

@test "the model funds a dead request if a withdrawal stays in the queue" {
    search BREAK_DEQUEUE
    assert_output --partial 'pan:1: assertion violated'
}

@test "the model loses tokens if a withdrawal refunds nothing" {
    search BREAK_REFUND
    assert_output --partial 'pan:1: assertion violated'
}
