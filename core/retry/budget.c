#include "core/retry/budget.h"

static void earn(struct budget *budget, struct fixed tokens)
{
    bucket_put(&budget->bucket, fraction_add(&budget->fraction, tokens));
}

static void earn_billionths(struct budget *budget, uint64_t billionths)
{
    earn(budget, (struct fixed){billionths / FIXED_ONE, billionths % FIXED_ONE});
}

// Each nanosecond goes to exactly one caller, and the timestamp never goes back.
static uint64_t take_elapsed_ns(struct budget *budget, int64_t now_ns)
{
    int64_t last_ns = LOAD_RELAXED(&budget->refilled_ns);
    while (last_ns < now_ns) {
        if (atomic_compare_exchange_weak_explicit(&budget->refilled_ns, &last_ns, now_ns,
                                                  memory_order_relaxed, memory_order_relaxed))
            return (uint64_t)(now_ns - last_ns);
    }
    return 0;
}

void budget_init(struct budget *budget, const struct retry_settings *settings, int64_t now_ns)
{
    bucket_init(&budget->bucket, settings->capacity, settings->capacity);
    STORE_RELAXED(&budget->fraction.billionths, 0);
    STORE_RELAXED(&budget->dust.billionths, 0);
    STORE_RELAXED(&budget->refilled_ns, now_ns);
}

uint64_t budget_refill(struct budget *budget, const struct retry_settings *settings, int64_t now_ns)
{
    uint64_t rate = settings->refill_billionths;
    if (rate > 0) {
        uint64_t elapsed_ns = take_elapsed_ns(budget, now_ns);
        earn(budget, fixed_multiply(rate / FIXED_ONE, elapsed_ns));
        earn_billionths(budget,
                        fraction_add(&budget->dust, fixed_multiply(rate % FIXED_ONE, elapsed_ns)));
    }
    return bucket_balance(&budget->bucket);
}

bool budget_pay(struct budget *budget, const struct retry_settings *settings, uint64_t cost,
                int64_t now_ns)
{
    budget_refill(budget, settings, now_ns);
    return bucket_take(&budget->bucket, cost);
}

void budget_refund(struct budget *budget, uint64_t cost)
{
    bucket_put(&budget->bucket, cost);
}

void budget_reward(struct budget *budget, const struct retry_settings *settings, uint64_t returned)
{
    earn_billionths(budget, settings->success_reward_billionths);
    budget_refund(budget, returned);
}
