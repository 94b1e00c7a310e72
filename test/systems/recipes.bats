# The units of docs/, as they are written there, under a real systemd.

load ../support/helpers
load ../docs/pages
load systemd

RECIPE_RATE=2500000 # 20Mbit

# Gives mirror.service the drop-in of docs/servers.md that holds this text.
edit_as_in_recipes() {
    mkdir "$UNITS/mirror.service.d"
    example_block servers.md "$1" >"$UNITS/mirror.service.d/override.conf"
    systemctl daemon-reload
}

# packaged_unit LINE...: one that downloads for 3 seconds at the recipes' rate.
packaged_unit() {
    truncate -s $((3 * RECIPE_RATE)) source
    start_peer source "$PWD/source"
    mirror_unit "Environment=SOURCE_PORT=$PORT" ExecStart=/usr/local/bin/mirror "$@"
}

assert_recipe_holds() {
    systemctl start mirror
    assert_downloaded $((3 * RECIPE_RATE)) "$RECIPE_RATE"
    as_root "$(example servers.md '--user mirror')"
    run -0 as_user mirror bwthrottlectl status mirror --json
    assert_equal "$(jq -c '[.down.limit, .down.bytes]' <<<"$output")" "[625000,$((3 * RECIPE_RATE))]"
    systemctl stop mirror
    has Result success
}

install_fleet_unit() {
    REDIS_PORT=$(free_port)
    background redis-server --bind 127.0.0.1 --port "$REDIS_PORT" --requirepass hunter2 --save '' >/dev/null
    await_port "$REDIS_PORT"
    install -D -m 600 /dev/stdin /etc/bwthrottle/redis-password <<<hunter2
    sed "s/redis.example.com:6379/127.0.0.1:$REDIS_PORT/; ${1-}" "$ROOT/docs/bwthrottle-fleet.service" \
        >"$UNITS/bwthrottle-fleet.service"
    systemctl daemon-reload
}

fleet_is() {
    [[ $(as_user backup bwthrottlectl status backup --json 2>/dev/null | jq -r .fleet.state) == "$1" ]]
}

@test "the launcher in front of a unit's command limits it" {
    packaged_unit
    edit_as_in_recipes ExecStart=bwthrottle
    assert_recipe_holds
}

@test "the environment limits a unit of Type=notify" {
    packaged_unit Type=notify
    edit_as_in_recipes LD_PRELOAD
    assert_recipe_holds
}

@test "the fleet's unit reads its password, serves its user's jobs, comes back and stops" {
    local first
    install_fleet_unit
    systemctl enable --now bwthrottle-fleet
    eventually fleet_is connected
    run -0 as_user backup bwthrottle --pool backup --rate 100k bwthrottlectl status backup --json
    assert_equal "$(grep -v ^bwthrottle: <<<"$output" | jq -r .fleet.group)" uplink

    first=$(property MainPID bwthrottle-fleet)
    kill -KILL "$first"
    eventually has NRestarts 1 bwthrottle-fleet
    eventually fleet_is connected
    systemctl disable --now bwthrottle-fleet
    has Result success bwthrottle-fleet
    run -0 redis-cli -p "$REDIS_PORT" --no-auth-warning -a hunter2 dbsize
    assert_output 0
}

@test "the fleet's unit is not started again after a bad argument" {
    install_fleet_unit 's/800Mbit/fast/'
    systemctl start bwthrottle-fleet
    eventually has ActiveState failed bwthrottle-fleet
    has ExecMainStatus 2 bwthrottle-fleet
    has NRestarts 0 bwthrottle-fleet
}
