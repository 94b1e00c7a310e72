#!/usr/bin/env bats
# The launcher while it stays, under either engine. The scenarios are in stand_in.py.

load ../support/helpers
load helpers

in_both_roles() {
    scenario stand_in "$1" --rate 1M --progress
    rm -f notify
    scenario stand_in "$1" --rate 1M --engine preload --progress
}

@test "a signal arrives once, whether it goes to the launcher, its group or every process" {
    in_both_roles signals
}

@test "it does so too for a command that has left the launcher's group" {
    in_both_roles signals_after_setsid
}

@test "the launcher stops by the signal that stopped the command, and goes on with it" {
    in_both_roles stops
}

@test "a SIGSTOP to the launcher alone stops a relayed command" {
    scenario stand_in stop_of_launcher --rate 1M --progress
}

@test "LISTEN_PID and WATCHDOG_PID name the command" {
    in_both_roles activation
}

@test "a service manager hears the command as its main process, and no stranger" {
    in_both_roles notices
}
