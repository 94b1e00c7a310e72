#!/usr/bin/env bats
# What was written against an earlier release keeps working. Each commit in promises/releases.txt is
# built from the history, and its behaviour is what is expected. stored.bats has what they stored.
# shellcheck disable=SC2016 # the inner shells and jq expand their own arguments

export BATS_TEST_TIMEOUT=300
load ../support/helpers
load ../support/ctl

NEW=$BUILD

# Prints the releases that this checkout's history has.
releases() {
    local commit
    grep -v '^#' "$BATS_TEST_DIRNAME/promises/releases.txt" | while read -r commit _; do
        if git -C "$ROOT" cat-file -e "$commit^{commit}" 2>/dev/null; then echo "$commit"; fi
    done
}

setup_file() {
    local commit tree
    for commit in $(releases); do
        tree=$BUILD/releases/$commit
        [[ ! -e $tree/built ]] || continue
        mkdir -p "$tree"
        git -C "$ROOT" archive "$commit" | tar -xC "$tree"
        nice make -s -C "$tree" BUILD=build CFLAGS=-O0
        touch "$tree/built"
    done
}

setup() {
    [[ $(releases) ]] || skip "the history lacks the earlier releases"
    use_own_pools
    export TZ=UTC
}

# each_release FUNCTION: calls it with OLD set to that release's build, in a directory of its own.
each_release() {
    local commit
    for commit in $(releases); do
        echo "against $commit"
        OLD=$BUILD/releases/$commit/build
        mkdir "$BATS_TEST_TMPDIR/$commit"
        cd "$BATS_TEST_TMPDIR/$commit" || return
        export BWTHROTTLE__DIRECTORY=$PWD
        "$@"
        stop_background
    done
}

# assert_kept OLD_FILE NEW_FILE: there may be more lines now, but none may be missing.
assert_kept() {
    assert [ -s "$1" ]
    assert_equal "$(comm -23 <(sort -u "$1") <(sort -u "$2"))" ""
}

# flatten [KEY_PATTERN]: prints a line for each part of the JSON, with its type and value. Keys that
# match vary from run to run, so they show their type alone.
flatten() {
    jq -c --arg varies "^(${1-})$" 'paths as $path | getpath($path) | [$path, type,
        if type == "array" then length
        elif type == "object" or ($path[-1] | tostring | test($varies)) then empty
        else . end]'
}

# serve SIZE: sets DOWNLOAD to a command that prints ./served.
serve() {
    random_file served "$1"
    start_peer source served
    DOWNLOAD=("$PROGRAMS/download" "$PORT")
}

settings_remain() {
    "$PYTHON" -S "$BATS_TEST_DIRNAME/promises/settings.py" "$OLD" "$NEW"
}

@test "every flag and variable takes the values that it took, and understands them alike" {
    each_release settings_remain
}

# A release without caps has none of the commands that came with them.
commands_for_release() {
    local script='/^[^#]/p'
    "$OLD/bwthrottlectl" --help | grep -q -- --quota || script="/^# Since caps/,/^\$/d; $script"
    sed -n "$script" "$BATS_TEST_DIRNAME/promises/commands.txt"
}

# transcript BUILD NAME: the exit status of each line of commands.txt, and the pool's state after it.
transcript() {
    local line number=0 result
    mkdir "$PWD/pools.$2"
    while read -r line; do
        result=0 number=$((number + 1))
        HOME=$PWD/pools.$2 PATH=$1:$PATH SHIM=$1/libbwthrottle.so BWTHROTTLE__DIRECTORY=$PWD/pools.$2 \
            timeout 20 sh -c "$line" </dev/null &>/dev/null || result=$?
        {
            echo "status $result"
            HOME=$PWD/pools.$2 BWTHROTTLE__DIRECTORY=$PWD/pools.$2 "$1/bwthrottlectl" status job --json 2>/dev/null |
                flatten
        } | awk -v line="$number: $line" '{ print line ": " $0 }'
    done < <(commands_for_release)
}

commands_remain() {
    local word
    for word in $("$OLD/bwthrottlectl" --help |
        sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p; s/^ +((-.), )?(--[a-z-]+) .*/\2 \3/p'); do
        grep -qE -- "^[^#]*bwthrottlectl( .*)? $word( |$)" "$BATS_TEST_DIRNAME/promises/commands.txt" ||
            fail "commands.txt does not try $word"
    done
    touch plain
    echo secret >password
    transcript "$OLD" old >old.txt
    transcript "$NEW" new >new.txt
    assert_kept old.txt new.txt
}

@test "every command has the effect and the exit status that it had" {
    each_release commands_remain
}

stats_remain() {
    local engine=$1 flags side
    serve 20K
    for flags in "" "--rate 1M:2M" "--except loopback --quota 1M" \
        "--rules :$PORT=1M;udp=off --quota 1M --retry-capacity 9"; do
        for side in OLD NEW; do
            # shellcheck disable=SC2086 # several words
            "${!side}/bwthrottle" --engine "$engine" --stats stats $flags "${DOWNLOAD[@]}" >copy
            flatten 'pid|waited_ms' <stats >"$side.txt"
            rm stats
        done
        assert_kept OLD.txt NEW.txt
    done
}

@test "the library's STATS keeps its keys, types and values" {
    each_release stats_remain preload
}

@test "the relay's STATS keeps its keys, types and values" {
    need_relay
    each_release stats_remain relay
}

# The Redis keys are stored, and the hosts of a fleet are upgraded one by one.
# agent BUILD NAME RATE
agent() {
    background "$1/bwthrottlectl" fleet "$2" --host "$2" --redis "unix://$PWD/socket" --group uplink \
        --rate "$3" 2>>agents.log
    CTL=$1/bwthrottlectl await holds "$2" '.fleet.state == "connected"'
}

# shares_are FIRST SECOND: in kB/s down, give or take 20.
shares_are() {
    CTL=$FIRST/bwthrottlectl holds first "(.down.limit / 1000 - $1) | fabs < 20" &&
        CTL=$SECOND/bwthrottlectl holds second "(.down.limit / 1000 - $2) | fabs < 20"
}

agents_share() {
    local FIRST=$1 SECOND=$2
    rm -rf socket ./bwthrottle-*
    background redis-server --port 0 --unixsocket socket --save '' --logfile redis.log
    await test -S socket
    start_peer source /dev/zero
    agent "$FIRST" first 1MB
    agent "$SECOND" second 9MB
    CTL=$FIRST/bwthrottlectl LIBRARY=$FIRST/libbwthrottle.so downloader first
    await shares_are 991 5
    CTL=$SECOND/bwthrottlectl LIBRARY=$SECOND/libbwthrottle.so downloader second
    await shares_are 498 498
    "$SECOND/bwthrottlectl" fleet --redis "unix://$PWD/socket" --group uplink --set-rate 600kB
    await shares_are 299 299
    stop_background
}

@test "fleet agents of both releases share a group, whichever began it" {
    need redis-server socat
    each_release eval 'agents_share "$OLD" "$NEW"; agents_share "$NEW" "$OLD"'
}
