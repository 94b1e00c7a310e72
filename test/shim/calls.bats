# Calls, descriptors and event loops under a limit. Each program holds many scenarios.

export BATS_TEST_TIMEOUT=120
load ../support/helpers

# as_the_kernel PROGRAM [RATE BURST]: its scenarios hold without the shim, and then under a limit.
# To run one alone, give the program a part of its name.
as_the_kernel() {
    run -0 "$1"
    run -0 limited "${2:-200000}" BWTHROTTLE_BURST="${3:-4096}" "$1"
    sed -n '/^# too slow/p' <<<"$output" >&3
}

@test "every call that moves bytes is limited" {
    as_the_kernel "$PROGRAMS/transfer_calls"
}

@test "the scenarios notice a limit that is not held" {
    run -1 preloaded BWTHROTTLE_DISABLE=1 BWTHROTTLE_RATE=2000 "$PROGRAMS/transfer_calls" limited
    refute_line --regexp '^ok [^#]*$'
}

@test "counts, errors and SIGPIPE are the kernel's" {
    as_the_kernel "$PROGRAMS/socket_results"
}

@test "flags and socket options keep their meaning" {
    as_the_kernel "$PROGRAMS/socket_flags"
}

@test "a socket is limited however it arrived, and through stdio" {
    as_the_kernel "$PROGRAMS/descriptors"
}

@test "event loops neither stall nor spin, with or without the refiller" {
    as_the_kernel "$PROGRAMS/event_loops"
}

@test "epoll sets may be shared, inherited and given any data words" {
    as_the_kernel "$PROGRAMS/epoll_sets"
}

@test "a starved socket keeps timeouts, reports errors and holds up nothing else" {
    as_the_kernel "$PROGRAMS/starved" 1000 512
}

@test "all that holds under a chain of limits and a quota, where no call takes the fast path" {
    local program
    for program in socket_results socket_flags event_loops epoll_sets; do
        run -0 limited 200000 BWTHROTTLE_BURST=4096 BWTHROTTLE_PER_CONN=300000 \
            BWTHROTTLE_QUOTA=1G "$PROGRAMS/$program"
    done
}

@test "and with a burst large enough for a lone flow to wait outside the queue" {
    local program
    for program in socket_results socket_flags event_loops; do
        run -0 limited 200000 BWTHROTTLE_BURST=5000 "$PROGRAMS/$program"
    done
}

@test "IO_URING=allow lets a program have its ring, with a warning" {
    run -0 limited 1M BWTHROTTLE_IO_URING=allow "$PROGRAMS/descriptors" io_uring
    [[ $output != *'# skip'* ]] || skip "the kernel refuses io_uring"
    assert_output --partial 'io_uring is not limited'
}

@test "Linux AIO on a socket is reported as unlimited" {
    run -0 limited 1M "$PROGRAMS/descriptors" linux_aio
    [[ $output != *'# skip'* ]] || skip "the kernel refuses Linux AIO"
    assert_output --partial 'Linux AIO on a socket is not limited'
}

# The ready filter asks for the unread bytes between the two directions. strace makes that last a slice.
@test "a direction that is funded while the other is being sifted is not parked" {
    need_tracing
    start_peer echo
    run -0 timeout 20 strace -f -o /dev/null -e trace=ioctl -e inject=ioctl:delay_enter=6000 \
        env LD_PRELOAD="$LIBRARY" BWTHROTTLE_RATE=200k "$PYTHON" -c '
import select, socket, sys
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
link.setblocking(False)
loop, received = select.epoll(), 0
loop.register(link, select.EPOLLIN | select.EPOLLOUT)
while received < 100000:
    (_, events), = loop.poll(5)
    if events & select.EPOLLOUT:
        link.send(bytes(65536))
    if events & select.EPOLLIN:
        received += len(link.recv(65536))
' "$PORT"
}

@test "bash's /dev/tcp is limited in both directions" {
    cd "$BATS_TEST_TMPDIR"
    head -c 37500 /dev/urandom | base64 -w 0 >original
    start_peer sink copy
    # shellcheck disable=SC2016 # the inner shell expands it
    timed limited 100kB bash -c 'printf %s "$(<original)" >"/dev/tcp/127.0.0.1/$0"' "$PORT"
    await cmp -s original copy
    assert_took_about 450

    start_peer source original
    # shellcheck disable=SC2016
    timed limited 100kB bash -c 'read -rN 50000 <"/dev/tcp/127.0.0.1/$0"; echo -n "$REPLY"' \
        "$PORT" >downloaded
    cmp original downloaded
    assert_took_about 450
}
