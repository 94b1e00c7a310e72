#!/usr/bin/env bats
# bwthrottlectl traffic and top --all. Each test has a network namespace to itself, so that it knows
# all the traffic there is.

load ../support/helpers
load ../support/ctl

setup() {
    need_root
    need ip unshare nsenter setpriv socat tmux
    use_own_pools
    run_ahead
    unshare --net true || skip "network namespaces are not allowed here"
    open_directory "$CTL" "$BUILD"/bwthrottle* "$LIBRARY" "$BATS_TEST_DIRNAME/steady.py"
    cd "$OPEN_DIR" || return
    export BWTHROTTLE__DIRECTORY=$OPEN_DIR
    background unshare --net sh -c 'ip link set lo up && touch up && exec sleep 300'
    await test -e up
    AS_ROOT=(nsenter --net --target "$PID")
    AS_USER=("${AS_ROOT[@]}" "${AS_NOBODY[@]}")
}

teardown() {
    terminal kill-server 2>/dev/null || true
    stop_background
    [[ ! -d ${CGROUP-} ]] || await rmdir "$CGROUP/sink.service" "$CGROUP"
}

terminal() {
    tmux -u -S "$OPEN_DIR/tmux" -f /dev/null "$@" 3>&-
}

shows() {
    terminal capture-pane -p | grep -Eq -- "$1"
}

# steady WHO ARGUMENT...: runs steady.py, and sets PID once it has begun.
steady() {
    local -n prefix=$1
    background "${prefix[@]}" "$PYTHON" steady.py "${@:2}" >"begun.$2.$3"
    await test -s "begun.$2.$3"
}

# watch WHO SECONDS: writes the file `seen`.
watch() {
    local -n prefix=$1
    "${prefix[@]}" ./bwthrottlectl traffic --seconds "$2" --json >seen
}

# assert_seen FILTER RATE: within 3%.
assert_seen() {
    local rate
    rate=$(jq "$1" seen)
    [[ $rate =~ ^[0-9]+$ ]] || fail "$1 is not one number in $(<seen)" || return
    ((rate * 100 <= $2 * 103)) || fail "$1 is $rate, not $2: $(<seen)" || return
    ((rate * 100 >= $2 * 97)) || too_slow "$1 is $rate, not $2: $(<seen)"
}

of_pid() {
    echo ".processes[] | select(.pid == $1)"
}

