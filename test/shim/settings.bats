#!/usr/bin/env bats
# Settings as a preloaded program meets them. Every spelling is in test/core/unit/values.c.
# shellcheck disable=SC2154 # bats sets $stderr and $stderr_lines

load ../support/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# limits_of NAME=VALUE...: prints the limits up and down, as the STATS line gives them.
limits_of() {
    rm -f stats
    preloaded BWTHROTTLE_STATS=stats "$@" true
    jq -r '"\(.up.limit) \(.down.limit)"' stats
}

fetch() {
    start_peer http .
    random_file file "$1"
    run --separate-stderr preloaded "${@:2}" curl -sS -o copy "http://127.0.0.1:$PORT/file"
}

@test "each family of units gives its number of bytes" {
    assert_equal "$(limits_of BWTHROTTLE_RATE=65536:1.5M)" "65536 1572864"
    assert_equal "$(limits_of 'BWTHROTTLE_RATE=2MB/s:8 Mbps')" "2000000 1000000"
    assert_equal "$(limits_of BWTHROTTLE_RATE=off:1T)" "null 1099511627776"
}

@test "a value from a .env file saved on Windows works in any locale" {
    assert_equal "$(limits_of LC_ALL=de_DE.UTF-8 BWTHROTTLE_RATE=$'"1.5 kB/s"\r')" "1500 1500"
}

@test "UP and DOWN beat RATE, and an empty variable is an unset one" {
    assert_equal "$(limits_of BWTHROTTLE_UP=1k BWTHROTTLE_DOWN= BWTHROTTLE_RATE=2k)" "1024 2048"
}

@test "a bad value stops the program before main, with status 125 and one line" {
    local setting
    for setting in RATE=fast UP=-1 DOWN=2T BURST=0 POOL=../x PER_CONN=pause PER_HOST=0.5 QUOTA=0 \
        QUOTA_RATE=0 RETRY_CAPACITY=inf RETRY_WINDOW=soon RCVBUF=1M IO_URING=no LOG=loud; do
        run -125 --separate-stderr preloaded "BWTHROTTLE_$setting" touch ran
        assert_output ""
        assert_equal "${#stderr_lines[@]}" 1
        assert_regex "$stderr" "^bwthrottle: BWTHROTTLE_${setting%%=*}=\"${setting#*=}\": "
    done
    assert [ ! -e ran ]
}

@test "a refusal is printed even when messages are off" {
    run -125 limited 10mb BWTHROTTLE_LOG=off true
    assert_output --partial "10Mbit for bits or 10MB for bytes"
}

@test "a bad entry of a list is refused with its position" {
    run -125 preloaded BWTHROTTLE_RULES=$'lan=1M\nexample..org=2M' true
    assert_output --partial 'entry 2 at line 2, column 1, "example..org=2M": '
    run -125 preloaded BWTHROTTLE_SCHEDULE='08:00,1M 12:00,512' true
    assert_output --partial 'entry 2 at column 10, "12:00,512": a bare number is ambiguous'
}

@test "a quoted value cannot drive the terminal" {
    run -125 limited $'\e[2J\nx' true
    assert_output --partial 'BWTHROTTLE_RATE="\x1b[2J\nx"'
}

@test "an unknown variable and a hidden rule are warnings, and the program runs" {
    run -0 --separate-stderr preloaded BWTHROTTLE_RAET=1M BWTHROTTLE_RULES='lan=1M;10.0.0.1=2M' \
        echo ran
    assert_output ran
    assert_regex "${stderr_lines[0]}" 'BWTHROTTLE_RAET.*did you mean BWTHROTTLE_RATE\?'
    assert_regex "${stderr_lines[1]}" 'rule 2 .* hidden by rule 1'
}

@test "LOG silences warnings and LOG_FILE takes them" {
    run -0 preloaded BWTHROTTLE_RAET=1M BWTHROTTLE_LOG=error true
    assert_output ""
    echo before >log
    run -0 preloaded BWTHROTTLE_RAET=1M BWTHROTTLE_LOG_FILE=log true
    assert_output ""
    assert_regex "$(<log)" $'^before\n.*BWTHROTTLE_RAET'
}

@test "a good run prints nothing and appends one line of JSON" {
    echo '{}' >stats
    fetch 100K BWTHROTTLE_DOWN=400k BWTHROTTLE_STATS=stats
    assert_success
    assert_equal "$output$stderr" ""
    cmp file copy
    jq -se 'length == 2 and (.[1] | .program == "curl" and .up.limit == null and .up.bytes > 0 and
        .down.bytes > 102400 and .down.bytes < 103000 and .down.waited_ms > 0)' stats
}

@test "STATS=- prints a readable line on stderr" {
    fetch 1M BWTHROTTLE_STATS=-
    assert_output ""
    assert_regex "$stderr" '^bwthrottle: "curl" .* down 1 MiB \(unlimited\)$'
}

@test "a relative STATS file stays put when the program changes directory" {
    mkdir elsewhere
    preloaded BWTHROTTLE_STATS=stats "$PYTHON" -Sc 'import os; os.chdir("elsewhere")'
    assert [ -s stats ]
}
