# Big runtimes, too slow to install and build for every run: `make test-heavy`.

export BATS_TEST_TIMEOUT=400
load ../support/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    random_file original 1M
}

assert_copied_in_two_seconds() {
    await test -e copy
    cmp original copy
    assert_took_about 2000
}

echo_through() {
    socat -t 60 - "TCP:127.0.0.1:$PORT" <original >"echoed$1" && cmp original "echoed$1"
}

echo_in_parallel() {
    local client clients=()
    for client in {1..8}; do
        echo_through "$client" &
        clients+=($!)
    done
    for client in "${clients[@]}"; do wait "$client" || return; done
}

@test "a tokio echo server serves one client and eight at the limit" {
    need cargo socat
    local registry=/usr/share/cargo/registry
    compgen -G "$registry/tokio-1*" >/dev/null || skip "librust-tokio-dev is not installed"
    mkdir -p "$BUILD/tokio/.cargo"
    cp -p "$BATS_TEST_DIRNAME"/tokio/* "$BUILD/tokio"
    printf '[source]\ncrates-io.replace-with = "debian"\ndebian.directory = "%s"\n' "$registry" \
        >"$BUILD/tokio/.cargo/config.toml"
    (cd "$BUILD/tokio" && nice cargo build --quiet --offline --target-dir target)
    PORT=$(free_port)
    background limited 2M "$BUILD/tokio/target/debug/echo" "$PORT"
    await_port "$PORT"
    timed echo_through 0
    assert_took_about 500
    timed echo_in_parallel
    assert_took_about 4000
}

# assert_chromium_is_limited COMMAND..., which ends with chromium and any flags.
assert_chromium_is_limited() {
    local down_ms up_ms
    open_directory original "$LIBRARY" "$PROGRAMS/peer" "$BATS_TEST_DIRNAME"/{browse,page.html}
    cd "$OPEN_DIR" || return
    mkdir profile
    chown -R nobody .
    # Everything in the PID namespace ends with its first process.
    timeout -s KILL 120 unshare --net --pid --mount-proc --kill-child ./browse \
        env HOME="$OPEN_DIR/profile" LD_PRELOAD="$OPEN_DIR/${LIBRARY##*/}" BWTHROTTLE_RATE=1M "$@" \
        >log 2>&1 || fail "$(tail -n 30 log)"
    cat original{,,,} | cmp - copies
    read -r down_ms up_ms <./times
    echo "# 4 MiB at 1 MiB/s: down in $down_ms ms, up in $up_ms ms" >&3
    assert_time "$down_ms" 3800 5500 "the download's time"
    assert_time "$up_ms" 3800 5500 "the upload's time"
    run -1 grep -aE 'bwthrottle:|seccomp-bpf failure|crashed' log
}

@test "headless Chromium downloads and uploads at the limit" {
    need_root
    need chromium ip
    assert_chromium_is_limited chromium --no-sandbox
}

@test "so does Chromium as an ordinary user, with its sandbox on" {
    need_root
    need chromium ip
    "${AS_NOBODY[@]}" unshare -U true || skip "users may not make namespaces here"
    assert_chromium_is_limited "${AS_NOBODY[@]}" chromium
}

@test "a JVM is limited on a blocking socket, a selector and transferTo" {
    need javac java
    javac -d . "$BATS_TEST_DIRNAME/Transfer.java"
    local mode
    start_peer source original
    for mode in blocking selector; do
        timed limited 512k java Transfer $mode "$PORT" copy
        assert_copied_in_two_seconds
        rm copy
    done
    start_peer sink copy
    timed limited 512k java Transfer transferTo "$PORT" original
    assert_copied_in_two_seconds
}

@test "Perl uploads at the limit while an alarm keeps interrupting it" {
    need perl
    start_peer sink copy
    # shellcheck disable=SC2016 # Perl's variables
    timed limited 512k perl -MIO::Socket::INET -MTime::HiRes=ualarm -0777 -e '
        $SIG{ALRM} = sub {};
        my $peer = IO::Socket::INET->new("127.0.0.1:$ARGV[0]") or die $!;
        ualarm 20_000, 20_000;
        print $peer scalar <STDIN> or die $!;
        close $peer or die $!' "$PORT" <original
    assert_copied_in_two_seconds
}

@test "C++ streams are limited on an inherited socket" {
    need g++
    g++ -x c++ - -o relay <<<'#include <iostream>
        int main() { std::ios::sync_with_stdio(false); std::cout << std::cin.rdbuf(); }'
    start_peer source original
    timed limited 512k ./relay <"/dev/tcp/127.0.0.1/$PORT" >copy
    assert_copied_in_two_seconds
}
