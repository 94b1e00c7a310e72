# Shared by the tests of bwthrottlectl: load it after helpers.bash.

CTL=$BUILD/bwthrottlectl

use_own_pools() {
    need_ctl
    need jq
    # Caps are stored under HOME.
    export BWTHROTTLE__DIRECTORY=$BATS_TEST_TMPDIR HOME=$BATS_TEST_TMPDIR
    cd "$BATS_TEST_TMPDIR" || return
}

# field POOL FILTER: prints a part of the pool's JSON status.
field() {
    "$CTL" status "$1" --json | jq -cr "$2"
}

# holds POOL CONDITION
holds() {
    [[ $(field "$1" "$2" 2>/dev/null) == true ]]
}

# member POOL [NAME=VALUE...] COMMAND...: starts it in the pool, and sets PID once it has joined.
member() {
    background preloaded BWTHROTTLE_POOL="$1" "${@:2}"
    await holds "$1" "any(.processes[]; .pid == $PID)"
}

# downloader POOL [NAME=VALUE...]: a member that reads from PORT for ever.
downloader() {
    member "$@" socat -u "TCP:127.0.0.1:$PORT" OPEN:/dev/null
}

# member_named POOL NAME
member_named() {
    cp "$(command -v sleep)" "./$2"
    member "$1" "./$2" 60
}

# in_job WAY NAME=VALUE... COMMAND...: in the pool "job", by preload, relay or library.
in_job() {
    local way=$1 settings=()
    while shift && [[ $1 == BWTHROTTLE_*=* ]]; do settings+=("$1"); done
    if [[ $way == library ]]; then
        preloaded BWTHROTTLE_POOL=job "${settings[@]}" "$@"
    else
        env "${settings[@]}" "$BUILD/bwthrottle" --engine "$way" --pool job "$@"
    fi
}
