#!/usr/bin/env bats
# The bwthrottle command.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/pools

# Prints how a command ended, as Python tells it: a signal is negative.
ending_of() {
    "$PYTHON" -Sc 'import os, pty, sys
os.dup2(pty.openpty()[1], 2)
print(os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]))' "$@"
}

has_state() {
    [[ $(<"/proc/$1/stat") == *") $2 "* ]]
}

@test "a good run prints nothing and passes on arguments, input and the exit status" {
    run -7 "$BWTHROTTLE" -r1M sh -c 'read -r line; echo "$line|$0|$1"; exit 7' --rate "a b" <<<in
    assert_output "in|--rate|a b"
    assert_no_pools
}

@test "its own errors are 125, a command that cannot run 126, and a missing one 127" {
    run -125 "$BWTHROTTLE" --rate 10mb true
    assert_output --partial '--rate="10mb"'
    run -125 "$BWTHROTTLE" --rate 1M
    run -125 "$BWTHROTTLE" --rate
    run -125 "$BWTHROTTLE" --rate "" true
    run -125 "$BWTHROTTLE" --engine kernel true
    run -125 "$BWTHROTTLE" --pool ../job true
    touch plain
    run -126 "$BWTHROTTLE" --rate 1M ./plain
    run -127 "$BWTHROTTLE" --rate 1M $'no\nsuch'
    assert_equal "${#lines[@]}" 1
    assert_no_pools
}

@test "mistyped flags, trickle's flags and trickle's units get advice" {
    run -125 "$BWTHROTTLE" --upload 1M true
    assert_output --partial "did you mean --up?"
    run -125 "$BWTHROTTLE" --progres true
    assert_output --partial "did you mean --progress?"
    for flag in --pid --user --verbose --timeout --x; do
        run -125 "$BWTHROTTLE" "$flag" 1 true
        refute_output --partial "did you mean"
    done
    run -125 "$BWTHROTTLE" --schedule 10M true
    assert_output --partial "goes after --rate"
    run -125 "$BWTHROTTLE" -s -d 100 true
    assert_output --partial "flag of trickle"
    run -0 "$BWTHROTTLE" -d 2000 true
    assert_output --partial "for KiB"
    run -0 "$BWTHROTTLE" --pool lte --quota 50/month --state-dir "$PWD" --explain
    assert_line --partial '"50/month" is in bytes'
    run -125 "$BWTHROTTLE" --down Slow-4G true
    assert_output --partial "a preset, which goes after --network"
    run -127 "$BWTHROTTLE" 512k true
    assert_output --partial "a rate goes after --rate"
}

@test "ollama's client is told that its daemon moves the bytes" {
    ln -s /bin/true ollama
    run -0 "$BWTHROTTLE" -r 1M ./ollama pull model
    assert_output --partial "run ollama serve under bwthrottle"
    run -0 "$BWTHROTTLE" -r 1M ./ollama serve
    assert_output ""
}

@test "--help fits a terminal, and its first screen has examples that are understood" {
    run -0 "$BWTHROTTLE" --help
    refute_line --regexp '^.{81}'
    local examples words
    examples=$(head -n 20 <<<"$output" | grep '^  bwthrottle ')
    assert_between "$(wc -l <<<"$examples")" 4 8
    while read -ra words; do
        HOME=$PWD run -0 "$BWTHROTTLE" --explain "${words[@]:1}"
        refute_line --regexp '^bwthrottle:'
    done <<<"$examples"
}

@test "the manual page names every flag in --help" {
    run -0 "$BWTHROTTLE" --help
    flags=$(grep -oE '^ +(-., )?--[a-z-]+' <<<"$output" | sed 's/.*--//')
    assert_between "$(wc -w <<<"$flags")" 30 99
    for flag in $flags; do
        grep -qE -- " -$flag( |$)" "$ROOT/docs/man/bwthrottle.1" || fail "--$flag is missing"
    done
    run -0 "$BWTHROTTLE" --version
    assert_output --regexp '^bwthrottle [0-9]+\.[0-9]+\.[0-9]+$'
}

@test "--explain tells what a destination gets, and runs nothing" {
    BWTHROTTLE_RATE=1k run -0 "$BWTHROTTLE" --explain 192.0.2.1:443 --rules :443=8Mbit touch ran
    assert_line --regexp '^gets .*1000000 B/s'
    run -0 "$BWTHROTTLE" --rate 1M --explain touch ran
    assert [ ! -e ran ]
    run -125 "$BWTHROTTLE" --rate 1M --explain example.org:443
}

@test "the command keeps the pid, the descriptors and the ignored and blocked signals" {
    probe='ls /proc/$$/fd; exec grep -E "^Sig(Ign|Blk)" /proc/self/status'
    odd=(env --ignore-signal=HUP --block-signal=USR1)
    assert_equal "$("${odd[@]}" "$BWTHROTTLE" -r 1M bash -c "$probe" | without_libc_signals)" \
        "$("${odd[@]}" bash -c "$probe" | without_libc_signals)"
    hold_pool job 1M
}

