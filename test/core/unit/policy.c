#include "core/rules/policy.h"
#include "core/base/base.h"
#include "core/policy/calendar.h"
#include "core/policy/values.h"
#include "test/core/unit/captured_log.h"
#include "test/support/check.h"

#define MONDAY_S INT64_C(1704067200) // 2024-01-01

enum {
    MON,
    FRI = 4,
    SAT,
    SUN
};

static struct policy policy;
static char reason[LOG_LINE_MAX];

static bool parse(const char *rules, const char *except, const char *schedule)
{
    struct text why = text_in(reason, sizeof reason);
    return policy_parse(&policy, &(struct policy_text){rules, except, schedule}, &why);
}

static int lookup(const char *peer)
{
    struct text why = text_in(reason, sizeof reason);
    struct endpoint endpoint;
    CHECK(parse_endpoint(span_of(peer), &endpoint, &why));
    return policy_lookup(&policy, &endpoint);
}

static int64_t at_s(int day, int hour, int minute)
{
    return MONDAY_S + day * DAY_S + hour * HOUR_S + minute * INT64_C(60);
}

static uint64_t rate_at(int64_t local_s)
{
    return schedule_period(&policy.schedule, local_s).entry->rate[DOWN];
}

TEST(a_sketch_never_rules_out_a_match_that_is_covered)
{
    static const char *const typed[] = {"0.0.0.0/0",
                                        "10.0.0.0/8",
                                        "10.128.0.0/9",
                                        "10.200.1.2",
                                        "10.200.1.2:80",
                                        "::/0",
                                        "::/64",
                                        "2001:db8::/29",
                                        "2001:db8:f1::/48",
                                        "2001:db8:f1::5",
                                        "[2001:db8:f1::5]:80",
                                        "::1",
                                        "127.0.0.1",
                                        "loopback",
                                        "lan",
                                        "lan:80",
                                        "fd00::/8",
                                        "tcp",
                                        "tcp:80",
                                        ":80",
                                        ":70-90",
                                        "udp:75-80"};
    struct match matches[COUNT_OF(typed)];
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    for (size_t i = 0; i < COUNT_OF(typed); i++)
        CHECK(match_parse(span_of(typed[i]), &matches[i], &why));
    size_t ruled_out = 0;
    for (size_t i = 0; i < COUNT_OF(typed); i++) {
        struct sketch outer = match_sketch(&matches[i]);
        for (size_t j = 0; j < COUNT_OF(typed); j++) {
            bool fits = (match_sketch(&matches[j]).bits & outer.mask) == outer.bits;
            CHECK(fits || !match_covers(&matches[i], &matches[j]));
            ruled_out += !fits;
        }
    }
    CHECK_GE(ruled_out, 200);
}

