// Slows a TCP connection without losing anything: it offers the peer no more window than the
// balance covers, and paces what it sends.
//
// A limit must not outlive its helper, even one that is killed. So the window is clamped only while
// a packet is built, between the two calls that ask for and write its options. The pacing rate is
// lowered and its ceiling put back at once, and the next ACK makes the kernel work it out afresh.
#ifndef CLI_ATTACH_KERNEL_STEERING_H
#define CLI_ATTACH_KERNEL_STEERING_H

#include "cli/attach/kernel/policing.h"

#define SOL_SOCKET 1
#define SO_MAX_PACING_RATE 47
#define TCP_MAXSEG 2
#define TCP_WINDOW_CLAMP 10
#define TCP_BPF_CALLBACK_FLAGS 1008 // since Linux 6.12
#define TCP_SYN 0x02
#define OPTION_BYTES 4 // the second call comes only for a packet that has asked for room
#define RATE_FOR_INT_MAX 0x7fffffff

// The balance is spent over this long, so it rests at that much of the rate.
#define PACING_HORIZON_MS 100
#define LONGEST_WAIT_MS 250
// A full bucket is spent at no more than this much of the rate, or it would fill the link's queue.
#define HASTE_PERCENT 115
#define ROUND_TRIP_SLACK_US 4000
#define FEW_SOCKETS 4
#define FIRST_WINDOW_SEGMENTS 10
#define ETHERNET_SEGMENT_BYTES 1460
#define SMALL_SEGMENTS_BELOW_RATE 4000000

INLINE bool is_held(const struct kernel_bucket *bucket)
{
    return bucket && (bucket->mode == BUCKET_METERED || bucket->mode == BUCKET_PAUSED);
}

INLINE __u64 share_of_balance(const struct kernel_bucket *bucket)
{
    __s64 balance = balance_of(bucket);
    return balance > 0 ? (__u64)balance * CROWD_UNIT / larger(bucket->crowd, CROWD_UNIT) : 0;
}

INLINE __u64 fastest_rate(const struct kernel_bucket *bucket)
{
    return bucket->rate * HASTE_PERCENT / 100 * CROWD_UNIT / larger(bucket->crowd, 1);
}

// The most that TCP sends as one packet at a low rate: two segments, and more on a short path.
INLINE __u64 largest_packet(const struct bpf_sock_ops *ops)
{
    __u64 halvings = smaller(ops->rtt_min / 512, 16);
    return smaller(2 * ops->mss_cache + (65536 >> halvings), (__u64)ops->snd_cwnd * ops->mss_cache);
}

// A packet's wait cannot be cut short, so it is kept below the bucket's depth. What is too fast
// then is dropped before it leaves, which costs nothing.
INLINE void pace(struct bpf_sock_ops *ops, const struct kernel_bucket *bucket)
{
    int own = 0;
    __u64 least = larger(largest_packet(ops) * 1000 / LONGEST_WAIT_MS, fastest_rate(bucket) / 4);
    __u64 wanted =
        smaller(share_of_balance(bucket) * 1000 / PACING_HORIZON_MS, fastest_rate(bucket));
    int rate = smaller(larger(wanted, least), RATE_FOR_INT_MAX);
    if (bpf_getsockopt(ops, SOL_SOCKET, SO_MAX_PACING_RATE, &own, sizeof own) != 0 ||
        (__u32)own <= (__u32)rate)
        return;
    bpf_setsockopt(ops, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, sizeof rate);
    bpf_setsockopt(ops, SOL_SOCKET, SO_MAX_PACING_RATE, &own, sizeof own);
}

// A sender that is offered less than a segment waits 200 ms before it takes that. This is what
// holds it on a path so short that one segment a round trip would be too fast.
INLINE int window_for(struct bpf_sock_ops *ops, struct bpf_sock *sk,
                      const struct kernel_bucket *bucket, bool has_waited)
{
    struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
    if (!tcp)
        return RATE_FOR_INT_MAX;
    __u64 round_trip_us = larger(tcp->rcv_rtt_est.rtt_us, ops->srtt_us) / 8;
    // A wait after a loss looks like a round trip to the receiver.
    if (has_waited)
        round_trip_us = smaller(round_trip_us, ops->rtt_min);
    round_trip_us += ROUND_TRIP_SLACK_US;
    // A few sockets need some segments each to keep moving. For a crowd that would be a queue.
    __u64 segments = bucket->crowd > FEW_SOCKETS * CROWD_UNIT ? 1 : 3;
    __u64 most = larger(fastest_rate(bucket) / 1000 * round_trip_us / 1000, segments * tcp->advmss);
    return larger(1, smaller(smaller(share_of_balance(bucket), most), RATE_FOR_INT_MAX));
}

INLINE void clamp_window(struct bpf_sock_ops *ops, struct socket_state *state, int window)
{
    int own = 0;
    if (bpf_getsockopt(ops, IPPROTO_TCP, TCP_WINDOW_CLAMP, &own, sizeof own) != 0 || own <= window)
        return;
    state->own_clamp = own;
    bpf_setsockopt(ops, IPPROTO_TCP, TCP_WINDOW_CLAMP, &window, sizeof window);
}

INLINE void restore_window(struct bpf_sock_ops *ops, struct socket_state *state)
{
    int own = state->own_clamp;
    if (own != 0)
        bpf_setsockopt(ops, IPPROTO_TCP, TCP_WINDOW_CLAMP, &own, sizeof own);
    state->own_clamp = 0;
}

