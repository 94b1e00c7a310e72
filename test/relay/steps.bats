#!/usr/bin/env bats
# The steps of a job share one relay, and keep their own processes. The scenarios are in steps.py.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load helpers

# steps NAME [FLAG...]: the scenario holds in a job whose command is dynamically linked.
steps() {
    need busybox
    scenario steps "$1" --engine auto --rate 1M "${@:2}"
    assert_output ""
}

# Makes the launcher believe in Yama's restricted mode. test-systems has the real one.
as_under_yama() {
    need_root
    unshare -m true 2>/dev/null || skip "mount namespaces are not allowed"
    cat >yama <<'EOF'
#!/bin/sh -e
mkdir -p "$0.d/random" "$0.d/yama"; cat /proc/sys/kernel/random/boot_id >"$0.d/random/boot_id"
echo 1 >"$0.d/yama/ptrace_scope"; mount --bind "$0.d" /proc/sys/kernel; exec "$@"
EOF
    chmod +x yama
    AS_USER=(unshare -m "$PWD/yama" "${AS_USER[@]}")
}

@test "a step has its own number, file and parent, and is gone when it has been waited for" {
    steps identity
}

@test "so it has under Yama, where the launcher stays above the job" {
    as_under_yama
    steps identity
    steps one_relay
    run -0 "${AS_USER[@]}" "$STAGE/bwthrottle" -r 1M sh -c 'cat /proc/$PPID/comm'
    assert_output bwthrottle
}

@test "but not above a command that starts no others" {
    as_under_yama
    run -0 "${AS_USER[@]}" sh -c '"$0" -r 1M cat /proc/self/stat & wait; echo $!' "$STAGE/bwthrottle"
    assert_equal "${lines[0]%% *}" "${lines[1]}"
}

@test "the launcher's own relayed command keeps its number, also as process 1" {
    need_relay_apart
    need busybox
    run -0 "${AS_USER[@]}" sh -c 'echo $$; exec "$0" -r 1M busybox sh -c "echo \$\$"' "$STAGE/bwthrottle"
    assert_equal "${lines[0]}" "${lines[1]}"
    need_namespaces
    run -0 "${AS_USER[@]}" unshare -Urpf --mount-proc "$STAGE/bwthrottle" -r 1M busybox sh -c 'echo $$; wait'
    assert_output 1
}

@test "many steps have one relay, which is idle while they are and ends with the job" {
    steps one_relay
}

@test "a step in other surroundings, or with settings of its own, gets another" {
    need_relay_apart
    steps other_relays
}

@test "a step whose job has a relay starts no launcher, and gets the same variables" {
    cp "$STAGE"/{bwthrottle,libbwthrottle*.so} .
    run "${AS_USER[@]}" "$PYTHON" -BS "$STAGE/steps.py" in_place ./bwthrottle --rate 1M
    assert_success
    assert_output ""
}

@test "its exec still fails for too long a command line, and says so if it fails later" {
    steps failing_execs
}

@test "a signal's handler may end it at any moment before that exec" {
    steps ended_while_entering
}

@test "it waits while its user has more descriptors on their way than it may send" {
    steps descriptors_on_their_way
}

@test "with one descriptor left, it keeps its right to run set-uid programs" {
    steps last_descriptor
}

@test "a connection that is passed to it gets a warning, however long the job has been idle" {
    need busybox
    cc -static -x c -o receiver - <<<'#include <sys/socket.h>
        #include <unistd.h>
        int main(void) {
            long room[8];
            struct msghdr message = {.msg_iov = &(struct iovec){room, 1}, .msg_iovlen = 1,
                                     .msg_control = room + 1, .msg_controllen = 32};
            return recvmsg(0, &message, 0) != 1 || usleep(900000);
        }'
    scenario steps late_step --engine auto --rate 1M
    assert_output --partial "has a network socket from outside the job"
}

@test "the sockets that its exec will close are not taken for the program's" {
    cc -shared -fPIC -x c -o slow.so - -ldl <<<'#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        #include <unistd.h>
        int execve(const char *path, char *const *argv, char *const *envp) {
            usleep(strcmp(*argv, "true") == 0 ? 800000 : 0);
            return ((__typeof__(execve) *)dlsym(RTLD_NEXT, "execve"))(path, argv, envp);
        }'
    steps slow_exec env "LD_PRELOAD=$STAGE/libbwthrottle.so:$PWD/slow.so"
}

@test "a process that is not of the job cannot use its relay" {
    steps stranger
}

closes_stderr() {
    need busybox
    timed run -0 "${AS_USER[@]}" "$STAGE/bwthrottle" -r 1M bash -c \
        'echo "$(busybox sh -c "echo ready; exec >/dev/null 2>&1; exec sleep 3" 2>&1 &)"' 3>&-
    assert_output ready
    assert_elapsed 0 542 # nothing is limited, so no time is too short
}

