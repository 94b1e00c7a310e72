// The maps, and the few of the kernel's own fields that are read. libbpf finds those by name.
#ifndef CLI_ATTACH_KERNEL_STATE_H
#define CLI_ATTACH_KERNEL_STATE_H

#include <linux/bpf.h>
#include <linux/in.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "cli/attach/control.h"

#define NS_PER_S 1000000000ULL
#define AF_INET 2
#define AF_INET6 10
#define UP 0
#define DOWN 1
#define INLINE static __always_inline

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node {
    __u64 id;
};
struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};
struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};
struct css_set {
    struct cgroup *dfl_cgrp;
};
typedef struct {
    int counter;
} atomic_t;
struct signal_struct {
    atomic_t live;
};
struct task_struct {
    int pid;
    int tgid;
    char comm[16];
    struct signal_struct *signal;
    struct css_set *cgroups;
};
struct sock_common {
    unsigned short skc_family;
    __u16 skc_num;
    volatile unsigned char skc_state;
};
struct sock_cgroup_data {
    struct cgroup *cgroup;
};
struct sock {
    struct sock_common __sk_common;
    __u16 sk_protocol;
    struct socket *sk_socket;
    struct sock_cgroup_data sk_cgrp_data;
};
struct socket {
    struct sock *sk;
};
struct tcp_options_received {
    __u16 user_mss;
};
struct tcp_sock {
    struct tcp_options_received rx_opt;
    struct {
        __u32 rtt_us; // times 8
    } rcv_rtt_est;
    __u16 advmss;
};
struct inode {
    unsigned long i_ino;
};
struct file {
    struct inode *f_inode;
};
struct bpf_iter_meta {
    struct seq_file *seq;
};
struct bpf_iter__task_file {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
    __u32 fd;
    struct file *file;
};
struct bpf_iter__tcp {
    struct sock_common *sk_common;
};
#pragma clang attribute pop

struct claim_key {
    __u64 cookie;
    __u64 pool;
};

struct claim {
    __u64 rank;
    __u64 seen_ns;
};

#define MAP(name, kind, count, key_type, value_type, flags)                                        \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(max_entries, count);                                                                \
        __uint(map_flags, flags);                                                                  \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

MAP(controls, ARRAY, 1, __u32, struct control, BPF_F_MMAPABLE);
MAP(sockets, SK_STORAGE, 0, int, struct socket_state, BPF_F_NO_PREALLOC | BPF_F_CLONE);
MAP(processes, HASH, 65536, __u32, __u32, 0); // those of a target that is a process
MAP(payers, LRU_HASH, 8192, __u32, struct answer, 0);
MAP(classes, LRU_HASH, 32768, struct peer_key, struct answer, 0);
MAP(peers, LRU_HASH, 16384, struct peer_key, struct peer_bytes, 0);
// All helpers share this one. The number in its name changes with its types.
MAP(bwthrottle_v1, LRU_HASH, 16384, struct claim_key, struct claim, 0);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 * 1024);
} questions SEC(".maps");

INLINE __u64 smaller(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

INLINE __u64 larger(__u64 a, __u64 b)
{
    return a > b ? a : b;
}

INLINE struct control *the_control(void)
{
    return bpf_map_lookup_elem(&controls, &(__u32){0});
}

INLINE struct kernel_bucket *bucket_of(struct control *control, __u64 class, int direction)
{
    barrier_var(class);
    return class < CLASSES ? &control->buckets[class][direction] : NULL;
}

INLINE bool has_port(const __u8 ports[PORTS / 8], __u64 port)
{
    barrier_var(port);
    port %= PORTS; // for the verifier of Linux 6.1
    return ports[port / 8] >> port % 8 & 1;
}

// A helper that was stopped grants nothing, which must not cut the target off.
INLINE bool helper_is_alive(const struct control *control, __u64 now_ns)
{
    return (__s64)(now_ns - control->alive_ns) < (__s64)(3 * NS_PER_S);
}

// The answer so far, which is 0 at first. `question` is put if that is older than `life_ns`.
INLINE __u64 ask(void *map, const void *key, struct question *question, __u64 life_ns)
{
    __u64 now_ns = bpf_ktime_get_ns();
    struct answer *answer = bpf_map_lookup_elem(map, key);
    if (answer && (__s64)(now_ns - answer->asked_ns) < (__s64)life_ns)
        return answer->value;
    // The entry comes first, or it could overwrite a quick reply.
    if (answer)
        answer->asked_ns = now_ns;
    else
        bpf_map_update_elem(map, key, &(struct answer){now_ns, 0}, BPF_NOEXIST);
    bpf_ringbuf_output(&questions, question, sizeof *question, 0);
    return answer ? answer->value : 0;
}

#endif
