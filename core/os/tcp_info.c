#include "core/os/tcp_info.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "core/base/base.h"
#include "core/os/kernel.h"

// The kernel's struct tcp_info, as far as it is needed. libc's stops short, and so does an older
// kernel, which leaves the rest alone.
struct kernel_info {
    uint8_t states[5], options, scales[2];
    uint32_t rto, ato, snd_mss, rcv_mss, unacked, sacked, packets[3];
    uint32_t last_data_sent, last_ack_sent, last_data_recv, last_ack_recv;
    uint32_t pmtu, rcv_ssthresh, rtt, sender[3], advmss, reordering, rcv_rtt, rcv_space,
        total_retrans;
    uint64_t pacing[2], bytes_acked, bytes_received;
    uint32_t segs_out, segs_in, notsent_bytes, min_rtt, data_segs_in, data_segs_out;
    uint32_t delivery[16], rcv_ooopack, snd_wnd, rcv_wnd;
};

_Static_assert(offsetof(struct kernel_info, rcv_wnd) == 232, "the kernel's layout");

// A peer whose segments have been short may have a full one waiting. Our own size stands in for its
// link's, but is held to half its window.
static uint32_t largest_segment(const struct kernel_info *info)
{
    uint64_t allowed = min_u64(info->advmss, 2 * (uint64_t)info->snd_mss);
    return (uint32_t)max_u64(info->rcv_mss, allowed);
}

struct tcp_sample tcp_info_parse(const void *bytes, size_t length)
{
    struct kernel_info info = {.rcv_wnd = TCP_WINDOW_UNKNOWN};
    memcpy(&info, bytes, min_u64(length, sizeof info));
    return (struct tcp_sample){
        .round_trip_us = info.rtt,
        .least_round_trip_us = info.min_rtt == UINT32_MAX ? 0 : info.min_rtt,
        .unsent_bytes = info.notsent_bytes,
        .flying_segments = info.unacked,
        .resent_segments = info.total_retrans,
        .acknowledged_bytes = info.bytes_acked,
        .send_segment_bytes = info.snd_mss,
        .selected_bytes = info.sacked * info.snd_mss,
        .unsending_ms = info.last_data_sent,
        .unacknowledged_ms = info.last_ack_recv,
        .arrived_segments = info.segs_in,
        .received_bytes = info.bytes_received,
        .received_segments = info.data_segs_in,
        .unordered_segments = info.rcv_ooopack,
        .segment_bytes = largest_segment(&info),
        .silent_ms = info.last_data_recv,
        .receive_round_trip_us = info.rcv_rtt,
        .offered_bytes = info.rcv_wnd,
        .offer_limit_bytes = info.rcv_ssthresh,
        .has_timestamps = info.options & TCPI_OPT_TIMESTAMPS,
    };
}

bool tcp_info_read(int fd, struct tcp_sample *sample)
{
    struct kernel_info info;
    socklen_t length = sizeof(info);
    if (KERNEL(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return false;
    *sample = tcp_info_parse(&info, length);
    return true;
}
