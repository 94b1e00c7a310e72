#!/usr/bin/env bats
# bwthrottlectl top, on a real terminal.

load ../support/helpers
load ../support/ctl

setup() {
    use_own_pools
    need tmux
}

teardown() {
    terminal kill-server 2>/dev/null || true
    stop_background
}

terminal() {
    tmux -u -S "$BATS_TEST_TMPDIR/tmux" -f /dev/null "$@" 3>&-
}

# start_top LOCALE [POOL]: its exit status goes to the file "status".
start_top() {
    # shellcheck disable=SC2016 # the inner shell expands it
    terminal new-session -d -x 80 -y 20 env LC_ALL="$1" \
        sh -c 'trap "" HUP; "$@"; echo $? >status' sh "$CTL" top "${@:2}"
    await shows POOL
}

shows() {
    terminal capture-pane -p | LC_ALL=C.UTF-8 grep -Eq -- "$1"
}

# screen_is PATTERN: it may span lines.
screen_is() {
    [[ $(terminal capture-pane -p) =~ $1 ]]
}

@test "top shows pools, rules, the quota and processes with rates, totals and a graph" {
    start_top C.UTF-8
    await shows 'No pools'
    start_peer source /dev/zero
    downloader job BWTHROTTLE_RATE=1M BWTHROTTLE_RULES=loopback=200k BWTHROTTLE_QUOTA=1G
    await shows '^job +0 +1.00M +0 +(19|20)[0-9]K +1.00M +[0-9.]+[KM] +(▆|▇)'
    await shows '^  rule loopback +0 +200K +0 +(19|20)[0-9]K +200K'
    await shows "^  $PID socat +0 +0 +(19|20)[0-9]K"
    shows '^  quota 102[0-9.]+ MiB left of 1 GiB'
    terminal send-keys q
    await test -s status
    assert_equal "$(<status)" 0
}

@test "top shows a pool's slow network" {
    local pool=slow-$SRANDOM
    start_top C.UTF-8
    "$BUILD/bwthrottlectl" set "$pool" --quiet --network 3g --loss 1%
    await shows '^  network 3g, latency 400 ms, loss 1%'
    "$BUILD/bwthrottlectl" remove "$pool"
}

@test "the busiest pool comes first and has the tallest graph, in the units of its limit" {
    start_peer source /dev/zero
    downloader a-slow BWTHROTTLE_RATE=20k
    downloader b-fast BWTHROTTLE_RATE=2MB BWTHROTTLE_QUOTA=1GB
    downloader c-middling BWTHROTTLE_RATE=200k
    start_top C
    await screen_is 'b-fast .* 2.00MB .*###.*MB left of 1 GB.*c-middling [^#]*---.*a-slow [^#]*___'
    terminal send-keys p
    await holds b-fast .paused
}

@test "idle processes fold into their job, until i shows them" {
    start_peer source /dev/zero
    background "$BUILD/bwthrottle" --pool job -r 100k sh -c \
        "sleep 60 & sleep 60 & socat -u TCP:127.0.0.1:$PORT OPEN:/dev/null; :"
    start_top C
    await shows "^  $PID sh +\\+3 idle +0 +0 +(9|10)[0-9.]+K"
    shows '^    [0-9]+ socat'
    run -1 shows sleep
    terminal send-keys i
    await screen_is 'socat.*sleep.*sleep'
}

@test "top says how many rows are cut off, and ? explains the keys" {
    local number
    for number in {1..20}; do "$CTL" set "pool$number" -q -r 1M; done
    start_top C
    await shows ' 3 more below'
    terminal send-keys End
    await shows ' 3 more above'
    terminal send-keys '?'
    await shows 'pause or resume'
    terminal send-keys p
    await shows '^pool20 '
    holds pool20 '.paused | not'
}

