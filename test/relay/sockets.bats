#!/usr/bin/env bats
# What a program sees of its sockets under the relay. The scenarios are in *.py.

load ../support/helpers
load helpers

@test "a client sees its real addresses, also through an epoll set and a duplicate" {
    like_the_kernel connecting client_addresses
}

@test "a server sees its real addresses, blocking or not" {
    like_the_kernel connecting server_addresses
}

@test "a bind applies to the real connection" {
    like_the_kernel connecting bound
}

@test "addresses and binds are real over IPv6" {
    need_ipv6
    like_the_kernel connecting client_addresses_ipv6
    like_the_kernel connecting server_addresses_ipv6
    like_the_kernel connecting bound_ipv6
}

@test "a socket bound to a device connects, and an unreachable host gives its own error" {
    need ip
    need_ipv6
    need_namespaces
    AROUND="unshare -Urn" like_the_kernel connecting other_interface
}

@test "options set before and after a connect apply to the real connection" {
    like_the_kernel connecting options
}

@test "a refused or malformed connect gives the kernel's error, and the socket can try again" {
    like_the_kernel connecting refused
}

@test "slow connects stay pending, hold up no other, and end in their real outcome" {
    like_the_kernel connecting slow_connects
}

@test "a socket may change its number while it connects" {
    like_the_kernel connecting moved_while_connecting
}

@test "a connect that the program gives up stops trying" {
    like_the_kernel connecting abandoned_connect
}

@test "blocking calls obey their timeouts, signals and SA_RESTART" {
    like_the_kernel connecting timeouts_and_signals
}

@test "a storm of signals loses no connection and leaks no descriptor" {
    like_the_kernel connecting signal_storm
}

@test "an accept without a free descriptor leaves the connection queued" {
    like_the_kernel connecting no_room_for_descriptor
}

@test "connections to an inherited listener are relayed" {
    like_the_kernel connecting inherited_listener --stats stats
    assert_equal "$(jq -c '[.up.bytes, .down.bytes]' stats)" '[60000,60000]'
}

@test "a half-closed connection still receives" {
    like_the_kernel streams half_close
}

@test "a peer's reset comes after its data, and is never a clean end" {
    like_the_kernel streams reset_by_peer --down 100k
}

@test "a peer's reset fails a blocked write" {
    like_the_kernel streams reset_during_write
}

@test "a reset from a program of the same job has come by the time that its close returns" {
    like_the_kernel streams own_reset
}

@test "a writer that asks for a small buffer does not get far ahead of its peer" {
    scenario streams small_buffers --rate 1G
}

@test "the program's reset reaches the peer" {
    like_the_kernel streams reset_by_program
}

@test "urgent data stays urgent" {
    like_the_kernel streams urgent_data
}

@test "TCP Fast Open is limited too" {
    scenario streams fast_open --stats stats
    assert_equal "$(jq .up.bytes stats)" 180000
}

@test "Unix sockets keep their credentials, and move data while the relay is stopped" {
    like_the_kernel streams unix_sockets
}

@test "what the command wrote is delivered before the launcher returns" {
    scenario streams delivery --rate 20k
}

@test "a socket that is closed during a pause loses nothing" {
    need_ctl
    scenario streams closed_while_paused --rate 100k --pool "relay-$SRANDOM"
}

@test "nor does one whose buffers a high limit had made as large as they get" {
    need_ctl
    scenario streams closed_while_paused --rate 100M --pool "relay-$SRANDOM"
}

@test "short writes during a pause close the window, and lose no segment" {
    need_ctl
    scenario streams short_writes_while_paused --rate 100M --pool "relay-$SRANDOM"
}

@test "an uploader is held near the limit" {
    scenario streams run_ahead --rate 200k
}

@test "a connection that began under a low limit speeds up when it is lifted" {
    need_ctl
    scenario streams raised_limit --rate 2k --pool "relay-$SRANDOM"
}

@test "a descendant that outlives the command stays connected and limited, then the relay ends" {
    scenario supervision descendant --rate 100k
}

@test "the relay's death resets both sides" {
    scenario supervision relay_death --rate 1M
    assert_output --partial "the relay has died"
}

@test "no other socket can reach a link or take its address" {
    scenario supervision strangers --rate 1M
}

@test "whoever gets the port of a connect that was given up does not get its connection" {
    need ip
    need_namespaces
    AROUND="unshare -Urn" scenario supervision port_given_up --rate 1M
}

@test "a connection passed in over a Unix socket is reported, though no call names it" {
    scenario supervision passed_in --rate 1M
}

@test "a job reads its terminal, stops, continues and is interrupted" {
    scenario supervision terminal --rate 1M
}

@test "a quota cuts a connection at the exact byte, with EDQUOT" {
    scenario supervision quota --quota 30000 --stats stats
    assert_equal "$(jq '.up.bytes + .down.bytes' stats)" 30000
}

@test "bytes that the quota cuts off after the command has ended fail the launcher" {
    scenario supervision quota_after_exit --quota 2000 --rate 4k
    assert_output --partial "before all that the command wrote was sent"
}

@test "5 of 200 connects to a closed port go out under a budget of 20" {
    scenario supervision retry_budget --retry-capacity 20 --retry-window 600s --stats stats
    assert_equal "$(jq -c '.retry | [.attempts, .retries, .refusals]' stats)" '[200,4,195]'
}

@test "a connect that was given up counts as a timeout" {
    scenario supervision retry_after_giving_up --retry-capacity 20
}

@test "names resolve, without a warning" {
    need ip busybox
    need_namespaces
    AROUND="unshare -Urnm" like_the_kernel supervision name_lookup
}
