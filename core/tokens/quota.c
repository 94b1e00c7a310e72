#include "core/tokens/quota.h"

#include "core/base/base.h"
#include "core/base/log.h"
#include "core/base/text.h"

#define CALLS_PER_S 20
#define CALL_MIN_BYTES 4096 // blocking sends up to this size stay whole

void quota_init(struct quota *quota, uint64_t limit, const uint64_t rate[DIRECTIONS],
                struct burst burst)
{
    STORE_RELAXED(&quota->limit, limit);
    STORE_RELAXED(&quota->taken, 0);
    STORE_RELAXED(&quota->spent, 0);
    STORE_RELAXED(&quota->warned, 0);
    STORE_RELAXED(&quota->busy_since_ns, 0);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        STORE_RELAXED(&quota->rate[direction], limit > 0 ? rate[direction] : 0);
        rate_source_init(&quota->after[direction], RATE_UNLIMITED, burst);
    }
}

bool quota_is_set(const struct quota *quota)
{
    return LOAD_RELAXED(&quota->limit) > 0;
}

bool quota_has_rate(const struct quota *quota)
{
    return LOAD_RELAXED(&quota->rate[UP]) > 0 || LOAD_RELAXED(&quota->rate[DOWN]) > 0;
}

static uint64_t left_after(const struct quota *quota, uint64_t bytes)
{
    uint64_t limit = LOAD_RELAXED(&quota->limit);
    return limit - min_u64(limit, bytes);
}

uint64_t quota_left(const struct quota *quota)
{
    return left_after(quota, LOAD_RELAXED(&quota->spent));
}

void quota_add_size(struct text *text, const struct quota *quota, uint64_t bytes)
{
    text_add_size_like(text, bytes, LOAD_RELAXED(&quota->limit));
}

void quota_describe_left(struct text *text, const struct quota *quota)
{
    quota_add_size(text, quota, quota_left(quota));
    text_add(text, " left of ");
    quota_add_size(text, quota, LOAD_RELAXED(&quota->limit));
}

// The settings hold "off" as RATE_MAX, since 0 there means that calls fail.
static uint64_t rate_after(const struct quota *quota, enum direction direction)
{
    uint64_t rate = LOAD_RELAXED(&quota->rate[direction]);
    return rate >= RATE_MAX ? RATE_UNLIMITED : rate;
}

static void warn_spent(const struct quota *quota, const struct quota *slow)
{
    char buffer[128];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "the quota of ");
    quota_add_size(&text, quota, LOAD_RELAXED(&quota->limit));
    if (slow != NULL) {
        text_add(&text, " is spent; from now on, up is ");
        text_add_rate(&text, rate_after(slow, UP));
        text_add(&text, " and down is ");
        text_add_rate(&text, rate_after(slow, DOWN));
    } else {
        text_add(&text, " is spent; network calls fail from now on");
    }
    log_line(LEVEL_WARN, text.data);
}

static bool has_run_out(const struct quota *quota)
{
    // Acquire, so that whoever passes freely from now on also sees the rate.
    return atomic_load_explicit(&quota->warned, memory_order_acquire) != 0;
}

// True for the first who does so.
static bool slow_down(struct quota *quota, const struct platform *platform)
{
    if (has_run_out(quota))
        return false;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        rate_source_set_rate(&quota->after[direction], rate_after(quota, direction),
                             platform->now_ns());
    // Last, so that a member killed on the way leaves the work to the next.
    return atomic_exchange_explicit(&quota->warned, 1, memory_order_release) == 0;
}

static void run_out(struct quota *quota, struct quota *slow, const struct platform *platform)
{
    if (slow_down(quota, platform))
        warn_spent(quota, slow);
    if (slow != NULL)
        slow_down(slow, platform);
}

// Whoever finds it spent from now on runs out anew.
static void start_over(struct quota *quota, int64_t now_ns)
{
    if (atomic_exchange(&quota->warned, 0) == 0)
        return;
    for (int direction = UP; direction < DIRECTIONS; direction++)
        rate_source_set_rate(&quota->after[direction], RATE_UNLIMITED, now_ns);
}

