// The tokens that pay for retries. It takes no lock and never waits.
#ifndef CORE_RETRY_BUDGET_H
#define CORE_RETRY_BUDGET_H

#include "core/base/fixed.h"
#include "core/settings/settings.h"
#include "core/tokens/bucket.h"

struct budget {
    struct bucket bucket;
    struct fraction fraction; // of a token; rewards and the refill share it
    struct fraction dust;     // of a billionth, so that the refill is exact however often it runs
    _Atomic int64_t refilled_ns;
};

// It starts full.
void budget_init(struct budget *budget, const struct retry_settings *settings, int64_t now_ns);

// Adds what the time since the last call has earned, and returns the balance.
uint64_t budget_refill(struct budget *budget, const struct retry_settings *settings,
                       int64_t now_ns);

// All or nothing. A cost of 0 always passes.
bool budget_pay(struct budget *budget, const struct retry_settings *settings, uint64_t cost,
                int64_t now_ns);

void budget_refund(struct budget *budget, uint64_t cost);

// For a success: the reward, and `returned`, which is a retry's cost or else the regeneration.
void budget_reward(struct budget *budget, const struct retry_settings *settings, uint64_t returned);

#endif
