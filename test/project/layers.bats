#!/usr/bin/env bats
# scripts/check-layers, on a copy of the sources with one fault added.

load ../support/helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir build
    cp -a "$ROOT"/{Makefile,cli,core,scripts,shim} .
    cp -a "$BUILD/obj" build
}

# assert_refused FILE LINE MESSAGE
assert_refused() {
    mkdir -p "${1%/*}"
    echo "$2" >>"$1"
    run -1 env BUILD=build scripts/check-layers
    assert_line --partial "$3"
}

@test "the sources keep to their layers" {
    run -0 env BUILD=build scripts/check-layers
}

@test "an include from a later folder is refused" {
    assert_refused core/tokens/bucket.c '#include "core/policy/values.h"' "includes core/policy/values.h"
}

@test "a symbol from a later folder is refused, also without an include" {
    assert_refused shim/sys/new.c 'void life_leave(void), f(void); void f(void) { life_leave(); }' \
        "uses life_leave of shim/process/life.c"
}

@test "core may not call a function that the shim hooks" {
    assert_refused core/shared/new.c 'int close(int), f(void); int f(void) { return close(3); }' \
        "uses close of shim/hooks/"
}

@test "a pure folder may not call the system" {
    assert_refused core/retry/new.c 'int getpid(void), f(void); int f(void) { return getpid(); }' \
        "calls getpid"
}

@test "only the hooks export names" {
    assert_refused shim/ready/new.c '__attribute__((visibility("default"))) int leaked = 1;' \
        "exports leaked"
}

@test "a new folder must be given its place" {
    assert_refused core/extra/new.c 'int extra;' "is in no folder"
}

@test "the relay's folders keep their order, and no command uses the shim" {
    assert_refused cli/relay/udp/udp.h '#include "cli/relay/tcp/link.h"' "includes cli/relay/tcp/link.h"
    assert_refused cli/sys/process.h '#include "shim/sys/real.h"' "the shim's alone"
}
