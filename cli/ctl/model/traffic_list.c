#include "cli/ctl/model/traffic_list.h"

#include <err.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/ctl/base/common.h"
#include "cli/ctl/model/target.h"
#include "cli/sys/cgroup.h"
#include "cli/sys/process.h"

#define LAUNCHER_NAME "bwthrottle"
#define HELPER_NAME "bwthrottle-atta" // as the kernel shortens it
#define ATTACH_FLAG "--attach"

static struct traffic_list list;

// What the helper of --attach was given, or "".
static void read_target(pid_t pid, char target[PATH_MAX])
{
    char path[PROCESS_PATH_SIZE];
    char *word = NULL;
    size_t room = 0;
    process_name(pid, target, PATH_MAX);
    FILE *words =
        strcmp(target, HELPER_NAME) == 0 ? fopen(process_path(path, pid, "cmdline"), "re") : NULL;
    target[0] = '\0';
    for (bool is_next = false; words != NULL && getdelim(&word, &room, '\0', words) > 0;) {
        struct span rest = span_of(word);
        if (is_next || span_take_prefix(&rest, ATTACH_FLAG "="))
            snprintf(target, PATH_MAX, "%s", rest.data);
        is_next = strcmp(word, ATTACH_FLAG) == 0;
    }
    free(word);
    if (words != NULL)
        fclose(words);
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
    while (pid > 0 && pid != ancestor)
        pid = process_parent(pid);
    return pid > 0;
}

// `name` is the job's, which for a unit or a cgroup is the last part of its path, perhaps cut
// short.
static bool target_covers(const char *target, const char *name, const struct consumer *consumer)
{
    unsigned pid;
    if (span_to_unsigned(span_of(target), INT_MAX, &pid))
        return descends_from(consumer->key.pid, (pid_t)pid);
    for (struct span part, rest = span_of(consumer->cgroup ? consumer->cgroup : "");
         rest.length > 0;) {
        span_split(rest, "/", &part, &rest);
        if (span_is(span_head(part, min_u64(part.length, MEMBER_NAME_SIZE)), name))
            return true;
    }
    return strcmp(target, "machine") == 0;
}

// A process in several pools counts in its innermost that has a name, and an attached target only
// where it is in no other.
static void note_pool(const char *name, void *context)
{
    static struct shared_member members[SHARED_SLOTS];
    char target[PATH_MAX];
    struct shared_pool pool;
    (void)context;
    if (shared_open(&pool, ctl_home(), name, TEXT_UNHEARD) != SHARED_FOUND)
        return;
    for (size_t m = shared_members(&pool, members); m-- > 0;) {
        read_target(members[m].pid, target);
        int rank =
            (pool.page->header.unnamed ? 0 : 4 * POOLS_MAX) +
            (target[0] != '\0' ? 1 + (strcmp(target, "machine") != 0) : 3 + (int)members[m].depth);
        for (size_t i = 0; i < list.count; i++) {
            const struct consumer *consumer = list.entries[i].consumer;
            if (rank > list.entries[i].pool_rank &&
                (target[0] != '\0' ? target_covers(target, members[m].name, consumer)
                                   : members[m].pid == consumer->key.pid)) {
                list.entries[i].pool_rank = rank;
                memcpy(list.entries[i].pool, pool.name, sizeof pool.name);
            }
        }
    }
    shared_close(&pool);
}

static void add_counts(struct traffic_entry *entry, const struct consumer *consumer)
{
    for (int direction = UP; direction < DIRECTIONS; direction++) {
        entry->rate[direction] += consumer->rate[direction];
        entry->bytes[direction] += consumer->measured[direction];
    }
}

// A unit may have several cgroups.
static struct traffic_entry *entry_for(const struct consumer *consumer)
{
    for (size_t i = 0; i < list.count && consumer->key.pid == 0; i++) {
        const struct consumer *other = list.entries[i].consumer;
        if (other->key.pid == 0 && other->key.user == consumer->key.user &&
            consumer->unit[0] != '\0' && strcmp(other->unit, consumer->unit) == 0)
            return &list.entries[i];
    }
    list.entries = reallocarray(list.entries, list.count + 1, sizeof *list.entries);
    if (list.entries == NULL)
        err(EXIT_FAILURE, NULL);
    list.entries[list.count] = (struct traffic_entry){.consumer = consumer};
    return &list.entries[list.count++];
}

static int by_rate(const void *left, const void *right)
{
    const struct traffic_entry *one = left;
    const struct traffic_entry *other = right;
    uint64_t rates[] = {one->rate[UP] + one->rate[DOWN], other->rate[UP] + other->rate[DOWN]};
    return (rates[0] < rates[1]) - (rates[0] > rates[1]);
}

// A relay is left out: each of its bytes is also on the connection to the program that it serves.
const struct traffic_list *traffic_list_measure(int64_t busy_since_ns)
{
    traffic_measure();
    list.count = 0;
    for (const struct consumer *each = consumers_first(); each != NULL; each = each->hh.next)
        if (each->busy_ns >= max_i64(busy_since_ns, 1) && strcmp(each->program, LAUNCHER_NAME) != 0)
            add_counts(entry_for(each), each);
    list.other = (struct traffic_entry){.consumer = traffic_other()};
    add_counts(&list.other, traffic_other());
    if (list.count == 0)
        return &list;
    qsort(list.entries, list.count, sizeof *list.entries, by_rate);
    each_pool_name(note_pool, NULL);
    return &list;
}

struct label traffic_user_label(const struct consumer *consumer)
{
    const struct passwd *entry = getpwuid(consumer->key.user);
    return entry != NULL ? name_label(entry->pw_name) : number_label(consumer->key.user);
}
