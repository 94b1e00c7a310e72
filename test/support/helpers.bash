# Shared by the bats files: `load ../support/helpers`. Run `make test-build` first.
#
# A file that defines its own teardown calls stop_background from it.

bats_require_minimum_version 1.5.0
BATS_LIB_PATH=${BATS_LIB_PATH:-/usr/lib/bats}
bats_load_library bats-support
bats_load_library bats-assert
load "${BASH_SOURCE[0]%/*}/timing.bash"

ROOT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
BUILD=${BUILD:-build}
[[ $BUILD == /* ]] || BUILD=$ROOT/$BUILD
LIBRARY=$BUILD/libbwthrottle.so
PROGRAMS=$BUILD/test
# The system's own, because a version manager's wrapper script is slow to start.
PYTHON=/usr/bin/python3
# Servers and network tools live where an ordinary user has no path.
PATH=$PATH:/usr/sbin:/sbin
# shellcheck disable=SC2034 # for the caller
AS_NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups)
export ROOT BUILD LIBRARY PROGRAMS PYTHON

: "${BATS_TEST_TIMEOUT:=60}"
((TEST_SLACK_MS == 0)) || BATS_TEST_TIMEOUT=600

# The caller's own limits, proxies and profiles must not reach the tests.
unset "${!BWTHROTTLE_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
export XDG_CONFIG_HOME=$BATS_RUN_TMPDIR/no-config

teardown() {
    stop_background
}

# preloaded [NAME=VALUE...] COMMAND...
preloaded() {
    env LD_PRELOAD="$LIBRARY" "$@"
}

# limited RATE [NAME=VALUE...] COMMAND...
limited() {
    preloaded BWTHROTTLE_RATE="$1" "${@:2}"
}

# at_fixed_addresses COMMAND...: sanitizer runtimes up to GCC 13 and LLVM 17 crash at random where
# the kernel spreads mappings over 32 bits.
at_fixed_addresses() {
    if setarch -R true 2>/dev/null; then set -- setarch -R "$@"; fi
    "$@"
}

# background COMMAND...: starts it in a process group that teardown ends, and sets PID.
# After `limited` or `preloaded`, PID is still that of the program itself.
background() {
    case $1 in
    limited) set -- env LD_PRELOAD="$LIBRARY" BWTHROTTLE_RATE="$2" "${@:3}" ;;
    preloaded) set -- env LD_PRELOAD="$LIBRARY" "${@:2}" ;;
    esac
    set -m
    "$@" 3>&- &
    PID=$!
    set +m
    BACKGROUND_PIDS+=("$PID")
}

stop_background() {
    local pid
    for pid in "${BACKGROUND_PIDS[@]}"; do
        kill -KILL -- "-$pid" || true
        wait "$pid" || true
    done 2>/dev/null
    BACKGROUND_PIDS=()
}

# await COMMAND...: repeats it until it succeeds, for up to 15 seconds.
await() {
    local deadline=$((SECONDS + 15))
    until "$@"; do
        ((SECONDS < deadline)) || fail "still failing after 15 s: $*" || return
        sleep 0.03
    done
}

# Prints a port from below the ephemeral range, where no outgoing connection can take it.
free_port() {
    local port
    while port=$((10000 + SRANDOM % 22000)); do
        grep -qs ":$(printf %04X "$port") " /proc/net/{tcp,udp}{,6} || break
    done
    echo "$port"
}

# await_port PORT: waits for a TCP listener or a bound UDP socket, without connecting to it.
await_port() {
    await grep -Eqs ":$(printf %04X "$1") 0+:0000 (0A|07) " /proc/net/{tcp,udp}{,6}
}

# start_peer [-6] MODE [PATH]: starts an unlimited server (see programs/peer.c) and sets PORT.
start_peer() {
    local announcement=$BATS_TEST_TMPDIR/peer.$SRANDOM
    background "$PROGRAMS/peer" "$@" >"$announcement"
    await test -s "$announcement"
    # shellcheck disable=SC2034 # for the caller
    read -r PORT <"$announcement"
}

# random_file PATH SIZE, with a size such as 4096, 300K or 2M.
random_file() {
    head -c "$2" /dev/urandom >"$1"
}

# open_directory FILE...: sets OPEN_DIR to a new directory with copies of them, which any user can
# reach and write to, wherever the source tree is. bats removes it.
open_directory() {
    OPEN_DIR=$(mktemp -d "$BATS_RUN_TMPDIR/open.XXXXXX")
    cp "$@" "$OPEN_DIR"
    chmod -R a+rX "$OPEN_DIR"
    chmod 1777 "$OPEN_DIR"
    chmod a+x "$BATS_RUN_TMPDIR"
}

# A filter for lines of /proc/PID/status. It clears signals 32 and 33, which are glibc's own: before
# 2.34, any program that has libpthread stops ignoring them.
without_libc_signals() {
    local line
    while IFS= read -r line; do
        if [[ $line =~ ^SigIgn:.([0-9a-f]+)$ ]]; then
            printf -v line 'SigIgn: %x' $((16#${BASH_REMATCH[1]} & ~(3 << 31)))
        fi
        printf '%s\n' "$line"
    done
}

# assert_between VALUE LOW HIGH [WHAT]: for what a busy machine cannot change. See timing.bash.
assert_between() {
    (($1 >= $2 && $1 <= $3)) || fail "${4:-the value} is $1, outside $2 to $3"
}

# A skip may depend on the machine alone, so none of these runs the product.

# need COMMAND...: skips the test where one is missing.
need() {
    local name
    for name; do
        command -v "$name" >/dev/null || skip "$name is not installed"
    done
}

need_root() {
    ((EUID == 0)) || skip "needs root"
}

need_home_link() {
    need_root
    need ip unshare nsenter
    unshare --net ip tuntap add mode tun 2>/dev/null || skip "no network namespace with a tun device"
}

need_ipv6() {
    grep -qs '^0\{31\}1 ' /proc/net/if_inet6 || skip "loopback has no IPv6 address"
}

# need_library HEADER NAME
need_library() {
    cc -include "$1" -x c - "-l$2" -o /dev/null <<<'int main(void) { return 0; }' 2>/dev/null ||
        skip "lib$2 is not installed"
}

# Only the lack of a library excuses a build without bwthrottlectl.
need_ctl() {
    [[ ! -x $BUILD/bwthrottlectl ]] || return 0
    need_library curses.h ncursesw
    need_library hiredis/hiredis.h hiredis
    fail "bwthrottlectl was not built"
}

# need_relay [COMMAND...]: the command runs a copy of can_relay in some other way.
# shellcheck disable=SC2120 # the command is optional
need_relay() {
    local lack result=0
    lack=$("${@:-$PROGRAMS/can_relay}" 2>&1) || result=$?
    ((result != 1)) || skip "$lack"
    ((result == 0)) || fail "$lack"
}

# Under Yama the launcher stays above an ordinary user's relayed command.
need_relay_apart() {
    ! grep -qsx 1 /proc/sys/kernel/yama/ptrace_scope || skip "Yama makes the launcher stay"
}

need_tracing() {
    need strace
    strace -o /dev/null true || skip "tracing is not allowed here"
}

need_32_bits() {
    local probe=$BATS_TEST_TMPDIR/probe
    { cc -m32 -x c - -o "$probe" <<<'int main(void) { return 0; }' && "$probe"; } 2>/dev/null ||
        skip "32-bit programs cannot be built or run here"
}

# on_terminal COMMAND_LINE
on_terminal() {
    need script
    SHELL=/bin/sh script -qec "$1" /dev/null </dev/null
}
