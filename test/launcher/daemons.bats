#!/usr/bin/env bats
# Work that a job hands to a daemon.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/pools
load ../support/servers

teardown() {
    [[ ! -S master ]] || ssh -F none -o ControlPath=master -O exit host 2>/dev/null || true
    [[ ! -S terminals ]] || tmux -S terminals kill-server || true
    stop_background
}

# Sets SSH to a command that runs `true` through a ControlMaster, which the first use starts.
start_sshd() {
    need ssh sshd
    prepare_sshd
    background "${SSHD[@]}" 2>/dev/null
    await_port "$PORT"
    SSH=(ssh "${SSH_FLAGS[@]}" -o ControlMaster=auto -o ControlPath=master -o ControlPersist=30
        127.0.0.1 true)
}

listen_on() {
    need socat
    background socat "UNIX-LISTEN:$1,fork" /dev/null
    await test -S "$1"
    sleep 0.02
}

assert_one_warning() {
    assert_equal "${#lines[@]}" 1
    assert_output --regexp "^bwthrottle: $1"
}

@test "a ControlMaster outside the job gets one warning, however often it is used" {
    start_sshd
    "${SSH[@]}" 3>&-
    run -0 "$BWTHROTTLE" -r 1M sh -c '"$@"; env "$@"' - "${SSH[@]}"
    assert_one_warning '"ssh" hands its work to a ControlMaster .* -o ControlPath=none$'
    run -0 limited 1M "${SSH[@]}"
    assert_one_warning '"ssh" hands its work to a ControlMaster'
}

@test "a ControlMaster that the job started gets none, nor does an agent" {
    need ssh-agent
    start_sshd
    background ssh-agent -D -a agent >/dev/null
    await test -S agent
    SSH_AUTH_SOCK=agent run -0 "$BWTHROTTLE" -r 1M sh -c '"$@"; "$@"' - "${SSH[@]}" 3>&-
    assert_output ""
    assert [ -S master ]
}

@test "a tmux server gets the warning unless the job started it" {
    need tmux
    local new=(tmux -S terminals -f /dev/null new-session -d sleep 30)
    run -0 "$BWTHROTTLE" -r 1M sh -c 'sleep 0.02; "$@"; "$@"' - "${new[@]}" 3>&-
    assert_output ""
    sleep 0.02
    run -0 "$BWTHROTTLE" -r 1M "${new[@]}"
    assert_one_warning '"tmux" hands its work to a tmux server'
}

@test "each job in a pool hears about a container daemon, and none about a bus" {
    listen_on docker.sock
    listen_on bus
    hold_pool job 1M
    for _ in first second; do
        run -0 "$BWTHROTTLE" --pool job socat -u /dev/null UNIX-CONNECT:docker.sock
        assert_one_warning '"socat" hands its work to a container daemon .* --attach docker.service$'
    done
    run -0 "$BWTHROTTLE" --pool job socat -u /dev/null UNIX-CONNECT:bus
    assert_output ""
}
