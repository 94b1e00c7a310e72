#!/usr/bin/env bats
# A quota counts what crosses the link.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load ../support/ctl

setup() {
    use_own_pools
    need_relay
    need socat
    random_file served 100000
    start_peer source served
    GET=("$PROGRAMS/download" "$PORT")
}

used() {
    field job .quota.used
}

# A script for sh -c: downloads from port $2 through a proxy of its own on port $1, at address $3.
TUNNEL='socat "TCP-LISTEN:$1,reuseaddr" "TCP:127.0.0.1:$2" &
    socat -u "TCP:${3:-127.0.0.1}:$1,retry=500,interval=0.01" -; wait'

@test "bytes through a job's own proxy count once, and get the whole rate" {
    local way
    head -c 300000 /dev/urandom >served
    start_peer source served
    "$CTL" set job --rate 300kB --quota 1GB/month
    for way in preload relay library; do
        "$CTL" set job --quota-used 0
        timed in_job $way sh -c "$TUNNEL" sh "$(free_port)" "$PORT" >copy 2>log
        cmp served copy
        assert_took_about 1000 400
        assert_equal "$(used)" 300000
        assert_equal "$(<log)" ""
    done
    assert_equal "$(field job '[.up.bytes, .down.bytes]')" '[0,900000]'
}

@test "a connection inside a job is held to the rate, even past the cap, and draws no warning" {
    local way script='socat -u OPEN:big "TCP-LISTEN:$1,reuseaddr" &
        socat -u "TCP:127.0.0.1:$1,retry=500,interval=0.01" -; wait'
    random_file big 500000
    "$CTL" set job --rate 250kB --quota 1kB/month --quota-used 1kB
    for way in preload relay; do
        timed in_job $way sh -c "$script" sh "$(free_port)" >copy 2>log
        cmp big copy
        assert_took_about 2000 400
        run -1 grep "not limited" log
    done
    assert_equal "$(used)" 1000
}

@test "so it is when the server begins to listen just as its client calls" {
    local late
    cc -shared -fPIC -x c -o late.so - -ldl <<<'#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        typedef int call(int, long, long);
        int connect(int fd, long address, long size) {
            usleep(strcmp(getenv("LATE"), "connect") == 0 ? 400000 : 0);
            return ((call *)dlsym(RTLD_NEXT, "connect"))(fd, address, size);
        }
        int listen(int fd, long backlog) {
            int result = ((call *)dlsym(RTLD_NEXT, "listen"))(fd, backlog, 0);
            usleep(strcmp(getenv("LATE"), "listen") == 0 ? 400000 : 0);
            return result;
        }'
    "$CTL" set job --quota 1GB/month
    for late in connect listen; do
        LATE=$late in_job preload sh -c 'export LD_PRELOAD="$LD_PRELOAD:$PWD/late.so"
            (sleep 0.2; exec socat -u OPEN:served "TCP-LISTEN:$0,reuseaddr") &
            socat -u "TCP:127.0.0.1:$0,retry=500,interval=0.01" -; wait' "$(free_port)" | cmp served -
        assert_equal "$late: $(used)" "$late: 0"
    done
}

@test "and after calls to thousands of other ports, or to an address that cannot be read" {
    "$CTL" set job --quota 1GB/month
    in_job preload "$PYTHON" -Sc 'import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
with socket.socket() as caller:
    assert libc.connect(caller.fileno(), ctypes.c_void_p(0x10000), 16) == -1
    assert ctypes.get_errno() == errno.EFAULT
server = socket.create_server(("127.0.0.1", 0))
for _ in range(5000):
    with socket.socket() as closed, socket.socket() as caller:
        closed.bind(("127.0.0.1", 0))
        caller.connect_ex(closed.getsockname())
socket.create_connection(server.getsockname()).sendall(b"inside")
assert server.accept()[0].recv(9) == b"inside"'
    assert_equal "$(used)" 0
}

@test "another job's proxy counts, also on a port that this job has had" {
    local way port
    "$CTL" set job --quota 1GB/month
    for way in preload relay; do
        "$CTL" set job --quota-used 0
        port=$(free_port)
        rm -f ready
        background sh -c 'until [ -e ready ]; do sleep 0.02; done
            exec socat -u OPEN:served "TCP-LISTEN:$0,reuseaddr"' "$port"
        in_job $way sh -c 'timeout 0.2 socat "TCP-LISTEN:$0,reuseaddr" -; touch ready
            socat -u "TCP:127.0.0.1:$0,retry=500,interval=0.01" -' "$port" </dev/null | cmp served -
        assert_equal "$(used)" 100000
    done
}

