#!/usr/bin/env bats
# Profiles, and the launcher under the name trickle.

load ../support/helpers
load ../support/pools

# config TEXT: with printf's escapes.
config() {
    export XDG_CONFIG_HOME=$PWD
    mkdir -p bwthrottle
    printf '%b' "$1" >bwthrottle/config
}

# limits [NAME=VALUE...] LAUNCHER ARGUMENT...: prints the limits that a command gets, as UP:DOWN.
limits() {
    rm -f stats
    BWTHROTTLE_STATS=stats env "$@" true
    tail -n 1 stats | jq -r '"\(.up.limit):\(.down.limit)"'
}

@test "a profile limits a download, under either engine" {
    local engine
    need_relay
    serve 200K
    config '[backup]\ndown = 400k\n'
    for engine in preload relay; do
        timed "$BWTHROTTLE" --engine $engine --profile backup "$PROGRAMS/download" "$PORT" >copy
        cmp served copy
        assert_took_about 450
    done
}

@test "each setting may be a profile's only key, and a wrong value never crashes" {
    local key value
    for key in $("$BWTHROTTLE" --help | sed '/^The launcher/q' | sed -nE 's/^ +(-., )?--([a-z-]+).*/\2/p'); do
        for value in 1 :80; do
            config "$key = $value"
            run "$BWTHROTTLE" --explain
            assert_regex "$key = $value: $status" ': (0|125)$'
        done
    done
    config 'except = :22\nonly = :22, :80\nrate = 1kB'
    run -0 "$BWTHROTTLE" --explain 192.0.2.1:80
    assert_line --regexp '^gets +1000 B/s'
    run -0 "$BWTHROTTLE" --explain 192.0.2.1:81
    assert_line --regexp '^gets +unlimited'
}

@test "flags beat variables, which beat the named profile, which beats the default" {
    config '[default]\nup=1kB\ndown=2kB\n[one]\ndown=3kB\n[both]\nrate=4kB\n[timed]\nschedule=00:00,5kB\n[empty]'
    assert_equal "$(limits "$BWTHROTTLE")" 1000:2000
    assert_equal "$(limits "$BWTHROTTLE" --profile empty)" 1000:2000
    assert_equal "$(limits "$BWTHROTTLE" --profile one)" 1000:3000
    assert_equal "$(limits "$BWTHROTTLE" --profile both)" 4000:4000
    assert_equal "$(limits "$BWTHROTTLE" --profile timed)" 5000:5000
    assert_equal "$(limits BWTHROTTLE_RATE=6kB "$BWTHROTTLE" --profile one)" 6000:6000
    assert_equal "$(limits BWTHROTTLE_UP=6kB "$BWTHROTTLE" --profile timed)" 6000:5000
    assert_equal "$(limits BWTHROTTLE_UP=6kB "$BWTHROTTLE" --profile timed -u 7kB)" 7000:5000
    assert_equal "$(limits "$BWTHROTTLE" --config /dev/null -d 8kB)" null:8000
    assert_equal "$(limits "$BWTHROTTLE" --config <(echo rate=9kB))" 9000:9000
    assert_equal "$(limits LD_PRELOAD="$LIBRARY")" null:null
}

@test "--explain says where each setting came from" {
    config '[default]\nexcept=lan\npool=all\nburst=1s\n[backup]\nup=1M\npool=\nstats=~/totals\n'
    HOME=/home/me BWTHROTTLE_BURST=2s run -0 "$BWTHROTTLE" --profile backup -d 2M --explain
    assert_line "up              from $PWD/bwthrottle/config:6: [backup] up"
    assert_line "except          from $PWD/bwthrottle/config:2: [default] except"
    assert_line "burst           from the variable BWTHROTTLE_BURST"
    assert_line "down            from the flag --down"
    assert_line 'statistics      "/home/me/totals"'
    refute_line --regexp '^pool'
}

