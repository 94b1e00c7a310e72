// How far one process's counted traffic, in one direction, lags what the kernel has moved for it.
#ifndef CLI_AUDIT_BALANCE_H
#define CLI_AUDIT_BALANCE_H

#include <stdbool.h>

#include "core/base/base.h"
#include "core/base/limit.h"

// A blocking call may move this much before it is counted, however low the limit.
#define CALL_IN_FLIGHT_BYTES 4096

// Less than this is a name lookup over TCP, or the like.
#define UNCOUNTED_MIN_BYTES (32 * 1024)
#define UNCOUNTED_MIN_NS NS_PER_S

// The time between two looks.
struct entry {
    uint64_t moved;
    uint64_t counted;
    uint64_t in_flight; // the most that its calls may have moved and not yet counted
};

// All zeros is even.
struct balance {
    uint64_t uncounted;
    int64_t since_ns; // when that became too much, or 0
};

// True once too much has stayed uncounted for long enough. A count gets a twentieth on top, since
// the two are not read at one moment, and kernel TLS adds to the bytes. It is not saved up for
// later.
static inline bool balance_add(struct balance *balance, struct entry entry, int64_t now_ns)
{
    balance->uncounted += entry.moved;
    balance->uncounted -= min_u64(balance->uncounted, entry.counted + entry.counted / 20);
    if (balance->uncounted <= UNCOUNTED_MIN_BYTES + entry.in_flight)
        balance->since_ns = 0;
    else if (balance->since_ns == 0)
        balance->since_ns = now_ns;
    return balance->since_ns != 0 && now_ns - balance->since_ns >= UNCOUNTED_MIN_NS;
}

#endif
