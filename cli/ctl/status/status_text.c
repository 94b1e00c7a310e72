// A pool's status, for people. Names that others chose stand last on their line, where their width
// upsets nothing.
#include <stdio.h>

#include "cli/ctl/model/cap_labels.h"
#include "cli/ctl/model/view.h"
#include "core/settings/settings.h"

#define TRAFFIC_ROW "%13s %13s %11s %11s  %s\n"
#define JOB_ROW "%13s %13s %11s %11s  %-8s %6s  %s\n"
#define HOST_ROW "%13s %13s %13s %13s  %s%s\n"

static void print_direction(const struct view *view, enum direction direction)
{
    struct tally total = view->total[direction];
    printf("%-10s%s", direction_names[direction], rate_label(total.rate).text);
    if (view->is_auto[direction])
        fputs(" (auto)", stdout);
    else if (limit_is_decimal(total.rate))
        printf(" (%s)", bit_rate_label(total.rate).text);
    if (total.paused && total.rate != RATE_PAUSED)
        fputs(" (paused)", stdout);
    struct burst burst = rate_source_burst(&view->state.main[direction]);
    if (burst.bytes || burst.duration_ns)
        printf(", burst %s", burst_label(burst).text);
    printf(", %s %s, waited %s\n", direction == UP ? "sent" : "received",
           size_label_like(total.bytes, total.rate).text, duration_label(total.waited_ns).text);
}

static void print_quota(const struct view *view)
{
    const struct quota *quota = &view->state.quota;
    const struct cap_view *cap = &view->cap;
    uint64_t limit = LOAD_RELAXED(&view->quota->limit);
    if (limit == 0)
        return;
    printf("%-10s%s left of %s", "quota", size_label_like(quota_left(view->quota), limit).text,
           quota_limit_label(limit, cap).text);
    struct label scope;
    struct text text = text_in(scope.text, sizeof scope.text);
    quota_scope_describe(view->quota_scope, &text);
    fputs(scope.text, stdout);
    if (quota_has_rate(quota))
        printf(", then %s up and %s down", rate_label(LOAD_RELAXED(&quota->rate[UP])).text,
               rate_label(LOAD_RELAXED(&quota->rate[DOWN])).text);
    putchar('\n');
    if (!cap->renews)
        return;
    printf("%-10s%s since %s\n", "used", size_label_like((uint64_t)cap->record.used, limit).text,
           local_time_label(cap->record.since_utc_s).text);
    printf("%-10s%s\n", "renews", cap_renewal_label(cap).text);
    printf("%-10s%s by then", "pace", size_label_like(cap->forecast.used, limit).text);
    if (cap->forecast.spent_utc_s != 0)
        printf(", so it runs out about %s", local_time_label(cap->forecast.spent_utc_s).text);
    putchar('\n');
}

static void print_exceptions_and_schedule(const struct policy *policy)
{
    const struct match *end = policy->except.entries + policy->except.count;
    for (const struct match *match = policy->except.entries; match < end; match++) {
        bool is_first = match == policy->except.entries || match->is_only != match[-1].is_only;
        printf("%s%s%s",
               !is_first        ? ", "
               : match->is_only ? "only      "
                                : "except    ",
               match_label(match).text,
               match + 1 == end || match[1].is_only != match->is_only ? "\n" : "");
    }
    if (policy->schedule.count > 0) {
        static char buffer[POLICY_TEXT_MAX + 1];
        struct text text = text_in(buffer, sizeof buffer);
        schedule_describe(&policy->schedule, &text);
        printf("%-10s%s\n", "schedule", buffer);
    }
}

// A direction without a rate of its own goes with the rest.
static void print_traffic_row(const struct rate_source sources[DIRECTIONS], uint32_t named,
                              const char *name)
{
    struct label limit[DIRECTIONS] = {{"the rest's"}, {"the rest's"}};
    struct label bytes[DIRECTIONS] = {{"-"}, {"-"}};
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        struct tally usage = usage_of(&sources[direction]);
        if (named & NAMES_RATE(direction)) {
            limit[direction] = rate_label(usage_limit(usage));
            bytes[direction] = size_label_like(usage.bytes, usage.rate);
        }
    }
    printf(TRAFFIC_ROW, limit[UP].text, limit[DOWN].text, bytes[UP].text, bytes[DOWN].text, name);
}

static void print_rules(const struct view *view)
{
    struct rule_book book = view->book;
    struct rule rule;
    bool has_rules = false;
    for (size_t i = 0; i < book_size(book); i++) {
        if (book_read(book, i, &rule) != RULE_IN_FORCE)
            continue;
        if (!has_rules)
            printf("\n" TRAFFIC_ROW, "UP LIMIT", "DOWN LIMIT", "SENT", "RECEIVED", "RULE");
        has_rules = true;
        print_traffic_row(book_sources(book, i), rule.treatment.named, rule_label(&rule).text);
    }
    if (has_rules)
        print_traffic_row(view->state.main, NAMES_RATES, "(the rest)");
}

static void print_socket_limits(const struct job_list *list)
{
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        if (!list->differs[limit] && rates_limit(list->rate[limit]))
            printf("%-9s %s\n", socket_limit_flags[limit], rate_pair_label(list->rate[limit]).text);
}

