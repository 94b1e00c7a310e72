#!/usr/bin/env bats
# Programs that the shim cannot reach, started by a limited process.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/pools

CALLS=(execve execv execvp execvpe execl execlp execle fexecve execveat syscall vfork posix_spawn
    posix_spawnp system popen)

setup_file() {
    cc -static "$ROOT/test/support/programs/download.c" -o "$BATS_FILE_TMPDIR/download"
}

setup() {
    need_relay
    cd "$BATS_TEST_TMPDIR" || return
    mkdir pools
    export BWTHROTTLE__DIRECTORY=$PWD/pools
    STATIC=$BATS_FILE_TMPDIR/download
}

assert_counted() {
    assert_equal "$(jq -s 'map(.down.bytes) | add' stats)" "$1"
    rm stats
}

@test "every call hands a static program to the relay, and no byte is counted twice" {
    need jq
    serve 10K
    for call in "${CALLS[@]}"; do
        "$BWTHROTTLE" -r 1M --stats stats "$PROGRAMS/starter" -c "$call" "$STATIC" "$PORT" >got 2>said
        cmp got served
        assert_equal "$call: $(<said)" "$call: "
        assert_counted 10240
    done
    assert_no_pools
}

@test "a static step and a dynamic one share the job's limit" {
    serve 100K
    timed run -0 "$BWTHROTTLE" -r 300k sh -c 'nice "$0" "$2" >one & "$1" "$2" >two; wait' \
        "$STATIC" "$PROGRAMS/download" "$PORT"
    assert_output ""
    cmp one served
    cmp two served
    assert_took_about 617
}

@test "they share its quota too" {
    serve 100K
    "$BWTHROTTLE" --quota 150k sh -c '"$1" "$2"; "$0" "$2"' "$STATIC" "$PROGRAMS/download" "$PORT" \
        >got || true
    assert_equal "$(wc -c <got)" 153600
}

@test "LD_PRELOAD alone hands over too, with a private limit or a named pool" {
    serve 165K
    timed limited 300k env "$STATIC" "$PORT" >got
    cmp got served
    assert_took_about 500
    hold_pool job 300k
    timed preloaded BWTHROTTLE_POOL=job env "$STATIC" "$PORT" >got
    assert_took_about 500
}

@test "a Go program that loads the shim starts afresh under the relay" {
    need rclone
    random_file file 330K
    start_peer http "$PWD"
    timed run -0 limited 300k rclone -q --config /dev/null copyurl "http://127.0.0.1:$PORT/file" got
    assert_output ""
    cmp got file
    assert_took_about 1050 400
}

@test "programs for another architecture, another libc or liburing are limited" {
    need musl-gcc
    need_32_bits
    need_library liburing.h uring
    serve 105K
    local source=$ROOT/test/support/programs/download.c
    musl-gcc "$source" -o musl
    cc -m32 -idirafter "/usr/include/$(cc -print-multiarch)" "$source" -o narrow
    cc "$source" -Wl,--no-as-needed -luring -o ring
    for program in musl narrow ring; do
        timed "$BWTHROTTLE" -r 300k --stats stats env "./$program" "$PORT" >got 2>said
        cmp got served
        assert_equal "$(<said)" ""
        assert_took_about 300 30
    done
}

@test "ENGINE=relay takes any program that loads the shim" {
    run -0 limited 1M BWTHROTTLE_ENGINE=relay grep -c '^Seccomp:.2' /proc/self/status
    assert_output 1
}

@test "the program keeps its name, arguments, variables, status and signal" {
    need busybox
    ldd "$(command -v busybox)" 2>&1 | grep -q 'not a dynamic' || skip "busybox is not static"
    run -7 "$BWTHROTTLE" -r 1M env LD_BIND_NOW=yes bash -c 'exec -a sh busybox -c "$0" "" -- "a b"' \
        'grep -h "^Seccomp:" /proc/self/status; printf "[%s]" "$0" "$@" "$LD_BIND_NOW"; exit 7'
    assert_output $'Seccomp:\t2\n[][--][a b][yes]'
    run -0 "$BWTHROTTLE" -r 1M "$PYTHON" -Sc \
        'import subprocess; print(subprocess.call(["busybox", "sh", "-c", "kill -USR1 $$"]))'
    assert_output -10
}

