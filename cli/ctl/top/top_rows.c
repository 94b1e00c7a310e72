// The rows that one pool has in top.
#include <stdarg.h>
#include <stdio.h>

#include "cli/ctl/model/cap_labels.h"
#include "cli/ctl/top/top_table.h"
#include "cli/sys/clock.h"
#include "core/settings/settings.h"

#define IDLE_AFTER_NS (5 * NS_PER_S)

// One pool while its rows are added.
struct adding {
    struct table *table;
    const struct view *view;
    struct row *pool;
    size_t notes;
};

static struct row *add_row(const struct adding *adding, struct row *parent, enum row_kind kind,
                           size_t number)
{
    return table_row(adding->table, parent, adding->view, kind, number);
}

__attribute__((format(printf, 2, 3))) static void set_text(struct row *row, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(row->text, sizeof row->text, format, arguments);
    va_end(arguments);
}

// A line of text under the pool's row.
static struct row *add_note(struct adding *adding)
{
    return add_row(adding, adding->pool, ROW_NOTE, adding->notes++);
}

static void add_notes(struct adding *adding)
{
    const struct view *view = adding->view;
    const struct board *board = &view->board;
    if (view->fleet != FLEET_NONE)
        set_text(add_note(adding), "group %s: %s up, %s down, %zu hosts, %s",
                 name_label(board->identity.group).text, rate_label(board->rate[UP]).text,
                 rate_label(board->rate[DOWN]).text, (size_t)board->host_list.count,
                 fleet_state_name(view->fleet));
    if (view_has_auto(view))
        set_text(add_note(adding), "auto: %s", auto_label(view).text);
    if (view->has_network)
        set_text(add_note(adding), "network %s", network_label(&view->network).text);
    if (view->cap.renews)
        set_text(add_note(adding), "quota %s, renews %s", quota_label(view->quota).text,
                 cap_renewal_label(&view->cap).text);
    else if (quota_is_set(view->quota))
        set_text(add_note(adding), "quota %s", quota_label(view->quota).text);
    if (view->cap.fault[0] != '\0')
        set_text(add_note(adding), "%s", view->cap.fault);
}

static void record_usage(const struct adding *adding, struct row *row, struct tally up,
                         struct tally down)
{
    row->has_limit = adding->view->is_running;
    row->limit[UP] = usage_limit(up);
    row->limit[DOWN] = usage_limit(down);
    table_record(adding->table, row, (uint64_t[]){up.bytes, down.bytes});
}

static void add_rules(const struct adding *adding)
{
    struct rule_book book = adding->view->book;
    struct rule rule;
    for (size_t i = 0; i < book_size(book); i++) {
        if (book_read(book, i, &rule) != RULE_IN_FORCE)
            continue;
        const struct rate_source *sources = book_sources(book, i);
        struct row *row = add_row(adding, adding->pool, ROW_RULE, i);
        set_text(row, "rule %s", rule_label(&rule).text);
        record_usage(adding, row, usage_of(&sources[UP]), usage_of(&sources[DOWN]));
    }
}

static void add_socket_limits(struct adding *adding, enum socket_limit limit)
{
    const struct job_list *list = &adding->view->jobs;
    if (!list->differs[limit] && rates_limit(list->rate[limit]))
        set_text(add_note(adding), "%s %s", socket_limit_flags[limit],
                 rate_pair_label(list->rate[limit]).text);
    for (size_t i = 0; i < list->count && list->differs[limit]; i++)
        if (rates_limit(list->jobs[i].terms.rate[limit]))
            set_text(add_note(adding), "%s %s for job %d", socket_limit_flags[limit],
                     rate_pair_label(list->jobs[i].terms.rate[limit]).text, (int)list->jobs[i].pid);
}

// A rate alone is on the job's row.
static void add_own_limits(struct adding *adding)
{
    const struct job_list *list = &adding->view->jobs;
    for (size_t i = 0; i < list->count; i++)
        if (list->own[i].parts & ~(unsigned)PART_RATES)
            set_text(add_note(adding), "job %d: %s", (int)list->jobs[i].pid,
                     list->own[i].label.text);
}

static struct row *add_job(const struct adding *adding, const struct shared_job *job)
{
    struct row *row = add_row(adding, adding->pool, ROW_JOB, job->id);
    bool is_plain = job->terms.weight == 1 && job->terms.priority == PRIORITY_NORMAL;
    row->job_pid = job->pid;
    set_text(row, "%d %s", (int)job->pid, name_label(job->name).text);
    row->has_limit = rates_limit(job_list_own(&adding->view->jobs, job)->rate);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        row->limit[direction] = view_job_limit(adding->view, job, direction);
    row->share[0] = '\0';
    if (!is_plain)
        snprintf(row->share, sizeof row->share, " %s:%u", priority_names[job->terms.priority],
                 (unsigned)job->terms.weight);
    return row;
}

// One whose job has no record stands under the pool.
static void add_process(const struct adding *adding, const struct shared_member *member)
{
    const struct shared_job *job = job_list_find(&adding->view->jobs, member->job);
    struct row *row = add_row(adding, job != NULL ? add_job(adding, job) : adding->pool,
                              ROW_PROCESS, (size_t)member->pid);
    uint64_t waited_ns = member->waited_ns[UP] + member->waited_ns[DOWN];
    if (waited_ns != row->waited_ns || memcmp(member->bytes, row->bytes, sizeof row->bytes) != 0)
        row->busy_until_ns = clock_now_ns() + IDLE_AFTER_NS;
    row->waited_ns = waited_ns;
    set_text(row, "%d %s", (int)member->pid, name_label(member->name).text);
    table_record(adding->table, row, member->bytes);
}

static void add_jobs(const struct adding *adding)
{
    const struct view *view = adding->view;
    for (size_t i = 0; i < view->jobs.count; i++)
        table_record(adding->table, add_job(adding, &view->jobs.jobs[i]), view->jobs.jobs[i].bytes);
    for (size_t i = 0; i < view->member_count; i++)
        add_process(adding, &view->members[i]);
}

static void add_peers(const struct adding *adding)
{
    const struct job_list *list = &adding->view->jobs;
    for (size_t i = 0; i < list->peer_count; i++) {
        const struct listed_peer *peer = &list->peers[i];
        struct row *row = add_row(adding, adding->pool, ROW_PEER, (uint32_t)peer->key);
        row->job_pid = peer->job->pid;
        set_text(row, "peer %s", address_label(peer->address).text);
        table_record(adding->table, row, peer->bytes);
    }
}

void table_add_pool(struct table *table, const struct view *view)
{
    struct adding adding = {table, view, table_row(table, NULL, view, ROW_POOL, 0), 0};
    set_text(adding.pool, "%s", view->pool->name);
    record_usage(&adding, adding.pool, view->total[UP], view->total[DOWN]);
    add_notes(&adding);
    for (int limit = 0; limit < SOCKET_LIMITS; limit++)
        add_socket_limits(&adding, limit);
    add_own_limits(&adding);
    add_rules(&adding);
    add_jobs(&adding);
    add_peers(&adding);
}
