#include "core/settings/settings.h"
#include "core/os/settings_load.h"
#include "test/core/unit/captured_log.h"
#include "test/support/check.h"

#define KIB 1024
#define ENVIRONMENT(...) ((char *[]){__VA_ARGS__, NULL})

static struct settings settings;
static struct raw_settings raw;
static char reason[LOG_LINE_MAX];

static bool parse_raw(void)
{
    struct text why = text_in(reason, sizeof reason);
    return settings_load(&settings, &raw, &why);
}

static bool parse(char **envp)
{
    settings_gather(&raw, envp);
    return parse_raw();
}

static bool parse_with_flag(char **envp, enum setting_id id, const char *value)
{
    settings_gather(&raw, envp);
    raw.flag[id] = value;
    return parse_raw();
}

static const char *exported(enum setting_id id)
{
    static char buffer[256];
    struct text value = text_in(buffer, sizeof buffer);
    return settings_export(&settings, &raw, id, &value) ? buffer : "(unset)";
}

static const char *warnings(char **envp)
{
    CHECK(parse(envp));
    capture_log(settings.log);
    settings_warn(&settings, envp);
    return captured_log;
}

TEST(every_flag_is_its_variable_in_lower_case)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &setting_table[id];
        const char *name = setting->variable + strlen(SETTING_PREFIX);
        check_case("%s", name);
        for (size_t i = 0; i <= strlen(name); i++)
            CHECK_EQ(setting->flag[i], name[i] == '_' ? '-' : ascii_lower(name[i]));
        CHECK_EQ(setting->variable[sizeof setting->variable - 1], 0);
        struct nearest nearest = nearest_to(span_of(name));
        CHECK_EQ(setting_nearest(&nearest), id);
    }
}

TEST(with_nothing_set_the_defaults_hold)
{
    CHECK(
        parse(ENVIRONMENT("BWTHROTTLE_RATE=", "BWTHROTTLE_QUOTA=\"\"\r", "BWTHROTTLE_UP", "B=1")));
    CHECK(memchr(settings.given, true, sizeof settings.given) == NULL);
    CHECK(!settings_limit_bytes(&settings));
    CHECK(!settings.retry.enabled && !settings.keep_rcvbuf && !settings.allow_io_uring);
    CHECK_EQ(settings.retry.cost, 5);
    CHECK_EQ(settings.retry.timeout_cost, 10);
    CHECK_EQ(settings.retry.regeneration, 1);
    CHECK_EQ(settings.retry.window_ns, 5 * NS_PER_S);
    CHECK_EQ(settings.log, LEVEL_WARN);
    CHECK(settings.stats == NULL && settings.log_file == NULL);
    CHECK(parse(NULL));
}

TEST(every_variable_reaches_its_field)
{
    CHECK(parse(ENVIRONMENT(
        "BWTHROTTLE_RATE=1:2", "BWTHROTTLE_BURST=3", "BWTHROTTLE_POOL=p", "BWTHROTTLE_RULES=lan=4",
        "BWTHROTTLE_EXCEPT=udp,:1", "BWTHROTTLE_PER_CONN=5:6", "BWTHROTTLE_PER_HOST=7",
        "BWTHROTTLE_QUOTA=8", "BWTHROTTLE_QUOTA_RATE=9:off", "BWTHROTTLE_RETRY_CAPACITY=500000000",
        "BWTHROTTLE_RETRY_COST=11", "BWTHROTTLE_RETRY_TIMEOUT_COST=12",
        "BWTHROTTLE_RETRY_SUCCESS_REWARD=0.4", "BWTHROTTLE_RETRY_REGENERATION=0",
        "BWTHROTTLE_RETRY_REFILL=0.001", "BWTHROTTLE_RETRY_WINDOW=1m", "BWTHROTTLE_RCVBUF=Keep",
        "BWTHROTTLE_IO_URING=allow", "BWTHROTTLE_DISABLE=0", "BWTHROTTLE_STATS=-",
        "BWTHROTTLE_LOG=DEBUG", "BWTHROTTLE_LOG_FILE='/a b'\r")));
    CHECK(settings.rate[UP] == 1 && settings.rate[DOWN] == 2 && settings.burst.bytes == 3);
    CHECK_STR(settings.pool, "p");
    CHECK(settings.policy.rules.entries[0].treatment.rate[UP] == 4 &&
          settings.policy.except.count == 2);
    CHECK(settings.terms.rate[PER_CONN][UP] == 5 && settings.terms.rate[PER_CONN][DOWN] == 6 &&
          settings.terms.rate[PER_HOST][UP] == 7);
    CHECK(settings.quota == 8 && settings.quota_rate[UP] == 9);
    CHECK_EQ(settings.quota_rate[DOWN], RATE_MAX);
    CHECK(settings.retry.enabled && settings.retry.capacity == RETRY_TOKENS_MAX);
    CHECK(settings.retry.cost == 11 && settings.retry.timeout_cost == 12);
    CHECK_EQ(settings.retry.success_reward_billionths, 400000000);
    CHECK_EQ(settings.retry.regeneration, 0);
    CHECK_EQ(settings.retry.refill_billionths, 1000000);
    CHECK_EQ(settings.retry.window_ns, 60 * NS_PER_S);
    CHECK(settings.keep_rcvbuf && settings.allow_io_uring && !settings.disable);
    CHECK_STR(settings.stats, "-");
    CHECK_EQ(settings.log, LEVEL_DEBUG);
    CHECK_STR(settings.log_file, "/a b");
}

