#!/usr/bin/env bats
# Who used what: totals by peer, in `peers`, the metrics and --summary.

load ../support/helpers
load ../support/ctl

BWTHROTTLE=$BUILD/bwthrottle

setup() {
    use_own_pools
    need socat
    random_file served 300000
}

# start_server FLAG...: it is limited, and sends the file to each client.
start_server() {
    PORT=$(free_port)
    background "$BWTHROTTLE" --pool web "$@" socat -U "TCP-LISTEN:$PORT,fork,reuseaddr" OPEN:served
    await_port "$PORT"
}

fetch_from() {
    socat -u "TCP:127.0.0.1:$PORT,bind=$1" - | cmp - served
}

sent_to_peers() {
    "$CTL" peers web --json | jq -c '[(.peers[] | [.address, .up.bytes]), .other.up.bytes]'
}

has_totals() {
    [[ $(sent_to_peers) == "$1" ]]
}

counts_clients() {
    start_server --rate 50M "$@"
    fetch_from 127.0.0.11
    fetch_from 127.0.0.12
    fetch_from 127.0.0.12
    await has_totals '[["127.0.0.12",600000],["127.0.0.11",300000],0]' || fail "$(sent_to_peers)"
}

@test "a plain pool counts each client under the shim" {
    counts_clients --engine preload
    run -0 "$CTL" peers web
    assert_line -n 1 --regexp '^127.0.0.12 +585.94 KiB +0 B$'
}

@test "and under the relay" {
    need_relay
    counts_clients --engine relay
}

@test "a limited client is in the metrics after it has left status" {
    counts_clients --per-client 10M
    await holds web '.peer_count == 0'
    run -0 "$CTL" status web --prometheus
    assert_line 'bwthrottle_pool_peer_bytes_total{pool="web",direction="up",address="127.0.0.11"} 300000'
}

@test "a summary has its own job's peers, the pool has all jobs', and neither has an exempt one" {
    "$CTL" set web --rate 50M
    PORT=$(free_port)
    background socat -U "TCP-LISTEN:$PORT,fork,reuseaddr" OPEN:served
    await_port "$PORT"
    # shellcheck disable=SC2016 # the inner shell expands it
    local get=(sh -c 'for host; do socat -u "TCP:$host:$0" /dev/null; done' "$PORT")
    "$BWTHROTTLE" --pool web "${get[@]}" 127.0.0.2 127.0.0.3
    "$BWTHROTTLE" --pool web --rate 20M --except 127.0.0.4 --summary summary "${get[@]}" 127.0.0.{3,4}
    assert_equal "$(jq -c '[.peers[] | [.address, .down.bytes]]' summary)" '[["127.0.0.3",300000]]'
    assert_equal "$("$CTL" peers web --json | jq -c '[.peers[] | [.address, .down.bytes]]')" \
        '[["127.0.0.3",600000],["127.0.0.2",300000]]'
}

@test "the addresses of one IPv6 /64 are one client, with one limit" {
    need_root
    need ip unshare nsenter
    need_ipv6
    # shellcheck disable=SC2016 # the inner shell expands it
    background unshare --net sh -c 'ip link set lo up &&
        for host in 1::a 1::b 2::a; do ip address add "2001:db8:0:$host/128" dev lo; done; touch up; exec sleep 60'
    await test -e up
    local inside=(nsenter --net --target "$PID") host clients=() start_ms
    background "${inside[@]}" "$BWTHROTTLE" --pool web --per-client 300kB \
        socat -U TCP6-LISTEN:7000,fork OPEN:served
    await "${inside[@]}" grep -q ':1B58 ' /proc/net/tcp6
    start_ms=$(now_ms)
    for host in 1::a 1::b 2::a; do
        "${inside[@]}" socat -u "TCP6:[::1]:7000,bind=[2001:db8:0:$host]" /dev/null &
        clients+=($!)
    done
    wait "${clients[@]}"
    await has_totals '[["2001:db8:0:1::/64",600000],["2001:db8:0:2::/64",300000],0]' || fail "$(sent_to_peers)"
    assert_time $(($(now_ms) - start_ms)) 1800 2900
}

@test "peers needs a pool that exists" {
    run -2 "$CTL" peers
    run -1 "$CTL" peers nowhere
    assert_output --partial nowhere
}
