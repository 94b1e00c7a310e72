#!/usr/bin/env bats
# The relay with signals, freezers, sandboxes and older kernels.

load ../support/helpers
load helpers

teardown() {
    [[ -z ${CGROUP:-} ]] || echo 0 >"$CGROUP/cgroup.freeze"
    stop_background
    [[ -z ${CGROUP:-} ]] || await rmdir "$CGROUP" 2>/dev/null
}

# storm KIND [WRAPPER...]
storm() {
    run -0 "${AS_USER[@]}" "${@:2}" "$STAGE/bwthrottle" --engine relay --rate 100M \
        "$STAGE/relay_storm" "$1" "${STORM_CONNECTIONS:-400}"
    assert_between "$output" 200 100000000 "the number of signals"
}

@test "a storm of signals that restart calls loses no connection and leaks no descriptor" {
    storm restart
}

@test "nor does one that interrupts them, and no buffer is written after its call" {
    storm interrupt
}

@test "a call that never blocks does not fail because of a signal" {
    like_the_kernel connecting interrupting_signals
}

@test "nor does it in a program that a static one starts" {
    need busybox
    like_the_kernel connecting interrupting_signals "$(command -v busybox)" env
}

@test "nor in one that is static or has lost its variables, whose exec and exit work too" {
    [[ $(uname -m) == x86_64 ]] || skip "the relay knows glibc's instructions for x86-64 only"
    need busybox
    for linking in -static -static-pie -pie; do
        cc -fPIE "$linking" "$ROOT/test/relay/interrupted.c" -o interrupted -pthread -lrt
        # shellcheck disable=SC2016 # the inner shell expands it
        run -0 "${AS_USER[@]}" "$STAGE/bwthrottle" -r 1M bash -c 'for count in {0,2}{,,,,,,,,,}; do
            busybox env -i ./interrupted "$count"; echo $?; done 2>&1 | sort -u'
        assert_equal "$linking: $output" "$linking: 7"
    done
}

@test "a call that waits is still interrupted, also after a program that is laid out alike" {
    for call in 'dup2(fd, 9)' 'flock(fd, LOCK_EX)'; do
        cc -static -x c -o "${call%%(*}" "-DCALL=$call" - <<<'#include <errno.h>
            #include <fcntl.h>
            #include <signal.h>
            #include <sys/file.h>
            #include <unistd.h>
            static void on_alarm(int number) {}
            int main(void) {
                sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, 0);
                int fd = open("lock", O_RDONLY);
                ualarm(50000, 50000);
                return CALL < 0 && errno != EINTR;
            }'
    done
    run -0 flock lock timeout 10 "${AS_USER[@]}" "$STAGE/bwthrottle" -r 1M sh -ec './dup2; ./flock'
}

@test "a program that cannot load the library for that starts without a word" {
    need_32_bits
    cc -m32 -x c - -o narrow <<<'int main(void) { return 0; }'
    run -0 relayed --rate 1M sh -c './narrow && env ./narrow'
    assert_output ""
}

@test "all works without what came after Linux 5.14" {
    local name
    storm restart "$STAGE/withhold" features
    storm interrupt "$STAGE/withhold" features
    for name in client_addresses server_addresses slow_connects timeouts_and_signals; do
        AROUND="$STAGE/withhold features" like_the_kernel connecting "$name"
    done
    run -0 "${AS_USER[@]}" "$STAGE/withhold" features "$PYTHON" -BS "$STAGE/differential.py" \
        1001 8 "$STAGE/bwthrottle" --engine relay
}

@test "a program whose main thread has exited stays limited, before Linux 6.9 too" {
    local wrapper
    for wrapper in env "$STAGE/withhold features"; do
        # shellcheck disable=SC2086 # its words are meant to split
        run -0 "${AS_USER[@]}" $wrapper "$STAGE/bwthrottle" --engine relay --rate 100M \
            --stats stats "$STAGE/relay_storm" interrupt 50 headless
        assert_output --regexp '^[0-9]+$'
    done
    # Each connection carries an address and one byte, and both its ends are in the job.
    assert_equal "$(jq -sc 'map(.exempt | .up + .down)' stats)" '[850,850]'
}

@test "a kernel that is too old is told which version is needed" {
    run -125 "${AS_USER[@]}" "$STAGE/withhold" epoll "$STAGE/bwthrottle" --engine relay \
        --rate 1M touch ran
    assert_output --regexp '^bwthrottle: cannot start the relay: it needs Linux 5\.14'
    [[ ! -e ran ]]
}

@test "a sandbox that kills for a call is told which calls to allow" {
    local call
    ulimit -c 0
    for call in seccomp pidfd_getfd,ptrace; do
        run -125 "${AS_USER[@]}" "$STAGE/withhold" "$call" "$STAGE/bwthrottle" --engine relay \
            --rate 1M touch ran
        assert_output --regexp '^bwthrottle: cannot start the relay: .*SystemCallFilter=seccomp pidfd_getfd'
        [[ ! -e ran ]]
    done
}

@test "one that kills for ptrace or for pidfd_getfd does no harm" {
    AROUND="$STAGE/withhold pidfd_getfd" like_the_kernel connecting server_addresses
    AROUND="$STAGE/withhold ptrace" like_the_kernel connecting server_addresses
}

@test "a job that waits in accept and connect can be frozen, and goes on afterwards" {
    need_root
    local hierarchy
    hierarchy=$(awk '$3 == "cgroup2" { print $2; exit }' /proc/mounts)
    [[ -n $hierarchy ]] || skip "there is no cgroup2 hierarchy"
    CGROUP=$(mktemp -d "$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)/bwthrottle.XXXXXX") ||
        skip "cgroups cannot be made here"
    export CGROUP
    run -0 "$PYTHON" -BS "$STAGE/connecting.py" frozen "$STAGE/bwthrottle" --engine relay --rate 1M
}

@test "root's command gets no no_new_privs" {
    need_root
    unshare -m true 2>/dev/null || skip "root lacks CAP_SYS_ADMIN here"
    run -0 "$STAGE/bwthrottle" --engine relay --rate 1M grep NoNewPrivs /proc/self/status
    assert_output "$(grep NoNewPrivs /proc/self/status)"
}
