#include "cli/ctl/edit/network.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/ctl/base/common.h"

// Lays the options over `network`. "--network off" takes all of it away.
static bool parse_over(const struct options *options, struct network *network,
                       struct change *change, struct text *why)
{
    static struct settings settings;
    const char *typed = option_to_parse(options, SETTING_NETWORK, why);
    if (typed != NULL) {
        if (!network_parse_preset(network, change->rate, span_of(typed), why))
            return false;
        change->has_rate[UP] = change->has_rate[DOWN] = network->preset != 0;
        if (network->preset == 0)
            *network = (struct network){0};
    }
    settings.network = *network;
    if (!read_settings(options, ON_CONDITIONS | ON_SEED, &settings, why))
        return false;
    *network = settings.network;
    return true;
}

bool network_parse_change(const struct options *options, struct change *change, struct text *why)
{
    return parse_over(options, &(struct network){0}, change, why);
}

// Those who join later hand themselves over to a relay.
static bool has_only_relays(const struct view *view, struct text *why)
{
    pid_t agent = board_agent(view->pool);
    for (size_t i = 0; i < view->member_count; i++) {
        const struct shared_member *member = &view->members[i];
        if (!member->is_relayed && member->own_pid != agent && member->pid != getpid())
            return refuse(why,
                          "%s (pid %d) is in this pool without the relay, which latency, loss and "
                          "outages need; start the job with bwthrottle --engine relay",
                          name_label(member->name).text, (int)member->pid);
    }
    return true;
}

bool network_may_turn_on(const struct view *view, struct text *why)
{
    return view->has_network || has_only_relays(view, why);
}

// One that joined between the look and the change has seen neither.
static void warn_of_latecomer(const struct view *view)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    if (!has_only_relays(view_of(view->pool), &why))
        complain(EXIT_SUCCESS, buffer);
}

static bool has_slow_rules(struct rule_book book)
{
    struct rule rule;
    for (size_t i = 0; i < book_size(book); i++)
        if (book_read(book, i, &rule) == RULE_IN_FORCE && rule.treatment.network.is_set)
            return true;
    for (size_t i = 0; i < LIVE_RULES_MAX; i++)
        if (book_read_outage(book, i, &rule.match))
            return true;
    return false;
}

bool network_apply_change(const struct view *view, const struct options *options,
                          const struct change *change, struct text *why)
{
    if (!options_touch(options, ON_NETWORK))
        return change_apply(view, change, why);
    struct network network = view->network;
    bool was_on = network_is_on(&network);
    unsigned old_preset = network.preset;
    parse_over(options, &network, &(struct change){0}, why);
    // A preset that ends takes its rates along, but not those that the user gave in their place.
    struct change rates = *change;
    if (old_preset != 0 && network.preset == 0)
        for (int direction = UP; direction < DIRECTIONS; direction++)
            rates.has_rate[direction] |=
                view->total[direction].rate == preset_rate(&presets[old_preset - 1], direction);
    if ((network.is_set && !network_may_turn_on(view, why)) || !change_apply(view, &rates, why))
        return false;
    pool_set_network(view->live, &network);
    if (!network.is_set)
        network_state_note_rules(&view->live->network, has_slow_rules(live_book(view)));
    book_tell_relays(live_book(view));
    if (network.is_set && !was_on)
        warn_of_latecomer(view);
    return true;
}

bool network_go_offline(const struct view *view, struct text *why)
{
    bool was_on = view->has_network;
    if (!network_may_turn_on(view, why))
        return false;
    network_state_set_offline(&view->live->network, true);
    book_tell_relays(live_book(view));
    pool_require(view->live, FEATURE_LINK);
    if (!was_on)
        warn_of_latecomer(view);
    return true;
}

bool network_go_online(const struct view *view, struct text *why)
{
    (void)why;
    network_state_set_offline(&view->live->network, false);
    book_go_online(live_book(view), NULL);
    book_tell_relays(live_book(view));
    return true;
}
