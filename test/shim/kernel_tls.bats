# Kernel TLS, where the kernel has it: `make test-systems` boots one that does.

export BATS_TEST_TIMEOUT=300
load ../support/helpers

SCENARIOS=("$PYTHON" -BIS "$BATS_TEST_DIRNAME/kernel_tls.py")

setup() {
    "${SCENARIOS[@]}" is_offered 2>/dev/null || skip "this kernel offers no TLS"
}

# as_the_kernel NAME...: they hold without a limit, under one, and under a quota as well.
as_the_kernel() {
    run -0 "${SCENARIOS[@]}" "$@"
    run -0 limited 40000 RATE=40000 "${SCENARIOS[@]}" "$@"
    run -0 limited 40000 RATE=40000 BWTHROTTLE_QUOTA=1G "${SCENARIOS[@]}" "$@"
}

@test "records that are not data are sent whole and keep their type" {
    as_the_kernel upload nonblocking_upload
}

@test "records that are not data are received whole and keep their type" {
    as_the_kernel download nonblocking_download an_inherited_socket_is_known_for_what_it_is
}

@test "MSG_WAITALL joins no records of different types, and misses no decrypted bytes" {
    as_the_kernel download_waiting_for_all all_is_received_past_the_hang_up
}

@test "peeks, timeouts and sendfile keep their meaning" {
    as_the_kernel a_peek_is_received_whole a_silent_peer_times_out a_file_is_sent
}

@test "a quota alone passes every record, and ends at its byte" {
    run -0 preloaded BWTHROTTLE_QUOTA=1G "${SCENARIOS[@]}" download nonblocking_download
    run -0 preloaded BWTHROTTLE_QUOTA=20000 "${SCENARIOS[@]}" a_quota_ends_within_a_record
}

@test "under the relay, records pass whole and sendfile does not hang" {
    local rate
    need_relay
    for rate in 100k 1M 100M; do
        run -0 timeout 120 "$BUILD/bwthrottle" --engine relay --rate "$rate" "${SCENARIOS[@]}" \
            upload nonblocking_upload download a_file_is_sent
    done
}
