#include "cli/ctl/edit/network.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/ctl/base/common.h"
#include "cli/ctl/edit/rules.h"
#include "cli/ctl/model/kept.h"
#include "cli/ctl/model/target.h"
#include "core/base/json.h"

bool view_has_network(const struct view *view)
{
    return pool_has_network(view->pool_state);
}

struct network network_of(const struct view *view)
{
    return network_state_read(&view->pool_state->network);
}

// Lays the options over `network`. "--network off" takes all of it away.
static bool parse_over(const struct options *options, struct network *network,
                       struct change *change, struct text *why)
{
    static const struct {
        enum option_id id;
        bool (*parse)(struct network *network, struct span typed, struct text *why);
    } parts[] = {{OPTION_LATENCY, network_parse_latency},
                 {OPTION_JITTER, network_parse_jitter},
                 {OPTION_LOSS, network_parse_loss},
                 {OPTION_FAULT, network_parse_fault},
                 {OPTION_FAULT_SHARE, network_parse_fault_share},
                 {OPTION_NETWORK_SEED, network_parse_seed}};
    const char *typed = option_to_parse(options, OPTION_NETWORK, why);
    if (typed != NULL) {
        if (!network_parse_preset(network, change->rate, span_of(typed), why))
            return false;
        change->has_rate[UP] = change->has_rate[DOWN] = network->preset != 0;
        if (network->preset == 0)
            *network = (struct network){0};
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        typed = option_to_parse(options, parts[i].id, why);
        if (typed != NULL && !parts[i].parse(network, span_of(typed), why))
            return false;
    }
    *why = text_in(why->data, why->size);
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
        if (member->is_relayed || member->own_pid == agent || member->pid == getpid())
            continue;
        text_add(why, name_label(member->name).text);
        text_add(why, " (pid ");
        text_add_number(why, (uint64_t)member->pid);
        return text_refuse(why, ") is in this pool without the relay, which latency, loss and "
                                "outages need; start the job with bwthrottle --engine relay");
    }
    return true;
}

bool network_may_turn_on(const struct view *view, struct text *why)
{
    return view_has_network(view) || has_only_relays(view, why);
}

// One that joined between the look and the change has seen neither.
static void warn_of_latecomer(const struct view *view)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    if (!has_only_relays(view_of(view->pool), &why))
        complain(EXIT_SUCCESS, buffer);
}

static bool mentions_network(const struct options *options)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (options->value[id] != NULL && (NETWORK_OPTIONS & OPTION_BIT(id)))
            return true;
    return false;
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
    if (!mentions_network(options))
        return change_apply(view, change, why);
    struct network network = network_of(view);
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
    pool_set_network(view->pool_state, &network);
    if (!network.is_set)
        network_state_note_rules(&view->pool_state->network, has_slow_rules(view_book(view)));
    book_tell_relays(view_book(view));
    if (network.is_set && !was_on)
        warn_of_latecomer(view);
    return true;
}

static int set_offline(const struct options *options, bool is_offline)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct shared_pool pool;
    int status = open_or_complain(options->pool, &pool);
    if (status != 0)
        return status;
    const struct view *view = view_of(&pool);
    bool turns_on = is_offline && !view_has_network(view);
    if (turns_on && !network_may_turn_on(view, &why))
        status = complain(EXIT_FAILURE, buffer);
    else
        network_state_set_offline(&view->pool_state->network, is_offline);
    if (!is_offline)
        book_go_online(view_book(view), NULL);
    book_tell_relays(view_book(view));
    if (turns_on && status == 0) {
        pool_require(view->pool_state, FEATURE_LINK);
        warn_of_latecomer(view);
    }
    status = status != 0 ? status : kept_save_or_complain(&pool);
    shared_close(&pool);
    return status;
}

int command_offline(const struct options *options)
{
    return options->value[OPTION_MATCH] ? command_offline_match(options)
                                        : set_offline(options, true);
}

int command_online(const struct options *options)
{
    return options->value[OPTION_MATCH] ? command_online_match(options)
                                        : set_offline(options, false);
}

struct label network_label(const struct view *view)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    struct network network = network_of(view);
    network_describe(&network, &text);
    return label;
}

static void add_fraction(struct text *text, const char *key, uint64_t billionths)
{
    json_number(text, key, billionths / BILLION);
    if (billionths % BILLION == 0)
        return;
    char buffer[16];
    struct text fraction = text_in(buffer, sizeof buffer);
    text_add_billionths(&fraction, billionths % BILLION);
    text_add(text, buffer + 1); // without its 0
}

void network_add_json(struct text *text, const struct view *view)
{
    struct network network = network_of(view);
    if (!network_is_on(&network)) {
        json_null(text, "network");
        return;
    }
    const uint32_t *loss = network.conditions.loss_billionths;
    json_open(text, "network", '{');
    json_flag(text, "offline", network.conditions.is_offline);
    if (network.preset != 0)
        json_string(text, "preset", presets[network.preset - 1].name);
    else
        json_null(text, "preset");
    add_fraction(text, "latency_ms", (uint64_t)network.conditions.latency_ns * 1000);
    add_fraction(text, "jitter_ms", (uint64_t)network.conditions.jitter_ns * 1000);
    add_fraction(text, "loss_percent", max_u64(loss[UP], loss[DOWN]) * 100);
    for (int way = UP; way < DIRECTIONS; way++) {
        json_open(text, direction_names[way], '{');
        add_fraction(text, "latency_ms",
                     (uint64_t)conditions_twice_ns(&network.conditions, way) * 500);
        add_fraction(text, "loss_percent", loss[way] * UINT64_C(100));
        json_close(text, '}');
    }
    struct label fault;
    struct text fault_text = text_in(fault.text, sizeof fault.text);
    fault_describe(network.fault, &fault_text);
    json_string(text, "fault", fault.text);
    add_fraction(text, "fault_share_percent",
                 (LOSS_TOTAL - network.spared_billionths) * UINT64_C(100));
    rules_add_json_outages(text, view);
    json_number_or_null(text, "seed", network.seed, !network.has_seed);
    json_close(text, '}');
}