void quota_change(struct quota *quota, uint64_t limit, int64_t correction, int64_t now_ns)
{
    bool has_grown = limit == 0 || limit > LOAD_RELAXED(&quota->limit) || correction < 0;
    ADD_RELAXED(&quota->taken, (uint64_t)correction);
    ADD_RELAXED(&quota->spent, (uint64_t)correction);
    STORE_RELAXED(&quota->limit, limit);
    if (has_grown && (limit == 0 || quota_left(quota) > 0))
        start_over(quota, now_ns);
}

void quota_follow(struct quota *slow, const struct quota *quota, const struct platform *platform)
{
    if (slow != NULL && slow != quota && has_run_out(slow) && !has_run_out(quota))
        start_over(slow, platform->now_ns());
}

static bool is_worth_waiting(struct quota *quota, int64_t now_ns)
{
    int64_t since_ns = 0;
    if (atomic_compare_exchange_strong_explicit(&quota->busy_since_ns, &since_ns, now_ns,
                                                memory_order_relaxed, memory_order_relaxed))
        return true;
    return since_ns > now_ns - QUOTA_PATIENCE_NS && since_ns < now_ns + QUOTA_PATIENCE_NS;
}

static bool set_aside(struct quota *quota, enum direction direction, uint64_t *bytes, bool whole)
{
    uint64_t taken = LOAD_RELAXED(&quota->taken);
    for (;;) {
        uint64_t left = left_after(quota, taken);
        if (left == 0 || (whole && *bytes > left))
            return false;
        // A receive may wait long for a reply, so it leaves some for the request to be sent.
        uint64_t share =
            whole ? *bytes : min_u64(*bytes, direction == DOWN ? left - left / 2 : left);
        if (atomic_compare_exchange_weak_explicit(&quota->taken, &taken, taken + share,
                                                  memory_order_relaxed, memory_order_relaxed)) {
            *bytes = share;
            return true;
        }
    }
}

// The caller may hold megabytes of tokens from before the rate applied, so a call is kept small.
static enum quota_answer pass_at_rate(struct quota *quota, uint64_t rate, uint64_t *bytes,
                                      bool whole)
{
    if (!whole && rate != RATE_UNLIMITED)
        *bytes = min_u64(*bytes, max_u64(rate / CALLS_PER_S, CALL_MIN_BYTES));
    ADD_RELAXED(&quota->taken, *bytes);
    return QUOTA_GRANTED;
}

enum quota_answer quota_take(struct quota *quota, enum direction direction, uint64_t *bytes,
                             bool whole, struct quota *slow, const struct platform *platform)
{
    if (!quota_is_set(quota)) { // any longer
        ADD_RELAXED(&quota->taken, *bytes);
        return QUOTA_GRANTED;
    }
    if (slow != NULL && has_run_out(quota) && has_run_out(slow))
        return pass_at_rate(quota, rate_after(slow, direction), bytes, whole);
    if (*bytes == 0 || set_aside(quota, direction, bytes, whole))
        return QUOTA_GRANTED;
    if (quota_left(quota) >= (whole ? *bytes : 1) && is_worth_waiting(quota, platform->now_ns()))
        return QUOTA_BUSY;
    run_out(quota, slow, platform);
    return slow ? pass_at_rate(quota, rate_after(slow, direction), bytes, whole) : QUOTA_SPENT;
}

void quota_settle(struct quota *quota, uint64_t taken, uint64_t used, struct quota *slow,
                  const struct platform *platform)
{
    if (used != taken)
        ADD_RELAXED(&quota->taken, used - taken);
    if (LOAD_RELAXED(&quota->busy_since_ns) != 0)
        STORE_RELAXED(&quota->busy_since_ns, 0);
    if (used > 0 && left_after(quota, ADD_RELAXED(&quota->spent, used) + used) == 0 &&
        slow != NULL && quota_is_set(quota))
        run_out(quota, slow, platform);
}
