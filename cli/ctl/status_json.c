// A pool's status as one line of JSON, with the keys of the STATS line where they apply.
#include <stdio.h>

#include "cli/ctl/labels.h"
#include "cli/ctl/view.h"
#include "core/throttle/report.h"

// Room for the longest entry of a process or a host, with every byte of its name escaped.
#define ENTRY_MAX ((size_t)1024)

// Adds a comma first, unless the object or array has just been opened.
static void add_next(struct text *text, const char *piece)
{
    char last = text->data[text->length - 1];
    text_add(text, last == '{' || last == '[' ? "" : ",");
    text_add(text, piece);
}

static void add_key(struct text *text, const char *key)
{
    add_next(text, "\"");
    text_add(text, key);
    text_add(text, "\":");
}

static void add_raw(struct text *text, const char *key, const char *json)
{
    add_key(text, key);
    text_add(text, json);
}

static void add_flag(struct text *text, const char *key, bool value)
{
    add_raw(text, key, value ? "true" : "false");
}

static void add_string(struct text *text, const char *key, const char *value)
{
    add_key(text, key);
    text_add_json(text, value);
}

static void add_number(struct text *text, const char *key, uint64_t value)
{
    add_key(text, key);
    text_add_number(text, value);
}

static void add_number_or_null(struct text *text, const char *key, uint64_t value, bool is_null)
{
    if (is_null)
        add_raw(text, key, "null");
    else
        add_number(text, key, value);
}

static void add_direction(struct text *text, const struct view *view, enum direction direction)
{
    struct pace pace = rate_source_pace(&view->pool_state->main[direction]);
    add_raw(text, direction_names[direction], "{");
    report_json_tally(view->total[direction], text);
    add_number_or_null(text, "burst", fixed_multiply(pace.rate, (uint64_t)pace.depth_ns).whole,
                       pace.depth_ns == 0);
    text_add(text, "}");
}

static void add_member(struct text *text, const struct shared_member *member)
{
    add_next(text, "{");
    add_number(text, "pid", (uint64_t)member->pid);
    add_string(text, "program", member->name);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        add_raw(text, direction_names[direction], "{");
        add_number(text, "bytes", member->bytes[direction]);
        add_number(text, "waited_ms", member->waited_ns[direction] / NS_PER_MS);
        text_add(text, "}");
    }
    text_add(text, "}");
}

static void add_host(struct text *text, const struct view *view, const struct roster_host *host)
{
    add_next(text, "{");
    add_string(text, "name", host->name);
    add_string(text, "id", host->id);
    add_flag(text, "self", view_is_own_host(view, host));
    add_flag(text, "lost", host->is_lost);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        add_raw(text, direction_names[direction], "{");
        add_number_or_null(text, "share", host->share[direction],
                           view->board.rate[direction] == RATE_UNLIMITED);
        add_number_or_null(text, "demand", host->demand[direction],
                           host->demand[direction] >= DEMAND_ALL);
        text_add(text, "}");
    }
    text_add(text, "}");
}

static void add_fleet(struct text *text, const struct view *view)
{
    const struct board *board = &view->board;
    add_raw(text, "fleet", view->fleet == FLEET_NONE ? "null" : "{");
    if (view->fleet == FLEET_NONE)
        return;
    add_string(text, "group", board->identity.group);
    add_string(text, "state", fleet_state_name(view->fleet));
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        add_raw(text, direction_names[direction], "{");
        add_number_or_null(text, "limit", board->rate[direction],
                           board->rate[direction] == RATE_UNLIMITED);
        text_add(text, "}");
    }
    add_number_or_null(text, "hosts_age_ms", (uint64_t)(view_roster_age_ns(view) / NS_PER_MS),
                       board->roster.count == 0);
    add_raw(text, "hosts", "[");
    for (size_t i = 0; i < board->roster.count; i++)
        add_host(text, view, &board->roster.hosts[i]);
    text_add(text, "]}");
}

void print_status_json(const struct view *view)
{
    static char buffer[REPORT_MAX + (SHARED_SLOTS + FLEET_HOSTS_MAX) * ENTRY_MAX];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "{");
    add_string(&text, "pool", view->pool->name);
    add_flag(&text, "kept", shared_is_persistent(view->pool));
    add_flag(&text, "paused", view_is_paused(view));
    add_direction(&text, view, UP);
    add_direction(&text, view, DOWN);
    report_json_rules(view->pool_state, view->policy, &text);
    report_json_quota(&view->pool_state->quota, &text);
    add_raw(&text, "processes", "[");
    for (size_t i = 0; i < view->member_count; i++)
        add_member(&text, &view->members[i]);
    text_add(&text, "]");
    add_fleet(&text, view);
    text_add(&text, "}");
    puts(buffer);
}
