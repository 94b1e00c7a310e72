#!/usr/bin/env bats
# The examples for one command: README.md, command.md, auto.md, not-limited.md, recipes.md and moving.md.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load stage

# zone_at HOUR: prints a time zone in which it is that hour now.
zone_at() {
    echo "XXX$((10#$(date -u +%H) - $1))"
}

@test "a rate holds a command, with sudo in front too" {
    downloads_at 1024 backup.sh.out "$(example README.md '--rate 1M ./backup.sh')"
    downloads_at 1024 big.iso "$(example command.md '--rate 1M curl')"
    downloads_at 1024 backup.sh.out "$(example not-limited.md 'sudo bwthrottle')"
}

@test "four downloads share a rate" {
    serve 125000
    printf 'http://example.org/big.iso?%s\n' 1 2 3 4 >urls.txt
    quietly "$(example command.md 'xargs -P4')"
    got big.iso\?{1..4}
    assert_took_about 450 100
}

@test "an upload is limited, to a rate or to what is spare" {
    mkdir photos
    random_file photos/one 110K
    quietly "$(example command.md '--up 200k')"
    cmp photos/one copy/photos/one
    assert_took_about 500 500
    rm -r copy
    quietly "BWTHROTTLE_STATS=stats $(example auto.md 'rsync')"
    cmp photos/one copy/photos/one
    assert_equal "$(jq 'select(.program == "ssh").up | .limit > 0 and .waited_ms > 0' stats)" true
}

@test "an exception frees the LAN, and a rule takes the place of the rate" {
    downloads_at 1024 backup.sh.out "$(example command.md '--except lan,loopback')"
    is_free "FROM=http://nas $(example command.md '--except lan,loopback')"
    downloads_at 200 backup.sh.out "FROM=https://example.org $(example command.md '--rules')"
    run -0 alice "$(example not-limited.md '--explain')"
    assert_line --regexp '^gets +200 KiB/s'
}

@test "a timetable follows the clock" {
    downloads_at 512 backup.sh.out "TZ=$(zone_at 12) $(example command.md '--schedule')"
    is_free "TZ=$(zone_at 2) $(example command.md '--schedule')"
    is_free "TZ=$(zone_at 2) $(example auto.md '--schedule')"
    serve 30K
    quietly "TZ=$(zone_at 12) BWTHROTTLE_STATS=stats $(example auto.md '--schedule')"
    assert_equal "$(jq 'select(.program == "curl").down | .limit > 0 and .waited_ms > 0' stats)" true
}

@test "a summary has the bytes" {
    serve 10000
    quietly "$(example_block command.md 'runs.jsonl')"
    assert_output --regexp '^[0-9.]+ s, 10[0-9]{3} bytes received$'
}

@test "a profile gives its settings, on top of the default one" {
    example_block command.md '[default]' >.config/bwthrottle/config
    downloads_at 512 backup.sh.out "$(example command.md '--profile')"
    is_free "FROM=http://nas $(example command.md '--profile')"
}

@test "five of 200 attempts at a closed port are sent" {
    local opened='/^Tcp: [0-9]/ { print $6 }' before
    printf '#!/bin/bash\nfor _ in {1..200}; do true <>/dev/tcp/192.0.2.1/9; done 2>/dev/null; true\n' >worker
    chmod +x worker
    before=$(awk "$opened" "/proc/$STAGE_PID/net/snmp")
    alice "$(example command.md '--retry-capacity')"
    assert_equal $(($(awk "$opened" "/proc/$STAGE_PID/net/snmp") - before)) 5
}

@test "the library works alone, and the launcher under trickle's name" {
    downloads_at 512 backup.sh.out "$(example command.md 'LD_PRELOAD')"
    downloads_at 200 sync.out "$(example_block moving.md 'trickle -s')"
    quietly "$(example moving.md 'set trickled') -q"
    downloads_at 200 sync.out '/usr/local/libexec/bwthrottle/trickle ./sync'
}

@test "auto keeps within its bounds, and to its direction" {
    serve 600K
    quietly "$(example auto.md '--auto-max')"
    got backup.sh.out
    assert_elapsed 550 1500
    is_free "$(example auto.md '--up auto')"
    quietly "$(example auto.md 'set uplink') -q"
    holds uplink '.up.auto != null and .down.auto != null'
}

@test "cron runs the nightly job, which prints nothing" {
    need cron crontab
    serve 30K
    example_block recipes.md '0 2 * * *' | sed 's/^0 2 \* \* \*\(.*\)/@reboot\1 >mail 2>\&1/' >table
    "${AS_ROOT[@]}" sh -ec 'mount -t tmpfs none /var/spool/cron; mkdir /var/spool/cron/crontabs
        rm -rf /etc/crontab /etc/cron.d; crontab -u alice table'
    background "${AS_ROOT[@]}" cron -f
    await test -s backup.jsonl
    got backup.sh.out
    assert_equal "$(jq -c '[.pool, .status, .down.waited_ms > 0]' backup.jsonl)" '["backup",0,true]'
    assert_equal "$(<mail)" ''
}

@test "an ssh tunnel limits those who use it" {
    alice_starts "$(example recipes.md 'ssh -N')" 2>said
    await listens 8080
    downloads_at 500 sync.out 'FROM=http://localhost:8080 ./sync'
    assert_equal "$(<said)" ''
}

@test "a login session is limited and prints no warning, and a bad setting locks nobody out" {
    need ssh-agent su passwd
    local login='ssh -qtt example.org <typed'
    alice "$(example recipes.md 'set session')"
    example_block recipes.md 'LIMITED' >.profile
    printf '%s\n' 'eval "$(ssh-agent)"; ssh-add -l; ssh-agent -k; su --version; passwd --status' \
        './sync; bwthrottlectl status session --json >status' 'exit' >typed
    serve 560K
    quietly "$login"
    got sync.out
    assert_output --partial 'The agent has no identities'
    assert_equal "$(jq '.down | .limit == 1048576 and .bytes > 573440 and .waited_ms > 250' status)" true

    echo 'rate = fast' >.config/bwthrottle/config
    printf '%s\n' 'echo "in: $((1 + 1))"' exit >typed
    run -0 alice "$login"
    assert_output --partial 'in: 2'
}
