#!/usr/bin/env bats
# What a limited process hands to the programs that it starts, and what it says about them.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/pools

CALLS=(execve execv execvp execvpe execl execlp execle fexecve execveat syscall vfork posix_spawn
    posix_spawnp system popen)

# Without a relay, which handover.bats has.
without_relay() {
    limited 1M BWTHROTTLE_ENGINE=preload "$@"
}

# build COMPILER [FLAG...]: makes ./program, which ends with status 3.
build() {
    need "$1"
    echo 'int main(void) { return 3; }' | "$@" -xc - -o program 2>/dev/null || skip "cannot run $*"
}

assert_one_warning() {
    assert_equal "${#lines[@]}" 1
    assert_output --partial "$1"
}

@test "under the launcher every call restores a cleared environment" {
    for call in "${CALLS[@]}"; do
        run -0 "$BWTHROTTLE" --pool job -r 1M "$PROGRAMS/starter" -c "$call" /bin/cat /proc/self/maps
        assert_output --partial "-job/pool" || fail "through $call"
        refute_output --partial "bwthrottle: "
    done
    assert_no_pools
}

@test "a download stays limited after env -i, with the settings of each process too" {
    serve 150K
    timed "$BWTHROTTLE" --per-conn 300k env -i LD_PRELOAD=libm.so.6 "$PROGRAMS/download" "$PORT" >got
    cmp got served
    assert_took_about 450
}

@test "with LD_PRELOAD alone every call leaves an empty environment empty, and says so" {
    for call in "${CALLS[@]}"; do
        run -1 limited 1M "$PROGRAMS/starter" -c "$call" /usr/bin/printenv LD_PRELOAD
        assert_one_warning "its environment drops LD_PRELOAD or the limit" || fail "through $call"
    done
    run -0 limited 1M env -u BWTHROTTLE_RATE true
    assert_one_warning "drops LD_PRELOAD or the limit"
}

@test "an environment that keeps the limit passes every call unchanged and in silence" {
    for call in "${CALLS[@]}"; do
        run -0 limited 1M "$PROGRAMS/starter" "$call" /usr/bin/printenv BWTHROTTLE_RATE
        assert_output 1M
    done
}

@test "a failed exec keeps its errno, says nothing and leaves the pool to end" {
    run -127 "$BWTHROTTLE" -r 1M "$PROGRAMS/starter" execve /nonexistent x
    assert_output "starter: execve: No such file or directory"
    run -127 "$BWTHROTTLE" -r 1M "$PROGRAMS/starter" vfork /nonexistent x
    assert_output ""
    assert_no_pools
}

@test "with ENGINE=preload every call warns about a static program, and runs it" {
    build cc -static
    for call in "${CALLS[@]}"; do
        run -3 without_relay "$PROGRAMS/starter" "$call" "$PWD/program" x
        assert_one_warning "statically linked; use bwthrottle --engine relay" || fail "through $call"
    done
}

@test "the warning comes once, and only where a limit is lost" {
    build cc -static-pie
    PATH=$PWD:$PATH run -3 without_relay bash -c 'program; program; env_is_kept=1 program; exit'
    assert_one_warning "statically linked"
    run -3 "$BWTHROTTLE" -r 1M "$BWTHROTTLE" --engine preload -r 1M ./program
    assert_one_warning "statically linked"
    run -3 "$BWTHROTTLE" --engine preload -r 1M ./program
    assert_one_warning "statically linked"
    run -3 preloaded env ./program
    assert_output ""
    run -3 limited 1M env BWTHROTTLE_DISABLE=1 ./program
    assert_output ""
}

@test "a Go program gets one warning" {
    need restic
    run -0 without_relay sh -c 'restic version >/dev/null'
    assert_one_warning '"restic" is not limited: it is a Go program'
}

@test "a program that links liburing gets one warning" {
    build cc -Wl,--no-as-needed -luring
    run -3 without_relay ./program
    assert_one_warning "uses liburing"
}

@test "a program of another architecture is named" {
    build cc -m32
    ./program || (($? == 3)) || skip "32-bit programs do not run here"
    run -3 without_relay env ./program
    assert_output --partial "built for another architecture"
}

@test "a program of another C library is named, and spared a library that it cannot load" {
    build musl-gcc
    run -3 "$BWTHROTTLE" --engine preload -r 1M env ./program
    assert_one_warning "built for another C library"
}

@test "set-uid programs and those with capabilities are named" {
    open_to_all
    need setcap
    cd "$OPEN_DIR"
    install -m 4755 -o 1 /bin/true set-uid
    install /bin/true capable
    setcap cap_net_bind_service=p capable || skip "no file capabilities here"
    grep -q 'NoNewPrivs:.0' /proc/self/status || skip "privileges cannot be gained"
    [[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "/tmp is mounted nosuid"
    run -0 "${AS_NOBODY[@]}" ./bwthrottle -r 1M env ./set-uid
    assert_one_warning "set-uid or set-gid, so it ignores LD_PRELOAD; to limit it too"
    run -0 "${AS_NOBODY[@]}" ./bwthrottle -r 1M ./capable
    assert_one_warning "file capabilities"
}
