# Where glibc has several versions of a hooked function, a program gets the one that it asked for.

export BATS_TEST_TIMEOUT=300
load ../support/helpers

setup() {
    read -ra COMPILER <<<"${TEST_CC:-cc}"
    need "${COMPILER[0]}" nm
    cd "$BATS_TEST_TMPDIR" || return
    # shellcheck disable=SC2016 # for the script
    install /dev/stdin no-format <<<'echo "$LD_PRELOAD" >preloaded'
}

build_probe() {
    "${COMPILER[@]}" -D_GNU_SOURCE -DNAME="$1" -DVERSION="\"$2\"" -w \
        "$BATS_TEST_DIRNAME/versions/probe.c" -o probe
}

# Prints "NAME VERSION" for the hooked names that stand for more than one function in libc.
versions_of_hooks() {
    local libc
    "${COMPILER[@]}" -x c - -o empty <<<'int main(void) { return 0; }'
    libc=$(LD_TRACE_LOADED_OBJECTS=1 ./empty | awk '$1 ~ /^libc\.so/ { print $3 }')
    nm --dynamic --defined-only --with-symbol-versions "$LIBRARY" "$libc" | awk -F '[ @]+' '
        /:$/ { file++ }
        file == 1 { hooked[$3] }
        file == 2 && NF >= 4 && $3 in hooked && !seen[$3, $1]++ { count[$3]++; lines[$3] = lines[$3] $3 " " $4 "\n" }
        END { for (name in count) if (count[name] > 1) printf "%s", lines[name] }'
}

# assert_every_version_is_kept NAME...: those must be among the names.
assert_every_version_is_kept() {
    local name version bare
    versions_of_hooks >versions
    for name; do grep -q "^$name " versions || fail "libc has one $name" || return; done
    while read -r -u 5 name version; do
        build_probe "$name" "$version"
        bare=$(./probe)
        assert_equal "$name@$version: $(limited 1M ./probe 2>/dev/null)" "$name@$version: $bare"
        echo "$name $bare" >>seen
    done 5<versions
    # Each probe does tell the versions apart. Either fclose passes the other's streams on to it.
    assert_equal "$(grep -v '^fclose ' seen | sort | uniq -d)" ""
}

need_x86_64() {
    [[ $HOSTTYPE == x86_64 ]] || skip "the old versions are hooked on x86 alone"
}

use_32_bits() {
    [[ -z ${TEST_CC-} ]] || skip "${TEST_CC##*/} has no 32-bit mode"
    need_32_bits
    COMPILER=(cc -m32 -idirafter "/usr/include/$(cc -print-multiarch)")
    LIBRARY=$BUILD/versions/libbwthrottle.so
    nice make -s -C "$ROOT" BUILD="$BUILD/versions" CC="${COMPILER[*]}" CFLAGS=-O0 "$LIBRARY" "$@"
}

@test "each version of a hooked function behaves as it does without the library" {
    need_x86_64
    assert_every_version_is_kept posix_spawn posix_spawnp
}

@test "as 32-bit each version of a hooked function behaves as it does without the library" {
    use_32_bits
    assert_every_version_is_kept posix_spawn posix_spawnp fdopen fclose popen fcntl
}

@test "as 32-bit stdio on a socket is limited" {
    use_32_bits "$BUILD/versions/test/descriptors"
    run -0 limited 200000 BWTHROTTLE_BURST=4096 "$BUILD/versions/test/descriptors" stream
    assert_line --regexp '^ok [^#]*$'
}

@test "the old posix_spawn hands the limit on, even to an empty environment" {
    need_x86_64
    build_probe posix_spawn GLIBC_2.2.5
    run -0 "$BUILD/bwthrottle" --engine preload --rate 1M ./probe
    grep -q libbwthrottle preloaded
}

@test "a later library's hook without a version is still called" {
    local version
    need_x86_64
    "${COMPILER[@]}" -shared -fPIC -x c - -o later.so <<<'
        #include <errno.h>
        int posix_spawn(void) { return errno = EDOM; }'
    for version in GLIBC_2.2.5 GLIBC_2.15; do
        build_probe posix_spawn "$version"
        run -0 env LD_PRELOAD="$LIBRARY:$PWD/later.so" BWTHROTTLE_RATE=1M ./probe
        assert_line "Numerical argument out of domain"
    done
}
