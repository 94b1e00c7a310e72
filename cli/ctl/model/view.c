#include "cli/ctl/model/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/ctl/base/common.h"
#include "cli/sys/clock.h"

struct tally usage_of(const struct rate_source *source)
{
    struct tally tally = tally_of(source);
    if (tally.rate != RATE_PAUSED)
        tally.rate = min_u64(tally.rate, RATE_MAX);
    return tally;
}

uint64_t usage_limit(struct tally usage)
{
    return usage.paused ? RATE_PAUSED : usage.rate;
}

static int by_pid(const void *left, const void *right)
{
    pid_t one = ((const struct shared_member *)left)->pid;
    pid_t other = ((const struct shared_member *)right)->pid;
    return (one > other) - (one < other);
}

// The rest of a pool whose rules are damaged is still worth showing and changing.
static void read_policy(struct view *view)
{
    if (!shared_read_policy(view->pool, &view->policy_copy, TEXT_UNHEARD)) {
        policy_clear(&view->policy_copy.policy);
        view->policy_copy.text = (struct policy_text){"", "", ""};
    }
    view->policy = &view->policy_copy.policy;
}

static void catch_up(const struct view *view)
{
    int64_t now_ns = clock_now_ns();
    lease_enforce(&view->pool_state->lease, view->pool_state->main, now_ns);
    pool_state_follow_schedule(view->pool_state, &view->policy->schedule, clock_wall_ns(), now_ns);
}

static struct tally total_of(const struct view *view, enum direction direction)
{
    struct tally total = usage_of(&view->pool_state->main[direction]);
    for (size_t i = 0; i < book_size(view_book(view)); i++) {
        struct tally rule = usage_of(&book_sources(view_book(view), i)[direction]);
        total.bytes += rule.bytes;
        total.waited_ns += rule.waited_ns;
    }
    return total;
}

static enum fleet_state read_fleet(struct view *view)
{
    if (!board_read(view->pool, &view->board))
        return FLEET_NONE;
    if (board_agent(view->pool) == 0)
        return FLEET_AGENT_GONE;
    return view->board.is_connected ? FLEET_CONNECTED : FLEET_DISCONNECTED;
}

static void read_quota(struct view *view)
{
    cap_view_read(&view->cap, view->pool);
    view->quota = view->cap.is_on ? &view->cap.quota : &view->pool_state->quota;
}

const struct view *view_of(const struct shared_pool *pool)
{
    static struct view view;
    view.pool = pool;
    view.pool_state = &pool->page->pool_state;
    read_policy(&view);
    catch_up(&view);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        view.total[direction] = total_of(&view, direction);
    read_quota(&view);
    view.member_count = shared_members(pool, view.members);
    qsort(view.members, view.member_count, sizeof *view.members, by_pid);
    job_list_read(&view.jobs, pool);
    view.peer_total_count =
        peer_totals_list(&pool->page->pool_state.peer_totals, WHOLE_POOL, view.peer_totals);
    view.fleet = read_fleet(&view);
    return &view;
}

uint64_t view_job_limit(const struct view *view, const struct shared_job *job,
                        enum direction direction)
{
    return narrower_rate(usage_limit(view->total[direction]),
                         job_list_own(&view->jobs, job)->rate[direction]);
}

struct quota_scope view_quota_scope(const struct view *view)
{
    return view->cap.is_on ? view->cap.record.scope : pool_state_quota_scope(view->pool_state);
}

struct label members_label(const struct view *view)
{
    struct label label = {"not running"};
    if (pool_is_running(view->pool))
        snprintf(label.text, sizeof label.text, "%zu %s", view->member_count,
                 view->member_count == 1 ? "process" : "processes");
    return label;
}

bool view_is_paused(const struct view *view)
{
    return view->total[UP].paused && view->total[DOWN].paused;
}

bool view_has_agent(const struct view *view)
{
    return view->fleet == FLEET_CONNECTED || view->fleet == FLEET_DISCONNECTED;
}

bool view_is_own_host(const struct view *view, const struct listed_host *host)
{
    return strcmp(host->id, view->board.identity.id) == 0;
}

int64_t view_host_list_age_ns(const struct view *view)
{
    int64_t now_ns = clock_now_ns();
    return now_ns - min_i64(max_i64(view->board.host_list_ns, 0), now_ns);
}

const char *fleet_state_name(enum fleet_state state)
{
    static const char *const names[] = {"none", "connected", "disconnected", "agent-gone"};
    return names[state];
}