@test "an exec that cannot work fails in its caller" {
    cp "$STATIC" foreign
    printf '\x2b\x00' | dd of=foreign bs=1 seek=18 conv=notrunc status=none
    [[ ! -e /proc/sys/fs/binfmt_misc/status ]] || skip "this machine may emulate SPARC"
    run -127 limited 1M BWTHROTTLE_LOG=off "$PROGRAMS/starter" execve ./foreign x
    assert_output "starter: execve: Exec format error"
}

@test "a program that is named by a close-on-exec descriptor runs, and is limited" {
    serve 165K
    for directory in /proc/self/fd /dev/fd; do
        timed limited 300k "$PYTHON" -Sc 'import os, sys
os.execv(f"{sys.argv[1]}/{os.open(sys.argv[2], os.O_RDONLY)}", sys.argv[2:])' \
            "$directory" "$STATIC" "$PORT" >got
        cmp got served
        assert_took_about 500
    done
}

@test "so is one that posix_spawn finds only after changing directory" {
    cc -x c -o spawner - 2>/dev/null <<<'#define _GNU_SOURCE
        #include <spawn.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            posix_spawn_file_actions_t actions;
            posix_spawn_file_actions_init(&actions);
            posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", 0, 0);
            posix_spawn_file_actions_addchdir_np(&actions, argv[1]);
            return posix_spawn(0, argv[2], &actions, 0, argv + 2, environ) || wait(0) < 0;
        }' || skip "this libc cannot change directory there"
    serve 10K
    "$BWTHROTTLE" -r 1M --stats "$PWD/stats" ./spawner "${STATIC%/*}" ./download "$PORT" >got
    cmp got served
    assert_counted 10240
}

@test "a thread with a small stack may hand over a long command line" {
    need busybox
    run -0 limited 1M "$PYTHON" -Sc 'import os, threading
words = ["sh", "-c", "echo $#; grep Seccomp: /proc/$$/status"] + ["x"] * 20001
threading.stack_size(128 * 1024)
threading.Thread(target=lambda: os.waitpid(os.posix_spawnp("busybox", words, os.environ), 0)).start()'
    assert_output $'20000\nSeccomp:\t2'
}

@test "a lock that the caller took before its exec still holds" {
    need busybox
    background limited 1M "$PYTHON" -Sc 'import fcntl, os
fd = os.open("lock", os.O_RDWR | os.O_CREAT); os.set_inheritable(fd, True); fcntl.lockf(fd, fcntl.LOCK_EX)
os.execvp("busybox", ["sh", "-c", "sleep 0.1; : >started; sleep 30"])'
    await test -e started
    run -1 "$PYTHON" -Sc 'import fcntl; fcntl.lockf(open("lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)'
    assert_output --partial BlockingIOError
}

@test "where no relay is possible the program runs all the same, with one warning" {
    serve 1K
    run -0 "$PROGRAMS/withhold" seccomp "$BWTHROTTLE" -r 1M bash -c \
        '"$0" "$1" >one; "$0" "$1" >two; exit' "$STATIC" "$PORT"
    assert_equal "${#lines[@]}" 1
    assert_output --regexp "is not limited: it is statically linked.*forbids the system call seccomp"
    refute_output --partial "--engine relay"
    cmp one served
    cmp two served
    assert_no_pools
}

@test "but under a quota it is refused, and so is one that was to start afresh" {
    run -125 "$PROGRAMS/withhold" seccomp "$BWTHROTTLE" --quota 1M bash -c '"$0" 1; exit' "$STATIC"
    assert_output --regexp "was not run, because a quota needs the relay.*forbids the system call seccomp"
    run -125 "$PROGRAMS/withhold" seccomp env LD_PRELOAD="$LIBRARY" BWTHROTTLE_QUOTA=1M \
        BWTHROTTLE_ENGINE=relay touch ran
    [[ ! -e ran ]]
    assert_no_pools
}

@test "so it is without /proc" {
    need_root
    unshare -m true 2>/dev/null || skip "mount namespaces are not allowed"
    run -125 unshare -m sh -c 'mount -t tmpfs none /proc; "$0" --quota 10k env "$1" 1' \
        "$BWTHROTTLE" "$STATIC"
    assert_output --regexp 'was not run, because a quota needs the relay.*/proc is not mounted'
}

