# For the suites that install the product and start units. They change the whole machine, so they
# run only in the one that `scripts/systems/guest --root --systemd` boots and throws away.

export BATS_TEST_TIMEOUT=240
UNITS=/etc/systemd/system

setup_file() {
    [[ -e /job.conf && -d /run/systemd/system ]] ||
        fail "run this with scripts/systems/guest --root --systemd" || return
    cp -a "$BUILD/staged/." /
    ldconfig
    install -m 755 "$BATS_TEST_DIRNAME/service.py" /usr/local/bin/mirror
    id mirror &>/dev/null || echo mirror:x:900:65534::/:/bin/false >>/etc/passwd
}

setup() {
    install -d -o mirror /var/lib/mirror
    cd /var/lib/mirror || return
}

teardown() {
    local units=(mirror.service mirror.socket bwthrottle-fleet.service)
    [[ -n ${BATS_TEST_COMPLETED-} ]] || journalctl --no-pager -n 30 "${units[@]/#/--unit=}"
    systemctl stop "${units[@]}" 2>/dev/null || true
    systemctl reset-failed
    stop_background
    rm -rf "${UNITS:?}"/{mirror,bwthrottle}* /var/lib/mirror /dev/shm/bwthrottle-*
}

# mirror_unit LINE...: the lines go under [Service].
mirror_unit() {
    printf '%s\n' '[Service]' User=mirror WorkingDirectory=/var/lib/mirror "$@" >"$UNITS/mirror.service"
    systemctl daemon-reload
}

# as_user NAME COMMAND...
as_user() {
    setpriv --reuid "$1" --regid 65534 --clear-groups "${@:2}"
}

# as_root EXAMPLE: this machine has no sudo.
as_root() {
    sh -c "${1#sudo }"
}

property() {
    systemctl show --value --property "$1" "${2:-mirror.service}"
}

# has NAME VALUE [UNIT]
has() {
    [[ $(property "$1" "${3-}") == "$2" ]]
}

# eventually COMMAND...: `await`, for an emulated machine's pace.
eventually() {
    local deadline=$((SECONDS + 90))
    until "$@"; do
        ((SECONDS < deadline)) || fail "still failing after 90 s: $*" || return
        sleep 0.2
    done
}

# assert_downloaded BYTES RATE: service.py got them all, and no faster than RATE bytes a second.
assert_downloaded() {
    local bytes elapsed_ms
    eventually test -s downloaded
    read -r bytes elapsed_ms <downloaded
    assert_equal "$bytes" "$1"
    assert_between "$elapsed_ms" $(($1 * 850 / $2)) $(($1 * 1400 / $2 + TEST_SLACK_MS)) "the time in ms"
}
