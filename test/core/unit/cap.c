// Caps on a fake clock: the calendar, the record and its text, and what a save does.
#include "core/cap/cap.h"

#include <time.h>

#include "core/base/base.h"
#include "test/core/unit/captured_log.h"
#include "test/support/check.h"

static const struct zone utc;
static char buffer[STORED_TEXT_MAX];

static int64_t at(const char *time)
{
    struct tm parts = {0};
    CHECK(strptime(time, "%Y-%m-%d %H:%M", &parts) != NULL);
    return timegm(&parts);
}

static struct zone zone_of(const char *rule)
{
    struct zone zone = {0};
    CHECK(zone_rule_parse(span_of(rule), &zone.rule));
    return zone;
}

static struct cap_terms terms_of(const char *quota, const char *reset)
{
    struct cap_terms terms = {.has_limit = true};
    CHECK(parse_renewing_quota(span_of(quota), &terms.limit, &terms.period, TEXT_UNHEARD));
    CHECK(reset == NULL || parse_renewal(span_of(reset), &terms.reset, TEXT_UNHEARD));
    return terms;
}

static struct cap_record record_of(const char *quota, const char *reset, const struct zone *zone,
                                   const char *time)
{
    struct cap_record record = {0};
    struct cap_terms terms = terms_of(quota, reset);
    cap_record_set_terms(&record, &terms, zone, at(time));
    CHECK(cap_record_is_valid(&record));
    return record;
}

static int64_t no_time(void)
{
    return 1;
}

static const struct platform platform = {.now_ns = no_time};

struct pool {
    struct cap cap;
    struct quota quota;
};

static void save(struct pool *pool, struct cap_record *file, const char *time)
{
    uint64_t merged = cap_merge_into(&pool->cap, &pool->quota, file, &utc, at(time));
    cap_adopt(&pool->cap, &pool->quota, file, merged, 1);
}

// Returns how much passed.
static uint64_t use(struct pool *pool, uint64_t bytes)
{
    struct quota *slow = quota_has_rate(&pool->quota) ? &pool->quota : NULL;
    if (quota_take(&pool->quota, UP, &bytes, false, slow, &platform) != QUOTA_GRANTED)
        return 0;
    quota_settle(&pool->quota, bytes, bytes, slow, &platform);
    cap_warn_if_nearly_spent(&pool->cap, &pool->quota, "lte");
    return bytes;
}

TEST(dates_agree_with_libc_for_two_centuries)
{
    const int64_t end_s = sizeof(time_t) > 4 ? DAY_S * 365 * 200 : INT32_MAX - 2 * DAY_S;
    for (time_t time = 0; time < end_s; time += DAY_S + 1) {
        char expected[32];
        struct text text = text_in(buffer, sizeof buffer);
        text_add_rfc3339(&text, time);
        strftime(expected, sizeof expected, "%Y-%m-%dT%H:%M:%SZ", gmtime(&time));
        CHECK_STR(buffer, expected);
    }
}

