#!/usr/bin/env bats
# An attached target is an ordinary job of a pool.

load ../support/helpers
load attach

@test "set changes the rate, and status and the metrics show the job" {
    attach "$TARGET" --pool live --rate 300kB
    flow in down tcp
    assert_held in 300000
    "$CTL" set live --rate 900kB
    assert_held in 900000
    assert_equal "$(field live '.jobs[0].program')" target
    run -0 "$CTL" status live --prometheus
    assert_line --regexp '^bwthrottle_bytes_total\{.*"down".*\} [0-9]{7}'
    assert_equal "$("$CTL" peers live --json | jq -c '[.peers[] | [.address, .down.bytes > 1e6]]')" \
        '[["127.0.0.1",true]]'
    "$CTL" set live --rate off
    await is_unlimited in
}

@test "it shares a pool with a launched job by weight, and gives way by priority" {
    attach "$TARGET" --pool both --rate 2MB --weight 3
    flow attached down tcp
    NEAR=("$BWTHROTTLE" --pool both)
    flow launched down tcp
    sleep 1
    measure 3 attached launched
    assert_rate_near "${RATES[attached]}" 1500000
    assert_rate_near "${RATES[launched]}" 500000
    "$CTL" set both --job "$HELPER" --priority low
    await is_below attached 200000
    assert_held launched 2000000
}

@test "exceptions and rules go by the peer, and by a server's own port" {
    local served_port
    served_port=$(free_port)
    attach "$TARGET" --rate 1MB --except 127.0.0.2 --rules "127.0.0.3=2MB; :$served_port=3MB"
    flow main down tcp
    flow ruled down tcp 127.0.0.3
    background "${NEAR[@]}" "${MOVER[@]}" server send tcp listen 127.0.0.1 "$served_port"
    await_port "$served_port"
    background "${MOVER[@]}" served receive tcp connect 127.0.0.1 "$served_port"
    sleep 1.5
    measure 3 main ruled served
    assert_rate_near "${RATES[main]}" 1000000
    assert_rate_near "${RATES[ruled]}" 2000000
    assert_rate_near "${RATES[served]}" 3000000
    flow free down tcp 127.0.0.2
    await is_unlimited free
}

@test "its own rate holds beside the pool's, and set changes that too" {
    "$CTL" set kept --rate 3MB
    attach "$TARGET" --pool kept --rate 500kB
    flow in down tcp
    assert_held in 500000
    "$CTL" set kept --job "$HELPER" --rate 1500kB
    assert_held in 1500000
}

@test "it follows its pool through a logout that deletes the file" {
    attach "$TARGET" --pool lost --rate 500kB
    flow in down tcp
    rm -r "$BWTHROTTLE__DIRECTORY"/bwthrottle-*-lost
    await holds lost '.jobs | length == 1'
    "$CTL" set lost --rate 1500kB
    assert_held in 1500000
}

@test "a fleet's rate holds" {
    need redis-server
    background redis-server --port 0 --unixsocket "$PWD/redis" --save '' >/dev/null
    await test -S redis
    background "$CTL" fleet office --redis "unix://$PWD/redis" --group all --rate 700kB 2>/dev/null
    await holds office '.fleet.state == "connected"'
    attach "$TARGET" --pool office
    flow in down tcp
    assert_held in 700000
}

@test "a timetable gives the rate" {
    attach "$TARGET" --schedule '00:00,600kB'
    flow in down tcp
    assert_held in 600000
}

@test "a quota stops the traffic, and a larger one lets it go on" {
    attach "$TARGET" --pool metered --rate 2MB --quota 2MB
    flow in down tcp
    await grep -q 'quota of 2 MB is spent' said
    await is_below in 1
    assert_between "$(received in)" 1900000 2100000
    "$CTL" set metered --quota 100MB
    assert_held in 2000000
}

@test "--progress shows what is left of a quota, and the job's own rate where that is lower" {
    "$CTL" set shown --rate 2MB
    run on_terminal "timeout --foreground 1.5 '$BWTHROTTLE' --pool shown --rate 500kB --quota 3MB \
        --progress --attach '$TARGET'"
    assert_output --regexp 'down 0 B at 0 B/s of 500 kB/s .* 3 MB left'
}

