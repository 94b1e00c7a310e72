# For the relay's bats files. They run everything as a user other than root, from a directory that
# this user can reach.

setup_file() {
    open_directory "$BUILD"/bwthrottle* "$BUILD"/libbwthrottle*.so \
        "$PROGRAMS"/{relay_load,relay_storm,udp_load,can_relay,withhold} "$ROOT"/test/relay/*.py
    export STAGE=$OPEN_DIR
}

setup() {
    AS_USER=(env -u XDG_RUNTIME_DIR)
    ((EUID != 0)) || AS_USER+=("${AS_NOBODY[@]}")
    RELAY=("${AS_USER[@]}" "$STAGE/bwthrottle" --engine relay)
    cd "$(mktemp -d "$STAGE/XXXXXX")" && chmod 777 . || return
    export HOME=$PWD
    need_relay "${AS_USER[@]}" "$STAGE/can_relay"
}

# relayed FLAG... COMMAND...
relayed() {
    "${RELAY[@]}" "$@"
}

# scenario FILE NAME [FLAG...]: see harness.py. AROUND is a command to run it under.
scenario() {
    # shellcheck disable=SC2086 # its words are meant to split
    run "${AS_USER[@]}" $AROUND "$PYTHON" -BS "$STAGE/$1.py" "$2" \
        "$STAGE/bwthrottle" --engine relay "${@:3}"
    assert_success_in_time
}

# like_the_kernel FILE NAME [FLAG...]: the scenario holds, and nothing is said.
like_the_kernel() {
    scenario "$1" "$2" --rate 1M "${@:3}"
    assert_output ""
}

# warns_once TEXT PYTHON-CODE [FLAG...]
# shellcheck disable=SC2154 # run sets them
warns_once() {
    run relayed --rate 1M "${@:3}" "$PYTHON" -ISc "from socket import *; $2"
    assert_success
    assert_equal "${#lines[@]}" 1
    assert_output --partial "$1"
}

need_namespaces() {
    "${AS_USER[@]}" unshare -Urnm true 2>/dev/null || skip "user namespaces are not allowed"
}

# serve_file SIZE: sets URL to that of a new random file, ./file.
serve_file() {
    random_file file "$1"
    start_peer http "$PWD"
    # shellcheck disable=SC2034 # for the caller
    URL=http://127.0.0.1:$PORT/file
}