@test "top's keys pause and change the selected pool alone" {
    "$CTL" set first -r 1M
    "$CTL" set second -r 1M
    start_top C.UTF-8
    terminal send-keys Down p
    await holds second .paused
    await shows '^second +0 paused'
    terminal send-keys p l 8k:9 BSpace 2k Enter
    await holds second '[.paused, .up.limit, .down.limit] == [false, 8192, 2048]'
    terminal send-keys d off Enter - u 10mb Enter
    await shows 'the unit is ambiguous'
    holds second '[.up.limit, .down.limit] == [4096, null]'
    terminal send-keys l 1k Escape
    await shows 'q quit'
    terminal send-keys +
    await holds second '.up.limit == 8192'
    holds first '[.paused, .up.limit, .down.limit] == [false, 1048576, 1048576]'
}

@test "a limit typed for a pool that ends meanwhile goes to no other" {
    "$CTL" set first -r 1M
    "$CTL" set second -r 1M
    start_top C
    terminal send-keys l 5k
    await shows 'Limit for first: 5k'
    "$CTL" remove first
    await shows '1 pool,'
    terminal send-keys Enter
    await shows 'no pool named "first"'
    holds second '.up.limit == 1048576'
}

@test "odd names stay text and keep the columns in line, at any size" {
    local width
    "$CTL" set job -r 1M
    "$CTL" set other -r 1M
    member_named job $'\e[2J\n%n\xff'
    member_named job '日本語のプログラム'
    start_top C.UTF-8 job
    await shows '"\\x1b\[2J\\n%n'
    shows '1 pool, 2 processes'
    # Both rows end in the same column.
    assert_equal "$(terminal capture-pane -p | grep -a '^  [0-9]' | while IFS= read -r row; do
        LC_ALL=C.UTF-8 wc -L <<<"$row"
    done | uniq | wc -l)" 1

    terminal resize-window -x 1 -y 1 \; send-keys End l 1 Escape
    sleep 0.2
    # One of the two widths cuts the name in the middle of a character.
    for width in 33 34; do
        terminal resize-window -x "$width" -y 3
        await shows "^POOL / PROCESS {$((width - 25))}UP/s DOWN/s$"
        await shows '^  [0-9]+ 日本.*~ +0 +0$'
    done
}

@test "top ends when its terminal goes, even with hang-ups ignored" {
    start_top C
    terminal kill-server
    await test -s status
}

@test "top without a terminal, or with an unknown pool, says so" {
    run -1 "$CTL" top
    assert_output --partial "needs a terminal"
    run -1 "$CTL" top nothing
    assert_output --partial 'no pool named "nothing"'
}

@test "keys change the selected job's weight and priority" {
    member job BWTHROTTLE_RATE=1M sleep 60
    start_top C.UTF-8
    await shows "^  $PID sleep"
    terminal send-keys w
    await shows "select a job's row first"
    terminal send-keys j w 12 Enter '<'
    await holds job '.jobs[0] | .weight == 12 and .priority == "low"'
    await shows "^  $PID sleep +low:12"
    terminal send-keys '>' '>' '>'
    await holds job '.jobs[0].priority == "high"'
}

@test "top shows the rate and the delay of auto, and + and - leave it on" {
    start_peer source /dev/zero
    downloader job BWTHROTTLE_DOWN=auto BWTHROTTLE_AUTO_MIN=200k BWTHROTTLE_AUTO_MAX=200k
    start_top C.UTF-8
    await shows '^job .* 200K '
    await shows '^  auto: down delay [0-9.]+ ms'
    terminal send-keys -- -
    await shows 'the rate is auto'
    holds job '.down.auto != null and .down.limit == 204800'
}

has_no_peer() {
    ! shows '^  peer '
}

@test "no key meant for a peer changes the whole pool at once, also once the peer's row has gone" {
    start_peer source /dev/zero
    background "$BUILD/bwthrottle" --pool job --rate 1M --per-host 100k sh -c \
        "socat -u TCP:127.0.0.1:$PORT OPEN:/dev/null & echo \$! >download; sleep 60"
    start_top C
    await shows '^  peer 127.0.0.1 '
    terminal send-keys G p Space + -
    terminal send-keys -
    await shows 'would change the whole pool, not this peer'
    assert_equal "$(field job '[.paused, .down.limit]')" '[false,1048576]'
    kill "$(<download)"
    await has_no_peer
    terminal send-keys p
    await shows 'that peer has gone'
    holds job '.paused | not'
    terminal send-keys p
    await holds job .paused
}