@test "a file means the same however it was saved or typed" {
    local text expected
    config '[backup]\nper-conn=1M\nrules=lan=5k;:443=6k\nexcept=udp\n'
    expected=$("$BWTHROTTLE" --profile backup --explain | grep -v ' from ')
    while read -r text; do
        config "$text"
        assert_equal "$("$BWTHROTTLE" --profile backup --explain 2>&1 | grep -v ' from ')" "$expected"
    done <<'END'
\xef\xbb\xbf[backup]\r\nper-conn=1M\r\nrules=lan=5k;:443=6k\r\nexcept=udp\r\n
# mine\r[backup]\rper-conn=1M\rrules=lan=5k;:443=6k\rexcept=udp
[ BackUp ] ; nightly\nPER_CONN : 1m # slow\nRules = LAN=5k ; :443=6k ; the web\nExcept=UDP ; calls
[backup]\n\t--per-conn = "1M"\n\trules = lan=5k\n\trules = :443=6k\n\texcept\xc2\xa0=\xc2\xa0udp\n
[backup]\nrules =\n  lan=5k # home\n  # and\n\n  :443=6k\n[other]\n[backup]\nper-conn=1M ; 2 of them\nexcept=udp
END
}

@test "a bad line is refused with its file, its number and the reason" {
    local text reason
    while IFS='|' read -r text reason; do
        config "$text"
        run -125 "$BWTHROTTLE" --rate 1M touch ran
        assert_output --partial "$PWD/bwthrottle/config:$reason"
    done <<'END'
[a]\r\n\r\nrate = 10mb\r\n|3: rate="10mb": the unit is ambiguous
[a]\nraet = 1M|2: unknown key "raet"; did you mean rate?
[a]\n\x1b[2J = 1M|2: unknown key "\x1b[2J"; the keys are
[a]\nrate 1M\nup = x|2: a line is KEY = VALUE
[a]\nrate|2: a line is KEY = VALUE
[a]\nrate =|2: rate="": the value is missing
[a\nrate = 1M|1: a heading is
[a] rate = 1M|1: a heading is
[a]\nrate = 1M\n[A]\nrate = 2M|4: rate is given on line 2 too
[a]\nschedule = 08:00,1M\nup = 2M|3: the schedule on line 2
[a]\nrules = lan=1M\n  wan=2M|3: rules="wan=2M"
\xff\xfe[\0a\0]\0|1: this is not UTF-8
END
    assert [ ! -e ran ]
}

@test "an unknown profile lists the known ones, and a missing file is named" {
    config '[backup]\n[lte]\nrate=1M'
    run -125 "$BWTHROTTLE" --profile bakup true
    assert_output --partial 'no profile "bakup" in '"$PWD/bwthrottle/config, which has backup, lte"
    run -125 "$BWTHROTTLE" --config absent true
    assert_output --partial "absent: No such file"
    run -125 "$BWTHROTTLE" --config . true
    assert_output --partial "Is a directory"
    XDG_CONFIG_HOME='' HOME=$PWD run -125 "$BWTHROTTLE" --profile backup true
    assert_output --partial "$PWD/.config/bwthrottle/config: No such file"
}

@test "a large file is read quickly, and an endless one refused" {
    seq 40000 | sed 's/.*/[p&]\nrate=&kB/' >many
    timed run -0 "$BWTHROTTLE" --config many --profile P39999 --explain
    assert_line --regexp '^down +40 MB/s|^down .*39999000'
    assert_elapsed 0 2000
    run -125 "$BWTHROTTLE" --config <(yes '# more') true
    assert_output --partial "the file is too long; the most is 1 MiB"
    run -125 "$BWTHROTTLE" --config <(echo except=lan && yes '  lan') true
    assert_output --partial "the list is too long"
}

@test "several profiles apply in order, from flags, the variable or one another" {
    config '[a]\nup=1kB\ndown=2kB\n[b]\ndown=3kB\n[c]\nprofile=a, b\nup=4kB\n[d]\nprofile=d,a\n[x,y]\nup=5kB'
    assert_equal "$(limits "$BWTHROTTLE" --profile a --profile b)" 1000:3000
    assert_equal "$(limits "$BWTHROTTLE" --profile b,a)" 1000:2000
    assert_equal "$(limits BWTHROTTLE_PROFILE=a "$BWTHROTTLE" --profile b)" 1000:3000
    assert_equal "$(limits "$BWTHROTTLE" --profile c)" 4000:3000
    assert_equal "$(limits "$BWTHROTTLE" --profile d)" 1000:2000
    assert_equal "$(limits "$BWTHROTTLE" --profile x,y)" 5000:null
    BWTHROTTLE_PROFILE=a run -1 "$BWTHROTTLE" printenv BWTHROTTLE_PROFILE
    run -0 preloaded BWTHROTTLE_PROFILE=a true
    assert_output --partial "no effect with the library alone"
}

stored_count() {
    sed -n 's/^used //p' ".local/state/bwthrottle/$1.cap"
}

@test "a profile's cap counts a job that names another pool, or a quota of its own" {
    local flags count=0
    serve 1000
    config '[default]\npool=lte\nquota=1GB/month\n[backup]\npool=backup\nrate=1M\n[wifi]\npool=wifi\nquota=2GB/month'
    for flags in "--quota 1MB" "--pool other" "--profile backup" "--pool= --rate 1M" "--pool other --engine relay"; do
        [[ $flags != *relay ]] || need_relay
        # shellcheck disable=SC2086 # several words
        # shellcheck disable=SC2016 # the inner shell expands it
        "$BWTHROTTLE" $flags --log error sh -c '"$0" "$1"; true' "$PROGRAMS/download" "$PORT" | cmp served -
        assert_equal "$(stored_count lte)" $((count += 1000))
    done
    assert_equal "$(cd .local/state/bwthrottle && echo ./*.cap)" ./lte.cap
    "$BWTHROTTLE" --profile wifi "$PROGRAMS/download" "$PORT" >copy
    assert_equal "$(stored_count lte) $(stored_count wifi)" "$count 1000"
    config '[lte]\npool=lte\n[backup]\npool=backup\nrate=1M'
    "$BWTHROTTLE" --profile lte --profile backup "$PROGRAMS/download" "$PORT" >copy
    assert_equal "$(stored_count lte)" $((count += 1000))
    config '[default]\npool=lte'
    "$BWTHROTTLE" --pool other --rate 1M "$PROGRAMS/download" "$PORT" >copy
    "$BWTHROTTLE" --pool wifi "$PROGRAMS/download" "$PORT" >copy
    "$BWTHROTTLE" --pool other --rate 1M --quota off "$PROGRAMS/download" "$PORT" >copy
    assert_equal "$(stored_count lte) $(stored_count wifi)" "$((count + 1000)) 2000"
}

@test "a cap in [default] without a pool is refused for a name that has none yet" {
    "$BWTHROTTLE" --pool lte --quota 1GB/month true
    config 'quota = 1GB/month'
    "$BWTHROTTLE" --pool lte true
    run -125 "$BWTHROTTLE" --pool other true
    assert_output --partial "config:1: [default] quota: every pool would get this cap once more"
}

@test "~ works in the launcher's own paths, and 3g gets its hint wherever a rate stands" {
    local flag
    echo rate=1M >mine
    "$BWTHROTTLE" --config=~/mine --summary=~/runs true
    assert_equal "$(jq .down.limit runs)" 1048576
    for flag in --rules=:443=3g '--schedule=00:00,1M 08:00,3G' --rate=1M:3g --per-conn=3g; do
        run -0 "$BWTHROTTLE" "$flag" true
        assert_output --partial "use --network 3g"
    done
    run -0 "$BWTHROTTLE" --rules :443=13g true
    assert_output ""
}

@test "as trickle it takes KiB/s and bundled flags, and leaves the command's own alone" {
    ln -s "$BWTHROTTLE" trickle
    serve 200K
    timed ./trickle -sd 400 -w 512 -t 0.1 -l10 "$PROGRAMS/download" "$PORT" >copy
    cmp served copy
    assert_took_about 450
    assert_equal "$(limits ./trickle -s -u20 -d 0.5 --)" 20480:512
    assert_equal "$(limits ./trickle -u 0 -d 1M)" null:1048576
    run -0 ./trickle -su 5 echo -d -V
    assert_output "-d -V"
    run -0 ./trickle -vsu 5 true
    assert_output --partial "running"
    run -0 ./trickle -V
    assert_output --partial "bwthrottle"
    run -125 ./trickle -s -d fast true
    assert_output --partial 'trickle -d "fast": not a number'
    run -125 ./trickle -x true
    run -125 ./trickle --rate 5 true
    assert_output --partial 'no flag "--rate"'
    assert_equal "$(./trickle --help)" "$(./trickle -h)"
    run -125 ./trickle -s -d 5
}

@test "as trickle without -s, a pool stands for the daemon, and the command's own rate applies too" {
    need_ctl
    ln -s "$BWTHROTTLE" trickle
    "$BUILD/bwthrottlectl" set trickled --rate 10k
    "$BUILD/bwthrottlectl" set office --rate 30k
    assert_equal "$(limits ./trickle)" 10240:10240
    assert_equal "$(limits ./trickle -u 5 -d 20)" 5120:10240
    assert_equal "$(limits ./trickle -s -d 20)" null:20480
    assert_equal "$(limits ./trickle -n "$PWD/office.sock")" 30720:30720
    run -0 ./trickle -n "$PWD/other.sock" -d 20 true
    assert_output --partial "bwthrottlectl set other"
    rm -r pools/*
    assert_equal "$(limits ./trickle)" 10240:10240
    "$BUILD/bwthrottlectl" remove trickled
    run -0 ./trickle -d 20 true
    assert_output --partial "no pool trickled to join, so the command works independently"
    run -0 ./trickle -s -d 20 true
    assert_output ""
}

@test "as trickle, -L adds milliseconds to a round trip" {
    need_relay
    ln -s "$BWTHROTTLE" trickle
    serve 1
    timed ./trickle -sL 300 "$PROGRAMS/download" "$PORT" >copy
    cmp served copy
    assert_elapsed 290 1200
}

@test "a cap's directory is the same from everywhere, however the home directory is spelt" {
    local home
    export HOME=$PWD/home
    # shellcheck disable=SC2016,SC2088 # as cron and systemd hand them on
    for home in '~' '$HOME' '${HOME}'; do
        config "[default]\nstate-dir = $home/caps\n"
        "$BWTHROTTLE" --pool lte --quota 1GB/month true
        rm home/caps/lte.cap
        BWTHROTTLE_STATE_DIR=$home/caps BWTHROTTLE_POOL=lte BWTHROTTLE_QUOTA=1GB/month \
            LD_PRELOAD=$LIBRARY env true
        rm home/caps/lte.cap
    done
    config '[default]\nstate-dir = caps\n'
    run -125 "$BWTHROTTLE" --rate 1M true
    assert_output --regexp 'config:2: .*each working directory would get a cap of its own'
    run -0 env -u HOME "$BWTHROTTLE" --config /dev/null --stats=~/totals --explain
    assert_line "statistics      \"$(getent passwd "$EUID" | cut -d: -f6)/totals\""
}

@test "keys that contradict each other are refused with the line of one" {
    config '[default]\nquota-reset=15\n[daily]\npool=lte\nquota=1GB/day\n'
    run -125 "$BWTHROTTLE" --profile daily true
    assert_output --partial 'config:2: [default] quota-reset="15"'
}

@test "trickle in the daemon's pool follows the default profile, with one summary" {
    config "[default]\nsummary = $PWD/runs\nexcept = loopback\n"
    serve 200K
    ln -s "$BWTHROTTLE" trickle
    "$BUILD/bwthrottlectl" set trickled --rate 1k
    timeout 20 ./trickle -d 300 "$PROGRAMS/download" "$PORT" | cmp served -
    assert_equal "$(jq -r .program runs)" download
}
