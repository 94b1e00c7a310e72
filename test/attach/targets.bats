#!/usr/bin/env bats
# What --attach covers, and what it leaves alone.

load ../support/helpers
load attach

# Starts a shell in the target's cgroup that runs each line of `tell`, and sets SHELL_PID.
start_shell() {
    mkfifo orders
    # shellcheck disable=SC2016 # the inner shell expands it
    background "${NEAR[@]}" bash -c 'exec <>orders; while read -r line; do eval "$line"; done'
    SHELL_PID=$PID
    tell touch ready
    await test -e ready
}

tell() {
    echo "$*" >orders
}

# Starts a sender, and sets RECEIVE to a command line that downloads from it into the count NAME.
sender_for() {
    PORT=$(free_port)
    background "${MOVER[@]}" "$1.sender" send tcp listen 127.0.0.1 "$PORT"
    await_port "$PORT"
    RECEIVE="${MOVER[*]} $1 receive tcp connect 127.0.0.1 $PORT"
}

@test "a process is held, and its neighbour in the same cgroup is not" {
    flow neighbour down tcp
    flow in down tcp
    attach "$PID" --rate 1MB
    assert_held in 1000000
    await is_unlimited neighbour
}

@test "earlier children, later ones and their orphans share the limit" {
    start_shell
    sender_for early
    tell "(touch born; until [ -e go ]; do sleep 0.05; done; exec $RECEIVE) &"
    await test -e born
    attach "$SHELL_PID" --rate 2MB
    touch go
    sender_for orphan
    tell "( (sleep 0.3; exec $RECEIVE) & )"
    await test -e orphan -a -e early
    assert_held early orphan 2000000
    assert_between "${RATES[orphan]}" 1 2300000
}

@test "a server's later clients are held" {
    PORT=$(free_port)
    background "${NEAR[@]}" "${MOVER[@]}" server send tcp listen 127.0.0.1 "$PORT"
    await_port "$PORT"
    attach "$PID" --rate 2MB
    background "${MOVER[@]}" client receive tcp connect 127.0.0.1 "$PORT"
    await test -e client
    assert_held client 2000000
}

@test "so is one that was waiting to be accepted" {
    PORT=$(free_port)
    background "${NEAR[@]}" "${MOVER[@]}" server send tcp listen 127.0.0.1 "$PORT"
    local server=$PID
    await_port "$PORT"
    kill -STOP "$server"
    background "${MOVER[@]}" client receive tcp connect 127.0.0.1 "$PORT"
    await test -e client
    attach "$server" --rate 2MB
    kill -CONT "$server"
    assert_held client 2000000
}

@test "a process stays covered when it moves to another cgroup" {
    mkdir "$CGROUP/other"
    start_shell
    attach "$SHELL_PID" --rate 1MB
    echo "$SHELL_PID" >"$CGROUP/other/cgroup.procs"
    sender_for in
    tell "$RECEIVE &"
    await test -e in
    assert_held in 1000000
}

@test "a socket that was made outside the cgroup is held while a process inside has it" {
    mkdir "$CGROUP/other"
    run_in "$CGROUP/other"
    flow neighbour down tcp
    flow in down tcp
    echo "$PID" >"$TARGET/cgroup.procs"
    attach "$TARGET" --rate 1MB
    assert_held in 1000000
    await is_unlimited neighbour
}

@test "a cgroup stays covered when it is made anew" {
    attach "/${CGROUP##*/}/target/" --rate 1MB
    rmdir "$TARGET"
    mkdir "$TARGET"
    flow in down tcp
    assert_held in 1000000
}

@test "the command ends with the last of the process's descendants, and sums up" {
    start_shell
    attach "$SHELL_PID" --rate 1MB --summary summary
    random_file served 500K
    start_peer source "$PWD/served"
    tell "(sleep 0.5; $PROGRAMS/download $PORT >copy) & exit"
    wait "$HELPER"
    cmp served copy
    assert_equal "$(jq -r .program summary)" bash
    # A packet that arrives twice counts twice.
    assert_between "$(jq .down.bytes summary)" 512000 525000
    assert grep -q 'has ended' said
}

@test "a target without a socket gets a warning" {
    start_shell
    attach "$SHELL_PID" --rate 1MB
    assert grep -q "process $SHELL_PID (bash) has no TCP or UDP socket now" said
}

@test "traffic between two of the target's sockets is held once, and is in no total" {
    attach "$TARGET" --pool inner --rate 2MB --quota 1MB
    PORT=$(free_port)
    background "${NEAR[@]}" "${MOVER[@]}" server send tcp listen 127.0.0.1 "$PORT"
    await_port "$PORT"
    background "${NEAR[@]}" "${MOVER[@]}" client receive tcp connect 127.0.0.1 "$PORT"
    await test -e client
    assert_held client 2000000
    assert_equal "$(field inner '.up.bytes + .down.bytes')" 0
}
