#!/usr/bin/env bats
# bwthrottlectl fleet against a real Redis. test/fleet/unit/fleet_group.c has the share logic.

load ../support/helpers
load ../support/ctl

setup() {
    use_own_pools
    need redis-server redis-cli
    unset REDISCLI_AUTH
    REDIS_PORT=$(free_port)
    URL=redis://127.0.0.1:$REDIS_PORT
}

# start_redis [OPTION...]
start_redis() {
    rm -f socket
    background redis-server --bind 127.0.0.1 --port "$REDIS_PORT" --unixsocket "$PWD/socket" \
        --save '' --logfile redis.log "$@"
    REDIS_PID=$PID
    await test -S socket
}

# agent POOL [OPTION...]: a host of that name. Later options win. It logs to POOL.log.
agent() {
    background "$CTL" fleet "$1" --host "$1" --redis "$URL" --group uplink --rate 1M "${@:2}" 2>>"$1.log"
    await holds "$1" '.fleet.state | . == "connected" or . == "disconnected"'
}

# has_share POOL PERCENT: of 1M down, give or take 2 points.
has_share() {
    holds "$1" "(.down.limit / 10485.76 - $2) | . > -2 and . < 2"
}

bytes_read() {
    sed -n 's/^rchar: //p' "/proc/$1/io"
}

# refused STATUS REASON OPTION...: the agent does not start, leaves no pool and shows no password.
refused() {
    run "-$1" timeout 20 "$CTL" fleet job --redis "$URL" --group uplink --rate 1M "${@:3}"
    assert_output --partial "$2"
    refute_output --partial hunter2
    run -1 "$CTL" status job
}

@test "a busy host gets the rate, status shows it, and a killed agent leaves an equal share" {
    local busy_agent before before_ms
    start_redis
    start_peer source /dev/zero
    agent busy
    busy_agent=$PID
    agent idle
    downloader busy
    await has_share busy 99
    await holds idle '[.fleet.hosts[] | [.name, .self, .down.share > 1000000, .down.demand]] ==
        [["busy", false, true, null], ["idle", true, false, 0]]'
    run -0 "$CTL" status idle
    assert_line --regexp '^group +uplink: 1 MiB/s up, 1 MiB/s down; connected'
    assert_line --regexp ' 5.12 KiB/s +idle +idle +idle \(this host\)$'
    run -0 "$CTL" status idle --prometheus
    assert_line --regexp '^bwthrottle_fleet_share_bytes_per_second\{.*"down",group="uplink",host="idle".*\} 5242$'

    # The downloader alone must lower its limit here, and status would do it for it.
    kill -KILL "$busy_agent"
    await holds idle '.fleet.hosts[0].lost'
    sleep 0.2
    before_ms=$(now_ms)
    before=$(bytes_read "$PID")
    sleep 0.8
    assert_rate_near $((($(bytes_read "$PID") - before) * 1000 / ($(now_ms) - before_ms))) 524288
    assert_equal "$(field busy '[.fleet.state, .down.limit]')" '["agent-gone",524288]'

    agent busy
    await has_share busy 99
    await holds idle '.fleet.hosts | length == 2 and all(.lost | not)'
}

@test "an agent waits for Redis, outlasts its restart, and logs once each way" {
    "$CTL" set job --rate off
    agent job
    has_share job 1
    start_redis
    await has_share job 100
    kill -KILL "$REDIS_PID"
    await holds job '.fleet.state == "disconnected"'
    sleep 0.9
    start_redis
    await holds job '.fleet.state == "connected"'
    has_share job 100
    run cut -d ' ' -f 2-3 job.log
    assert_output "$(printf 'cannot use\nRedis at\n%.0s' 1 2)"
}

@test "hosts that disagree are told so, and --set-rate changes the rate of all" {
    start_redis
    run -1 "$CTL" fleet --redis "$URL" --group uplink --set-rate 3M
    assert_output --partial 'no agent runs in group "uplink"'
    agent first
    agent second --rate 2M
    assert_equal "$(field second .fleet.up.limit)" 1048576
    grep -F 'is 1 MiB/s, but this host'\''s --rate is 2 MiB/s' second.log
    run -1 "$CTL" set first --rate 5M
    assert_output --partial "--set-rate"

    run -0 "$CTL" fleet --redis "$URL" --group uplink --set-rate off:3M
    await holds first '.up.limit == null and .fleet.down.limit == 3145728'
    await holds second '.up.limit == null and .fleet.down.limit == 3145728'
    grep -F 'is now unlimited up and 3 MiB/s down' first.log
}

@test "an agent that is stopped leaves nothing behind, and its programs at a floor" {
    local agent_pid
    start_redis
    agent job
    agent_pid=$PID
    assert_equal "$(field job '.processes[0].pid')" "$agent_pid"
    run -1 timeout 20 "$CTL" fleet job --redis "$URL" --group other --rate 1M
    assert_output --partial "already has a fleet agent, process $agent_pid"
    run -1 "$CTL" remove job
    member job sleep 60
    kill "$agent_pid"
    wait "$agent_pid"
    holds job '.fleet == null and .kept == false and .up.limit > 0 and .up.limit <= 10486'
    assert_equal "$(redis-cli -s socket dbsize)" 0
}

