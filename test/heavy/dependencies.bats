#!/usr/bin/env bats
# The Node recipe of docs/test-recipes.md, as it stands there.

load ../support/helpers
load ../docs/pages

setup() {
    local bin=(/usr/lib/postgresql/*/bin)
    need_root
    need_ctl
    need node redis-server jq
    [[ -d $BUILD/npm/node_modules ]] || skip "make test-heavy has not installed pg and redis"
    [[ -x ${bin[0]}/initdb ]] || skip "PostgreSQL is not installed"
    open_directory "$BUILD"/bwthrottle* "$BUILD"/libbwthrottle*.so "$PROGRAMS/withhold"
    cd "$OPEN_DIR" || return
    cp -a "$BUILD/npm/node_modules" .
    need_relay

    export PGHOST=127.0.0.1 PGUSER=test PGDATABASE=postgres PGPORT REDIS_PORT FILE_URL
    PGPORT=$(free_port)
    "${AS_NOBODY[@]}" "${bin[0]}/initdb" -A trust -U test --no-sync database >/dev/null
    background "${AS_NOBODY[@]}" "${bin[0]}/postgres" -D database -h 127.0.0.1 -k "$PWD" 2>/dev/null
    await psql -qc '' 2>/dev/null
    REDIS_PORT=$(free_port)
    background redis-server --bind 127.0.0.1 --port "$REDIS_PORT" --save '' >/dev/null
    await redis-cli -p "$REDIS_PORT" ping &>/dev/null
    random_file file 200K
    start_peer http "$PWD"
    FILE_URL=http://127.0.0.1:$PORT/file
}

@test "a Node service meets a slow database, a restart, a cut download and a tunnel, in a container" {
    example_block test-recipes.md 'node:test' >service.test.js
    run -0 env -u XDG_RUNTIME_DIR PATH="$PWD:$PATH" HOME="$PWD" "${AS_NOBODY[@]}" ./withhold container \
        sh -c "$(example test-recipes.md 'node --test')"
    refute_output --partial "bwthrottle:"
    assert_equal "$(jq -c --arg db ":$PGPORT" '.rules[] | select(.match == $db) | [.faults > .failed_connects, .failed_connects]' summary.json)" '[true,1]'
    assert_equal "$(jq -c '.rules[1] | [.down_bytes, .faults]' summary.json)" '[65536,1]'
}
