#!/usr/bin/env bats
# Connections that a relayed program inherits.
# shellcheck disable=SC2016 # the inner shells expand their own arguments

load ../support/helpers
load helpers

# job WRAPPER FLAG... SCRIPT: a bash script whose descriptor 7 is a connection to PORT.
job() {
    need busybox
    # shellcheck disable=SC2086 # its words are meant to split
    "${AS_USER[@]}" $1 "$STAGE/bwthrottle" "${@:2:$#-2}" bash -c \
        "exec 7<>/dev/tcp/127.0.0.1/$PORT; ${*: -1}; exit"
}

@test "a download on one is limited, in a container too" {
    random_file file 200K
    start_peer source file
    for wrapper in env "$STAGE/withhold container"; do
        timed run -0 job "$wrapper" --rate 400k 'busybox cat <&7 >got'
        assert_output ""
        cmp got file
        assert_took_about 450
    done
}

@test "so is an upload, which stays in order with what the shell writes around it" {
    random_file file 100K
    start_peer echo
    timed run -0 job env --up 200k 'head -c 102406 <&7 >got & printf one >&7; busybox cat file >&7
        printf two >&7; wait'
    assert_output ""
    cat <(printf one) file <(printf two) | cmp - got
    assert_took_about 450
}

@test "each reader in turn gets the bytes that the last has left" {
    random_file file 300K
    start_peer source file
    for wrapper in env "$STAGE/withhold container"; do
        run -0 job "$wrapper" --rate 10M '{
            for size in 1 700 5000 100000; do
                busybox dd bs=$size count=1 iflag=fullblock status=none
                busybox true
                dd bs=$size count=1 iflag=fullblock status=none
            done
            busybox cat; } <&7 >got'
        assert_output ""
        cmp got file
    done
}

@test "a step that only holds one takes nothing from the shell, and pays little" {
    need jq
    random_file file 1M
    start_peer source file
    run -0 job env --rate 2M --stats stats 'busybox sleep 1 & cat <&7 >got; wait'
    assert_output ""
    cmp got file
    assert_between "$(jq -s 'map(.down.bytes) | add' stats)" 1048576 1052672
}

@test "a quota holds on one" {
    random_file file 200K
    start_peer source file
    run job env --quota 50000 'busybox cat <&7 >got'
    assert_failure
    head -c 50000 file | cmp - got
}

@test "its addresses and mode are real, a shutdown reaches the peer, and so does the last close" {
    like_the_kernel streams inherited_connection
}

@test "a peer's reset reaches the program after its data" {
    like_the_kernel streams inherited_reset
}
