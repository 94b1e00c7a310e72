// What the kernel knows about one TCP connection at one moment. core/os/tcp_info.h takes it.
#ifndef CORE_BASE_TCP_SAMPLE_H
#define CORE_BASE_TCP_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>

#define TCP_WINDOW_UNKNOWN UINT32_MAX

// A round trip that has not been measured is 0.
struct tcp_sample {
    // Of our own bytes and their acknowledgements, the handshake included.
    uint32_t round_trip_us; // smoothed; stale while nothing is sent
    uint32_t least_round_trip_us;
    uint32_t unsent_bytes;
    uint32_t flying_segments; // sent, and not yet acknowledged
    uint32_t resent_segments;
    uint64_t acknowledged_bytes;
    uint32_t send_segment_bytes;
    uint32_t selected_bytes;    // acknowledged beyond a gap, roughly
    uint32_t unsending_ms;      // since the last segment with data
    uint32_t unacknowledged_ms; // since the last acknowledgement
    uint32_t arrived_segments;  // of any kind

    // Of the peer's bytes.
    uint64_t received_bytes;
    uint32_t received_segments;  // with data
    uint32_t unordered_segments; // 0 before Linux 5.4
    uint32_t segment_bytes;      // of the largest that it may send
    uint32_t silent_ms;          // since the last
    // From an acknowledgement to the bytes that echo its timestamp. Without timestamps it only
    // falls, and since Linux 6.16 it rises only while nothing is unread.
    uint32_t receive_round_trip_us;
    uint32_t offered_bytes;     // the window last advertised; TCP_WINDOW_UNKNOWN before Linux 6.2
    uint32_t offer_limit_bytes; // the most that the kernel would advertise now
    bool has_timestamps;
};

#endif
