#!/usr/bin/env bats
# The relay against the bare kernel; see differential.py. `make test-relay-differential` runs more.

load ../support/helpers
load helpers

@test "whatever reaches a peer without the relay reaches it with it, however the writer ends" {
    local count=${DIFFERENTIAL_SEEDS:-40}
    run -0 "${AS_USER[@]}" "$PYTHON" -BS "$STAGE/differential.py" "${FIRST_SEED:-1}" "$count" \
        "$STAGE/bwthrottle" --engine relay
    echo "# $output" >&3
}
