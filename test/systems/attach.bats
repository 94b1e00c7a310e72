# --attach on systemd's units and on the whole machine, with a daemon that downloads for a client.

load ../support/helpers
load ../attach/movers
load ../docs/pages
load systemd

LIMIT=200000
# Not loopback, which `machine` leaves alone.
NEAR_HOST=192.0.2.1 FAR_HOST=192.0.2.2

await() {
    eventually "$@"
}

teardown() {
    local units=(docker.service fetcher.service fetcher.socket 'bwthrottle-attach@*')
    [[ -n ${BATS_TEST_COMPLETED-} ]] || journalctl --no-pager -n 30 "${units[@]/#/--unit=}"
    systemctl stop "${units[@]}" 2>/dev/null || true
    systemctl reset-failed
    stop_background
    ip link delete near 2>/dev/null || true
    rm -rf "${UNITS:?}"/{docker,fetcher,bwthrottle}* /var/lib/mirror /dev/shm/bwthrottle-* /etc/bwthrottle \
        ~/.local/state/bwthrottle
}

# Sets FAR to a command prefix for another host, behind a veth.
lay_link() {
    background unshare --net sleep 600
    eventually grep -q sleep "/proc/$PID/comm"
    FAR=(nsenter --net --target "$PID")
    ip link add near type veth peer name far netns "$PID"
    ip address add "$NEAR_HOST/30" dev near
    ip link set near up
    "${FAR[@]}" sh -c "ip address add $FAR_HOST/30 dev far && ip link set far up"
}

# The daemon downloads from the far host whenever a client asks on its Unix socket.
install_fetcher() {
    lay_link
    background "${FAR[@]}" "${MOVER[@]}" origin send tcp listen "$FAR_HOST" 8000
    eventually test -e origin
    echo "exec ${MOVER[*]} fetched receive tcp connect $FAR_HOST 8000" >fetch
    printf '%s\n' '[Service]' User=mirror WorkingDirectory=/var/lib/mirror \
        'ExecStart=socat UNIX-LISTEN:orders,fork,unlink-early "EXEC:sh fetch"' >"$UNITS/fetcher.service"
    systemctl daemon-reload
}

order_download() {
    rm -f fetched
    eventually test -S orders
    background socat -u UNIX-CONNECT:orders,retry=100,interval=0.2 /dev/null
    eventually test -e fetched
}

# attach TARGET FLAG...
attach() {
    background bwthrottle --log info "${@:2}" --attach "$1" 2>said
    eventually grep -qs limiting said
}

# assert_steady NAME RATE: over ten seconds, since the emulated machine is slow.
assert_steady() {
    eventually is_below "$1" $(($2 * 2))
    sleep 2
    measure 10 "$1"
    assert_rate_near "${RATES[$1]}" "$2"
}

is_far_above() {
    measure 1 "$1"
    ((RATES[$1] > 4 * $2))
}

@test "a daemon's running download is held, and so is the next after a restart" {
    install_fetcher
    systemctl start fetcher
    order_download
    attach fetcher.service --rate $LIMIT
    local helper=$PID
    assert_steady fetched $LIMIT
    systemctl restart fetcher
    order_download
    assert_steady fetched $LIMIT
    kill -KILL "$helper"
    eventually is_far_above fetched $LIMIT
}

@test "a unit that does not run yet is held once it does, and one that does not exist is refused" {
    install_fetcher
    run -125 bwthrottle --rate $LIMIT --attach fetchr
    assert_output --partial 'there is no unit "fetchr.service"'
    attach fetcher --rate $LIMIT
    assert grep -q 'fetcher.service is not running' said
    systemctl start fetcher
    order_download
    assert_steady fetched $LIMIT
}

@test "a service is held on the socket that systemd made for it" {
    cat >serve.py <<'END'
import socket
client, _ = socket.socket(fileno=3).accept()
while True:
    client.sendall(bytes(range(251)) * 100)
END
    printf '%s\n' '[Socket]' ListenStream=127.0.0.1:8001 >"$UNITS/fetcher.socket"
    printf '%s\n' '[Service]' "ExecStart=$PYTHON $PWD/serve.py" >"$UNITS/fetcher.service"
    systemctl daemon-reload
    systemctl start fetcher.socket
    attach fetcher --rate $LIMIT
    background "${MOVER[@]}" served receive tcp connect 127.0.0.1 8001
    eventually grep -qsv ' 0 0$' served
    assert_steady served $LIMIT
}

@test "the example unit limits a service from its start" {
    install_fetcher
    cp "$ROOT/docs/bwthrottle-attach@.service" "$UNITS"
    mkdir -p /etc/bwthrottle
    echo "rate = $LIMIT" >/etc/bwthrottle/fetcher.conf
    systemctl daemon-reload
    systemctl start fetcher bwthrottle-attach@fetcher
    order_download
    assert_steady fetched $LIMIT
    assert_equal "$(bwthrottlectl status fetcher --json | jq -r '.jobs[0].program')" fetcher.service
    systemctl stop bwthrottle-attach@fetcher
    assert has Result success bwthrottle-attach@fetcher.service
}

@test "the docs' examples attach to docker.service and to the machine" {
    local line helper
    install_fetcher
    mv "$UNITS/fetcher.service" "$UNITS/docker.service"
    systemctl daemon-reload
    systemctl start docker
    order_download
    for line in "$(example README.md '--attach docker')" "$(example attach.md '--attach docker')"; do
        background env BWTHROTTLE_LOG=info sh -c "exec ${line#sudo }" 2>said
        helper=$PID
        eventually grep -qs limiting said
        assert_steady fetched 1048576
        kill "$helper"
        wait "$helper"
    done
    line=$(example attach.md '--attach machine')
    background sh -c "exec ${line#sudo }"
    eventually sh -c 'bwthrottlectl status host --json | jq -e ".quota | .limit == 1e12 and .used > 0"'
}

start_sshd() {
    id sshd &>/dev/null || echo sshd:x:901:65534::/:/bin/false >>/etc/passwd
    mkdir -p /run/sshd
    ssh-keygen -q -t ed25519 -N '' -f key
    background /usr/sbin/sshd -D -f /dev/null -h "$PWD/key" -p 2222 -o StrictModes=no \
        -o "AuthorizedKeysFile=$PWD/key.pub"
    await_port 2222
    SSH=(ssh -F /dev/null -i key -p 2222 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null
        -o LogLevel=error "root@$NEAR_HOST")
}

# The far host is a namespace here, so its sockets are covered too. The exception frees them.
@test "the machine is held but for loopback, and ssh gets in through a pause and a spent quota" {
    lay_link
    background "${MOVER[@]}" origin send tcp listen "$NEAR_HOST" 8000
    eventually test -e origin
    attach machine --pool host --up $LIMIT --except "$NEAR_HOST"
    background "${FAR[@]}" "${MOVER[@]}" fetched receive tcp connect "$NEAR_HOST" 8000
    eventually test -e fetched
    assert_steady fetched $LIMIT
    bwthrottlectl pause host
    eventually is_below fetched 2000
    flow local down tcp
    eventually is_far_above local $LIMIT
    kill -- "-$PID"
    start_sshd
    run -0 timeout 90 "${FAR[@]}" "${SSH[@]}" "$(command -v bwthrottlectl) set host --quota 1k"
    bwthrottlectl resume host
    eventually grep -q 'is spent' said
    run -0 timeout 90 "${FAR[@]}" "${SSH[@]}" "$(command -v bwthrottlectl) set host --quota 1GB"
}
