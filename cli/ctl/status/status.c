// The status and list commands.
#include <stdio.h>
#include <stdlib.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/base/labels.h"
#include "cli/ctl/model/target.h"
#include "cli/ctl/model/view.h"
#include "cli/ctl/status/metrics.h"

#define LIST_ROW "%-20s %5s %13s %13s %11s %11s"
#define TWO_FORMATS "give --json or --prometheus, not both"

int command_status(const struct options *options)
{
    struct shared_pool pool;
    if (options->value[OPTION_JSON] && options->value[OPTION_PROMETHEUS])
        return complain(EXIT_USAGE, TWO_FORMATS);
    int status = open_to_show_or_complain(options->pool, &pool);
    if (status != 0)
        return status;
    const struct view *view = view_of(&pool);
    if (options->value[OPTION_JSON]) {
        print_status_json(view);
        putchar('\n');
    } else if (options->value[OPTION_PROMETHEUS]) {
        collect_metrics(view);
        metrics_print();
    } else {
        print_status_text(view);
    }
    shared_close(&pool);
    return view->cap.fault[0] != '\0' ? complain(EXIT_FAILURE, view->cap.fault) : EXIT_SUCCESS;
}

static void print_list_row(const struct view *view)
{
    const struct tally *total = view->total;
    struct label members = number_label(view->member_count);
    if (!view->is_running)
        printf(LIST_ROW, view->pool->name, members.text, "-", "-", "-", "-");
    else
        printf(LIST_ROW, view->pool->name, members.text, rate_label(usage_limit(total[UP])).text,
               rate_label(usage_limit(total[DOWN])).text,
               size_label_like(total[UP].bytes, total[UP].rate).text,
               size_label_like(total[DOWN].bytes, total[DOWN].rate).text);
    if (view->fleet != FLEET_NONE)
        fputs(" fleet", stdout);
    else if (view->is_kept)
        fputs(" kept", stdout);
    if (view_has_auto(view))
        fputs(" auto", stdout);
    if (view->network.conditions.is_offline)
        fputs(" offline", stdout);
    if (view->cap.renews)
        printf(" cap: %s", quota_label(view->quota).text);
    putchar('\n');
}

struct listing {
    bool is_json, is_metrics;
    size_t count;
    int status;
};

static void list_view(struct listing *listing, const struct view *view)
{
    bool is_first = listing->count++ == 0;
    if (view->cap.fault[0] != '\0')
        listing->status = complain(EXIT_FAILURE, view->cap.fault);
    if (listing->is_json) {
        fputs(is_first ? "" : ",", stdout);
        print_status_json(view);
    } else if (listing->is_metrics) {
        collect_metrics(view);
    } else {
        if (is_first)
            printf(LIST_ROW "\n", "POOL", "PROCS", "UP LIMIT", "DOWN LIMIT", "SENT", "RECEIVED");
        print_list_row(view);
    }
}

// A damaged pool is left out, so that the document stays valid.
static void list_pool(const char *name, void *context)
{
    struct listing *listing = context;
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct shared_pool pool;
    enum shared_result result = open_to_show(&pool, name, &why);
    if (result == SHARED_REFUSED)
        listing->status = complain(EXIT_FAILURE, buffer);
    if (result != SHARED_FOUND)
        return;
    list_view(listing, view_of(&pool));
    shared_close(&pool);
}

int command_list(const struct options *options)
{
    struct listing listing = {.is_json = options->value[OPTION_JSON] != NULL,
                              .is_metrics = options->value[OPTION_PROMETHEUS] != NULL};
    if (listing.is_json && listing.is_metrics)
        return complain(EXIT_USAGE, TWO_FORMATS);
    if (listing.is_json)
        putchar('[');
    each_pool_name(list_pool, &listing);
    if (listing.is_json)
        puts("]");
    else if (listing.is_metrics)
        metrics_print();
    return listing.status;
}
