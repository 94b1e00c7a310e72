#include "core/throttle/report.h"

#include <string.h>

#include "core/base/json.h"

const char direction_names[DIRECTIONS][5] = {"up", "down"};

struct tally tally_of(const struct rate_source *source)
{
    uint64_t rate = LOAD_RELAXED(&source->rate);
    return (struct tally){rate, rate == RATE_PAUSED || LOAD_RELAXED(&source->paused),
                          LOAD_RELAXED(&source->bytes), LOAD_RELAXED(&source->waited_ns)};
}

void tally_narrow(struct tally *tally, const struct rate_source *source)
{
    struct tally other = tally_of(source);
    tally->rate = narrower_rate(tally->rate, other.rate);
    tally->paused |= other.paused;
}

// The process's own traffic, under the narrowest main limit.
static struct tally process_tally(const struct throttle *throttle, enum direction direction)
{
    const struct meter *meter = throttle->refiller.meter;
    struct tally tally = {RATE_UNLIMITED, false, LOAD_RELAXED(&meter->bytes[direction]),
                          LOAD_RELAXED(&meter->waited_ns[direction])};
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        const struct pool_view *view = &throttle->pools[i];
        tally_narrow(&tally, &view->pool_state->main[direction]);
        if (view->job.record)
            tally_narrow(&tally, &view->job.record->own[direction]);
    }
    return tally;
}

// The innermost that has rules, or NULL.
static const struct pool_view *pool_with_rules(const struct throttle *throttle)
{
    for (unsigned i = 0; i < throttle->pool_count; i++)
        if (book_size(pool_view_book(&throttle->pools[i])) > 0)
            return &throttle->pools[i];
    return NULL;
}

// The one with the least left, or NULL.
static const struct quota *nearest_quota(const struct throttle *throttle)
{
    const struct quota *nearest = NULL;
    for (unsigned i = 0; i < throttle->pool_count; i++) {
        const struct quota *quota = &throttle->pools[i].pool_state->quota;
        if (quota_is_set(quota) && (!nearest || quota_left(quota) < quota_left(nearest)))
            nearest = quota;
    }
    return nearest;
}

static void add_labelled(struct text *text, const char *label, uint64_t number)
{
    text_add(text, label);
    text_add_number(text, number);
}

void report_json_tally(struct tally tally, struct text *text)
{
    json_number_or_null(text, "limit", tally.rate == RATE_PAUSED ? 0 : tally.rate,
                        tally.rate == RATE_UNLIMITED);
    json_flag(text, "paused", tally.paused);
    json_number(text, "bytes", tally.bytes);
    json_number(text, "waited_ms", tally.waited_ns / NS_PER_MS);
}

void report_json_direction(struct text *text, enum direction direction, struct tally tally)
{
    json_open(text, direction_names[direction], '{');
    report_json_tally(tally, text);
    json_close(text, '}');
}

static void add_json_rule(struct text *text, const struct rule *rule,
                          const struct rate_source sources[DIRECTIONS])
{
    char buffer[LOG_LINE_MAX];
    struct text described = text_in(buffer, sizeof buffer);
    match_describe(&rule->match, &described);
    json_open(text, NULL, '{');
    json_string(text, "match", buffer);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        report_json_direction(text, direction, tally_of(&sources[direction]));
    described = text_in(buffer, sizeof buffer);
    treatment_describe(&rule->treatment, &described);
    if (described.length > 0)
        json_string(text, "network", buffer);
    json_close(text, '}');
}

void report_json_rules(struct rule_book book, struct text *text)
{
    struct rule rule;
    json_open(text, "rules", '[');
    for (size_t i = 0; book.policy && i < book_size(book); i++)
        if (book_read(book, i, &rule) == RULE_IN_FORCE)
            add_json_rule(text, &rule, book_sources(book, i));
    json_close(text, ']');
}

void report_json_quota_figures(const struct quota *quota, struct text *text)
{
    json_number(text, "limit", LOAD_RELAXED(&quota->limit));
    json_number(text, "used", LOAD_RELAXED(&quota->spent));
    json_number(text, "left", quota_left(quota));
}

void report_json_quota(const struct quota *quota, struct text *text)
{
    if (!quota || !quota_is_set(quota)) {
        json_null(text, "quota");
        return;
    }
    json_open(text, "quota", '{');
    report_json_quota_figures(quota, text);
    json_close(text, '}');
}

