// The peers command.
#include <stdio.h>
#include <stdlib.h>

#include "cli/ctl/base/commands.h"
#include "cli/ctl/model/target.h"
#include "cli/ctl/model/view.h"
#include "core/base/json.h"

#define ROW "%-28s %11s %11s\n"

static void print_row(const char *name, const uint64_t bytes[DIRECTIONS])
{
    printf(ROW, name, size_label_like(bytes[UP], 0).text, size_label_like(bytes[DOWN], 0).text);
}

static void print_text(const struct view *view, const uint64_t other[DIRECTIONS])
{
    printf(ROW, "PEER", "SENT", "RECEIVED");
    for (size_t i = 0; i < view->peer_total_count; i++)
        print_row(address_label(view->peer_totals[i].address).text, view->peer_totals[i].bytes);
    if (other[UP] + other[DOWN] > 0)
        print_row("other", other);
}

static void print_json(const struct view *view, const uint64_t other[DIRECTIONS])
{
    static char buffer[(PEER_TOTALS + 4) * REPORT_PEER_SIZE];
    struct text json = text_in(buffer, sizeof buffer);
    json_open(&json, NULL, '{');
    json_string(&json, "pool", view->pool->name);
    report_json_peers(&json, view->peer_totals, view->peer_total_count);
    json_open(&json, "other", '{');
    report_json_bytes(&json, other);
    json_close(&json, '}');
    json_close(&json, '}');
    puts(buffer);
}

int command_peers(const struct options *options)
{
    struct shared_pool pool;
    uint64_t other[DIRECTIONS];
    int status = open_or_complain(options->pool, &pool);
    if (status != 0)
        return status;
    const struct view *view = view_of(&pool);
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        other[direction] = view->total[direction].bytes;
        for (size_t i = 0; i < view->peer_total_count; i++)
            other[direction] -= min_u64(other[direction], view->peer_totals[i].bytes[direction]);
    }
    (options->value[OPTION_JSON] ? print_json : print_text)(view, other);
    shared_close(&pool);
    return EXIT_SUCCESS;
}
