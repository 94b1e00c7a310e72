// The status and list commands.
#include <stdio.h>
#include <stdlib.h>

#include "cli/ctl/ctl.h"
#include "cli/ctl/labels.h"
#include "cli/ctl/view.h"

#define LIST_ROW "%-20s %5s %13s %13s %11s %11s"

int command_status(const struct options *options)
{
    if (options->value[OPTION_JSON] && options->value[OPTION_PROMETHEUS])
        return complain(EXIT_USAGE, "give --json or --prometheus, not both");
    struct shared_pool pool;
    int status = open_or_complain(options->pool, &pool);
    if (status != 0)
        return status;
    const struct view *view = view_of(&pool);
    if (options->value[OPTION_JSON])
        print_status_json(view);
    else if (options->value[OPTION_PROMETHEUS])
        print_status_prometheus(view);
    else
        print_status_text(view);
    shared_close(&pool);
    return EXIT_SUCCESS;
}

static void print_list_row(const struct view *view)
{
    const struct tally *total = view->total;
    char members[24];
    snprintf(members, sizeof members, "%zu", view->member_count);
    printf(LIST_ROW, view->pool->name, members, rate_label(usage_limit(total[UP])).text,
           rate_label(usage_limit(total[DOWN])).text, size_label(total[UP].bytes).text,
           size_label(total[DOWN].bytes).text);
    if (view->fleet != FLEET_NONE)
        puts(" fleet");
    else
        puts(shared_is_persistent(view->pool) ? " kept" : "");
}

struct listing {
    size_t count;
    int status;
};

static void list_pool(const char *name, void *context)
{
    struct listing *listing = context;
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct shared_pool pool;
    enum shared_result result = shared_open(&pool, ctl_home(), name, &why);
    if (result == SHARED_REFUSED)
        listing->status = complain(EXIT_FAILURE, buffer);
    if (result != SHARED_FOUND)
        return;
    if (listing->count++ == 0)
        printf(LIST_ROW "\n", "POOL", "PROCS", "UP LIMIT", "DOWN LIMIT", "SENT", "RECEIVED");
    print_list_row(view_of(&pool));
    shared_close(&pool);
}

int command_list(const struct options *options)
{
    (void)options;
    struct listing listing = {0};
    each_pool_name(list_pool, &listing);
    return listing.status;
}
