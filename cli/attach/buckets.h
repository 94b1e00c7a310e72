// Fills the kernel's buckets with tokens from the pools, and charges the pools with what passed. To
// a pool, each class of traffic is one socket of an ordinary job.
#ifndef CLI_ATTACH_BUCKETS_H
#define CLI_ATTACH_BUCKETS_H

#include "cli/attach/control.h"
#include "core/throttle/throttle.h"

// Both must last.
void buckets_open(struct throttle *throttle, struct control *control);

// The class of that peer's traffic. It may be a new one.
unsigned buckets_class_of(const struct endpoint *peer);

// Adds to the pools' totals by peer. The key's port is the class.
void buckets_count_peer(const struct peer_key *key, const struct peer_bytes *moved);

// Call it whenever the throttle's refiller is due, and at least every BUCKETS_TICK_NS.
#define BUCKETS_TICK_NS (20 * NS_PER_MS)
void buckets_tend(int64_t now_ns);

// Counts the last bytes, and leaves the queues.
void buckets_close(void);

#endif
