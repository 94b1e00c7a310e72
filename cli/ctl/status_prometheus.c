// A pool's status in Prometheus's text format.
#include <inttypes.h>
#include <stdio.h>

#include "cli/ctl/labels.h"
#include "cli/ctl/view.h"

// The metric whose samples are being printed. Its heading comes with the first of them.
struct family {
    const struct view *view;
    const char *name;
    const char *type;
    const char *help;
    bool is_announced;
};

static struct family gauge(const struct view *view, const char *name, const char *help)
{
    return (struct family){view, name, "gauge", help, false};
}

static struct family counter(const struct view *view, const char *name, const char *help)
{
    return (struct family){view, name, "counter", help, false};
}

static void begin_sample(struct family *family)
{
    if (!family->is_announced)
        printf("# HELP bwthrottle_%s %s\n# TYPE bwthrottle_%s %s\n", family->name, family->help,
               family->name, family->type);
    family->is_announced = true;
    printf("bwthrottle_%s{pool=\"%s\"", family->name, family->view->pool->name);
}

// A label is a JSON string that knows only three escapes. The others stay, as plain text.
static void add_label(const char *name, const char *value)
{
    struct label json;
    struct text text = text_in(json.text, sizeof json.text);
    text_add_json(&text, value);
    printf(",%s=", name);
    for (const char *at = json.text; *at != '\0'; at++) {
        if (*at == '\\') {
            at++;
            fputs(*at == '\\' || *at == '"' || *at == 'n' ? "\\" : "\\\\", stdout);
        }
        putchar(*at);
    }
}

static void begin_directed(struct family *family, enum direction direction)
{
    begin_sample(family);
    add_label("direction", direction_names[direction]);
}

static void end_with_number(uint64_t value)
{
    printf("} %" PRIu64 "\n", value);
}

static void end_with_limit(uint64_t rate)
{
    if (rate == RATE_UNLIMITED)
        puts("} +Inf");
    else
        end_with_number(rate == RATE_PAUSED ? 0 : rate);
}

static void print_number(struct family family, uint64_t value)
{
    begin_sample(&family);
    end_with_number(value);
}

static void end_with_usage_limit(struct tally usage)
{
    end_with_limit(usage.rate);
}

static void end_with_paused(struct tally usage)
{
    end_with_number(usage.paused);
}

static void end_with_bytes(struct tally usage)
{
    end_with_number(usage.bytes);
}

static void end_with_waited(struct tally usage)
{
    printf("} %.3f\n", (double)usage.waited_ns / (double)NS_PER_S);
}

typedef void sample_ending(struct tally usage);

static void print_totals(struct family family, sample_ending *end)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_directed(&family, direction);
        end(family.view->total[direction]);
    }
}

// Two rules may have the same match, so the position tells them apart.
static void print_rules(struct family family, sample_ending *end)
{
    const struct rules *rules = &family.view->policy->rules;
    for (size_t i = 0; i < rules->count; i++) {
        for (int direction = UP; direction < DIRECTIONS; direction++) {
            begin_directed(&family, direction);
            printf(",rule=\"%zu\"", i + 1);
            add_label("match", match_label(&rules->entries[i].match).text);
            end(usage_of(&family.view->pool_state->rules[i][direction]));
        }
    }
}

static void print_members(struct family family, sample_ending *end)
{
    for (size_t i = 0; i < family.view->member_count; i++) {
        const struct shared_member *member = &family.view->members[i];
        // A pid can repeat across pid namespaces, and a repeated series would fail the scrape.
        if (i > 0 && member[-1].pid == member->pid)
            continue;
        for (int direction = UP; direction < DIRECTIONS; direction++) {
            begin_directed(&family, direction);
            printf(",pid=\"%d\"", (int)member->pid);
            add_label("program", member->name);
            end((struct tally){.bytes = member->bytes[direction],
                               .waited_ns = member->waited_ns[direction]});
        }
    }
}

static void print_hosts(struct family family)
{
    const struct board *board = &family.view->board;
    for (size_t i = 0; i < board->roster.count; i++) {
        const struct roster_host *host = &board->roster.hosts[i];
        for (int direction = UP; direction < DIRECTIONS && !host->is_lost; direction++) {
            begin_directed(&family, direction);
            add_label("group", board->identity.group);
            add_label("host", host->name);
            add_label("id", host->id);
            end_with_limit(host->share[direction]);
        }
    }
}

static void print_fleet(const struct view *view)
{
    const struct board *board = &view->board;
    print_number(gauge(view, "fleet_connected", "Whether the agent runs and Redis answers."),
                 view->fleet == FLEET_CONNECTED);
    uint64_t lost = 0;
    for (size_t i = 0; i < board->roster.count; i++)
        lost += board->roster.hosts[i].is_lost != 0;
    print_number(gauge(view, "fleet_lost_hosts", "Hosts whose lease has run out."), lost);
    struct family limit = gauge(view, "fleet_limit_bytes_per_second", "The group's rate.");
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_directed(&limit, direction);
        add_label("group", board->identity.group);
        end_with_limit(board->rate[direction]);
    }
    print_hosts(gauge(view, "fleet_share_bytes_per_second", "A host's share of the rate."));
}

void print_status_prometheus(const struct view *view)
{
    const struct quota *quota = &view->pool_state->quota;
    print_totals(gauge(view, "limit_bytes_per_second", "The main limit."), end_with_usage_limit);
    print_totals(gauge(view, "paused", "Whether nothing may pass."), end_with_paused);
    print_totals(counter(view, "bytes_total", "Payload that has passed."), end_with_bytes);
    print_totals(counter(view, "waited_seconds_total", "Time that members were held back."),
                 end_with_waited);
    print_number(gauge(view, "processes", "Members of the pool."), view->member_count);
    print_members(counter(view, "process_bytes_total", "A member's payload."), end_with_bytes);
    print_members(counter(view, "process_waited_seconds_total", "Time that it was held back."),
                  end_with_waited);
    print_rules(gauge(view, "rule_limit_bytes_per_second", "A rule's limit."),
                end_with_usage_limit);
    print_rules(counter(view, "rule_bytes_total", "Payload under a rule."), end_with_bytes);
    print_rules(counter(view, "rule_waited_seconds_total", "Time held back by a rule."),
                end_with_waited);
    if (quota_is_set(quota)) {
        print_number(gauge(view, "quota_bytes", "The whole quota."), LOAD_RELAXED(&quota->limit));
        print_number(gauge(view, "quota_left_bytes", "What is left of it."), quota_left(quota));
    }
    if (view->fleet != FLEET_NONE)
        print_fleet(view);
}
