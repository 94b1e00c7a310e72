// Counts each packet against its bucket, and drops those that overdraw it. Steering keeps most
// TCP connections from getting that far.
#ifndef CLI_ATTACH_KERNEL_POLICING_H
#define CLI_ATTACH_KERNEL_POLICING_H

#include "cli/attach/kernel/coverage.h"
#include "cli/attach/kernel/gaps.h"

enum verdict {
    REFUSE, // a UDP sender gets EPERM
    PASS,
    DROP_QUIETLY, // only on the way out
};

#define RUN_BYTES 32768
#define QUICK_TRICKLES 10
#define QUICK_RETRY_NS (NS_PER_S / 50)
#define TURN_OUT_NS (NS_PER_S / 2)
// A socket that moves less than this in two epochs may borrow, so that DNS and keystrokes get by.
#define LIGHT_BYTES 2048
#define LIGHT_LOAN_BYTES 16384
#define CLASS_LIFE_NS (10 * NS_PER_S)

// A connection's service is at this end if something listens on its port. Nobody calls from port 0.
INLINE bool is_accepted(struct __sk_buff *skb, const struct packet *packet)
{
    struct bpf_sock *listener = find_socket(skb, packet, LOCAL, 0);
    if (!listener)
        return false;
    bpf_sk_release(listener);
    return true;
}

INLINE void look_at_other_end(struct __sk_buff *skb, const struct control *control,
                              const struct packet *packet, struct socket_state *state)
{
    state->is_inner = state->is_paid_link = false;
    struct bpf_sock *other =
        packet->is_on_loopback ? find_socket(skb, packet, REMOTE, packet->port[LOCAL]) : NULL;
    if (!other)
        return;
    struct socket_state *other_state = bpf_sk_storage_get(&sockets, other, NULL, 0);
    state->is_inner = other_state || socket_is_in_scope(control, other);
    state->is_paid_link = other_state && pays_itself(control, other_state->owner);
    bpf_sk_release(other);
}

// Once for a connection, and for each packet of any other socket.
INLINE void place(struct __sk_buff *skb, const struct control *control, const struct packet *packet,
                  struct bpf_sock *sk, struct socket_state *state)
{
    bool is_listener = packet->is_tcp && sk->state == BPF_TCP_LISTEN;
    state->is_lifeline |= has_port(control->lifeline_ports, bpf_ntohs(packet->port[LOCAL]));
    if (is_listener)
        state->is_accepted = true;
    else if (packet->is_tcp && control->has_policy && !state->is_accepted)
        state->is_accepted = is_accepted(skb, packet);
    look_at_other_end(skb, control, packet, state);
    state->is_placed = packet->is_tcp && !is_listener;
}

INLINE __u32 find_class(const struct control *control, const struct packet *packet,
                        const struct socket_state *state)
{
    if (state->is_inner)
        return CLASS_INNER;
    if (!control->has_policy)
        return CLASS_MAIN;
    struct question question = {.kind = QUESTION_PEER};
    __builtin_memcpy(question.peer.address, packet->address[REMOTE], sizeof question.peer.address);
    question.peer.port = bpf_ntohs(state->is_accepted ? packet->port[LOCAL] : packet->port[REMOTE]);
    question.peer.transport = packet->is_tcp ? IPPROTO_TCP : IPPROTO_UDP;
    return ask(&classes, &question.peer, &question, CLASS_LIFE_NS);
}

// The helper divides the balance by the number of heavy sockets.
INLINE void note_demand(const struct control *control, struct kernel_bucket *bucket,
                        struct side *side, __u32 bytes)
{
    __u32 epoch = control->epoch;
    if (side->epoch != epoch) {
        side->bytes_before = side->epoch + 1 == epoch ? side->bytes : 0;
        side->epoch = epoch;
        side->bytes = 0;
        side->is_heavy = false;
        __sync_fetch_and_add(&bucket->active, 1);
    }
    side->bytes += bytes;
    if (!side->is_heavy && side->bytes >= bucket->heavy_bytes) {
        side->is_heavy = true;
        __sync_fetch_and_add(&bucket->heavy, 1);
    }
}