TEST(each_kind_of_match_takes_its_peers_and_no_others)
{
    static const char *const cases[][3] = {
        {"192.0.2.1", "192.0.2.1:80", "192.0.2.2:80"},
        {"192.0.2.1:80", "[::ffff:192.0.2.1]:80", "192.0.2.1:81"},
        {"192.0.2.77/25", "192.0.2.127:1", "192.0.2.128:1"},
        {"::ffff:10.0.0.0/104", "10.9.9.9:1", "11.0.0.0:1"},
        {"0.0.0.0/0", "203.0.113.9:1", "[2001:db8::1]:1"},
        {"::/0", "[2001:db8::1]:1", "203.0.113.9:1"},
        {"[2001:db8::/32]:443", "[2001:db8:ffff::1]:443", "[2001:db9::1]:443"},
        {"::1:443", "[::1:443]:80", "[::1]:443"},
        {"[::1]", "[::1]:9", "127.0.0.1:9"},
        {":6881-6889", "udp:192.0.2.1:6889", "192.0.2.1:6890"},
        {":6881-6889", "[::1]:6881", "[::1]:6880"},
        {"TCP", "192.0.2.1:53", "udp:192.0.2.1:53"},
        {"udp:53", "udp:[::1]:53", "[::1]:53"},
        {"loopback", "127.255.0.1:1", "128.0.0.1:1"},
        {"loopback", "[::1]:1", "[::2]:1"},
        {"lan", "10.255.255.255:1", "127.0.0.1:1"},
        {"lan", "172.31.255.255:1", "172.32.0.0:1"},
        {"lan", "172.16.0.0:1", "172.15.255.255:1"},
        {"lan", "192.168.0.1:1", "192.169.0.1:1"},
        {"lan", "169.254.7.7:1", "100.64.0.1:1"},
        {"lan", "[febf::1]:1", "[fec0::1]:1"},
        {"lan:22", "[fd12::1]:22", "[fe00::1]:22"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case("%s", cases[i][0]);
        CHECK(parse(NULL, cases[i][0], NULL));
        CHECK_EQ(lookup(cases[i][1]), POLICY_EXEMPT);
        CHECK_EQ(lookup(cases[i][2]), POLICY_NO_RULE);
    }
}

TEST(exceptions_come_first_and_then_the_first_rule_wins)
{
    CHECK(parse("10.1.0.0/16=1k:2k; lan=off; :443=3k", "10.1.2.3, udp", NULL));
    CHECK_EQ(lookup("10.1.2.3:443"), POLICY_EXEMPT);
    CHECK_EQ(lookup("udp:10.1.2.4:443"), POLICY_EXEMPT);
    CHECK_EQ(lookup("10.1.2.4:443"), 0);
    CHECK_EQ(lookup("10.2.0.1:443"), 1);
    CHECK_EQ(lookup("192.0.2.1:443"), 2);
    CHECK_EQ(lookup("192.0.2.1:80"), POLICY_NO_RULE);
    CHECK_EQ(policy.rules.entries[0].treatment.rate[UP], 1024);
    CHECK_EQ(policy.rules.entries[0].treatment.rate[DOWN], 2048);
}

TEST(lists_may_come_from_files_saved_on_any_system)
{
    CHECK(parse("\xef\xbb\xbf# office; mostly\r\n lan = 10 MB/s # wired\r\n\r\n:443=1M;\r\n",
                "'lan,\n loopback,'\r", "\"08:00,1k,\xc2\xa0 9:30,2k;sat-10:00,off\r\n\""));
    CHECK_EQ(policy.rules.count, 2);
    CHECK_EQ(policy.rules.entries[0].treatment.rate[UP], 10000000);
    CHECK_EQ(policy.except.count, 2);
    CHECK_EQ(policy.schedule.count, 3);
}

TEST(a_bad_rule_is_refused_with_its_position_and_reason)
{
    static const char *const cases[][2] = {
        {"lan=1M; tcp", "entry 2 at column 9, \"tcp\": a rule is MATCH=RATE"},
        {"lan=1M\n\n  :0=1M", "entry 2 at line 3, column 3, \":0=1M\": a port is"},
        {"lan=1M,tcp=2M", "separated by \";\""},
        {"lan,tcp=2M", "only one match"},
        {"=1M", "the address is missing"},
        {"lan=", "the value is missing"},
        {"lan=10mb", "10Mbit for bits or 10MB for bytes"},
        {"lan=pause", "only a timetable"},
        {"example..org=1M", "not an address, a keyword or a host name"},
        {"wan=1M", "not an address, a keyword or a host name"},
        {"https://example.org=1M", "a URL is no match"},
        {":1 latancy=5ms", "\"latancy\" is none of"},
        {":1 up=1k up=2k", "up is given twice"},
        {":1 fault=close", "say when"},
        {"443=1M", "a port needs a colon"},
        {"10.0.0=1M", "four numbers"},
        {"10.0.0.256=1M", "four numbers"},
        {"010.0.0.1=1M", "leading zeros"},
        {"10.*=1M", "the only wildcard"},
        {"10.0.0.0/33=1M", "from 0 to 32"},
        {"10.0.0.0/=1M", "from 0 to 32"},
        {"::/129=1M", "from 0 to 128"},
        {"2001:db8::/32:443=1M", "brackets before a port"},
        {"[::1=1M", "closing bracket"},
        {"[::1]80=1M", "only :PORT may follow"},
        {"fe80::1%eth0=1M", "interface"},
        {":65536=1M", "from 1 to 65535"},
        {":https=1M", "from 1 to 65535"},
        {":90-80=1M", "backwards"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case("%s", cases[i][0]);
        CHECK(!parse(cases[i][0], NULL, NULL));
        CHECK_CONTAINS(reason, cases[i][1]);
    }
}

TEST(a_bad_timetable_is_refused_with_its_position_and_reason)
{
    static const char *const cases[][2] = {
        {"08:00,1M 12:00,512", "entry 2 at column 10, \"12:00,512\": a bare number is ambiguous"},
        {"08:00,1M:512", "512k for KiB, as rclone reads it, or 512B for bytes"},
        {"08:00, 1M", "no space inside"},
        {"08:00,1 Mbit", "bare number"},
        {"10M", "TIME,RATE"},
        {"24:00,1M", "from 00:00 to 23:59"},
        {"8:0,1M", "HH:MM"},
        {"8am,1M", "HH:MM"},
        {"Mo-08:00,1M", "the days are"},
        {"Mon-Fri-08:00,1M", "no ranges"},
        {"08:00-17:00,1M", "no ranges"},
        {"08:00,1M,12:00,2M", "separated by spaces"},
        {"08:00,1,5M", "1.5M or 15M"},
        {"Sat-08:00,1M saturday-8:00,2M", "the same time"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case("%s", cases[i][0]);
        CHECK(!parse(NULL, NULL, cases[i][0]));
        CHECK_CONTAINS(reason, cases[i][1]);
    }
}

static const char *list_of(size_t count, const char *before, const char *after)
{
    static char list[POLICY_TEXT_MAX];
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += snprintf(list + length, sizeof list - length, "%s%zu:%02zu%s;", before, i / 60,
                           i % 60, after);
    return list;
}

TEST(each_list_holds_1024_entries_and_refuses_more)
{
    CHECK(parse(list_of(RULES_MAX, "::", "=1k"), NULL, NULL));
    CHECK_EQ(lookup("[::17:3]:1"), 1023);
    CHECK(!parse(list_of(RULES_MAX + 1, "::", "=1k"), NULL, NULL));
    CHECK_CONTAINS(reason, "the most is 1024");
    CHECK(parse(NULL, list_of(EXCEPTIONS_MAX, "::", ""), NULL));
    CHECK(!parse(NULL, list_of(EXCEPTIONS_MAX + 1, "::", ""), NULL));
    CHECK(parse(NULL, NULL, list_of(SCHEDULE_MAX, "", ",1k")));
    CHECK(!parse(NULL, NULL, list_of(SCHEDULE_MAX + 1, "", ",1k")));
}

static int hidden_warnings(const char *rules, const char *except)
{
    CHECK(parse(rules, except, NULL));
    capture_log(LEVEL_WARN);
    policy_warn_hidden(&policy);
    return captured_lines;
}

TEST(a_rule_that_can_never_match_is_a_warning)
{
    CHECK_EQ(hidden_warnings("lan=1M; udp=1M; 10.1.0.0/16:22=2M", NULL), 1);
    CHECK_CONTAINS(captured_log, "rule 3 (10.1.0.0/16:22) never applies: it is hidden by rule 1");
    CHECK_EQ(hidden_warnings("[::1]:80=1M", "loopback"), 1);
    CHECK_CONTAINS(captured_log, "hidden by exception 1 (loopback)");
    CHECK_EQ(hidden_warnings(":1-1024=1M; tcp:80=1M; lan:22=1M", NULL), 2);
    CHECK_EQ(hidden_warnings("udp=1M; udp:53=1M", NULL), 1);
    CHECK_EQ(hidden_warnings("10.1.0.0/16=1M; 10.0.0.0/8=1M; lan=1M; tcp:80=1M; :80=1M", NULL), 0);
    CHECK_EQ(hidden_warnings("::/0=1M; 10.0.0.0/8=1M; 0.0.0.0/0=1M", NULL), 0);
    CHECK_EQ(hidden_warnings(list_of(100, "::", "=1k"), "::/0"), 6);
}

TEST(a_daily_timetable_wraps_at_midnight_in_any_order)
{
    CHECK(parse(NULL, NULL, "23:00,1B:3B 08:00,1B 12:30,pause 13:00,0"));
    CHECK_EQ(rate_at(at_s(MON, 0, 0)), 3);
    CHECK_EQ(rate_at(at_s(MON, 8, 0) - 1), 3);
    CHECK_EQ(rate_at(at_s(MON, 8, 0)), 1);
    CHECK_EQ(rate_at(at_s(SUN, 12, 59)), RATE_PAUSED);
    CHECK_EQ(rate_at(at_s(SUN, 22, 59)), RATE_UNLIMITED);
    CHECK_EQ(rate_at(-1), 3);

    struct period period = schedule_period(&policy.schedule, at_s(SAT, 3, 0));
    CHECK_EQ(period.start_local_s, at_s(FRI, 23, 0));
    CHECK_EQ(period.end_local_s, at_s(SAT, 8, 0));
}

TEST(a_weekly_timetable_wraps_at_the_end_of_the_week)
{
    CHECK(parse(NULL, NULL, "Mon-08:00,1B Friday-18:00,2B"));
    CHECK_EQ(rate_at(at_s(MON, 7, 59)), 2);
    CHECK_EQ(rate_at(at_s(FRI, 17, 59)), 1);
    CHECK_EQ(rate_at(at_s(SUN, 12, 0)), 2);
}

TEST(a_daily_entry_applies_on_every_day_unless_that_day_has_its_own_at_that_minute)
{
    CHECK(parse(NULL, NULL, "Sun-08:00,4B 08:00,1B Sat-00:00,2B 23:00,3B Fri-23:00,5B"));
    CHECK_EQ(rate_at(at_s(FRI, 23, 30)), 5);
    CHECK_EQ(rate_at(at_s(SAT, 7, 59)), 2);
    CHECK_EQ(rate_at(at_s(SAT, 8, 0)), 1);
    CHECK_EQ(rate_at(at_s(SUN, 0, 0)), 3);
    CHECK_EQ(rate_at(at_s(SUN, 8, 0)), 4);
}