static void print_job(const struct view *view, const struct shared_job *job)
{
    printf(JOB_ROW, number_label((uint64_t)job->pid).text,
           duration_label(job->waited_ns[UP] + job->waited_ns[DOWN]).text,
           size_label_like(job->bytes[UP], view->total[UP].rate).text,
           size_label_like(job->bytes[DOWN], view->total[DOWN].rate).text,
           priority_names[job->terms.priority], number_label(job->terms.weight).text,
           name_label(job->name).text);
    const struct own_limits *own = job_list_own(&view->jobs, job);
    if (own->label.text[0] != '\0')
        printf("%15sits own: %s\n", "", own->label.text);
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        if (view->jobs.differs[limit] && rates_limit(job->terms.rate[limit]))
            printf("%53s%s %s\n", "", socket_limit_flags[limit],
                   rate_pair_label(job->terms.rate[limit]).text);
}

static void print_jobs(const struct view *view)
{
    if (view->jobs.count > 0)
        printf("\n" JOB_ROW, "JOB", "WAITED", "SENT", "RECEIVED", "PRIORITY", "WEIGHT", "COMMAND");
    for (size_t i = 0; i < view->jobs.count; i++)
        print_job(view, &view->jobs.jobs[i]);
}

static void print_peers(const struct view *view)
{
    const struct job_list *list = &view->jobs;
    if (list->peer_count > 0)
        printf("\n" TRAFFIC_ROW, "JOB", "", "SENT", "RECEIVED", "PEER");
    for (size_t i = 0; i < list->peer_count; i++) {
        const struct listed_peer *peer = &list->peers[i];
        printf(TRAFFIC_ROW, number_label((uint64_t)peer->job->pid).text, "",
               size_label_like(peer->bytes[UP], view->total[UP].rate).text,
               size_label_like(peer->bytes[DOWN], view->total[DOWN].rate).text,
               address_label(peer->address).text);
    }
    if (list->recent_peers > list->peer_count)
        printf("%53sand %zu more\n", "", list->recent_peers - list->peer_count);
}

static void print_members(const struct view *view)
{
    if (view->member_count > 0)
        printf("\n%13s %13s %11s %11s  %s\n", "PID", "WAITED", "SENT", "RECEIVED", "PROCESS");
    for (size_t i = 0; i < view->member_count; i++) {
        const struct shared_member *member = &view->members[i];
        printf("%13d %13s %11s %11s  %s\n", (int)member->pid,
               duration_label(member->waited_ns[UP] + member->waited_ns[DOWN]).text,
               size_label_like(member->bytes[UP], view->total[UP].rate).text,
               size_label_like(member->bytes[DOWN], view->total[DOWN].rate).text,
               name_label(member->name).text);
    }
}

static struct label demand_label(uint64_t demand)
{
    if (demand == 0)
        return (struct label){"idle"};
    return demand >= DEMAND_ALL ? (struct label){"all"} : rate_label(demand);
}

static void print_host(const struct view *view, const struct listed_host *host)
{
    if (host->is_lost) {
        printf(HOST_ROW, "-", "-", "-", "-", name_label(host->name).text, " (lost)");
        return;
    }
    printf(HOST_ROW, rate_label(host->share[UP]).text, rate_label(host->share[DOWN]).text,
           demand_label(host->demand[UP]).text, demand_label(host->demand[DOWN]).text,
           name_label(host->name).text, view_is_own_host(view, host) ? " (this host)" : "");
}

static void print_fleet(const struct view *view)
{
    static const char *const states[] = {
        [FLEET_CONNECTED] = "connected",
        [FLEET_DISCONNECTED] = "no contact with Redis, at a safe share",
        [FLEET_AGENT_GONE] = "its agent is gone, at a safe share",
    };
    const struct board *board = &view->board;
    if (view->fleet == FLEET_NONE)
        return;
    printf("\n%-10s%s: %s up, %s down; %s\n", "group", name_label(board->identity.group).text,
           rate_label(board->rate[UP]).text, rate_label(board->rate[DOWN]).text,
           states[view->fleet]);
    if (board->host_list.count == 0)
        return;
    printf("%-10s%zu, as of %s ago\n", "hosts", (size_t)board->host_list.count,
           duration_label((uint64_t)view_host_list_age_ns(view)).text);
    printf(HOST_ROW, "UP SHARE", "DOWN SHARE", "UP DEMAND", "DOWN DEMAND", "HOST", "");
    for (size_t i = 0; i < board->host_list.count; i++)
        print_host(view, &board->host_list.hosts[i]);
}

void print_status_text(const struct view *view)
{
    printf("%-10s%s, %s%s\n", "pool", view->pool->name, members_label(view).text,
           view->is_kept ? ", kept" : "");
    for (int direction = UP; direction < DIRECTIONS && view->is_running; direction++)
        print_direction(view, direction);
    if (view_has_auto(view))
        printf("%-10s%s\n", "auto", auto_label(view).text);
    print_socket_limits(&view->jobs);
    if (view->has_network)
        printf("%-10s%s\n", "network", network_label(&view->network).text);
    struct match outage;
    for (size_t i = 0; i < LIVE_RULES_MAX; i++)
        if (book_read_outage(view->book, i, &outage))
            printf("%-10s%s\n", "offline", match_label(&outage).text);
    print_quota(view);
    print_exceptions_and_schedule(view->policy);
    print_rules(view);
    print_jobs(view);
    print_members(view);
    print_peers(view);
    print_fleet(view);
}