// Connections that follow one another are no crowd.
INLINE void note_end(const struct control *control, struct kernel_bucket *bucket, struct side *side)
{
    if (side->is_heavy && side->epoch == control->epoch)
        __sync_fetch_and_add(&bucket->heavy, -1);
    side->is_heavy = false;
}

// The balance that a socket must leave. A steered one may overdraw: what it receives was offered,
// and has crossed the link. It may not retry at once, or on a short path it would lose a packet
// every few milliseconds. After a long wait it comes first. The others stop early, or they would
// starve it.
INLINE __s64 floor_for(const struct kernel_bucket *bucket, const struct socket_state *state,
                       int direction, __u64 waited_ns)
{
    const struct side *side = &state->side[direction];
    __s64 quarter = (__s64)((__u64)bucket->depth / 4);
    if (side->bytes + side->bytes_before <= LIGHT_BYTES && !(state->is_steered && waited_ns > 0))
        return -2 * quarter - LIGHT_LOAN_BYTES;
    if (!state->is_steered)
        return quarter;
    if (direction == UP || side->refused_ns == 0)
        return -quarter;
    if (waited_ns < QUICK_RETRY_NS)
        return 0;
    return waited_ns < TURN_OUT_NS ? -quarter : -quarter - (__s64)((__u64)quarter / 2);
}

INLINE __s64 unpromised(const struct kernel_bucket *bucket)
{
    return balance_of(bucket) - (bucket->promised > 0 ? bucket->promised : 0);
}

INLINE bool take_reserve(struct control *control, __u32 bytes)
{
    if ((__s64)(control->reserve - control->reserve_used) <= 0)
        return false;
    __sync_fetch_and_add(&control->reserve_used, bytes);
    return true;
}

// When a connection that is refused passes all the same, to stay alive. A sender on this machine
// gives up after 15 failures in a row, which take 7 s. A remote one gives up after 15 minutes, but
// doubles its wait with each loss, and would stay silent long after a pause.
INLINE __u64 trickle_wait_s(const struct kernel_bucket *bucket, const struct socket_state *state,
                            int direction)
{
    if (direction == UP)
        return 3;
    if (!state->is_steered || unpromised(bucket) < -bucket->depth - 2 * RUN_BYTES)
        return 240;
    return state->side[DOWN].trickles < QUICK_TRICKLES ? 12 : 100;
}

// BBR takes single packets between losses for the link's rate, and keeps to that for minutes. So a
// steered download that has waited gets a run of them, over more round trips than BBR remembers.
// That also wastes fewer.
INLINE __s32 run_after_wait(const struct kernel_bucket *bucket, const struct socket_state *state,
                            int direction, __u64 waited_ns)
{
    __u64 most = bucket->mode == BUCKET_METERED ? (__u64)bucket->depth / 2 : RUN_BYTES;
    if (direction == UP || !state->is_steered || waited_ns < TURN_OUT_NS)
        return 0;
    return most < RUN_BYTES ? most : RUN_BYTES;
}

INLINE bool admit(struct control *control, struct kernel_bucket *bucket,
                  const struct packet *packet, struct socket_state *state, int direction,
                  __u64 now_ns)
{
    struct side *side = &state->side[direction];
    __u32 mode = bucket->mode;
    __u64 waited_ns = side->refused_ns != 0 ? now_ns - side->refused_ns : 0;
    if (!helper_is_alive(control, now_ns))
        return true;
    if ((__s64)(bucket->quota_end - bucket->passed) <= 0)
        return state->is_lifeline && take_reserve(control, packet->payload);
    if (mode != BUCKET_OPEN && is_out_of_reach(bucket, packet))
        return false;
    if (side->run_bytes > 0) {
        side->run_bytes -= packet->payload;
        __sync_fetch_and_add(&bucket->promised, -(__s64)packet->payload);
        return true;
    }
    if (mode == BUCKET_OPEN ||
        (mode == BUCKET_METERED &&
         unpromised(bucket) > floor_for(bucket, state, direction, waited_ns)))
        side->trickles = 0;
    else if (state->is_lifeline && take_reserve(control, packet->payload))
        return true;
    else if (packet->is_tcp && waited_ns >= trickle_wait_s(bucket, state, direction) * NS_PER_S)
        side->trickles++;
    else
        return false;
    side->run_bytes = run_after_wait(bucket, state, direction, waited_ns) - packet->payload;
    if (side->run_bytes > 0)
        __sync_fetch_and_add(&bucket->promised, side->run_bytes);
    return true;
}

