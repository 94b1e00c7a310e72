#!/usr/bin/env bats
# Modules that a program loads with dlopen.

load ../support/helpers
load ../support/pools

# Builds ./host, which finds lib/module.so by its own search path, and has it download.
build_host() {
    mkdir lib
    cc -shared -fPIC "$@" "$BATS_TEST_DIRNAME/modules/module.c" -o lib/module.so
    # shellcheck disable=SC2016 # for the loader
    cc -rdynamic "$BATS_TEST_DIRNAME/modules/host.c" -Wl,--enable-new-dtags,-rpath,'$ORIGIN/lib' \
        -ldl -o host
}

@test "a module loaded with RTLD_DEEPBIND is limited, and keeps its own symbols" {
    serve 165K
    for binding in lazy now; do
        rm -rf lib
        build_host "-Wl,-z,$binding"
        timed run -0 limited 300k ./host deep "$PORT"
        assert_output "module 168960"
        assert_took_about 500
    done
}

@test "its constructor is limited too" {
    serve 165K
    build_host
    timed run -0 limited 300k DOWNLOAD_AT_LOAD="$PORT" ./host deep 0
    assert_took_about 500
}

@test "any other module is found by its caller's search path, and bound as ever" {
    serve 1K
    build_host
    run -0 limited 300k ./host plain "$PORT"
    assert_output "host 1024"
}

@test "behind another preloaded library it works, with a warning" {
    serve 1K
    build_host
    cc -shared -fPIC -D_GNU_SOURCE "$BATS_TEST_DIRNAME/modules/lazy_read.c" -ldl -o lazy.so
    run -0 env LD_PRELOAD="$LIBRARY $PWD/lazy.so" BWTHROTTLE_RATE=300k ./host deep "$PORT"
    assert_line --partial "RTLD_DEEPBIND is not limited"
    assert_line "module 1024"
}