@test "a kept pool has its own rate again once a stopped agent's programs have ended" {
    local agent_pid
    start_redis
    "$CTL" set job --rate 100k
    agent job
    agent_pid=$PID
    member job sleep 60
    kill "$agent_pid"
    wait "$agent_pid"
    holds job '.up.limit <= 10486'
    kill "$PID"
    await holds job '.kept and .up.limit == 102400 and .down.limit == 102400'
}

@test "the pool of a killed agent stays limited for later jobs, until it is set by hand" {
    start_redis
    agent job
    kill -KILL "$PID"
    await holds job '.fleet.state == "agent-gone"'
    member job BWTHROTTLE_RATE=9M sleep 60
    holds job '.up.limit <= 1048576'
    "$CTL" set job --rate 9M
    holds job '.fleet == null and .up.limit == 9437184'
}

@test "the password comes from the URL, the environment or a file, and shows nowhere" {
    start_redis --requirepass 'hunter2 /@' \
        --user ann on '>hunter2' '~bwthrottle:*' +select +evalsha '+script|load' +time +get +set +del \
        +pexpire +hget +hset +hdel +hlen +hgetall
    agent by-url --redis "redis://:hunter2%20%2F@@127.0.0.1:$REDIS_PORT"
    run -1 grep -a hunter2 "/proc/$PID/cmdline"
    REDISCLI_AUTH='hunter2 /@' agent by-variable --redis "unix://$PWD/socket"
    printf 'hunter2\r\n' >password
    REDISCLI_AUTH=wrong agent by-file --redis "redis://ann@127.0.0.1:$REDIS_PORT/3" --password-file password
    holds by-url '.fleet.state == "connected"'
    holds by-variable '.fleet.hosts | length == 2'
    holds by-file '.fleet.hosts | length == 1'
    assert_equal "$(REDISCLI_AUTH='hunter2 /@' redis-cli -s socket -n 3 dbsize)" 2
    run -1 grep -a hunter2 ./by-*.log ./*-by-*/pool
}

@test "a refused login is an error at start" {
    start_redis --requirepass right --user ann on '>hunter2' '~other:*' +@all
    refused 1 "it needs a password"
    REDISCLI_AUTH=hunter2 refused 1 "wrong user or password"
    refused 1 "wrong user or password" --redis "redis://bob:hunter2@127.0.0.1:$REDIS_PORT"
    refused 1 NOPERM --redis "redis://ann:hunter2@127.0.0.1:$REDIS_PORT"
    REDISCLI_AUTH=right refused 1 "DB index is out of range" --redis "$URL/99"
}

@test "a server that repeats the password in its error is not quoted" {
    start_redis --rename-command AUTH ''
    REDISCLI_AUTH=hunter2 refused 1 "login was refused"
}

@test "bad arguments are errors at start, and never show a password" {
    local secret=redis://:hunter2@127.0.0.1:$REDIS_PORT
    refused 2 "bad URL: the database" --redis "$secret/x"
    refused 2 'unknown option "--reddis"' --reddis="$secret"
    refused 2 "unexpected argument" "$secret"
    refused 2 "No such file" --password-file hunter2
    refused 2 "at most 1024" --password-file /dev/zero
    refused 2 "a group needs a limit" --rate off
    refused 2 "1 to 64 bytes" --group "$(printf %065d 0)"
}

@test "an agent ends with a failure if its pool's file is deleted and cannot be made again" {
    local result=0
    start_redis
    agent job
    kill -STOP "$PID"
    rm -r ./*-job
    : >"bwthrottle-$EUID-job"
    kill -CONT "$PID"
    wait "$PID" || result=$?
    assert_equal $result 1
    grep -q "cannot be made again" job.log
}

@test "a pool with a timetable is refused" {
    start_redis
    member job BWTHROTTLE_SCHEDULE=08:00,1M sleep 60
    run -1 timeout 20 "$CTL" fleet job --redis "$URL" --group uplink --rate 1M
    assert_output --partial timetable
}

@test "group and host names stay data" {
    local name=$'a b}"\r\nFLUSHALL\r\n%s\e[2J'
    start_redis
    redis-cli -s socket set witness here
    agent job --group "$name" --host "$name"
    assert_equal "$(field job '.fleet.group')" "$name"
    assert_equal "$(field job '.fleet.hosts[0].name')" "$name"
    assert_equal "$(redis-cli -s socket exists witness "bwthrottle:v1:{$name}:group")" 2
    run -0 "$CTL" status job
    refute_output --partial $'\e'
}

@test "the example unit starts a command that bwthrottlectl accepts" {
    local -a words
    start_redis --requirepass hunter2
    echo hunter2 >redis-password
    read -ra words < <(sed -n '/^ExecStart=/,/[^\\]$/p' "$ROOT/docs/bwthrottle-fleet.service" |
        sed "s|^ExecStart=[^ ]*||; s|\\\\$||; s|redis://[^ ]*|$URL|; s|\${CREDENTIALS_DIRECTORY}|$PWD|" | xargs)
    background "$CTL" "${words[@]}"
    await holds backup '.fleet.state == "connected"'
}