@test "the stats of a relayed program reach its stdout or stderr by their names" {
    need jq
    serve 10K
    "$BWTHROTTLE" -r 1M --stats /dev/stderr "$STATIC" "$PORT" 2>&1 >got | cat >stats
    assert_counted 10240
    "$BWTHROTTLE" -r 1M --stats /dev/stdout "$STATIC" "$PORT" | tail -c +10241 >stats
    assert_counted 10240
}

@test "and a relative path in a deleted directory leads nowhere else" {
    serve 1K
    mkdir gone
    run -0 sh -c 'cd gone; rmdir ../gone; exec "$@" >/dev/null' - \
        "$BWTHROTTLE" -r 1M --stats "${PWD#/}/stats" "$STATIC" "$PORT"
    [[ ! -e stats ]]
}

@test "a relay that cannot start leaves the program no child" {
    cc -static -x c -o childless - <<<'#include <sys/wait.h>
        int main(void) { return wait(0) != -1; }'
    for _ in {1..20}; do
        "$PROGRAMS/withhold" seccomp "$BWTHROTTLE" -r 1M bash -c './childless; exit'
        "$PROGRAMS/withhold" epoll "$BWTHROTTLE" -r 1M bash -c './childless; exit'
    done
    assert_no_pools
}

@test "a static program also runs without the launcher, and under a debugger" {
    need_tracing
    serve 1K
    mkdir alone
    cp "$LIBRARY" alone
    LIBRARY=$PWD/alone/libbwthrottle.so run -0 limited 1M sh -c '"$0" "$1" >got' "$STATIC" "$PORT"
    assert_output --partial "statically linked"
    run -0 limited 1M strace -f -o trace -e execve sh -c '"$0" "$1" >got' "$STATIC" "$PORT"
    assert_output --partial "statically linked"
    run -1 grep -- --take-over trace
}

@test "a program that cannot be read gets one warning" {
    open_to_all
    install -m 711 "$STATIC" "$OPEN_DIR/secret"
    serve 10K
    for step in "" env; do
        "${AS_NOBODY[@]}" env -u BWTHROTTLE__DIRECTORY "$OPEN_DIR/bwthrottle" -r 1M $step \
            "$OPEN_DIR/secret" "$PORT" >got 2>said
        cmp got served
        assert_equal "$(<said)" "bwthrottle: \"$OPEN_DIR/secret\" may not be limited: it cannot be read, and could be statically linked"
    done
}

@test "a quota that cuts an upload after its shutdown fails the step" {
    need busybox
    random_file original 20K
    start_peer sink stored
    run -125 "$BWTHROTTLE" -r 100k --quota 18k busybox nc 127.0.0.1 "$PORT" <original
    assert_output --partial "the quota ran out before all that the command wrote was sent"
}

@test "a sandbox that hides the library stays limited, and dies with its parent when asked" {
    need bwrap
    local sandbox=(bwrap --dev-bind / / --tmpfs "$BUILD" --tmpfs "$PWD/pools" --die-with-parent)
    "${sandbox[@]}" true || skip "bubblewrap does not work here"
    cp "$PROGRAMS/download" .
    serve 165K
    timed "$BWTHROTTLE" -r 300k "${sandbox[@]}" ./download "$PORT" >got 2>said
    cmp got served
    assert_equal "$(<said)" ""
    assert_took_about 500 50
    background "$BWTHROTTLE" -r 1M sh -c '"$@"; exit' - "${sandbox[@]}" flock -F held sh -c ': >started; exec sleep 30'
    await test -e started
    kill -KILL "$PID"
    await flock -n held true
}

@test "what runs under chroot keeps to the quota, without a warning" {
    need_root
    serve 100K
    mkdir root
    cp "$STATIC" root
    "$BWTHROTTLE" --quota 10k chroot root /download "$PORT" >got 2>said || true
    assert_equal "$(wc -c <got)" 10240
    run -1 grep "not limited" said
}

@test "any other sandbox that hides it gets a warning in place of the loader's error" {
    need_root
    run -0 "$BWTHROTTLE" -r 1M unshare -m sh -c 'mount -t tmpfs none "$0"; env true' "$BUILD"
    assert_equal "${#lines[@]}" 1
    assert_output --partial "libbwthrottle.so cannot be read from where it runs"
}
