// How a flow without rivals waits: it sleeps until its next turn has piled up in the sources, and
// then takes that like any tokens at hand. Nothing is queued or reserved, so a nap needs no lock
// and no refiller, and its caller may vanish at any moment.
//
// The price is that nobody knows of it. So at any sign of a rival, in this process or another, all
// flows of that direction go through the queue for a while.
#ifndef CORE_TOKENS_NAP_H
#define CORE_TOKENS_NAP_H

#include "core/tokens/flow.h"

struct nap {
    const struct flow *flow; // NULL outside a nap
    struct limiter *slowest;
    enum direction direction;
    int64_t began_ns;
    int64_t until_ns;
};

// For a flow that has found fewer than `tokens` at hand. False if it must queue instead, as it also
// must if the nap would last past `deadline_ns`. Call it without the lock.
bool nap_begin(struct nap *nap, const struct flow *flow, enum direction direction, uint64_t tokens,
               int64_t deadline_ns);

// After the sleep, however short, and before the flow takes any tokens.
void nap_end(struct nap *nap);

#endif
