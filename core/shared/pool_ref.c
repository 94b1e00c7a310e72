#include "core/shared/pool_ref.h"

#include <string.h>

#include "core/base/environment.h"

#define TICKET_VERSION "1"

// The value is the version, the name and these numbers, with a colon before each but the first.
// A reader ignores any more.
static const size_t numbers[] = {
    offsetof(struct ticket, user),
    offsetof(struct ticket, flags),
    offsetof(struct ticket, rate[UP]),
    offsetof(struct ticket, rate[DOWN]),
    offsetof(struct ticket, burst.bytes),
    offsetof(struct ticket, burst.duration_ns),
    offsetof(struct ticket, quota),
    offsetof(struct ticket, quota_rate[UP]),
    offsetof(struct ticket, quota_rate[DOWN]),
};

void ticket_variable(enum setting_id id, unsigned level, char name[TICKET_NAME_SIZE])
{
    struct text text = text_in(name, TICKET_NAME_SIZE);
    text_add(&text, TICKET_PREFIX);
    text_add(&text, setting_table[id].variable + strlen(SETTING_PREFIX));
    text_add_number(&text, level);
}

const char *ticket_find(char *const *envp, enum setting_id id, unsigned level)
{
    char name[TICKET_NAME_SIZE];
    ticket_variable(id, level, name);
    const char *value = environment_get(envp, name);
    return value != NULL && *value != '\0' ? value : NULL;
}

static bool parse_number(struct span digits, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < digits.length; i++)
        if (!ascii_is_digit(digits.data[i]) || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, digits.data[i] - '0', number))
            return false;
    return digits.length > 0;
}

bool ticket_parse(struct ticket *ticket, const char *value)
{
    struct span rest = span_of(value);
    struct span field;
    if (!span_take_prefix(&rest, TICKET_VERSION ":"))
        return false;
    span_split(rest, ":", &field, &rest);
    if (!parse_pool_name(field, ticket->name, TEXT_UNHEARD))
        return false;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        span_split(rest, ":", &field, &rest);
        if (!parse_number(field, (uint64_t *)((char *)ticket + numbers[i])))
            return false;
    }
    return true;
}

void ticket_spell(const struct ticket *ticket, struct text *value)
{
    text_add(value, TICKET_VERSION ":");
    text_add(value, ticket->name);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        text_add(value, ":");
        text_add_number(value, *(const uint64_t *)((const char *)ticket + numbers[i]));
    }
}

void ticket_update(struct ticket *ticket, const struct ledger *ledger)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        // A pause would never end for a process on its own, so the earlier rate stays.
        uint64_t rate = LOAD_RELAXED(&ledger->main[direction].rate);
        if (rate != RATE_PAUSED)
            ticket->rate[direction] = rate;
        else if (ticket->rate[direction] == RATE_UNLIMITED)
            ticket->rate[direction] = 1;
        ticket->quota_rate[direction] = LOAD_RELAXED(&ledger->quota.rate[direction]);
    }
    ticket->burst = source_burst(&ledger->main[UP]);
    ticket->quota = quota_is_set(&ledger->quota) ? max_u64(quota_left(&ledger->quota), 1) : 0;
}

bool ticket_settings(const struct ticket *ticket, const struct policy_text *lists,
                     char *const *envp, struct settings *settings, struct text *why)
{
    struct raw_settings raw;
    settings_gather(&raw, envp);
    memset(raw.variable, 0, sizeof raw.variable);
    raw.variable[SETTING_RULES] = lists->rules;
    raw.variable[SETTING_EXCEPT] = lists->except;
    raw.variable[SETTING_SCHEDULE] = lists->schedule;
    if (!settings_parse(settings, &raw, why))
        return false;
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (settings->policy.schedule.count == 0)
            settings->rate[direction] = min_u64(ticket->rate[direction], RATE_MAX);
        settings->quota_rate[direction] = min_u64(ticket->quota_rate[direction], RATE_MAX);
    }
    settings->burst = ticket->burst;
    settings->quota = min_u64(ticket->quota, QUOTA_MAX_BYTES);
    return true;
}

bool setting_is_pooled(enum setting_id id)
{
    return id <= SETTING_QUOTA_RATE;
}