TEST(a_flag_beats_any_variable_and_then_a_direction_beats_the_rate)
{
    char **envp = ENVIRONMENT("BWTHROTTLE_UP=1k", "BWTHROTTLE_RATE=2k");
    CHECK(parse(envp));
    CHECK(settings.rate[UP] == KIB && settings.rate[DOWN] == 2 * KIB);
    CHECK(parse_with_flag(envp, SETTING_DOWN, "off"));
    CHECK(settings.rate[UP] == KIB && settings.rate[DOWN] == RATE_UNLIMITED);
    CHECK(parse_with_flag(envp, SETTING_RATE, "3k"));
    CHECK(settings.rate[UP] == 3 * KIB && settings.rate[DOWN] == 3 * KIB);
    raw.flag[SETTING_DOWN] = "4k";
    CHECK(parse_raw());
    CHECK_STR(exported(SETTING_RATE), "3072B:4096B");
    CHECK_STR(exported(SETTING_UP), "(unset)");
    CHECK(parse_with_flag(ENVIRONMENT("BWTHROTTLE_RATE=bad"), SETTING_RATE, "3k"));
}

TEST(a_timetable_and_a_rate_clash_only_at_one_level)
{
    char **timetable = ENVIRONMENT("BWTHROTTLE_SCHEDULE=08:00,1k Sat-09:00,pause");
    CHECK(!parse(ENVIRONMENT(timetable[0], "BWTHROTTLE_DOWN=1k")));
    CHECK_CONTAINS(reason, "BWTHROTTLE_DOWN=\"1k\": BWTHROTTLE_SCHEDULE sets this limit too");

    CHECK(parse_with_flag(timetable, SETTING_RATE, "2k"));
    CHECK_EQ(settings.policy.schedule.count, 0);
    CHECK_STR(exported(SETTING_SCHEDULE), "(unset)");
    raw.flag[SETTING_SCHEDULE] = "08:00,1k";
    CHECK(!parse_raw());

    CHECK(parse_with_flag(ENVIRONMENT("BWTHROTTLE_UP=1k"), SETTING_SCHEDULE, "08:00,2k"));
    CHECK_STR(exported(SETTING_RATE), "(unset)");
    CHECK_STR(exported(SETTING_SCHEDULE), "08:00,2k");

    CHECK(parse_with_flag(timetable, SETTING_UP, "5"));
    CHECK_STR(exported(SETTING_RATE), "(unset)");
    CHECK_STR(exported(SETTING_SCHEDULE), "08:00,5B:1024B Sat-09:00,5B:pause");
}

TEST(an_empty_flag_cancels_a_list_but_never_lifts_a_limit)
{
    CHECK(parse_with_flag(ENVIRONMENT("BWTHROTTLE_EXCEPT=lan"), SETTING_EXCEPT, ""));
    CHECK_EQ(settings.policy.except.count, 0);
    CHECK_STR(exported(SETTING_EXCEPT), "(unset)");
    CHECK(!parse_with_flag(NULL, SETTING_RATE, ""));
    CHECK_CONTAINS(reason, "--rate=\"\": the value is missing");
    CHECK(!parse_with_flag(NULL, SETTING_QUOTA, " "));
    CHECK(!parse_with_flag(NULL, SETTING_SCHEDULE, ""));
}

