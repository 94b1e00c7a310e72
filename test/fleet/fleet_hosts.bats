#!/usr/bin/env bats
# The quick form of `make test-fleet-long`.

load ../support/helpers
load ../support/ctl

@test "five hosts share one rate, and stay within the stated total across a partition" {
    use_own_pools
    need redis-server socat ip nft unshare nsenter
    unshare --map-root-user --net --pid --fork --mount-proc sh -ec \
        'ip link add name a type veth peer name b; ip link add name c type bridge; nft add table inet t' ||
        skip "needs namespaces, veth, bridges and nftables"
    run -0 "$PYTHON" "$ROOT/test/fleet/fleet_lab.py" "$BUILD" 3>&-
    assert_line --regexp '^it is back .* ok$'
}
