# For the tests of --attach: load it after helpers.bash. Each test makes a cgroup, and attaches to
# nothing outside it.

load ../support/ctl
load movers

BWTHROTTLE=$BUILD/bwthrottle

need_attach_helper() {
    [[ ! -x $BUILD/bwthrottle-attach ]] || return 0
    need clang
    need_library bpf/libbpf.h bpf
    fail "bwthrottle-attach was not built"
}

setup() {
    local lack
    need_attach_helper
    need_root
    use_own_pools
    run_ahead
    unset SUDO_UID
    lack=$("$PROGRAMS/can_attach") || skip "$lack"
    CGROUP=$(awk '$3 == "cgroup2" { print $2; exit }' /proc/self/mounts)/bwthrottle-test-$SRANDOM
    mkdir "$CGROUP" "$CGROUP/target" 2>/dev/null || skip "no cgroup can be made here"
    TARGET=$CGROUP/target
    run_in "$TARGET"
}

teardown() {
    stop_background
    [[ ! -d ${CGROUP-} ]] || await remove_cgroup "$CGROUP"
}

remove_cgroup() {
    echo 1 >"$1/cgroup.kill"
    find "$1" -depth -type d -exec rmdir {} + 2>/dev/null
}

# run_in CGROUP: from now on, the near end starts there.
run_in() {
    # shellcheck disable=SC2016,SC2034 # the inner shell expands it; for flow
    NEAR=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$1")
}

# attach TARGET FLAG...: sets HELPER once the limit holds. Its messages go to the file `said`.
attach() {
    local PID
    rm -f said
    background "$BWTHROTTLE" --log info "${@:2}" --attach "$1" 2>said
    HELPER=$PID
    await grep -qs limiting said || fail "$(<said)"
}

# stop_helper [SIGNAL]: sets HELPER_STATUS.
# shellcheck disable=SC2034,SC2120 # for the caller; the signal is optional
stop_helper() {
    HELPER_STATUS=0
    kill "-${1:-TERM}" "$HELPER"
    wait "$HELPER" 2>/dev/null || HELPER_STATUS=$?
}