TEST(a_refusal_names_the_variable_quotes_the_value_and_shows_a_good_one)
{
    static char *cases[][2] = {
        {"BWTHROTTLE_RATE=fast", "BWTHROTTLE_RATE=\"fast\": not a number; try 512k"},
        {"BWTHROTTLE_QUOTA_RATE=0", "BWTHROTTLE_QUOTA_RATE=\"0\": 0 is ambiguous"},
        {"BWTHROTTLE_RETRY_CAPACITY=500000001", "the most is 500000000; try 10"},
        {"BWTHROTTLE_RCVBUF=1M", "write auto or keep"},
        {"BWTHROTTLE_DISABLE=2", "write 1 or 0"},
        {"BWTHROTTLE_LOG=loud", "write off, error, warn, info or debug"},
        {"BWTHROTTLE_EXCEPT=lan,wan", "BWTHROTTLE_EXCEPT: entry 2 at column 5, \"wan\": "},
        {"BWTHROTTLE_SCHEDULE=# 08:00,1M", "there is no entry"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        CHECK(!parse(ENVIRONMENT(cases[i][0])));
        CHECK_CONTAINS(reason, cases[i][1]);
    }
}

TEST(a_value_past_its_size_is_refused)
{
    static char value[POLICY_TEXT_MAX + 2];
    memset(value, ';', POLICY_TEXT_MAX);
    CHECK(parse_with_flag(NULL, SETTING_RULES, value));
    value[POLICY_TEXT_MAX] = ';';
    CHECK(!parse_with_flag(NULL, SETTING_RULES, value));
    CHECK_STR(reason, "--rules: too long; the most is 120 KiB");
    CHECK(!parse_with_flag(NULL, SETTING_STATS, value));
    CHECK_CONTAINS(reason, "the path is too long");
}

TEST(a_disabled_process_reads_nothing_else)
{
    CHECK_STR(warnings(ENVIRONMENT("BWTHROTTLE_RATE=x", "BWTHROTTLE_X=1", "BWTHROTTLE_DISABLE=1")),
              "");
    CHECK(settings.disable);
}

TEST(settings_outlive_the_environment_and_the_working_directory)
{
    char stats[] = "BWTHROTTLE_STATS=stats.json";
    char rules[] = "BWTHROTTLE_RULES=lan=1M";
    CHECK_EQ(chdir("/dev"), 0);
    CHECK(parse(ENVIRONMENT(stats, rules)));
    memset(stats, 0, sizeof stats);
    memset(rules, 0, sizeof rules);
    CHECK_STR(settings.stats, "/dev/stats.json");
    CHECK_STR(settings.policy_text.rules, "lan=1M");
}

TEST(an_unknown_variable_is_a_warning_with_the_nearest_name)
{
    static char *cases[][2] = {
        {"BWTHROTTLE_RAET=1", "\"BWTHROTTLE_RAET\" is ignored; did you mean BWTHROTTLE_RATE?"},
        {"BWTHROTTLE_LIMIT=1", "mean BWTHROTTLE_RATE?"},
        {"BWTHROTTLE_RATE_LIMIT=1", "mean BWTHROTTLE_RATE?"},
        {"BWTHROTTLE_UPLOAD=1", "mean BWTHROTTLE_UP?"},
        {"BWTHROTTLE_DOWNLOAD=1", "mean BWTHROTTLE_DOWN?"},
        {"BWTHROTTLE_PERCONN=1", "mean BWTHROTTLE_PER_CONN?"},
        {"BWTHROTTLE_LOGFILE=1", "mean BWTHROTTLE_LOG_FILE?"},
        {"BWTHROTTLE_LOG_LEVEL=1", "mean BWTHROTTLE_LOG?"},
        {"BWTHROTTLE_QUOTARATE=1", "mean BWTHROTTLE_QUOTA_RATE?"},
        {"BWTHROTTLE_QUOTA_RAET=1", "mean BWTHROTTLE_QUOTA_RATE?"},
        {"BWTHROTTLE_PID=1", "is ignored; see bwthrottle(7)"},
        {"BWTHROTTLE_UPDATE=1", "is ignored; see bwthrottle(7)"},
        {"BWTHROTTLE_SCHED=1", "mean BWTHROTTLE_SCHEDULE?"},
        {"bwthrottle_burst=1", "mean BWTHROTTLE_BURST?"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_CONTAINS(warnings(ENVIRONMENT(cases[i][0])), cases[i][1]);
    CHECK_STR(warnings(ENVIRONMENT("BWTHROTTLE__POOL=1", "BWTHROTTLE_X=", "BWTHROTTLE_UP=1")), "");
    CHECK_STR(warnings(ENVIRONMENT("BWTHROTTLE_RAET=1", "BWTHROTTLE_LOG=error")), "");
}

TEST(a_timetable_in_an_unknown_zone_is_a_warning)
{
    CHECK_CONTAINS(warnings(ENVIRONMENT("TZ=Mars", "BWTHROTTLE_SCHEDULE=08:00,1k")), "follows UTC");
    CHECK_STR(warnings(ENVIRONMENT("TZ=Mars", "BWTHROTTLE_RATE=1k")), "");
}

TEST(a_setting_that_needs_another_says_so)
{
    CHECK_CONTAINS(warnings(ENVIRONMENT("BWTHROTTLE_QUOTA_RATE=1k")), "without BWTHROTTLE_QUOTA");
    CHECK_CONTAINS(warnings(ENVIRONMENT("BWTHROTTLE_RETRY_COST=1")), "BWTHROTTLE_RETRY_CAPACITY");
    CHECK_STR(warnings(ENVIRONMENT("BWTHROTTLE_QUOTA_RATE=1k", "BWTHROTTLE_QUOTA=1M")), "");
}

TEST(a_preset_gives_rates_and_latency_and_other_settings_override_its_parts)
{
    CHECK(parse(ENVIRONMENT("BWTHROTTLE_NETWORK= 'Slow-4G' ")));
    CHECK_EQ(settings.rate[UP], 93750);
    CHECK_EQ(settings.rate[DOWN], 200000);
    CHECK_EQ(settings.network.conditions.latency_ns, 150 * NS_PER_MS);
    CHECK(parse(
        ENVIRONMENT("BWTHROTTLE_UP=1k", "BWTHROTTLE_LATENCY=off", "BWTHROTTLE_NETWORK=slow-4g")));
    CHECK_EQ(settings.rate[UP], KIB);
    CHECK_EQ(settings.rate[DOWN], 200000);
    CHECK_EQ(settings.network.conditions.latency_ns, 0);
    CHECK(parse(ENVIRONMENT("BWTHROTTLE_SCHEDULE=08:00,1k", "BWTHROTTLE_NETWORK=3g")));
    CHECK(!rates_limit(settings.rate) && settings.policy.schedule.count == 1);
}

TEST(a_preset_as_a_flag_beats_the_variables_for_its_parts)
{
    char **envp = ENVIRONMENT("BWTHROTTLE_SCHEDULE=08:00,1k", "BWTHROTTLE_LATENCY=1s",
                              "BWTHROTTLE_LOSS=2%", "BWTHROTTLE_NETWORK=edge");
    CHECK(parse_with_flag(envp, SETTING_NETWORK, "3g"));
    CHECK_EQ(settings.policy.schedule.count, 0);
    CHECK_EQ(settings.rate[DOWN], 62500);
    CHECK_EQ(settings.network.conditions.latency_ns, 400 * NS_PER_MS);
    CHECK_EQ(settings.network.conditions.loss_billionths[UP], 20000000);
    CHECK(parse_with_flag(envp, SETTING_NETWORK, "off"));
    CHECK_EQ(settings.policy.schedule.count, 1);
}

TEST(a_latency_of_zero_asks_for_the_relay_and_off_does_not)
{
    CHECK(parse(ENVIRONMENT("BWTHROTTLE_LATENCY=0")) && settings.network.is_set);
    CHECK(parse(ENVIRONMENT("BWTHROTTLE_LATENCY=off", "BWTHROTTLE_LOSS=off",
                            "BWTHROTTLE_NETWORK_SEED=0", "BWTHROTTLE_ENGINE=preload")));
    CHECK(!settings.network.is_set && settings.network.has_seed);
}

TEST(a_bad_value_for_a_slow_network_is_refused_with_a_good_one)
{
    static char *const cases[][2] = {
        {"BWTHROTTLE_LATENCY=100", "write 100ms or 100s"},
        {"BWTHROTTLE_LATENCY=61s", "the longest is 60s"},
        {"BWTHROTTLE_JITTER=-5ms", "negative"},
        {"BWTHROTTLE_JITTER=5%", "unknown unit"},
        {"BWTHROTTLE_LOSS=0.02", "write 0.02% or 2%"},
        {"BWTHROTTLE_LOSS=100.1%", "the most is 100%"},
        {"BWTHROTTLE_LOSS=1,5%", "1.5%"},
        {"BWTHROTTLE_LOSS=1e-12%", "the least is"},
        {"BWTHROTTLE_LOSS=5%%", "from 0% to 100%"},
        {"BWTHROTTLE_LOSS=-1%", "from 0% to 100%"},
        {"BWTHROTTLE_NETWORK=5g", "write 3g, slow-4g, fast-4g, dialup, edge, dsl or cable"},
        {"BWTHROTTLE_NETWORK_SEED=1.5", "a whole number"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        check_case("%s", cases[i][0]);
        CHECK(!parse(ENVIRONMENT(cases[i][0])));
        CHECK_CONTAINS(reason, cases[i][1]);
    }
}
