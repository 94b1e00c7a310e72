# Installs as a user would, from a clone of the last commit, and limits a download outside any
# checkout. What writes to the system does so in a mount namespace, on overlays that end with it.

export BATS_TEST_TIMEOUT=300
load ../../support/helpers

setup_file() {
    export CLONE=$BATS_FILE_TMPDIR/clone
    export CFLAGS=-O0 # to save time; the package is built with Debian's flags all the same
    git clone -q "file://$ROOT" "$CLONE"
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    random_file original 420K
    start_peer http .
    DOWNLOAD=(curl -sSf "http://127.0.0.1:$PORT/original" -o copy)
}

make_in_clone() {
    env -u BUILD make -s -j"$(nproc)" -C "$CLONE" "$@"
}

# assert_limits COMMAND...: the command is a prefix that should impose 400k.
assert_limits() {
    rm -f copy
    timed run -0 "$@" "${DOWNLOAD[@]}"
    assert_output ''
    cmp original copy
    assert_took_about 1000
}

# Sets SYSTEM to a command prefix that runs on a throw-away copy of /etc, /usr and /var.
start_scratch_system() {
    need_root
    unshare --mount true || skip "mount namespaces are not allowed here"
    mkdir layers
    # shellcheck disable=SC2016 # the inner shell expands it
    background unshare --mount sh -ec '
        mount -t tmpfs layers layers
        for top in etc usr var; do
            layer=$PWD/layers/$top
            mkdir "$layer" "$layer.work"
            mount -t overlay -o "lowerdir=/$top,upperdir=$layer,workdir=$layer.work" overlay "/$top"
        done
        touch mounted
        exec sleep 300'
    await test -e mounted
    SYSTEM=(nsenter --mount --target "$PID" --wd="$PWD")
}

assert_system_limits() {
    assert_limits "${SYSTEM[@]}" bwthrottle --rate 400k
    assert_limits "${SYSTEM[@]}" env LD_PRELOAD=libbwthrottle.so BWTHROTTLE_RATE=400k
    assert_limits "${SYSTEM[@]}" bwthrottle --engine relay --rate 400k
    run -0 "${SYSTEM[@]}" bwthrottlectl --version
    assert_output --partial "$(sed -n '/^## /{s///p;q}' "$CLONE/CHANGELOG.md")"
    # Only the helper of --attach knows that there is no such process.
    run -125 "${SYSTEM[@]}" bwthrottle --rate 400k --attach 4194305
    assert_output --partial 'there is no process'
}

@test "make install from a clone gives working commands and a library known by its bare name" {
    start_scratch_system
    make_in_clone all
    "${SYSTEM[@]}" env -u BUILD make -s -C "$CLONE" install
    assert_system_limits
    "${SYSTEM[@]}" make -s -C "$CLONE" uninstall
    run -0 "${SYSTEM[@]}" find /usr/local/{bin,lib*,share} -maxdepth 3 -name '*bwthrottle*'
    assert_output ''
}

@test "an installation under PREFIX with its own LIBDIR still works after it is moved" {
    make_in_clone all
    make_in_clone install PREFIX="$PWD/before" LIBDIR="$PWD/before/lib64/limits" LDCONFIG=true
    mv before after
    assert [ -f after/lib64/limits/libbwthrottle.so ]
    assert_limits after/bin/bwthrottle --rate 400k
    assert_limits after/libexec/bwthrottle/trickle -sd 400
}

@test "DESTDIR stages every file, and uninstall removes them all" {
    make_in_clone install DESTDIR="$PWD/a stage" PREFIX=/opt/limits
    run -0 find "a stage/opt/limits" -type f -printf '%m %P\n'
    assert_line '755 bin/bwthrottle'
    assert_line '755 bin/bwthrottlectl'
    assert_line '644 lib/libbwthrottle.so'
    assert_line '644 share/man/man1/bwthrottle.1'
    assert_line '644 share/doc/bwthrottle/docs/design/formats.md'
    assert_line '644 share/bash-completion/completions/bwthrottle'
    assert_line '644 share/zsh/site-functions/_bwthrottlectl'
    make_in_clone uninstall DESTDIR="$PWD/a stage" PREFIX=/opt/limits
    run -0 find "a stage" ! -type d
    assert_output ''
}

@test "the Debian package is clean under lintian" {
    need dpkg-buildflags lintian
    make_in_clone deb
    lintian --allow-root --fail-on error,warning "$CLONE"/build/bwthrottle_*.deb
}

@test "the Debian package installs, limits a download and leaves nothing when purged" {
    need dpkg-buildflags
    start_scratch_system
    make_in_clone deb
    "${SYSTEM[@]}" dpkg --no-triggers --install "$CLONE"/build/bwthrottle_*.deb
    assert_system_limits
    "${SYSTEM[@]}" dpkg --no-triggers --purge bwthrottle
    run -0 "${SYSTEM[@]}" find /usr/{bin,lib,share} -maxdepth 3 -name '*bwthrottle*'
    assert_output ''
}
