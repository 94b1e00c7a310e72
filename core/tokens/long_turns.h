// Each socket and peer has turns of its own. So that a process has at most about two thousand a
// second, they grow with the number of busy ones. All of it is locked.
#ifndef CORE_TOKENS_LONG_TURNS_H
#define CORE_TOKENS_LONG_TURNS_H

#include "core/tokens/limiter.h"

// At each step. If its slice should change, the limiter is no longer current.
void long_turns_review(struct limiter *limiter, int64_t now_ns);

// The least that its slice should be, at a metered pace. A burst that the user chose bounds it.
uint64_t long_turns_slice(const struct limiter *limiter, struct pace pace);

#endif
