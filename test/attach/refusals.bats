#!/usr/bin/env bats
# What --attach says when it cannot begin. None of these gets as far as the kernel.

load ../support/helpers
load attach

setup() {
    need_attach_helper
    grep -q ' cgroup2 ' /proc/self/mounts || skip "no cgroups of version 2"
    open_directory "$BWTHROTTLE" "$BUILD/bwthrottle-attach"
    cd "$OPEN_DIR" || return
    AS_USER=()
    ((EUID != 0)) || AS_USER=("${AS_NOBODY[@]}")
}

# refused MESSAGE ARGUMENT...
refused() {
    run -125 "${AS_USER[@]}" "$OPEN_DIR/bwthrottle" "${@:2}"
    assert_output --partial "$1"
}

@test "without root it prints a line that a shell reads back, with the variables as flags" {
    BWTHROTTLE_POOL=lte refused 'needs root' --schedule '08:00,1M 23:00,off' --summary "it's \$HOME" \
        --attach machine
    eval "set -- ${lines[1]}"
    assert_equal "$(printf '%s|' "$@")" \
        "sudo|$(realpath bwthrottle)|--pool=lte|--schedule|08:00,1M 23:00,off|--summary|it's \$HOME|--attach|machine|"
}

@test "a target that does not exist is named" {
    refused 'there is no process 4194305' --rate 1M --attach 4194305
    refused 'there is no process 99999999999999999999' --rate 1M --attach 99999999999999999999
    refused 'there is no unit "no-such-thing.service"' --rate 1M --attach no-such-thing
    refused 'there is no cgroup "/no/such/thing"' --rate 1M --attach /no/such/thing
    refused 'there is no cgroup "/../../../../etc"' --rate 1M --attach /../../../../etc
    refused '--attach is empty' --rate 1M --attach ''
    refused 'takes one process' --rate 1M --attach $'12\n13'
    refused 'not both; "13" is left over' --rate 1M --attach 12 13
    refused 'takes one target' --rate 1M --attach 12 --attach 13
    refused 'needs a value' --rate 1M --attach
}

@test "a setting that it cannot honour is refused by name" {
    local setting
    for setting in per-conn=1M per-host=1M per-client=1M latency=10ms network=3g retry-capacity=5 \
        engine=relay stats=-; do
        refused "cannot honour --${setting%=*}" "--$setting" --attach machine
    done
    refused 'cannot honour a rate of auto' --down auto --attach machine
    BWTHROTTLE_LOSS=1% refused 'cannot honour BWTHROTTLE_LOSS' --attach machine
}

@test "a launcher without its helper says what to install, and links no libbpf itself" {
    rm bwthrottle-attach
    refused 'needs bwthrottle-attach, which is not installed' --rate 1M --attach machine
    run -0 ldd "$BWTHROTTLE" "$LIBRARY"
    refute_output --partial bpf
}

@test "without clang the build skips the helper and says so" {
    run -0 env -u MAKEFLAGS make -n -C "$ROOT" BUILD="$PWD/build" BPF_CC=false all
    assert_output --partial 'Built bwthrottle without --attach, for lack of: clang'
    refute_output --partial programs.bpf
}