TEST(a_cap_renews_on_its_day_and_a_day_that_a_month_lacks_falls_on_its_last)
{
    static const char *const cases[][4] = {
        {"1k/month", NULL, "2026-12-25 17:00", "2027-01-01 00:00"},
        {"1k/month", "15", "2027-01-14 23:59", "2027-01-15 00:00"},
        {"1k/month", "15th", "2027-01-15 00:00", "2027-02-15 00:00"},
        {"1k/month", "31", "2027-01-31 00:00", "2027-02-28 00:00"},
        {"1k/month", "31", "2027-02-28 00:00", "2027-03-31 00:00"},
        {"1k/month", "30", "2028-02-01 00:00", "2028-02-29 00:00"},
        {"1k per Month", "last", "2027-04-02 00:00", "2027-04-30 00:00"},
        {"1k/week", NULL, "2026-12-25 17:00", "2026-12-28 00:00"},
        {" '1 kB / WEEK'\r", "friday", "2026-12-25 00:00", "2027-01-01 00:00"},
        {"1k/day", NULL, "2026-12-31 23:59", "2027-01-01 00:00"},
        {"1k/day", "3:30", "2026-12-25 03:29", "2026-12-25 03:30"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        CHECK_EQ(record_of(cases[i][0], cases[i][1], &utc, cases[i][2]).renews_utc_s,
                 at(cases[i][3]));
}

TEST(what_is_no_period_or_no_billing_day_is_refused)
{
    static const char *const quotas[] = {"1G/year", "1G/m",       "/month",
                                         "0/month", "1G/day/day", "1Gb/month"};
    static const char *const resets[] = {"0", "32", "24:00", "Mo", "1.5", "-1", "15 Mon", ""};
    struct cap_terms terms;
    for (size_t i = 0; i < COUNT_OF(quotas); i++)
        CHECK(!parse_renewing_quota(span_of(quotas[i]), &terms.limit, &terms.period, TEXT_UNHEARD));
    for (size_t i = 0; i < COUNT_OF(resets); i++)
        CHECK(!parse_renewal(span_of(resets[i]), &terms.reset, TEXT_UNHEARD));
}

TEST(a_time_that_the_clocks_skip_or_repeat_renews_once)
{
    struct zone berlin = zone_of("CET-1CEST,M3.5.0,M10.5.0/3");
    struct cap_record record = record_of("1k/day", "02:30", &berlin, "2027-01-01 00:00");
    int renewals = 0;
    for (int64_t now_s = at("2027-01-01 00:00"), end_s = at("2028-01-01 00:00"); now_s < end_s;
         now_s += 600) {
        record.used = 1;
        cap_record_renew(&record, &berlin, now_s);
        renewals += record.used == 0;
    }
    CHECK_EQ(renewals, 365);
    CHECK_EQ(record_of("1k/day", "02:30", &berlin, "2027-07-01 12:00").renews_utc_s,
             at("2027-07-02 00:30"));
}

TEST(a_clock_that_steps_back_and_returns_renews_nothing)
{
    struct cap_record record = record_of("1k/month", NULL, &utc, "2027-03-15 00:00");
    record.used = 7;
    cap_record_renew(&record, &utc, at("2027-02-15 00:00"));
    cap_record_renew(&record, &utc, 0);
    struct cap_terms terms = terms_of("1k/month", "20");
    cap_record_set_terms(&record, &terms, &utc, 0);
    cap_record_renew(&record, &utc, at("2027-03-19 23:59"));
    CHECK_EQ(record.used, 7);
    cap_record_renew(&record, &utc, at("2027-09-25 00:00"));
    CHECK_EQ(record.used, 0);
    CHECK_EQ(record.since_utc_s, at("2027-09-20 00:00"));
    CHECK_EQ(record.renews_utc_s, at("2027-10-20 00:00"));
}

TEST(jobs_in_two_time_zones_renew_once_for_one_date)
{
    struct zone west = zone_of("PST8");
    struct cap_record record = record_of("1k/month", NULL, &utc, "2027-03-15 00:00");
    cap_record_renew(&record, &west, at("2027-04-01 01:00"));
    CHECK_EQ(record.renews_utc_s, at("2027-05-01 08:00"));
}

TEST(new_terms_keep_the_count_and_the_billing_day)
{
    struct cap_record record = record_of("1k/month", "15", &utc, "2027-03-01 00:00");
    struct cap_terms terms = terms_of("2k/month", NULL);
    record.used = 7;
    CHECK(!cap_record_has_terms(&record, &terms));
    cap_record_set_terms(&record, &terms, &utc, at("2027-03-02 00:00"));
    CHECK(cap_record_has_terms(&record, &terms));
    CHECK(record.used == 7 && record.limit == 2048 &&
          record.renews_utc_s == at("2027-03-15 00:00"));
}

TEST(a_count_from_the_provider_is_for_the_whole_period_also_after_some_use)
{
    struct cap_record record = record_of("50GB/month", NULL, &utc, "2027-04-10 00:00");
    record.used = 5000;
    cap_record_set_used(&record, 10000000000, &utc);
    CHECK_NEAR(cap_record_forecast(&record, at("2027-04-11 00:00")).used, 30000000000, 0.001);
}

TEST(the_forecast_carries_the_pace_on_to_the_renewal)
{
    struct cap_record record = record_of("50GB/month", NULL, &utc, "2027-04-01 00:00");
    record.used = 10000000000;
    struct cap_forecast forecast = cap_record_forecast(&record, at("2027-04-11 00:00"));
    CHECK_NEAR(forecast.used, 30000000000, 0.001);
    CHECK_EQ(forecast.spent_utc_s, 0);
    forecast = cap_record_forecast(&record, at("2027-04-05 00:00"));
    CHECK_NEAR(forecast.used, 75000000000, 0.001);
    CHECK_LE(llabs(forecast.spent_utc_s - at("2027-04-21 00:00")), 1);
    CHECK_NEAR(cap_record_forecast(&record, at("2027-04-01 00:00")).used, 310000000000, 0.001);
    CHECK_NEAR(cap_record_forecast(&record, at("2026-04-01 00:00")).used, 310000000000, 0.001);
}

#define VERSION_1                                                                                  \
    "bwthrottle-cap 1\nlimit 50000000000\nused 1234567\nperiod 3\nreset 14\nsince 1798218000\n"    \
    "renews 1799971200\nrenews-local 1799971200\npinned 0\nwarned 0\ncheck 3570645944\n"

TEST(a_file_of_version_1_reads_and_one_of_version_2_keeps_what_is_counted)
{
    struct cap_record expected = record_of("50GB/month", "15", &utc, "2026-12-25 17:00");
    struct cap_record record;
    expected.used = 1234567;
    CHECK_EQ(cap_record_parse(&record, span_of(VERSION_1)), 0);
    CHECK_EQ(memcmp(&record, &expected, sizeof record), 0);
    struct text text = text_in(buffer, sizeof buffer);
    expected.scope = (struct quota_scope){1U << UP, "wwan0"};
    cap_record_spell(&expected, &text);
    CHECK_CONTAINS(buffer, "warned 0\ndirection 1\ndevice wwan0\ncheck ");
    CHECK_EQ(cap_record_parse(&record, span_of(buffer)), 0);
    CHECK_EQ(memcmp(&record, &expected, sizeof record), 0);
    CHECK_EQ(cap_record_parse(&record, span_of("bwthrottle-cap 3\nanything")), STORE_TOO_NEW);
}

TEST(a_file_that_is_cut_short_or_has_a_number_changed_is_refused)
{
    struct cap_record record;
    char file[] = VERSION_1;
    for (size_t i = 0; i < strlen(VERSION_1); i++) {
        CHECK_NE(cap_record_parse(&record, (struct span){file, i}), 0);
        file[i] ^= 1;
        CHECK_NE(cap_record_parse(&record, (struct span){file, sizeof file - 1}), 0);
        file[i] ^= 1;
    }
}

TEST(pools_that_cannot_see_each_other_add_up_in_one_file)
{
    static struct pool first;
    static struct pool second;
    struct cap_record file = record_of("1000/month", NULL, &utc, "2027-03-01 00:00");
    save(&first, &file, "2027-03-02 00:00");
    use(&first, 300);
    save(&second, &file, "2027-03-02 00:00");
    use(&second, 400);
    CHECK(cap_has_news(&first.cap, &first.quota));
    save(&first, &file, "2027-03-02 00:00");
    save(&second, &file, "2027-03-02 00:00");
    save(&first, &file, "2027-03-02 00:00");
    CHECK(!cap_has_news(&first.cap, &first.quota));
    CHECK_EQ(file.used, 700);
    CHECK_EQ(use(&first, 1000), 300);
}

TEST(bytes_that_pass_during_a_save_are_in_the_next)
{
    static struct pool pool;
    struct cap_record file = record_of("1000/month", NULL, &utc, "2027-03-01 00:00");
    save(&pool, &file, "2027-03-02 00:00");
    use(&pool, 100);
    uint64_t merged = cap_merge_into(&pool.cap, &pool.quota, &file, &utc, at("2027-04-02 00:00"));
    use(&pool, 7);
    cap_adopt(&pool.cap, &pool.quota, &file, merged, 1);
    save(&pool, &file, "2027-04-02 00:00");
    CHECK_EQ(file.used, 7);
}

TEST(a_file_that_is_deleted_or_put_back_takes_nothing_off_a_running_count)
{
    static struct pool pool;
    struct cap_record file = record_of("1000/month", NULL, &utc, "2027-03-01 00:00");
    struct cap_record copies[] = {
        {0}, file, record_of("1000/month", NULL, &utc, "2027-01-01 00:00")};
    save(&pool, &file, "2027-03-02 00:00");
    use(&pool, 100);
    save(&pool, &file, "2027-03-02 00:00");
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        save(&pool, &copies[i], "2027-03-02 00:00");
        CHECK_EQ(copies[i].used, 100);
    }
}

TEST(the_warning_comes_once_in_each_period_and_the_renewal_lifts_the_slow_rate)
{
    static struct pool pool;
    static struct pool later;
    struct cap_record file = record_of("1000/month", NULL, &utc, "2027-03-01 00:00");
    capture_log(LEVEL_WARN);
    save(&pool, &file, "2027-03-02 00:00");
    use(&pool, 899);
    CHECK_EQ(captured_lines, 0);
    use(&pool, 1);
    CHECK_CONTAINS(
        captured_log,
        "90% of its cap: 900 B used and 100 B left of 1000 B/month, which renews 2027-04-01 00:00");
    save(&pool, &file, "2027-03-02 00:00");
    save(&later, &file, "2027-03-03 00:00");
    use(&later, 1);
    CHECK_EQ(captured_lines, 1);

    later.quota.rate[UP] = later.quota.rate[DOWN] = 5;
    use(&later, 99);
    CHECK_EQ(later.quota.after[UP].rate, 5);
    save(&later, &file, "2027-04-01 00:00");
    CHECK_EQ(later.quota.after[UP].rate, RATE_UNLIMITED);
    capture_log(LEVEL_WARN);
    CHECK_EQ(use(&later, 950), 950);
    CHECK_CONTAINS(captured_log, "renews 2027-05-01");
}
