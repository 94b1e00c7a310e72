// A pool's status in Prometheus's text format.
#include "cli/ctl/base/user.h"
#include "cli/ctl/model/view.h"
#include "cli/ctl/status/metrics.h"

// A value for both directions together.
#define NO_DIRECTION DIRECTIONS

// The labels of the samples that follow: their pool, and what in it they are about.
static const char *pool_name;
static struct text subject;

static void about_the_pool(void)
{
    static char buffer[METRIC_LABELS_MAX];
    subject = text_in(buffer, sizeof buffer);
}

static void add_label(const char *name, const char *value)
{
    metrics_spell_label(&subject, name, value);
}

static void about(const char *name, const char *value)
{
    about_the_pool();
    add_label(name, value);
}

static void about_process(pid_t pid, uint32_t pid_namespace, const char *program)
{
    about("pid", number_label((uint64_t)pid).text);
    if (pid_namespace != 0)
        add_label("pid_namespace", number_label(pid_namespace).text);
    add_label("program", program);
}

// No label is called "job", which Prometheus sets itself.
static void about_job(const struct shared_job *job)
{
    about_process(job->pid, job->pid_namespace, job->name);
}

static void add_sample(const char *name, const char *help, enum direction direction,
                       struct label value)
{
    char buffer[METRIC_LABELS_MAX];
    struct text labels = text_in(buffer, sizeof buffer);
    metrics_spell_label(&labels, "pool", pool_name);
    if (user_chosen() != NULL)
        metrics_spell_label(&labels, "user", user_chosen());
    if (direction != NO_DIRECTION)
        metrics_spell_label(&labels, "direction", direction_names[direction]);
    text_add(&labels, subject.data);
    metrics_add(name, help, buffer, value.text);
}

static void add_number(const char *name, const char *help, uint64_t number)
{
    add_sample(name, help, NO_DIRECTION, number_label(number));
}

static void add_pair(const char *name, const char *help, struct label (*spell)(uint64_t value),
                     const uint64_t values[DIRECTIONS])
{
    for (int direction = UP; direction < DIRECTIONS; direction++)
        add_sample(name, help, direction, spell(values[direction]));
}

#define PAIR_OF(tallies, member) ((uint64_t[]){(tallies)[UP].member, (tallies)[DOWN].member})

static struct label as_limit(uint64_t rate)
{
    return rate == RATE_UNLIMITED ? (struct label){"+Inf"}
                                  : number_label(rate == RATE_PAUSED ? 0 : rate);
}

static struct label with_places(uint64_t billionths, int places)
{
    return formatted_label("%.*f", places, (double)billionths / (double)BILLION);
}

static struct label as_seconds(uint64_t duration_ns)
{
    return with_places(duration_ns, 3);
}

static void add_fraction(const char *name, const char *help, uint64_t billionths)
{
    add_sample(name, help, NO_DIRECTION,
               formatted_label("%.9g", (double)billionths / (double)BILLION));
}

static void collect_main_limit(const struct view *view)
{
    const struct tally *total = view->total;
    add_pair("limit_bytes_per_second", "The main limit.", as_limit, PAIR_OF(total, rate));
    add_pair("paused", "Whether nothing may pass.", number_label, PAIR_OF(total, paused));
    add_pair("bytes_total", "Payload that has passed.", number_label, PAIR_OF(total, bytes));
    add_pair("waited_seconds_total", "Time that members were held back.", as_seconds,
             PAIR_OF(total, waited_ns));
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        add_sample("auto", "Whether the main limit follows the link.", direction,
                   number_label(view->is_auto[direction]));
        if (view->is_auto[direction] && view->auto_status[direction].has_delay)
            add_sample("auto_delay_seconds", "The queueing delay that it measures.", direction,
                       with_places(view->auto_status[direction].delay_ns, 6));
    }
}

static void collect_members(const struct view *view)
{
    add_number("processes", "Members of the pool.", view->member_count);
    for (size_t i = 0; i < view->member_count; i++) {
        const struct shared_member *member = &view->members[i];
        about_process(member->pid, member->pid_namespace, member->name);
        add_pair("process_bytes_total", "A member's payload.", number_label, member->bytes);
        add_pair("process_waited_seconds_total", "Time that it was held back.", as_seconds,
                 member->waited_ns);
    }
}

static void collect_job(const struct view *view, const struct shared_job *job)
{
    static const struct label priorities[PRIORITIES] = {{"-1"}, {"0"}, {"1"}};
    about_job(job);
    add_number("job_weight", "A job's weight.", job->terms.weight);
    add_sample("job_priority", "-1 for low, 0 for normal, 1 for high.", NO_DIRECTION,
               priorities[job->terms.priority]);
    add_pair("job_bytes_total", "A job's payload.", number_label, job->bytes);
    add_pair("job_waited_seconds_total", "Time that it was held back.", as_seconds, job->waited_ns);
    add_pair("job_rate_limit_bytes_per_second", "The lower of its own and the main limit.",
             as_limit,
             (uint64_t[]){view_job_limit(view, job, UP), view_job_limit(view, job, DOWN)});
    for (int limit = 0; limit < SOCKET_LIMITS; limit++) {
        about_job(job);
        add_label("kind", socket_limit_keys[limit]);
        if (rates_limit(job->terms.rate[limit]))
            add_pair("job_limit_bytes_per_second", "Its limit for each socket or peer.", as_limit,
                     job->terms.rate[limit]);
    }
}