// The kernel also calls this to size its segments, before it sends any. Room is asked for every
// time or never, so that a segment always fits.
INLINE void before_packet(struct bpf_sock_ops *ops, struct control *control, struct bpf_sock *sk,
                          struct socket_state *state)
{
    bool is_packet = ops->args[0] != BPF_WRITE_HDR_TCP_CURRENT_MSS;
    restore_window(ops, state);
    if ((is_packet && ops->skb_tcp_flags & TCP_SYN) ||
        bpf_reserve_hdr_opt(ops, OPTION_BYTES, 0) != 0 || !state->is_policed ||
        !helper_is_alive(control, bpf_ktime_get_ns()))
        return;
    state->is_steered = true;
    const struct kernel_bucket *up = bucket_of(control, state->class, UP);
    const struct kernel_bucket *down = bucket_of(control, state->class, DOWN);
    if (up && up->mode == BUCKET_METERED && !(state->is_lifeline && balance_of(up) <= 0))
        pace(ops, up);
    if (is_held(down) && is_packet)
        clamp_window(ops, state, window_for(ops, sk, down, state->side[DOWN].run_bytes > 0));
}

// A window cannot be taken back, so a connection starts with no more than its share.
// It doubles in each round trip, as the sender's own does.
INLINE void offer_first_window(struct bpf_sock_ops *ops, struct control *control)
{
    struct kernel_bucket *down = &control->buckets[CLASS_MAIN][DOWN];
    __u64 segments = share_of_balance(down) / ETHERNET_SEGMENT_BYTES / larger(down->newcomers, 1);
    __sync_fetch_and_add(&down->newcomers, 1);
    if (is_held(down))
        ops->reply = smaller(larger(segments, 2), FIRST_WINDOW_SEGMENTS);
}

// A segment passes whole or not at all, and on loopback it has 64 kB, which is seconds of a low
// rate. Such a connection gets Ethernet's size, with which it can still carry gigabits later.
INLINE void keep_segments_small(struct bpf_sock_ops *ops, const struct control *control)
{
    const struct kernel_bucket *main = control->buckets[CLASS_MAIN];
    bool is_slow = (is_held(&main[UP]) && main[UP].rate < SMALL_SEGMENTS_BELOW_RATE) ||
                   (is_held(&main[DOWN]) && main[DOWN].rate < SMALL_SEGMENTS_BELOW_RATE);
    struct bpf_sock *sk = ops->sk;
    struct tcp_sock *tcp = sk ? bpf_skc_to_tcp_sock(sk) : NULL;
    int bytes = ETHERNET_SEGMENT_BYTES;
    if (is_slow && !control->has_policy && !control->is_machine && tcp && !tcp->rx_opt.user_mss)
        bpf_setsockopt(ops, IPPROTO_TCP, TCP_MAXSEG, &bytes, sizeof bytes);
}

SEC("sockops")
int on_tcp(struct bpf_sock_ops *ops)
{
    struct control *control = the_control();
    struct bpf_sock *sk = ops->sk;
    struct socket_state *state = sk ? bpf_sk_storage_get(&sockets, sk, NULL, 0) : NULL;
    if (!control || !sk || !state)
        return 1;
    __u32 step = ops->op;
    if (step == BPF_SOCK_OPS_HDR_OPT_LEN_CB)
        before_packet(ops, control, sk, state);
    else if (step == BPF_SOCK_OPS_TCP_CONNECT_CB)
        keep_segments_small(ops, control);
    else if (step == BPF_SOCK_OPS_RWND_INIT)
        offer_first_window(ops, control);
    else if (state->is_policed && (step == BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB ||
                                   step == BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB))
        bpf_sock_ops_cb_flags_set(ops,
                                  ops->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG);
    return 1;
}

// A program of its own, so that it can be the last to go: see hooks_attach.
SEC("sockops")
int after_packet(struct bpf_sock_ops *ops)
{
    struct bpf_sock *sk = ops->op == BPF_SOCK_OPS_WRITE_HDR_OPT_CB ? ops->sk : NULL;
    struct socket_state *state = sk ? bpf_sk_storage_get(&sockets, sk, NULL, 0) : NULL;
    if (state)
        restore_window(ops, state);
    return 1;
}

// Turns the calls on for connections from before the helper. Where the kernel refuses, they are
// only policed.
SEC("iter/tcp")
int each_connection(struct bpf_iter__tcp *visit)
{
    struct sock_common *common = visit->sk_common;
    struct tcp_sock *tcp = common ? bpf_skc_to_tcp_sock(common) : NULL;
    struct control *control = the_control();
    int flags = 0;
    if (!tcp || !control)
        return 0;
    struct sock *sk = (struct sock *)tcp;
    // One that waits to be accepted is from before its listener's mark, and nobody holds it yet.
    bool is_covered = cgroup_is_in_scope(control, BPF_CORE_READ(sk, sk_cgrp_data.cgroup)) ||
                      (!BPF_CORE_READ(sk, sk_socket) &&
                       has_port(control->marked_listeners, BPF_CORE_READ(sk, __sk_common.skc_num)));
    if (!bpf_sk_storage_get(&sockets, tcp, NULL, is_covered ? BPF_SK_STORAGE_GET_F_CREATE : 0) ||
        bpf_getsockopt(tcp, IPPROTO_TCP, TCP_BPF_CALLBACK_FLAGS, &flags, sizeof flags) != 0)
        return 0;
    flags |= BPF_SOCK_OPS_WRITE_HDR_OPT_CB_FLAG;
    bpf_setsockopt(tcp, IPPROTO_TCP, TCP_BPF_CALLBACK_FLAGS, &flags, sizeof flags);
    return 0;
}

#endif
