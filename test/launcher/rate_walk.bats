#!/usr/bin/env bats
# A connection follows its rate through any series of changes. WALK_SEED and WALKS give other ones.

load ../support/helpers

walk() {
    need_ctl
    [[ $1 == preload ]] || need_relay
    run "$PYTHON" -BS "$ROOT/test/launcher/rate_walk.py" "$BUILD" "$1" "$2" "${WALK_SEED:-1}" "${WALKS:-3}"
    assert_success_in_time
}

@test "a relayed upload follows a random walk of its rate" {
    walk relay up
}

@test "so does a relayed download" {
    walk relay down
}

@test "so does an upload under the shim" {
    walk preload up
}

@test "so does a download under the shim" {
    walk preload down
}
