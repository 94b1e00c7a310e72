# The library's exports against libc's, and the scenarios of calls.bats as 32-bit programs.

export BATS_TEST_TIMEOUT=300
load ../support/helpers

SUSPECTS='read|write|send|recv|splice|^tee$|copy_file|poll|select|sock|accept|connect|listen'
SUSPECTS+='|shutdown|close|dup|fcntl|ioctl|syscall|dprintf|fdopen|reopen|fd$|aio_|lio_|uring'
SUSPECTS+='|daemon|login_tty|forkpty|rcmd|rexec|rresvport|res_n?(query|search)'
SUSPECTS+='|exec|spawn|^system$|popen|wordexp|dlm?open'

exports_of() {
    nm --dynamic --defined-only "$1" |
        awk '$2 ~ /[TWi]/ && $3 !~ /GLIBC_PRIVATE/ { sub(/@.*/, "", $3); print $3 }' | sort -u
}

libc_exports() {
    exports_of "$(ldd "$LIBRARY" | awk '$1 ~ /^libc\.so/ { print $3 }')"
}

words_of() {
    grep -v '^#' "$BATS_TEST_DIRNAME/$1" | tr -s ' ' '\n' | grep . | sort -u
}

assert_exports_are_the_hooks() {
    local exported
    exported=$(nm --dynamic --defined-only "$LIBRARY" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort -u)
    # Beside the hooks, one name lets a program built with ASan start with the shim loaded first.
    run -0 comm -13 <(words_of hooked.txt) - <<<"$exported"
    assert_output __asan_default_options
    run -0 comm -23 <(comm -12 <(words_of hooked.txt) <(libc_exports)) - <<<"$exported"
    assert_output ''
}

assert_no_name_is_missed() {
    local name pattern patterns names missed=()
    mapfile -t patterns < <(words_of unhooked.txt)
    pattern="@($(IFS='|' && echo "${patterns[*]}"))"
    mapfile -t names < <(comm -23 <(libc_exports | grep -E "$SUSPECTS") <(exports_of "$LIBRARY"))
    assert [ "${#names[@]}" -gt 50 ]
    for name in "${names[@]}"; do
        # shellcheck disable=SC2053 # it is a pattern
        [[ $name == $pattern ]] || missed+=("$name")
    done
    ((${#missed[@]} == 0)) || fail "neither hooked nor in test/shim/unhooked.txt: ${missed[*]}"
}

# Builds the library and the named programs, which use the time64 names, unoptimised to save time.
use_32_bits() {
    local programs=("${@/#/$BUILD/time64/test/}")
    need_32_bits
    LIBRARY=$BUILD/time64/libbwthrottle.so
    PROGRAMS=$BUILD/time64/test
    nice make -s -C "$ROOT" BUILD="$BUILD/time64" CC='cc -m32' CFLAGS=-O0 \
        CPPFLAGS="-idirafter /usr/include/$(cc -print-multiarch)" \
        TEST_FLAGS='-D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64' "$LIBRARY" "${programs[@]}"
}

@test "the library exports exactly its hooks" {
    assert_exports_are_the_hooks
}

@test "each name in libc that could touch a socket is hooked, or listed with a reason" {
    assert_no_name_is_missed
}

@test "as 32-bit the library exports exactly its hooks, and misses no name" {
    use_32_bits
    assert_exports_are_the_hooks
    assert_no_name_is_missed
}

@test "as 32-bit with 64-bit time every call that moves bytes is limited" {
    use_32_bits transfer_calls
    run -0 nm --dynamic "$PROGRAMS/transfer_calls"
    assert_output --partial __recvmmsg64
    run -0 limited 200000 BWTHROTTLE_BURST=4096 "$PROGRAMS/transfer_calls"
}

@test "as 32-bit with 64-bit time a starved socket keeps timeouts and holds up nothing else" {
    use_32_bits starved
    run -0 limited 1000 BWTHROTTLE_BURST=512 "$PROGRAMS/starved"
}
