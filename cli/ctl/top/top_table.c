#include "cli/ctl/top/top_table.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "cli/ctl/base/common.h"
#include "cli/ctl/model/target.h"
#include "cli/sys/clock.h"

// Rows with about the same traffic would otherwise change places with every sample.
#define RANK_SAMPLES 4
#define RANK_TOLERANCE 1.25

struct row *table_row(struct table *table, struct row *parent, const struct view *view,
                      enum row_kind kind, size_t number)
{
    struct row_key key;
    memset(&key, 0, sizeof key);
    key.inode = view != NULL ? view->pool->inode : 0;
    key.kind = kind;
    key.number = (uint32_t)number;
    struct row *row;
    HASH_FIND(hh, table->seen, &key, sizeof key, row);
    if (row != NULL)
        return row;
    HASH_FIND(hh, table->unseen, &key, sizeof key, row);
    if (row != NULL)
        HASH_DEL(table->unseen, row);
    else if ((row = calloc(1, sizeof *row)) == NULL)
        err(EXIT_FAILURE, NULL);
    row->key = key;
    HASH_ADD(hh, table->seen, key, sizeof key, row);
    if (view != NULL)
        memcpy(row->pool, view->pool->name, sizeof row->pool);
    row->children = NULL;
    row->depth = parent != NULL ? parent->depth + 1 : 0;
    if (parent != NULL) {
        memcpy(row->limit, parent->limit, sizeof row->limit);
        row->job_pid = parent->job_pid;
    }
    struct row **siblings = parent != NULL ? &parent->children : &table->pools;
    LL_PREPEND(*siblings, row);
    return row;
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

static void add_to_history(struct row *row, uint64_t rate)
{
    uint64_t sum = 0;
    memmove(&row->history[1], &row->history[0], sizeof row->history - sizeof *row->history);
    row->history[0] = rate;
    for (int age = 0; age < RANK_SAMPLES; age++)
        sum += row->history[age];
    if ((double)max_u64(sum, row->ranked_rate) >
        (double)min_u64(sum, row->ranked_rate) * RANK_TOLERANCE)
        row->ranked_rate = sum;
}

// The figures span two samples, which steadies them. The graph shows each.
void table_record(const struct table *table, struct row *row, const uint64_t bytes[DIRECTIONS])
{
    struct sample now = {clock_now_ns(), {bytes[UP], bytes[DOWN]}};
    memcpy(row->bytes, now.bytes, sizeof row->bytes);
    if (row->samples[0].time_ns == 0) {
        row->samples[0] = row->samples[1] = now;
    } else if (table->is_sampling) {
        for (int direction = UP; direction < DIRECTIONS; direction++)
            row->rate[direction] = rate_between(&row->samples[1], &now, direction);
        add_to_history(row, rate_between(&row->samples[0], &now, UP) +
                                rate_between(&row->samples[0], &now, DOWN));
        row->samples[1] = row->samples[0];
        row->samples[0] = now;
    }
}

void table_record_rates(const struct table *table, struct row *row,
                        const uint64_t bytes[DIRECTIONS], const uint64_t rate[DIRECTIONS])
{
    memcpy(row->bytes, bytes, sizeof row->bytes);
    memcpy(row->rate, rate, sizeof row->rate);
    if (table->is_sampling)
        add_to_history(row, min_u64(rate[UP] + rate[DOWN], RATE_MAX));
}

static int compare(uint64_t one, uint64_t other)
{
    return (one > other) - (one < other);
}

// Rules keep their order, which is the order in which they match.
static int by_traffic(const struct row *one, const struct row *other)
{
    if (one->key.kind != other->key.kind)
        return compare(one->key.kind, other->key.kind);
    if (one->key.kind != ROW_RULE && one->ranked_rate != other->ranked_rate)
        return compare(other->ranked_rate, one->ranked_rate);
    return one->key.kind == ROW_POOL ? strverscmp(one->pool, other->pool)
                                     : compare(one->key.number, other->key.number);
}

static void sort(struct row **siblings)
{
    LL_SORT(*siblings, by_traffic);
}

static void show(struct table *table, struct row *row)
{
    table->rows = reallocarray(table->rows, table->count + 1, sizeof(struct row *));
    if (table->rows == NULL)
        err(EXIT_FAILURE, NULL);
    table->rows[table->count++] = row;
}

// A job's row stands for its only process.
static void show_processes(struct table *table, struct row *job)
{
    int64_t now_ns = clock_now_ns();
    job->folded = 0;
    if (job->children == NULL || job->children->next == NULL)
        return;
    sort(&job->children);
    for (struct row *process = job->children; process != NULL; process = process->next) {
        if (table->shows_idle || now_ns < process->busy_until_ns)
            show(table, process);
        else
            job->folded++;
    }
}

static void arrange(struct table *table)
{
    sort(&table->pools);
    for (struct row *pool = table->pools; pool != NULL; pool = pool->next) {
        show(table, pool);
        sort(&pool->children);
        for (struct row *row = pool->children; row != NULL; row = row->next) {
            show(table, row);
            show_processes(table, row);
        }
    }
}

static void add_pool(const char *name, void *context)
{
    struct table *table = context;
    struct shared_pool pool;
    if (open_to_show(&pool, name, TEXT_UNHEARD) != SHARED_FOUND)
        return;
    const struct view *view = view_of(&pool);
    table_add_pool(table, view);
    table->pool_count++;
    table->process_count += view->member_count;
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

void table_refresh(struct table *table, bool take_sample)
{
    table->unseen = table->seen;
    table->seen = table->pools = NULL;
    table->count = table->pool_count = table->process_count = 0;
    table->is_sampling = take_sample;
    if (table->only_pool[0] != '\0')
        add_pool(table->only_pool, table);
    else
        each_pool_name(add_pool, table);
    if (table->shows_machine)
        table_add_traffic(table);
    drop_unseen(table);
    arrange(table);
}
