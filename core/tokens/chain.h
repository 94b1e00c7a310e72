// The limiters that one direction of a socket draws from, narrowest first. A byte costs a token
// from each. None of these functions takes the lock.
#ifndef CORE_TOKENS_CHAIN_H
#define CORE_TOKENS_CHAIN_H

#include "core/tokens/limiter.h"

// For each pool: its socket limits, its job's rate, the rate after its quota, and its main limit or
// a rule's.
#define CHAIN_MAX (POOLS_MAX * (SOCKET_LIMITS + 3))

struct chain {
    unsigned length; // 0: nothing limits it
    struct limiter *limiters[CHAIN_MAX];
};

// What a taker can use.
enum appetite {
    TAKE_ALL,     // nothing less
    TAKE_PLENTY,  // all, or half a slice: less is not worth a call
    TAKE_ANY,     // whatever there is
    TAKE_DEPOSIT, // all, and only where half a slice is at hand for the call that follows
};

bool chain_is_open(const struct chain *chain);

// The lowest of its rates, which may be RATE_PAUSED or RATE_UNLIMITED.
uint64_t chain_rate(const struct chain *chain);

// The smallest of its slices.
uint64_t chain_slice(const struct chain *chain);

// Takes the same amount, at most `tokens`, from every limiter, and returns it.
uint64_t chain_take(const struct chain *chain, uint64_t tokens, enum appetite appetite);

// Locked. What the limiters before `stage` add to a turn that is about to wait there, up to
// `tokens`. Without it, a narrow limit would shrink the turn and so act as a weight.
uint64_t chain_top_up(const struct chain *chain, unsigned stage, uint64_t tokens);

void chain_pay(const struct chain *chain, uint64_t tokens);
void chain_refund(const struct chain *chain, uint64_t tokens);

// To the sources of the first `count` limiters.
void chain_restore(const struct chain *chain, unsigned count, uint64_t tokens);

// The first whose rate `auto` sets, or NULL.
const struct limiter *chain_auto_limiter(const struct chain *chain);

#endif
