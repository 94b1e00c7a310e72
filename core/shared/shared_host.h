// Slots that one member keeps for other processes, whose traffic it limits. To a reader of the pool
// they are members like any other.
#ifndef CORE_SHARED_SHARED_HOST_H
#define CORE_SHARED_SHARED_HOST_H

#include "core/shared/shared.h"

struct shared_host {
    const struct shared_pool *pool;
    int fd; // holds the locks
    uint64_t inode;
    bool is_carried;
    bool holds[SHARED_SLOTS]; // the kernel would grant it the same lock twice
};

// `carried` is a copy of the pool's carried descriptor, or -1. It is used only where the pool is
// out of reach, and is then the host's.
bool shared_host_open(struct shared_host *host, const struct shared_pool *pool, int carried);

// Takes the locks along, if the pool has moved to a copy of its file.
void shared_host_follow(struct shared_host *host);

// NULL if no slot is free.
struct shared_slot *shared_host_admit(struct shared_host *host, pid_t pid, const char *program,
                                      unsigned depth);

void shared_host_dismiss(struct shared_host *host, const struct shared_slot *slot);

void shared_slot_rename(struct shared_slot *slot, const char *program);

// As a guest's is marked, so that it does not keep a pool from being slowed.
void shared_slot_mark_relayed(struct shared_slot *slot);

// Its process stays a member, but is no longer listed.
void shared_slot_hide(struct shared_slot *slot);

#endif
