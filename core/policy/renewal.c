#include "core/policy/renewal.h"

#include "core/base/base.h"
#include "core/policy/values.h"

#include <string.h>

#define LONGEST_MONTH_DAYS 31

static const struct {
    char name[6];
    char other_names[3][8];
    uint16_t choices; // for `at`
    char example[40];
} periods[] = {
    [RENEWS_DAILY] = {"day", {"daily", "days", "d"}, 24 * 60, "at a time, such as 03:00"},
    [RENEWS_WEEKLY] = {"week",
                       {"weekly", "weeks", "wk"},
                       DAYS_PER_WEEK,
                       "on a weekday, such as Mon"},
    [RENEWS_MONTHLY] = {"month",
                        {"monthly", "months", "mo"},
                        LONGEST_MONTH_DAYS,
                        "on a day of the month, such as 15"},
};

bool renewal_is_valid(struct renewal renewal)
{
    return renewal.period >= RENEWS_DAILY && renewal.period <= RENEWS_MONTHLY && renewal.at >= 0 &&
           renewal.at < periods[renewal.period].choices;
}

// The renewal in the day, week or month that lies `offset` of them from that of `local_s`.
static int64_t renewal_near(struct renewal renewal, int64_t local_s, int offset)
{
    int64_t day = day_of(local_s);
    if (renewal.period == RENEWS_DAILY)
        return (day + offset) * DAY_S + renewal.at * 60;
    if (renewal.period == RENEWS_WEEKLY) {
        int64_t monday = day - floor_remainder(day + EPOCH_WEEKDAY, DAYS_PER_WEEK);
        return (monday + (int64_t)offset * DAYS_PER_WEEK + renewal.at) * DAY_S;
    }
    struct date date = date_of(day);
    int64_t months = date.year * 12 + date.month - 1 + offset;
    int64_t year = months / 12;
    unsigned month = (unsigned)(months % 12) + 1;
    return min_i64(first_of_month(year, month) + renewal.at, first_of_month(year, month + 1) - 1) *
           DAY_S;
}

int64_t renewal_after(struct renewal renewal, int64_t local_s)
{
    return renewal_near(renewal, local_s, renewal_near(renewal, local_s, 0) > local_s ? 0 : 1);
}

int64_t renewal_up_to(struct renewal renewal, int64_t local_s)
{
    return renewal_near(renewal, local_s, renewal_near(renewal, local_s, 0) > local_s ? -1 : 0);
}

// Takes "/month" or " per month" off the end.
static bool take_period(struct span *typed, const char *name)
{
    struct span rest = *typed;
    if (!span_take_suffix(&rest, name))
        return false;
    rest = span_trim(rest);
    if (!span_take_suffix(&rest, "/") && !span_take_suffix(&rest, " per"))
        return false;
    *typed = rest;
    return true;
}

static enum renewal_period take_any_period(struct span *typed)
{
    for (enum renewal_period period = RENEWS_DAILY; period <= RENEWS_MONTHLY; period++) {
        if (take_period(typed, periods[period].name))
            return period;
        for (size_t i = 0; i < COUNT_OF(periods->other_names); i++)
            if (take_period(typed, periods[period].other_names[i]))
                return period;
    }
    return RENEWS_NEVER;
}

bool parse_renewing_quota(struct span typed, uint64_t *bytes, enum renewal_period *period,
                          struct text *why)
{
    typed = span_clean(typed);
    *period = take_any_period(&typed);
    if (!parse_quota(typed, bytes, why)) {
        if (span_count(typed, '/') > 0)
            text_add(why, ", and then /day, /week or /month for one that renews");
        return false;
    }
    if (*bytes == 0)
        *period = RENEWS_NEVER;
    return true;
}

static bool parse_day_of_month(struct span typed, unsigned *day)
{
    struct span digits = span_head(typed, span_leading_digits(typed));
    struct span ending = span_after(typed, digits.length);
    *day = LONGEST_MONTH_DAYS;
    return span_is(typed, "last") ||
           (span_to_unsigned(digits, LONGEST_MONTH_DAYS, day) && *day > 0 &&
            (ending.length == 0 || span_is(ending, "st") || span_is(ending, "nd") ||
             span_is(ending, "rd") || span_is(ending, "th") || span_is(ending, ".")));
}

bool parse_renewal(struct span typed, struct renewal *renewal, struct text *why)
{
    uint16_t minute;
    uint8_t weekday;
    unsigned day;
    typed = span_clean(typed);
    if (parse_time_of_day(typed, &minute))
        *renewal = (struct renewal){RENEWS_DAILY, minute};
    else if (parse_weekday(typed, &weekday))
        *renewal = (struct renewal){RENEWS_WEEKLY, weekday};
    else if (parse_day_of_month(typed, &day))
        *renewal = (struct renewal){RENEWS_MONTHLY, day - 1};
    else
        return text_refuse(why, "write a day of the month from 1 to 31, a weekday such as Mon, or "
                                "a time such as 03:00");
    return true;
}

bool renewal_suits(struct renewal reset, enum renewal_period period, struct text *why)
{
    if (reset.period == RENEWS_NEVER || period == RENEWS_NEVER || reset.period == period)
        return true;
    text_add(why, "a quota for each ");
    text_add(why, periods[period].name);
    text_add(why, " renews ");
    return text_refuse(why, periods[period].example);
}

const char *renewal_period_name(int64_t period)
{
    return periods[period].name;
}

void renewal_spell(struct renewal renewal, struct text *text)
{
    if (renewal.period == RENEWS_DAILY)
        text_add_time_of_day(text, (unsigned)renewal.at);
    else if (renewal.period == RENEWS_WEEKLY)
        text_add_bytes(text, weekday_name((unsigned)renewal.at), 3);
    else
        text_add_number(text, (uint64_t)renewal.at + 1);
}

void text_add_quota(struct text *text, uint64_t bytes, int64_t period)
{
    text_add_size_like(text, bytes, bytes);
    text_add(text, period != RENEWS_NEVER ? "/" : "");
    text_add(text, periods[period].name);
}

const char *quota_direction_name(struct quota_scope scope)
{
    return scope.skipped == 1U << UP ? "down" : scope.skipped == 1U << DOWN ? "up" : "both";
}

void quota_scope_describe(struct quota_scope scope, struct text *text)
{
    if (scope.skipped != 0)
        text_add(text, scope.skipped == 1U << UP ? ", downloads only" : ", uploads only");
    if (scope.device[0] != '\0') {
        text_add(text, ", only over ");
        text_add_quoted(text, scope.device, strnlen(scope.device, sizeof scope.device));
    }
}
