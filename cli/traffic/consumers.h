// Whom traffic is put down to: a process, or where that is hidden, a user's part of a cgroup.
#ifndef CLI_TRAFFIC_CONSUMERS_H
#define CLI_TRAFFIC_CONSUMERS_H

#include <limits.h>
#include <sys/types.h>

#include "core/base/hash.h"
#include "core/base/limit.h"

struct consumer_key {
    uint64_t cgroup; // 0 for a process
    pid_t pid;
    uid_t user;
};

struct consumer {
    struct consumer_key key;
    uint32_t serial;         // no other has had it
    char program[16];        // any bytes: escape it. "" without a process
    char unit[NAME_MAX + 1]; // likewise; "" if it is in none
    char *cgroup;            // its path, or NULL
    bool has_ended;
    unsigned references;
    uint64_t bytes[DIRECTIONS];    // since the watch began
    uint64_t measured[DIRECTIONS]; // as of the last measurement
    uint64_t rate[DIRECTIONS];
    int64_t busy_ns; // the end of the last measurement in which it moved bytes
    UT_hash_handle hh;
};

// Each finds or makes one.
struct consumer *consumer_of_process(pid_t pid, uid_t user);
struct consumer *consumer_of_cgroup(uint64_t cgroup, uid_t user);

// Reads a process's name again, which an exec changes, and notices its end.
void consumer_refresh(struct consumer *consumer);

// Points `*place` to another, or to NULL. One that nothing points to may be forgotten.
void consumer_assign(struct consumer **place, struct consumer *consumer);

// The rest follow by hh.next.
struct consumer *consumers_first(void);

void consumers_forget_idle(int64_t since_ns);

#endif