void report_json(const struct report *report, struct text *text)
{
    const struct throttle *throttle = report->throttle;
    const struct pool_view *view = pool_with_rules(throttle);
    json_open(text, NULL, '{');
    json_string(text, "program", report->program);
    json_number(text, "pid", report->pid);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        report_json_direction(text, direction, process_tally(throttle, direction));
    json_open(text, "exempt", '{');
    for (int direction = UP; direction < DIRECTIONS; direction++)
        json_number(text, direction_names[direction],
                    LOAD_RELAXED(&throttle->exempt_bytes[direction]));
    json_close(text, '}');
    report_json_rules(view ? pool_view_book(view) : (struct rule_book){0}, text);
    report_json_quota(nearest_quota(throttle), text);
    if (report->retry) {
        json_open(text, "retry", '{');
        json_number(text, "attempts", report->retry->attempts);
        json_number(text, "retries", report->retry->retries);
        json_number(text, "refusals", report->retry->refusals);
        json_close(text, '}');
    }
    json_close(text, '}');
    text_add_char(text, '\n');
}

void report_readable_direction(struct text *text, enum direction direction, struct tally tally)
{
    text_add(text, direction == UP ? " " : ", ");
    text_add(text, direction_names[direction]);
    text_add(text, " ");
    text_add_size_like(text, tally.bytes, tally.rate);
    text_add(text, tally.paused || tally.rate == RATE_UNLIMITED ? " (" : " (limit ");
    text_add_rate(text, tally.paused ? RATE_PAUSED : tally.rate);
    if (tally.waited_ns >= NS_PER_MS) {
        text_add(text, ", waited ");
        text_add_duration(text, tally.waited_ns / NS_PER_MS * NS_PER_MS);
    }
    text_add(text, ")");
}

// Only those that carried something, to keep the line short.
static void add_readable_rules(struct text *text, const struct pool_view *view)
{
    struct rule rule;
    for (size_t i = 0; view && i < book_size(pool_view_book(view)); i++) {
        const struct rate_source *sources = book_sources(pool_view_book(view), i);
        if ((LOAD_RELAXED(&sources[UP].bytes) == 0 && LOAD_RELAXED(&sources[DOWN].bytes) == 0) ||
            book_read(pool_view_book(view), i, &rule) == RULE_ABSENT)
            continue;
        text_add(text, "; rule ");
        match_describe(&rule.match, text);
        for (int direction = UP; direction < DIRECTIONS; direction++)
            report_readable_direction(text, direction, tally_of(&sources[direction]));
    }
}

void report_readable(const struct report *report, struct text *text)
{
    const struct throttle *throttle = report->throttle;
    const struct quota *quota = nearest_quota(throttle);
    uint64_t exempt_bytes =
        LOAD_RELAXED(&throttle->exempt_bytes[UP]) + LOAD_RELAXED(&throttle->exempt_bytes[DOWN]);
    text_add(text, "bwthrottle: ");
    text_add_quoted(text, report->program, strlen(report->program));
    add_labelled(text, " [", report->pid);
    text_add(text, "]:");
    for (int direction = UP; direction < DIRECTIONS; direction++)
        report_readable_direction(text, direction, process_tally(throttle, direction));
    add_readable_rules(text, pool_with_rules(throttle));
    if (exempt_bytes > 0) {
        text_add(text, "; exempt ");
        text_add_size(text, exempt_bytes);
    }
    if (quota) {
        text_add(text, "; quota ");
        quota_describe_left(text, quota);
    }
    if (report->retry) {
        add_labelled(text, "; attempts ", report->retry->attempts);
        add_labelled(text, ", retries ", report->retry->retries);
        add_labelled(text, ", refusals ", report->retry->refusals);
    }
    text_add(text, "\n");
}

void report_json_bytes(struct text *text, const uint64_t bytes[DIRECTIONS])
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        json_open(text, direction_names[direction], '{');
        json_number(text, "bytes", bytes[direction]);
        json_close(text, '}');
    }
}

void report_json_peers(struct text *text, const struct peer_sum *peers, size_t count)
{
    json_open(text, "peers", '[');
    for (size_t i = 0; i < count; i++) {
        char address[MATCH_TEXT_MAX];
        struct text name = text_in(address, sizeof address);
        client_describe(peers[i].address, &name);
        json_open(text, NULL, '{');
        json_string(text, "address", address);
        report_json_bytes(text, peers[i].bytes);
        json_close(text, '}');
    }
    json_close(text, ']');
}
