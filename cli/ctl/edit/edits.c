// The commands that make one change to a running pool, or to the peers of a --match there.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/edit/network.h"
#include "cli/ctl/model/kept.h"
#include "cli/ctl/model/target.h"
#include "cli/sys/clock.h"

#define NO_SLOT                                                                                    \
    "a pool holds changes for at most 32 matches at a time; unset one, or give them with --rules"

static const int option_of[TERM_COUNT] = {SETTING_NETWORK, SETTING_RATE,    SETTING_UP,
                                          SETTING_DOWN,    SETTING_LATENCY, SETTING_JITTER,
                                          SETTING_LOSS,    SETTING_FAULT,   SETTING_FAULT_SHARE};

// A command's options, as a rule.
static bool parse_rule(const struct options *options, struct rule *rule, struct text *why)
{
    *rule = (struct rule){.match = MATCH_EVERYTHING};
    const char *typed = option_to_parse(options, OPTION_MATCH, why);
    if (typed == NULL && strcmp(options->command, "unset") == 0)
        return text_refuse(why, "unset needs --match, with the match of a rule");
    if (typed != NULL && !match_parse(span_of(typed), &rule->match, why))
        return false;
    for (enum term term = 0; term < TERM_COUNT; term++) {
        typed = option_to_parse(options, option_of[term], why);
        if (typed != NULL && !treatment_parse_term(&rule->treatment, term, span_of(typed), why))
            return false;
        if (typed != NULL)
            hint_at_units(options, option_of[term]);
    }
    *why = text_in(why->data, why->size);
    if (options_go_beyond(options,
                          ON_NO_CHANGE | ON_MATCH | ON_RATES | ON_PRESET | ON_CONDITIONS) ||
        (rule->treatment.named == 0 && strcmp(options->command, "set") == 0))
        return text_refuse(why, "set --match takes --rate, --up, --down, --network, --latency, "
                                "--jitter, --loss, --fault or --fault-share, and no other");
    return true;
}

bool edit_check(const struct options *options, struct text *why)
{
    return parse_rule(options, &(struct rule){0}, why);
}

struct edit {
    const struct view *view;
    struct rule_book book;
    struct rule rule;
    bool is_quiet;
};

static void warn_if_excepted(const struct edit *edit)
{
    const struct exceptions *except = &edit->view->policy->except;
    if (exceptions_leave_out(except, &edit->rule.match))
        fputs("bwthrottlectl: --only leaves out those ports, so this has no effect\n", stderr);
    for (size_t i = 0; i < except->count; i++)
        if (!except->entries[i].is_only && match_covers(&except->entries[i], &edit->rule.match))
            fprintf(stderr, "bwthrottlectl: the exception %s frees those peers, and comes first\n",
                    match_label(&except->entries[i]).text);
}

static void report_rule(const struct edit *edit)
{
    struct rule rule;
    int number = book_find(edit->book, &edit->rule.match);
    if (number < 0 || book_read(edit->book, (size_t)number, &rule) != RULE_IN_FORCE)
        return;
    fprintf(stderr, "bwthrottlectl: pool %s (%s): the rule is now %s", edit->view->pool->name,
            members_label(edit->view).text, rule_label(&rule).text);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        if (rule.treatment.named & NAMES_RATE(direction))
            fprintf(stderr, " %s=%s", direction_names[direction],
                    rate_label(rule.treatment.rate[direction]).text);
    fputs(shared_state_has(edit->view->pool, STATE_KEPT)
              ? "; unlike the pool's limits, it is not stored\n"
              : "\n",
          stderr);
}

static bool set(const struct edit *edit, struct text *why)
{
    const struct rule *rule = &edit->rule;
    if (rule->treatment.network.is_set && !network_may_turn_on(edit->view, why))
        return false;
    if (!book_set(edit->book, &rule->match, &rule->treatment, clock_now_ns()))
        return text_refuse(why, NO_SLOT);
    if (!edit->is_quiet)
        report_rule(edit);
    warn_if_excepted(edit);
    return true;
}

// That there is no such rule is no failure, so that a test can always clean up.
static bool unset(const struct edit *edit, struct text *why)
{
    if (book_find(edit->book, &edit->rule.match) != POLICY_NO_RULE)
        return book_unset(edit->book, &edit->rule.match, clock_now_ns()) ||
               text_refuse(why, NO_SLOT);
    if (!edit->is_quiet)
        fprintf(stderr, "bwthrottlectl: pool %s has no rule for just %s; status lists its rules\n",
                edit->view->pool->name, match_label(&edit->rule.match).text);
    return true;
}

static bool go_offline(const struct edit *edit, struct text *why)
{
    warn_if_excepted(edit);
    return network_may_turn_on(edit->view, why) &&
           (book_go_offline(edit->book, &edit->rule.match, clock_now_ns()) ||
            text_refuse(why, NO_SLOT));
}

static bool go_online(const struct edit *edit, struct text *why)
{
    struct match outage;
    book_go_online(edit->book, &edit->rule.match);
    bool is_offline = edit->view->network.conditions.is_offline;
    for (size_t i = 0; i < LIVE_RULES_MAX; i++)
        is_offline |=
            book_read_outage(edit->book, i, &outage) && match_covers(&outage, &edit->rule.match);
    return !is_offline || text_refuse(why, "a wider outage still covers those peers; status shows "
                                           "it, and online without --match ends them all");
}

static bool reset(const struct edit *edit, struct text *why)
{
    warn_if_excepted(edit);
    return network_may_turn_on(edit->view, why) &&
           (book_reset(edit->book, &edit->rule.match, clock_now_ns()) || text_refuse(why, NO_SLOT));
}

static bool hold(const struct view *view, struct text *why)
{
    return change_paused(view, true, why);
}

static bool release(const struct view *view, struct text *why)
{
    return change_paused(view, false, why);
}

static const struct action {
    const char *command;
    bool (*on_pool)(const struct view *view, struct text *why); // without --match; it is stored
    bool (*on_match)(const struct edit *edit, struct text *why);
} actions[] = {
    {"pause", hold, NULL},
    {"resume", release, NULL},
    {"offline", network_go_offline, go_offline},
    {"online", network_go_online, go_online},
    {"set", NULL, set},
    {"unset", NULL, unset},
    {"reset", NULL, reset},
};

int command_edit(const struct options *options)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct edit edit = {.is_quiet = options->value[OPTION_QUIET] != NULL};
    struct shared_pool pool;
    const struct action *action = actions;
    while (strcmp(action->command, options->command) != 0)
        action++;
    if (!parse_rule(options, &edit.rule, &why))
        return complain(EXIT_USAGE, buffer);
    int status = open_or_complain(options->pool, &pool);
    if (status != 0)
        return status;
    edit.view = view_of(&pool);
    edit.book = live_book(edit.view);
    bool is_on_pool = action->on_pool != NULL && options->value[OPTION_MATCH] == NULL;
    if (!(is_on_pool ? action->on_pool(edit.view, &why) : action->on_match(&edit, &why)))
        status = complain(EXIT_FAILURE, buffer);
    if (is_on_pool)
        status |= kept_save_or_complain(&pool);
    else
        change_announce(edit.view);
    shared_close(&pool);
    return status;
}