// The helper takes these totals away as it reads them. The key's port is the class.
INLINE void count_for_peer(const struct packet *packet, __u32 class, int direction)
{
    struct peer_key key = {.port = class};
    __builtin_memcpy(key.address, packet->address[REMOTE], sizeof key.address);
    struct peer_bytes *total = bpf_map_lookup_elem(&peers, &key);
    if (!total) {
        bpf_map_update_elem(&peers, &key, &(struct peer_bytes){0}, BPF_NOEXIST);
        total = bpf_map_lookup_elem(&peers, &key);
    }
    if (total)
        __sync_fetch_and_add(&total->bytes[direction], packet->payload);
}

INLINE enum verdict charge(struct control *control, const struct packet *packet,
                           struct socket_state *state, int direction, __u64 now_ns)
{
    __u32 class = state->class;
    struct kernel_bucket *bucket = bucket_of(control, class, direction);
    struct side *side = &state->side[direction];
    if (!bucket)
        return PASS;
    if (packet->payload > 0)
        note_demand(control, bucket, side, packet->payload);
    if (packet->is_last)
        note_end(control, bucket, side);
    if (packet->payload == 0)
        return PASS;
    if (!admit(control, bucket, packet, state, direction, now_ns)) {
        side->refused_ns = side->refused_ns != 0 ? side->refused_ns : now_ns;
        __sync_fetch_and_add(&bucket->dropped, packet->payload);
        if (packet->is_tcp && !state->is_steered)
            bucket->has_cut_tcp = true;
        return direction == UP && bucket->mode != BUCKET_SPENT ? DROP_QUIETLY : REFUSE;
    }
    side->refused_ns = 0;
    side->paid_bytes += packet->payload;
    if (direction == DOWN && packet->gap_bytes == 0)
        state->in_order_end = packet->sequence + packet->payload;
    __sync_fetch_and_add(&bucket->passed, packet->payload);
    if (class != CLASS_INNER)
        count_for_peer(packet, class, direction);
    return PASS;
}

// Only TCP and UDP are held: a host that cannot answer ICMP drops off its network.
INLINE enum verdict police(struct __sk_buff *skb, int direction)
{
    struct control *control = the_control();
    struct bpf_sock *sk = skb->sk;
    if (!control || !sk || !(sk = bpf_sk_fullsock(sk)))
        return PASS;
    struct packet packet = {.is_tcp = sk->protocol == IPPROTO_TCP};
    struct socket_state *state =
        packet.is_tcp || sk->protocol == IPPROTO_UDP ? state_of(control, sk) : NULL;
    if (!state || !read_packet(skb, &packet, direction))
        return PASS;
    if (control->is_machine && packet.is_on_loopback) {
        state->is_policed = false;
        return PASS;
    }
    if (!state->is_placed)
        place(skb, control, &packet, sk, state);
    __u64 now_ns = bpf_ktime_get_ns();
    state->is_policed = !state->is_paid_link && !pays_itself(control, state->owner) &&
                        claim_socket(control, skb, now_ns);
    if (!state->is_policed) {
        state->side[UP].paid_bytes = state->side[DOWN].paid_bytes = 0;
        return PASS;
    }
    state->class = find_class(control, &packet, state);
    struct bpf_tcp_sock *tcp = sk->state != BPF_TCP_LISTEN ? bpf_tcp_sock(sk) : NULL;
    if (tcp) {
        packet.gap_bytes = direction == DOWN ? gap_before(&packet, tcp, state) : 0;
        pay_for_released(control, tcp, state, UP);
        pay_for_released(control, tcp, state, DOWN);
    }
    return charge(control, &packet, state, direction, now_ns);
}

SEC("cgroup_skb/egress")
int on_egress(struct __sk_buff *skb)
{
    enum verdict verdict = police(skb, UP);
    barrier_var(verdict);
    return verdict & 3;
}

SEC("cgroup_skb/ingress")
int on_ingress(struct __sk_buff *skb)
{
    return police(skb, DOWN) == PASS;
}

#endif