# The sink belongs to root, and is in a unit's cgroup.
start_sink_in_unit() {
    CGROUP=$(awk '$3 == "cgroup2" { print $2; exit }' /proc/self/mounts)/bwthrottle-test-$SRANDOM
    if [[ $CGROUP != /sys/* ]] || ! mkdir -p "$CGROUP/sink.service"; then skip "no cgroup can be made"; fi
    # shellcheck disable=SC2016,SC2034 # the inner shell expands it; steady takes it by name
    IN_UNIT=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$CGROUP/sink.service" "${AS_ROOT[@]}")
    steady IN_UNIT sink 7000
    SINK=$PID
}

@test "without root it shows one's own processes, other users by unit, and UDP as other" {
    start_sink_in_unit
    steady AS_USER tcp 7000 2000000
    local fast=$PID
    steady AS_ROOT udp 7000 700000
    watch AS_USER 3
    assert_seen "$(of_pid "$fast").up.rate" 2000000
    assert_seen "$(of_pid null).down.rate" 2000000
    assert_seen .other.up.rate 700000
    assert_equal "$(jq -c '[.processes[] | [.program, .uid, .pool]] | sort' seen)" \
        '[[null,0,null],["python3",65534,null]]'
    assert_equal "$(jq -r "$(of_pid null).unit" seen)" sink.service
    run -0 "${AS_ROOT[@]}" ./bwthrottlectl traffic --seconds 0.5
    assert_line --regexp "^ *$SINK python3 +root +0 B/s +[0-9.]+ MiB/s +- +sink.service$"
    assert_line --regexp '^ +- other +- +[0-9.]+ KiB/s'
}

@test "connections that come and go are put down to their client and their server" {
    steady AS_USER sink 7000
    local sink=$PID
    steady AS_USER brief 7000 3000000
    watch AS_USER 8
    assert_seen "$(of_pid "$sink").down.rate" 3000000
    assert_seen "$(of_pid "$PID").up.rate" 3000000
}

@test "a limited program shows its pool, once, under either engine" {
    steady AS_USER sink 7000
    # shellcheck disable=SC2034 # steady takes it by name
    local engine launched
    for engine in preload relay; do
        [[ $engine == preload ]] || need_relay
        # shellcheck disable=SC2034 # likewise
        launched=("${AS_USER[@]}" ./bwthrottle --pool "$engine" --rate 10M --engine "$engine")
        rm -f begun.tcp.*
        steady launched tcp 7000 500000
        watch AS_USER 2
        assert_seen '.processes[] | select(.up.rate > 1000).up.rate' 500000
        assert_equal "$(jq -r '.processes[] | select(.up.rate > 1000).pool' seen)" "$engine"
        kill -- "-$PID"
    done
}

@test "watching 2,000 sockets takes little of a core" {
    steady AS_USER sink 7000
    steady AS_USER idle 7000 1000
    local TIMEFORMAT='%3U %3S' user system
    { time watch AS_USER 5; } 2>took
    read -r user system < <(tr -d . <took)
    # The figure is in docs/performance.md. Reading /proc at each look would double this.
    ((10#$user + 10#$system <= 100)) || too_slow "it took $(<took) s"
}

@test "a bad number of seconds is refused" {
    local typed
    for typed in 0 -1 1e9 soon '' 99999999999999999999; do
        run -2 "$CTL" traffic --seconds="$typed"
        assert_output --partial 'give a number from 0.1 to 86400'
    done
    run -0 "$CTL" traffic --seconds ' 0.1 '
}

# start_top WHO
start_top() {
    local -n prefix=$1
    # shellcheck disable=SC2016 # the inner shell expands it
    terminal new-session -d -x 160 -y 20 sh -c '"$@"; exec sleep 60' sh "${prefix[@]}" ./bwthrottlectl top --all
}

@test "top --all shows the same, and without root a key gives the sudo line for the row" {
    start_sink_in_unit
    steady AS_USER tcp 7000 2097152
    start_top AS_USER
    await shows "^  $PID python3 +(1.9|2.0).M "
    await shows '^  sink.service +0 +[0-9]+ +(1.9|2.0).M '
    terminal send-keys G p
    await shows 'sudo bwthrottle --rate RATE --attach machine'
    terminal send-keys k d 1M Enter k d 1M Enter
    await shows '^run: sudo '
    terminal send-keys q
    await shows "^    sudo $OPEN_DIR/bwthrottle --down 1M --attach $PID$"
    await shows "^    sudo $OPEN_DIR/bwthrottle --down 1M --attach sink.service$"
}

@test "as root the key limits the row, until top ends" {
    local lack
    [[ -x bwthrottle-attach ]] || skip "--attach was not built"
    lack=$("$PROGRAMS/can_attach") || skip "$lack"
    start_sink_in_unit
    steady AS_USER tcp 7000 2097152
    SUDO_UID=65534 start_top AS_ROOT
    await shows "^  $SINK python3 "
    terminal send-keys G k
    terminal send-keys l
    await shows 'Limit for [0-9]+ python3'
    shows "Limit for $SINK " || terminal send-keys C-u Enter k l
    await shows "Limit for $SINK "
    terminal send-keys 300k Enter
    await shows "^  $SINK python3 in run-[^ ]* +0 +[0-9]+ +(2[6-9]|3[0-3]).K "
    terminal send-keys q
    await shows "bwthrottle --rate 300k --attach $SINK$"
    run -0 "$CTL" list
    assert_output ''
}
