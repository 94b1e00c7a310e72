#include "cli/traffic/consumers.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/sys/cgroup.h"
#include "core/os/kernel.h"

static struct consumer *consumers;
static uint32_t serial;

static struct consumer *find(uint64_t cgroup, pid_t pid, uid_t user, bool *is_new)
{
    struct consumer_key key;
    struct consumer *consumer;
    memset(&key, 0, sizeof key);
    key.cgroup = cgroup;
    key.pid = pid;
    key.user = user;
    HASH_FIND(hh, consumers, &key, sizeof key, consumer);
    *is_new = consumer == NULL;
    if (consumer != NULL)
        return consumer;
    if ((consumer = calloc(1, sizeof *consumer)) == NULL)
        err(EXIT_FAILURE, NULL);
    consumer->key = key;
    consumer->serial = ++serial;
    HASH_ADD(hh, consumers, key, sizeof key, consumer);
    return consumer;
}

static void place_in(struct consumer *consumer, const char *cgroup)
{
    struct span unit = cgroup_unit(cgroup);
    consumer->cgroup = strdup(cgroup);
    snprintf(consumer->unit, sizeof consumer->unit, "%.*s", (int)unit.length, unit.data);
}

void consumer_refresh(struct consumer *consumer)
{
    char path[32];
    char name[sizeof consumer->program + 1];
    if (consumer->key.pid == 0)
        return;
    snprintf(path, sizeof path, "/proc/%d/comm", consumer->key.pid);
    consumer->has_ended = !kernel_read_file(path, name, sizeof name);
    if (!consumer->has_ended)
        snprintf(consumer->program, sizeof consumer->program, "%.*s", (int)strlen(name) - 1, name);
}

struct consumer *consumer_of_process(pid_t pid, uid_t user)
{
    char cgroup[PATH_MAX];
    bool is_new;
    struct consumer *consumer = find(0, pid, user, &is_new);
    if (is_new || consumer->has_ended)
        consumer_refresh(consumer);
    if (is_new && cgroup_of_process(pid, cgroup))
        place_in(consumer, cgroup);
    return consumer;
}

static void place_if_its_own(const char *path, uint64_t id, void *context)
{
    struct consumer *consumer = context;
    if (id == consumer->key.cgroup)
        place_in(consumer, path);
}

struct consumer *consumer_of_cgroup(uint64_t cgroup, uid_t user)
{
    bool is_new;
    struct consumer *consumer = find(cgroup, 0, user, &is_new);
    if (is_new)
        cgroup_each(place_if_its_own, consumer);
    return consumer;
}

void consumer_assign(struct consumer **place, struct consumer *consumer)
{
    if (*place != NULL)
        (*place)->references--;
    if (consumer != NULL)
        consumer->references++;
    *place = consumer;
}

struct consumer *consumers_first(void)
{
    return consumers;
}

void consumers_forget_idle(int64_t since_ns)
{
    struct consumer *consumer;
    struct consumer *next;
    HASH_ITER (hh, consumers, consumer, next) {
        if (consumer->references == 0 && consumer->busy_ns < since_ns && consumers != NULL) {
            // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of the table's head
            HASH_DEL(consumers, consumer);
            free(consumer->cgroup);
            free(consumer);
        }
    }
}
