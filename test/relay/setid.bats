#!/usr/bin/env bats
# Set-uid programs under an ordinary user's relay. Ours are set-uid to a number that nobody has.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load helpers

OWNER=54321

# set_uid PROGRAM...: makes set-uid copies here.
set_uid() {
    need_root
    grep -q 'NoNewPrivs:.0' /proc/self/status || skip "privileges cannot be gained"
    [[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "the directory is mounted nosuid"
    local name
    for name; do install -m 4755 -o "$OWNER" "$(PATH=/usr/bin:$PATH type -P "$name")" .; done
    cp "$PROGRAMS"/{confine_self,starter} .
}

quietly() {
    relayed -r 1M --log off "$@"
}

@test "a set-uid program gets its user through every call, and one line says that it is not limited" {
    set_uid id
    for call in execve execvp fexecve execveat vfork posix_spawn system; do
        run -0 relayed -r 1M sh -c '"$@"; "$@"' - ./starter "$call" "$PWD/id" -u
        assert_equal "${#lines[@]}" 3
        assert_line -n 0 --regexp '^bwthrottle: ".*/id" is set-uid.* is not limited; .* --attach$'
        assert_equal "$call: ${lines[*]:1}" "$call: $OWNER $OWNER"
    done
}

@test "so it does as the command itself, by a short path, and under nested relays" {
    set_uid id
    mv id i
    run -0 quietly ./i -u
    assert_output "$OWNER"
    run -0 quietly "$STAGE/bwthrottle" --engine relay -r 1M sh -c './i -u; exit'
    assert_output "$OWNER"
}

@test "so it does for a 32-bit caller and for Go" {
    need_32_bits
    need go
    set_uid id
    cc -m32 -static -D_GNU_SOURCE -I"$ROOT" -idirafter "/usr/include/$(cc -print-multiarch)" \
        "$ROOT/test/launcher/programs/starter.c" -o narrow
    echo 'package main; import ("os"; "os/exec")
func main() { for i := 0; i < 20; i++ { c := exec.Command("./id", "-u"); c.Stdout = os.Stdout; c.Run() } }' >run.go
    GOCACHE=$BUILD/go-cache go build run.go
    run -0 quietly ./narrow execve ./id -u
    assert_output "$OWNER"
    run -0 quietly ./run
    assert_output "$(yes "$OWNER" | head -n 20)"
}

@test "it has its caller's descriptors, directory, variables, limits and signal state" {
    set_uid bash
    mkdir -m 777 inner
    cat >caller <<'EOF'
cd inner; umask 027; ulimit -Sn 345; trap '' USR2
echo text | WORD='a b' nice -n 3 ionice -c3 chrt -b 0 ../bash -pc '
    echo $EUID "$0" "$1" "$WORD" "${PWD##*/}" $(umask; ulimit -Sn; nice; ionice; ps -o cls= $$; cat <&7; ls /proc/self/fd)
    grep -E "^Sig(Blk|Ign)" /proc/self/status; exit 9' name "" 7<&0 <&- 3>&-
EOF
    run -9 "${AS_USER[@]}" bash caller
    local bare=$output
    assert_output --partial "$OWNER name  a b inner 0027 345"
    run -9 quietly bash caller
    assert_equal "$(without_libc_signals <<<"$output")" "$(without_libc_signals <<<"$bare")"
}

@test "signals reach it once, its caller sees how it ended, and it dies with its number" {
    set_uid bash
    run -0 quietly bash -c '
        ./bash -pc "trap \"echo term\" TERM; : >ready; sleep 0.5 & wait; wait; kill -USR1 \$\$" &
        until [[ -e ready ]]; do sleep 0.02; done; kill $!; wait $! 2>/dev/null; echo $?'
    assert_output $'term\n138'
    run -0 quietly bash -c './bash -pc "echo \$\$ >pid; exec sleep 30" &
        until [[ -s pid ]]; do sleep 0.02; done; kill -KILL $!; wait $! 2>/dev/null; true'
    await test ! -e "/proc/$(<pid)/fd/0"
}

@test "it keeps its caller's personality, score and restrictions" {
    set_uid id
    cc -D_GNU_SOURCE -I"$ROOT" "$ROOT/test/relay/exec_state.c" -o caller
    install -m 4755 -o "$OWNER" caller shows
    run -0 "${AS_USER[@]}" ./caller ./shows
    local bare=$output
    assert_output --regexp "^user $OWNER .* score 500$"
    run -0 quietly ./caller ./shows
    assert_output "$bare"
    run -0 quietly --summary /dev/null ./caller ./shows
    assert_output "$bare"
}

@test "it never runs in another directory than its caller's" {
    set_uid pwd
    mkdir -m 700 private
    run -0 env -C private "${RELAY[@]}" -r 1M --log off "$PWD/pwd"
    assert_output "$(pwd -P)/private"
}

@test "an earlier step's lower limits do not cost it its privileges" {
    need busybox
    set_uid id
    run -0 "${AS_USER[@]}" "$STAGE/bwthrottle" -r 1M --log off bash -c \
        '(ulimit -Hc 0; busybox true); busybox env ./id -u; exit'
    assert_output "$OWNER"
}

@test "a caller with a keyring of its own gets no privileges, and one line" {
    set_uid id
    cc -D_GNU_SOURCE -I"$ROOT" "$ROOT/test/relay/exec_state.c" -o caller
    "${AS_USER[@]}" env NEW_KEYRING=1 ./caller /bin/true || skip "there are no keyrings here"
    run -0 relayed -r 1M env NEW_KEYRING=1 ./caller ./id -u
    assert_line -n 0 --regexp '^bwthrottle: "./id" is set-uid.*no privileges'
    assert_equal "${lines[*]:1}" 65534
}

@test "under root in a container, another user's program gets them, and that user's groups" {
    set_uid id
    local as_root=(setpriv --bounding-set "-sys_admin,-sys_resource,-sys_ptrace" --inh-caps -all)
    local caller=(setpriv --reuid 65534 --regid 65533 --groups "7,8" sh -c './id; exit')
    run -0 "${as_root[@]}" "${caller[@]}"
    local bare=$output
    assert_output --partial "euid=$OWNER"
    for summary in "" "--summary /dev/null"; do
        # shellcheck disable=SC2086 # its words are meant to split
        run -0 "$STAGE/withhold" container "${as_root[@]}" "$STAGE/bwthrottle" --engine relay -r 1M \
            --log off $summary "${caller[@]}"
        assert_output "$bare"
    done
    run -0 "${as_root[@]}" "$STAGE/bwthrottle" --engine relay -r 1M "${AS_NOBODY[@]}" ./id -u
    assert_line --partial "has got no privileges"
    run -0 "${as_root[@]}" "$STAGE/bwthrottle" --engine relay -r 1M setpriv --no-new-privs "${caller[@]}"
    refute_output --partial "$OWNER"
}

@test "one that has taken its owner's real id is not reported dead before it is" {
    set_uid python3
    background "${RELAY[@]}" -r 1M --log off sh -c './python3 -ISc "$0" & echo $! >number
        wait $!; echo $? >status' 'import os, time
os.setreuid(os.geteuid(), os.geteuid()); print(os.getpid(), file=open("own", "w")); time.sleep(30)' 2>said
    await test -s own
    kill -TERM "$(<number)"
    await grep -q "cannot pass signal 15 on.* process $(<own)\$" said
    kill -KILL "$(<number)"
    sleep 0.3
    [[ ! -e status ]]
    kill "$(<own)"
    await test -s status
    assert_equal "$(<status)" 137
}

@test "it stops and goes on with its number" {
    set_uid bash
    run -0 quietly "$PYTHON" -Sc 'import os, signal, subprocess
child = subprocess.Popen(["./bash", "-pc", "kill -STOP $$; echo on; kill -STOP $$; exit 7"])
for _ in range(2):
    print(os.WSTOPSIG(os.waitpid(child.pid, os.WUNTRACED)[1]), flush=True)
    child.send_signal(signal.SIGCONT)
print(child.wait())'
    assert_output $'19\non\n19\n7'
}

@test "it may be named by a descriptor, and keeps its caller's lock" {
    set_uid bash
    install -m 666 /dev/null lock
    run -0 quietly "$PYTHON" -Sc 'import fcntl, os
fd = os.open("lock", os.O_RDWR); os.set_inheritable(fd, True); fcntl.lockf(fd, fcntl.LOCK_EX)
os.execv("/proc/self/fd/%d" % os.open("bash", os.O_RDONLY),
         ["bash", "-pc", "echo $EUID; grep -c \"POSIX.*:$(stat -c %i lock) \" /proc/locks"])'
    assert_output "$OWNER"$'\n1'
}

@test "it works after the launcher has gone" {
    set_uid id
    quietly sh -c '(sleep 0.3; ./id -u >late) >/dev/null 2>&1 &' 3>&-
    await test -s late
    assert_equal "$(<late)" "$OWNER"
}

@test "a caller that has confined itself gets what the kernel would give, and so do its children" {
    set_uid id
    run -0 quietly ./confine_self none ./id -u
    assert_output "$OWNER"
    local way tried=0
    for way in no_new_privs filter landlock namespace; do
        "${AS_USER[@]}" setpriv --no-new-privs ./confine_self "$way" /bin/true || continue
        run -0 relayed -r 1M ./confine_self "$way" /bin/sh -c 'ulimit -w unlimited 2>/dev/null; ./id -u; exit'
        assert_equal "$way: ${lines[-1]}" "$way: 65534"
        if [[ $way == namespace ]]; then
            assert_line -n 0 --regexp '^bwthrottle: "./id" is set-uid.*no privileges.*--engine preload'
        else
            assert_equal "${#lines[@]}" 1
        fi
        tried=$((tried + 1))
    done
    assert [ "$tried" -ge 2 ]
    run -0 "${AS_USER[@]}" setpriv --no-new-privs "$STAGE/bwthrottle" --engine relay -r 1M ./id -u
    assert_output 65534
}

@test "a proxy that the relay did not start is refused" {
    set_uid id
    run -126 quietly bash -c 'exec -a ./id /proc/self/././fd/9 -u 9<"$0"' "$STAGE/bwthrottle"
    assert_output --partial "Operation not permitted"
}

@test "a program with file capabilities gets them" {
    need setcap
    set_uid id
    cp /bin/grep capable
    setcap cap_net_raw=ep capable || skip "no file capabilities here"
    run -0 quietly sh -c './capable CapEff /proc/self/status; exit'
    assert_output --regexp '0{12}2000$'
}

@test "sudo asks for its password on the terminal" {
    need sudo openssl
    set_uid id
    unshare -m true || skip "no mount namespaces here"
    echo "nobody:$(openssl passwd -6 secret):19000:0:99999:7:::" >shadow
    printf '%s\n' 'Defaults use_pty, !lecture, !fqdn, !syslog, timestamp_timeout=0' \
        'nobody ALL=(root) /usr/bin/id' >sudoers
    chmod 440 shadow sudoers
    run -0 unshare -m sh -c 'mount --bind shadow /etc/shadow && mount --bind sudoers /etc/sudoers &&
        mount -t tmpfs none /run && exec "$@"' - "$PYTHON" -S "$STAGE/terminal_user.py" password: $'secret\n' \
        "${RELAY[@]}" -r 1M --log off sh -c 'sudo -p password: /usr/bin/id -u; echo "status $?"'
    assert_output $'password:\n0\nstatus 0'
}

@test "an interrupt from the terminal reaches it once" {
    set_uid bash
    run -0 "$PYTHON" -S "$STAGE/terminal_user.py" ready $'\3' "${RELAY[@]}" -r 1M --log off \
        ./bash -pc 'trap "echo interrupt" INT; sleep 0.5 & echo ready; wait; wait; exit 0'
    assert_output $'ready\n^Cinterrupt'
}
