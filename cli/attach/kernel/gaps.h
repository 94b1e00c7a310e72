// Bytes behind a gap in a stream have crossed the link, but its reader gets them only later. The
// rate holds for the reader too, also on a connection that ran at full speed before.
#ifndef CLI_ATTACH_KERNEL_GAPS_H
#define CLI_ATTACH_KERNEL_GAPS_H

#include "cli/attach/kernel/packet.h"

// The socket's own count lags while packets wait for its lock.
INLINE __u32 gap_before(const struct packet *packet, const struct bpf_tcp_sock *tcp,
                        const struct socket_state *state)
{
    __s32 gap = (__s32)(packet->sequence - tcp->rcv_nxt);
    return gap > 0 && packet->sequence != state->in_order_end ? gap : 0;
}

// On a full link, much of what has crossed waits behind lost packets. A reader gets it as they are
// repaired, on top of the rate, so it is paid for then. A debt that would stall the target for
// seconds is forgiven.
INLINE void pay_for_released(struct control *control, const struct bpf_tcp_sock *tcp,
                             struct socket_state *state, int direction)
{
    struct kernel_bucket *bucket = bucket_of(control, state->class, direction);
    struct side *side = &state->side[direction];
    __u64 delivered = direction == UP ? tcp->bytes_acked : tcp->bytes_received;
    __u64 arrived_or_lost =
        (__u64)(tcp->sacked_out + tcp->lost_out - tcp->retrans_out) * tcp->mss_cache;
    __s64 flying = (__s64)(tcp->snd_nxt - tcp->snd_una - arrived_or_lost);
    if (side->paid_bytes == 0)
        side->paid_bytes = delivered + 1 + (direction == UP && flying > 0 ? flying : 0);
    if (!bucket || delivered <= side->paid_bytes)
        return;
    __s64 credit = balance_of(bucket) + 2 * bucket->depth;
    if (credit > 0)
        __sync_fetch_and_add(&bucket->released, smaller(delivered - side->paid_bytes, credit));
    side->paid_bytes = delivered;
}

// A window from before the limit cannot be taken back. Tokens that went to its far end would buy
// bytes that the program cannot read until the gap is filled, minutes later and all at once.
INLINE bool is_out_of_reach(const struct kernel_bucket *bucket, const struct packet *packet)
{
    return (__u64)packet->gap_bytes * bucket->crowd > (__u64)bucket->depth * CROWD_UNIT;
}

#endif
