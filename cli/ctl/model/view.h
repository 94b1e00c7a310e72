// A snapshot of one pool, with all that there is to show. Text, JSON, metrics and top read nothing
// else.
#ifndef CLI_CTL_MODEL_VIEW_H
#define CLI_CTL_MODEL_VIEW_H

#include "cli/ctl/base/labels.h"
#include "cli/ctl/model/caps.h"
#include "cli/ctl/model/jobs.h"
#include "cli/fleet/board.h"
#include "core/throttle/report.h"

enum fleet_state {
    FLEET_NONE,
    FLEET_CONNECTED,
    FLEET_DISCONNECTED,
    FLEET_AGENT_GONE,
};

struct view {
    const struct shared_pool *pool; // for its name, and for changes
    struct pool_state *live;        // only for changes
    bool is_running;
    bool is_kept;
    bool is_paused_by_hand;
    const struct policy *policy;
    struct rule_book book;
    struct tally total[DIRECTIONS]; // the main limit, with the traffic of the rules added
    const struct quota *quota;      // the cap's, if there is one
    struct cap_view cap;
    struct quota_scope quota_scope;
    bool is_auto[DIRECTIONS];
    struct auto_status auto_status[DIRECTIONS]; // where it is
    bool has_network;
    struct network network;
    size_t member_count;
    struct shared_member members[SHARED_SLOTS]; // by pid
    struct job_list jobs;
    size_t peer_total_count;
    struct peer_sum peer_totals[PEER_TOTALS]; // for the pool's life, the busiest first
    enum fleet_state fleet;
    struct board board; // unless FLEET_NONE
    struct shared_policy policy_copy;
    struct pool_state state; // a copy, without the texts and the fleet's board
};

// First applies any timetable period or lease end that is due, which idle members do not.
// The result is good until the next call.
const struct view *view_of(const struct shared_pool *pool);

// Like tally_of, with a rate that is safe to calculate with whatever the pool holds.
struct tally usage_of(const struct rate_source *source);

// The rate that traffic meets now.
uint64_t usage_limit(struct tally usage);

// The lower of the pool's main limit and the job's own.
uint64_t view_job_limit(const struct view *view, const struct shared_job *job,
                        enum direction direction);

// "3 processes", or "not running".
struct label members_label(const struct view *view);

// "auto", or the number.
struct label main_rate_label(const struct view *view, enum direction direction);

// "up delay 3.2 ms, down delay unknown; at least 16 KiB/s, for a delay of 15 ms"
struct label auto_label(const struct view *view);

bool view_has_auto(const struct view *view);
bool view_is_paused(const struct view *view);
bool view_has_agent(const struct view *view);
bool view_is_own_host(const struct view *view, const struct listed_host *host);
int64_t view_host_list_age_ns(const struct view *view);

// "connected", "disconnected" or "agent-gone".
const char *fleet_state_name(enum fleet_state state);

void print_status_text(const struct view *view);
void print_status_json(const struct view *view); // without a newline
void collect_metrics(const struct view *view);   // for metrics_print

#endif
