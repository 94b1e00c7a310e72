#!/usr/bin/env bats
# The examples of sharing.md, data-plan.md, servers.md and attach.md.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load stage

# shows COMMAND TEXT: the text comes up on its screen.
shows() {
    need script
    alice_starts "script -qfec 'stty rows 24 cols 120; $1' screen" >/dev/null </dev/null
    await grep -qs "$2" screen
}

@test "two jobs share a pool, and a kept one holds later jobs" {
    serve 512K
    quietly "$(example_block sharing.md './backup.sh &'); wait"
    got backup.sh.out sync.out
    assert_took_about 450 150
    downloads_at 2048 backup.sh.out "$(example_block sharing.md 'set uplink --rate 2M')"
    downloads_at 500 backup.sh.out "$(example sharing.md '--rate 500k')"
}

@test "a running pool is shown and changed" {
    local job
    serve 20M
    alice 'bwthrottlectl set uplink --rate 1M'
    alice_starts "$(example sharing.md '--weight 3')"
    alice_starts "$(example sharing.md '--priority low')"
    await holds uplink '[.jobs[] | [.priority, .weight]] | sort == [["low", 1], ["normal", 3]]'
    await holds uplink '.down.bytes > 0'
    job=$(field uplink '.jobs[] | select(.priority == "low").pid')
    shows "$(example sharing.md 'bwthrottlectl top')" uplink
    quietly "$(example sharing.md 'bwthrottlectl list')"
    assert_line --regexp '^uplink .* 1 MiB/s'
    quietly "$(example sharing.md 'status uplink')"
    assert_line --regexp "^ *$job .* low "
    quietly "$(example sharing.md 'peers uplink')"
    assert_output --partial 192.0.2.1
    quietly "$(example sharing.md '--job 4711' | sed "s/4711/$job/")"
    holds uplink "any(.jobs[]; .pid == $job and .priority == \"high\")"
    quietly "$(example sharing.md '--rate 5M')"
    quietly "$(example sharing.md 'pause uplink')"
    holds uplink .paused
    quietly "$(example sharing.md 'resume uplink')"
    holds uplink '.paused == false and .down.limit == 5242880'
    quietly "$(example servers.md '--prometheus')"
    grep -q '^bwthrottle_limit_bytes_per_second{pool="uplink".* 5242880$' pools.prom
}

@test "a cap counts over runs, is changed, and stops a job" {
    serve 100000
    quietly "$(example data-plan.md '50GB/month')"
    quietly 'bwthrottle --pool lte ./sync'
    holds lte '.quota | .limit == 5e10 and (.used / 1000 | floor) == 200 and (.renews | test("-15T"))'
    quietly "$(example data-plan.md 'status lte')"
    assert_equal "$(cut -c-10 <<<"$output")" "$(example_block data-plan.md 'GB left of' | cut -c-10)"
    quietly "$(example data-plan.md '--quota-used')"
    quietly "$(example data-plan.md '--quota 80GB')"
    quietly "$(example data-plan.md '--quota-direction')"
    holds lte '.quota | .limit == 8e10 and .used == 185e8 and .direction == "down" and (.renews | test("-20T"))'
    alice 'bwthrottlectl set lte --quota-used 80GB'
    run ! alice 'bwthrottle --pool lte ./sync'
    quietly "$(example data-plan.md '--quota off')"
    quietly "BWTHROTTLE_STATS=stats $(example data-plan.md '--quota 2GB')"
    assert_equal "$(jq -s '.[-1].quota.limit' stats)" 2000000000
    assert_equal "$(ls .local/state/bwthrottle/*.cap)" .local/state/bwthrottle/lte.cap
}

@test "the README's data plan is stored" {
    serve 100000
    quietly "$(example README.md '--quota')"
    holds lte '.quota | .limit == 5e10 and .used > 100000'
}

@test "a laptop's cap counts its modem and root's commands, not the LAN, and slows down when it is spent" {
    serve 100000
    quietly "$(example data-plan.md '--quota-device')"
    example_block data-plan.md '[lte]' >.config/bwthrottle/config
    quietly "$(example data-plan.md '--profile lte')"
    quietly "FROM=http://nas $(example data-plan.md '--profile lte')"
    quietly "$(example data-plan.md 'sudo bwthrottle')"
    holds lte '(.quota.used / 1000 | floor) == 200'
    alice 'bwthrottlectl set lte --quota-used 45GB'
    serve 8K
    timed alice "$(example data-plan.md '--profile lte')"
    got sync.out
    assert_took_about 450 200
}

@test "a server holds each client, and its limits change while it runs" {
    local fetch='curl -sS --interface 203.0.113.7 -o copy http://example.org:81/big.iso'
    "${AS_ROOT[@]}" ip address replace 203.0.113.7/32 dev lo
    sed 's/listen 80;.*listen 5432;/listen 81;/; s/nginx.pid/site.pid/; /ssl_/d; /listen 82/d' "$STAGE/nginx.conf" |
        "${AS_ROOT[@]}" tee /etc/nginx/nginx.conf >/dev/null
    alice_starts "$(example servers.md '--per-client 1M') -e stderr"
    await listens 81
    downloads_at 1024 copy "$fetch"
    quietly "$(example servers.md 'peers web')"
    assert_output --partial 203.0.113.7
    quietly "$(example servers.md '--per-client 500k')"
    downloads_at 500 copy "$fetch"
    quietly "$(example servers.md '--match')"
    downloads_at 50 copy "$fetch"
}

@test "a fleet's job gets the share, and the fallback without an agent" {
    need redis-server
    alice_starts 'redis-server --bind 10.0.0.5 --protected-mode no --save ""' >/dev/null
    await listens 6379
    alice_starts "$(example_block servers.md '--rate 800Mbit') wait"
    await holds backup '.down.limit > 9e7'
    is_free "$(example servers.md '--pool backup')"
    quietly "$(example servers.md 'status backup')"
    assert_line --regexp '^group +uplink: 100 MB/s'
    quietly "$(example servers.md '--set-rate')"
    await holds backup '.down.limit <= 25e6'
    stop_background
    rm -r "/proc/$STAGE_PID/root/dev/shm/"*
    downloads_at 100 backup.sh.out "$(example servers.md '--pool backup')"
}

@test "a running download is found, and then limited" {
    local download before since lack
    [[ -x $BUILD/bwthrottle-attach ]] || skip "bwthrottle-attach is not built"
    lack=$("$PROGRAMS/can_attach") || skip "$lack"
    truncate -s 4G "$STAGE/www/big.iso"
    alice_starts 'echo $$ >pid; exec curl -so copy http://example.org:82/big.iso'
    await test -s copy
    download=$(<pid)
    shows "$(example README.md 'top --all')" curl
    rm screen
    shows "$(example attach.md 'top --all')" curl
    quietly "$(example attach.md 'traffic')"
    assert_line --regexp "$download .*curl|curl.* $download"

    alice_starts "$(example attach.md '--attach 4711' | sed "s/4711/$download/")"
    await alice 'bwthrottlectl list --json | jq -e "any(.down.limit == 1048576 and .down.bytes > 1e6)"' >/dev/null
    before=$(stat -c %s copy) since=$(now_ms)
    sleep 1.5
    assert_rate_near $((($(stat -c %s copy) - before) * 1000 / ($(now_ms) - since))) 1048576
}
