// Finding the pool that the user means.
#include "cli/ctl/model/target.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/ctl/base/common.h"
#include "cli/ctl/base/user.h"
#include "cli/ctl/model/caps.h"
#include "cli/ctl/model/kept.h"
#include "cli/ctl/model/own_limits.h"
#include "cli/sys/clock.h"

bool target_parse(const char *typed, struct target *target, struct text *why)
{
    unsigned pid = 0;
    *target = (struct target){.parts = PART_RATES};
    if (span_to_unsigned(span_clean(span_of(typed)), INT_MAX, &pid) && pid > 0) {
        target->pid = (pid_t)pid;
        return true;
    }
    char buffer[LOG_LINE_MAX];
    struct text reason = text_in(buffer, sizeof buffer);
    return parse_pool_name(span_of(typed), target->name, &reason) ||
           refuse(why, "%s: %s", argument_label(span_of(typed)).text, buffer);
}

static enum shared_result open_by_member(const struct target *target, struct shared_pool *pool)
{
    enum shared_result result = shared_open_by_member(pool, ctl_home(), target->pid);
    struct shared_pool outer;
    char name[POOL_NAME_MAX + 1];
    if (result != SHARED_FOUND || !pool->is_own ||
        (target->parts != 0 && (target->parts & ~own_pool_parts(pool)) == 0))
        return result;
    snprintf(name, sizeof name, "%.*s", POOL_NAME_MAX, pool->page->header.outer);
    if (shared_open(&outer, ctl_home(), name, TEXT_UNHEARD) == SHARED_FOUND) {
        shared_close(pool);
        *pool = outer;
    }
    return result;
}

enum shared_result target_open(const struct target *target, struct shared_pool *pool,
                               struct text *why)
{
    enum shared_result result =
        target->pid ? open_by_member(target, pool) : kept_open(pool, target->name, why);
    if (result != SHARED_MISSING)
        return result;
    if (target->pid) {
        refuse(why,
               "process %d is in no shared pool of yours; start it with bwthrottle, or with "
               "BWTHROTTLE_POOL set",
               (int)target->pid);
    } else if (stored_pool_find(pool, target->name, TEXT_UNHEARD) == SHARED_FOUND) {
        shared_close(pool);
        refuse(
            why,
            "pool \"%s\" is not running; all there is of it is its cap, which set --quota changes",
            target->name);
    } else {
        refuse(why, "%s no pool named \"%s\"%s; see bwthrottlectl list",
               user_chosen() != NULL ? "that user has" : "you have", target->name,
               suggest_pool(target->name).text);
    }
    return result;
}

int open_or_complain(const char *typed, struct shared_pool *pool)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct target target;
    if (!target_parse(typed, &target, &why))
        return complain(EXIT_USAGE, buffer);
    return target_open(&target, pool, &why) == SHARED_FOUND ? 0 : complain(EXIT_FAILURE, buffer);
}

enum shared_result open_to_show(struct shared_pool *pool, const char *name, struct text *why)
{
    enum shared_result result = kept_open(pool, name, why);
    return result == SHARED_MISSING ? stored_pool_find(pool, name, why) : result;
}

static void ignore_name(const char *name, void *context)
{
    (void)name;
    (void)context;
}

int open_to_show_or_complain(const char *typed, struct shared_pool *pool)
{
    char buffer[LOG_LINE_MAX];
    struct text why = text_in(buffer, sizeof buffer);
    struct target target;
    if (!target_parse(typed, &target, TEXT_UNHEARD) || target.pid != 0)
        return open_or_complain(typed, pool);
    // Listing clears away a pool whose members were killed, and so stores what they had counted.
    shared_list(ctl_home(), ignore_name, NULL);
    enum shared_result result = open_to_show(pool, target.name, &why);
    if (result == SHARED_MISSING)
        return open_or_complain(typed, pool);
    return result == SHARED_FOUND ? 0 : complain(EXIT_FAILURE, buffer);
}

struct names {
    char (*entries)[POOL_NAME_MAX + 1];
    size_t count;
};

static void collect_name(const char *name, void *context)
{
    struct names *names = context;
    names->entries = reallocarray(names->entries, names->count + 1, sizeof *names->entries);
    if (names->entries == NULL)
        err(EXIT_FAILURE, NULL);
    snprintf(names->entries[names->count++], sizeof *names->entries, "%s", name);
}

static int by_name(const void *left, const void *right)
{
    return strverscmp(left, right);
}

void each_pool_name(void (*visit)(const char *name, void *context), void *context)
{
    struct names names = {0};
    shared_list(ctl_home(), collect_name, &names);
    each_stored_name(collect_name, &names);
    if (names.count > 0)
        qsort(names.entries, names.count, sizeof *names.entries, by_name);
    for (size_t i = 0; i < names.count; i++)
        if (i == 0 || strcmp(names.entries[i - 1], names.entries[i]) != 0)
            visit(names.entries[i], context);
    free(names.entries);
}

struct suggestion {
    const char *typed;
    struct nearest nearest;
    char name[POOL_NAME_MAX + 1];
};

static void consider_name(const char *name, void *context)
{
    struct suggestion *suggestion = context;
    if (strcmp(name, suggestion->typed) != 0 && nearest_consider(&suggestion->nearest, name))
        snprintf(suggestion->name, sizeof suggestion->name, "%s", name);
}

struct label suggest_pool(const char *name)
{
    struct suggestion suggestion = {name, nearest_to(span_of(name)), ""};
    each_pool_name(consider_name, &suggestion);
    return suggestion_label("", suggestion.name[0] != '\0' ? suggestion.name : NULL);
}