@test "it ends with the command's signal or status, also while it draws progress" {
    assert_equal "$(ending_of "$BWTHROTTLE" -r 1M /bin/sh -c 'kill -TERM $$')" -15
    assert_equal "$(ending_of "$BWTHROTTLE" -r 1M --progress /bin/sh -c 'kill -TERM $$')" -15
    assert_equal "$(ending_of "$BWTHROTTLE" -r 1M --progress /bin/sh -c 'exit 143')" 143
    assert_equal "$(ending_of "$BWTHROTTLE" -r 1M --progress ./absent)" 127
}

@test "while it draws progress it passes signals on, and stops with the command" {
    background ending_of "$BWTHROTTLE" -r 1M --progress /bin/sh -c \
        'trap "exit 9" USR1; echo $PPID >pid; kill -STOP $$; while :; do sleep 0.05; done' >ending
    await test -s pid
    await has_state "$(<pid)" T
    kill -CONT "$(<pid)"
    kill -USR1 "$(<pid)"
    wait "$PID"
    assert_equal "$(<ending)" 9
}

@test "--progress shows rates and totals on a terminal, and nothing elsewhere" {
    serve 200K
    run -0 on_terminal "'$BWTHROTTLE' -d 300k --progress sh -c \
        'test -t 0 && \"$PROGRAMS/download\" $PORT >got'"
    assert_output --regexp $'down [0-9.]+ K?i?B at [^\r]*\r\r'
    assert_output --regexp 'down 200 KiB at [0-9.]+ KiB/s of 300 KiB/s +up 0 B'
    run -0 "$BWTHROTTLE" -d 300k --progress sleep 0.3
    assert_output ""
}

@test "an existing LD_PRELOAD is kept, and the shim is in it once" {
    LD_PRELOAD="libm.so.6 $LIBRARY" run -0 "$BWTHROTTLE" -r 1M printenv LD_PRELOAD
    assert_output "libm.so.6:$(realpath "$BUILD")/libbwthrottle.so"
}

@test "a moved install works through a link, from a path with a space, after env -i" {
    libdir="my apps/bin/$(<"$BUILD/libdir-from-bindir")"
    mkdir -p "my apps/bin" "$libdir"
    cp "$BWTHROTTLE" "my apps/bin"
    ln -s "my apps/bin/bwthrottle" link
    cp "$LIBRARY" .
    run -125 ./link -r 1M true
    assert_output --partial "cannot find libbwthrottle.so"
    mv libbwthrottle.so "$libdir"
    run -0 ./link -r 2000B --stats stats env -i /bin/true
    assert_output ""
    assert_limit stats 2000
}

@test "a path that LD_PRELOAD cannot hold leaves only the relay" {
    mkdir a:b
    cp "$BWTHROTTLE" "$LIBRARY" a:b
    run -125 a:b/bwthrottle --engine preload -r 1M true
    assert_output --partial colon
    run a:b/bwthrottle --log info -r 1M true
    assert_output --partial "with the relay engine"
}

@test "nested launchers obey both limits, whichever is outside" {
    serve 150K
    for rates in "300k 100M" "100M 300k"; do
        timed "$BWTHROTTLE" -r "${rates% *}" env -i BWTHROTTLE__DIRECTORY="$PWD/pools" \
            "$BWTHROTTLE" -r "${rates#* }" "$PROGRAMS/download" "$PORT" >got
        assert_took_about 450
    done
    assert_no_pools
}

@test "an inner launcher inherits neither exceptions nor the burst" {
    serve 150K
    timed "$BWTHROTTLE" -r 1M --burst 1M --except loopback "$BWTHROTTLE" -r 300k \
        "$PROGRAMS/download" "$PORT" >got
    assert_took_about 450
}

@test "nothing inside a launcher lifts its limit on each connection or host" {
    serve 140K
    for limit in --per-conn --per-host; do
        for inner in "$BWTHROTTLE -r 1G --except loopback" "$BWTHROTTLE --pool job $limit 1G" \
            "env BWTHROTTLE_PER_CONN=off BWTHROTTLE_PER_HOST=1G BWTHROTTLE_BURST=1G"; do
            # shellcheck disable=SC2086 # several words
            timed "$BWTHROTTLE" --pool job "$limit" 400k $inner "$PROGRAMS/download" "$PORT" >got
            assert_took_about 300 || fail "$limit around $inner"
        done
    done
}

@test "an exception frees a peer from the limit on each connection that was given with it" {
    serve 60K
    timeout 10 "$BWTHROTTLE" --per-conn 1k --except loopback "$BWTHROTTLE" -r 1G \
        "$PROGRAMS/download" "$PORT" >got
    timeout 10 "$BWTHROTTLE" -r 1G env BWTHROTTLE_PER_CONN=1k BWTHROTTLE_EXCEPT=loopback \
        "$PROGRAMS/download" "$PORT" >>got
    cat served served | cmp - got
}