@test "loopback does not free a proxy that the program's environment names" {
    local way variable
    "$CTL" set job --quota 1GB/month
    for way in preload relay library; do
        for variable in "http_proxy=http://127.0.0.1:$PORT" "HTTPS_PROXY=localhost:$PORT/" \
            "all_proxy=socks5h://me:a%40b@[::1]:$PORT" "https_proxy=http://proxy.example:$PORT"; do
            "$CTL" set job --quota-used 0
            in_job $way BWTHROTTLE_EXCEPT=lan,loopback env "$variable" "${GET[@]}" | cmp served -
            assert_equal "$(used)" 100000
        done
        in_job $way BWTHROTTLE_EXCEPT=loopback env http_proxy=127.0.0.1:1 "no_proxy=:$PORT" "${GET[@]}" >copy
        in_job $way BWTHROTTLE_EXCEPT=127.0.0.1 env "http_proxy=127.0.0.1:$PORT" "${GET[@]}" >copy
        assert_equal "$(used)" 100000
    done
}

@test "a quota for one direction leaves the other free, and unslowed" {
    local way
    "$CTL" set job --quota 1kB/month --quota-direction up --quota-used 1kB
    for way in preload library; do
        timed in_job $way BWTHROTTLE_QUOTA_RATE=1k "${GET[@]}" >copy
        cmp served copy
        assert_elapsed 0 2000
    done
    "$BUILD/bwthrottle" --engine relay --quota 1kB --quota-direction up "${GET[@]}" | cmp served -
    assert_equal "$(used)" 1000
    "$CTL" set job --quota 51kB --quota-direction down
    assert_equal "$(in_job preload "${GET[@]}" | wc -c)" 50000
    run -0 "$CTL" status job
    assert_line "quota     0 B left of 51 kB/month, downloads only"
}

@test "--quota-used corrects the count either way, also under a running job" {
    member job BWTHROTTLE_QUOTA=50GB/month sleep 60
    "$CTL" set job --quota-used 18.5GB
    in_job preload "${GET[@]}" >copy
    assert_equal "$(used)" 18500100000
    run -0 "$CTL" set job --quota-used '1 MB'
    assert_output --partial "quota-used is now 1 MB (was 18.5 GB)"
    in_job relay "${GET[@]}" >copy
    assert_equal "$(used)" 1100000
    run -2 "$CTL" set job --quota-used 1GB/month
    run -2 "$CTL" set job --quota-used off
    run -2 "$CTL" set job --quota-used 0xyz
    run -1 "$CTL" set other --quota-used 1GB
    assert_output --partial "no quota"
    run -2 "$CTL" set job --quota-direction sideways
    run -2 "$CTL" set job --quota-device 'wwan0,wlan0'
}

# Starts a network of its own, with two uplinks and a tunnel that lead nowhere. NET runs a command
# there, and GET downloads from its loopback.
make_network() {
    need_home_link
    background unshare -n sleep 100
    await grep -qx sleep "/proc/$PID/comm"
    NET=(nsenter -n -t "$PID")
    "${NET[@]}" sh -ec 'ip link set lo up; ip tuntap add tun0 mode tun
        ip link add wlan0 type bridge; ip link add wwan0 type bridge
        ip addr add 192.168.1.2/24 dev wlan0; ip addr add 100.64.0.2/24 dev wwan0; ip addr add 10.8.0.2/24 dev tun0
        for name in wlan0 wwan0 tun0; do ip link set $name up; done' || skip "no bridges here"
    background "${NET[@]}" "$PROGRAMS/peer" source served >port
    await test -s port
    GET=("$PROGRAMS/download" "$(<port)")
}

# assert_counts BYTES: of one download under each engine.
assert_counts() {
    local engine
    for engine in preload relay; do
        "$CTL" set job --quota-used 0 -q
        "${NET[@]}" "$BUILD/bwthrottle" --engine $engine --pool job "${GET[@]}" | cmp served -
        assert_equal "$(used)" "$1"
    done
}

