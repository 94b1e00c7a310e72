#include "core/settings/explain.h"

#include <string.h>

#include "core/auto/auto_rate.h"

#define VALUE_COLUMN 16

static void begin_line(struct text *text, const char *label)
{
    text_add(text, label);
    for (size_t column = strlen(label); column < VALUE_COLUMN; column++)
        text_add_char(text, ' ');
}

static void add_line(struct text *text, const char *label, const char *value)
{
    begin_line(text, label);
    text_add(text, value);
    text_add(text, "\n");
}

static void add_binary_too(struct text *text, uint64_t bytes, const char *ending)
{
    if (!limit_is_decimal(bytes))
        return;
    text_add_size(text, bytes);
    text_add(text, ending);
}

// "512 KiB/s (524288 B/s, 4.19 Mbit/s)"
static void add_rate(struct text *text, uint64_t rate)
{
    text_add_rate(text, rate);
    if (rate == RATE_UNLIMITED || rate > RATE_MAX)
        return;
    text_add(text, " (");
    add_binary_too(text, rate, "/s, ");
    if (rate >= 1024) {
        text_add_number(text, rate);
        text_add(text, " B/s, ");
    }
    text_add_bit_rate(text, rate);
    text_add(text, ")");
}

static void end_with_rates(struct text *text, const uint64_t rate[DIRECTIONS])
{
    if (rate[UP] != rate[DOWN]) {
        text_add(text, "up ");
        add_rate(text, rate[UP]);
        text_add(text, ", down ");
    }
    add_rate(text, rate[DOWN]);
    text_add(text, rate[UP] == rate[DOWN] && rate[UP] != RATE_UNLIMITED ? " each way\n" : "\n");
}

static void add_rates_if_set(struct text *text, const char *label, const uint64_t rate[DIRECTIONS])
{
    if (!rates_limit(rate))
        return;
    begin_line(text, label);
    end_with_rates(text, rate);
}

static void add_size(struct text *text, uint64_t bytes)
{
    text_add_size_like(text, bytes, bytes);
    if (bytes < 1024)
        return;
    text_add(text, " (");
    add_binary_too(text, bytes, ", ");
    text_add_number(text, bytes);
    text_add(text, " bytes)");
}

void auto_bounds_describe(struct auto_bounds bounds, struct text *text)
{
    bounds = auto_bounds_in_force(bounds);
    text_add(text, bounds.most < RATE_MAX ? "from " : "at least ");
    text_add_rate(text, bounds.least);
    if (bounds.most < RATE_MAX) {
        text_add(text, " to ");
        text_add_rate(text, bounds.most);
    }
    text_add(text, ", for a delay of ");
    text_add_duration(text, bounds.delay_ns);
}

static void explain_burst(struct text *text, struct burst burst)
{
    begin_line(text, "burst");
    if (burst.bytes > 0) {
        add_size(text, burst.bytes);
    } else {
        text_add_duration(text, burst.duration_ns > 0 ? burst.duration_ns : BURST_DEFAULT_NS);
        text_add(text, " of each rate");
    }
    if (burst.bytes == 0 && burst.duration_ns == 0) {
        text_add(text, ", and at least ");
        text_add_size(text, BURST_DEFAULT_MIN_BYTES);
    }
    text_add(text, "\n");
}

static void end_with_treatment(struct text *text, const struct treatment *treatment)
{
    size_t start = text->length;
    treatment_describe(treatment, text);
    text_add(text, text->length > start && treatment->named & NAMES_RATES ? ", " : "");
    if ((treatment->named & NAMES_RATES) == NAMES_RATES) {
        end_with_rates(text, treatment->rate);
        return;
    }
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (treatment->named & NAMES_RATE(direction)) {
            text_add(text, direction == UP ? "up " : "down ");
            add_rate(text, treatment->rate[direction]);
        }
    }
    text_add(text, "\n");
}

static void explain_policy(struct text *text, const struct policy *policy)
{
    for (size_t i = 0; i < policy->schedule.count; i++) {
        begin_line(text, i == 0 ? "timetable" : "");
        schedule_describe_time(&policy->schedule.entries[i], text);
        text_add(text, "  ");
        end_with_rates(text, policy->schedule.entries[i].rate);
    }
    for (size_t i = 0; i < policy->except.count; i++) {
        const struct match *match = &policy->except.entries[i];
        bool is_first = i == 0 || match->is_only != match[-1].is_only;
        begin_line(text, !is_first ? "" : match->is_only ? "only" : "except");
        match_describe(match, text);
        text_add(text, "\n");
    }
    for (size_t i = 0; i < policy->rules.count; i++) {
        begin_line(text, i == 0 ? "rules" : "");
        text_add_number(text, i + 1);
        text_add(text, ". ");
        match_describe(&policy->rules.entries[i].match, text);
        text_add(text, "  ");
        end_with_treatment(text, &policy->rules.entries[i].treatment);
    }
}

