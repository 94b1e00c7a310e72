#include "cli/ctl/top_table.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/clock.h"
#include "cli/ctl/ctl.h"
#include "cli/ctl/labels.h"

static struct row *find_or_make(struct table *table, const struct row_key *key)
{
    struct row *row;
    HASH_FIND(hh, table->unseen, key, sizeof *key, row);
    if (row != NULL)
        HASH_DEL(table->unseen, row);
    else
        row = calloc(1, sizeof *row);
    if (row == NULL)
        err(EXIT_FAILURE, NULL);
    row->key = *key;
    HASH_ADD(hh, table->seen, key, sizeof *key, row);
    return row;
}

static struct row *add_row(struct table *table, const struct view *view, enum row_kind kind,
                           size_t number)
{
    struct row_key key;
    memset(&key, 0, sizeof key);
    key.inode = view->pool->inode;
    key.kind = kind;
    key.number = (uint32_t)number;
    struct row *row = find_or_make(table, &key);
    memcpy(row->pool, view->pool->name, sizeof row->pool);
    table->rows = reallocarray(table->rows, table->count + 1, sizeof(struct row *));
    if (table->rows == NULL)
        err(EXIT_FAILURE, NULL);
    return table->rows[table->count++] = row;
}

// A count starts again when its process execs.
static uint64_t rate_between(const struct sample *then, const struct sample *now, int direction)
{
    if (now->time_ns <= then->time_ns || now->bytes[direction] < then->bytes[direction])
        return 0;
    double bytes = (double)min_u64(now->bytes[direction] - then->bytes[direction], RATE_MAX * 60);
    double rate = bytes * (double)NS_PER_S / (double)(now->time_ns - then->time_ns);
    return rate < (double)RATE_MAX ? (uint64_t)(rate + 0.5) : RATE_MAX;
}

// The figures span two samples, which steadies them. The graph shows each.
static void record(const struct table *table, struct row *row, uint64_t up, uint64_t down)
{
    struct sample now = {clock_now_ns(), {up, down}};
    memcpy(row->bytes, now.bytes, sizeof row->bytes);
    if (row->samples[0].time_ns == 0) {
        row->samples[0] = row->samples[1] = now;
    } else if (table->is_sampling) {
        memmove(&row->history[1], &row->history[0], sizeof row->history - sizeof *row->history);
        row->history[0] = 0;
        for (int direction = UP; direction < DIRECTIONS; direction++) {
            row->rate[direction] = rate_between(&row->samples[1], &now, direction);
            row->history[0] += rate_between(&row->samples[0], &now, direction);
        }
        row->samples[1] = row->samples[0];
        row->samples[0] = now;
    }
}

static void record_usage(const struct table *table, struct row *row, struct tally up,
                         struct tally down)
{
    row->limit[UP] = usage_limit(up);
    row->limit[DOWN] = usage_limit(down);
    record(table, row, up.bytes, down.bytes);
}

static void set_text(struct row *row, const char *first, const char *second)
{
    struct text text = text_in(row->text, sizeof row->text);
    text_add(&text, first);
    text_add(&text, second);
}

static void add_fleet_row(struct table *table, const struct view *view)
{
    const struct board *board = &view->board;
    struct row *row = add_row(table, view, ROW_FLEET, 0);
    snprintf(row->text, sizeof row->text, "group %.80s: %.16s up, %.16s down, %zu hosts, %s",
             name_label(board->identity.group).text, rate_label(board->rate[UP]).text,
             rate_label(board->rate[DOWN]).text, (size_t)board->roster.count,
             fleet_state_name(view->fleet));
}

static void add_quota_row(struct table *table, const struct view *view)
{
    const struct quota *quota = &view->pool_state->quota;
    struct row *row = add_row(table, view, ROW_QUOTA, 0);
    snprintf(row->text, sizeof row->text, "quota %.16s left of %.16s",
             size_label(quota_left(quota)).text, size_label(LOAD_RELAXED(&quota->limit)).text);
}

static void add_pool_rows(struct table *table, const struct view *view)
{
    struct row *row = add_row(table, view, ROW_POOL, 0);
    set_text(row, view->pool->name, "");
    record_usage(table, row, view->total[UP], view->total[DOWN]);
    if (view->fleet != FLEET_NONE)
        add_fleet_row(table, view);
    if (quota_is_set(&view->pool_state->quota))
        add_quota_row(table, view);
    for (size_t i = 0; i < view->policy->rules.count; i++) {
        const struct rate_source *sources = view->pool_state->rules[i];
        row = add_row(table, view, ROW_RULE, i);
        set_text(row, "rule ", match_label(&view->policy->rules.entries[i].match).text);
        record_usage(table, row, usage_of(&sources[UP]), usage_of(&sources[DOWN]));
    }
    for (size_t i = 0; i < view->member_count; i++) {
        const struct shared_member *member = &view->members[i];
        char pid[16];
        snprintf(pid, sizeof pid, "%d ", (int)member->pid);
        row = add_row(table, view, ROW_PROCESS, (size_t)member->pid);
        set_text(row, pid, name_label(member->name).text);
        record(table, row, member->bytes[UP], member->bytes[DOWN]);
    }
    table->pool_count++;
    table->process_count += view->member_count;
}

static void add_pool(const char *name, void *table)
{
    struct shared_pool pool;
    if (shared_open(&pool, ctl_home(), name, TEXT_UNHEARD) != SHARED_FOUND)
        return;
    add_pool_rows(table, view_of(&pool));
    shared_close(&pool);
}

// Frees what is left of the round before.
static void drop_unseen(struct table *table)
{
    struct row *row = table->unseen;
    HASH_CLEAR(hh, table->unseen);
    while (row != NULL) {
        struct row *next = row->hh.next;
        free(row);
        row = next;
    }
}

static void begin_round(struct table *table)
{
    table->unseen = table->seen;
    table->seen = NULL;
    table->count = table->pool_count = table->process_count = 0;
}

void table_refresh(struct table *table, bool take_sample)
{
    begin_round(table);
    table->is_sampling = take_sample;
    if (table->only_pool[0] != '\0')
        add_pool(table->only_pool, table);
    else
        each_pool_name(add_pool, table);
    drop_unseen(table);
}

void table_free(struct table *table)
{
    begin_round(table);
    drop_unseen(table);
    free(table->rows);
}
