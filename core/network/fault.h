// What is done to a connection on purpose, as the side that connected sees it.
#ifndef CORE_NETWORK_FAULT_H
#define CORE_NETWORK_FAULT_H

#include "core/base/span.h"
#include "core/base/text.h"
#include "core/network/conditions.h"

// The numbers are stored.
enum fault_kind {
    FAULT_NONE,
    FAULT_REFUSE,
    FAULT_RESET,
    FAULT_CLOSE,
    FAULT_STALL,
    FAULT_SLICE,
    FAULT_SLOW_CLOSE,
    FAULT_KINDS,
};

struct fault {
    enum fault_kind kind;
    bool counts_bytes; // `amount` is a size, and else nanoseconds
    uint64_t amount;
};

bool fault_parse(struct fault *fault, struct span typed, struct text *why);

// Exactly, in a form that fault_parse reads.
void fault_describe(struct fault fault, struct text *text);

// As one word, of which 0 is none. Any word gives a sound fault.
uint64_t fault_pack(struct fault fault);
struct fault fault_unpack(uint64_t word);

// How far a connection has come, towards the side that connected.
struct fault_progress {
    int64_t opened_ns;
    uint64_t bytes;
};

// For a reset, a close or a stall: how many more bytes may pass before it. 0 once it is due, and
// UINT64_MAX where bytes do not matter.
uint64_t fault_room(struct fault fault, struct fault_progress progress, int64_t now_ns);

// When time alone brings it, or NEVER_NS.
int64_t fault_due_ns(struct fault fault, struct fault_progress progress);

#endif