void explain_after_quota(const struct settings *settings, struct text *text)
{
    if (!rates_limit(settings->quota_rate)) {
        text_add(text, "calls fail\n");
        return;
    }
    uint64_t rate[DIRECTIONS];
    for (int direction = UP; direction < DIRECTIONS; direction++)
        rate[direction] = settings->quota_rate[direction] % RATE_MAX; // RATE_MAX stands for "off"
    end_with_rates(text, rate);
}

static void explain_quota(struct text *text, const struct settings *settings)
{
    if (settings->quota == 0)
        return;
    begin_line(text, "quota");
    add_size(text, settings->quota);
    if (settings->quota_period != RENEWS_NEVER) {
        text_add(text, " each ");
        text_add(text, renewal_period_name(settings->quota_period));
    }
    if (settings->quota_period != RENEWS_NEVER && settings->quota_reset.period != RENEWS_NEVER) {
        text_add(text, settings->quota_period == RENEWS_MONTHLY ? " from day " : " from ");
        renewal_spell(settings->quota_reset, text);
    }
    quota_scope_describe(settings->quota_scope, text);
    text_add(text, ", then ");
    explain_after_quota(settings, text);
}

static void explain_network(struct text *text, const struct network *network)
{
    if (!network_is_on(network))
        return;
    begin_line(text, "network");
    network_describe(network, text);
    text_add(text, "\n");
}

static void explain_retry(struct text *text, const struct retry_settings *retry)
{
    if (!retry->enabled)
        return;
    begin_line(text, "retry budget");
    text_add_number(text, retry->capacity);
    text_add(text, " tokens for each destination; a failure is remembered for ");
    text_add_duration(text, retry->window_ns);
    text_add(text, "\n");
    begin_line(text, "retry costs");
    text_add_number(text, retry->cost);
    text_add(text, " after a failure, ");
    text_add_number(text, retry->timeout_cost);
    text_add(text, " after a timeout\n");
    begin_line(text, "retry earnings");
    text_add_billionths(text, retry->success_reward_billionths);
    text_add(text, " for any success, ");
    text_add_number(text, retry->regeneration);
    text_add(text, " more for a first try, ");
    text_add_billionths(text, retry->refill_billionths);
    text_add(text, " each second\n");
}

static void explain_file(struct text *text, const char *label, const char *path)
{
    if (!path)
        return;
    begin_line(text, label);
    if (strcmp(path, "-") == 0)
        text_add(text, "standard error");
    else
        text_add_json(text, path);
    text_add(text, "\n");
}

static void explain_others(struct text *text, const struct settings *settings)
{
    static const char levels[][6] = {"off", "error", "warn", "info", "debug"};
    if (settings->pool[0] != '\0')
        add_line(text, "pool", settings->pool);
    if (settings->given[SETTING_RCVBUF])
        add_line(text, "receive buffers", settings->keep_rcvbuf ? "keep" : "auto");
    if (settings->engine != ENGINE_AUTO)
        add_line(text, "engine", settings->engine == ENGINE_RELAY ? "relay" : "preload");
    if (settings->given[SETTING_IO_URING])
        add_line(text, "io_uring", settings->allow_io_uring ? "allow" : "refuse");
    if (settings->given[SETTING_LOG])
        add_line(text, "log", levels[settings->log]);
    explain_file(text, "state directory", settings->state_dir);
    explain_file(text, "log file", settings->log_file);
    explain_file(text, "statistics", settings->stats);
}

// The timetable's entry that is in force, or NULL.
static const struct schedule_entry *entry_at(const struct settings *settings, int64_t wall_ns)
{
    const struct schedule *schedule = &settings->policy.schedule;
    if (schedule->count == 0)
        return NULL;
    return schedule_period(schedule, zone_local_s(&settings->zone, wall_ns / NS_PER_S)).entry;
}

static bool gives_rate(const struct settings *settings, int rule, uint32_t rates)
{
    return rule >= 0 && settings->policy.rules.entries[rule].treatment.named & rates;
}

static uint64_t shared_limit(const struct settings *settings, int rule, enum direction direction,
                             int64_t wall_ns)
{
    const struct schedule_entry *entry = entry_at(settings, wall_ns);
    if (gives_rate(settings, rule, NAMES_RATE(direction)))
        return settings->policy.rules.entries[rule].treatment.rate[direction];
    return (entry ? entry->rate : settings->rate)[direction];
}

void explain_narrow(const struct settings *settings, const struct endpoint *peer, int64_t wall_ns,
                    uint64_t rate[DIRECTIONS])
{
    int rule = peer ? policy_lookup(&settings->policy, peer) : POLICY_NO_RULE;
    for (int direction = UP; direction < DIRECTIONS && rule != POLICY_EXEMPT; direction++) {
        rate[direction] =
            narrower_rate(rate[direction], shared_limit(settings, rule, direction, wall_ns));
        for (int limit = PER_CONN; limit <= PER_HOST && peer; limit++)
            rate[direction] =
                narrower_rate(rate[direction], settings->terms.rate[limit][direction]);
    }
}

