// A pool's status in Prometheus's text format.
#include <inttypes.h>
#include <stdio.h>

#include "cli/ctl/base/labels.h"
#include "cli/ctl/base/user.h"
#include "cli/ctl/edit/network.h"
#include "cli/ctl/model/status_auto.h"
#include "cli/ctl/model/view.h"
#include "cli/ctl/status/metrics.h"

// The metric whose samples are being collected.
struct family {
    const struct view *view;
    const char *name;
    const char *type;
    const char *help;
};

static struct family gauge(const struct view *view, const char *name, const char *help)
{
    return (struct family){view, name, "gauge", help};
}

static struct family counter(const struct view *view, const char *name, const char *help)
{
    return (struct family){view, name, "counter", help};
}

static void begin_sample(const struct family *family)
{
    metrics_begin_sample(family->name, family->type, family->help);
    metrics_add_label("pool", family->view->pool->name);
    if (user_chosen() != NULL)
        metrics_add_label("user", user_chosen());
}

static void add_number_label(const char *name, uint64_t number)
{
    metrics_add_label(name, number_label(number).text);
}

static void add_pid_labels(pid_t pid, uint32_t pid_namespace)
{
    add_number_label("pid", (uint64_t)pid);
    if (pid_namespace != 0)
        add_number_label("pid_namespace", pid_namespace);
}

static void begin_directed(const struct family *family, enum direction direction)
{
    begin_sample(family);
    metrics_add_label("direction", direction_names[direction]);
}

static void end_with_number(uint64_t value)
{
    metrics_end_sample("%" PRIu64, value);
}

static void end_with_limit(uint64_t rate)
{
    if (rate == RATE_UNLIMITED)
        metrics_end_sample("+Inf");
    else
        end_with_number(rate == RATE_PAUSED ? 0 : rate);
}

static void collect_number(struct family family, uint64_t value)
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
    metrics_end_sample("%.3f", (double)usage.waited_ns / (double)NS_PER_S);
}

typedef void sample_ending(struct tally usage);

static void collect_totals(struct family family, sample_ending *end)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_directed(&family, direction);
        end(family.view->total[direction]);
    }
}

// Two rules may have the same match, so the position tells them apart.
static void collect_rules(struct family family, sample_ending *end)
{
    struct rule_book book = view_book(family.view);
    struct rule rule;
    for (size_t i = 0; i < book_size(book); i++) {
        if (book_read(book, i, &rule) != RULE_IN_FORCE)
            continue;
        for (int direction = UP; direction < DIRECTIONS; direction++) {
            begin_directed(&family, direction);
            add_number_label("rule", i + 1);
            metrics_add_label("match", match_label(&rule.match).text);
            end(usage_of(&book_sources(book, i)[direction]));
        }
    }
}

static void collect_members(struct family family, sample_ending *end)
{
    for (size_t i = 0; i < family.view->member_count; i++) {
        const struct shared_member *member = &family.view->members[i];
        for (int direction = UP; direction < DIRECTIONS; direction++) {
            begin_directed(&family, direction);
            add_pid_labels(member->pid, member->pid_namespace);
            metrics_add_label("program", member->name);
            end((struct tally){.bytes = member->bytes[direction],
                               .waited_ns = member->waited_ns[direction]});
        }
    }
}

static void add_job_labels(const struct shared_job *job)
{
    add_pid_labels(job->pid, job->pid_namespace);
    metrics_add_label("program", job->name);
}

static void collect_job_traffic(struct family family, const struct shared_job *job,
                                sample_ending *end)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_directed(&family, direction);
        add_job_labels(job);
        end((struct tally){.bytes = job->bytes[direction], .waited_ns = job->waited_ns[direction]});
    }
}

static void collect_job_number(struct family family, const struct shared_job *job, int value)
{
    begin_sample(&family);
    add_job_labels(job);
    metrics_end_sample("%d", value);
}

static void collect_socket_limits(struct family family, const struct shared_job *job)
{
    for (int limit = 0; limit < SOCKET_LIMITS; limit++) {
        for (int direction = UP; direction < DIRECTIONS && rates_limit(job->terms.rate[limit]);
             direction++) {
            begin_directed(&family, direction);
            add_job_labels(job);
            metrics_add_label("kind", socket_limit_keys[limit]);
            end_with_limit(job->terms.rate[limit][direction]);
        }
    }
}

static void collect_job_rate(struct family family, const struct shared_job *job)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_directed(&family, direction);
        add_job_labels(job);
        end_with_limit(view_job_limit(family.view, job, direction));
    }
}

// No label is called "job", which Prometheus sets itself.
static void collect_job(const struct view *view, const struct shared_job *job)
{
    collect_job_number(gauge(view, "job_weight", "A job's weight."), job, (int)job->terms.weight);
    collect_job_number(gauge(view, "job_priority", "-1 for low, 0 for normal, 1 for high."), job,
                       (int)job->terms.priority - PRIORITY_NORMAL);
    collect_job_traffic(counter(view, "job_bytes_total", "A job's payload."), job, end_with_bytes);
    collect_job_traffic(counter(view, "job_waited_seconds_total", "Time that it was held back."),
                        job, end_with_waited);
    collect_job_rate(
        gauge(view, "job_rate_limit_bytes_per_second", "The lower of its own and the main limit."),
        job);
    collect_socket_limits(
        gauge(view, "job_limit_bytes_per_second", "Its limit for each socket or peer."), job);
}

static void collect_peer(struct family family, const struct listed_peer *peer)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_directed(&family, direction);
        add_job_labels(peer->job);
        metrics_add_label("address", address_label(peer->address).text);
        end_with_number(peer->bytes[direction]);
    }
}

