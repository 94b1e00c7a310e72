// A pool's status as one line of JSON, with the keys of the STATS line where they apply.
#include <stdio.h>

#include "cli/ctl/model/cap_labels.h"
#include "cli/ctl/model/view.h"
#include "core/base/json.h"
#include "core/settings/settings.h"
#include "core/throttle/report.h"

// Room for the longest entry of a job, a process, a peer or a host, with every byte of its name
// escaped.
#define ENTRY_MAX ((size_t)1024)

static void add_socket_limits(struct text *text, const uint64_t rate[SOCKET_LIMITS][DIRECTIONS],
                              enum direction direction)
{
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        json_number_or_null(text, socket_limit_keys[limit], rate[limit][direction],
                            rate[limit][direction] == RATE_UNLIMITED);
}

static void add_auto(struct text *text, const struct view *view, enum direction direction)
{
    struct auto_status status = view->auto_status[direction];
    if (!view->is_auto[direction]) {
        json_null(text, "auto");
        return;
    }
    json_open(text, "auto", '{');
    json_number(text, "min", status.bounds.least);
    json_number_or_null(text, "max", status.bounds.most, status.bounds.most == RATE_MAX);
    json_number(text, "target_delay_us", status.bounds.delay_ns / 1000);
    json_number_or_null(text, "delay_us", status.delay_ns / 1000, !status.has_delay);
    json_close(text, '}');
}

static void add_direction(struct text *text, const struct view *view, enum direction direction)
{
    struct pace pace = rate_source_pace(&view->state.main[direction]);
    json_open(text, direction_names[direction], '{');
    report_json_tally(view->total[direction], text);
    json_number_or_null(text, "burst", fixed_multiply(pace.rate, (uint64_t)pace.depth_ns).whole,
                        pace.depth_ns == 0);
    add_socket_limits(text, view->jobs.rate, direction);
    add_auto(text, view, direction);
    json_close(text, '}');
}

static void add_time(struct text *text, const char *key, int64_t utc_s)
{
    struct label time;
    struct text time_text = text_in(time.text, sizeof time.text);
    text_add_rfc3339(&time_text, utc_s);
    json_string(text, key, time.text);
}

static void add_quota(struct text *text, const struct view *view)
{
    const struct cap_view *cap = &view->cap;
    struct quota_scope scope = view->quota_scope;
    if (!quota_is_set(view->quota)) {
        json_null(text, "quota");
        return;
    }
    json_open(text, "quota", '{');
    report_json_quota_figures(view->quota, text);
    json_string(text, "direction", quota_direction_name(scope));
    json_string_or_null(text, "device", scope.device);
    if (!cap->renews) {
        json_close(text, '}');
        return;
    }
    json_string(text, "period", renewal_period_name(cap->record.renewal.period));
    json_string(text, "reset", cap_reset_label(cap).text);
    add_time(text, "since", cap->record.since_utc_s);
    add_time(text, "renews", cap->record.renews_utc_s);
    json_number(text, "projected", cap->forecast.used);
    if (cap->forecast.spent_utc_s != 0)
        add_time(text, "runs_out", cap->forecast.spent_utc_s);
    else
        json_null(text, "runs_out");
    json_close(text, '}');
}

static void add_outages(struct text *text, const struct view *view)
{
    struct match outage;
    json_open(text, "offline_matches", '[');
    for (size_t i = 0; i < LIVE_RULES_MAX; i++)
        if (book_read_outage(view->book, i, &outage))
            json_string(text, NULL, match_label(&outage).text);
    json_close(text, ']');
}

static void add_network(struct text *text, const struct view *view)
{
    struct network network = view->network;
    if (!network_is_on(&network)) {
        json_null(text, "network");
        return;
    }
    const uint32_t *loss = network.conditions.loss_billionths;
    json_open(text, "network", '{');
    json_flag(text, "offline", network.conditions.is_offline);
    json_string_or_null(text, "preset",
                        network.preset != 0 ? presets[network.preset - 1].name : NULL);
    json_billionths(text, "latency_ms", (uint64_t)network.conditions.latency_ns * 1000);
    json_billionths(text, "jitter_ms", (uint64_t)network.conditions.jitter_ns * 1000);
    json_billionths(text, "loss_percent", max_u64(loss[UP], loss[DOWN]) * 100);
    for (int way = UP; way < DIRECTIONS; way++) {
        json_open(text, direction_names[way], '{');
        json_billionths(text, "latency_ms",
                        (uint64_t)conditions_twice_ns(&network.conditions, way) * 500);
        json_billionths(text, "loss_percent", loss[way] * UINT64_C(100));
        json_close(text, '}');
    }
    struct label fault;
    struct text fault_text = text_in(fault.text, sizeof fault.text);
    fault_describe(network.fault, &fault_text);
    json_string(text, "fault", fault.text);
    json_billionths(text, "fault_share_percent",
                    (LOSS_TOTAL - network.spared_billionths) * UINT64_C(100));
    add_outages(text, view);
    json_number_or_null(text, "seed", network.seed, !network.has_seed);
    json_close(text, '}');
}

static void add_limit(struct text *text, const char *key, uint64_t rate)
{
    json_number_or_null(text, key, rate == RATE_PAUSED ? 0 : rate, rate == RATE_UNLIMITED);
}

static void add_own_limits(struct text *text, const struct own_limits *own)
{
    json_string_or_null(text, "own_pool", own->pool);
    if (own->quota == 0) {
        json_null(text, "own_quota");
        return;
    }
    json_open(text, "own_quota", '{');
    json_number(text, "limit", own->quota);
    json_number(text, "left", own->quota_left);
    json_close(text, '}');
}

