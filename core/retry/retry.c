#include "core/retry/retry.h"

#include <errno.h>

#include "core/base/errno_text.h"

#define MESSAGE_MAX 192

bool retry_error_is_failure(int error)
{
    static const int failures[] = {ECONNREFUSED, ETIMEDOUT, EHOSTUNREACH, EHOSTDOWN, ENETUNREACH,
                                   ENETDOWN,     ENONET,    EACCES,       EPERM};
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        if (failures[i] == error)
            return true;
    return false;
}

// `error` is 0 for a recovery.
static void log_change(const struct endpoint *peer, int error)
{
    char buffer[MESSAGE_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "the retry budget for ");
    endpoint_describe(peer, &text);
    if (error) {
        text_add(&text, " ran out (");
        text_add_error(&text, error);
        text_add(&text, "); retries now fail without being sent");
    } else {
        text_add(&text, " recovered: a connect succeeded");
    }
    log_line(LEVEL_WARN, buffer);
}

void retries_init(struct retries *retries, const struct settings *settings,
                  const struct platform *platform)
{
    *retries = (struct retries){.settings = settings, .platform = platform};
    destinations_init(&retries->destinations, &settings->retry);
}

void retries_forked(struct retries *retries, bool torn)
{
    if (torn)
        retries_init(retries, retries->settings, retries->platform);
    STORE_RELAXED(&retries->attempts, 0);
    STORE_RELAXED(&retries->retries, 0);
    STORE_RELAXED(&retries->refusals, 0);
}

struct retry_counts retries_counts(const struct retries *retries)
{
    return (struct retry_counts){.attempts = LOAD_RELAXED(&retries->attempts),
                                 .retries = LOAD_RELAXED(&retries->retries),
                                 .refusals = LOAD_RELAXED(&retries->refusals)};
}

static uint64_t cost_after(const struct retry_settings *settings, int error)
{
    return error == ETIMEDOUT ? settings->timeout_cost : settings->cost;
}

// False, and without the lock, while there is nothing to look up.
static bool lock_table(struct retries *retries)
{
    if (!LOAD_RELAXED(&retries->has_failures))
        return false;
    retries->platform->lock();
    return true;
}

// Locked. Returns the error to refuse with, or 0.
static int charge(struct retries *retries, struct destination *destination, struct attempt *attempt)
{
    const struct retry_settings *settings = &retries->settings->retry;
    int error = destination_recent_error(destination, settings, attempt->started_ns);
    if (error == 0)
        return 0;
    uint64_t cost = cost_after(settings, error);
    if (!budget_pay(&destination->budget, settings, cost, attempt->started_ns)) {
        ADD_RELAXED(&retries->refusals, 1);
        return error;
    }
    attempt->is_retry = true;
    attempt->cost = (uint32_t)cost;
    ADD_RELAXED(&retries->retries, 1);
    return 0;
}

int retry_begin(struct retries *retries, struct attempt *attempt, const struct endpoint *peer)
{
    *attempt = (struct attempt){
        .started_ns = retries->platform->now_ns(),
        .peer = *peer,
        .is_exempt = policy_lookup(&retries->settings->policy, peer) == POLICY_EXEMPT,
    };
    if (attempt->is_exempt)
        return 0;
    ADD_RELAXED(&retries->attempts, 1);
    if (!lock_table(retries))
        return 0;
    struct destination *destination = destination_find(&retries->destinations, peer);
    int refusal = destination ? charge(retries, destination, attempt) : 0;
    bool is_news = refusal != 0 && !destination->is_exhausted;
    if (is_news)
        destination->is_exhausted = true;
    retries->platform->unlock();
    if (is_news)
        log_change(peer, refusal);
    return refusal;
}

static void succeed(struct retries *retries, const struct attempt *attempt)
{
    const struct retry_settings *settings = &retries->settings->retry;
    int64_t now_ns = retries->platform->now_ns();
    eyeballs_note_win(&retries->eyeballs, &attempt->peer, now_ns);
    if (!lock_table(retries))
        return;
    eyeballs_pardon_loser(&retries->eyeballs, &attempt->peer, now_ns);
    struct destination *destination = destination_find(&retries->destinations, &attempt->peer);
    bool recovers = destination && destination->is_exhausted;
    if (destination) {
        destination->error = 0;
        destination->is_exhausted = false;
        budget_reward(&destination->budget, settings,
                      attempt->is_retry ? attempt->cost : settings->regeneration);
    }
    retries->platform->unlock();
    if (recovers)
        log_change(&attempt->peer, 0);
}

static void fail(struct retries *retries, const struct attempt *attempt, int error, bool abandoned)
{
    int64_t now_ns = retries->platform->now_ns();
    retries->platform->lock();
    STORE_RELAXED(&retries->has_failures, true);
    struct destination *destination =
        destination_find_or_add(&retries->destinations, &attempt->peer, now_ns);
    if (destination) {
        destination->failed_ns = now_ns;
        destination->error = error;
        destination->pardon_until_ns = 0;
    }
    if (destination && abandoned)
        eyeballs_note_abandoned(&retries->eyeballs, destination, attempt->started_ns,
                                attempt->cost);
    retries->platform->unlock();
}

static void refund(struct retries *retries, const struct attempt *attempt)
{
    if (!attempt->is_retry || !lock_table(retries))
        return;
    struct destination *destination = destination_find(&retries->destinations, &attempt->peer);
    if (destination)
        budget_refund(&destination->budget, attempt->cost);
    retries->platform->unlock();
}

void retry_end(struct retries *retries, const struct attempt *attempt, int error)
{
    if (error == 0)
        succeed(retries, attempt);
    else if (retry_error_is_failure(error) && !attempt->is_exempt)
        fail(retries, attempt, error, false);
    else
        refund(retries, attempt);
}

void retry_abandon(struct retries *retries, const struct attempt *attempt)
{
    if (attempt->is_exempt)
        return;
    if (eyeballs_has_lost(&retries->eyeballs, &attempt->peer, attempt->started_ns,
                          retries->platform->now_ns()))
        refund(retries, attempt);
    else
        fail(retries, attempt, ETIMEDOUT, true);
}

bool retry_is_failing(struct retries *retries, const struct endpoint *peer)
{
    if (!lock_table(retries))
        return false;
    const struct destination *destination = destination_find(&retries->destinations, peer);
    bool is_failing = destination && destination->error != 0;
    retries->platform->unlock();
    return is_failing;
}

bool retry_would_refuse(struct retries *retries, const struct endpoint *peer)
{
    const struct retry_settings *settings = &retries->settings->retry;
    if (!lock_table(retries))
        return false;
    int64_t now_ns = retries->platform->now_ns();
    struct destination *destination = destination_find(&retries->destinations, peer);
    int error = destination ? destination_recent_error(destination, settings, now_ns) : 0;
    bool refuses = error != 0 && budget_refill(&destination->budget, settings, now_ns) <
                                     cost_after(settings, error);
    retries->platform->unlock();
    return refuses;
}
