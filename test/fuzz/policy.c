// The input as RULES, EXCEPT and SCHEDULE. What is accepted reads the same once described.
#include "core/rules/policy.h"
#include "core/base/log.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct policy policy;

static void check_match(const struct match *match, const struct match *other)
{
    char buffer[MATCH_TEXT_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    struct match again;
    match_describe(match, &text);
    bool parsed = !text.truncated && match_parse(span_of(buffer), &again, &text);
    assert(parsed && match_equals(match, &again));

    struct endpoint peer = {.port = match->port_high, .transport = TRANSPORT_TCP};
    memcpy(peer.address, match->block.address, sizeof peer.address);
    assert(match->kind != MATCH_BLOCK || match_accepts(match, &peer));
    assert(!match_accepts(match, &peer) || !match_covers(other, match) ||
           match_accepts(other, &peer));
}

static void check_schedule(int64_t local_s)
{
    static char buffer[POLICY_TEXT_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    struct period period = schedule_period(&policy.schedule, local_s);
    struct schedule_entry entry = *period.entry;
    assert(period.start_local_s <= local_s && local_s < period.end_local_s);
    schedule_describe(&policy.schedule, &text);
    bool parsed = schedule_parse(span_of(buffer), &policy.schedule, &text);
    assert(parsed &&
           schedule_period(&policy.schedule, period.end_local_s - 1).entry == period.entry);
    assert(memcmp(entry.rate, period.entry->rate, sizeof entry.rate) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span typed = {(const char *)data, size};
    char reason[LOG_LINE_MAX];
    struct text why = text_in(reason, sizeof reason);
    policy_clear(&policy);
    rules_parse(typed, &policy.rules, &why);
    exceptions_parse(typed, &policy.except, &why);
    schedule_parse(typed, &policy.schedule, &why);
    for (size_t i = 0; i < policy.rules.count; i++)
        check_match(&policy.rules.entries[i].match, &policy.rules.entries[0].match);
    for (size_t i = 0; i < policy.except.count; i++)
        check_match(&policy.except.entries[i], &policy.except.entries[0]);
    if (policy.schedule.count > 0)
        check_schedule((int64_t)size * 77773);
    return 0;
}