static void collect_jobs(const struct view *view)
{
    add_number("jobs", "Jobs in the pool.", view->jobs.count);
    for (size_t i = 0; i < view->jobs.count; i++)
        collect_job(view, &view->jobs.jobs[i]);
}

static void collect_peers(const struct view *view)
{
    const struct job_list *list = &view->jobs;
    add_number("peers", "Limited peers that have had traffic lately.", list->recent_peers);
    for (size_t i = 0; i < list->peer_count; i++) {
        about_job(list->peers[i].job);
        add_label("address", address_label(list->peers[i].address).text);
        add_pair("peer_bytes_total", "Payload of one of the busiest peers.", number_label,
                 list->peers[i].bytes);
    }
    for (size_t i = 0; i < view->peer_total_count; i++) {
        about("address", address_label(view->peer_totals[i].address).text);
        add_pair("pool_peer_bytes_total", "A peer's payload, in the pool's life.", number_label,
                 view->peer_totals[i].bytes);
    }
}

// Two rules may have the same match, so the position tells them apart.
static void collect_rules(const struct view *view)
{
    struct rule rule;
    for (size_t i = 0; i < book_size(view->book); i++) {
        if (book_read(view->book, i, &rule) != RULE_IN_FORCE)
            continue;
        const struct rate_source *sources = book_sources(view->book, i);
        struct tally usage[] = {usage_of(&sources[UP]), usage_of(&sources[DOWN])};
        about("rule", number_label(i + 1).text);
        add_label("match", match_label(&rule.match).text);
        add_pair("rule_limit_bytes_per_second", "A rule's limit.", as_limit, PAIR_OF(usage, rate));
        add_pair("rule_bytes_total", "Payload under a rule.", number_label, PAIR_OF(usage, bytes));
        add_pair("rule_waited_seconds_total", "Time held back by a rule.", as_seconds,
                 PAIR_OF(usage, waited_ns));
    }
}

static void collect_quota(const struct view *view)
{
    if (quota_is_set(view->quota)) {
        add_number("quota_bytes", "The whole quota.", LOAD_RELAXED(&view->quota->limit));
        add_number("quota_left_bytes", "What is left of it.", quota_left(view->quota));
    }
    if (view->cap.renews) {
        add_number("quota_renewal_timestamp_seconds", "When it renews.",
                   (uint64_t)view->cap.record.renews_utc_s);
        add_number("quota_projected_bytes", "What the present pace uses by then.",
                   view->cap.forecast.used);
    }
}

static void collect_network(const struct view *view)
{
    const struct conditions *conditions = &view->network.conditions;
    if (!view->has_network)
        return;
    add_number("offline", "Whether the network is cut.", conditions->is_offline);
    add_fraction("latency_seconds", "Time added to a round trip.",
                 (uint64_t)conditions->latency_ns);
    add_fraction("jitter_seconds", "The most by which that varies.",
                 (uint64_t)conditions->jitter_ns);
    add_fraction("loss_ratio", "Share of packets lost on the worse way.",
                 max_u64(conditions->loss_billionths[UP], conditions->loss_billionths[DOWN]));
}

static void collect_fleet(const struct view *view)
{
    const struct board *board = &view->board;
    const struct listed_host *hosts = board->host_list.hosts;
    uint64_t lost = 0;
    if (view->fleet == FLEET_NONE)
        return;
    for (size_t i = 0; i < board->host_list.count; i++)
        lost += hosts[i].is_lost != 0;
    add_number("fleet_connected", "Whether the agent runs and Redis answers.",
               view->fleet == FLEET_CONNECTED);
    add_number("fleet_lost_hosts", "Hosts whose lease has run out.", lost);
    about("group", board->identity.group);
    add_pair("fleet_limit_bytes_per_second", "The group's rate.", as_limit, board->rate);
    for (size_t i = 0; i < board->host_list.count; i++) {
        about("group", board->identity.group);
        add_label("host", hosts[i].name);
        add_label("id", hosts[i].id);
        if (!hosts[i].is_lost)
            add_pair("fleet_share_bytes_per_second", "A host's share of the rate.", as_limit,
                     hosts[i].share);
    }
}

void collect_metrics(const struct view *view)
{
    static void (*const parts[])(const struct view *view) = {
        collect_main_limit, collect_members, collect_jobs,    collect_peers,
        collect_rules,      collect_quota,   collect_network, collect_fleet};
    pool_name = view->pool->name;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        about_the_pool();
        parts[i](view);
    }
}
