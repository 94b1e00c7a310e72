// Faults and scenarios, on a fake clock.
#include "core/base/base.h"
#include "core/network/fault.h"
#include "core/network/scenario.h"
#include "test/support/check.h"

#define MS NS_PER_MS

static struct fault fault_of(const char *typed)
{
    struct fault fault;
    CHECK(fault_parse(&fault, span_of(typed), TEXT_UNHEARD));
    return fault_unpack(fault_pack(fault));
}

TEST(a_fault_is_described_exactly)
{
    static const char *const cases[][2] = {{"Refuse", "refuse"},
                                           {"reset", "reset"},
                                           {"reset:64k", "reset:65536B"},
                                           {"close: 1.5 s", "close:1.5s"},
                                           {"close:0", "close:0B"},
                                           {"stall:2min", "stall:120s"},
                                           {"stall:1m", "stall:1048576B"},
                                           {"slice:10", "slice:10B"},
                                           {"slow-close:5ms", "slow-close:0.005s"},
                                           {"off", "none"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char buffer[64];
        struct text text = text_in(buffer, sizeof buffer);
        fault_describe(fault_of(cases[i][0]), &text);
        CHECK_STR(buffer, cases[i][1]);
    }
}

TEST(a_fault_with_the_wrong_kind_of_amount_is_refused)
{
    static const char *const cases[] = {"refuse:1s",    "close",    "slice:0", "slice:1s", "reset:",
                                        "slow-close:5", "reset:-1", "drop",    ""};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_case("%s", cases[i]);
        CHECK(!fault_parse(&(struct fault){0}, span_of(cases[i]), TEXT_UNHEARD));
    }
}

TEST(a_fault_comes_at_its_byte_or_its_time)
{
    struct fault_progress progress = {.opened_ns = 7 * MS, .bytes = 99};
    CHECK_EQ(fault_room(fault_of("reset:100"), progress, NEVER_NS - 1), 1);
    CHECK_EQ(fault_room(fault_of("close:50"), progress, 0), 0);
    CHECK_EQ(fault_room(fault_of("stall:3ms"), progress, 10 * MS - 1), UINT64_MAX);
    CHECK_EQ(fault_room(fault_of("stall:3ms"), progress, 10 * MS), 0);
    CHECK_EQ(fault_room(fault_of("slice:1"), progress, NEVER_NS - 1), UINT64_MAX);
}

static struct scenario_step steps[SCENARIO_STEPS_MAX];

TEST(a_scenario_repeats_without_drift_and_skips_rounds_after_a_stop)
{
    struct scenario scenario = {.steps = steps};
    CHECK(scenario_parse(&scenario, span_of("0 online\n1.5 s: offline\n2s repeat"), TEXT_UNHEARD));
    CHECK_EQ(scenario_due_ns(&scenario, 2001), 2001500 * MS);
    CHECK_EQ(scenario_catch_up(&scenario, 1, 1600 * MS), 1);
    CHECK_EQ(scenario_catch_up(&scenario, 1, 101600 * MS), 99);
    CHECK(scenario_parse(&scenario, span_of("10s offline"), TEXT_UNHEARD));
    CHECK(scenario_due_ns(&scenario, 0) == 10000 * MS && scenario_due_ns(&scenario, 1) == NEVER_NS);
}

TEST(a_bad_scenario_is_refused_with_its_line)
{
    static const char *const cases[][2] = {
        {"#\noffline", "line 2, \"offline\": a time and"},
        {"1s repeat\n2s online", "line 2, \"2s online\": nothing may"},
        {"0 online\n0 repeat", "line 2, \"0 repeat\": a round takes"},
        {"1x online", "line 1, "},
        {"# empty", "it has no step"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char buffer[512];
        struct text why = text_in(buffer, sizeof buffer);
        CHECK(!scenario_parse(&(struct scenario){.steps = steps}, span_of(cases[i][0]), &why));
        CHECK(strstr(buffer, cases[i][1]) == buffer);
    }
}

TEST(a_command_is_split_as_a_shell_would)
{
    char command[] = "set\t--rate='8 Mbit'  \"\" x";
    char *words[STEP_WORDS_MAX + 1];
    CHECK(scenario_split(command, words, TEXT_UNHEARD));
    CHECK_STR(words[1], "--rate=8 Mbit");
    CHECK(words[2][0] == '\0' && strcmp(words[3], "x") == 0 && words[4] == NULL);
    CHECK(!scenario_split((char[]){"set 'a"}, words, TEXT_UNHEARD));
}
