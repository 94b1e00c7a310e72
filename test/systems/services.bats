# What systemd expects of a service still holds with the launcher in front, under either engine.

load ../support/helpers
load systemd

RATE=200000
SERVED_BYTES=600000 # as in service.py

# launched_unit preload|relay|handover LINE...
launched_unit() {
    local how="--engine $1 --"
    [[ $1 != handover ]] || how="-- env BWTHROTTLE_ENGINE=relay"
    mirror_unit "ExecStart=bwthrottle --rate $RATE $how /usr/local/bin/mirror" "${@:2}"
}

serve_source() {
    truncate -s "$SERVED_BYTES" source
    start_peer source "$PWD/source"
}

activated_unit() {
    PORT=$(free_port)
    printf '%s\n' '[Socket]' "ListenStream=127.0.0.1:$PORT" >"$UNITS/mirror.socket"
    launched_unit "$1"
    systemctl start mirror.socket
}

assert_serves_at_the_rate() {
    timed "$PROGRAMS/download" "$PORT" >copy
    assert_equal "$(stat -c %s copy)" "$SERVED_BYTES"
    assert_took_about $((SERVED_BYTES * 1000 / RATE))
}

notifies() {
    serve_source
    launched_unit "$1" Type=notify TimeoutStartSec=40 "Environment=SOURCE_PORT=$PORT"
    systemctl start mirror
    assert [ -s started ]
    assert_downloaded "$SERVED_BYTES" "$RATE"
}

is_activated() {
    activated_unit "$1"
    # The first client also waits for the service to start.
    "$PROGRAMS/download" "$PORT" >first
    assert_serves_at_the_rate
    cmp first copy
}

feeds_the_watchdog() {
    launched_unit "$1" Type=notify TimeoutStartSec=40 WatchdogSec=4 LimitCORE=0
    systemctl start mirror
    sleep 9
    has SubState running
    touch hang
    eventually has Result watchdog
}

stops_on_one_signal() {
    local mode
    for mode in control-group mixed; do
        rm -f started terminations
        launched_unit "$1" "KillMode=$mode"
        systemctl start mirror
        eventually test -s started
        systemctl stop mirror
        assert_equal "$mode: $(<terminations) $(property Result)" "$mode: 1 success"
    done
}

# The service sits in accept, which is where the relay holds a call for longest.
freezes_and_thaws() {
    local cgroup
    activated_unit "$1"
    "$PROGRAMS/download" "$PORT" >/dev/null
    cgroup=/sys/fs/cgroup$(property ControlGroup)
    echo 1 >"$cgroup/cgroup.freeze"
    eventually grep -q 'frozen 1' "$cgroup/cgroup.events"
    echo 0 >"$cgroup/cgroup.freeze"
    assert_serves_at_the_rate
}

@test "with the shim, Type=notify becomes ready and is limited" { notifies preload; }
@test "with the relay, Type=notify becomes ready and is limited" { notifies relay; }
@test "handed over, Type=notify becomes ready and is limited" { notifies handover; }

@test "with the shim, an activated socket is served at the limit" { is_activated preload; }
@test "with the relay, an activated socket is served at the limit" { is_activated relay; }
@test "handed over, an activated socket is served at the limit" { is_activated handover; }

@test "with the shim, the watchdog is fed until the service hangs" { feeds_the_watchdog preload; }
@test "with the relay, the watchdog is fed until the service hangs" { feeds_the_watchdog relay; }
@test "handed over, the watchdog is fed until the service hangs" { feeds_the_watchdog handover; }

@test "with the shim, systemctl stop is one SIGTERM" { stops_on_one_signal preload; }
@test "with the relay, systemctl stop is one SIGTERM" { stops_on_one_signal relay; }
@test "handed over, systemctl stop is one SIGTERM" { stops_on_one_signal handover; }

@test "with the shim, a service freezes and thaws" { freezes_and_thaws preload; }
@test "with the relay, a service freezes and thaws" { freezes_and_thaws relay; }

@test "with the shim, a service under SystemCallFilter=@system-service is limited" {
    serve_source
    launched_unit preload SystemCallFilter=@system-service "Environment=SOURCE_PORT=$PORT"
    systemctl start mirror
    assert_downloaded "$SERVED_BYTES" "$RATE"
}

@test "with the relay, that filter gets a message that names what to add, and that is enough" {
    local advice
    serve_source
    launched_unit relay SystemCallFilter=@system-service "Environment=SOURCE_PORT=$PORT"
    systemctl start mirror
    eventually has ActiveState failed
    has ExecMainStatus 125
    journalctl --sync
    advice=$(journalctl --output=cat "_SYSTEMD_INVOCATION_ID=$(property InvocationID)" |
        grep -o 'SystemCallFilter=[a-z_ ]*')

    launched_unit relay SystemCallFilter=@system-service "$advice" "Environment=SOURCE_PORT=$PORT"
    systemctl start mirror
    assert_downloaded "$SERVED_BYTES" "$RATE"
}
