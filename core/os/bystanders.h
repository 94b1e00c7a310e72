// The machine's TCP connections, whoever owns them. A job that moves only datagrams, or talks only
// to a proxy on this machine, has no round trip over the link, and borrows theirs.
#ifndef CORE_OS_BYSTANDERS_H
#define CORE_OS_BYSTANDERS_H

#include <linux/inet_diag.h>
#include <linux/netlink.h>

#include "core/auto/gauge.h"

#define BYSTANDERS_MAX 8

struct bystander {
    struct inet_diag_sockid id;
    uint8_t family; // AF_UNSPEC for a free entry
    bool is_known;  // `reading` is set
    uint32_t silent_ms;
    struct gauge_reading reading;
};

// All zeros at first. Only one thread at a time may use it.
struct bystanders {
    int64_t next_list_ns;
    struct bystander entries[BYSTANDERS_MAX];
    // Of the kernel's answer. It is here because a hook's stack may be small.
    union {
        struct nlmsghdr first;
        char room[8192];
    } part;
};

// Fills in a sample for each of the far connections that sent last, and returns how many. It
// adds what they have sent since the last call to `sent_bytes`. It needs no privilege, and holds a
// descriptor for as long as it runs.
size_t bystanders_sample(struct bystanders *all, struct path_sample samples[BYSTANDERS_MAX],
                         uint64_t *sent_bytes, int64_t (*read_clock)(void));

#endif