@test "a step that closes its stderr keeps no reader waiting" {
    closes_stderr
}

@test "nor does it under Yama" {
    as_under_yama
    closes_stderr
}

@test "nor does one that is killed and leaves a daemon, and a brief redirection loses no warning" {
    need busybox
    timed run "${AS_USER[@]}" "$STAGE/bwthrottle" -r 1M bash -c \
        ': "$(busybox sh -c "sleep 3 >/dev/null 2>&1 & kill -9 \$\$" 2>&1)"' 3>&-
    assert_took_about 3 700
    run "${AS_USER[@]}" "$STAGE/bwthrottle" -r 1M busybox sh -c 'usleep 100000 2>/dev/null
        "$0" -Sc "import ctypes; ctypes.CDLL(None).socket(17, 3, 0)"' "$PYTHON"
    assert_output --partial "does not limit"
}

@test "a launcher that stays ends with its command, whichever standard descriptors are closed" {
    local closed
    need busybox
    for closed in '2>&-' '<&- 2>&-' '>&- 2>&-' '<&- >&- 2>&-'; do
        run -7 timeout -s KILL 10 "${AS_USER[@]}" sh -c \
            "exec \"\$0\" -r 1M --summary summary busybox sh -c 'exit 7' $closed" "$STAGE/bwthrottle" 3>&-
    done
}

@test "a step whose stderr is full holds up no other" {
    steps full_stderr
}

@test "a child from before the step is not taken for a part of it" {
    need busybox
    start_peer source /dev/zero
    cp "$PROGRAMS/download" .
    run -0 "${AS_USER[@]}" "$STAGE/bwthrottle" -r 100k bash -c \
        'timeout 0.8 ./download "$0" >/dev/null 2>&1 & exec busybox sleep 0.7' "$PORT" 3>&-
    assert_output ""
}

@test "a step's limits on descriptors and memory are its own" {
    steps low_limits
    run -0 "${AS_USER[@]}" "$STAGE/bwthrottle" -r 1M bash -c 'ulimit -v 10000; exec busybox echo fits'
    assert_output fits
}

@test "a relay that began under a small stack outlives the next step's arrival" {
    need busybox
    serve_file 1K
    run -0 timeout 20 "${AS_USER[@]}" env -i PATH="$PATH" prlimit --stack=49152 \
        "$STAGE/bwthrottle" -r 1M sh -c \
        'busybox sh -c ": >first; until [ -e second ]; do sleep 0.05; done; wget -qO copy $0" &
        until [ -e first ]; do sleep 0.05; done; busybox touch second; wait $!' "$URL"
    assert_output ""
    cmp file copy
}

@test "a step ends once its bytes are delivered, and its threads run no further meanwhile" {
    scenario steps held_exit --rate 20k
    assert_output ""
}

@test "it ends at once, with its own status, when it is told to" {
    need_relay_apart
    scenario steps exit_cut_short --rate 2k
}

@test "no byte is lost when a container ends with its command" {
    need_namespaces
    scenario steps end_of_container --rate 20k
    assert_output ""
}

@test "a Go program does not outlive a relay that is killed" {
    need_relay_apart
    need go
    echo 'package main; import ("fmt"; "time")
func main() { time.Sleep(time.Millisecond); fmt.Println(1); time.Sleep(time.Minute) }' >wait.go
    GOCACHE=$BUILD/go-cache go build wait.go
    scenario steps go_and_dead_relay --rate 1M
}

@test "a pool ends with its job, although the relay was started for an earlier step" {
    need busybox
    mkdir -m 777 pools
    for _ in {1..10}; do
        BWTHROTTLE__DIRECTORY=$PWD/pools "${AS_USER[@]}" "$STAGE/bwthrottle" --pool job -r 1M \
            sh -c 'busybox true; busybox true; exit'
        assert_equal "$(ls pools)" ""
    done
}

@test "a program that confines itself is not killed for a call of ours as it ends" {
    cc -x c -o confined - <<<'#include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        int main(void) {
            struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rt_sigaction, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
        }'
    relayed -r 1M ./confined
}

@test "a namespace whose helper is in the job is limited through that, without a warning" {
    need slirp4netns curl
    need_root
    unshare --net ip tuntap add mode tun 2>/dev/null || skip "no network namespace with a tun device"
    serve_file 200K
    timed run -0 "$STAGE/bwthrottle" --rate 400k --latency 100ms bash -c '
        mkfifo made ready
        unshare -n sh -c "echo >made; head -c1 ready >/dev/null; exec curl -so got $0" & inside=$!
        read -r <made; slirp4netns -c -r 5 $inside tap0 5>ready &>/dev/null &
        wait $inside; kill $!' "${URL/127.0.0.1/10.0.2.2}"
    assert_output ""
    cmp got file
    assert_took_about 700 400
}