@test "a quota without a rate stops at full speed, and then gives its own rate" {
    attach "$TARGET" --quota 20MB --quota-rate 500kB
    flow in down tcp
    await grep -q 'is spent' said
    sleep 0.3
    assert_between "$(received in)" 15000000 22000000
    assert_held in 500000
}

@test "a cap keeps its count after the helper, with the downloads that were dropped" {
    attach "$TARGET" --pool plan --rate 100kB --quota 1GB/month
    flow in down udp 127.0.0.1 500000
    sleep 2
    local passed used
    read -r passed used < <(field plan '"\(.down.bytes) \(.quota.used)"')
    assert_between "$used" $((passed * 2)) $((passed * 20))
    stop_helper
    assert_between "$(field plan .quota.used)" "$used" $((used * 3))
}

pays_once() {
    attach "$TARGET" --pool once --rate 1MB
    NEAR+=("$BWTHROTTLE" --pool once --engine "$1")
    flow in down tcp
    assert_held in 1000000
    local counted delivered
    counted=$(field once .down.bytes) delivered=$(received in)
    assert_between "$counted" $((delivered * 8 / 10)) $((delivered * 12 / 10))
}

@test "a program that the shim limits in the same pool pays once" {
    pays_once preload
}

@test "a program that a relay limits in the same pool pays once" {
    need_relay
    pays_once relay
}

@test "so does one that was launched before" {
    NEAR+=("$BWTHROTTLE" --pool once --rate 1MB)
    flow in down tcp
    attach "$TARGET" --pool once
    assert_held in 1000000
}

@test "of two attached jobs in one pool, only the narrower pays" {
    attach "$CGROUP" --pool once --rate 1MB
    attach "$TARGET" --pool once
    flow in down tcp
    assert_held in 1000000
    assert_equal "$(field once '[.jobs[] | select(.down.bytes > 100000).program] | join(" ")')" target
    stop_helper
    sleep 1
    assert_held in 1000000
}

@test "under sudo the pool and the profiles are the calling user's" {
    open_directory "$CTL"
    export BWTHROTTLE__DIRECTORY=$OPEN_DIR XDG_CONFIG_HOME=$OPEN_DIR
    mkdir -m 755 "$OPEN_DIR/bwthrottle"
    printf '[theirs]\npool = theirs\nrate = 700kB\n' >"$OPEN_DIR/bwthrottle/config"
    SUDO_UID=65534 attach "$TARGET" --profile theirs
    flow in down tcp
    "${AS_NOBODY[@]}" "$OPEN_DIR/bwthrottlectl" set theirs --rate 400kB
    assert_held in 400000
    run -1 "$CTL" status theirs
}

@test "with --user the pool is that user's, whoever called sudo" {
    open_directory "$CTL"
    export BWTHROTTLE__DIRECTORY=$OPEN_DIR BWTHROTTLE_STATE_DIR=$OPEN_DIR/state
    install -d -o 65534 "$OPEN_DIR/state"
    "${AS_NOBODY[@]}" "$OPEN_DIR/bwthrottlectl" set theirs --rate 400kB
    SUDO_UID=1 attach "$TARGET" --user nobody --pool theirs
    flow in down tcp
    assert_held in 400000
    assert_equal "$(find "$OPEN_DIR/state" "$OPEN_DIR"/bwthrottle-* ! -user 65534)" ""
    run -1 "$CTL" status theirs --state-dir "$PWD"
}

@test "a pool with a setting that it cannot honour is refused, and a later one is named" {
    "$CTL" set strict --rate 1M --per-conn 100k
    run -125 "$BWTHROTTLE" --pool strict --attach "$TARGET"
    assert_output --partial 'cannot honour --per-conn, which pool "strict" has'
    attach "$TARGET" --pool loose --rate 1M
    "$CTL" set loose --rate auto
    await grep -q 'now has --rate auto' said
}