static void add_job(struct text *text, const struct view *view, const struct shared_job *job)
{
    const struct own_limits *own = job_list_own(&view->jobs, job);
    json_open(text, NULL, '{');
    json_number(text, "pid", (uint64_t)job->pid);
    json_string(text, "program", job->name);
    json_number(text, "weight", job->terms.weight);
    json_string(text, "priority", priority_names[job->terms.priority]);
    json_number_or_null(text, "pid_namespace", job->pid_namespace, job->pid_namespace == 0);
    add_own_limits(text, own);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        json_open(text, direction_names[direction], '{');
        add_limit(text, "limit", view_job_limit(view, job, direction));
        add_limit(text, "own_limit", own->rate[direction]);
        add_limit(text, "quota_rate", own->quota_rate[direction]);
        json_number(text, "bytes", job->bytes[direction]);
        json_number(text, "waited_ms", job->waited_ns[direction] / NS_PER_MS);
        add_socket_limits(text, job->terms.rate, direction);
        json_close(text, '}');
    }
    json_close(text, '}');
}

static void add_peer(struct text *text, const struct listed_peer *peer)
{
    json_open(text, NULL, '{');
    json_string(text, "address", address_label(peer->address).text);
    json_number(text, "job", (uint64_t)peer->job->pid);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        json_open(text, direction_names[direction], '{');
        json_number(text, "bytes", peer->bytes[direction]);
        json_close(text, '}');
    }
    json_close(text, '}');
}

static void add_jobs_and_peers(struct text *text, const struct view *view)
{
    const struct job_list *list = &view->jobs;
    json_open(text, "jobs", '[');
    for (size_t i = 0; i < list->count; i++)
        add_job(text, view, &list->jobs[i]);
    json_close(text, ']');
    json_number(text, "peer_count", list->recent_peers);
    json_open(text, "peers", '[');
    for (size_t i = 0; i < list->peer_count; i++)
        add_peer(text, &list->peers[i]);
    json_close(text, ']');
}

static void add_member(struct text *text, const struct view *view,
                       const struct shared_member *member)
{
    const struct shared_job *job = job_list_find(&view->jobs, member->job);
    json_open(text, NULL, '{');
    json_number(text, "pid", (uint64_t)member->pid);
    json_string(text, "program", member->name);
    json_number_or_null(text, "pid_namespace", member->pid_namespace, member->pid_namespace == 0);
    json_number_or_null(text, "job", job ? (uint64_t)job->pid : 0, job == NULL);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        json_open(text, direction_names[direction], '{');
        json_number(text, "bytes", member->bytes[direction]);
        json_number(text, "waited_ms", member->waited_ns[direction] / NS_PER_MS);
        json_close(text, '}');
    }
    json_close(text, '}');
}

static void add_host(struct text *text, const struct view *view, const struct listed_host *host)
{
    json_open(text, NULL, '{');
    json_string(text, "name", host->name);
    json_string(text, "id", host->id);
    json_flag(text, "self", view_is_own_host(view, host));
    json_flag(text, "lost", host->is_lost);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        json_open(text, direction_names[direction], '{');
        json_number_or_null(text, "share", host->share[direction],
                            view->board.rate[direction] == RATE_UNLIMITED);
        json_number_or_null(text, "demand", host->demand[direction],
                            host->demand[direction] >= DEMAND_ALL);
        json_close(text, '}');
    }
    json_close(text, '}');
}

static void add_fleet(struct text *text, const struct view *view)
{
    const struct board *board = &view->board;
    if (view->fleet == FLEET_NONE) {
        json_null(text, "fleet");
        return;
    }
    json_open(text, "fleet", '{');
    json_string(text, "group", board->identity.group);
    json_string(text, "state", fleet_state_name(view->fleet));
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        json_open(text, direction_names[direction], '{');
        json_number_or_null(text, "limit", board->rate[direction],
                            board->rate[direction] == RATE_UNLIMITED);
        json_close(text, '}');
    }
    json_number_or_null(text, "hosts_age_ms", (uint64_t)(view_host_list_age_ns(view) / NS_PER_MS),
                        board->host_list.count == 0);
    json_open(text, "hosts", '[');
    for (size_t i = 0; i < board->host_list.count; i++)
        add_host(text, view, &board->host_list.hosts[i]);
    json_close(text, ']');
    json_close(text, '}');
}

void print_status_json(const struct view *view)
{
    static char
        buffer[REPORT_MAX + (JOBS_MAX + SHARED_SLOTS + PEERS_SHOWN + FLEET_HOSTS_MAX) * ENTRY_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    json_open(&text, NULL, '{');
    json_string(&text, "pool", view->pool->name);
    json_flag(&text, "running", view->is_running);
    json_flag(&text, "kept", view->is_kept);
    json_flag(&text, "paused", view_is_paused(view));
    add_direction(&text, view, UP);
    add_direction(&text, view, DOWN);
    report_json_rules(view->book, &text);
    add_quota(&text, view);
    add_network(&text, view);
    json_open(&text, "processes", '[');
    for (size_t i = 0; i < view->member_count; i++)
        add_member(&text, view, &view->members[i]);
    json_close(&text, ']');
    add_jobs_and_peers(&text, view);
    add_fleet(&text, view);
    json_close(&text, '}');
    fputs(buffer, stdout);
}
