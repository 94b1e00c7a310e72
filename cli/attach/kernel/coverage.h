// Which sockets belong to the target: those made in its cgroup, and those that its processes make
// or hold. A socket stays in the cgroup in which it was made, so the latter are marked one by one.
#ifndef CLI_ATTACH_KERNEL_COVERAGE_H
#define CLI_ATTACH_KERNEL_COVERAGE_H

#include "cli/attach/kernel/state.h"

#define CGROUP_LEVELS 32
#define CLAIM_LIFE_NS (NS_PER_S / 10)

INLINE bool socket_is_in_scope(const struct control *control, struct bpf_sock *sk)
{
    for (int level = 0; control->scope && level < CGROUP_LEVELS; level++) {
        __u64 id = bpf_sk_ancestor_cgroup_id(sk, level);
        if (id == control->scope || id == 0)
            return id != 0;
    }
    return false;
}

INLINE bool cgroup_is_in_scope(const struct control *control, struct cgroup *cgroup)
{
    for (int level = 0; control->scope && cgroup && level < CGROUP_LEVELS; level++) {
        if (BPF_CORE_READ(cgroup, kn, id) == control->scope)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

INLINE bool is_listed(__u32 pid)
{
    return bpf_map_lookup_elem(&processes, &pid) != NULL;
}

INLINE bool task_is_covered(struct task_struct *task)
{
    struct control *control = the_control();
    return is_listed(BPF_CORE_READ(task, tgid)) ||
           (control && cgroup_is_in_scope(control, BPF_CORE_READ(task, cgroups, dfl_cgrp)));
}

// NULL unless the socket is covered.
INLINE struct socket_state *state_of(const struct control *control, struct bpf_sock *sk)
{
    struct socket_state *state = bpf_sk_storage_get(&sockets, sk, NULL, 0);
    if (state || !socket_is_in_scope(control, sk))
        return state;
    return bpf_sk_storage_get(&sockets, sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
}

// Whether a launcher limits that process in the same pool.
INLINE bool pays_itself(const struct control *control, __u32 pid)
{
    return control->pool && pid &&
           ask(&payers, &pid, &(struct question){.kind = QUESTION_PROCESS, .pid = pid}, NS_PER_S);
}

// False while a narrower target in the same pool has the socket.
INLINE bool claim_socket(const struct control *control, struct __sk_buff *skb, __u64 now_ns)
{
    if (!control->pool)
        return true;
    struct claim_key key = {bpf_get_socket_cookie(skb), control->pool};
    struct claim own = {control->rank, now_ns};
    struct claim *claim = bpf_map_lookup_elem(&bwthrottle_v1, &key);
    if (!claim)
        bpf_map_update_elem(&bwthrottle_v1, &key, &own, BPF_ANY);
    else if (claim->rank > own.rank && (__s64)(now_ns - claim->seen_ns) < (__s64)CLAIM_LIFE_NS)
        return false;
    else
        *claim = own;
    return true;
}

INLINE bool serves_logins(struct task_struct *task)
{
    char name[16] = "";
    bpf_core_read_str(name, sizeof name, &task->comm);
    return program_serves_logins(name);
}

SEC("cgroup/sock_create")
int on_socket(struct bpf_sock *sk)
{
    struct control *control = the_control();
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    if (!control || !task_is_covered(task))
        return 1;
    struct socket_state *state =
        bpf_sk_storage_get(&sockets, sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
    if (state) {
        state->owner = bpf_get_current_pid_tgid() >> 32;
        state->is_lifeline = control->is_machine && serves_logins(task);
        pays_itself(control, state->owner); // so that the answer is there for its first bytes
    }
    return 1;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    __u32 pid = child->tgid;
    if (child->pid != child->tgid)
        return 0;
    bpf_map_delete_elem(&payers, &pid);
    if (is_listed(parent->tgid))
        bpf_map_update_elem(&processes, &pid, &pid, BPF_ANY);
    else
        bpf_map_delete_elem(&processes, &pid);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    __u32 pid = task->tgid;
    if (BPF_CORE_READ(task, signal, live.counter) == 0)
        bpf_map_delete_elem(&processes, &pid);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
    (void)cgroup;
    (void)path;
    struct question question = {.kind = QUESTION_MOVED, .pid = task->tgid};
    if (task_is_covered(task))
        bpf_ringbuf_output(&questions, &question, sizeof question, 0);
    return 0;
}

// A unit's restart makes its cgroup anew.
SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(on_new_cgroup)
{
    struct question question = {.kind = QUESTION_NEW_CGROUP};
    bpf_ringbuf_output(&questions, &question, sizeof question, 0);
    return 0;
}

// Lists the sockets that covered processes hold, for the helper to mark.
SEC("iter/task_file")
int each_file(struct bpf_iter__task_file *visit)
{
    struct task_struct *task = visit->task;
    struct file *file = visit->file;
    struct control *control = the_control();
    struct socket *socket = task && file ? bpf_sock_from_file(file) : NULL;
    struct sock *sk = socket ? socket->sk : NULL;
    if (!sk || !control)
        return 0;
    unsigned family = sk->__sk_common.skc_family;
    unsigned protocol = sk->sk_protocol;
    if ((family != AF_INET && family != AF_INET6) ||
        (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) || !task_is_covered(task))
        return 0;
    struct cgroup *cgroup = BPF_CORE_READ(sk, sk_cgrp_data.cgroup);
    struct held_socket held = {.cgroup = BPF_CORE_READ(cgroup, kn, id),
                               .inode = BPF_CORE_READ(file, f_inode, i_ino),
                               .pid = task->tgid,
                               .fd = visit->fd,
                               .local_port = sk->__sk_common.skc_num,
                               .is_listener = sk->__sk_common.skc_state == BPF_TCP_LISTEN,
                               .is_in_scope = cgroup_is_in_scope(control, cgroup)};
    bpf_core_read_str(held.program, sizeof held.program, &task->comm);
    bpf_seq_write(visit->meta->seq, &held, sizeof held);
    return 0;
}

#endif
