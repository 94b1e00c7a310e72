# For the tests of the launcher and of shared pools: load it after helpers.bash.

BWTHROTTLE=$BUILD/bwthrottle
export BWTHROTTLE

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir pools
    export BWTHROTTLE__DIRECTORY=$PWD/pools HOME=$PWD
}

# serve SIZE: sets PORT, from which each client gets that many bytes.
serve() {
    random_file served "$1"
    start_peer source "$PWD/served"
}

# Copies the product to OPEN_DIR, where another user can run it, and keeps the pools there.
open_to_all() {
    need_root
    need setpriv
    open_directory "$BWTHROTTLE" "$LIBRARY" "$PROGRAMS/download"
    mkdir -m 1777 "$OPEN_DIR/pools"
    BWTHROTTLE__DIRECTORY=$OPEN_DIR/pools
}

pool_file() {
    echo "$BWTHROTTLE__DIRECTORY/bwthrottle-$EUID-$1/pool"
}

# hold_pool NAME RATE: starts an idle member, and sets PID.
hold_pool() {
    background "$BWTHROTTLE" --pool "$1" --rate "$2" sleep 60
    await is_member "$PID" sleep
}

is_member() {
    [[ $(<"/proc/$1/comm") == "$2" ]] && grep -q '/pool$' "/proc/$1/maps"
}

assert_no_pools() {
    assert_equal "$(ls -A "$BWTHROTTLE__DIRECTORY")" ""
}

# assert_limit FILE RATE: the last STATS line in the file shows that limit on downloads.
assert_limit() {
    assert_equal "$(tail -n 1 "$1" | jq .down.limit)" "$2"
}