void explain_total(const uint64_t rate[DIRECTIONS], struct text *text)
{
    text_add(text, "\n");
    begin_line(text, "in all");
    end_with_rates(text, rate);
}

static void explain_shared_limit(struct text *text, const struct settings *settings, int rule,
                                 int64_t wall_ns)
{
    begin_line(text, "shares");
    if (!gives_rate(settings, rule, NAMES_RATES)) {
        text_add(text, "the main limit: ");
    } else {
        text_add(text, "rule ");
        text_add_number(text, (uint64_t)rule + 1);
        text_add(text, " (");
        match_describe(&settings->policy.rules.entries[rule].match, text);
        text_add(text, "): ");
    }
    end_with_rates(text, (uint64_t[]){shared_limit(settings, rule, UP, wall_ns),
                                      shared_limit(settings, rule, DOWN, wall_ns)});
}

static void explain_socket_limits(struct text *text, const struct job_terms *terms)
{
    add_rates_if_set(text, "per connection", terms->rate[PER_CONN]);
    add_rates_if_set(text, "per host", terms->rate[PER_HOST]);
    add_rates_if_set(text, "per client", terms->rate[PER_CLIENT]);
}

static void explain_share(struct text *text, const struct settings *settings)
{
    if (settings->pool[0] == '\0')
        return;
    begin_line(text, "share");
    text_add(text, priority_names[settings->terms.priority]);
    text_add(text, " priority, weight ");
    text_add_number(text, settings->terms.weight);
    text_add(text, "\n");
}

static void explain_peer(struct text *text, const struct settings *settings,
                         const struct endpoint *peer, int64_t wall_ns)
{
    text_add(text, "\n");
    begin_line(text, "destination");
    if (peer->port == 0)
        address_describe(peer->address, text);
    else
        endpoint_describe(peer, text);
    text_add(text, peer->transport == TRANSPORT_UDP ? " over UDP\n" : " over TCP\n");

    int rule = policy_lookup(&settings->policy, peer);
    if (rule == POLICY_EXEMPT) {
        add_line(text, "gets", "unlimited: it is exempt from every limit and from the quota");
        return;
    }
    explain_shared_limit(text, settings, rule, wall_ns);
    uint64_t rate[DIRECTIONS] = {RATE_UNLIMITED, RATE_UNLIMITED};
    explain_narrow(settings, peer, wall_ns, rate);
    const struct job_terms *terms = &settings->terms;
    uint64_t as_client[DIRECTIONS];
    for (int direction = UP; direction < DIRECTIONS; direction++)
        as_client[direction] =
            gives_rate(settings, rule, NAMES_RATE(direction))
                ? rate[direction]
                : narrower_rate(rate[direction], terms->rate[PER_CLIENT][direction]);
    explain_socket_limits(text, &settings->terms);
    explain_quota(text, settings);
    struct network network = settings->network;
    if (rule >= 0)
        treatment_lay_over(&settings->policy.rules.entries[rule].treatment, &network);
    explain_network(text, &network);
    begin_line(text, "gets");
    end_with_rates(text, rate);
    if (rates_limit(terms->rate[PER_CLIENT]))
        add_rates_if_set(text, "as a client", as_client);
}

void explain_settings(const struct settings *settings, const struct endpoint *peer, int64_t wall_ns,
                      struct text *text)
{
    if (settings->disable) {
        add_line(text, "disabled", "nothing is limited");
        return;
    }
    const struct schedule_entry *entry = entry_at(settings, wall_ns);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_line(text, direction == UP ? "up" : "down");
        add_rate(text, entry ? entry->rate[direction] : settings->rate[direction]);
        if (entry) {
            text_add(text, " since ");
            schedule_describe_time(entry, text);
        }
        text_add(text, "\n");
    }
    if (settings_use_auto(settings)) {
        begin_line(text, "auto");
        auto_bounds_describe(settings->auto_bounds, text);
        text_add(text, "\n");
    }
    explain_burst(text, settings->burst);
    explain_network(text, &settings->network);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (settings->trace[direction] == NULL)
            continue;
        begin_line(text, direction == UP ? "trace up" : "trace down");
        text_add_quoted(text, settings->trace[direction], strlen(settings->trace[direction]));
        text_add(text, "\n");
    }
    explain_share(text, settings);
    explain_policy(text, &settings->policy);
    explain_socket_limits(text, &settings->terms);
    explain_quota(text, settings);
    explain_retry(text, &settings->retry);
    explain_others(text, settings);
    if (peer)
        explain_peer(text, settings, peer, wall_ns);
}