@test "a warning about the settings comes once for a job, and again when they change" {
    BWTHROTTLE_RAET=1M run -0 "$BWTHROTTLE" -r 1M --retry-cost 3 sh -c 'env -i /bin/true; /bin/true'
    assert_equal "${#lines[@]}" 2
    run -0 "$BWTHROTTLE" -r 1M env BWTHROTTLE_RAET=1M true
    assert_output --partial BWTHROTTLE_RAET
    run -0 "$BWTHROTTLE" -r 1M "$BWTHROTTLE" --rules 'tcp=1M;tcp:80=1k' true
    assert_output --partial "never applies"
}

@test "a small bare number gets its hint in a variable too" {
    BWTHROTTLE_DOWN=200 run -0 "$BWTHROTTLE" true
    assert_output --partial 'BWTHROTTLE_DOWN "200" is in bytes per second'
    BWTHROTTLE_DOWN=200 run -0 "$BWTHROTTLE" -r 1M true
    assert_output ""
}

@test "--explain refuses what is no destination, and takes a command for none" {
    run -125 "$BWTHROTTLE" -r 1M --explain example..org
    assert_output --partial "not an address, a keyword or a host name"
    run -0 "$BWTHROTTLE" -r 1M --explain true
}

@test "--explain shows the limits of a running pool" {
    BWTHROTTLE_RULES=:22=7k hold_pool job 50k
    run -0 "$BWTHROTTLE" --pool job --explain 192.0.2.1:80
    assert_line --regexp '^gets +50 KiB/s'
    run -0 "$BWTHROTTLE" --pool job -r 1M --explain 192.0.2.1:22
    assert_line --regexp '^gets +7 KiB/s'
}

@test "--explain shows the limits of each launcher around it, and what they leave" {
    outer=("$BWTHROTTLE" --per-conn 9k --rules :22=7k "$BWTHROTTLE" --rate 20k --except :53)
    run -0 "${outer[@]}" "$BWTHROTTLE" -r 1M --explain
    assert_line --regexp '^per connection +9 KiB/s'
    assert_line --regexp '^in all +20 KiB/s'
    for port_and_rate in 22:7 80:9; do
        run -0 "${outer[@]}" "$BWTHROTTLE" -r 1M --explain "192.0.2.1:${port_and_rate%:*}"
        assert_line --regexp "^in all +${port_and_rate#*:} KiB/s"
    done
    run -0 "${outer[@]:5}" "$BWTHROTTLE" -r 1M --explain 192.0.2.1:53
    assert_line --regexp '^in all +1 MiB/s'
}

@test "a pool that is named twice is joined once, and a fifth launcher is refused" {
    again=("$BWTHROTTLE" --pool job -r 1M)
    run -0 "${again[@]}" "${again[@]}" env BWTHROTTLE_POOL=job grep -c '/pool$' /proc/self/maps
    assert_output 1
    one=("$BWTHROTTLE" -r 1M)
    run -0 "${one[@]}" "${one[@]}" "${one[@]}" "${one[@]}" env BWTHROTTLE_RATE=1k true
    run -125 "${one[@]}" "${one[@]}" "${one[@]}" "${one[@]}" "${one[@]}" true
    assert_output --partial "at most 4 deep"
}

@test "a descendant's own limit can lower the launcher's but not lift it" {
    "$BWTHROTTLE" -r 5000 --stats stats env BWTHROTTLE_RATE=2000 true
    assert_limit stats 2000
    "$BWTHROTTLE" -r 5000 --stats stats env BWTHROTTLE_RATE=off true
    assert_limit stats 5000
}

@test "DISABLE exempts a descendant, and an explicit limit under it is not dropped silently" {
    run -1 "$BWTHROTTLE" -r 1M env BWTHROTTLE_DISABLE=1 grep -c '/pool$' /proc/self/maps
    assert_output 0
    run -0 "$BWTHROTTLE" -r 1M env -i BWTHROTTLE_DISABLE=1 /usr/bin/env
    assert_output BWTHROTTLE_DISABLE=1
    BWTHROTTLE_DISABLE=1 run -0 "$BWTHROTTLE" -r 1M true
    assert_output --partial "runs unlimited"
}

@test "--log-file /dev/stderr writes into no file that has taken the place of a closed stderr" {
    "$BWTHROTTLE" -r 1M --log debug --log-file /dev/stderr "$PYTHON" -Sc 'import os, socket
os.close(2); os.open("data", os.O_CREAT | os.O_WRONLY)
server = socket.create_server(("127.0.0.1", 0)); socket.create_connection(server.getsockname())' 2>said
    assert_equal "$(<data)" ""
    [[ -s said ]]
}
