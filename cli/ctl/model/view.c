#include "cli/ctl/model/view.h"

#include <stdlib.h>
#include <string.h>

#include "cli/ctl/base/common.h"
#include "cli/sys/clock.h"
#include "core/settings/explain.h"
#include "core/throttle/main_rate.h"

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

// Word by word, so that no count is seen half changed.
static void copy_state(struct view *view, size_t from, size_t to)
{
    for (size_t at = from; at < to; at += sizeof(uint64_t)) {
        uint64_t word = LOAD_RELAXED((_Atomic uint64_t *)((char *)view->live + at));
        memcpy((char *)&view->state + at, &word, sizeof word);
    }
}

static void read_state(struct view *view)
{
    int64_t now_ns = clock_now_ns();
    lease_enforce(&view->live->lease, view->live->main, now_ns);
    pool_state_follow_schedule(view->live, &view->policy->schedule, clock_wall_ns(), now_ns);
    copy_state(view, 0,
               offsetof(struct pool_state, rules) +
                   view->policy->rules.count * sizeof view->state.rules[0]);
    copy_state(view, offsetof(struct pool_state, live_rules), sizeof view->state);
    view->book = (struct rule_book){view->policy, &view->state};
    view->is_paused_by_hand = LOAD_RELAXED(&view->state.main[UP].paused) != 0;
    view->has_network = pool_has_network(&view->state);
    view->network = network_state_read(&view->state.network);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        view->is_auto[direction] = main_rate_is_auto(&view->state, direction);
        view->auto_status[direction] =
            auto_rate_status(&view->state.auto_pair.way[direction], now_ns);
    }
}

static struct tally total_of(const struct view *view, enum direction direction)
{
    struct tally total = usage_of(&view->state.main[direction]);
    for (size_t i = 0; i < book_size(view->book); i++) {
        struct tally rule = usage_of(&book_sources(view->book, i)[direction]);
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
    view->quota = view->cap.is_on ? &view->cap.quota : &view->state.quota;
    view->quota_scope =
        view->cap.is_on ? view->cap.record.scope : pool_state_quota_scope(&view->state);
}

const struct view *view_of(const struct shared_pool *pool)
{
    static struct view view;
    view.pool = pool;
    view.live = &pool->page->pool_state;
    view.is_running = pool_is_running(pool);
    view.is_kept = shared_is_persistent(pool);
    read_policy(&view);
    read_state(&view);
    for (int direction = UP; direction < DIRECTIONS; direction++)
        view.total[direction] = total_of(&view, direction);
    read_quota(&view);
    view.member_count = shared_members(pool, view.members);
    qsort(view.members, view.member_count, sizeof *view.members, by_pid);
    job_list_read(&view.jobs, pool);
    view.peer_total_count = peer_totals_list(&view.state.peer_totals, WHOLE_POOL, view.peer_totals);
    view.fleet = read_fleet(&view);
    return &view;
}

uint64_t view_job_limit(const struct view *view, const struct shared_job *job,
                        enum direction direction)
{
    return narrower_rate(usage_limit(view->total[direction]),
                         job_list_own(&view->jobs, job)->rate[direction]);
}

struct label members_label(const struct view *view)
{
    if (!view->is_running)
        return (struct label){"not running"};
    return formatted_label("%zu %s", view->member_count,
                           view->member_count == 1 ? "process" : "processes");
}

struct label main_rate_label(const struct view *view, enum direction direction)
{
    return rate_label(view->is_auto[direction] ? RATE_AUTO : view->total[direction].rate);
}

struct label auto_label(const struct view *view)
{
    struct label label;
    struct text text = text_in(label.text, sizeof label.text);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        if (!view->is_auto[direction])
            continue;
        text_add(&text, text.length > 0 ? ", " : "");
        text_add(&text, direction == UP ? "up " : "down ");
        auto_status_describe(view->auto_status[direction], &text);
    }
    text_add(&text, "; ");
    auto_bounds_describe(main_rate_bounds(&view->state), &text);
    return label;
}

bool view_has_auto(const struct view *view)
{
    return view->is_auto[UP] || view->is_auto[DOWN];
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
