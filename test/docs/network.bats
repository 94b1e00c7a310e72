#!/usr/bin/env bats
# The examples of network.md and test-recipes.md.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load stage

# Its `make test` notes in the file "connects" how many milliseconds a connect took.
write_makefile() {
    printf 'test:\n\t@curl -sSfo /dev/null -w "%%{time_connect}\\n" http://example.org/big.iso | jq ". * 1000 | floor" >>connects\n' >Makefile
}

@test "a preset and a link of one's own slow a command" {
    serve 1K
    write_makefile
    quietly "$(example README.md '--network')"
    assert_time "$(<connects)" 150 230
    quietly "$(example network.md 'slow-4g curl')"
    got big.iso
    assert_elapsed 450 1000
    quietly "BWTHROTTLE_NETWORK_SEED=1 $(example network.md '--jitter')"
    got app.out
    assert_elapsed 340 800
}

@test "the network and its rules change while the job runs" {
    # It fetches each address that it is sent, and answers with curl's status and the time to connect.
    printf '#!/bin/sh\nwhile read -r url patience <ask; do curl -sm ${patience:-15} -o app.out -w "%%{exitcode} %%{time_connect}" "$url" >tell; done\n' >app
    mkfifo -m 666 ask tell
    fetch() { echo "http://example.org:$1/big.iso ${2-}" >ask && cat tell; }
    serve 1K
    alice_starts "$(example network.md '--network cable') wait"
    await holds demo '.network.preset == "cable"'
    quietly "$(example network.md '--network 3g --loss')"
    holds demo '.network | .preset == "3g" and .loss_percent == 2'
    quietly "$(example network.md '--network off')"
    assert_regex "$(fetch 80)" '^0 0\.[0-2]'
    quietly "$(example network.md 'offline demo --match')"
    assert_regex "$(fetch 5432), $(fetch 80)" '^7 .*, 0 '
    quietly "$(example network.md 'online demo --match')"
    assert_regex "$(fetch 5432)" '^0 '
    quietly "$(example network.md 'offline demo$')"
    assert_regex "$(fetch 80)" '^7 '
    quietly "$(example network.md 'online demo$')"
    assert_regex "$(fetch 5432)" '^0 '

    echo ftp://example.org:5432/ >ask # it waits for a greeting that never comes
    background cat tell >told
    await grep -q ':1538 01 ' "/proc/$STAGE_PID/net/tcp"
    sleep 0.1
    quietly "$(example network.md 'reset demo')"
    wait "$PID"
    assert_regex "$(<told)" '^56 '
    quietly "$(example network.md '--latency 2s')"
    assert_regex "$(fetch 5432 1), $(fetch 80 1)" '^28 .*, 0 '
    quietly "$(example network.md 'unset demo')"
    assert_regex "$(fetch 5432)" '^0 0\.'
}

@test "each dependency has its own network" {
    serve 100K
    timed alice "FROM=http://example.org:5432 $(example network.md 'pay.example')"
    got app.out
    assert_elapsed 10 1000
    run -56 alice "FROM=https://pay.example $(example network.md 'pay.example')"
    assert_between "$(stat -c %s app.out)" 32768 65536
}

@test "a scenario is accepted, and a trace sets the rate" {
    serve 1K
    example_block network.md '30s   repeat' >train.txt
    quietly "$(example network.md '--scenario')"
    assert_elapsed 120 600
    echo 10 | tee lte.up >lte.down
    serve 75000
    quietly "$(example network.md '--trace-up')"
    got app.out
    assert_took_about 580 200
}

@test "CI runs a suite on three links, without privileges and under a container's filter" {
    serve 1K
    write_makefile
    example_block test-recipes.md 'SEED' >ci.sh
    quietly 'SEED=1 withhold container sh ci.sh'
    assert_output "$(printf 'network %s, SEED=1\n' cable slow-4g 3g)"
    mapfile -t lines <connects
    assert_time "${lines[0]}" 8 120
    assert_time "${lines[1]}" 130 250
    assert_time "${lines[2]}" 380 500
}