@test "a cap for one interface counts while that leads out, under a VPN too, and in doubt" {
    make_network
    "$CTL" set job --quota 1GB/month --quota-device wwan0
    assert_counts 100000
    "${NET[@]}" ip route add default via 100.64.0.1 metric 700
    assert_counts 100000
    "${NET[@]}" ip route add default via 192.168.1.1 metric 600
    assert_counts 0
    "${NET[@]}" ip route add default dev tun0 metric 50
    assert_counts 0
    "${NET[@]}" ip route add 198.51.100.7 via 100.64.0.1
    assert_counts 100000
    "${NET[@]}" sh -c 'ip route del 198.51.100.7; ip route del default via 192.168.1.1'
    assert_counts 100000
    "${NET[@]}" sh -c 'ip link del wwan0; ip route add default via 192.168.1.1 metric 10'
    assert_counts 0
}

@test "a download that a spent cap has slowed speeds up on the other interface, and slows again" {
    local engine before
    make_network
    background "${NET[@]}" "$PROGRAMS/peer" source /dev/zero >endless
    await test -s endless
    "$CTL" set job --rate 2MB --quota 1kB/month --quota-device wwan0
    "${NET[@]}" ip route add default via 100.64.0.1 metric 700
    for engine in preload relay; do
        background "${NET[@]}" "$BUILD/bwthrottle" --engine $engine --pool job --quota-rate 2k \
            "$PROGRAMS/download" "$(<endless)" >/dev/null 2>&1
        await holds job '.jobs[0].down.bytes > 2000'
        "${NET[@]}" ip route add default via 192.168.1.1 metric 600
        await holds job '.jobs[0].down.bytes > 1000000'
        "${NET[@]}" ip route del default via 192.168.1.1
        sleep 0.7
        before=$(field job '.jobs[0].down.bytes')
        sleep 0.5
        holds job ".jobs[0].down.bytes < $before + 30000 and .quota.used < 200000"
        kill "$PID"
        await holds job '.jobs == []'
    done
}

@test "lan leaves out what is routed through a tunnel" {
    local engine send='import socket, sys
socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(1000), (sys.argv[1], 9))'
    make_network
    "$CTL" set job --quota 1GB/month
    for engine in preload relay; do
        "$CTL" set job --quota-used 0
        "${NET[@]}" "$BUILD/bwthrottle" --engine $engine --pool job --except lan "$PYTHON" -Sc "$send" 192.168.1.9
        assert_equal "$(used)" 0
        "${NET[@]}" "$BUILD/bwthrottle" --engine $engine --pool job --except lan "$PYTHON" -Sc "$send" 10.8.0.1
        assert_equal "$(used)" 1000
    done
    run -0 "${NET[@]}" "$BUILD/bwthrottle" --rate 1k --except lan --explain 10.8.0.1:22
    assert_line --regexp '^gets +1 KiB/s'
}

@test "a slow upload spends little on headers, over one connection or several" {
    local count before
    make_network
    "${NET[@]}" ip link set lo mtu 1500 gso_max_segs 1
    background "${NET[@]}" socat -u TCP-LISTEN:7003,fork /dev/null
    await "${NET[@]}" grep -q ':1B5B ' /proc/net/tcp
    for count in 1 4; do
        before=$(bytes_on_wire)
        "${NET[@]}" "$BUILD/bwthrottle" --rate 16k "$PYTHON" -Sc 'import socket, sys, threading
count = int(sys.argv[1])
for _ in range(count):
    threading.Thread(target=socket.create_connection(("127.0.0.1", 7003)).sendall, args=[bytes(48000 // count)]).start()' $count
        assert_between $(($(bytes_on_wire) - before)) 48000 54000
    done
}

@test "under the relay too, a slow upload fills its packets" {
    make_network
    "${NET[@]}" ip link set lo mtu 1500 gso_max_segs 1
    background "${NET[@]}" "$PYTHON" -Sc 'import socket, struct
peer = socket.create_server(("127.0.0.1", 7003)).accept()[0]
while peer.recv(65536):
    pass
tcpi_data_segs_in = 152
print(struct.unpack_from("I", peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256), tcpi_data_segs_in)[0])' >packets
    await "${NET[@]}" grep -q ':1B5B ' /proc/net/tcp
    "${NET[@]}" "$BUILD/bwthrottle" --engine relay --rate 16k "$PYTHON" -Sc 'import socket
socket.create_connection(("127.0.0.1", 7003)).sendall(bytes(48000))'
    wait "$PID"
    # Each costs 104 bytes with its acknowledgement, so 46 are a tenth.
    assert_between "$(<packets)" 34 46
}

# Without the 14 bytes of each frame.
bytes_on_wire() {
    "${NET[@]}" awk '/lo:/ { print $2 - 14 * $3 }' /proc/net/dev
}