static void collect_peer_total(struct family family, const struct peer_sum *peer)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_directed(&family, direction);
        metrics_add_label("address", address_label(peer->address).text);
        end_with_number(peer->bytes[direction]);
    }
}

static void collect_jobs_and_peers(const struct view *view)
{
    const struct job_list *list = &view->jobs;
    collect_number(gauge(view, "jobs", "Jobs in the pool."), list->count);
    for (size_t i = 0; i < list->count; i++)
        collect_job(view, &list->jobs[i]);
    collect_number(gauge(view, "peers", "Limited peers that have had traffic lately."),
                   list->recent_peers);
    for (size_t i = 0; i < list->peer_count; i++)
        collect_peer(counter(view, "peer_bytes_total", "Payload of one of the busiest peers."),
                     &list->peers[i]);
    for (size_t i = 0; i < view->peer_total_count; i++)
        collect_peer_total(
            counter(view, "pool_peer_bytes_total", "A peer's payload, in the pool's life."),
            &view->peer_totals[i]);
}

static void collect_hosts(struct family family)
{
    const struct board *board = &family.view->board;
    for (size_t i = 0; i < board->host_list.count; i++) {
        const struct listed_host *host = &board->host_list.hosts[i];
        for (int direction = UP; direction < DIRECTIONS && !host->is_lost; direction++) {
            begin_directed(&family, direction);
            metrics_add_label("group", board->identity.group);
            metrics_add_label("host", host->name);
            metrics_add_label("id", host->id);
            end_with_limit(host->share[direction]);
        }
    }
}

static void collect_fleet(const struct view *view)
{
    const struct board *board = &view->board;
    collect_number(gauge(view, "fleet_connected", "Whether the agent runs and Redis answers."),
                   view->fleet == FLEET_CONNECTED);
    uint64_t lost = 0;
    for (size_t i = 0; i < board->host_list.count; i++)
        lost += board->host_list.hosts[i].is_lost != 0;
    collect_number(gauge(view, "fleet_lost_hosts", "Hosts whose lease has run out."), lost);
    struct family limit = gauge(view, "fleet_limit_bytes_per_second", "The group's rate.");
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        begin_directed(&limit, direction);
        metrics_add_label("group", board->identity.group);
        end_with_limit(board->rate[direction]);
    }
    collect_hosts(gauge(view, "fleet_share_bytes_per_second", "A host's share of the rate."));
}

static void collect_billionths(struct family family, int64_t billionths)
{
    begin_sample(&family);
    metrics_end_sample("%.9g", (double)billionths / (double)BILLION);
}

static void collect_network(const struct view *view)
{
    struct conditions conditions = network_of(view).conditions;
    collect_number(gauge(view, "offline", "Whether the network is cut."), conditions.is_offline);
    collect_billionths(gauge(view, "latency_seconds", "Time added to a round trip."),
                       conditions.latency_ns);
    collect_billionths(gauge(view, "jitter_seconds", "The most by which that varies."),
                       conditions.jitter_ns);
    collect_billionths(
        gauge(view, "loss_ratio", "Share of packets lost on the worse way."),
        (int64_t)max_u64(conditions.loss_billionths[UP], conditions.loss_billionths[DOWN]));
}

static void collect_auto(const struct view *view, enum direction direction)
{
    struct family is_on = gauge(view, "auto", "Whether the main limit follows the link.");
    struct family delay = gauge(view, "auto_delay_seconds", "The queueing delay that it measures.");
    begin_directed(&is_on, direction);
    end_with_number(view_is_auto(view, direction));
    if (view_is_auto(view, direction) && view_auto_status(view, direction).has_delay) {
        begin_directed(&delay, direction);
        metrics_end_sample("%.6f",
                           (double)view_auto_status(view, direction).delay_ns / (double)NS_PER_S);
    }
}

void collect_metrics(const struct view *view)
{
    const struct quota *quota = view->quota;
    collect_totals(gauge(view, "limit_bytes_per_second", "The main limit."), end_with_usage_limit);
    collect_totals(gauge(view, "paused", "Whether nothing may pass."), end_with_paused);
    collect_totals(counter(view, "bytes_total", "Payload that has passed."), end_with_bytes);
    collect_totals(counter(view, "waited_seconds_total", "Time that members were held back."),
                   end_with_waited);
    collect_auto(view, UP);
    collect_auto(view, DOWN);
    collect_number(gauge(view, "processes", "Members of the pool."), view->member_count);
    collect_members(counter(view, "process_bytes_total", "A member's payload."), end_with_bytes);
    collect_members(counter(view, "process_waited_seconds_total", "Time that it was held back."),
                    end_with_waited);
    collect_jobs_and_peers(view);
    collect_rules(gauge(view, "rule_limit_bytes_per_second", "A rule's limit."),
                  end_with_usage_limit);
    collect_rules(counter(view, "rule_bytes_total", "Payload under a rule."), end_with_bytes);
    collect_rules(counter(view, "rule_waited_seconds_total", "Time held back by a rule."),
                  end_with_waited);
    if (quota_is_set(quota)) {
        collect_number(gauge(view, "quota_bytes", "The whole quota."), LOAD_RELAXED(&quota->limit));
        collect_number(gauge(view, "quota_left_bytes", "What is left of it."), quota_left(quota));
    }
    if (view->cap.renews) {
        collect_number(gauge(view, "quota_renewal_timestamp_seconds", "When it renews."),
                       (uint64_t)view->cap.record.renews_utc_s);
        collect_number(gauge(view, "quota_projected_bytes", "What the present pace uses by then."),
                       view->cap.forecast.used);
    }
    if (view_has_network(view))
        collect_network(view);
    if (view->fleet != FLEET_NONE)
        collect_fleet(view);
}
